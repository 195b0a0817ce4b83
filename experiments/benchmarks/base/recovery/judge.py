"""Whether a formula is a known equation.

Simplifying a difference symbolically misses identities and may never end. Instead the formula's
constants are adjusted, within their tolerance, until it agrees with the equation to 60 digits at
random points. Only an identity can do that, in whatever form it is written.
"""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np
import sympy
from scipy.linalg import null_space

from dcsr.tables.arrays import Floats
from experiments.benchmarks.base.recovery.equations import Equation
from experiments.benchmarks.base.recovery.programs import SWITCHES, Program, Values, precise


class _Stage(NamedTuple):
    """The residual to reach, the step for derivatives, and the least singular value to trust."""

    goal: float
    step: float
    cutoff: float


_DOUBLE, _PRECISE = _Stage(1e-7, 1e-6, 1e-8), _Stage(1e-80, 1e-30, 1e-13)
_IDENTICAL = 1e-60
_ITERATIONS = 30
_SPARE_POINTS, _SURVEY_POINTS, _WORST_POINTS = 12, 50_000, 6
# A term or an argument this small everywhere could hide below any number of digits.
_NEGLIGIBLE = 1e-14
# Beyond these arguments, a function is 1 in double precision.
_SATURATED = {"tanh": 20, "erf": 6}
_ALIKE = 2e-3
_MOST_CHOICES = 2000
# The published scores round constants to two decimals.
_ROUNDING = 0.005


class Judge:
    def __init__(self, equation: Equation) -> None:
        rng = np.random.default_rng(0)
        self._truth = Program(equation.truth, is_exact=True)
        self._points = equation.uniform_points(200, rng)
        self._target = self._truth(self._points)
        # How far the equation moves, at each point, for a relative error in all its coefficients.
        ones = np.ones(len(self._truth.constants))
        self._scale = np.abs(_slopes(self._truth, self._points, ones, np.diag(ones), _DOUBLE)).sum(
            axis=1
        )
        # Where the equation underflows, it has no scale to measure an error by.
        rows = np.flatnonzero(self._scale > np.finfo(float).tiny)
        self._points, self._target = _rows(self._points, rows), self._target[rows]
        self._scale = self._scale[rows]
        self._surveys = [
            equation.uniform_points(_SURVEY_POINTS, rng),
            equation.points(partial(_near_edges, rng)),
        ]

    def is_strict_match(self, formula: sympy.Expr, tolerance: float) -> bool:
        """Whether changing no constant by more than the relative `tolerance` gives the equation."""
        program = Program(formula)
        # Errors that are each within the tolerance must not add up, or be magnified, beyond it.
        errors = np.abs(program(self._points) - self._target) / self._scale
        if not np.median(np.nan_to_num(errors, nan=np.inf)) <= tolerance:
            return False
        exact = self._exact_constants(program, np.array(program.constants))
        return (
            exact is not None
            and self._largest_error(program, exact.astype(float)) <= tolerance
            and not _has_idle_step(program, self._surveys[0], exact)
            and not _has_cancelling_parts(program, _rows(self._points, np.arange(8)), exact)
        )

    def is_lenient_match(self, formula: sympy.Expr) -> bool:
        """SRBench's rule (La Cava et al., arXiv:2107.14351), as PhySO applies it.

        With constants rounded to two decimals, the formula and the equation differ by a constant
        term or a constant factor. Rounding drops a small extra term.
        """
        written = np.array(Program(formula).constants)
        is_small = np.abs(written) < _ROUNDING
        for start in [written, np.where(is_small, 0, written)][: 1 + int(is_small.any())]:
            for kind, undo in (("Mul", np.divide), ("Add", np.subtract)):
                program = Program(formula)
                with np.errstate(all="ignore"):
                    free = float(np.median(undo(self._target, program(self._points, start))))
                program.extend(kind, free)
                exact = self._exact_constants(program, np.append(start, free))
                if exact is not None and np.all(np.abs(start - exact[:-1]) <= _ROUNDING):
                    return True
        return False

    def _largest_error(self, program: Program, exact: Floats) -> float:
        """The constants' largest error. Redundant ones, as in a/(b x + c), may not share one."""
        with np.errstate(all="ignore"):
            errors = np.array(program.constants) / exact - 1
        # Such a constant has to vanish, so it stands in an extra term.
        if not np.all(np.abs(errors) < 0.5):
            return np.inf
        if not errors.any():
            return 0.0
        slopes = _slopes(program, self._points, exact, np.diag(exact), _DOUBLE)
        freedoms = null_space(np.nan_to_num(slopes / self._scale[:, None]), _DOUBLE.cutoff)
        choices = combinations(range(len(exact)), freedoms.shape[1])
        largest = [
            np.abs(errors - freedoms @ np.linalg.solve(freedoms[kept], errors[kept])).max()
            for kept in map(list, islice(choices, _MOST_CHOICES))
            if abs(np.linalg.det(freedoms[kept])) > 1e-6
        ]
        return float(min(largest, default=np.inf))

    def _exact_constants(self, program: Program, start: Floats) -> Values | None:
        """The nearest constants that make the program the equation, if there are any."""
        rows = np.flatnonzero(np.isfinite(program(self._points, start)))
        rows = rows[: len(start) + _SPARE_POINTS]
        if len(rows) < len(start) + _SPARE_POINTS:
            return None
        points, scale = _rows(self._points, rows), self._scale[rows]
        rough = self._adjusted(program, points, scale, start, np.diag(start), _DOUBLE)
        if rough is None:
            return None
        fine = _precise(points)
        exact = self._adjusted(program, fine, scale, precise(rough), np.diag(rough), _PRECISE)
        if exact is None and len(start):
            tied, directions = _tied(rough)
            exact = self._adjusted(program, fine, scale, precise(tied), directions, _PRECISE)
        if exact is None or _has_negligible_part(program, fine, exact):
            return None
        for survey in self._surveys:
            suspects = _precise(_rows(survey, self._suspect_rows(program, survey, exact)))
            target = self._truth(suspects)
            gaps = np.abs(program(suspects, exact) - target)
            if not np.all(gaps <= _IDENTICAL * (np.abs(target) + np.median(self._scale))):
                return None
        return exact

    def _adjusted(
        self,
        program: Program,
        points: Mapping[str, Values],
        scale: Floats,
        constants: Values,
        directions: Floats,
        stage: _Stage,
    ) -> Values | None:
        """Levenberg–Marquardt, damped by the residual, so that redundant constants stay put."""
        target, previous = self._truth(points), 1e3
        for _ in range(_ITERATIONS):
            with np.errstate(all="ignore"):
                residuals = ((program(points, constants) - target) / scale).astype(float)
                norm = float(np.linalg.norm(residuals))
            if norm < stage.goal:
                return constants
            if not (len(constants) and norm < 0.95 * previous):
                return None
            slopes = _slopes(program, points, constants, directions, stage)
            if not np.all(np.abs(slopes) < 1e30 * scale[:, None]):
                return None
            left, singular, right = np.linalg.svd(slopes / scale[:, None], full_matrices=False)
            gains = singular / (singular**2 + norm**2) * (singular > stage.cutoff * singular[0])
            constants = constants - (gains * (residuals @ left)) @ right @ directions
            previous = norm
        return None

    def _suspect_rows(
        self, program: Program, survey: Mapping[str, Floats], constants: Values
    ) -> list[int]:
        """Where the two differ most, and where an abs, min or max is likeliest to switch."""
        trace, target = program.trace(survey, constants), self._truth(survey)
        with np.errstate(all="ignore"):
            gaps = np.abs(trace[-1] - target) / (np.abs(target) + 1e-3 * np.median(self._scale))
            rows = list(np.argsort(gaps)[-_WORST_POINTS:])
            for switch in _switches(program, trace):
                rows += [np.argmin(switch), np.argmax(switch)]
        return rows


def _near_edges(rng: np.random.Generator) -> Floats:
    """Positions that crowd towards both ends of a range, and so into the corners of several."""
    margins = rng.uniform(1e-7, 1e-6, _SURVEY_POINTS)
    return rng.beta(0.1, 0.1, _SURVEY_POINTS).clip(margins, 1 - margins)


def _rows(points: Mapping[str, Floats], rows: Values | list[int]) -> dict[str, Floats]:
    return {name: column[rows] for name, column in points.items()}


def _precise(points: Mapping[str, Floats]) -> dict[str, Values]:
    return {name: precise(column) for name, column in points.items()}


def _slopes(
    program: Program,
    points: Mapping[str, Values],
    constants: Values,
    directions: Floats,
    stage: _Stage,
) -> Floats:
    """The derivative at each point along each direction in the space of the constants."""
    with np.errstate(all="ignore"):
        differences = [
            program(points, constants + change) - program(points, constants - change)
            for change in directions * stage.step
        ]
        return np.transpose(differences).astype(float) / (2 * stage.step)


def _tied(constants: Floats) -> tuple[Floats, Floats]:
    """Constants of nearly one size made equal, and the directions that keep them so.

    Free constants approach a double root, such as sin(a x) sin(b x) at a = b, too slowly.
    """
    sizes = np.abs(constants)
    leaders = np.isclose(sizes[:, None], sizes, rtol=_ALIKE, atol=0).argmax(axis=1)
    tied = np.sign(constants) * sizes[leaders]
    return tied, tied * (leaders == np.unique(leaders)[:, None])


def _switches(program: Program, trace: list[Values]) -> Iterator[Values]:
    for step in program.steps:
        arguments = [trace[index] for index in step.arguments]
        if step.kind in SWITCHES:
            yield arguments[0]
        elif step.kind in ("Min", "Max"):
            yield from (first - second for first, second in combinations(arguments, 2))


def _has_negligible_part(program: Program, points: Mapping[str, Values], constants: Values) -> bool:
    """Whether a part has no effect, like the term exp(-1000 x) or the factor tanh(1000 x)."""
    trace = [np.abs(values) for values in program.trace(points, constants)]
    for step in program.steps:
        arguments = [trace[index] for index in step.arguments]
        if step.kind in _SATURATED and np.all(arguments[0] > _SATURATED[step.kind]):
            return True
        if step.kind == "Pow" and np.any(arguments[1]) and np.all(arguments[1] <= _NEGLIGIBLE):
            return True
        if step.kind == "Add" or (step.is_function and step.kind != "log"):
            whole = sum(arguments) if step.kind == "Add" else 1
            if any(np.any(each > 0) and np.all(each <= _NEGLIGIBLE * whole) for each in arguments):
                return True
    return False


def _has_idle_step(program: Program, points: Mapping[str, Floats], constants: Values) -> bool:
    """Whether a step or a sign has one value throughout the ranges."""
    steps = [at for at, step in enumerate(program.steps) if step.kind in ("sign", "Heaviside")]
    trace = program.trace(points, constants) if steps else []
    return any(np.ptp(trace[at]) == 0 for at in steps)


def _has_cancelling_parts(program: Program, points: Mapping[str, Floats], exact: Values) -> bool:
    """Whether parts cancel once their constants are adjusted, as in (x + 1.001)/(x + 1.002)."""

    def is_flat(values: Values, size: Values) -> bool:
        return bool(np.max(values) - np.min(values) <= _IDENTICAL * np.max(size))

    def cancelling(constants: Values | None) -> set[tuple[int, int]]:
        trace = program.trace(_precise(points), constants)
        pairs = set()
        for step in program.steps:
            varying = [
                each for each in step.arguments if not is_flat(trace[each], abs(trace[each]))
            ]
            for first, second in combinations(varying if step.kind in ("Add", "Mul") else (), 2):
                a, b = trace[first], trace[second]
                if is_flat(a + b, abs(a)) if step.kind == "Add" else is_flat(a * b, abs(a * b)):
                    pairs.add((first, second))
        return pairs

    return bool(cancelling(exact) - cancelling(None))
