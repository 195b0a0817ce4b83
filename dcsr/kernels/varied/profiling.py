"""The Asimov test statistic q₀ of a binned fit, profiled over its nuisance parameters.

The data are the signal plus the background, and the fit has no signal. The model is HistFactory's:
each source shifts the background's bins by pyhf's `histosys` interpolation, and each bin has a
factor γ with a Gaussian constraint for the simulation's error, whose best value has a closed form.
"""

from typing import Any

import numpy as np

from dcsr.kernels.compiling import allocating, helper, kernel
from dcsr.kernels.linear import cholesky, solve_lower, solve_upper

# The rows of the bins' contents, and of the derivatives of q₀ by them. Among the contents, a row
# for each side follows, with its change of the background. Among the derivatives, one row follows,
# for any change of the fitted background.
SIGNAL, BACKGROUND, VARIANCE, CHANGE = range(4)
_MOST_STEPS = 40
# The search's loss is minus this times a logarithm of q₀; see `significance.py`.
LOSS_SCALE = 0.2


@helper
def shares(pull: float) -> tuple[float, float, float, float]:
    """How much of the changes up and down a parameter applies, and the slopes of those shares."""
    square = pull * pull
    even, slope = abs(pull), np.sign(pull)
    if square < 1:
        even = square * (15 - 10 * square + 3 * square * square) / 8
        slope = pull * (30 - 40 * square + 18 * square * square) / 8
    return (even + pull) / 2, (even - pull) / 2, (slope + 1) / 2, (slope - 1) / 2


@helper
def _statistic(bins: Any, pulls: Any, derivatives: Any, precision: Any) -> float:
    total = 0.0
    for pull in pulls:
        total += pull * pull
    for index in range(bins.shape[1]):
        background = fitted = bins[BACKGROUND, index]
        observed = background + bins[SIGNAL, index]
        for source in range(len(pulls)):
            up, down, _, _ = shares(pulls[source])
            fitted += up * bins[CHANGE + 2 * source, index]
            fitted += down * bins[CHANGE + 2 * source + 1, index]
        if not fitted > 0:
            return np.inf
        relative = bins[VARIANCE, index] / background**2
        half = (1 - fitted * relative) / 2
        root = np.sqrt(half * half + observed * relative)
        factor = half + root if half > 0 else observed * relative / (root - half)
        excess = observed - factor * fitted
        logarithm = np.log1p(excess / (factor * fitted))
        # At its best value, (γ − 1) ÷ its variance is the excess ÷ γ.
        tension = (excess / factor) ** 2
        total += 2 * (observed * logarithm - excess) + tension * relative
        derivatives[SIGNAL, index] = 2 * logarithm
        derivatives[CHANGE, index] = -2 * excess / fitted
        derivatives[BACKGROUND, index] = 2 * (
            logarithm - excess / fitted + tension * relative / background
        )
        derivatives[VARIANCE, index] = -tension / background**2
        precision[index] = 1 / (fitted * (1 + fitted * relative))
    return total


@allocating
def profile(bins: Any) -> Any:
    """q₀, its derivatives, the fitted parameters, and their curvatures beside a free signal.

    A curvature is 1 if only the parameter's constraint tells it from the signal.
    """
    sources, count = (len(bins) - CHANGE) // 2, bins.shape[1]
    pulls, curvatures = np.zeros(sources), np.ones(sources)
    derivatives, precision = np.zeros((CHANGE + 1, count)), np.zeros(count)
    effects = np.empty((sources, count))
    best = _statistic(bins, pulls, derivatives, precision)
    for _ in range(_MOST_STEPS if sources else 0):
        hessian, step = np.zeros((sources, sources)), pulls.copy()
        for source in range(sources):
            _, _, up, down = shares(pulls[source])
            hessian[source, source] = 1
            for index in range(count):
                effect = up * bins[CHANGE + 2 * source, index]
                effect += down * bins[CHANGE + 2 * source + 1, index]
                effects[source, index] = effect
                step[source] += effect * derivatives[CHANGE, index] / 2
                for other in range(source + 1):
                    hessian[source, other] += effect * effects[other, index] * precision[index]
            likeness, signal = 0.0, 1e-300
            for index in range(count):
                likeness += effects[source, index] * bins[SIGNAL, index] * precision[index]
                signal += bins[SIGNAL, index] ** 2 * precision[index]
            curvatures[source] = max(hessian[source, source] - likeness**2 / signal, 1.0)
        lower = cholesky(hessian, 1e-12)
        solve_lower(lower, step)
        promised = 0.0
        for each in step:
            promised += each * each
        if not promised > 1e-7 * best:
            break
        solve_upper(lower, step)
        start, reached = pulls.copy(), np.inf
        for halvings in range(20):
            for source in range(sources):
                pulls[source] = start[source] - step[source] * 0.5**halvings
            reached = _statistic(bins, pulls, derivatives, precision)
            if reached < best:
                break
        if not reached < best:
            break
        best = reached
    return best, derivatives, pulls, curvatures


@kernel
def asimov_significance(bins: Any) -> float:
    """√q₀ for these contents. A source with no side down has minus its change up there."""
    return np.sqrt(max(profile(bins)[0], 0.0))
