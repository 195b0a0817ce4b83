"""The information on a coupling, from events that can be reweighted in it."""
