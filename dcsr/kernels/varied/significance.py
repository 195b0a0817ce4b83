"""The expected significance of a binned fit, as the loss −0.2·ln(1 + q₀/q).

q is S²/B of all events in one bin. The logarithm makes a relative gain count alike at any
luminosity, and the factor gives it the log-loss's scale, for which the flatness penalty is set.

`numbers` are the yields of signal and background, q, and the mean size of a background weight. The
figures are the significance, and the χ² that says how well these events measure it.
"""

from typing import Any

import numpy as np

from dcsr.kernels.compiling import allocating, loss_callback
from dcsr.kernels.varied import cells, profiling
from dcsr.kernels.varied.cells import Derivatives, Histograms
from dcsr.kernels.varied.profiling import BACKGROUND, CHANGE, LOSS_SCALE, SIGNAL, VARIANCE

# The features are the signal's w, and the background's w, variance in the whole sample and w².
_SQUARES = 3


@allocating
def _loss(
    own: Any, first: int, cell_of: Any, histograms: Histograms, out: Derivatives, figures: Any
) -> float:
    sums, knots = histograms.sums, histograms.knots
    signal, background, reference, typical = own.numbers
    bins = np.zeros((CHANGE + 2 * own.sources, own.groups * knots))
    squares = np.zeros(bins.shape[1])
    for group in range(own.groups):
        start = group * knots
        for feature in range(CHANGE):
            cells.gather(histograms, group, sums[:, feature], bins[feature, start:])
        cells.gather(histograms, group, sums[:, _SQUARES], squares[start:])
        for side in range(2 * own.sources):
            cells.gather(histograms, group, histograms.changes[side], bins[CHANGE + side, start:])
    totals = np.zeros(CHANGE + 1)
    for index in range(len(squares)):
        totals[CHANGE] += squares[index]
        for row in range(CHANGE):
            totals[row] += bins[row, index]
    if not (totals[SIGNAL] > 0 and totals[BACKGROUND] > 0):
        return 0.0
    # These events stand for the whole sample, so they are scaled to its yields.
    factors = np.full(len(bins), background / totals[BACKGROUND])
    factors[SIGNAL] = signal / totals[SIGNAL]
    for index in range(len(squares)):
        # One more event takes out the bias of 1/b, and keeps a bin that is empty by luck finite.
        content, spread = max(bins[BACKGROUND, index], 0.0), squares[index] + typical**2
        event = min(spread / (content + typical), np.sqrt(spread))
        bins[BACKGROUND, index] = content + event
        bins[VARIANCE, index] += event**2 * totals[VARIANCE] / totals[CHANGE]
        bins[SIGNAL, index] = max(bins[SIGNAL, index], 0.0)
        for source in range(own.sources):
            if not cells.is_paired(own, source):
                bins[CHANGE + 2 * source + 1, index] = -bins[CHANGE + 2 * source, index]
        for row in range(len(bins)):
            bins[row, index] *= factors[row]
    if own.is_count:
        # Only the purer of two bins is counted, so the other shows and constrains nothing.
        other = int(bins[BACKGROUND, 1] > bins[BACKGROUND, 0])
        bins[SIGNAL, other] = bins[CHANGE:, other] = 0
    statistic, derivatives, pulls, curvatures = profiling.profile(bins)
    noise = 1e-300
    for index in range(len(squares)):
        noise += (derivatives[BACKGROUND, index] * factors[BACKGROUND]) ** 2 * squares[index]
    figures[0], figures[1] = np.sqrt(max(statistic, 0.0)), 4 * statistic**2 / noise

    price = LOSS_SCALE / (reference + statistic)
    for group in range(own.groups if len(out.by_sums) else 0):
        own_derivatives = derivatives[:, group * knots :]
        cells.interpolate(histograms, group, own_derivatives[CHANGE], out.level)
        for row in range(CHANGE):
            by_sum = out.by_sums[0, row]
            cells.interpolate(histograms, group, own_derivatives[row], by_sum)
            for cell in cells.stretch(group, histograms.cells):
                by_sum[cell] *= -price * factors[row]
            # q₀ is the best of 2c·s − (b + variance)·c² over functions c, and the level is −2c.
            out.stiffness[group, row] = price * factors[row] / 2
        for source in range(own.sources):
            up, down, up_slope, down_slope = profiling.shares(pulls[source])
            if not cells.is_paired(own, source):
                up, up_slope = up - down, up_slope - down_slope
            size = factors[BACKGROUND] * np.sqrt(price / 2 / curvatures[source])
            for side, share, slope in ((0, up, up_slope), (1, down, down_slope)):
                out.by_side[0, 2 * source + side, group] = -price * factors[BACKGROUND] * share
                out.by_side[1, 2 * source + side, group] = size * slope
    return -LOSS_SCALE * np.log1p(statistic / reference)


_assess = cells.assessor(_loss)


@loss_callback
def assess(context: int, address: int, start: int, length: int, with_slopes: int) -> float:
    return _assess(context, address, start, length, with_slopes)
