"""The part of a search that evolves sums over lists of objects."""
