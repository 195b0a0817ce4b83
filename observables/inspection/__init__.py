"""What a file holds, and what looks wrong in it."""
