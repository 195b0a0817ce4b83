"""What the stages that separate signal from background share."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import stats
from experiments.analyses.compatibility import require_distinct, require_same_measure
from experiments.analyses.inputs import StageInputs
from experiments.analyses.selection.learning import Terminals
from experiments.analyses.selection.settings import CutSettings, Learner
from experiments.analyses.stage import Stage
from experiments.samples.lists import lists_of_stage, names_only_fields
from experiments.samples.varied import VariedRows
from experiments.settings import SampleName, Some
from observables.base.names import listing
from stats.base.estimates import Flags


@dataclass(frozen=True, kw_only=True)
class LoadedInputs(StageInputs):
    """The inputs of a command, which reads its events once for all of its stages.

    It has spelled out every name, and has left out the likely leaks that a study would refuse.
    """

    data: stats.Dataset
    varied: VariedRows | None
    """The same columns under the variations, if there are any."""
    terminals: Terminals | None
    seen: Flags
    """The events that an added formula was learned from. They count in all but its own figures."""

    def inputs(self, samples: Sequence[str], names: Sequence[str]) -> list[str]:
        return list(dict.fromkeys(map(str, names)))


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
        events = inputs.samples[self.signal].outline
        names = [it for it in names if not names_only_fields(events, lists_of_stage(self), it)]
        kept = inputs.inputs(self.samples, names)
        if names and not kept:
            raise ValueError(f"{listing(names)} matches only weights, labels and event numbers")
        return kept

    def dataset(
        self,
        inputs: StageInputs,
        names: Iterable[str],
        extras: Iterable[str | None] = (),
        fields: Sequence[str] = (),
    ) -> stats.Dataset:
        """The events with `names` as inputs, judged only where no formula was learned from them."""
        given = list(names)
        variables = self.spelled(inputs, given)
        if isinstance(inputs, LoadedInputs):
            return replace(inputs.data, variables=tuple(variables))
        rows = inputs.read(self.samples, [*variables, *filter(None, extras)], fields)
        data = rows.dataset(self.signal, variables)
        if leaks := [name for name in data.leaks if name not in given]:
            raise ValueError(
                f"likely leak: {listing(leaks)} separates the classes perfectly; narrow the "
                "pattern or, to use it anyway, name it in full"
            )
        return data.not_judged_on(rows.seen) if rows.seen.any() else data

    def varied(
        self,
        inputs: StageInputs,
        names: Iterable[str],
        vary: Sequence[str],
        fields: Sequence[str] = (),
    ) -> VariedRows:
        """Some columns under the variations. Its nominal rows are those of `dataset`."""
        if isinstance(inputs, LoadedInputs) and inputs.varied is not None:
            return inputs.varied
        return inputs.read_varied(self.samples, names, vary, fields=fields)

    def terminals(self, inputs: StageInputs, search: Learner, default: Sequence[str]) -> Terminals:
        """What formulas are built from: the search's own inputs, or else the `default` ones."""
        if isinstance(inputs, LoadedInputs) and inputs.terminals:
            return inputs.terminals
        samples = [inputs.samples[name] for name in self.samples]
        names = self.spelled(inputs, search.inputs or default)
        return Terminals.of(search, samples, names, inputs.genuine, search.inputs)


class Cutting(Separating, CutSettings):
    """A stage that quotes maximum SIC."""

    def common(self, inputs: StageInputs) -> dict[str, Any]:
        """The keywords that the methods of `stats` share."""
        return {"min_background": self.min_background, "seed": inputs.seed, "jobs": inputs.jobs}


def passing(data: stats.Dataset, condition: str) -> Flags:
    """The events that meet a reference cut, which was read as a column."""
    values = data.inputs([condition])[condition].fillna(0)
    if not values.isin([0, 1]).all():
        raise ValueError(f"the reference {condition!r} is not a condition")
    return values.to_numpy(bool)


def prefixed(prefix: str, numbers: Mapping[str, stats.Estimate]) -> dict[str, stats.Estimate]:
    return {f"{prefix}.{name}": number for name, number in numbers.items()}


def with_known_errors(numbers: Mapping[str, stats.Estimate]) -> dict[str, stats.Estimate]:
    """An error of zero means that too few events were left. It becomes NaN, to decide no claim."""
    return {
        name: number if number.error > 0 else stats.Estimate(number.value, math.nan)
        for name, number in numbers.items()
    }
