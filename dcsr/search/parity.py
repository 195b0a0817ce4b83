"""Keeping every tree of a search even or odd under the mirror φ → −φ.

That mirror contains the beam, and reverses each p_y. It is the reflection of space followed by the
rotation that puts both beams back, so rapidities keep their sign.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from math import pi, prod
from operator import ne
from random import Random
from typing import Any

from dcsr.formulas.exchanges import Exchange
from dcsr.formulas.reductions import Field, Reduction
from dcsr.formulas.trees import Call, Constant, Leaf, Nodes, apply, arguments_at, fold, unrolled
from dcsr.search.grammar import Grammar
from dcsr.search.vectors import Vectors, sibling_columns
from dcsr.tables import operators as ops
from dcsr.tables.arrays import Floats
from dcsr.tables.lists import Lists
from dcsr.tables.patterns import matches
from dcsr.tables.units import ANGLES, conversion
from dcsr.tables.wording import Argument, ParameterError

EVEN, ODD, MIXED = 1, -1, 0
PARITIES = {"even": EVEN, "odd": ODD}
# The fields of a list, and the columns beside a vector, whose meaning gives their parity.
_KNOWN = dict.fromkeys(("px", "pz", "eta", "rapidity", "charge"), EVEN) | {"py": ODD, "phi": ODD}
_ATAN2, _DELTA_PHI, _HYPOT = map(ops.built_in, ("atan2", "deltaphi", "hypot"))


def mirror_of(
    parity: str | None,
    declared: Mapping[str, str],
    columns: Mapping[str, Any],
    units: Mapping[str, str | None],
    vectors: Vectors,
    lists: Iterable[str],
) -> "Mirror | None":
    """The mirror that a search's `parity` asks for. If a column's parity is in doubt, this asks."""
    if parity is None:
        if declared:
            raise ParameterError(Argument("input_parity"), " needs ", Argument("parity"))
        return None
    if parity not in tuple(PARITIES):
        raise ParameterError(Argument("parity"), f" is 'even' or 'odd', not {parity!r}")
    if not isinstance(declared, Mapping):
        example = Argument("input_parity", {"dphi": "odd"})
        raise ParameterError("give each input its parity, as in ", example)
    known = {f"{name}_{field}": own for name in lists for field, own in _KNOWN.items()}
    for field, own in _KNOWN.items():
        known |= dict.fromkeys(sibling_columns(vectors, columns, field), own)
    for components in vectors.values():
        known |= {it: ODD if axis == 1 else EVEN for axis, it in enumerate(components)}
    # A wildcard is for the columns in doubt, and a full name has the last word.
    found: dict[str, int] = {}
    for pattern, word in sorted(declared.items(), key=lambda it: (it[0] in columns, len(it[0]))):
        names = [name for name in columns if matches(name, pattern)]
        if word not in tuple(PARITIES) or not names:
            problem = f"gives {pattern!r} the parity {word!r}, and not 'even' or 'odd'"
            problem = problem if names else f"names {pattern!r}, which matches no input"
            raise ParameterError(Argument("input_parity"), f" {problem}")
        found |= {it: PARITIES[word] for it in names if it == pattern or it not in known}
    found = known | found
    if doubtful := [
        it for it in columns if it not in found and _may_be_odd(columns[it], units[it])
    ]:
        more = f" and {len(doubtful) - 5} more" * (len(doubtful) > 5)
        raise ParameterError(
            f"the mirror φ → −φ may or may not reverse {', '.join(doubtful[:5])}{more}; state ",
            Argument("input_parity", {doubtful[0]: "odd"}),
            " for what changes sign, as a signed Δφ does, and 'even' for what stays, as η does",
        )
    return Mirror(PARITIES[parity], {name: found.get(name, EVEN) for name in columns})


def _may_be_odd(values: Floats | Lists, unit: str | None) -> bool:
    """What is never negative cannot change sign, unless it is an azimuth from 0 to 2π."""
    flat = values.values if isinstance(values, Lists) else values
    is_azimuth = unit in ANGLES and (flat * conversion("angle", unit, "rad") > 1.01 * pi).any()
    return bool(is_azimuth or (flat < 0).any())


class Mirror:
    """`wanted` is the parity of the formulas, and `columns` has that of each input."""

    def __init__(self, wanted: int, columns: Mapping[str, int]) -> None:
        self.wanted, self.columns = wanted, columns
        self._known: dict[Leaf, int] = {}

    def parity(self, nodes: Nodes) -> int:
        """`EVEN` or `ODD` if the tree's form proves that, and otherwise `MIXED`."""
        return fold(nodes, self._of_terminal, _combined)

    def require_odd(self, leaves: Sequence[Leaf], lists: Mapping[str, Sequence[str]]) -> None:
        fields = (f"{name}_{field}" for name in lists for field in lists[name])
        if not self._leaves(leaves, ODD) and ODD not in map(self.columns.get, fields):
            raise ParameterError(
                "no formula can be odd, since the mirror φ → −φ reverses none of the inputs; "
                "declare two objects or more in ",
                Argument("vectors"),
                ", or a signed column as in ",
                Argument("input_parity", {"dphi": "odd"}),
            )

    def _of_terminal(self, node: Leaf | Constant) -> int:
        if isinstance(node, Constant):
            return EVEN
        if isinstance(node, Field):
            if node.is_derived:
                return ODD if node.quantity == "dphi" else EVEN
            return self.columns[node.columns[node.quantity].name]
        if isinstance(node, Reduction):
            parity = self.parity(node.body)
            return parity if parity == EVEN or node.kind in ("sum", "mean") else MIXED
        if node not in self._known:
            self._known[node] = (
                self.parity(unrolled(node.definition))
                if node.definition
                else self.columns[node.name]
            )
        return self._known[node]

    def repaired(self, nodes: Nodes, wanted: int, grammar: Grammar, rng: Random) -> Nodes | None:
        """A child with few changes that give it this parity, or None if none were found."""
        if self.parity(nodes) == wanted:
            return nodes
        if not isinstance(nodes[0], Call):
            return self._replaced(nodes, wanted, grammar, rng)
        operator, branches = nodes[0].token, list(arguments_at(nodes, 0))
        varying = [it for it, branch in enumerate(branches) if not isinstance(branch[0], Constant)]
        if operator in (ops.ADD, ops.SUB) and wanted == ODD and len(varying) == 1:
            return self.repaired(branches[varying[0]], ODD, grammar, rng)
        # Of the parities of the arguments that would serve, those that need the fewest changes.
        present = [self.parity(branch) for branch in branches]
        options = [
            option
            for option in product((EVEN, ODD), repeat=len(branches))
            if _combined(operator, *option) == wanted
            and all(it in varying or option[it] == EVEN for it in range(len(branches)))
        ]
        if not options:
            even = self.repaired(nodes, EVEN, grammar, rng) if wanted == ODD else None
            return even and self._times_odd(even, grammar, rng)
        rng.shuffle(options)
        option = min(options, key=lambda option: sum(map(ne, option, present)))
        changed = []
        for branch, parity in zip(branches, option, strict=True):
            if not (new := self.repaired(branch, parity, grammar, rng)):
                return None
            changed.append(new)
        return apply(operator, *changed)

    def _replaced(self, nodes: Nodes, wanted: int, grammar: Grammar, rng: Random) -> Nodes | None:
        """A terminal of the wrong parity gets a factor or `abs`, or gives way to another leaf."""
        others = self._leaves(grammar.leaves_by_dimension.get(nodes[0].ret, ()), wanted)
        if self.parity(nodes) == MIXED or (others and rng.random() < 0.5):
            return [rng.choice(others)] if others else None
        if wanted == EVEN and grammar.has(ops.ABS) and rng.random() < 0.6:
            return apply(ops.ABS, nodes)
        return self._times_odd(nodes, grammar, rng)

    def _times_odd(self, nodes: Nodes, grammar: Grammar, rng: Random) -> Nodes | None:
        """Times an odd leaf, and whatever takes that leaf's unit out again."""
        odd = self._leaves((*grammar.leaves, *grammar.rare), ODD)
        if not odd or not grammar.has(ops.MUL):
            return None
        factor: Nodes = [rng.choice(odd)]
        if (dimension := factor[0].ret).powers:
            if grammar.scales:
                factor = apply(ops.MUL, [Constant(1.0, dimension**-1)], factor)
            else:
                unit = grammar.grow(dimension, 3, rng, monomial=True)
                if not unit or self.parity(unit) != EVEN or not grammar.has(ops.DIV):
                    return None
                factor = apply(ops.DIV, factor, unit)
        return apply(ops.MUL, factor, nodes)

    def _leaves(self, leaves: Sequence[Leaf], parity: int) -> list[Leaf]:
        return [leaf for leaf in leaves if self._of_terminal(leaf) == parity]


def _combined(operator: ops.Operator, *parities: int) -> int:
    """The parity of an operator's value, given those of its arguments."""
    if MIXED in parities or ODD not in parities:
        return MIXED if MIXED in parities else EVEN
    if operator in (ops.MUL, ops.DIV, ops.NEG):
        return prod(parities)
    if operator in (ops.ADD, ops.SUB, _DELTA_PHI):
        return MIXED if EVEN in parities else ODD
    if operator is _HYPOT:
        return EVEN
    if operator is _ATAN2:
        return ODD if parities[1] == EVEN else MIXED
    if isinstance(operator, Exchange):
        return ODD if operator.kind == "sum" else MIXED
    if operator.exponent is not None and operator.exponent.denominator == 1:
        return ODD if operator.exponent % 2 else EVEN
    return operator.parity or MIXED
