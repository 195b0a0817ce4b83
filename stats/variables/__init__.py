"""Ranking variables, and searching for the set that works best together."""
