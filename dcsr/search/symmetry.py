"""Keeping every tree of a search unchanged under the exchange of declared objects.

A leaf that an exchange alters may stand only below an operator that runs over that exchange, so a
tree's form proves its symmetry. Variation knows nothing of this: `closed` supplies the operators
that a child lacks, above branches of any size.
"""

from collections.abc import Callable, Container, Iterable, Sequence
from itertools import pairwise
from random import Random
from typing import Any

import numpy as np

from dcsr.formulas.algebra import simplified
from dcsr.formulas.exchanges import (
    KINDS,
    Exchange,
    Groups,
    Image,
    Objects,
    check_groups,
    unrolled_size,
)
from dcsr.formulas.trees import (
    Constant,
    Leaf,
    Nodes,
    apply,
    branch_at,
    branch_end,
    call,
    columns_of,
    fold,
    grafted,
    unrolled,
)
from dcsr.tables import operators as ops
from dcsr.tables.arrays import Floats

# Nested exchanges multiply a tree's cost, which this bounds.
_MOST_UNROLLED = 3000
_COMMUTING = (ops.ADD, ops.MUL, ops.MIN, ops.MAX)


class Symmetry:
    """A set of groups is written as a mask, with one bit for each."""

    def __init__(self, objects: Objects, groups: Sequence[Sequence[str]]) -> None:
        for group in groups:
            if isinstance(group, str) or len(group) < 2 or not all(map(_is_text, group)):
                raise ValueError(
                    "symmetric takes pairs or larger groups of objects, such as [('l1', 'l2')], "
                    f"not {group!r}"
                )
        self.objects, self.groups = objects, _merged(groups)
        check_groups(self.groups)
        self.pairs = [pair for group in self.groups for pair in pairwise(group)]
        self._exchanges = {
            (kind, mask): objects.exchange(kind, self.groups_of(mask))
            for kind in KINDS
            for mask in range(1, 2 ** len(self.groups))
        }
        # Each operator of the search, with the groups that it runs over.
        self.masks: dict[Any, int] = {
            exchange: mask for (_, mask), exchange in self._exchanges.items()
        }
        self._altered: dict[Leaf, int] = {}

    def require_partners(self, columns: Sequence[Leaf], lists: Iterable[str]) -> None:
        """Refuse objects that have no columns, or not the same ones."""
        for pair in self.pairs:
            for name in lists:
                self.objects.refuse_own_list(name, pair)
            if self.objects.swapped(list(columns), pair) == list(columns):
                raise ValueError(
                    f"no inputs belong to both {pair[0]!r} and {pair[1]!r}, so they cannot swap"
                )

    def identify(self, leaves: Sequence[Leaf], values: Callable[[Leaf], Floats]) -> list[Leaf]:
        """Find each leaf's images among the leaves, and return the images that are none of them.

        Values decide, since a mass is the same whatever the order of the sums that define it.
        """
        known: dict[Leaf, Floats] = {}
        alike: dict[tuple[Any, ...], list[Leaf]] = {}

        def rivals(leaf: Leaf) -> list[Leaf]:
            return alike.setdefault((leaf.ret, frozenset(columns_of([leaf]))), [])

        def add(leaf: Leaf) -> None:
            known[leaf] = values(leaf)
            rivals(leaf).append(leaf)
            pool.append(leaf)

        pool: list[Leaf] = []
        for leaf in leaves:
            add(leaf)
        for leaf in pool:
            for pair in self.pairs:
                image = self.objects.image(leaf, pair)[-1]
                assert isinstance(image, Leaf)
                if image in known:
                    continue
                wanted = values(image)
                tolerance = 1e-6 * np.median(abs(wanted))
                matches = (
                    [other] if sign == 1 else apply(ops.NEG, [other])
                    for other in sorted(rivals(image), key=lambda other: other is not leaf)
                    for sign in (1, -1)
                    if np.allclose(sign * known[other], wanted, 1e-6, tolerance, equal_nan=True)
                )
                if image.definition and (match := next(matches, None)):
                    self.objects.images[leaf, pair] = list(match)
                else:
                    add(image)
        return pool[len(leaves) :]

    def orbit(self, leaf: Leaf) -> list[Leaf]:
        """The leaf and all its images."""
        nodes = unrolled(self.enclosed([leaf]))
        return list({node: None for node in nodes if isinstance(node, Leaf)})

    def altered(self, nodes: Nodes) -> int:
        """The groups under which the tree's form does not prove it unchanged."""
        return self._masks_at(nodes)[0]

    def holds(self, nodes: Nodes) -> bool:
        """Whether the tree is symmetric, and each of its exchanges has something to exchange."""
        masks = self._masks_at(nodes)
        idle = (self.masks.get(node.token, 0) & ~masks[site + 1] for site, node in enumerate(nodes))
        return not masks[0] and not any(idle)

    def enclosed(self, nodes: Nodes, kind: str = "max") -> Nodes:
        """The tree under an operator over all the groups that alter it, if any do."""
        mask = self.altered(nodes)
        return apply(self._exchanges[kind, mask], nodes) if mask else nodes

    def averaged(self, nodes: Nodes) -> Nodes:
        """The mean of a tree's images."""
        if (total := self.enclosed(nodes, "sum")) is nodes:
            return nodes
        orders = self._exchanges["sum", self.altered(nodes)].orders
        return apply(ops.MUL, [Constant(1 / orders)], total)

    def closed(self, nodes: Nodes, rng: Random, is_odd: Callable[[Nodes], bool]) -> Nodes | None:
        """A child with an exchange somewhere above each leaf that needs one, and no idle ones."""
        if any(isinstance(it, Leaf) and it.over and self._of_leaf(it) for it in nodes):
            return None
        while True:
            masks = self._masks_at(nodes)
            for site in reversed(range(len(nodes))):
                if (own := self.masks.get(nodes[site].token, 0)) & ~masks[site + 1]:
                    nodes = self._over(nodes, site, own & masks[site + 1])
                    break
            else:
                if not masks[0]:
                    return nodes if unrolled_size(nodes) <= _MOST_UNROLLED else None
                nodes = self._with_exchange(nodes, masks, rng, is_odd)

    def _with_exchange(
        self, nodes: Nodes, masks: list[int], rng: Random, is_odd: Callable[[Nodes], bool]
    ) -> Nodes:
        """With one more exchange, or a wider one, on the way from the root to an altered leaf."""
        path, mask = [0], masks[0]
        while arity := nodes[site := path[-1]].arity:
            sides = (site + 1, branch_end(nodes, site + 1))[:arity]
            path.append(rng.choice([side for side in sides if masks[side] & mask]))
            mask &= masks[path[-1]]
        present = [site for site in path if nodes[site].token in self.masks]
        if present and rng.random() < 0.75:
            site = present[-1]
            return self._over(nodes, site, self.masks[nodes[site].token] | masks[site])
        # A constant term or factor may as well stay outside.
        sites = [
            site
            for site in path
            if nodes[site].token not in (ops.ADD, ops.MUL)
            or not isinstance(nodes[site + 1], Constant)
        ]
        site = rng.choice(sites)
        branch = branch_at(nodes, site)
        mask = masks[site] & (rng.getrandbits(len(self.groups)) if rng.random() < 0.3 else -1)
        # The least of some odd terms is neither even nor odd.
        kind = "sum" if is_odd(branch) else rng.choice(list(KINDS))
        return grafted(nodes, site, apply(self._exchanges[kind, mask or masks[site]], branch))

    def mutated(self, parent: Nodes, operators: Container[ops.Operator], rng: Random) -> Nodes:
        """A child in which one exchange is of another kind, is gone, or has a doubled branch.

        The last joins a branch with one of its own images, which is how pairings are built.
        """
        sites = [
            site
            for site, node in enumerate(parent)
            if (node.definition[0] if isinstance(node, Leaf) and node.definition else node).token
            in self.masks
        ]
        if not sites:
            return parent
        site = rng.choice(sites)
        nodes = grafted(parent, site, getattr(parent[site], "definition", branch_at(parent, site)))
        mask, choice = self.masks[nodes[site].token], rng.random()
        if choice < 0.15:
            return self._over(nodes, site, 0)
        if choice < 0.6:
            nodes = self._over(nodes, site, mask, rng.choice(list(KINDS)))
        joining = [each for each in (*KINDS.values(), ops.SUB) if each in operators]
        if choice < 0.3 or not joining:
            return nodes
        masks = self._masks_at(nodes)
        site = rng.choice(
            [it for it in range(site + 1, branch_end(nodes, site)) if masks[it]] or [0]
        )
        branch, *images = map(list, self._exchanges["sum", mask].terms(branch_at(nodes, site)))
        image = rng.choice(images or [branch])
        if any(isinstance(node, Image) for node in image):
            return nodes
        return grafted(nodes, site, apply(rng.choice(joining), branch, image))

    def spelled(self, nodes: Nodes) -> Nodes:
        """With `a + b` for `sum(a for a <-> b)`, which reads better for one leaf and its image."""
        for site in reversed(range(len(nodes) - 1)):
            exchange, body = nodes[site].token, nodes[site + 1]
            if isinstance(exchange, Exchange) and exchange.orders == 2 and isinstance(body, Leaf):
                both = exchange.unrolled([body])
                if len(both) == 3 and not isinstance(both[-1], Image):
                    nodes = grafted(nodes, site, both)
        return nodes

    def shortened(self, nodes: Nodes, non_negative: Container[Leaf]) -> Nodes:
        """An equal tree, whose exchanges leave out the groups that only repeat their terms.

        Exchanging the leptons of `max(m_l1b1, m_l2b2)` gives what exchanging the b jets gives.
        """
        for site in reversed(range(len(nodes))):
            for bit in (1 << index for index in range(len(self.groups))):
                exchange: Any = nodes[site].token
                if not self.masks.get(exchange, 0) & bit:
                    continue
                fewer = self._exchanges.get((exchange.kind, self.masks[exchange] & ~bit))
                body = branch_at(nodes, site + 1)
                if _forms(exchange, body) != _forms(fewer, body):
                    continue
                branch = apply(fewer, body) if fewer else body
                if exchange.kind != "sum":
                    nodes = grafted(nodes, site, branch)
                    continue
                factor: Nodes = [Constant(exchange.orders / (fewer.orders if fewer else 1))]
                whole = grafted(nodes, site, apply(ops.MUL, factor, branch))
                if (merged := simplified(whole, non_negative)) and len(merged) <= len(nodes):
                    return self.shortened(merged, non_negative)
        return nodes

    def _over(self, nodes: Nodes, site: int, mask: int, kind: str | None = None) -> Nodes:
        """With the exchange at this site running over other groups, or gone if there are none."""
        present = nodes[site].token
        assert isinstance(present, Exchange)
        exchange = self._exchanges.get((kind or present.kind, mask))
        head: Nodes = [call(exchange, nodes[site].ret)] if exchange else []
        return nodes[:site] + head + nodes[site + 1 :]

    def _masks_at(self, nodes: Nodes) -> list[int]:
        """`altered` for the branch at each site, and then a 0."""
        masks = [0]
        stack: list[int] = []
        for node in reversed(nodes):
            mask = self._of_leaf(node) if isinstance(node, Leaf) else 0
            for _ in range(node.arity):
                mask |= stack.pop() & ~self.masks.get(node.token, 0)
            stack.append(mask)
            masks.append(mask)
        return masks[::-1]

    def _of_leaf(self, leaf: Leaf) -> int:
        if leaf.over:
            # The search makes new sums all the time, so they are not remembered.
            return _union(self._of_leaf(it) for it in leaf.sources if isinstance(it, Leaf))
        if leaf not in self._altered:
            self._altered[leaf] = _union(
                1 << index
                for index, group in enumerate(self.groups)
                if any(self.objects.image(leaf, pair) != [leaf] for pair in pairwise(group))
            )
        return self._altered[leaf]

    def note_unchanged(self, leaf: Leaf) -> None:
        self.objects.images |= {(leaf, pair): [leaf] for pair in self.pairs}

    def groups_of(self, mask: int) -> Groups:
        return tuple(group for index, group in enumerate(self.groups) if mask >> index & 1)


def _is_text(name: object) -> bool:
    return isinstance(name, str) and bool(name)


def _union(masks: Iterable[int]) -> int:
    total = 0
    for mask in masks:
        total |= mask
    return total


def _merged(groups: Sequence[Sequence[str]]) -> Groups:
    """Groups that share an object are one group, since their swaps give all its orders."""
    merged: list[tuple[str, ...]] = []
    for group in map(tuple, groups):
        for other in [each for each in merged if {*each} & {*group}]:
            merged.remove(other)
            group = tuple(dict.fromkeys((*other, *group)))
        merged.append(group)
    return tuple(merged)


def _forms(exchange: Exchange | None, body: Nodes) -> set[Any]:
    """An exchange's terms, in a form that does not depend on the order of commuting arguments."""

    def combine(operator: ops.Operator, *arguments: Any) -> Any:
        if operator not in _COMMUTING:
            return operator, arguments
        parts = [part for it in arguments for part in (it[1] if it[0] is operator else [it])]
        return operator, tuple(sorted(parts, key=repr))

    body = unrolled(body)
    terms = map(list, exchange.terms(body)) if exchange else [body]
    return {
        fold(simplified(term, ()) or term, lambda node: (node.name, node.value), combine)
        for term in terms
    }
