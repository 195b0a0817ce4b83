"""From a table of binned yields to the channels of a search."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from dcsr.tables.arrays import Table
from dcsr.tables.frames import as_frame
from stats.analyses.channels import Channels, Mass
from stats.templates.model import Channel

KEYS = ("experiment", "channel", "bin")
EDGES = ("low", "high")
NUMBERS = ("signal", "background", "observed", "signal_error", "background_error", "mass", *EDGES)
TOTALS = r"(?i)(grand |sub-?)?totals?\W*|sum\W*|all( bins| channels)?|combined|overall|inclusive"
_DEFAULTS = {"experiment": "", "channel": "channel"} | dict.fromkeys(
    ("background", "signal_error", "background_error"), 0.0
)


def channels_from_yields(table: Table, *, test_masses: Sequence[float] = ()) -> Channels:
    """Read the channels of a search from a table with a row for each bin, channel and mass.

    Parameters
    ----------
    table
        A DataFrame or a mapping of arrays. It needs the column `signal`, and may have
        `background`, `observed` (or `data`), `signal_error`, `background_error`, `mass`,
        `experiment`, `channel`, and either `bin` or the edges `low` and `high`. Other columns of
        text are taken for remarks, and other columns of numbers are refused.
    test_masses
        Masses to interpolate the signal to; by default those of the table, as they are.

    >>> channels = channels_from_yields({"signal": [1, 3], "background": [8, 2]})
    >>> channels.models()[None].background
    array([8., 2.])
    """
    frame = as_frame(table)
    names = yield_columns(list(frame), list(frame.select_dtypes(["number", "bool"])))
    bins = _in_order(_checked(frame[list(names)].rename(columns=names)))
    bins = bins.assign(**{name: value for name, value in _DEFAULTS.items() if name not in bins})
    by_mass: dict[Mass, list[Channel]] = {}
    for mass, rows in bins.groupby("mass") if "mass" in bins else [(None, bins)]:
        try:
            by_mass[None if mass is None else float(mass)] = [
                _channel(experiment, name, own)
                for (experiment, name), own in rows.groupby(["experiment", "channel"])
            ]
        except ValueError as error:
            raise ValueError(error if mass is None else f"at mass {mass:g}, {error}") from None
    channels = Channels(by_mass)
    return channels.interpolated(test_masses) if len(test_masses) else channels


def yield_columns(columns: Sequence[str], numeric: Sequence[str]) -> dict[str, str]:
    """The standard name of each column that is not a remark."""
    names = {name: name.strip().lower().replace(" ", "_") for name in columns}
    names = {name: "observed" if known == "data" else known for name, known in names.items()}
    # Remarks do no harm, but a misspelt column of numbers would drop the data unnoticed.
    names = {name: it for name, it in names.items() if name in numeric or it in (*KEYS, *NUMBERS)}
    for name, known in names.items():
        if known not in (*KEYS, *NUMBERS) or list(names.values()).count(known) > 1:
            raise ValueError(
                f"the table has an unknown or repeated column {name!r}; a table of yields may "
                f"have {', '.join((*NUMBERS, *KEYS))}"
            )
    if "signal" not in names.values():
        raise ValueError("the table has no column 'signal'")
    return names


def _checked(table: pd.DataFrame) -> pd.DataFrame:
    """The table with its numbers as floats and its names as text."""
    if table.empty:
        raise ValueError("the table has no rows")
    for name in table.select_dtypes(exclude="number"):
        labels = table[name].astype(str).str.strip()
        if 0 < (totals := labels.str.fullmatch(TOTALS)).sum() < len(table):
            raise ValueError(
                f"the table has a row of totals, {labels[totals].iloc[0]!r}, which would count "
                "twice; remove it, or rename it if it holds other events"
            )
    for name in table.columns.intersection(NUMBERS):
        numbers = pd.to_numeric(table[name], errors="coerce").astype(float)
        # An overflow bin has an infinite edge.
        for row in np.flatnonzero(numbers.isna() | (np.isinf(numbers) & (name not in EDGES))):
            raise ValueError(f"{name} is not a number in row {row + 1} of the table")
        table[name] = numbers
    for name in table.columns.intersection(KEYS):
        for row in np.flatnonzero(table[name].isna()):
            raise ValueError(f"{name} is empty in row {row + 1} of the table")
        if table[name].dtype.kind in "iuf":
            # Experiment 1 must not be taken for channel 1.
            table[name] = ("" if name == "bin" else f"{name}=") + table[name].map("{:.10g}".format)
        table[name] = table[name].astype(str).str.normalize("NFKC").str.strip()
        spellings = table[name].drop_duplicates()
        for label in spellings[spellings.str.casefold().duplicated()]:
            raise ValueError(f"{name} {label!r} differs from another only in letter case")
    return table


def _in_order(table: pd.DataFrame) -> pd.DataFrame:
    """The rows by their low edge, or else in the order in which the bins are first named."""
    if ("low" in table) != ("high" in table):
        raise ValueError("the table needs both of the bin edges, low and high, or neither")
    if "low" in table:
        table = table.sort_values("low", kind="stable")
        if "bin" not in table:
            table["bin"] = [f"{a:g} to {b:g}" for a, b in zip(table.low, table.high, strict=True)]
    elif "bin" in table:
        table = table.sort_values("bin", key=lambda labels: labels.factorize()[0], kind="stable")
    return table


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
    """The edges of all bins, or None if gaps or an infinite edge keep them off an axis."""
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
