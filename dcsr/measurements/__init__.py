"""Formulas that are fitted to histograms, and to tables of values with errors."""
