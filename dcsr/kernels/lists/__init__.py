"""The numba code that evaluates sums, minima and maxima over lists of objects."""
