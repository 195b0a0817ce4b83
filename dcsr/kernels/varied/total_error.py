"""The total error T on a mass, averaged over windows of masses, as the loss −1/(N·T²).

In each window, the score z of the mass is fitted by a function s of the prediction that is straight
between the knots. Then I = Σ w·s², less what noise alone gives, and a variation that changes the
weights in the cells by Δ moves the fitted mass by Σ s·Δ ÷ I, as in `information.mass_shifts`.

A squared shift x is too large by its variance v in the simulation. Subtracting v would reward a
formula whose shift is noisy and happens to be zero, so it counts as x − v·(1 − exp(−x/v)). That is
x − v for a clear shift, never negative, and flat where only noise is left to fit.

`numbers[0]` is N. The figures are the total error, the χ² of the information, the statistical
error, and the error from each source.
"""

import math
from typing import Any

import numpy as np

from dcsr.kernels.compiling import allocating, helper, loss_callback
from dcsr.kernels.varied import cells
from dcsr.kernels.varied.cells import SIGNAL, Derivatives, Histograms

# The features are w of the signal, w, wz, (wz)², wz², and w² where w is negative.
_WEIGHT, _PULL, _NOISE, _SQUARES, _NEGATIVE = range(1, 6)
_CANCELLATION_SIGMAS = 3
# Adding this χ² to the information takes out the bias that its noise gives 1/√I and the shifts.
_ADDED_CHI2 = 3.0
_LEAST_UNEXPLAINED = 0.01
# A variable with no information has no shift either, and would win once N is large. So the loss
# fades where the information stands fewer than this many standard deviations above zero.
_LEAST_SIGMAS = 4.0


@allocating
def _fit_scores(histograms: Histograms, group: int, prior: float, factors: Any, level: Any) -> Any:
    """One group's Σ w·s² and its noise. `factors` gets the LDLᵀ of the fit's tridiagonal matrix."""
    sums, knots = histograms.sums, histograms.knots
    pivot, link = factors[0], factors[1]
    pull, content, noise, negative = np.zeros((4, knots))
    for cell in cells.stretch(group, histograms.cells):
        knot, upper, weight = histograms.lower[cell], histograms.upper[cell], sums[cell, _WEIGHT]
        link[knot] += weight * upper * (1 - upper)
        for step in range(2):
            index, share = np.uint32(knot + step), upper if step else 1 - upper
            pivot[index] += weight * share * share
            pull[index] += sums[cell, _PULL] * share
            content[index] += weight * share
            noise[index] += sums[cell, _NOISE] * share
            negative[index] += sums[cell, _NEGATIVE] * share**4
    chance = 0.0
    for knot in range(knots):
        if knot:
            pivot[knot] -= link[knot - 1] ** 2 * pivot[knot - 1]
        # No knot counts as emptier than the noise with which its weights cancel.
        least = _CANCELLATION_SIGMAS * np.sqrt(2 * negative[knot])
        pivot[knot] = max(pivot[knot], least) + prior
        link[knot] /= pivot[knot]
        chance += noise[knot] / (max(content[knot], least) + 2 * prior)
    scores = pull.copy()
    _solve(factors, scores)
    cells.interpolate(histograms, group, scores, level)
    gain = 0.0
    for knot in range(knots):
        gain += pull[knot] * scores[knot]
    return gain, chance


@helper
def _solve(factors: Any, vector: Any) -> None:
    for knot in range(1, len(vector)):
        vector[knot] -= factors[1, knot - 1] * vector[knot - 1]
    vector[-1] /= factors[0, -1]
    for knot in range(len(vector) - 2, -1, -1):
        vector[knot] = vector[knot] / factors[0, knot] - factors[1, knot] * vector[knot + 1]


@allocating
def _loss(
    own: Any, first: int, cell_of: Any, histograms: Histograms, out: Derivatives, figures: Any
) -> float:
    sums, level, expected = histograms.sums, out.level, own.numbers[0]
    windows, span = own.groups // own.per_window, own.per_window * histograms.cells
    factors = np.zeros((own.groups, 2, histograms.knots))
    # `gain` is the information times the signal's weight.
    signal, gain, variance, total = np.zeros((4, windows))
    chi2, used = 0.0, 0
    for window in range(windows):
        squares = chance = 0.0
        for cell in cells.stretch(window, span):
            signal[window] += sums[cell, SIGNAL]
            squares += sums[cell, _SQUARES]
        if not (signal[window] > 0 and squares > 0):
            continue
        # An event's worth of prior keeps a nearly empty knot from counting.
        prior = signal[window] * windows / (len(cell_of) * cells.BLOCK)
        for group in range(window * own.per_window, (window + 1) * own.per_window):
            found, noise = _fit_scores(histograms, group, prior, factors[group], level)
            gain[window] += found
            chance += noise
        # Only the variance of the mass that the formula leaves unexplained is noise to it.
        unexplained = max(1 - (gain[window] - chance) / squares, _LEAST_UNEXPLAINED)
        chance *= min(unexplained, 1.0)
        unit = chance / (own.per_window * histograms.knots)
        chi2, used = chi2 + (gain[window] - chance) / unit, used + 1
        gain[window] = max(gain[window] - chance, 0.0) + _ADDED_CHI2 * unit
        # The spread of the masses in the window widens s, but a real sample has one mass.
        spread = signal[window] / squares
        variance[window] = max(signal[window] / gain[window] - spread, _LEAST_UNEXPLAINED * spread)
    if not used:
        return 0.0

    noises = cells.change_variances(own, first, cell_of, level)
    shifts, levers = np.zeros((2, windows, own.sources))
    worst = np.zeros((windows, own.sources), np.int64)
    for window in range(windows):
        if not gain[window] > 0:
            continue
        total[window] = variance[window] / expected
        figures[2] += np.sqrt(total[window]) / used
        for source in range(own.sources):
            largest = -1.0
            for side in range(2 * source, 2 * source + 1 + cells.is_paired(own, source)):
                shift = noise = 0.0
                for cell in cells.stretch(window, span):
                    shift += histograms.changes[side, cell] * level[cell]
                    noise += noises[side, cell]
                shift /= gain[window]
                noise = noise / gain[window] ** 2 + 1e-300
                clarity = -math.expm1(-shift * shift / noise)
                square = max(shift * shift - clarity * noise, 0.0)
                if square > largest:
                    largest, worst[window, source] = square, side
                    shifts[window, source], levers[window, source] = shift, clarity
            total[window] += largest
            figures[3 + source] += np.sqrt(largest) / used
        total[window] = np.sqrt(total[window])
        figures[0] += total[window] / used
    sigmas = chi2 / np.sqrt(2 * used * own.per_window * histograms.knots)
    loss = -1 / (expected * figures[0] ** 2 * (1 + np.exp(3 * (_LEAST_SIGMAS - max(sigmas, -9)))))
    figures[1] = chi2
    if not len(out.by_sums):
        return loss

    # The loss's derivative by each window's squared total error.
    prices, all_prices = np.zeros(windows), 1e-300
    for window in range(windows):
        if gain[window] > 0:
            prices[window] = -loss / (figures[0] * used * total[window])
            all_prices += prices[window]
    response = np.empty(len(level))
    for group in range(own.groups):
        window = group // own.per_window
        if not gain[window] > 0:
            continue
        price, inverse = prices[window], 1 / gain[window]
        own_cells = cells.stretch(group, histograms.cells)
        worth = price * signal[window] * inverse**2 / expected
        for cell in own_cells:
            out.by_sums[0, _PULL, cell] = -2 * worth * level[cell]
            out.by_sums[0, _WEIGHT, cell] = worth * level[cell] ** 2
        for source in range(own.sources):
            side, shift = worst[window, source], shifts[window, source]
            push = 2 * price * levers[window, source] * shift * inverse
            # One mode holds the shifts of all windows, since they mostly move together.
            size = price * np.sqrt(2 / all_prices) * inverse * (1 - 2 * (side % 2))
            out.by_side[0, side, group], out.by_side[1, side, group] = push, size
            worth += push * shift
            # The scores are fitted anew as events move, which changes the shift too.
            change = np.zeros(histograms.knots)
            cells.gather(histograms, group, histograms.changes[side], change)
            _solve(factors[group], change)
            cells.interpolate(histograms, group, change, response)
            loss_sums, mode_sums = out.by_sums[0], out.by_sums[1 + source]
            for cell in own_cells:
                by_pull = response[cell] - 2 * shift * level[cell]
                by_weight = (shift * level[cell] - response[cell]) * level[cell]
                loss_sums[_PULL, cell] += push * by_pull
                loss_sums[_WEIGHT, cell] += push * by_weight
                mode_sums[_PULL, cell], mode_sums[_WEIGHT, cell] = size * by_pull, size * by_weight
        out.stiffness[group, _WEIGHT] = 2 * worth
    return loss


_assess = cells.assessor(_loss)


@loss_callback
def assess(context: int, address: int, start: int, length: int, with_slopes: int) -> float:
    return _assess(context, address, start, length, with_slopes)
