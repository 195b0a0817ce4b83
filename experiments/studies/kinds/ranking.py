"""`kind = "ranking"`."""

from experiments.analyses.selection.ranking import Ranking

KIND = Ranking
