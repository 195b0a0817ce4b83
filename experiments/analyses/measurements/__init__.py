"""Fits of formulas to histograms and to tables of values with errors."""
