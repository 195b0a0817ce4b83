"""Formulas that may describe some measurements: polynomials, and the fronts of a few searches.

The searches see a weighted least-squares problem at the middles of the bins. It has the gradient of
the true likelihood at the best curve so far, so it holds for empty and for wide bins too. Every
formula that they find is then fitted to the measurements themselves.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import combinations_with_replacement, count
from typing import Any

import numpy as np

from dcsr.estimators.regressor import SymbolicRegressor
from dcsr.formulas.algebra import FRAME_SIZE, simplified
from dcsr.formulas.parsing import Scope
from dcsr.formulas.printing import to_text
from dcsr.formulas.trees import (
    FIXED,
    Call,
    Constant,
    Leaf,
    Node,
    Nodes,
    apply,
    arguments_at,
    evaluate,
    expanded,
    fold,
    grafted,
    substituted,
)
from dcsr.measurements.curves import Curve, FitError, FittedCurve, Likelihood, Quadrature, fitted
from dcsr.tables import operators as ops
from dcsr.tables.arrays import Floats

# A formula is judged by its χ², plus so much for each constant and for each node. The nodes pay for
# what a search gains by chance from trying many forms.
_COST_OF_A_CONSTANT, _COST_OF_A_NODE = 2.0, 0.7
_MOST_TERMS, _SEARCHES, _EFFORT, _CHECKED_POINTS = 7, 3, 150, 400


def score(fit: FittedCurve) -> float:
    return fit.chi2 + _COST_OF_A_CONSTANT * len(fit.constants) + _COST_OF_A_NODE * fit.curve.size


class Candidates:
    def __init__(self, likelihood: Likelihood, name: str) -> None:
        self.likelihood, self.data, self.name = likelihood, likelihood.data, name
        self._scope = Scope(self.data.units)
        self._inputs = dict(self._pure_inputs())
        dimension, factor = self._scope.system.resolve(self.data.formula_unit)
        self._unit: Nodes = [Constant(factor, dimension)]
        centres = self.data.centres
        self._columns = {k: evaluate(it, centres, len(self.data)) for k, it in self._inputs.items()}
        self._checked = self._points_to_check()
        values, errors = self.data.values, self.data.errors
        is_positive = errors is None or (values.max() > 0 and (values > -2 * errors[1]).all())
        # For each search, whether it looks for the logarithm of the formula.
        self._kinds = [True, False] if is_positive else [False]
        self._found: dict[str, tuple[FittedCurve, bool]] = {}

    def ranked(self) -> list[FittedCurve]:
        """From the best down, with each function once however it was written."""
        distinct: list[FittedCurve] = []
        for fit in sorted((fit for fit, _ in self._found.values()), key=score):
            errors = self.likelihood.errors(fit.expected)
            if not any((abs(fit.expected - it.expected) <= 0.01 * errors).all() for it in distinct):
                distinct.append(fit)
        return distinct

    def add_polynomials(self) -> None:
        for is_log in self._kinds:
            target, weight = self._least_squares(is_log)
            for terms in self._polynomials():
                design = np.array([np.prod([self._columns[n] for n in t], axis=0) for t in terms])
                design = np.vstack([np.ones(len(target)), *design]) * np.sqrt(weight)
                first, *rest = np.linalg.lstsq(design.T, target * np.sqrt(weight))[0].tolist()
                products = (f"{c!r}*{'*'.join(t)}" for c, t in zip(rest, terms, strict=True))
                self._add(" + ".join([repr(first), *products]), is_log)

    def search(self, seed: int, max_time: float | None, **options: Any) -> None:
        """Search for the logarithm, for the formula itself, and again for the better of the two."""
        for number in range(_SEARCHES):
            is_log = self._kinds[number] if number < len(self._kinds) else self._best()[1]
            target, weight = self._least_squares(is_log)
            model = SymbolicRegressor(
                validation_fraction=0,
                keep_outliers=True,
                random_state=seed,
                repetition=number + 1,
                max_time=max_time and max_time / _SEARCHES,
                inputs=list(self._columns),
                genuine=(-999, -9999, -99999),
                **options,
            ).fit(self._columns, target, sample_weight=weight / weight.max())
            if model.interrupted_:
                raise KeyboardInterrupt
            for formula in model.front_["formula"]:
                self._add(str(formula), is_log)

    def _best(self) -> tuple[FittedCurve, bool]:
        if not self._found:
            raise FitError("no formula could be fitted to these measurements")
        return min(self._found.values(), key=lambda each: score(each[0]))

    def _pure_inputs(self) -> Iterator[tuple[str, Nodes]]:
        """Each variable as a pure number near 1, and its logarithm if it spans a wide range.

        A logarithm or a difference is one leaf, which keeps its round number out of the fit.
        """
        for place, (name, bins) in enumerate(self.data.bins.items()):
            leaf = self._scope.leaf(name)
            low, high = bins.min() * leaf.factor, bins.max() * leaf.factor
            if low == high:
                raise ValueError(f"{name!r} is the same in every measurement; leave it out")
            size = 10 ** np.floor(np.log10(high - low))
            if high - low < min(abs(low), abs(high)):
                middle = float(f"{round((low + high) / 2 / size) * size:.12g}")
                shifted = apply(ops.SUB, [leaf], [Constant(middle, leaf.ret, FIXED)])
                leaf = Leaf(f"@{place}", leaf.ret, definition=shifted)
            elif low > 0:
                # Well below the range, so that the logarithm has no zero in or near it.
                below = Constant(10.0 ** int(np.floor(np.log10(low / 3))), leaf.ret, FIXED)
                logarithm = apply(ops.LOG, apply(ops.DIV, [leaf], [below]))
                yield f"l{place}", [Leaf(f"@{place}", logarithm[0].ret, definition=logarithm)]
            yield f"u{place}", apply(ops.MUL, [Constant(1 / size, leaf.ret**-1)], [leaf])

    def _polynomials(self) -> Iterator[list[tuple[str, ...]]]:
        """The terms of each degree, in the variables themselves and in any logarithms of them."""
        plain = [name for name in self._inputs if name.startswith("u")]
        logs = [log if (log := f"l{name[1:]}") in self._inputs else name for name in plain]
        for names in dict.fromkeys([tuple(plain), tuple(logs)]):
            terms: list[tuple[str, ...]] = []
            for degree in count(1):
                yield terms
                terms = [*terms, *combinations_with_replacement(names, degree)]
                if len(terms) > min(_MOST_TERMS * len(names), len(self.data) - 2):
                    break

    def _least_squares(self, is_log: bool) -> tuple[Floats, Floats]:
        """The target and the weights of a search."""
        data, likelihood = self.data, self.likelihood
        values, widths = data.values, data.widths
        errors = np.sqrt(values + 1) if data.errors is None else data.errors.mean(axis=0)
        expected = np.maximum(values, errors / 2) if is_log or data.errors is None else values
        middle = expected / widths
        if self._found:
            best = self._best()[0]
            at_centres = best.values(Quadrature.at(data.centres))
            if not is_log or min(best.expected.min(), at_centres.min()) > 0:
                expected, middle = best.expected, at_centres
        if data.errors is None:
            expected = np.maximum(expected, 1e-9)
        precision = likelihood.errors(expected) ** -2.0
        if likelihood.whitening is not None:
            # An error that is common to the neighbours says little about the shape.
            precision *= np.sum(likelihood.whitening**2, axis=0)
        if not is_log:
            if data.errors is None:
                precision = 1 / np.maximum(expected, (expected + values) / 2)
            return middle + (values - expected) / widths, precision * widths**2
        excess = values / expected - 1
        with np.errstate(all="ignore"):
            step = np.where(values > 0, np.log(values / expected), excess)
            slope = np.where(abs(excess) > 1e-6, excess / step, 1)
        return np.log(middle) + step, precision * expected**2 * slope

    def _add(self, text: str, is_log: bool) -> None:
        scope = Scope(dict.fromkeys(self._inputs))
        inputs = {scope.leaf(name): nodes for name, nodes in self._inputs.items()}
        nodes = self._with_free_exponents(scope.parse(text), scope)
        nodes = _with_free_coefficients(substituted(nodes, inputs))
        with suppress(FitError, OverflowError):
            whole = apply(ops.MUL, self._unit, _exponential(nodes) if is_log else nodes)
            nodes = self._unguarded(self._simplified(whole))
            fit = self._fitted(nodes)
            if fit.redundant:
                fit = self._fitted(nodes, fit)
            if not fit.redundant and self._is_smooth(fit):
                known = self._found.setdefault(str(fit.curve.shape), (fit, is_log))
                if fit.chi2 < known[0].chi2:
                    self._found[str(fit.curve.shape)] = fit, is_log

    def _with_free_exponents(self, nodes: Nodes, scope: Scope) -> Nodes:
        """A search rounds a fitted exponent, as to 14/3, which would hide its error."""

        def combine(operator: ops.Operator, *branches: Nodes) -> Nodes:
            base, exponent = branches[0], operator.exponent
            if exponent in (None, 0.5, 2, 3) or not self._on(base, self._columns).min() > 0:
                return apply(operator, *branches)
            logarithm = apply(ops.LOG, base)
            if base[0].name[0] == "u" and (name := f"l{base[0].name[1:]}") in self._inputs:
                offset = self._on(logarithm, self._columns)[0] - self._columns[name][0]
                logarithm = apply(ops.ADD, [Constant(float(offset))], [scope.leaf(name)])
            return _exponential(apply(ops.MUL, [Constant(float(exponent or 0))], logarithm))

        return fold(nodes, lambda node: [node], combine)

    def _simplified(self, nodes: Nodes) -> Nodes:
        leaves = [self._scope.leaf(name) for name, it in self.data.bins.items() if it.min() >= 0]
        if not (tidy := simplified(nodes, leaves)):
            raise FitError
        return tidy

    def _unguarded(self, nodes: Nodes) -> Nodes:
        """Without each `abs` whose argument keeps its sign."""
        for site in reversed(range(len(nodes))):
            if nodes[site].token is ops.ABS:
                (inside,) = arguments_at(nodes, site)
                values = self._on(inside, self._checked)
                if values.min() >= 0 or values.max() <= 0:
                    negated = self._simplified(apply(ops.NEG, inside))
                    nodes = grafted(nodes, site, inside if values.min() >= 0 else negated)
        return nodes

    def _fitted(self, nodes: Nodes, earlier: FittedCurve | None = None) -> FittedCurve:
        """With a name for each constant, but for those that an `earlier` fit found redundant."""
        size, nodes = sum(map(_cost, nodes)), _conventional(nodes)
        sites = [at for at, node in enumerate(nodes) if isinstance(node, Constant)]
        named = list(nodes)
        if earlier:
            for site, value in zip(sites, earlier.constants.tolist(), strict=True):
                named[site] = Constant(float(f"{value:.4g}"), nodes[site].ret)
            is_kept = [name not in earlier.redundant for name in earlier.curve.names]
            sites = [site for site, kept in zip(sites, is_kept, strict=True) if kept]
        if not 0 < len(sites) < len(self.data):
            raise FitError
        names = (name for at in count() if (name := f"p{at}") not in self.data.bins)
        start, units = np.array([named[site].value for site in sites]), {}
        for site, name in zip(sites, names, strict=False):
            named[site] = Leaf(name, nodes[site].ret)
            units[name] = str(nodes[site].ret) if nodes[site].ret.powers else ""
        curve = Curve.parse(to_text(expanded(named)), units, self.data, self.name, size)
        return fitted(curve, start, self.likelihood, _EFFORT)

    def _points_to_check(self) -> dict[str, Floats]:
        """Points in and between the measurements, and at the ends of each variable's range."""
        data, rng = self.data, np.random.default_rng(0)
        pairs, shares = (
            rng.integers(len(data), size=(2, _CHECKED_POINTS)),
            rng.random(_CHECKED_POINTS),
        )
        between = {
            k: shares * it[pairs[0]] + (1 - shares) * it[pairs[1]] for k, it in data.centres.items()
        }
        inside = self.likelihood.nodes[0].points
        return {k: np.r_[inside[k], between[k], it.ravel()] for k, it in data.bins.items()}

    def _is_smooth(self, fit: FittedCurve) -> bool:
        """Whether it is finite, and has neither a pole nor a spike between the measurements."""
        values = fit.values(Quadrature.at(self._checked))
        if not np.isfinite(values).all() or (self.data.errors is None and values.min() < 0):
            return False
        seen = values[: self.likelihood.nodes[0].weights.size]
        between = values[len(seen) :][:_CHECKED_POINTS]
        if np.ptp(np.r_[between, seen]) > 2 * np.ptp(seen) + 1e-9 * abs(seen).max():
            return False
        constants = dict(zip(fit.curve.names, fit.constants, strict=True))
        points = self._checked | {name: np.full(len(values), it) for name, it in constants.items()}
        nodes = Scope(fit.curve.shape.units).parse(str(fit.curve.shape))
        for site, node in enumerate(nodes):
            if node.token in (ops.DIV, ops.ABS):
                inside = self._on(list(arguments_at(nodes, site))[-1], points)
                if inside.min() < 0 < inside.max():
                    return False
        return True

    @staticmethod
    def _on(nodes: Nodes, points: Mapping[str, Floats]) -> Floats:
        return evaluate(nodes, points, len(next(iter(points.values()))))


def _cost(node: Node) -> float:
    return 2 if isinstance(node, Call) and node.token.complexity > 1 else 1


def _conventional(nodes: Nodes) -> Nodes:
    """With a normalisation as a factor in front, and exp(-t/τ) with a positive τ."""
    for site in reversed(range(len(nodes))):
        if nodes[site].token is ops.DIV:
            above, (below, *_) = arguments_at(nodes, site)
            if isinstance(below, Constant) and below.value and site == 0:
                nodes = apply(ops.MUL, [Constant(1 / below.value, below.ret**-1)], above)
            elif isinstance(below, Constant) and below.value < 0:
                positive: Nodes = [Constant(-below.value, below.ret)]
                nodes = grafted(nodes, site, apply(ops.DIV, apply(ops.NEG, above), positive))
    return nodes


def _with_free_coefficients(nodes: Nodes) -> Nodes:
    """A search drops a coefficient that it rounds to 1, and its error would be missing from a band.

    Each new one differs a little from 1 and from the others, so that the algebra keeps it.
    """
    factors = (1 + 1e-9 * step for step in count(1))

    def scaled(branch: Nodes) -> Nodes:
        return apply(ops.MUL, [Constant(next(factors))], branch)

    def combine(operator: ops.Operator, *branches: Nodes) -> Nodes:
        is_free = operator.rule.takes != "any" and operator is not ops.LOG
        return apply(operator, *(map(scaled, branches) if is_free else branches))

    return scaled(fold(nodes, lambda node: [node], combine))


def _exponential(nodes: Nodes) -> Nodes:
    """exp(c + f) as a normalisation times exp(f)."""
    if not (framed := simplified(nodes, (), "fitted")) or abs(framed[1].value) > 200:
        return apply(ops.EXP, nodes)
    rest = apply(ops.MUL, [framed[FRAME_SIZE - 1]], framed[FRAME_SIZE:])
    factor: Nodes = [Constant(float(np.exp(framed[1].value)) * (1 + 1e-9))]
    return apply(ops.MUL, factor, apply(ops.EXP, rest))
