"""Figures of evolution runs, for users' own scripts as well as for reports."""
