"""Quantities that a formula must not contain, under any name or spelling.

Taking `m_l1l2` out of the leaves alone would change little: `dot_l1_l2` is half its square, and
`et_l1l2**2 - pt_l1l2**2` rebuilds it. So whatever puts the events in nearly the same order, or in
the reverse one, counts as the same quantity, be it a leaf or a branch of a tree.
"""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase

import numpy as np
import scipy  # It loads each of its parts on first use, so a worker starts sooner.

from dcsr.formulas.trees import Leaf, Nodes, fold, unrolled
from dcsr.tables.arrays import Floats
from dcsr.tables.operators import Operator

# Two quantities are the same if the correlation of their ranks is at least this large in size.
SAME_ORDER = 0.98
_MOST_LISTED = 12


def matching(
    patterns: Sequence[str] | str, names: Sequence[str], verb: str = "forbid"
) -> list[str]:
    """The names that the patterns select. A pattern that selects none is an error."""
    found: list[str] = []
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        if not isinstance(pattern, str):
            raise ValueError(f"{verb} takes names or patterns such as 'm_*', not {pattern!r}")
        own = [pattern] if pattern in names else [n for n in names if fnmatchcase(n, pattern)]
        if not own:
            close = get_close_matches(pattern, names, 3)
            listed = ", ".join(names[:_MOST_LISTED]) + ", …" * (len(names) > _MOST_LISTED)
            advice = f"did you mean {' or '.join(close)}?" if close else f"they are {listed}"
            raise ValueError(
                f"cannot {verb} {pattern!r}, which matches none of the inputs and invariants "
                f"that formulas are built from; {advice}"
            )
        found += own
    return list(dict.fromkeys(found))


class Forbidden:
    """`quantities` has the values of each forbidden quantity on a few hundred events."""

    def __init__(self, quantities: Mapping[str, Floats]) -> None:
        self.names = list(quantities)
        self._ranks = _standard_ranks(list(quantities.values())) if quantities else None

    def found_in(self, nodes: Nodes, leaves: Mapping[Leaf, Floats]) -> str | None:
        """A forbidden quantity that some branch is, given the leaves' values on those events."""
        if self._ranks is None:
            return None
        nodes = unrolled(nodes)
        if named := [n.name for n in nodes if isinstance(n, Leaf) and n.name in self.names]:
            return named[0]
        branches: list[Floats] = []

        def kept(values: Floats) -> Floats:
            branches.extend([values] * np.ndim(values))
            return values

        def combine(operator: Operator, *arguments: Floats) -> Floats:
            return kept(operator.function(*arguments))

        with np.errstate(all="ignore"):
            fold(nodes, lambda n: kept(leaves[n]) if isinstance(n, Leaf) else n.value, combine)
        if not branches:
            return None
        likeness = abs(_standard_ranks(branches) @ self._ranks.T).max(axis=0)
        return self.names[likeness.argmax()] if likeness.max() >= SAME_ORDER else None


def _standard_ranks(rows: Sequence[Floats]) -> Floats:
    """Ranks with the mean 0 and the length 1, whose products are Spearman's correlations."""
    ranks = scipy.stats.rankdata(np.nan_to_num(rows), axis=1)
    ranks -= ranks.mean(axis=1, keepdims=True)
    return ranks / np.maximum(np.linalg.norm(ranks, axis=1, keepdims=True), 1e-300)
