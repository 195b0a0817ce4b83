"""The formula with the most information on a coupling, which later stages can use by name."""

from dcsr.tables.wording import Argument
from experiments.analyses.evolution.analysis import Evolve
from experiments.settings import SampleName, Some


class LearnObservable(Evolve):
    signal: Some[SampleName]
    target: None = None

    def check_options(self) -> None:
        if not self.learns_coupling:
            raise ValueError(f"give {Argument('reweighted')} or {Argument('score')}")
        super().check_options()


KIND = LearnObservable
