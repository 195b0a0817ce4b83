"""`kind = "two-step"`."""

from experiments.analyses.selection.two_step import TwoStep

KIND = TwoStep
