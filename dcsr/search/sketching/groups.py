"""Buckingham's theorem: a formula is one monomial times a function of dimensionless groups."""

from collections.abc import Iterable, Mapping
from itertools import accumulate, combinations, product
from math import exp
from random import Random

import numpy as np

from dcsr.formulas.trees import Leaf
from dcsr.tables.arrays import Floats
from dcsr.tables.dimensions import Dimension

Exponents = tuple[float, ...]
# Fitting a monomial costs the square of this.
MOST_GROUPS = 10
_LISTED_MONOMIALS = 600


class Groups:
    """Some positive leaves serve as units, and each other leaf, in those units, is a group.

    A row of `powers` holds a group's exponents of the `positive` leaves. `signed` leaves have
    no logarithm, so they stay apart, each with the exponents that make it a pure number.
    `scale` has the target's dimension, and is None if the positive leaves cannot form that.
    With `scales`, constants take up all units, so every leaf is a group of its own.
    """

    def __init__(
        self, columns: Iterable[tuple[Leaf, Floats]], target: Dimension, scales: bool = False
    ) -> None:
        leaves, centres, is_constant = [], {}, {}
        for leaf, values in columns:
            leaves.append(leaf)
            if values.min() > 0:
                centres[leaf], is_constant[leaf] = np.log(values).mean(), np.ptp(values) == 0
        self.leaves, positive = leaves, list(centres)
        # With constants as the first units, a group varies unless it is made of constants alone.
        self.positive = sorted(positive, key=lambda x: (not is_constant[x], len(x.ret.powers)))
        self._bases = sorted({b for d in (target, *(x.ret for x in leaves)) for b, _ in d.powers})
        self._bases *= not scales
        self._units: list[int] = []
        varying: list[Floats] = []
        constant: list[Floats] = []
        for index, leaf in enumerate(self.positive):
            if (exponents := self._in_units(leaf.ret**-1)) is None:
                self._units.append(index)
            else:
                exponents[index] = 1
                (constant if is_constant[leaf] else varying).append(exponents)
        self.powers = np.reshape(varying, (len(varying), len(positive)))
        self.own_leaves = [int(np.flatnonzero(row)[-1]) for row in varying]
        self.constant_powers = np.reshape(constant, (len(constant), len(positive)))
        self.scale = self._in_units(target)
        self.signed = [
            (leaf, exponents)
            for leaf in leaves
            if leaf not in centres and (exponents := self._in_units(leaf.ret**-1)) is not None
        ]
        self.centres = np.array([centres[leaf] for leaf in self.positive])
        self.zero: Exponents = (0.0,) * len(varying)

    @property
    def is_usable(self) -> bool:
        return self.scale is not None and len(self.zero) <= MOST_GROUPS

    def columns(self, values: Mapping[Leaf, Floats]) -> list[Floats]:
        """The scale, the signed groups, and the others' logarithms, all about their centres."""
        length = len(next(iter(values.values())))
        logs = np.reshape([np.log(values[leaf]) for leaf in self.positive], (-1, length))
        logs -= self.centres[:, None]
        signed = [values[leaf] * np.exp(exponents @ logs) for leaf, exponents in self.signed]
        return [np.exp(self.scale @ logs), *signed, *(self.powers @ logs)]

    def _in_units(self, dimension: Dimension) -> Floats | None:
        wanted, *units = (
            [float(dict(each.powers).get(base, 0)) for base in self._bases]
            for each in (dimension, *(self.positive[index].ret for index in self._units))
        )
        matrix = np.reshape(units, (len(units), len(wanted))).T
        exponents = np.zeros(len(self.positive))
        exponents[self._units] = np.linalg.lstsq(matrix, np.array(wanted))[0].round(12)
        return exponents if np.allclose(matrix @ exponents[self._units], wanted) else None


class SimpleMonomials:
    """Products of groups, drawn the more often the fewer leaves they take to write."""

    def __init__(self, groups: Groups) -> None:
        count = len(groups.zero)
        rows = [np.zeros((0 if count else 1, count))]
        for used in range(1, min(count, 3) + 1):
            powers = np.array(list(product((1.0, -1.0, 2.0, -2.0), repeat=used)))
            rows += [powers @ np.eye(count)[list(it)] for it in combinations(range(count), used)]
        # Adding 0 turns the products' negative zeros into plain ones.
        exponents = np.concatenate(rows) + 0.0
        costs = writing_cost(exponents @ groups.powers).sum(axis=1)
        order = np.argsort(costs, kind="stable")[:_LISTED_MONOMIALS]
        ranks = np.searchsorted(costs[order], costs[order], side="right")
        self.listed: Floats = exponents[order]
        values = np.exp((self.listed @ groups.powers @ groups.centres).clip(-50, 50))
        self._choices = list(zip(map(tuple, self.listed.tolist()), values.tolist(), strict=True))
        self._weights = list(accumulate((1 / ranks).tolist()))
        self._groups = groups

    def draw(self, rng: Random) -> tuple[Exponents, float]:
        """Exponents of the groups, and the monomial's value at the centre of the events."""
        return rng.choices(self._choices, cum_weights=self._weights)[0]

    def exchange(self, exponents: Exponents, rng: Random) -> tuple[Exponents, float] | None:
        """A ratio b/a of like leaves, where a is in this monomial: it leads from a·x to b·x."""
        groups = self._groups
        powers = (np.array(exponents) @ groups.powers).tolist()
        pairs = [
            (a, b)
            for a, power in enumerate(powers)
            if power > 0.7
            for b, leaf in enumerate(groups.positive)
            if a != b and leaf.ret is groups.positive[a].ret
        ]
        if not pairs:
            return None
        a, b = rng.choice(pairs)
        ratio = tuple([float(own == b) - (own == a) for own in groups.own_leaves])
        return ratio, exp(groups.centres[b] - groups.centres[a])


def writing_cost(exponents: Floats) -> Floats:
    """About how many nodes a leaf with each exponent adds to a product."""
    sizes = abs(exponents).round(6)
    return 2.0 * (sizes > 0) + (sizes > 1) + 1.5 * (sizes % 1 > 0) + 0.1 * sizes
