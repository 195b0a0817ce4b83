"""What the stages that fit templates share: their signal, background and data."""

from collections.abc import Sequence

import numpy as np
from pydantic import PositiveInt

from experiments.analyses.compatibility import require_blind, require_distinct, require_yields
from experiments.analyses.inputs import StageInputs
from experiments.analyses.likelihood.samples import (
    EventSamples,
    Part,
    generated_masses,
    seen_data_notes,
    simulated_part,
    undefined_notes,
)
from experiments.analyses.stage import Stage
from experiments.settings import Many, SampleName


class Templates(Stage):
    signal: Many[SampleName] = []  # noqa: RUF012
    background: Many[SampleName] = []  # noqa: RUF012
    data: Many[SampleName] = []  # noqa: RUF012
    bins: PositiveInt | list[float] | None = None

    def check(self, inputs: StageInputs) -> None:
        for name in self.data:
            if not inputs.samples[name].observed:
                raise ValueError(f"data: the sample {name!r} needs observed = true")
        for name in set(self.signal) & set(self.background):
            raise ValueError(f"the sample {name!r} is both signal and background")
        require_distinct(inputs, [*self.signal, *self.background])
        require_distinct(inputs, self.data)
        require_yields(inputs, [*self.signal, *self.background])
        require_blind(self, inputs, self.data)

    def event_samples(
        self, inputs: StageInputs, names: Sequence[str], target: str | None
    ) -> EventSamples:
        """Simulated events that a formula was learned from are left out."""
        notes: list[str] = []

        def simulated(
            what: str, samples: list[str], mass: str | None
        ) -> tuple[Part, dict[str, str]]:
            rows = inputs.read(samples, [*names, *filter(None, [mass])])
            origin = np.asarray(rows.sample)
            if what == "signal":
                origin = generated_masses(rows.table, mass) if mass else np.full(len(rows), np.nan)
                _require_own_rates(inputs, np.asarray(rows.sample), origin)
            return simulated_part(what, rows, origin, notes), rows.table.attrs["units"]

        signal, units = simulated("signal", self.signal, target)
        background = simulated("background", self.background, None)[0] if self.background else None
        data = None
        if self.data:
            rows = inputs.read(self.data, names)
            data = Part(rows.table, rows.weights, np.asarray(rows.sample))
            notes += seen_data_notes(rows.seen)
        notes += undefined_notes((signal, background, data), names)
        return EventSamples(
            signal, background, data, units, units.get(target or "", ""), notes, None
        )


def _require_own_rates(inputs: StageInputs, samples: np.ndarray, masses: np.ndarray) -> None:
    for name in map(str, np.unique(samples)):
        if inputs.samples[name].has_own_rate and len(np.unique(masses[samples == name])) > 1:
            raise ValueError(
                f"the masses of the sample {name!r} would share one cross_section or "
                "expected_events; give each mass its own sample, or weights in fb"
            )
