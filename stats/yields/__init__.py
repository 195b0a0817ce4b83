"""Fits of a signal's yield, and searches with several interpretations of each event."""
