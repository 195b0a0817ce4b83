"""Tables of binned yields: a row for each bin of each channel at each mass."""

from pathlib import Path

import numpy as np
import pandas as pd

from dcsr.tables.roles import NOT_A_NUMBER, Role, Roles
from experiments.samples.reading import Reading, open_events
from experiments.samples.roles import say_roles
from stats.templates.model import Channel, TemplateModel, require_same_bins

KEYS = ("experiment", "channel", "bin")
EDGES = ("low", "high")
NUMBERS = ("signal", "background", "observed", "signal_error", "background_error", "mass", *EDGES)
TOTALS = r"(?i)(grand |sub-?)?totals?\W*|sum\W*|all( bins| channels)?|combined|overall|inclusive"
MAX_ROWS = 1_000_000

BinnedYields = dict[float | None, list[Channel]]
"""By mass, which is None in a table without masses."""


def read_yields(path: Path, reading: Reading) -> tuple[BinnedYields, Roles]:
    table, roles = _read(path, reading)
    say_roles(roles)
    yields: BinnedYields = {}
    for mass, rows in table.groupby("mass") if "mass" in table else [(None, table)]:
        try:
            yields[None if mass is None else float(mass)] = [
                _channel(experiment, name, bins)
                for (experiment, name), bins in rows.groupby(["experiment", "channel"])
            ]
        except ValueError as error:
            where = "" if mass is None else f", mass {mass:g}"
            raise ValueError(f"{path}{where}: {error}") from None
    return yields, roles


def signal_series(yields: BinnedYields, purpose: str) -> dict[float, TemplateModel]:
    """The model at each mass, if nothing but the signal changes with it."""
    models = {mass: TemplateModel(each) for mass, each in yields.items() if mass is not None}
    if not models:
        raise ValueError(f"{purpose} needs a column 'mass' in the table of yields")
    require_same_bins(models)
    first = models[min(models)]
    for mass, model in models.items():
        for name in ("background", "background_errors", "observed"):
            if not np.array_equal(getattr(model, name), getattr(first, name)):
                raise ValueError(f"{name} changes at mass {mass:g}; for {purpose}, only signal may")
    return models


def _read(path: Path, reading: Reading) -> tuple[pd.DataFrame, Roles]:
    events = open_events([path], reading)
    names = {name: name.strip().lower().replace(" ", "_") for name in events.columns}
    names = {name: "observed" if known == "data" else known for name, known in names.items()}
    # Remarks do no harm, but a misspelt column of numbers would drop the data unnoticed.
    numeric = events.flat_columns
    names = {name: it for name, it in names.items() if name in numeric or it in (*KEYS, *NUMBERS)}
    for name, known in names.items():
        if known not in (*KEYS, *NUMBERS) or list(names.values()).count(known) > 1:
            raise ValueError(
                f"{path} has an unknown or repeated column {name!r}; a table of yields may have "
                f"{', '.join((*NUMBERS, *KEYS))}"
            )
    if "signal" not in names.values():
        raise ValueError(f"{path} has no column 'signal'")
    if len(events) > MAX_ROWS:
        raise ValueError(f"{path} has over {MAX_ROWS:,} rows, the limit for a table of yields")
    table = events.table(list(names)).rename(columns=names)
    for name in table.select_dtypes(exclude="number"):
        labels = table[name].astype(str).str.strip()
        if 0 < (totals := labels.str.fullmatch(TOTALS)).sum() < len(table):
            raise ValueError(
                f"{path} has a row of totals, {labels[totals].iloc[0]!r}, which would count "
                "twice; remove it, or rename it if it holds other events"
            )
    for name in table.columns.intersection(NUMBERS):
        numbers = pd.to_numeric(table[name], errors="coerce").astype(float)
        # An overflow bin has an infinite edge.
        for row in np.flatnonzero(numbers.isna() | (np.isinf(numbers) & (name not in EDGES))):
            raise ValueError(f"{path}: {name} is not a number in row {row + 1} of the table")
        table[name] = numbers
    for name in table.columns.intersection(KEYS):
        for row in np.flatnonzero(table[name].isna()):
            raise ValueError(f"{path}: {name} is empty in row {row + 1} of the table")
        if table[name].dtype.kind in "iuf":
            # Experiment 1 must not be taken for channel 1.
            table[name] = ("" if name == "bin" else f"{name}=") + table[name].map("{:.10g}".format)
        table[name] = table[name].astype(str).str.normalize("NFKC").str.strip()
        spellings = table[name].drop_duplicates()
        for label in spellings[spellings.str.casefold().duplicated()]:
            raise ValueError(f"{path}: {name} {label!r} differs from another only in letter case")
    if ("low" in table) != ("high" in table):
        raise ValueError(f"{path} needs both of the bin edges, low and high, or neither")
    if "low" in table:
        table = table.sort_values("low", kind="stable")
        if "bin" not in table:
            table["bin"] = [f"{a:g} to {b:g}" for a, b in zip(table.low, table.high, strict=True)]
    elif "bin" in table:
        table = table.sort_values("bin", key=lambda labels: labels.factorize()[0], kind="stable")
    defaults = {"experiment": "", "channel": "channel", "background": 0.0}
    defaults |= {"signal_error": 0.0, "background_error": 0.0}
    key, number = Role("label", "says which bin a row is"), Role("input", "a column of yields")
    roles = dict.fromkeys(events.columns, NOT_A_NUMBER)
    roles |= {name: key if it in (*KEYS, *EDGES, "mass") else number for name, it in names.items()}
    absent = {name: value for name, value in defaults.items() if name not in table}
    return table.assign(**absent), roles


def _channel(experiment: str, name: str, bins: pd.DataFrame) -> Channel:
    labels = bins["bin"].tolist() if "bin" in bins else []
    if len(set(labels)) < len(labels):
        repeated = bins["bin"][bins["bin"].duplicated()].iloc[0]
        raise ValueError(f"bin {repeated} appears twice; tell them apart by channel or mass")
    return Channel.of(
        bins["signal"],
        bins["background"],
        bins.get("observed"),
        name=name,
        experiment=experiment,
        signal_errors=bins["signal_error"],
        background_errors=bins["background_error"],
        labels=labels,
        edges=_edges(bins) if "low" in bins else None,
    )


def _edges(bins: pd.DataFrame) -> np.ndarray | None:
    """None if the bins cannot be drawn along an axis."""
    low, high, labels = (bins[name].to_numpy() for name in (*EDGES, "bin"))
    for label in labels[low >= high]:
        raise ValueError(f"bin {label} does not end above its start")
    touching = np.isclose(low[1:], high[:-1], atol=0)
    for row in np.flatnonzero((low[1:] < high[:-1]) & ~touching):
        raise ValueError(
            f"bins {labels[row]} and {labels[row + 1]} overlap, so events would count twice"
        )
    edges = np.r_[low, high[-1]]
    return edges if touching.all() and np.isfinite(edges).all() else None
