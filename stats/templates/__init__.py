"""Weighted templates, and the binned models that are made of them."""
