"""Weights under which signal and background have the same spectrum of a variable, such as a mass.

A search for formulas and the comparison of classifiers in `stats` must reweight alike, which is why
this lies in their shared layer.
"""

import numpy as np

from dcsr.tables.arrays import Floats, Indices

_EVENTS_PER_BIN, _MOST_BINS = 100, 100
_LEAST_OVERLAP = 5
# Events where the other class is absent keep a trace of weight, as the flatness penalty needs them.
_TRACE = 1e-6


def quantile_bins(values: Floats, weight: Floats, bins: int) -> Indices:
    """The bin of each value, among bins that hold equal shares of the weights' sizes."""
    order = np.argsort(values, kind="stable")
    shares = np.cumsum(abs(weight[order])) / abs(weight).sum()
    edges = values[order][np.searchsorted(shares, np.arange(1, bins) / bins)]
    return np.searchsorted(edges, values)


def effective_events(weight: Floats) -> float:
    return float(weight.sum() ** 2 / (weight @ weight or np.inf))


def signal_shares(values: Floats, is_signal: Floats, weight: Floats) -> Floats:
    """For each event, the signal's share of two equally large classes in its narrow bin."""
    classes = [weight * side for side in (is_signal, 1 - is_signal)]
    classes = [each / each.sum() for each in classes]
    bins = int(np.clip(min(map(effective_events, classes)) / _EVENTS_PER_BIN, 8, _MOST_BINS))
    place = quantile_bins(values, classes[0] + classes[1], bins)
    signal, background = (np.bincount(place, each).clip(0) for each in classes)
    return (signal / np.maximum(signal + background, 1e-300))[place]


def equal_spectrum_weights(values: Floats, is_signal: Floats, weight: Floats) -> Floats:
    """Weights under which both classes have one spectrum of `values`, and keep their sums.

    The common spectrum is s·b/(s + b), which is large only where both classes have events. So no
    event's weight grows without bound, as it would if one class were reweighted to the other.
    """
    share = signal_shares(values, is_signal, weight)
    factor = np.where(is_signal, 1 - share, share)
    side = is_signal.astype(int)
    overlap = min(effective_events(weight * factor * (side == each)) for each in (0, 1))
    signal, background = values[side == 1], values[side == 0]
    if (
        overlap < _LEAST_OVERLAP
        or signal.min() > background.max()
        or signal.max() < background.min()
    ):
        raise ValueError(
            "signal and background hardly overlap in the variable to decorrelate from, so nothing "
            "independent of it can be learned; add events in the range that they share"
        )
    result = weight * np.maximum(factor, _TRACE)
    return result * (np.bincount(side, weight) / np.bincount(side, result))[side]
