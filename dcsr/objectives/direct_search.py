"""Fitting constants under a loss that has no slope for each event."""

from collections.abc import Sequence

import numpy as np

from dcsr.formulas.trees import Nodes, Tree
from dcsr.kernels.layout import FITTED, Goal, Programs
from dcsr.objectives.scoring import Scorer, decoded
from dcsr.tables.arrays import Floats

# For each constant, and for each iteration that a fit with slopes would get.
_EVALUATIONS = 4
_FIRST_STEP, _LAST_STEP = 0.1, 1e-4


class DirectSearchScorer(Scorer):
    """The built-in loss proposes constants, and Nelder–Mead improves those of promising trees."""

    fits_roughly = True

    @property
    def fitting_goal(self) -> Goal:
        return self.built_in_goal

    def run(
        self,
        programs: Programs,
        iterations: int = 0,
        window: range | None = None,
        tolerance: float = 1e-4,
        climbs: int = 0,
        bars: Floats | None = None,
    ) -> Floats:
        """Each tree keeps its own constants or takes the proposed ones, whichever are better."""
        if not (iterations and self.fits_constants):
            return self._run(self.goal, programs, 0, window)
        proposed = programs._replace(values=programs.values.copy())
        self._run(self.built_in_goal, proposed, iterations, window, tolerance)
        # An iteration moves nothing here, but makes the kernels charge for poles.
        own, new = (self._run(self.goal, each, 1, window) for each in (programs, proposed))
        is_taken = np.repeat(new < own, np.diff(programs.starts))
        programs.values[is_taken] = proposed.values[is_taken]
        return np.minimum(own, new)

    def losses(self, population: Sequence[Nodes]) -> Floats:
        return self.run(self.encode(population))

    def fitted(
        self,
        population: Sequence[Nodes],
        iterations: int,
        tolerance: float = 1e-4,
        bars: Floats | None = None,
    ) -> list[Tree]:
        trees = super().fitted(population, iterations, tolerance)
        if not (iterations and self.fits_constants):
            return trees
        return [self._improved(tree, iterations) for tree in trees]

    def _improved(self, tree: Tree, iterations: int) -> Tree:
        # Imported here, so that a search's workers start sooner.
        from scipy.optimize import minimize

        programs = self.encode([tree])
        free = np.flatnonzero(programs.codes == FITTED)
        if not len(free) or tree.loss == np.inf:
            return tree
        start = programs.values[free]
        size = np.where(start == 0, 1, start)

        def loss(steps: Floats, iterations: int = 0) -> float:
            programs.values[free] = start + size * steps
            return float(self._run(self.goal, programs, iterations)[0])

        options = {
            "initial_simplex": _FIRST_STEP * np.eye(len(free) + 1, len(free), -1),
            "maxfev": _EVALUATIONS * iterations * len(free),
            "xatol": _LAST_STEP,
            "fatol": np.inf,
        }
        with np.errstate(invalid="ignore"):
            best = minimize(loss, np.zeros(len(free)), method="Nelder-Mead", options=options).x
        reached = loss(best, 1)
        return decoded([tree], programs, 0, reached) if reached < tree.loss else tree
