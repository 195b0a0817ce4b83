"""Significance and yield fits: Chien et al., arXiv:1407.2892, sections 3 and 4."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import hypot

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.sparse import diags_array, sparray

from stats.base.estimates import Estimate, Floats
from stats.display import Row, Tabulated
from stats.templates.histograms import Yields
from stats.templates.model import Channel


@dataclass(frozen=True)
class YieldFit(Tabulated):
    """Fitted numbers of events. The signal may come out negative, as an unbiased one must.

    `signal_error` and `background_error` are from the data alone. Where the templates have
    simulation errors, the yields are corrected for the bias that this noise causes.
    """

    signal: float
    background: float
    signal_error: float
    background_error: float
    correlation: float
    naive_signal_error: float
    """The error if every histogram entry were an independent event."""
    signal_template_error: float
    background_template_error: float
    """What the finite simulation adds, in quadrature."""
    flags: tuple[str, ...]

    @property
    def yields(self) -> dict[str, Estimate]:
        """The signal and the background with their total errors, which are the ones to quote."""
        signal = hypot(self.signal_error, self.signal_template_error)
        background = hypot(self.background_error, self.background_template_error)
        return {
            "signal": Estimate(self.signal, signal),
            "background": Estimate(self.background, background),
        }

    def _rows(self) -> list[Row]:
        yields = {name.capitalize(): estimate for name, estimate in self.yields.items()}
        return [{**yields, "Correlation": self.correlation, "Flags": "; ".join(self.flags)}]


@dataclass(frozen=True)
class Significances(Tabulated):
    """Expected significances, with errors from the finite simulation."""

    cross_section: Estimate
    """Eq. 1: the background's yield is known."""
    fit: Estimate | None
    """Eq. 3: both yields are fitted. None if that is singular, as it is with one bin."""

    def _rows(self) -> list[Row]:
        return [{"Background known": self.cross_section, "Background fitted": self.fit}]


def cross_section_significance(
    signal: Yields, background: Yields, observed: Yields | None = None
) -> float:
    """Eq. 1, in any dimension: the excess weighted by s/b, over its error with b known.

    Without `observed` it is the expected significance, √(Σ s²/b).
    """
    channel = Channel.of(signal, background, observed)
    ratio = _ratio(channel)
    excess = channel.signal if channel.observed is None else channel.observed - channel.background
    return float(ratio @ excess / np.sqrt(ratio @ channel.signal))


def fit_significance(signal: Yields, background: Yields) -> float:
    """Eq. 3: the expected signal over its error in a fit of both yields to background alone."""
    channel = Channel.of(signal, background)
    ratio = _ratio(channel)
    _require_two_shapes(channel)
    mean = channel.signal.sum() / channel.background.sum()
    return float(np.sqrt(channel.background @ (ratio - mean) ** 2))


def binned_significances(channel: Channel) -> Significances:
    """Eqs. 1 and 3, with the errors that follow from the channel's simulation errors."""
    ratio, templates = _ratio(channel), (channel.signal, channel.background)

    def estimate(value: float, mean: float) -> Estimate:
        from_signal = (ratio - mean) * channel.signal_errors
        from_background = (ratio**2 - mean**2) * channel.background_errors / 2
        return Estimate(value, float(np.linalg.norm([from_signal, from_background]) / value))

    known = estimate(cross_section_significance(*templates), 0)
    if _singularity(channel):
        return Significances(known, None)
    mean = channel.signal.sum() / channel.background.sum()
    return Significances(known, estimate(fit_significance(*templates), mean))


def fit_yields(signal: Yields, background: Yields, observed: Yields) -> YieldFit:
    """The extended maximum-likelihood fit of both yields, from templates of any dimension.

    >>> fit = fit_yields([1, 0], [1, 1], [70, 50])
    >>> round(fit.signal), round(fit.background), round(fit.signal_error**2)
    (20, 100, 120)
    """
    return fit_channel(Channel.of(signal, background, observed))


def fit_channel(channel: Channel) -> YieldFit:
    """`fit_yields` for a channel with data, allowing for its simulation errors."""
    if channel.observed is None:
        raise ValueError("a yield fit needs observed data")
    noise = [diags_array(each**2) for each in (channel.signal_errors, channel.background_errors)]
    return _fit(channel, np.arange(len(channel.observed))[:, None], channel.observed, noise)


def fit_merged(
    signal: Yields, background: Yields, bins: ArrayLike, covariances: Sequence[sparray] = ()
) -> YieldFit:
    """The fit to one histogram of all interpretations (eq. 19), with the errors of eqs. 20–22.

    `bins` has a row for each observed event, with the bin of each of its interpretations.
    `covariances` are the two templates' between their bins; without them, the templates are exact.
    """
    channel, index = Channel.of(signal, background), np.asarray(bins)
    if index.ndim != 2 or index.dtype.kind not in "iu":
        raise ValueError("give a row of bin numbers for each event, one for each interpretation")
    if ((index < 0) | (index >= len(channel.signal))).any():
        raise ValueError(f"mismatched binning: the templates have {len(channel.signal)} bins")
    return _fit(channel, index, np.ones(len(index)), covariances)


def _ratio(channel: Channel) -> Floats:
    channel.require_finite_evidence()
    if not channel.signal.any():
        raise ValueError("the signal is zero in every bin")
    return channel.signal / np.where(channel.background > 0, channel.background, 1)


def _singularity(channel: Channel) -> str:
    """The reason why two yields cannot be fitted, or an empty string if they can."""
    if np.count_nonzero(channel.background) < 2:
        return "one bin cannot fix two yields"
    signal, background = (each / each.sum() for each in (channel.signal, channel.background))
    same = np.allclose(signal, background, rtol=1e-7, atol=0)
    return "signal and background have the same shape" if same else ""


def _require_two_shapes(channel: Channel) -> None:
    if cause := _singularity(channel):
        raise ValueError(f"the fit is singular: {cause}")


def _fit(
    channel: Channel, index: np.ndarray, repeats: Floats, covariances: Sequence[sparray]
) -> YieldFit:
    """Row k of `index` stands for `repeats[k]` events with interpretations in those bins."""
    interpretations = index.shape[1]
    entries = np.bincount(index.ravel(), np.repeat(repeats, interpretations), len(channel.signal))
    counts = entries / interpretations
    _ratio(replace(channel, observed=counts))
    _require_two_shapes(channel)
    if not counts.any():
        raise ValueError("the fit is singular: no event was observed")
    shapes = np.array([each / each.sum() for each in (channel.signal, channel.background)]).T
    fraction, flags = _signal_fraction(counts, shapes)
    yields = counts.sum() * np.array([fraction, 1 - fraction])
    scores = shapes / np.where(counts > 0, shapes @ yields, 1)[:, None]
    hessian = scores.T @ (counts[:, None] * scores)
    if np.linalg.det(hessian) <= 1e-12 * hessian.diagonal().prod():
        raise ValueError("the fit is singular: all observed events lie in bins of the same s/b")
    inverse = np.linalg.inv(hessian)
    event_scores = scores[index].mean(axis=1)
    covariance = inverse @ event_scores.T @ (repeats[:, None] * event_scores) @ inverse
    errors = np.sqrt(covariance.diagonal())
    bias, template_errors = _template_noise(channel, yields, covariances)
    # At a boundary the fit does not follow the templates smoothly.
    yields -= 0 if flags else bias
    return YieldFit(
        signal=float(yields[0]),
        background=float(yields[1]),
        signal_error=float(errors[0]),
        background_error=float(errors[1]),
        correlation=float(covariance[0, 1] / errors.prod()),
        naive_signal_error=float(np.sqrt(inverse[0, 0] / interpretations)),
        signal_template_error=float(template_errors[0]),
        background_template_error=float(template_errors[1]),
        flags=flags,
    )


def _template_noise(
    channel: Channel, yields: Floats, covariances: Sequence[sparray]
) -> tuple[Floats, Floats]:
    """The bias and the error that noisy templates give the yields, to first order in variance."""
    if not any(covariance.count_nonzero() for covariance in covariances):
        return np.zeros(2), np.zeros(2)
    used, templates = channel.background > 0, (channel.signal, channel.background)
    shapes = np.array([each / each.sum() for each in templates]).T
    # A negative fitted yield is a fluctuation, and must not empty a bin here.
    yields = np.maximum(yields, 1e-6 * yields.sum())
    expected = np.where(used, shapes @ yields, 1)
    scores = shapes / expected[:, None]
    inverse = np.linalg.pinv(scores.T @ shapes)
    lever = scores @ inverse
    variances, drift = np.zeros(2), np.zeros(2)
    for sample, covariance in enumerate(covariances):
        shape, relative = shapes[:, sample], covariance / templates[sample].sum() ** 2
        centred = lever - shape @ lever
        variances += yields[sample] ** 2 * (centred * (relative @ centred)).sum(axis=0)
        with_total = relative @ np.ones(len(shape))
        shape_variance = relative.diagonal() - 2 * shape * with_total + shape**2 * with_total.sum()
        pulls = yields[sample] * shape_variance / expected
        drift += yields[sample] * pulls @ scores
        drift[sample] -= pulls.sum()
    return inverse @ drift, np.sqrt(variances)


def _signal_fraction(counts: Floats, shapes: Floats) -> tuple[float, tuple[str, ...]]:
    """At the maximum the yields add up to the events seen, which leaves one equation."""
    used = shapes[:, 1] > 0
    counts, excess = counts[used], shapes[used, 0] / shapes[used, 1] - 1
    # Beyond these fractions some bin would expect a negative number of events.
    low, high = -(1 - 1e-12) / excess.max(), -(1 - 1e-12) / excess.min()

    def slope(fraction: float) -> float:
        return float(counts @ (excess / (1 + fraction * excess)))

    if slope(low) > 0 > slope(high):
        return brentq(slope, low, high, xtol=1e-15), ()
    fraction, emptied = (low, excess.argmax()) if slope(low) <= 0 else (high, excess.argmin())
    position = np.flatnonzero(used)[emptied]
    return fraction, (f"the fit stops where bin {position} expects no events; errors are rough",)
