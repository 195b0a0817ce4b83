"""How each event's weight depends on a coupling, from its weights at a few values of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import isfinite
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dcsr.tables.arrays import Floats, Table, stated_units
from dcsr.tables.columns import column_of, finite
from dcsr.tables.weights import Weights
from dcsr.tables.wording import Argument, ParameterError

# In place of a column, this says that the other columns are factors on the nominal weight.
FACTOR_ONE = "1"
# A coupling in both production and decay gives a quartic, which five values fix.
_MOST_VALUES = 5
# Weights are stored to about seven digits, so a smaller change of them is only rounding.
_ROUNDING = 1e-6


@dataclass(frozen=True)
class Reweighting:
    """Each event's weight near one value of a coupling, the hypothesis.

    At a distance δ from it, the weight is `weights * (1 + terms[0]*δ + terms[1]*δ**2 + ...)`.
    """

    weights: Weights
    terms: NDArray[np.float64]

    @property
    def scores(self) -> NDArray[np.float64]:
        """The derivative of the logarithm of each weight, which is the event's joint score."""
        return self.terms[0]

    def __getitem__(self, rows: Any) -> "Reweighting":
        return Reweighting(self.weights[rows], self.terms[:, rows])

    def with_background(self, weights: Any) -> "Reweighting":
        """With further events after these, whose `weights` do not depend on the coupling."""
        weights = finite(weights, "the background's weights")
        terms = np.pad(self.terms, [(0, 0), (0, len(weights))])
        return Reweighting(np.append(self.weights, weights), terms)


def reweighting(
    table: Table,
    reweighted: Mapping[str, float],
    weights: Any = None,
    *,
    nominal: float = 0.0,
    hypothesis: float | None = None,
) -> Reweighting:
    """Each event's score, from the polynomial through its weights at some values of a coupling.

    Two values give a straight line, three a parabola, and five a quartic. Of more, the five
    nearest to the hypothesis count.

    Parameters
    ----------
    table
        The events.
    reweighted
        The coupling's value for each column of weights, one of which is at `nominal`. Only their
        ratios to that one count. If they are such ratios already, list "1" as that column.
    weights
        The event weights, which hold at `nominal`. One number means equal weights. They may be
        left out only if the column at `nominal` is constant.
    nominal
        The value at which the events were generated.
    hypothesis
        The value at which the scores and weights are wanted. By default `nominal`.

    Examples
    --------
    >>> table = {"sm": [2.0, 2.0], "up": [4.5, 2.0], "down": [0.5, 2.0]}
    >>> reweighting(table, {"sm": 0, "up": 1, "down": -1}).scores.round(6).tolist()
    [1.0, 0.0]
    """
    reference = nominal_column(reweighted, nominal, hypothesis)
    unit = stated_units(table).get(reference)
    columns = {
        name: finite(column_of(table, name, unit), f"the weight {name!r}")
        for name in weight_columns(reweighted)
    }
    columns[FACTOR_ONE] = np.ones(len(next(iter(columns.values()))))
    base = columns[reference]
    weight = _event_weights(weights, reference, {name: columns[name] for name in reweighted})
    centre = nominal if hypothesis is None else hypothesis
    names = sorted(reweighted, key=lambda it: (abs(reweighted[it] - centre), reweighted[it]))
    names = names[:_MOST_VALUES]
    steps = np.array([reweighted[name] - centre for name in names], float)
    reach = abs(steps).max()
    ratios = np.array([columns[name] for name in names]) / np.where(base == 0, np.inf, base)
    # Fitting the changes from 1 leaves exact zeros for an event that ignores the coupling.
    terms = np.linalg.inv(np.vander(steps / reach, increasing=True)) @ (ratios - 1)
    factor = np.ones(len(base)) if centre == nominal else 1 + terms[0]
    # Where a squared amplitude vanishes, so does its slope.
    is_counted = (weight != 0) & (abs(factor) > _ROUNDING**2)
    terms = terms[1:] / np.where(is_counted, factor, np.inf)
    if not (abs(terms[0]) > _ROUNDING * abs(terms).sum(axis=0)).any():
        raise ParameterError(
            f"no weight has a slope in the coupling at {centre:g}, so there is no information "
            "on it there; if it enters only as its square, give the values of that square, or "
            "choose another ",
            Argument("hypothesis"),
        )
    terms /= reach ** np.arange(1, len(names))[:, None]
    return Reweighting(weight * factor * is_counted, terms)


def weight_columns(reweighted: Mapping[str, float]) -> list[str]:
    return [name for name in reweighted if name != FACTOR_ONE]


def nominal_column(reweighted: Any, nominal: Any, hypothesis: Any = None) -> str:
    """The column at the nominal value, after a check of all the values."""
    option = Argument("reweighted")
    example = Argument("reweighted", {"w_sm": 0, "w_up": 1, "w_down": -1})
    if not isinstance(reweighted, Mapping) or not all(isinstance(it, str) for it in reweighted):
        raise ParameterError("give each column's value of the coupling, as in ", example)
    numbers = [(option, it) for it in reweighted.values()] + [(Argument("nominal"), nominal)]
    for argument, value in numbers + [(Argument("hypothesis"), hypothesis)] * bool(hypothesis):
        if not (isinstance(value, Real) and isfinite(value)):
            raise ParameterError(argument, f" needs a number for the coupling, not {value!r}")
    by_value = {value: name for name, value in reweighted.items()}
    if len(by_value) < len(reweighted):
        raise ParameterError(option, " has two columns at one value of the coupling")
    if nominal not in by_value:
        raise ParameterError(
            option,
            f" lacks the column at {nominal:g}, where the events were generated. Add it, as in ",
            Argument("reweighted", {"weight": nominal}),
            ", or add ",
            Argument("reweighted", {FACTOR_ONE: nominal}),
            " if the columns are factors on the event weight. State another value with ",
            Argument("nominal"),
        )
    if len(reweighted) < 2:
        raise ParameterError(option, " needs weights at two or more values, as in ", example)
    return by_value[nominal]


def _event_weights(given: Any, reference: str, columns: Mapping[str, Floats]) -> Floats:
    """The event weights, which must fit the column `reference` at the nominal value."""
    base = columns[reference]
    if given is None and not _is_multiple(base, np.ones(len(base))):
        raise ParameterError(
            f"{reference!r} varies, and may be the event weight or only a squared matrix element; "
            "give the event weight, or 1 for none, with ",
            Argument("weight"),
        )
    given = 1.0 if given is None else given
    weight = finite(np.full(len(base), given) if np.isscalar(given) else given, "weight", len(base))
    if len(rows := np.flatnonzero((base == 0) & (weight != 0))):
        raise ValueError(
            f"the weight {reference!r} is 0 in row {rows[0]}, so that event cannot be reweighted"
        )
    counted = weight != 0
    alike = [name for name, it in columns.items() if _is_multiple(it[counted], weight[counted])]
    if alike and reference not in alike:
        raise ParameterError(
            f"the event weights are those of {alike[0]!r}, and not of {reference!r}; state the "
            "value at which the events were generated with ",
            Argument("nominal"),
        )
    return weight


def _is_multiple(values: Floats, weight: Floats) -> bool:
    ratio = values / weight
    return bool(np.allclose(ratio, ratio[:1], rtol=_ROUNDING, atol=0))


def score_line(values: Floats, scores: Floats, weights: Floats) -> tuple[float, float]:
    """The slope and offset of the least-squares line from a variable to the scores."""
    shares = weights / (weights.sum() or np.inf)
    mean = shares @ values
    lever = shares * (values - mean)
    variance, mean_score = lever @ (values - mean), shares @ scores
    slope = lever @ (scores - mean_score) / variance if variance > 0 else 0.0
    return float(slope), float(mean_score - slope * mean)
