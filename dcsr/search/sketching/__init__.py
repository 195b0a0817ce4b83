"""Searching for the outline of a formula, with its monomials fitted instead of guessed."""
