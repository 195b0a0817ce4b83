"""Cuts on one variable: efficiency curves, mass windows, significance and sculpting."""
