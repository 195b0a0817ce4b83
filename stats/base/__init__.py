"""Estimates with errors, and the helpers that every method shares."""
