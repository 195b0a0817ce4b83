"""A formula from `dcsr fit` as a background among the histograms of a limit."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import hist
import numpy as np

import dcsr
from dcsr.tables.arrays import Floats
from dcsr.tables.headers import split_header
from dcsr.tables.measurements import Measurements
from dcsr.tables.units import conversion
from dcsr.tables.wording import Argument, ParameterError
from experiments.analyses.likelihood.settings import HistogramNames
from experiments.store.caching import file_digest

FORMULA = "formula"


@dataclass(frozen=True)
class SmoothBackground:
    """`path` is a fit's file or folder. Unless it `is_constrained`, only its form is used."""

    path: Path
    is_constrained: bool

    @property
    def digest(self) -> str:
        return file_digest(self.path / "fit.json" if self.path.is_dir() else self.path)

    @property
    def free(self) -> list[str]:
        """The variations that have no constraint."""
        return [] if self.is_constrained else dcsr.MeasurementFit.load(self.path).variation_names

    def among(
        self, histograms: Mapping[str, hist.Hist], names: HistogramNames
    ) -> tuple[dict[str, hist.Hist], list[str]]:
        """The histograms within the fit's range, with those of the formula, and what to note."""
        fit = dcsr.MeasurementFit.load(self.path)
        wanted = (*names.signal, *names.background, *filter(None, [names.data]))
        for name in (it for it in wanted if it not in histograms or histograms[it].ndim > 1):
            raise ParameterError(
                Argument("background_formula"),
                f" needs a histogram {name!r} of one variable; for a directory, write FILE:NAME",
            )
        if FORMULA in wanted:
            raise ValueError(f"a histogram cannot be called {FORMULA!r} beside a formula")
        axis = histograms[wanted[0]].axes[0]
        inside, edges = _edges_within(fit.data, axis)
        # This refuses a fit that can be no template, before it is fitted again.
        fit.template(edges)
        shorter = hist.axis.Variable(axis.edges[inside], label=axis.label)
        cut = {name: it for name, it in histograms.items() if "/" not in name}
        for name, each in cut.items():
            if each.ndim == 1 and np.array_equal(each.axes[0].edges, axis.edges):
                contents = each.view()[inside[:-1]]
                cut[name] = hist.Hist(shorter, storage=each.storage_type(), data=contents)
        if names.data and cut[names.data].axes[0] == shorter:
            others = [cut[it].values() for it in names.background if cut[it].axes[0] == shorter]
            fit = self._for_data(fit, edges, cut[names.data].values(), sum(others, 0 * edges[1:]))
        yields, variations = fit.template(edges)
        own = {FORMULA: yields}
        for name, (up, down) in variations.items():
            own |= {f"{FORMULA}_{name}Up": up, f"{FORMULA}_{name}Down": down}
        for name, values in own.items():
            sums = np.stack([values, 0 * values], axis=-1)
            cut[name] = hist.Hist(shorter, storage=hist.storage.Weight(), data=sums)
        state = (
            "constrained by its fit" if self.is_constrained else "free, so no workspace is written"
        )
        return cut, [
            f"The bins from {edges[0]:g} to {edges[-1]:g} are used, with the background "
            f"{fit.formula}. Its constants are {state}. The choice of its form adds no uncertainty."
        ]

    def _for_data(
        self, fit: "dcsr.MeasurementFit", edges: Floats, counts: Floats, others: Floats
    ) -> "dcsr.MeasurementFit":
        """A template is linear in its constants, so free ones start where the data put them."""
        if not self.is_constrained:
            at, rest = dict.fromkeys(fit.data.bins, edges), np.maximum(counts - others, 0)
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                return fit.refitted(
                    Measurements.of(rest, at, contents="counts", units=fit.data.units)
                )
        if _is_fitted_to(fit.data, edges, counts):
            raise ParameterError(
                "the formula was fitted to these very data, which ",
                Argument("constrain_formula", True),
                " would count twice",
            )
        return fit


def _edges_within(data: Measurements, axis: hist.axis.Variable) -> tuple[np.ndarray, Floats]:
    """The places of the edges in the range of the fit, and their values in its unit."""
    variable, bins = next(iter(data.bins.items()))
    edges = axis.edges * conversion(variable, split_header(axis.label)[1], data.units[variable])
    slack = 1e-9 * np.ptp(edges)
    inside = np.flatnonzero((edges >= bins.min() - slack) & (edges <= bins.max() + slack))
    if len(inside) < 3:
        raise ValueError(
            f"the formula was fitted from {bins.min():g} to {bins.max():g}, where the histograms "
            "have under two bins"
        )
    return inside, edges[inside]


def _is_fitted_to(data: Measurements, edges: Floats, counts: Floats) -> bool:
    """Whether the fit has these counts between most of the edges that the two share."""
    (bins,) = data.bins.values()
    shared = np.flatnonzero(np.isclose(edges[:, None], bins.ravel(), atol=0).any(axis=1))
    if len(shared) < 2:
        return False
    theirs = np.histogram(bins.mean(axis=1), edges[shared], weights=data.values)[0]
    ours = np.diff(np.r_[0, np.cumsum(counts)][shared])
    return bool(np.sum(theirs[np.isclose(theirs, ours, rtol=1e-9)]) > 0.8 * theirs.sum())
