"""A learned variable in data and in simulation, region by region, with the signal region blind."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

import stats
from dcsr.tables.display import TextTable
from dcsr.tables.wording import Argument
from experiments.analyses.checks.settings import DataSettings
from experiments.analyses.compatibility import require_distinct, require_same_units, require_yields
from experiments.analyses.inputs import StageInputs
from experiments.analyses.selection import sections
from experiments.report.page import Report
from experiments.samples.options import vary_of
from experiments.samples.rows import Rows
from experiments.samples.varied import VariedRows
from stats.base.estimates import Estimate, Flags, Floats
from stats.templates.comparison import DataComparison

SIGNAL_REGION = "signal"


@dataclass(frozen=True)
class RegionCheck:
    region: str
    variable: str
    unit: str
    comparison: DataComparison

    @property
    def title(self) -> str:
        is_signal = self.region == SIGNAL_REGION
        return "the signal region" if is_signal else f"the control region {self.region}"

    def results(self) -> dict[str, Any]:
        derived = ("expected", "errors", "simulation_errors", "scale", "ratio", "goodness")
        figures = {name: getattr(self.comparison, name) for name in (*derived, "shape_goodness")}
        return vars(self.comparison) | figures


@dataclass(frozen=True)
class DataChecks:
    """`checks` hold nothing of the data in a blind region. The first variable is the main one."""

    checks: list[RegionCheck] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def numbers(self) -> dict[str, Estimate]:
        numbers = {}
        for it in (it for it in self.checks if it.variable == self.checks[0].variable):
            numbers[f"data.{it.region}.ratio"] = it.comparison.ratio
            numbers[f"data.{it.region}.p_value"] = Estimate(it.comparison.goodness.p_value, 0)
        return numbers

    def results(self) -> dict[str, Any]:
        regions: dict[str, Any] = {}
        for it in self.checks:
            regions.setdefault(it.region, {})[it.variable] = it.results()
        return {"data": {"regions": regions, "notes": self.notes}} if self.notes else {}

    def summary(self) -> list[str]:
        return [*self._findings(), *self.notes]

    def show(self, report: Report) -> None:
        if not self.notes:
            return
        report.section("Data and simulation")
        sections.findings(report, self._findings())
        report.add(*self.notes)
        if self.checks:
            report.add(self._table())
        for it in self.checks:
            comparison, label = it.comparison, it.variable + f" [{it.unit}]" * bool(it.unit)
            caption = f"{it.variable} in {it.title}. The outer bins hold the overflow."
            if comparison.is_scaled:
                caption += f" The simulation is scaled to the data, by {comparison.scale:.3g}."
            if comparison.varied:
                caption += f" The band includes {', '.join(comparison.varied)}."
            with report.figure(f"data {it.region} {it.variable}", caption, size=(6.4, 6)) as ax:
                stats.plot_data_comparison(comparison, ax, label=label)

    def _findings(self) -> list[str]:
        return [
            f"Data against simulation for {it.variable} in {it.title}"
            f"{', by shape alone' * it.comparison.is_scaled}: {it.comparison.goodness}."
            for it in self.checks
        ]

    def _table(self) -> TextTable:
        rows = []
        for check in self.checks:
            it = check.comparison
            tests = None if it.is_scaled else str(it.goodness), str(it.shape_goodness)
            rows.append(
                [check.region, check.variable, f"{it.observed.sum():,.0f}", it.ratio, *tests]
            )
        header = [
            "Region",
            "Variable",
            "Data",
            "Data ÷ simulation",
            "Shape and rate",
            "Shape alone",
        ]
        return TextTable(header, rows, "The tests count the errors of the data and of the band.")


@dataclass(frozen=True)
class DataCheck:
    """What a stage compares: the samples of `data` with the sum of the `simulated` ones.

    `signal` is drawn beside them if it `shows_signal`.
    """

    settings: DataSettings
    data: Sequence[str]
    simulated: Sequence[str]
    signal: Sequence[str] = ()
    shows_signal: bool = True

    def check(self, inputs: StageInputs) -> None:
        settings, data, region = self.settings, Argument("data"), Argument("control_regions")
        if SIGNAL_REGION in settings.control_regions:
            raise ValueError(f"{region}: a control region cannot be called {SIGNAL_REGION!r}")
        if not self.data:
            if settings.unblind or settings.scale_to_data is not None:
                option = Argument("unblind" if settings.unblind else "scale_to_data")
                raise ValueError(f"{option} needs {data}")
            return
        if not (settings.control_regions or settings.unblind):
            raise ValueError(
                f"the signal region is blind, so {data} needs {region}, or else "
                f"{Argument('unblind', True)}"
            )
        for name in (name for name in self.data if not inputs.samples[name].observed):
            raise ValueError(f"data: the sample {name!r} needs observed = true")
        require_distinct(inputs, [*self.signal, *self.simulated, *self.data])
        if settings.scale_to_data is False:
            require_yields(inputs, self.simulated)
        # What is missing from the data should not come to light only after a search.
        for name in self.data:
            inputs.expand(name, settings.control_regions.values())

    def number_names(self) -> list[str]:
        regions = self._regions if self.data else []
        return [f"data.{region}.{it}" for region in regions for it in ("ratio", "p_value")]

    def in_signal_region(self, inputs: StageInputs) -> StageInputs:
        """The inputs without the events of any control region, to learn from and to score on."""
        if not (cuts := list(map(str, self.settings.control_regions.values()))):
            return inputs
        # An event for which a region's cut cannot be decided is not in that region.
        outside = [f"missing({cut}) or not ({cut})" for cut in cuts]
        # That holds for every sample, since a variation may put any in the place of another.
        own = {k: it if it.observed else it.with_cuts(outside) for k, it in inputs.samples.items()}
        return replace(inputs, samples=own)

    def require_columns(self, inputs: StageInputs, names: Sequence[str]) -> None:
        """Refuse data whose inputs cannot be read as the simulation's, before learning from any."""
        columns = [name for name in names if name not in inputs.learned]
        for sample in self.data:
            inputs.samples[sample].quiet().read(columns)
            require_same_units(inputs, [self.simulated[0], sample], columns)

    def compare(self, inputs: StageInputs, runs: Mapping[str, Path]) -> DataChecks:
        """`runs` are the saved formulas or selections, by the names of their variables."""
        if not self.data:
            return DataChecks()
        is_scaled = self.settings.scale_to_data
        if is_scaled is None:
            is_scaled = any(inputs.samples[it].measure != "in events" for it in self.simulated)
        # The signal's weights may mean nothing beside the data, if those of the others do not.
        is_drawn = self.shows_signal and not is_scaled
        is_drawn &= all(inputs.samples[it].measure == "in events" for it in self.signal)
        samples = [*(self.signal if is_drawn else ()), *self.simulated, *self.data]
        # A cut flow would tell how many events of the data lie in the signal region.
        quiet = {name: sample.quiet() for name, sample in inputs.samples.items()}
        is_blind = not self.settings.unblind
        state = f"blind; {Argument('unblind', True)} shows its data" if is_blind else "unblinded"
        result = DataChecks(notes=[f"The signal region is {state}."])
        for name, run in runs.items():
            own = replace(inputs, samples=quiet, learned={**inputs.learned, name: run})
            columns = [name, *self.settings.control_regions.values()]
            # Each region is compared on its own, so a control region can keep all its events.
            vary = vary_of(self.settings)
            varied = own.read_varied(samples, columns, vary, only_seen=True)
            for region in self._regions:
                try:
                    comparison = self._in_region(varied, region, name, is_scaled)
                except _NoSimulation as lack:
                    result.notes.append(f"{name} is not compared in {region!r}, since {lack}.")
                else:
                    unit = varied.nominal.unit(name).replace("dimensionless", "")
                    result.checks.append(RegionCheck(region, name, unit, comparison))
        return result

    @property
    def _regions(self) -> list[str]:
        return [*self.settings.control_regions, *[SIGNAL_REGION] * self.settings.unblind]

    def _in_region(
        self, varied: VariedRows, region: str, name: str, is_scaled: bool
    ) -> DataComparison:
        def events(rows: Rows, samples: Sequence[str]) -> tuple[Floats, Floats]:
            part = rows[self._is_in(rows, region) & rows.sample.isin(samples)]
            if not part.seen.all():
                part = part.unseen()
            elif len(part) and samples is not self.signal:
                raise _NoSimulation(f"it was learned from all of {', '.join(samples)} there")
            return part.values(name), part.weights

        rows = varied.nominal
        simulated = {sample: events(rows, [sample]) for sample in self.simulated}
        if not sum(weights.sum() for _, weights in simulated.values()) > 0:
            raise _NoSimulation("the simulation expects no event there")
        observed = rows.values(name)[self._is_in(rows, region) & rows.sample.isin(self.data)]
        signal = events(rows, self.signal) if rows.sample.isin(self.signal).any() else None
        found = stats.compare_with_data(observed, simulated, signal=signal, scale_to_data=is_scaled)
        _, sources = varied.of(lambda it: found.fill(*events(it, self.simulated)))
        return found.with_variations(sources)

    def _is_in(self, rows: Rows, region: str) -> Flags:
        flags = {
            it: rows.values(str(cut)) == 1 for it, cut in self.settings.control_regions.items()
        }
        if region == SIGNAL_REGION:
            return ~np.any([np.zeros(len(rows), bool), *flags.values()], axis=0)
        return flags[region]


class _NoSimulation(Exception):
    """A region has no simulated events to compare with, for the reason given."""
