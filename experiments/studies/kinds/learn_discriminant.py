"""One formula that separates signal from background, learned on a share of the events."""

from typing import ClassVar, Literal

from pydantic import Field

from dcsr.tables.wording import Argument
from experiments.analyses.evolution.analysis import Evolve
from experiments.analyses.evolution.loading import SearchEvents
from experiments.analyses.inputs import StageInputs
from experiments.settings import SampleName, Some
from observables.base.names import listing
from stats.classifiers.dataset import LEAK


class LearnDiscriminant(Evolve):
    """The defaults leave most events to later stages, and keep the formula short."""

    default_budget: ClassVar[dict[str, float]] = {"generations": 30}
    units_are_optional: ClassVar[bool] = True

    signal: Some[SampleName]
    background: Some[SampleName]
    target: None = None
    test_fraction: float = Field(default=0.7, ge=0.05, le=0.95)
    max_size: int = Field(default=20, ge=1, le=200)
    drop_missing: Literal["columns", "events", "training"] = "training"
    sic_cut: Literal["one-sided", "window"] = "window"

    def load(self, inputs: StageInputs) -> SearchEvents:
        """As in every stage that separates classes, a pattern must not bring in a leak."""
        events = super().load(inputs)
        if leaks := [name for name, role in events.roles.items() if role.reason == LEAK]:
            raise ValueError(
                f"likely leak: {listing(leaks)} separates the classes perfectly; narrow the "
                f"pattern in {Argument('inputs')} or, to use it anyway, name it in full"
            )
        return events


KIND = LearnDiscriminant
