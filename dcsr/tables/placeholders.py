"""Placeholders, such as −999, that stand for a missing value."""

import re
from collections.abc import Collection

import numpy as np

from dcsr.tables.roles import is_identifier, looks_like_weight

_POSITIVE_NINES = (999.0, 999.9, 999.99, 9999.0, 9999.9, 99999.0, 999999.0, 9999999.0)
# The conventional placeholders. No quantity prefers such a value to its neighbours.
NINES = (*_POSITIVE_NINES, *(-it for it in _POSITIVE_NINES), -99.0, -99.9, -99.99)
_MASS = re.compile(r"(?i)(?:^|[_.])(?:m|mass)(?:$|[_.\d])")


def find_placeholders(
    values: np.ndarray, genuine: Collection[float] = (), name: str = ""
) -> dict[float, int]:
    """The values of a column that look like placeholders, with how often each occurs."""
    if values.dtype.kind not in "fi" or len(values) == 0 or is_identifier(name):
        return {}
    low, high = float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
    found = {}
    for candidate in NINES:
        # The margin admits a value such as 999.9 that float32 has rounded.
        within = low - 0.01 <= candidate <= high + 0.01
        hits = int(np.count_nonzero(values == candidate)) if within else 0
        if hits and _stands_out(values, candidate, hits):
            found[candidate] = hits
    # A narrow resonance has one mass, and an unweighted sample one weight.
    ends = (min(low, 0.0),) if _MASS.search(name) or looks_like_weight(name) else (low, high)
    for end in () if found else ends:
        if hits := _lone_negatives(values, end, high) or _far_spike(values, end):
            found[end] = hits
    return {value: hits for value, hits in found.items() if value not in genuine}


def refuse_placeholders(
    values: np.ndarray,
    label: str,
    genuine: Collection[float],
    name: str = "",
    only_nines: bool = False,
    entries: str = "events",
) -> None:
    """Raise an error that names `label` if a column holds a placeholder that is not `genuine`.

    With `only_nines`, only conventional values such as −999 count. That suits events which need not
    be a fair sample, where any other value may stand out by chance.
    """
    for value in find_placeholders(values, genuine, name):
        if value in NINES or not only_nines:
            raise ValueError(
                f"{label} holds {spelled(value)}, which looks like a missing value; remove those "
                f"{entries}, leave the column out, or pass genuine=[{spelled(value)}]"
            )


def spelled(value: float) -> str:
    """A placeholder with all the digits that it takes to match it again."""
    return f"{value:.7g}" if float(f"{value:.7g}") == value else repr(value)


def masked(values: np.ndarray, placeholders: Collection[float]) -> np.ndarray:
    """The values with NaN for each of the placeholders."""
    if not placeholders or values.dtype.kind not in "fiu":
        return values
    # A Python float is rounded to the column's precision, as the placeholder was when stored.
    return np.where(np.any([values == float(it) for it in placeholders], axis=0), np.nan, values)


def _stands_out(values: np.ndarray, candidate: float, hits: int) -> bool:
    """Whether a value lies far beyond the others, or repeats far more often than they do."""
    others = values[(values != candidate) & np.isfinite(values)]
    if len(others) == 0:
        return candidate < 0
    # Momenta in MeV really do reach 999, so a positive value has to be much further out.
    if others.min() > candidate / 2 if candidate < 0 else abs(others).max() < candidate / 10:
        return True
    if hits < 4:
        return False
    # Rounding makes every value repeat, so the nearest values show how often is usual.
    distinct, counts = np.unique(others, return_counts=True)
    repeats = counts[np.argsort(abs(distinct - candidate))[:10]].mean()
    return bool(hits >= 4 * repeats + 4 * (repeats > 1))


def _lone_negatives(values: np.ndarray, low: float, high: float) -> int:
    """How often −1 or the like is the only negative value of a continuous quantity."""
    if not (low < 0 < high and low.is_integer() and values.dtype.kind == "f"):
        return 0
    hits = int(np.count_nonzero(values == low))
    if hits < 3 or np.count_nonzero(values < 0) > hits:
        return 0
    return hits if _is_continuous(values[values > 0]) else 0


def _far_spike(values: np.ndarray, end: float) -> int:
    """How often a whole number stands far beyond a continuous quantity, as −10 does beyond η."""
    # Zero and small whole numbers are too often real values to be suspected.
    if not (end.is_integer() and (end < -1 or end >= 9) and values.dtype.kind == "f"):
        return 0
    hits = int(np.count_nonzero(values == end))
    if hits < 3 or not _is_continuous(others := values[values != end]):
        return 0
    low, high = float(np.fmin.reduce(others)), float(np.fmax.reduce(others))
    # A long tail upwards leaves wider gaps by chance.
    is_far = low - end > (high - low) / 2 if end < 0 else end - high > 2 * (high - low)
    return hits if is_far else 0


def _is_continuous(values: np.ndarray) -> bool:
    sample = values[np.isfinite(values)][:1000]
    return len(np.unique(sample[sample != np.round(sample)])) >= 10
