"""Cuts and derived columns: their operations, unit rules and lazy columns."""
