"""Whole analyses, from events or binned yields to limits and mass resolutions."""
