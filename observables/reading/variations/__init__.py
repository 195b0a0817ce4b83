"""Turning a declared variation into the columns, cuts and weight that it gives a file."""
