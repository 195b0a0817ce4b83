"""The simulated and observed events behind `dcsr resolution` and `dcsr limit`."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
from cyclopts import Parameter

from dcsr import Formula
from experiments.inputs import (
    Reading,
    Several,
    event_number,
    event_weights,
    load_table,
    open_events,
)
from experiments.learned import load_learned, read_as_in_run
from experiments.runs import SEEN_FILE, seen_rows
from stats.templates import Binning, Bins

USUAL_TARGET = "m_h"


@Parameter(name="*", group="Samples")
@dataclass
class Samples:
    """Event files, or one file of binned yields.

    Parameters
    ----------
    signal
        Files of simulated signal.
    background
        Files of simulated background; each file or quoted glob is one process.
    data
        Files of observed events, each of which counts once.
    yields
        A table of binned yields, in place of event files.
    variable
        Columns, expressions or catalogue names to make templates of.
    add
        Run folders whose formulas or BDT scores are variables too, named as the folders.
    target
        The signal's generated mass. By default m_h, if there is such a column.
    signal_masses
        The generated mass of each --signal file, if no column holds it.
    luminosity
        The factor from weights to expected events: fb⁻¹ for weights in fb.
    signal_events
        Scale the signal to this many events at each mass instead.
    background_events
        Scale the background to this many events instead.
    bins
        Bins for each variable, before those with too little background are merged.
    edges
        Bin edges, in place of automatic ones.
    """

    signal: Annotated[list[Path], Several] = field(default_factory=list)
    background: Annotated[list[Path], Several] = field(default_factory=list)
    data: Annotated[list[Path], Several] = field(default_factory=list)
    yields: Path | None = None
    variable: Annotated[list[str], Several] = field(default_factory=list)
    add: Annotated[list[Path], Several] = field(default_factory=list)
    target: str | None = None
    signal_masses: Annotated[list[float], Several] = field(default_factory=list)
    luminosity: float = 1.0
    signal_events: float | None = None
    background_events: float | None = None
    bins: int | None = None
    edges: Annotated[list[float], Several] = field(default_factory=list)

    def check(self) -> None:
        if self.yields is not None:
            for name, value in vars(self).items():
                if name != "yields" and value != getattr(Samples(), name):
                    raise ValueError(f"--{name.replace('_', '-')} is for event files, not --yields")
        elif not self.signal:
            raise ValueError("give event files with --signal, or binned yields with --yields")
        if self.bins is not None and self.edges:
            raise ValueError("give --bins or --edges, not both")
        if self.signal_masses and (self.target or len(self.signal_masses) != len(self.signal)):
            raise ValueError("--signal-masses takes one mass for each --signal, and no --target")
        if self.background_events is not None and not self.background:
            raise ValueError("--background-events needs --background")
        for name in ("luminosity", "signal_events", "background_events"):
            if (value := getattr(self, name)) is not None and not 0 < value < np.inf:
                raise ValueError(f"--{name.replace('_', '-')} must be positive, not {value:g}")

    @property
    def binning(self) -> Bins | None:
        return self.edges or self.bins

    @property
    def runs(self) -> dict[str, Path]:
        """The runs of --add by the names that their variables get."""
        runs = {}
        for path in self.add:
            name = path.stem if path.is_file() and path.stem != "formula" else _folder_name(path)
            runs[str(path) if name in runs else name] = path
        return runs


def _folder_name(path: Path) -> str:
    return (path.parent if path.is_file() else path).resolve().name


@dataclass(frozen=True)
class Part:
    """Events with their variables, and weights in expected events."""

    table: pd.DataFrame
    weights: np.ndarray
    origin: np.ndarray
    """The generated mass of a signal event (NaN if unknown), or a background's process."""

    def values(self, variables: Sequence[str]) -> np.ndarray:
        return self.table[list(variables)].to_numpy(float, na_value=np.nan)

    def __getitem__(self, rows: Any) -> "Part":
        return Part(self.table[rows], self.weights[rows], self.origin[rows])

    def templates(self, binning: Binning, variables: Sequence[str]) -> dict[str, np.ndarray]:
        """The yields of each origin."""
        parts = {str(name): self[self.origin == name] for name in pd.unique(self.origin)}
        return {n: binning.fill(p.values(variables), p.weights).values() for n, p in parts.items()}

    def scaled_to(self, totals: pd.Series) -> "Part":
        """With the weights of each origin summing to its entry in `totals`."""
        factors = (totals / self.totals).reindex(self.origin).to_numpy()
        return replace(self, weights=self.weights * factors)

    @property
    def totals(self) -> pd.Series:
        return pd.Series(self.weights).groupby(self.origin, dropna=False).sum()


@dataclass(frozen=True)
class EventSamples:
    signal: Part
    background: Part | None
    data: Part | None
    units: dict[str, str]
    mass_unit: str
    notes: list[str]
    data_number: str | None
    """The data's column of event numbers."""

    def data_labels(self, data: Part) -> dict[str, Any]:
        """What lets a user find these observed events again."""
        if self.data_number is not None:
            return {"event": data.table[self.data_number]}
        return {"row after cuts": data.table.index + 1}

    def label(self, variables: Sequence[str]) -> str:
        unit = self.units.get(variables[0]) if len(variables) == 1 else None
        return ", ".join(variables) + (f" [{unit}]" if unit else "")


def load_samples(
    samples: Samples, reading: Reading, variables: Sequence[str], keys: Sequence[str] = ()
) -> EventSamples:
    """Read `variables` (runs among them) and the columns `keys`, which may hold text.

    Simulated events that a run learned from are left out, and the rest make up their yield.
    """
    runs, notes = samples.runs, []
    learned = {name: load_learned(path) for name, path in runs.items()}
    plain = [name for name in variables if name not in runs]
    inputs = [name for observable in learned.values() for name in observable.inputs]
    units: dict[str, str] = {}
    for name, path in runs.items():
        record = (path if path.is_dir() else path.parent) / SEEN_FILE
        if isinstance(learned[name], Formula) and not record.exists():
            notes.append(f"{name} has no record of its training events; these must be other ones.")

    def load(files: list[Path], options: Reading, extra: Sequence[str] = ()) -> pd.DataFrame:
        events = read_as_in_run(open_events(files, options), *runs.values())
        for name in set(runs) & set(events.columns):
            raise ValueError(f"the run {name!r} has the name of a column; rename its folder")
        table = load_table(events, columns=dict.fromkeys([*plain, *keys, *inputs, *extra]))
        for name in plain:
            if table[name].dtype.kind not in "biuf":
                raise ValueError(f"{name!r} does not hold one number an event")
            unit = table.attrs["units"].get(name)
            if unit is not None and units.setdefault(name, unit) != unit:
                raise ValueError(f"{name!r} is in {unit} in {files[0]} but {units[name]} elsewhere")
        return table

    def part(table: pd.DataFrame, origin: Any, scale: float) -> tuple[Part, np.ndarray]:
        seen = np.zeros(len(table), bool)
        whole = table.copy(deep=False)
        for name, observable in learned.items():
            whole[name] = observable(table)
            # A BDT scores its own training events out of fold.
            if isinstance(observable, Formula):
                seen |= seen_rows(runs[name], table)
        return Part(whole, scale * event_weights(table), np.full(len(table), origin)), seen

    def simulation(what: str, parts: list[tuple[Part, np.ndarray]]) -> Part:
        whole = Part(
            pd.concat([each.table for each, _ in parts], ignore_index=True),
            np.concatenate([each.weights for each, _ in parts]),
            np.concatenate([each.origin for each, _ in parts]),
        )
        seen = np.concatenate([flags for _, flags in parts])
        return _without_seen(what, whole, seen, notes) if seen.any() else whole

    target = samples.target
    if target is None and not samples.signal_masses:
        target = USUAL_TARGET if USUAL_TARGET in open_events(samples.signal, reading) else None
    mass_unit = ""
    if target is not None:
        table = load(samples.signal, reading, [target])
        mass_unit = table.attrs["units"].get(target, "")
        signals = [part(table, generated_masses(table, target), samples.luminosity)]
    elif samples.signal_masses:
        pairs = zip(samples.signal, samples.signal_masses, strict=True)
        signals = [part(load([file], reading), mass, samples.luminosity) for file, mass in pairs]
    else:
        signals = [part(load(samples.signal, reading), np.nan, samples.luminosity)]
    signal = simulation("signal", signals)
    for mass, total in signal.totals[signal.totals <= 0].items():
        where = "" if pd.isna(mass) else f" at mass {mass:g}"
        raise ValueError(f"the signal weights{where} sum to {total:g}, not a positive yield")
    if samples.signal_events is not None:
        signal = signal.scaled_to(0 * signal.totals + samples.signal_events)

    background = data = number = None
    if samples.background:
        # Opened together once, which refuses a file that is named twice.
        open_events(samples.background, reading)
        stems = [file.stem for file in samples.background]
        names = stems if len(set(stems)) == len(stems) else list(map(str, samples.background))
        processes = zip(samples.background, names, strict=True)
        background = simulation(
            "background",
            [part(load([file], reading), name, samples.luminosity) for file, name in processes],
        )
        if samples.background_events is not None:
            factor = samples.background_events / background.weights.sum()
            background = replace(background, weights=abs(factor) * background.weights)
    if samples.data:
        unweighted = replace(reading, weight="1")
        number = event_number([open_events(samples.data, unweighted)])
        data, seen = part(load(samples.data, unweighted, [number] if number else []), np.nan, 1)
        if seen.any():
            notes.append(f"{seen.sum():,} observed events were used to learn a formula.")
    for name in variables:
        parts = (each.values([name]) for each in (signal, background, data) if each is not None)
        if undefined := sum(np.isnan(values).sum() for values in parts):
            notes.append(f"{name} is undefined in {undefined:,} events; they count as lowest.")
    units |= {name: observable.unit for name, observable in learned.items()}
    return EventSamples(signal, background, data, units, mass_unit, notes, number)


def expanded(samples: Samples, reading: Reading, names: Sequence[str]) -> list[str]:
    """Variable names with patterns and catalogue groups spelled out."""
    events, runs = open_events(samples.signal, reading), samples.runs
    return [each for name in names for each in ([name] if name in runs else events.expand([name]))]


def generated_masses(table: pd.DataFrame, target: str) -> np.ndarray:
    if table[target].dtype.kind not in "iuf" or not np.isfinite(table[target]).all():
        raise ValueError(f"the generated mass {target!r} must be a number in every signal event")
    # Single precision, or a change of unit, must not turn 125.1 into another mass.
    distinct, index = np.unique(table[target].to_numpy(float), return_inverse=True)
    return np.array([float(f"{mass:.6g}") for mass in distinct])[index]


def _without_seen(what: str, whole: Part, seen: np.ndarray, notes: list[str]) -> Part:
    kept = whole[~seen]
    left = kept.totals.reindex(whole.totals.index, fill_value=0)
    for origin in left.index[left <= 0]:
        where = "" if pd.isna(origin) else f" of {origin}"
        raise ValueError(
            f"--add was learned from all the {what} events{where}, which leaves none to judge it "
            "on; give independent events"
        )
    notes.append(
        f"{seen.sum():,} of {len(seen):,} {what} events were used to learn a formula. They are "
        "left out for every variable, and the rest are scaled to the same yields."
    )
    return kept.scaled_to(whole.totals)
