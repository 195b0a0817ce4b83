"""A formula for a target, such as a mass, which later stages can use by this stage's name."""

from experiments.analyses.evolution.analysis import Evolve
from experiments.settings import SampleName, Some


class LearnFormula(Evolve):
    signal: Some[SampleName]
    target: str = "m_h"


KIND = LearnFormula
