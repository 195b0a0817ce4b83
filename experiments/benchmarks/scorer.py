"""The scorer beside Operon's evaluator, on the same trees and events, one thread each."""

from collections.abc import Iterator
from random import Random

import numpy as np

from dcsr.formulas.trees import Constant, Leaf, Nodes, apply, fold
from dcsr.kernels.layout import SQUARED
from dcsr.objectives.scoring import LossData, Scorer
from dcsr.tables import operators as ops
from dcsr.tables.dimensions import DIMENSIONLESS
from experiments.benchmarks.base.measurement import Measurement, Setup, bench_extra, best_time

ARITHMETIC = (ops.ADD, ops.SUB, ops.MUL, ops.DIV)
TRANSCENDENTAL = (*ARITHMETIC, ops.EXP, ops.LOG, ops.SIN, ops.COS)
LEAVES = [Leaf(f"X{index + 1}", DIMENSIONLESS) for index in range(13)]


def measure(setup: Setup) -> Iterator[Measurement]:
    sizes = [(20, 1000)] if setup.quick else [(2000, 16_384), (2000, 1000), (100, 500_000)]
    for count, events in sizes:
        for label, operators, goal in (
            ("+ − × ÷", ARITHMETIC, 8),
            ("with exp, log, sin, cos", TRANSCENDENTAL, 2),
        ):
            rng = Random(0)
            trees = [_tree(rng.randrange(11, 50, 2), operators, rng) for _ in range(count)]
            own, peer = _speeds(trees, events)
            yield Measurement(
                f"Speed over Operon, {label}, {count} trees on {events} events",
                own / peer,
                "×",
                at_least=goal if events == 16_384 else None,
                note=f"{own / 1e9:.1f} against {peer / 1e9:.1f} × 10⁹ node-events a second",
            )


def _speeds(trees: list[Nodes], events: int) -> tuple[float, float]:
    """Node-events a second. dcsr's time includes encoding the trees and summing the loss."""
    pyoperon = bench_extra("pyoperon")
    columns = np.random.default_rng(0).uniform(0.5, 2, (len(LEAVES), events)).astype(np.float32)
    scorer = Scorer(LEAVES, columns, LossData(SQUARED, np.zeros(events), np.ones(events)))
    dataset = pyoperon.Dataset(np.asfortranarray(columns.T))
    hashes = {variable.Name: variable.Hash for variable in dataset.Variables}
    theirs = [pyoperon.InfixParser.Parse(_bracketed(tree), hashes) for tree in trees]
    outputs = np.zeros(len(trees) * events, dtype=np.float32)
    span = pyoperon.Range(0, events)

    losses = scorer.losses(trees)
    own = best_time(lambda: scorer.losses(trees), 5)
    peer = best_time(lambda: pyoperon.EvaluateTrees(theirs, dataset, span, outputs, 1), 5)
    with np.errstate(all="ignore"):
        ratios = np.square(outputs).reshape(len(trees), events).sum(axis=1) / losses
    if not abs(np.nanmedian(ratios) - 1) < 1e-3:
        raise RuntimeError("dcsr and Operon did not compute the same trees")
    work = sum(map(len, trees)) * events
    return work / own, work / peer


def _bracketed(tree: Nodes) -> str:
    def combine(operator: ops.Operator, *arguments: str) -> str:
        if operator.arity == 1:
            return f"{operator.name}({arguments[0]})"
        return f"({arguments[0]} {operator.sign.strip()} {arguments[1]})"

    return fold(tree, lambda node: node.format(), combine)


def _tree(size: int, operators: tuple[ops.Operator, ...], rng: Random) -> Nodes:
    fitting = [operator for operator in operators if operator.arity < size]
    if not fitting:
        is_constant = rng.random() < 0.2
        return [Constant(round(rng.uniform(0.5, 2), 3)) if is_constant else rng.choice(LEAVES)]
    operator = rng.choice(fitting)
    if operator.arity == 1:
        return apply(operator, _tree(size - 1, operators, rng))
    left = rng.randrange(1, size - 1, 2)
    return apply(operator, _tree(left, operators, rng), _tree(size - 1 - left, operators, rng))
