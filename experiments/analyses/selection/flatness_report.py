"""How cuts on scores sculpt the background's mass spectrum, for every report that shows it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

import stats
from dcsr.tables.frames import units_of
from experiments.report.page import Report
from stats.base.estimates import Estimate, Flags, Floats, Indices
from stats.cuts.sculpting import TOLERANCE, central_window


@dataclass(frozen=True)
class Sculpting:
    """The flatness in `mass` of each named score, on events that it was not trained on."""

    mass: str
    unit: str | None
    scores: dict[str, stats.Flatness]

    @classmethod
    def measured(
        cls,
        scores: Mapping[str, Floats],
        table: Any,
        mass: str,
        is_signal: Flags,
        weights: Floats,
        groups: Indices,
    ) -> "Sculpting":
        """Events with the weight 0 take no part."""
        masses = table[mass].to_numpy(float)
        signal, rest = (side & (weights != 0) for side in (is_signal, ~is_signal))
        window = central_window(masses[signal], weights[signal])
        results = {
            name: stats.flatness(
                values[rest], masses[rest], weights[rest], window=window, groups=groups[rest]
            )
            for name, values in scores.items()
        }
        return cls(mass, units_of(table).get(mass), results)

    @classmethod
    def of(cls, scores: Mapping[str, Floats], data: stats.Dataset, mass: str) -> "Sculpting":
        events = data.is_signal, data.judging_weights, data.groups
        return cls.measured(scores, data.inputs([mass]), mass, *events)

    def largest(self, name: str) -> Estimate:
        return self.scores[name].largest

    def findings(self) -> list[str]:
        return [self._finding(name, result) for name, result in self.scores.items()]

    def _finding(self, name: str, result: stats.Flatness) -> str:
        if result.is_flat is None:
            return f"{name}: there are too few background events to test flatness in {self.mass}."
        loosest, tightest = (_percent(cut.efficiency) for cut in (result.cuts[0], result.cuts[-1]))
        cuts = f"cuts that keep from {loosest} to {tightest}"
        cuts = cuts if len(result.cuts) > 1 else f"the cut that keeps {loosest}"
        if result.is_flat:
            return (
                f"{name}: the background's efficiency is flat in {self.mass}, within "
                f"{TOLERANCE:.0%} or its errors, for {cuts} of it."
            )
        return (
            f"{name}: cuts sculpt the background's spectrum of {self.mass}. For {cuts} of it, the "
            f"efficiency in one range of {self.mass} reaches {self.largest(name)} times its mean."
        )

    def table(self) -> tuple[list[str], list[list[str]], str]:
        """The header, rows and caption."""
        header = ["Score", "Background kept", "Furthest bin", "Signal window", "χ² / dof", "Flat"]
        rows = [
            [
                name,
                _percent(cut.efficiency),
                str(cut.largest),
                str(cut.in_window or "–"),
                f"{cut.chi2:.1f} / {len(cut.relative) - 1}",
                "yes" if cut.is_flat else "no",
            ]
            for name, result in self.scores.items()
            for cut in result.cuts
        ]
        low, high = next(iter(self.scores.values())).window or (np.nan, np.nan)
        caption = (
            f"The background's efficiency in ranges of {self.mass}, divided by its mean. The "
            f"signal window is from {low:.4g} to {high:.4g}"
        )
        return header, rows, caption

    def numbers(self) -> dict[str, Any]:
        """For results.json."""
        scores = {name: vars(it) | {"is_flat": it.is_flat} for name, it in self.scores.items()}
        return {"variable": self.mass, "scores": scores}

    def show(self, report: Report) -> None:
        for finding in self.findings():
            report.finding(finding)
        header, rows, caption = self.table()
        if rows:
            report.table(header, rows, f"{caption}, and holds 68% of the signal.")
        label = self.mass if self.unit in (None, "") else f"{self.mass} [{self.unit}]"
        for name, result in self.scores.items():
            if not result.cuts:
                continue
            caption = f"{name}: the background's spectrum before and after cuts."
            with report.figure(f"spectra {name}", caption) as ax:
                stats.plot_spectra(result, label, ax)
            caption = f"{name}: the background's efficiency. The band is ±{TOLERANCE:.0%}."
            with report.figure(f"flatness {name}", caption) as ax:
                stats.plot_flatness(result, label, ax)


def _percent(share: float) -> str:
    return f"{100 * share:.2g}%" if share < 0.995 else "100%"
