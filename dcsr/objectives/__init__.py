"""What a search minimises, and what it chooses the final formula by."""
