"""Trees and generators as plain data, which means the same in any process and survives JSON."""

from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from functools import lru_cache
from random import Random
from typing import Any
from zlib import crc32

from dcsr.formulas.reductions import Field, ObjectList, Reduction
from dcsr.formulas.trees import (
    FITTED,
    Call,
    Constant,
    Leaf,
    Node,
    Nodes,
    Tree,
    call,
    restored_constant,
)
from dcsr.search.vectors import former_name
from dcsr.tables import operators as ops
from dcsr.tables.dimensions import DIMENSIONLESS, Dimension

State = dict[str, Any]


class Codec:
    """A tree is the list of its nodes, in prefix order.

    An operator is its name, a power "^3/2" and a leaf "$name". A fitted pure number stands for
    itself, and any other constant is [value, token, base unit, exponent, base unit, ...].
    A reduction over one of the `lists`, and a field in its body, are objects with named parts.
    """

    def __init__(
        self,
        leaves: Iterable[Leaf],
        operators: Iterable[ops.Operator],
        lists: Mapping[str, ObjectList] | None = None,
    ) -> None:
        self._lists = lists or {}
        self._leaves = {_word(leaf): leaf for leaf in leaves}
        for leaf in list(self._leaves.values()):
            if leaf.definition and (former := former_name(leaf.name)):
                # The underscore was added where a column had the name.
                self._leaves.setdefault(f"${former}", leaf)
                self._leaves.setdefault(f"${former}_", leaf)
        self._operators = ops.BUILT_IN | {operator.name: operator for operator in operators}

    def encode(self, nodes: Nodes) -> list[Any]:
        return [_number(node) if isinstance(node, Constant) else self._part(node) for node in nodes]

    def _part(self, node: Call | Leaf) -> Any:
        if not isinstance(node, Field | Reduction):
            return _word(node)
        place = {"over": node.over, "indices": "".join(node.indices)}
        if isinstance(node, Field):
            return place | {"field": node.quantity}
        return place | {"kind": node.kind, "body": self.encode(node.body)}

    def _of_list(self, word: Mapping[str, Any]) -> Leaf:
        objects, indices = self._lists[word["over"]], tuple(word["indices"])
        if "field" in word:
            return objects.field(word["field"], *indices)
        return objects.reduction(word["kind"], indices, self.decode(word["body"]))

    def decode(self, words: Sequence[Any]) -> Nodes:
        """Raises `KeyError` for a leaf or an operator that this search does not have."""
        nodes: Nodes = []
        dimensions: list[Dimension] = []
        node: Node
        for word in reversed(words):
            if isinstance(word, list):
                node = restored_constant(word[0], decode_dimension(*word[2:]), word[1])
            elif isinstance(word, dict):
                node = self._of_list(word)
            elif not isinstance(word, str):
                node = Constant(word)
            elif word[0] == "$":
                node = self._leaves[word]
            else:
                operator = _power(word) if word[0] == "^" else self._operators[word]
                node = call(operator, *[dimensions.pop() for _ in range(operator.arity)])
            nodes.append(node)
            dimensions.append(node.ret)
        return nodes[::-1]

    def encode_scored(self, trees: Iterable[Tree]) -> list[Any]:
        """[loss, nodes] for each tree."""
        return [[tree.loss, self.encode(tree)] for tree in trees]

    def decode_scored(self, pairs: Iterable[Any]) -> list[Tree]:
        trees = []
        for loss, words in pairs:
            trees.append(Tree(self.decode(words)))
            trees[-1].loss = loss
        return trees


def shape_of(nodes: Nodes) -> int:
    """A number for a tree without its constants' values. Unlike `hash`, no process changes it."""
    words = [node.token if isinstance(node, Constant) else _word(node) for node in nodes]
    return crc32(" ".join(words).encode())


def encode_dimension(dimension: Dimension) -> list[str]:
    return [text for base, power in dimension.powers for text in (base, str(power))]


def encode_rng(rng: Random) -> list[Any]:
    version, words, spare = rng.getstate()
    return [version, list(words), spare]


def restore_rng(rng: Random, state: Sequence[Any]) -> None:
    version, words, spare = state
    rng.setstate((version, tuple(words), spare))


def _word(node: Call | Leaf) -> str:
    if isinstance(node, Leaf):
        return f"${node.name}"
    return f"^{node.token.exponent}" if node.name == "pow" else node.name


def _number(node: Constant) -> Any:
    if node.token is FITTED and node.ret is DIMENSIONLESS:
        return node.value
    return [node.value, node.token, *encode_dimension(node.ret)]


@lru_cache(maxsize=1024)
def decode_dimension(*words: str) -> Dimension:
    return Dimension(zip(words[::2], map(Fraction, words[1::2]), strict=True))


@lru_cache(maxsize=1024)
def _power(word: str) -> ops.Operator:
    return ops.power(Fraction(word[1:]))
