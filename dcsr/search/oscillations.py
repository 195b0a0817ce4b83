"""First guesses for a target that oscillates many times, from its periodogram.

The loss of sin(ω·t) has one narrow minimum in ω for each cycle, so no fit finds the right one from
afar, and no mutation does by chance.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement, islice, permutations
from typing import NamedTuple

import numpy as np
from scipy.fft import rfft

from dcsr.formulas.trees import Constant, Leaf, Nodes, apply, on_leaves
from dcsr.search.grammar import Grammar
from dcsr.search.seeding import summed
from dcsr.tables import operators as ops
from dcsr.tables.arrays import Floats

# The search finds fewer cycles by itself.
_LEAST_CYCLES, _MOST_CYCLES = 4, 1000
# The phase is put into this many bins, and the transform is padded to sample each peak finely.
_BINS, _PADDING = 4096, 4
_MOST_PERIODOGRAMS, _MOST_WAVES, _MOST_TRENDS = 150, 3, 20
# Noise passes this many times its mean power at one frequency in e²⁰.
_LEAST_POWER = 20


class _Wave(NamedTuple):
    power: float
    carrier: Nodes
    phase: Nodes
    frequency: float


def oscillating_guesses(
    grammar: Grammar,
    leaves: Sequence[Leaf],
    columns: dict[Leaf, Floats],
    target: Floats,
    weight: Floats,
) -> Iterator[Nodes]:
    """Sums of one, two or three waves, each with and without a trend. Most targets give none."""
    sine = next((it for it in (ops.SIN, ops.COS) if grammar.has(it)), None)
    if grammar.target is None or not sine or not grammar.has(ops.ADD, ops.MUL):
        return

    def values(nodes: Nodes) -> Floats:
        return on_leaves(nodes, columns, len(target))

    def term(factor: float, nodes: Nodes) -> Nodes:
        assert grammar.target is not None
        return apply(ops.MUL, [Constant(float(factor), grammar.target / nodes[0].ret)], nodes)

    simple: list[Nodes] = [[Constant(1.0)], *([leaf] for leaf in leaves)]
    carriers = [it for it in simple if grammar.allows_constant(grammar.target / it[0].ret)]
    # A sine needs a pure number, and its amplitude the target's unit.
    carriers = carriers[:_MOST_TRENDS] or list(filter(None, [grammar.shortest(grammar.target)]))
    phases = (it for it in _phases(grammar, leaves) if grammar.allows_constant(it[0].ret ** -1))
    phases_tried = list(islice(phases, _MOST_PERIODOGRAMS))
    # Every input is tried with every carrier, before any product of inputs is.
    pairs = [(it, phase) for phase in phases_tried for it in carriers[:1]][: len(leaves)]
    pairs += [(it, phase) for phase in phases_tried for it in carriers if (it, phase) not in pairs]
    root, trend = np.sqrt(abs(weight)), [values(it) for it in carriers]
    if not carriers or not np.isfinite(trend).all():
        return
    waves: list[_Wave] = []
    while True:
        angles = [it.frequency * values(it.phase) for it in waves]
        parts = [
            f(a) * values(it.carrier)
            for it, a in zip(waves, angles, strict=True)
            for f in (np.sin, np.cos)
        ]
        design = np.array([*trend, *parts]).T * root[:, None]
        factors = np.linalg.lstsq(design, target * root)[0]
        if waves:
            terms = []
            for wave, (s, c) in zip(waves, factors[len(trend) :].reshape(-1, 2), strict=True):
                slope = Constant(wave.frequency, wave.phase[0].ret ** -1)
                shift = Constant(float(np.arctan2(c, s) - np.pi / 2 * (sine is ops.COS)))
                angle = apply(ops.ADD, apply(ops.MUL, [slope], wave.phase), [shift])
                terms.append(term(np.hypot(s, c), apply(ops.MUL, wave.carrier, apply(sine, angle))))
            yield (total := summed(terms))
            yield summed([total, *map(term, factors, carriers[:4])])
        if len(waves) == _MOST_WAVES:
            return
        residuals = (target * root - design @ factors) * root
        found = (
            _Wave(power, carrier, phase, frequency)
            for carrier, phase in pairs[:_MOST_PERIODOGRAMS]
            for power, frequency in [_peak(values(phase), residuals * values(carrier))]
        )
        best = max(found, key=lambda it: it.power, default=None)
        if best is None or best.power < _LEAST_POWER:
            return
        waves.append(best)


def _phases(grammar: Grammar, leaves: Sequence[Leaf]) -> Iterator[Nodes]:
    yield from ([leaf] for leaf in leaves)
    for first, second in combinations_with_replacement(leaves, 2):
        yield apply(ops.MUL, [first], [second])
    if grammar.has(ops.DIV):
        yield from (apply(ops.DIV, [Constant(1.0)], [leaf]) for leaf in leaves)
        yield from (apply(ops.DIV, [first], [second]) for first, second in permutations(leaves, 2))


def _peak(phase: Floats, signal: Floats) -> tuple[float, float]:
    """The power of the highest peak, in units of that of noise, and its angular frequency."""
    with np.errstate(all="ignore"):
        span, noise = np.ptp(phase), signal @ signal
    if not (0 < span < np.inf and 0 < noise < np.inf):
        return 0.0, 0.0
    bins = np.rint((phase - phase.min()) / span * (_BINS - 1)).astype(np.intp)
    # On a regular grid, faster waves are only aliases of slower ones.
    most = min(int(np.count_nonzero(np.bincount(bins))) // 2, _MOST_CYCLES)
    sums = np.bincount(bins, signal).astype(np.float32)
    power = abs(rfft(sums, _PADDING * _BINS)[: _PADDING * most + 1]) ** 2
    place = int(power.argmax())
    # A smooth trend, or a few crowded events, give power at many frequencies and no peak.
    around = power[place // 2 : place * 3 // 2]
    if not _PADDING * _LEAST_CYCLES <= place < len(power) - 1 or power[place] < 8 * np.median(
        around
    ):
        return 0.0, 0.0
    before, top, after = power[place - 1 : place + 2]
    cycles = (place + (before - after) / (2 * (before - 2 * top + after))) / _PADDING
    return float(top / noise), float(2 * np.pi * cycles * (_BINS - 1) / _BINS / span)
