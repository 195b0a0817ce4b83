"""CLs: confidence levels from pseudo-experiments, and the limits that they set."""
