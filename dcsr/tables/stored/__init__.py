"""The formats in which dcsr stores its work, and the migrations from those of earlier releases."""
