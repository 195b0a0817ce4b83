"""`kind = "mass-window"`."""

from experiments.analyses.selection.mass_window import MassWindow

KIND = MassWindow
