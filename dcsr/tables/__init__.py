"""What a table's columns mean: units, weights, labels, placeholders and event identity.

All three libraries share this layer, so it stays light: it imports neither numba nor scikit-learn.
"""
