"""`kind = "bdt"`."""

from experiments.analyses.selection.bdt import Bdt

KIND = Bdt
