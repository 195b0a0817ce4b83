"""The compiled core of −2 ln Q when uncertain yields are fitted under each hypothesis.

A bin expects a·s + c·γ·b events. The factors a and c follow from the normalisations, which many
bins share, and Newton's method finds those. The factor γ is the bin's own. Its constraint is a
Poisson count of (b/σ)² simulated events, so the best γ is the root of a quadratic (Barlow and
Beeston's method, with one factor for the whole background). In a pseudo-experiment that count may
fluctuate too: `simulated` is its ratio to the nominal one.
"""

from typing import Any, NamedTuple

import numpy as np

from stats.base.compiling import compiled
from stats.base.estimates import Floats, Indices

_PARABOLA_FROM = 0.9
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"reassoc", "contract"}}
# Counting references to arrays costs more than a few bins' arithmetic, so helpers do without.
_helper = compiled(_nrt=False, **_OPTIONS)


class Likelihood(NamedTuple):
    """Neighbouring bins with the same normalisations form a run, from one of `starts` to the next.

    `variances` are the background's (σ/b)². The slopes are ∂ ln(yield)/∂z, by run and nuisance.
    `rates` are, for each nuisance, the slope of ln(background) if all on its bins rise alike.
    """

    signal: Floats
    background: Floats
    variances: Floats
    starts: Indices
    signal_slopes: Floats
    background_slopes: Floats
    rates: Floats


@_helper
def _constraint(z: float, rate: float) -> tuple[float, float, float]:
    """A normalisation's −ln L, which is z²/2, and its two derivatives.

    Beyond a factor e on the background, a log-normal constraint is concave in the yield, so a
    larger excess would look less like a signal. A parabola in the yield takes over before that.
    """
    if rate * z <= _PARABOLA_FROM:
        return z * z / 2, z, 1.0
    factor, bend = np.exp(rate * z - _PARABOLA_FROM), 1 - _PARABOLA_FROM
    slope = _PARABOLA_FROM + bend * (factor - 1)
    cost = (_PARABOLA_FROM**2 + (_PARABOLA_FROM + slope) * (factor - 1)) / 2
    return cost / rate**2, slope * factor / rate, (slope + bend * factor) * factor


@_helper
def _own_factor(
    count: float, simulated: float, signal: float, background: float, variance: float
) -> float:
    """The best γ, in whichever form of the root does not cancel. It is 1 for an exact bin."""
    stretch = 1 + variance * background
    linear = background * (simulated + variance * count) - stretch * signal
    total = abs(linear) + np.sqrt(linear * linear + 4 * stretch * background * signal * simulated)
    above = total if linear > 0 else 2 * signal * simulated
    below = 2 * stretch * background if linear > 0 else total
    return above / below


@_helper
def _derivatives(
    counts: Floats,
    simulated: Floats,
    signal: Floats,
    background: Floats,
    variances: Floats,
    a: float,
    c: float,
    is_exact: bool,
) -> tuple[float, float, float, float, float]:
    """The gradient and Hessian of a run's −ln L in ln a and ln c, with each γ at its best."""
    by_a = by_c = by_aa = by_ac = by_cc = 0.0
    if is_exact:
        for j in range(len(counts)):
            s, b = a * signal[j], c * background[j]
            share = s / (s + b)
            by_a += s - counts[j] * share
            by_c += b - counts[j] * (1 - share)
            by_aa += s
            by_cc += b
            by_ac += counts[j] * share * (1 - share)
        return by_a, by_c, by_aa - by_ac, by_ac, by_cc - by_ac
    for j in range(len(counts)):
        s, b, variance = a * signal[j], c * background[j], variances[j]
        b *= _own_factor(counts[j], simulated[j], s, b, variance)
        inverse = 1 / (s + b)
        residual, bend = 1 - counts[j] * inverse, counts[j] * inverse * inverse
        ac, cc = bend * s * b, b * residual + bend * b * b
        freedom = variance / (simulated[j] + variance * bend * b * b)
        by_a += s * residual
        by_c += b * residual
        by_aa += s * residual + bend * s * s - ac * ac * freedom
        by_ac += ac * (1 - cc * freedom)
        by_cc += cc * (1 - cc * freedom)
    return by_a, by_c, by_aa, by_ac, by_cc


@_helper
def _is_exact(variances: Floats) -> bool:
    total = 0.0
    for j in range(len(variances)):
        total += variances[j]
    return total == 0


@_helper
def _factor(slopes: Floats, run: int, nuisances: Floats) -> float:
    exponent = 0.0
    for k in range(len(nuisances)):
        exponent += slopes[run, k] * nuisances[k]
    return np.exp(exponent) if exponent else 1.0


@_helper
def _solve(system: Floats) -> None:
    """Gauss–Jordan elimination in place; the column after the matrix becomes the solution.

    Far from the minimum the Hessian need not be positive, so the pivots have a floor.
    """
    size = len(system)
    for k in range(size):
        inverse = 1 / max(system[k, k], 0.1)
        for column in range(k + 1, size + 1):
            system[k, column] *= inverse
            for row in range(size):
                if row != k:
                    system[row, column] -= system[row, k] * system[k, column]


@_helper
def _fit(
    model: Likelihood, counts: Floats, simulated: Floats, strength: float, z: Floats, work: Floats
) -> None:
    """Move the nuisances `z` to their best values. `work` holds the equations and the last step."""
    signal, background, variances, starts, on_signal, on_background, rates = model
    is_exact = _is_exact(variances)
    size, reach, previous = len(z), 1.0, np.inf
    for _ in range(200):
        for k in range(size):
            for m in range(size):
                work[k, m] = 0
            _, work[k, size], work[k, k] = _constraint(z[k], rates[k])
        for run in range(len(starts) - 1):
            own = slice(starts[run], starts[run + 1])
            a, c = strength * _factor(on_signal, run, z), _factor(on_background, run, z)
            by_a, by_c, by_aa, by_ac, by_cc = _derivatives(
                counts[own],
                simulated[own],
                signal[own],
                background[own],
                variances[own],
                a,
                c,
                is_exact,
            )
            for k in range(size):
                u, v = on_signal[run, k], on_background[run, k]
                work[k, size] += by_a * u + by_c * v
                for m in range(size):
                    work[k, m] += (by_aa * u + by_ac * v) * on_signal[run, m]
                    work[k, m] += (by_ac * u + by_cc * v) * on_background[run, m]
        _solve(work)
        change = 0.0
        for run in range(len(starts) - 1):
            for k in range(size):
                slope = max(on_signal[run, k], rates[k])
                change = max(change, abs(work[k, size]) * slope)
        # No yield may change by more than a factor e, and by less if the steps swing to and fro.
        turn = 0.0
        for k in range(size):
            turn += work[k, size] * work[k, size + 1]
            work[k, size + 1] = work[k, size]
        if turn < 0 and previous < np.inf and change > previous / 2:
            reach = min(reach, previous) / 2
        previous = min(change, reach)
        for k in range(size):
            z[k] -= work[k, size] * (reach / change if change > reach else 1.0)
        # Newton's method squares the error, and the cost is quadratic in what is left.
        if previous < 1e-3 * min(reach, 1.0) or previous < 1e-9:
            break


@compiled(**_OPTIONS)
def likelihood_ratios(
    model: Likelihood, counts: Floats, simulated: Floats
) -> tuple[Floats, Floats, Floats]:
    """−2 ln Q for each row, and the last row's ratios of the two fits' yields and of their γ."""
    signal, background, variances, starts, on_signal, on_background, rates = model
    size, is_exact = on_signal.shape[1], _is_exact(variances)
    without, with_signal, work = np.zeros(size), np.zeros(size), np.zeros((size, size + 2))
    values, ratios, own_ratios = np.empty(len(counts)), np.empty_like(signal), np.empty_like(signal)
    for row in range(len(counts)):
        seen, made, cost = counts[row], simulated[row], 0.0
        if size:
            without[:] = 0
            _fit(model, seen, made, 0.0, without, work)
            for k in range(size):
                with_signal[k] = without[k]
            _fit(model, seen, made, 1.0, with_signal, work)
            for k in range(size):
                cost += _constraint(with_signal[k], rates[k])[0]
                cost -= _constraint(without[k], rates[k])[0]
        for run in range(len(starts) - 1):
            a, c = _factor(on_signal, run, with_signal), _factor(on_background, run, with_signal)
            c_without = _factor(on_background, run, without)
            for j in range(np.uint64(starts[run]), np.uint64(starts[run + 1])):
                s, b, variance = a * signal[j], c * background[j], variances[j]
                if is_exact:
                    ratios[j], own_ratios[j] = (s + b) / (c_without * background[j]), 1.0
                    cost += s + b - c_without * background[j]
                    continue
                first = (made[j] + variance * seen[j]) / (1 + variance * c_without * background[j])
                second = _own_factor(seen[j], made[j], s, b, variance)
                null, alternative = first * c_without * background[j], s + second * b
                ratios[j], own_ratios[j] = alternative / null, second / first
                cost += alternative - null + ((second - first) / variance if variance else 0.0)
        for j in range(len(seen)):
            if seen[j]:
                cost -= seen[j] * np.log(ratios[j])
            if variances[j]:
                cost -= made[j] * np.log(own_ratios[j]) / variances[j]
        values[row] = 2 * cost
    return values, ratios, own_ratios
