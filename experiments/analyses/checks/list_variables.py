"""The usual variables of a list of objects, against which a formula over that list is measured.

The search is not told of them. They go to the boosted trees that set its ceiling, and are among
the known variables that a learned one may resemble.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import product

import numpy as np
import pandas as pd

from dcsr import Formula
from dcsr.tables.columns import lists_of
from dcsr.tables.frames import units_of
from dcsr.tables.syntax import quoted
from observables.base.varied_table import picked
from observables.library.catalogue import catalogue

# About this many variables come of each list.
VARIABLES_PER_LIST = 70
# Longer lists than this take too long for anything that grows with their square.
_LONGEST_FOR_PAIRS = 150
# The objects of a jet lie within about this ΔR of its axis, and those of an event do not.
_LARGEST_JET = 1.5
_KINEMATICS = ("pt", "eta", "phi")
_SAFE_SHAPES = [
    *("m", "girth", "msd", "tau21", "tau32", "c2", "d2", "d2_beta20", "ecf2", "ecf3"),
    *(f"tau{n}{beta}" for n in range(1, 7) for beta in ("", "_beta05", "_beta20")),
]


def list_variables(
    table: pd.DataFrame, lists: Mapping[str, Sequence[str]], irc_safe: bool = False
) -> pd.DataFrame:
    """The usual sums over each of the `lists`, and the catalogue's shapes if a list is a jet."""
    stated, values, units = units_of(table), {}, {}
    for name, fields in lists.items():
        columns = {f"{name}_{it}": stated.get(f"{name}_{it}") for it in fields}
        is_short = lists_of(table, next(iter(columns))).counts.mean() <= _LONGEST_FOR_PAIRS
        for text in _sums(fields, is_short):
            text = text.replace("@", quoted(name))
            # A field that is absent, or has the wrong dimension, only takes out its own sums.
            with suppress(ValueError):
                formula = Formula.parse(text, columns)
                if formula.is_irc_safe or not irc_safe:
                    values[str(formula)], units[str(formula)] = formula(table), formula.unit
        if is_short and set(_KINEMATICS) <= set(fields) and _is_jet(table, name, columns):
            # Momenta without a unit may not be in GeV, which the catalogue then refuses.
            with suppress(ValueError):
                shapes = _jet_shapes(table, name, irc_safe)
                values, units = {**dict(shapes.items()), **values}, units | units_of(shapes)
    result = pd.DataFrame({name: np.asarray(it, float) for name, it in values.items()}, table.index)
    result.attrs["units"] = units if stated else {}
    return result


def beside(leaves: pd.DataFrame, others: pd.DataFrame) -> pd.DataFrame:
    """The columns of two tables of the same rows, each once and with its unit."""
    table = pd.concat([leaves, others.drop(columns=list(leaves), errors="ignore")], axis=1)
    table.attrs = {"units": units_of(others) | units_of(leaves)}
    return table


def _sums(fields: Sequence[str], with_pairs: bool) -> Iterator[str]:
    """The texts of the sums, with @ for the list's name."""
    yield "sum(1 for i in @)"
    for field in (f"{quoted(it)}[i]" for it in fields if it != "phi"):
        yield from (f"{kind}({field} for i in @)" for kind in ("sum", "min", "max"))
        yield from (f"sum({weight}{field}**2 for i in @)" for weight in ("", "z[i]*"))
        yield f"sum(z[i]*{field} for i in @)"
    for share, angle in product((0, 0.5, 1, 2), (0, 0.5, 1, 2)):
        factors = [_power("z[i]", share), _power("dr[i]", angle)]
        if (share, angle) not in ((0, 0), (1, 0)):
            yield f"sum({'*'.join(filter(None, factors))} for i in @)"
    if with_pairs:
        for share, angle in product((0.5, 1), (0.25, 0.5, 1, 2)):
            body = f"{_power('(z[i]*z[j])', share)}*{_power('dr[i,j]', angle)}"
            yield f"sum({body} for i, j in @)"
        for angle in (0.5, 1, 2):
            yield f"sum(z[i]*sum(z[j]*{_power('dr[i,j]', angle)} for j in @)**2 for i in @)"
        for kind, gap in product(("min", "max"), ("dr", "dphi", "deta")):
            yield f"{kind}(abs({gap}[i,j]) for i, j in @)"
        yield "sqrt(sum(pt[i]*pt[j]*(cosh(deta[i,j]) - cos(dphi[i,j])) for i, j in @))"


def _power(base: str, exponent: float) -> str:
    return f"{base}**{exponent}" if exponent not in (0, 1) else base if exponent else ""


def _is_jet(table: pd.DataFrame, name: str, units: Mapping[str, str | None]) -> bool:
    few = table.iloc[:: len(table) // 1000 + 1]
    radii = Formula.parse(f"max(dr[i] for i in {quoted(name)})", units)(few)
    # A list of one or two objects is no jet, however narrow it is.
    has_many = np.median(lists_of(few, f"{name}_pt").counts) > 3
    return bool(has_many and np.nanquantile(radii, 0.9) < _LARGEST_JET)


def _jet_shapes(table: pd.DataFrame, name: str, irc_safe: bool) -> pd.DataFrame:
    """The shapes of each row's objects, taken as massless."""
    keys = _SAFE_SHAPES + ([] if irc_safe else ["nconstituents", "ptd", "zg", "rg"])
    jets = picked(table, {f"particle_{it}": f"{name}_{it}" for it in _KINEMATICS})
    # N-subjettiness needs a radius, but only as a factor, which changes no rank.
    jets.attrs["jets"] = "ak10"
    shapes = catalogue.compute(jets, [f"{key}_particles" for key in keys])
    suffix = "_particles" if name == "particle" else f" of {name}"
    return picked(shapes, {key + suffix: f"{key}_particles" for key in keys})
