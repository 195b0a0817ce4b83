"""Sums over lists beside the same expressions in awkward, and their memory as a list grows."""

import time
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import awkward as ak
import numpy as np

from dcsr import Formula
from dcsr.formulas.parsing import Scope
from dcsr.formulas.summation import Summation
from dcsr.tables.jagged import to_lists
from dcsr.tables.operators import wrap
from experiments.benchmarks.base.measurement import Measurement, Setup

UNITS = {"p_pt": "GeV", "p_eta": "", "p_phi": ""}
BETA = 1.3
# Awkward's pairs are quickest in chunks that stay in the cache, and it is given the best of these.
_CHUNKS_OF_TERMS = (10**5, 10**6, 10**7)
_BATCH = 64


def _fractions(table: Any) -> Any:
    return table.p_pt / ak.sum(table.p_pt, axis=1)


def _squared_distance(a: Any, b: Any) -> Any:
    return (a.eta - b.eta) ** 2 + wrap(a.phi - b.phi) ** 2


def _objects(table: Any) -> Any:
    return ak.zip({"z": _fractions(table), "eta": table.p_eta, "phi": table.p_phi})


def _moment(table: Any) -> Any:
    return ak.sum(_fractions(table) ** BETA, axis=1)


def _angularity(table: Any) -> Any:
    z, phi = _fractions(table), table.p_phi
    axis = np.arctan2(ak.sum(z * np.sin(phi), axis=1), ak.sum(z * np.cos(phi), axis=1))
    squared = (table.p_eta - ak.sum(z * table.p_eta, axis=1)) ** 2 + wrap(phi - axis) ** 2
    return ak.sum(z * squared ** (BETA / 2), axis=1)


def _correlator(table: Any) -> Any:
    """Each pair is formed once, as anyone would for a symmetric term."""
    a, b = ak.unzip(ak.combinations(_objects(table), 2))
    return 2 * ak.sum(a.z * b.z * _squared_distance(a, b) ** (BETA / 2), axis=1)


def _nested(table: Any) -> Any:
    """An object's term with itself is zero, and so needs no mask."""
    objects = _objects(table)
    a, b = ak.unzip(ak.cartesian([objects, objects], nested=True))
    inner = ak.sum(b.z * _squared_distance(a, b) ** (BETA / 2), axis=2)
    return ak.sum(objects.z * inner**2, axis=1)


# Each has its text with an open exponent, its awkward form, and the number of its indices.
CASES: dict[str, tuple[str, Callable[[Any], Any], int]] = {
    "momentum moment": ("sum(z[i]**{} for i in p)", _moment, 1),
    "angularity": ("sum(z[i]*dr[i]**{} for i in p)", _angularity, 1),
    "pair sum": ("sum(z[i]*z[j]*dr[i,j]**{} for i, j in p)", _correlator, 2),
    "nested sum": ("sum(z[i]*sum(z[j]*dr[i,j]**{} for j in p)**2 for i in p)", _nested, 2),
}


def measure(setup: Setup) -> Iterator[Measurement]:
    rng = np.random.default_rng(0)
    jets, events = (100, 1000) if setup.quick else (10_000, 200_000)
    samples = {
        "jets of about 50 particles": _table(1 + rng.negative_binomial(10, 10 / 59, jets), 0.2),
        "events of 2 to 6 jets": _table(rng.integers(2, 7, events), 2.0),
    }
    for label, table in samples.items():
        for name in CASES:
            yield _speed(name, label, table, 1 if setup.quick else 5)
    yield from _batches(samples["jets of about 50 particles"])
    yield _memory((100, 1000) if setup.quick else (1000, 10_000))


def _table(counts: np.ndarray, width: float) -> Any:
    rng, size = np.random.default_rng(1), counts.sum()
    centres = np.repeat(rng.uniform(-np.pi, np.pi, len(counts)), counts)
    fields = {
        "p_pt": 0.5 + rng.exponential(10, size),
        "p_eta": rng.normal(0, width, size),
        "p_phi": wrap(rng.normal(centres, width)),
    }
    return ak.Array({name: ak.unflatten(values, counts) for name, values in fields.items()})


def _processor_time(job: Callable[[], object], repeats: int) -> float:
    def once() -> float:
        start = time.process_time()
        job()
        return time.process_time() - start

    return max(1e-6, min(once() for _ in range(repeats)))


def _speed(name: str, label: str, table: Any, repeats: int) -> Measurement:
    """Both sides start from the same awkward array, and work in float64 on one thread."""
    text, peer, indices = CASES[name]
    formula = Formula.parse(text.format(BETA), UNITS)

    def in_chunks(size: int) -> np.ndarray:
        parts = [peer(table[start : start + size]) for start in range(0, len(table), size)]
        return np.concatenate([part.to_numpy() for part in parts])

    terms = np.mean(ak.num(table.p_pt).to_numpy() ** indices)
    sizes = sorted({min(len(table), int(each / terms)) for each in _CHUNKS_OF_TERMS})
    if not np.allclose(formula(table), in_chunks(sizes[-1]), rtol=1e-9, atol=1e-12):
        raise RuntimeError(f"dcsr and awkward disagree on the {name}")
    best = min(sizes, key=lambda size: _processor_time(partial(in_chunks, size), 1))
    theirs = _processor_time(partial(in_chunks, best), repeats)
    own = _processor_time(partial(formula, table), repeats)
    return Measurement(
        f"Speed of a Formula over awkward, {name}, {label}",
        theirs / own,
        "×",
        at_least=10,
        note=f"{1e9 * own / len(table):,.0f} against {1e9 * theirs / len(table):,.0f} ns per list",
    )


def _batches(table: Any) -> Iterator[Measurement]:
    """What a search pays, in float32, for sums that differ in their exponents."""
    summation = Summation({name: to_lists(table[name], name) for name in UNITS})
    scope = Scope(UNITS, {}, ())
    for name, (text, _, _) in CASES.items():
        sums: list[Any] = [scope.parse(text.format(0.31 + k / 25))[0] for k in range(_BATCH)]
        summation.values(sums, [0])
        seconds = _processor_time(partial(summation.values, sums), 3)
        label = f"Time per jet for one {name} of a search's batch of {_BATCH}"
        yield Measurement(label, 1e9 * seconds / _BATCH / len(table), "ns")


def _memory(lengths: tuple[int, int]) -> Measurement:
    """numba allocates through Python, so tracemalloc sees the kernels' memory too."""
    formula = Formula.parse(CASES["nested sum"][0].format(BETA), UNITS)
    peaks = []
    for length in lengths:
        table = _table(np.array([length]), 0.2)
        tracemalloc.start()
        formula(table)
        peaks.append(tracemalloc.get_traced_memory()[1] / 1e6)
        tracemalloc.stop()
    return Measurement(
        "Peak memory of a nested sum on one list, ten times the objects",
        peaks[1] / peaks[0],
        "×",
        at_most=11,
        note=f"{peaks[0]:.2f} MB for {lengths[0]:,} objects, {peaks[1]:.2f} MB for {lengths[1]:,}",
    )
