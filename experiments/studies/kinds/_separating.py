"""What the stages that separate signal from background share."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, NonNegativeFloat, PositiveFloat, model_validator

import stats
from experiments.analyses.compatibility import require_distinct, require_same_measure
from experiments.analyses.inputs import StageInputs
from experiments.analyses.stage import Stage
from experiments.settings import SampleName, Settings, Some, unknown
from observables.base.names import listing
from stats.cuts.scanning import MIN_BACKGROUND


class Classifier(Settings):
    """A BDT preset with any changes, or one of the simpler methods."""

    method: Literal["bdt", "fisher", "likelihood"] = "bdt"
    preset: Annotated[str, AfterValidator(str.lower)] = "default"
    trees: int | None = Field(default=None, ge=1, le=100_000)
    depth: int | None = Field(default=None, ge=1, le=16)
    learning_rate: PositiveFloat | None = None
    bins: int | None = Field(default=None, ge=2, le=255)
    min_leaf: int | None = Field(default=None, ge=1)

    @model_validator(mode="after")
    def _fits_method(self) -> Self:
        if self.preset not in stats.PRESETS:
            raise ValueError(unknown("preset", self.preset, stats.PRESETS))
        allowed = {"method", "bins"} if self.method == "likelihood" else {"method"}
        if self.method != "bdt" and (extra := self.model_fields_set - allowed):
            raise ValueError(f"{min(extra)} sets up a BDT, not the method {self.method!r}")
        return self

    def model(self) -> Any:
        if self.method == "fisher":
            return stats.Fisher()
        if self.method == "likelihood":
            return stats.BinnedLikelihood(self.bins)
        changes = self.model_dump(exclude={"method", "preset"}, exclude_none=True)
        return stats.BoostedTrees.preset(self.preset, **changes)


QUICK_BDT = Classifier(preset="search")


class Separating(Stage):
    """A stage with a signal and backgrounds."""

    signal: SampleName
    background: Some[SampleName]

    @property
    def samples(self) -> list[str]:
        return [self.signal, *self.background]

    def check(self, inputs: StageInputs) -> None:
        require_distinct(inputs, self.samples)
        require_same_measure(inputs, self.background)
        for name in (name for name in self.samples if inputs.samples[name].observed):
            raise ValueError(f"the sample {name!r} is observed data, which has no class")

    def spelled(self, inputs: StageInputs, names: Sequence[str]) -> list[str]:
        """The inputs that names stand for. Weights and labels count only if named in full."""
        kept = inputs.inputs(self.samples, names)
        if names and not kept:
            raise ValueError(f"{listing(names)} matches only weights, labels and event numbers")
        return kept

    def dataset(
        self, inputs: StageInputs, names: Iterable[str], extras: Iterable[str | None] = ()
    ) -> stats.Dataset:
        """The events with `names` as inputs, judged only where no formula was learned from them."""
        given = list(names)
        variables = self.spelled(inputs, given)
        rows = inputs.read(self.samples, [*variables, *filter(None, extras)])
        data = rows.dataset(self.signal, variables)
        if leaks := [name for name in data.leaks if name not in given]:
            raise ValueError(
                f"likely leak: {listing(leaks)} separates the classes perfectly; narrow the "
                "pattern or, to use it anyway, name it in full"
            )
        return data.not_judged_on(rows.seen) if rows.seen.any() else data


class Cutting(Separating):
    """A stage that quotes maximum SIC."""

    min_background: NonNegativeFloat = MIN_BACKGROUND

    def common(self, inputs: StageInputs) -> dict[str, Any]:
        """The keywords that the methods of `stats` share."""
        return {"min_background": self.min_background, "seed": inputs.seed, "jobs": inputs.jobs}


def prefixed(prefix: str, numbers: Mapping[str, stats.Estimate]) -> dict[str, stats.Estimate]:
    return {f"{prefix}.{name}": number for name, number in numbers.items()}


def doubted(numbers: Mapping[str, stats.Estimate]) -> dict[str, stats.Estimate]:
    """An error of zero means that too few events were left to measure one, and decides no claim."""
    return {
        name: number if number.error > 0 else stats.Estimate(number.value, math.nan)
        for name, number in numbers.items()
    }
