"""What the stages that fit templates share: their signal, background and data."""

from collections.abc import Sequence

import numpy as np
from pydantic import PositiveInt

from experiments.likelihood.samples import EventSamples, Part, generated_masses
from experiments.studies.inputs import Inputs
from experiments.studies.settings import Many, SampleName, Settings


class TemplateSamples(Settings):
    signal: Many[SampleName] = []  # noqa: RUF012
    background: Many[SampleName] = []  # noqa: RUF012
    data: Many[SampleName] = []  # noqa: RUF012
    bins: PositiveInt | list[float] | None = None

    def check_roles(self, inputs: Inputs) -> None:
        for name in self.data:
            if not inputs.samples[name].observed:
                raise ValueError(f"data: the sample {name!r} needs observed = true")
        for name in set(self.signal) & set(self.background):
            raise ValueError(f"the sample {name!r} is both signal and background")

    def event_samples(
        self, inputs: Inputs, names: Sequence[str], target: str | None
    ) -> EventSamples:
        """Simulated events that a formula was learned from are left out."""
        notes: list[str] = []

        def simulated(
            what: str, samples: list[str], mass: str | None
        ) -> tuple[Part, dict[str, str]]:
            every = inputs.read(samples, [*names, *filter(None, [mass])])
            if every.seen.any():
                notes.append(
                    f"{every.seen.sum():,} of {len(every.seen):,} {what} events were used to learn "
                    "a formula. They are left out, and the rest are scaled to the same yields."
                )
            rows = every.unseen(mass)
            origin = rows.sample
            if what == "signal":
                origin = (
                    generated_masses(rows.table, mass) if mass else np.full(len(origin), np.nan)
                )
            return Part(rows.table, rows.weights, origin), rows.table.attrs["units"]

        signal, units = simulated("signal", self.signal, target)
        background = simulated("background", self.background, None)[0] if self.background else None
        data = None
        if self.data:
            rows = inputs.read(self.data, names)
            data = Part(rows.table, rows.weights, rows.sample)
            if rows.seen.any():
                notes.append(f"{rows.seen.sum():,} observed events were used to learn a formula.")
        for name in names:
            parts = [part for part in (signal, background, data) if part is not None]
            if undefined := sum(np.isnan(part.values([name])).sum() for part in parts):
                notes.append(f"{name} is undefined in {undefined:,} events; they count as lowest.")
            if len({part.table.attrs["units"].get(name) for part in parts} - {None}) > 1:
                raise ValueError(f"{name!r} has different units in different samples")
        return EventSamples(
            signal, background, data, units, units.get(target or "", ""), notes, None
        )
