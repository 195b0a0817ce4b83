"""The compiled core of the mass fit: a likelihood scan and a parabola for each data set."""

import numpy as np

from stats.base.compiling import compiled
from stats.base.estimates import Floats

GOOD, AT_EDGE, FLAT = 0, 1, 2
_compiled = compiled(error_model="numpy", fastmath={"reassoc", "contract"})


def tables(signal: Floats, background: Floats, normalisation: float) -> tuple:
    """From a row of signal for each hypothesis. A `model` is (use_rate, *tables)."""
    signal, background = np.ascontiguousarray(signal), np.ascontiguousarray(background)
    expected = signal + background
    shapes = signal / signal.sum(axis=1, keepdims=True)
    return shapes, np.log(expected), expected.sum(axis=1), background, np.log1p(normalisation)


@_compiled
def _rate_cost(counts: Floats, logs: Floats, total: float, sigma: float, centre: float) -> float:
    """−ln L with one factor exp(σz) on all yields; z is measured to be `centre` ± 1."""
    events, weighted = 0.0, 0.0
    for position in range(len(counts)):
        events += counts[position]
        weighted += counts[position] * logs[position]
    z = (np.log((events + 0.5) / total) * sigma * events + centre) / (sigma**2 * events + 1)
    for _ in range(50):
        expected = total * np.exp(sigma * z)
        gradient = sigma * (expected - events) + z - centre
        step = gradient / (sigma**2 * expected + 1)
        cost = expected - weighted - events * sigma * z + (z - centre) ** 2 / 2
        if gradient * step < 1e-4:
            break
        z -= step
    return cost - gradient * step / 2


@_compiled
def _shape_cost(
    counts: Floats, shape: Floats, background: Floats, sigma: float, centre: float, state: Floats
) -> float:
    """−ln L with a free signal yield ≥ 0 and a factor exp(σz) on the background.

    `state` holds the yield and z: the start, and then the solution for the next hypothesis.
    """
    total = background.sum()
    signal, z = state[0], state[1]
    for _ in range(100):
        factor = np.exp(sigma * z)
        by_s, by_b, by_ss, by_sb, by_bb = 0.0, 0.0, 0.0, 0.0, 0.0
        for position in range(len(counts)):
            inverse = 1 / (signal * shape[position] + factor * background[position])
            s, b = shape[position] * inverse, factor * background[position] * inverse
            by_s += counts[position] * s
            by_b += counts[position] * b
            by_ss += counts[position] * s * s
            by_sb += counts[position] * s * b
            by_bb += counts[position] * b * b
        slope_s, slope_z = 1 - by_s, sigma * (factor * total - by_b) + z - centre
        cross = sigma * by_sb
        curve_z = sigma**2 * (by_bb + max(factor * total - by_b, 0.0)) + 1
        curve_s = by_ss - cross**2 / curve_z + 1e-300
        step_s = min((slope_s - cross * slope_z / curve_z) / curve_s, signal)
        if total == 0:
            step_s = signal - max(counts.sum(), 1e-100)
        step_z = (slope_z - cross * step_s) / curve_z
        gain = slope_s * step_s + slope_z * step_z
        if gain < 1e-4:
            break
        # Far from the solution, a step to zero signal could leave events with no explanation.
        damping = 0.8 if step_s == signal and gain > 1 else 1.0
        damping = min(damping, 0.5 / max(abs(sigma * step_z), 0.5))
        signal, z = signal - damping * step_s, z - damping * step_z
    state[0], state[1] = signal, z
    factor = np.exp(sigma * z)
    cost = signal + factor * total + (z - centre) ** 2 / 2 - gain / 2
    for position in range(len(counts)):
        if counts[position] > 0:
            expected = signal * shape[position] + factor * background[position]
            cost -= counts[position] * np.log(expected)
    return cost


@_compiled
def _cost(hypothesis: int, model: tuple, counts: Floats, centre: float, state: Floats) -> float:
    use_rate, shapes, logs, totals, background, sigma = model
    if use_rate:
        return _rate_cost(counts, logs[hypothesis], totals[hypothesis], sigma, centre)
    return _shape_cost(counts, shapes[hypothesis], background, sigma, centre, state)


@_compiled
def _start(counts: Floats, background: Floats) -> Floats:
    return np.array([max(counts.sum() - background.sum(), 1.0), 0.0])


@_compiled
def scan(model: tuple, counts: Floats) -> Floats:
    """−ln L of one data set at every hypothesis."""
    state = _start(counts, model[4])
    return np.array([_cost(each, model, counts, 0.0, state) for each in range(len(model[3]))])


@_compiled
def fit_parabolas(model: tuple, data: Floats, centres: Floats, stride: int) -> Floats:
    """For each row of `data`: the vertex and the half-width, in hypotheses, and a status."""
    last = len(model[3]) - 1
    fits = np.empty((len(data), 3))
    for row in range(len(data)):
        counts, centre = data[row], centres[row]
        state = _start(counts, model[4])
        best, lowest = 0, np.inf
        for hypothesis in range(0, last + 1, stride):
            cost = _cost(hypothesis, model, counts, centre, state)
            if cost < lowest:
                best, lowest = hypothesis, cost
        step = stride // 2
        while step > 0:
            for hypothesis in (max(best - step, 0), min(best + step, last)):
                cost = _cost(hypothesis, model, counts, centre, state)
                if cost < lowest:
                    best, lowest = hypothesis, cost
            step //= 2
        # The parabola spans the hypotheses out to where −Δln L has just passed ½.
        low, high, crossed = best, best, False
        for direction in (-1, 1):
            reach, end, rise = 1, best, 0.0
            while rise < 0.5 and end != (0 if direction < 0 else last):
                end = min(max(best + direction * reach, 0), last)
                rise = _cost(end, model, counts, centre, state) - lowest
                reach = int(reach * min(np.sqrt(0.6 / max(rise, 1e-9)), 8.0)) + 1
            low, high, crossed = min(low, end), max(high, end), crossed or rise >= 0.5
        quarter = max((high - low + 2) // 4, 1)
        middle = min(max((low + high) // 2, 2 * quarter), last - 2 * quarter)
        # Least squares on five evenly spaced hypotheses.
        slope, curvature = 0.0, 0.0
        for offset in range(-2, 3):
            rise = _cost(middle + offset * quarter, model, counts, centre, state) - lowest
            slope += rise * offset / 10
            curvature += rise * (offset**2 - 2) / 7
        if not crossed or not curvature > 0:
            fits[row, 0], fits[row, 1] = best, np.inf
            fits[row, 2] = AT_EDGE if crossed and best in (0, last) else FLAT
            continue
        vertex = middle - quarter * slope / curvature
        fits[row, 0], fits[row, 1] = min(max(vertex, 0), last), quarter / np.sqrt(curvature)
        fits[row, 2] = GOOD if 0 < best < last and 0 < vertex < last else AT_EDGE
    return fits
