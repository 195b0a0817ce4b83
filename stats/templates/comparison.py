"""Data against simulation in one variable, with the simulation's errors and a goodness of fit."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtrc

from stats.base.estimates import Estimate, Floats
from stats.base.ranges import even_edges, visible_range
from stats.cuts.scanning import checked_weights
from stats.display import Row, Tabulated

Events = tuple[ArrayLike, ArrayLike | None]
# With this many expected events in each bin, and as many effective simulated ones, χ² holds.
_LEAST_EVENTS = 10


@dataclass(frozen=True)
class GoodnessOfFit:
    """The p-value is NaN if there is no degree of freedom."""

    chi2: float
    degrees_of_freedom: int
    p_value: float

    def __str__(self) -> str:
        if not self.degrees_of_freedom:
            return "too few events for a test"
        p = "p < 1e-10" if self.p_value < 1e-10 else f"p = {self.p_value:.2g}"
        return f"χ²/ndf = {self.chi2:.1f}/{self.degrees_of_freedom}, {p}"


@dataclass(frozen=True)
class DataComparison(Tabulated):
    """The result of `compare_with_data`.

    `simulated` has each process's yield in each bin and `squares` the total's Σw², as the weights
    give them. `scale` multiplies them in `expected`, and is 1 unless `is_scaled` to the data.
    """

    edges: Floats
    observed: Floats
    simulated: dict[str, Floats]
    squares: Floats
    is_scaled: bool = False
    signal: Floats | None = None
    varied: dict[str, list[Floats]] = field(default_factory=dict)

    def fill(self, values: ArrayLike, weights: ArrayLike | None = None) -> Floats:
        """The yields of other events in these bins."""
        return _filled(self.edges, values, weights)

    def with_variations(self, variations: Mapping[str, Events]) -> "DataComparison":
        """With independent systematic variations in the error band and in the goodness of fit.

        Each is a pair (up, down) of the total simulated yields, as from `fill`. `down` may be None.
        """
        varied = {
            name: [np.asarray(side, float) for side in sides if side is not None]
            for name, sides in variations.items()
        }
        for name, sides in varied.items():
            if {side.shape for side in sides} != {self.observed.shape}:
                raise ValueError(f"the variation {name!r} needs (up, down) yields for each bin")
        return replace(self, varied=self.varied | varied)

    @property
    def scale(self) -> float:
        return self.ratio.value if self.is_scaled else 1.0

    @property
    def expected(self) -> Floats:
        return self.scale * self._total

    @property
    def simulation_errors(self) -> Floats:
        """The errors of `expected` from the limited number of simulated events."""
        return self.scale * np.sqrt(self.squares)

    @property
    def errors(self) -> Floats:
        """The errors of `expected` with the variations too."""
        return np.sqrt(self._covariance(self.is_scaled).diagonal())

    @property
    def ratio(self) -> Estimate:
        """All data ÷ all simulation before any scaling, with the errors of both."""
        total, count = self._total.sum(), self.observed.sum()
        relative = self._covariance(False).sum() / total**2
        return Estimate(count / total, np.sqrt(max(count, 1) + count**2 * relative) / total)

    @property
    def goodness(self) -> GoodnessOfFit:
        """The test of the prediction as it is drawn: of shape and rate, unless it `is_scaled`."""
        return self._test(self.is_scaled)

    @property
    def shape_goodness(self) -> GoodnessOfFit:
        """The test with a free normalisation."""
        return self._test(True)

    @property
    def _total(self) -> Floats:
        return np.sum(list(self.simulated.values()), axis=0)

    def _covariance(self, is_scaled: bool) -> Floats:
        """Each variation moves all bins together. Its two sides count half each."""
        total = self._total
        covariance = np.diag(self.squares)
        for sides in self.varied.values():
            for side in sides:
                shift = side * (total.sum() / side.sum() if is_scaled and side.sum() else 1) - total
                covariance += np.outer(shift, shift) / len(sides)
        return covariance * (self.observed.sum() / total.sum() if is_scaled else 1) ** 2

    def _test(self, is_scaled: bool) -> GoodnessOfFit:
        expected = self._total * (self.ratio.value if is_scaled else 1)
        freedom = len(expected) - is_scaled
        if not (freedom and expected.all()):
            return GoodnessOfFit(0.0, 0, np.nan)
        # A variance that followed the simulation's own fluctuations would inflate χ², so each bin's
        # comes from the mean of both samples, weighted by their precision.
        residuals, weight = self.observed - expected, self.squares * expected / self._total**2
        variances = expected + weight * residuals
        inverse = np.linalg.inv(np.diag(variances) + self._covariance(is_scaled))
        chi2 = residuals @ inverse @ residuals
        if is_scaled:
            # Equal totals are not quite the best normalisation when the bins' errors differ.
            chi2 -= (expected @ inverse @ residuals) ** 2 / (expected @ inverse @ expected)
        return GoodnessOfFit(float(chi2), freedom, float(chdtrc(freedom, max(chi2, 0))))

    def _rows(self) -> list[Row]:
        bins = zip(
            self.edges, self.edges[1:], self.observed, self.expected, self.errors, strict=False
        )
        return [
            {"From": low, "To": high, "Data": int(count), "Simulation": Estimate(*prediction)}
            for low, high, count, *prediction in bins
        ]

    def _caption(self) -> str:
        return f"{self.goodness}."


def compare_with_data(
    observed: ArrayLike,
    simulated: Mapping[str, Events],
    *,
    signal: Events | None = None,
    bins: int = 20,
    scale_to_data: bool = False,
) -> DataComparison:
    """Histogram a variable in data and in simulation, and test whether they agree.

    The test is Pearson's χ², whose covariance holds the data's Poisson variance, the simulation's
    Σw², and any variations that `with_variations` adds. So that it holds, neighbouring bins are
    merged until each expects ten events and has ten effective simulated ones. The outer bins take
    the overflow, and the first one the events that have no value.

    Parameters
    ----------
    observed
        The variable in each event of the data. Leave out a region that is to stay blind.
    simulated
        Each process's values and weights, which may be negative, or None for weights of 1.
    signal
        The values and weights of a signal to draw beside them. It is no part of the prediction.
    bins
        The number of even bins, before any are merged.
    scale_to_data
        Scale the simulation to the number of events in the data, and test the shape alone.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> simulation = {"Z": (rng.normal(91, 3, 20_000), np.full(20_000, 0.1))}
    >>> compare_with_data(rng.normal(91, 3, 2000), simulation).goodness.p_value > 0.01
    True
    >>> compare_with_data(rng.normal(92, 3, 2000), simulation).goodness.p_value < 1e-6
    True
    """
    data = np.asarray(observed, float)
    if not simulated or bins < 1 or data.ndim != 1:
        raise ValueError(
            "give one value for each observed event, a simulated process, and bins ≥ 1"
        )
    columns = [np.asarray(values, float) for values, _ in simulated.values()]
    # One process may be absent from a region, or be left with a few negative weights.
    own = [
        np.ones(len(values)) if weights is None else np.asarray(weights, float)
        for values, (_, weights) in zip(columns, simulated.values(), strict=True)
    ]
    if any(a.ndim != 1 or a.shape != b.shape for a, b in zip(columns, own, strict=True)):
        raise ValueError("each simulated process needs one value and one weight for each event")
    values = np.concatenate(columns)
    weights = checked_weights(np.concatenate(own), len(values), "simulation")
    edges = even_edges(values, visible_range([values]), bins)
    scale = len(data) / weights.sum() if scale_to_data else 1
    edges = _merged(edges, *(_filled(edges, values, (scale * weights) ** n) for n in (1, 2)))
    return DataComparison(
        edges,
        _filled(edges, data, None),
        {name: _filled(edges, *events) for name, events in simulated.items()},
        _filled(edges, values, weights**2),
        scale_to_data,
        None if signal is None else _filled(edges, *signal),
    )


def _filled(edges: Floats, values: ArrayLike, weights: ArrayLike | None) -> Floats:
    column = np.asarray(values, float)
    places = np.where(np.isnan(column), 0, np.searchsorted(edges[1:-1], column, side="right"))
    amounts = None if weights is None else np.asarray(weights, float)
    return np.bincount(places, amounts, len(edges) - 1).astype(float)


def _merged(edges: Floats, yields: Floats, squares: Floats) -> Floats:
    """Without the edges that would leave a bin too few events. What is left joins the last bin."""
    kept = [0]
    for end in range(1, len(edges)):
        total, variance = yields[kept[-1] : end].sum(), squares[kept[-1] : end].sum()
        if total >= _LEAST_EVENTS and total**2 >= _LEAST_EVENTS * variance:
            kept.append(end)
    # The rest may have a negative sum, and then it takes more than one bin to absorb it.
    while len(kept) > 1 and yields[kept[-1] :].sum() < _LEAST_EVENTS:
        kept.pop()
    if len(kept) > 1 and yields[kept[-1] :].sum() ** 2 < _LEAST_EVENTS * squares[kept[-1] :].sum():
        kept.pop()
    return edges[[*kept, -1]]
