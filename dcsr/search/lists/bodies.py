"""New sums, and changes to old ones.

Most useful sums are products: a weight for each object, times functions of its other fields. So
new ones are drawn in that form, and mutation and crossover can then take them anywhere.
"""

from collections.abc import Callable
from functools import reduce
from random import Random

from dcsr.formulas.algebra import is_non_negative
from dcsr.formulas.reductions import OBJECTS, OTHERS, PAIRS, Field, Indices, Reduction, within
from dcsr.formulas.summation.translation import is_parameter
from dcsr.formulas.trees import (
    Call,
    Constant,
    DimensionError,
    Leaf,
    Nodes,
    apply,
    arguments_at,
    branch_at,
    grafted,
)
from dcsr.objectives.base import has_factor
from dcsr.objectives.powers import is_free_power, power_of_number
from dcsr.search.grammar import Grammar, random_operator
from dcsr.search.lists.probe import Probe
from dcsr.search.lists.sums import Sums
from dcsr.search.variation import Variation
from dcsr.tables import operators as ops
from dcsr.tables.dimensions import DIMENSIONLESS

_KINDS = {"sum": 15, "mean": 1.5, "max": 2.5, "min": 1}
_INNER_KINDS = {"sum": 12, "mean": 1, "max": 3, "min": 4}
# A coarse grid makes sums recur, so that their values are shared. A fit refines the good ones.
_EXPONENTS = (0.25, 0.25, 0.5, 0.5, 0.75, 1.5, 1.5, 2, 2, 3, -0.5, -1)
_EXPONENT_STEPS = (-1, -0.5, -0.25, -0.25, 0.25, 0.25, 0.5, 1)
_MOST_NODES = 24
_TRIES = 12


class Bodies:
    """With `scales`, a constant in a body may have a unit."""

    def __init__(self, sums: Sums, probe: Probe, scales: bool, rng: Random) -> None:
        self.sums, self.lists, self.probe = sums, sums.lists, probe
        self.scales, self.rng = scales, rng
        self._variations: dict[tuple[str, bool], Variation] = {}

    def new(self, is_over_pairs: bool | None = None) -> Reduction | None:
        return self._valid(lambda: self._new(is_over_pairs))

    def mutant(self, reduction: Reduction, mate: Reduction) -> Reduction | None:
        """It may take a part of the `mate`, and may have another dimension."""
        child = self._valid(lambda: self._mutant(reduction, mate))
        return None if child is reduction else child

    def _valid(self, make: Callable[[], Reduction]) -> Reduction | None:
        for _ in range(_TRIES):
            try:
                found = self.lists.simplified(make())
            except DimensionError:
                continue
            if found and has_factor(found.body):
                # The tree around a sum has the factor already.
                found = found.with_body(found.body[2:])
            if found and isinstance(found.body[0], Constant):
                found = found.with_body([Constant(1.0)])
            is_sound = found and found.size <= _MOST_NODES and _needs_its_indices(found)
            if found and is_sound and self.lists.allows(found):
                return found
        return None

    def _new(self, is_over_pairs: bool | None) -> Reduction:
        rng = self.rng
        over = rng.choice(list(self.lists.lists))
        if is_over_pairs is None:
            is_over_pairs = rng.random() < 0.5
        if is_over_pairs and rng.random() < 0.45:
            return self._reduction(over, PAIRS, self._product(over, PAIRS))
        factors = [self._weight(over, "i")]
        if is_over_pairs:
            factors.append(self._inner(over))
        count = rng.choice((0, 0, 1) if is_over_pairs else (0, 1, 1, 1, 1, 2))
        factors += [self._factor(over, OBJECTS) for _ in range(count)]
        return self._reduction(over, OBJECTS, _product(factors))

    def _reduction(self, over: str, indices: Indices, body: Nodes) -> Reduction:
        kinds = _INNER_KINDS if indices == OTHERS else _KINDS
        kind = "sum" if self.lists.safe else self.rng.choices([*kinds], [*kinds.values()])[0]
        return self.lists.lists[over].reduction(kind, indices, body)

    def _inner(self, over: str) -> Nodes:
        inner: Nodes = [self._reduction(over, OTHERS, self._product(over, OTHERS))]
        is_raised = self.rng.random() < 0.6
        return self._raised(inner) if is_raised else self._shaped(inner, over, OBJECTS)

    def _product(self, over: str, indices: Indices) -> Nodes:
        """A body for `PAIRS` or `OTHERS`."""
        weights = self._pair_weight(over) if indices == PAIRS else self._weight(over, "j")
        count = self.rng.choice((1, 1, 1, 2))
        return _product([weights, *(self._factor(over, indices) for _ in range(count))])

    def _momentum(self, over: str, index: str) -> Nodes:
        objects = self.lists.lists[over]
        if "pt" not in objects.units:
            return []
        return [objects.field("z" if self.rng.random() < 0.75 else "pt", index)]

    def _weight(self, over: str, index: str) -> Nodes:
        momentum, choice = self._momentum(over, index), self.rng.random()
        if self.lists.safe or choice < 0.45 or not momentum:
            return momentum
        return self._raised(momentum) if choice < 0.8 else []

    def _pair_weight(self, over: str) -> Nodes:
        first, choice = self._momentum(over, "i"), self.rng.random()
        second = self._of_other(first)
        if self.lists.safe or choice < 0.35 or not first:
            return _product([first, second])
        if choice < 0.6:
            return self._raised(apply(ops.MUL, first, second))
        if choice < 0.7:
            return self._maybe_raised(apply(ops.MIN, first, second))
        return _product([self._weight(over, "i"), self._weight(over, "j")])

    def _of_other(self, nodes: Nodes) -> Nodes:
        """The same function of the object j, for one of the object i."""
        return [
            self.lists.lists[it.over].field(it.quantity, "j") if isinstance(it, Field) else it
            for it in nodes
        ]

    def _field(self, over: str, *indices: str) -> Nodes:
        """Distances are the likeliest, and an azimuth by itself means least."""
        fields = self.lists.fields(over, *indices)
        odds = {"dr": 6, "phi": 0.2, "deta": 0.7, "dphi": 0.7}
        return [*self.rng.choices(fields, [odds.get(each.quantity, 1) for each in fields])]

    def _factor(self, over: str, indices: Indices) -> Nodes:
        rng = self.rng
        if indices == OBJECTS:
            return self._shaped(self._field(over, "i"), over, indices)
        if self.lists.fields(over, "i", "j") and rng.random() < 0.8:
            return self._shaped(self._field(over, "i", "j"), over, indices)
        own = self._field(over, "i")
        operator = rng.choice((ops.MUL, ops.MUL, ops.SUB, ops.MIN, None))
        nodes = apply(operator, own, self._of_other(own)) if operator else self._of_other(own)
        return nodes if rng.random() < 0.5 else self._shaped(nodes, over, indices)

    def _maybe_raised(self, nodes: Nodes) -> Nodes:
        return nodes if self.rng.random() < 0.4 else self._raised(nodes)

    def _raised(self, nodes: Nodes) -> Nodes:
        if nodes[0].ret.powers or not self.lists.has_powers:
            return apply(self.rng.choice((ops.SQUARE, ops.SQUARE, ops.SQRT)), nodes)
        exponent = self.rng.choice(_EXPONENTS)
        if exponent % 1 == 0 and self.rng.random() < 0.5:
            # A whole power of what has a sign stays as it is in a fit, and this one does not.
            exponent += 0.25
        return apply(ops.power(exponent), nodes)

    def _shaped(self, nodes: Nodes, over: str, indices: Indices) -> Nodes:
        """A function of a branch: a power, a cut-off or a kernel on the scale of its values."""
        rng, choice = self.rng, self.rng.random()
        if choice < 0.2:
            return nodes
        if choice < 0.5:
            return self._raised(nodes)
        if choice < 0.6:
            functions = [it for it in self.lists.operators if it.arity == 1] or [ops.SQUARE]
            return apply(random_operator(functions, rng), nodes)
        if not is_non_negative(nodes, self.lists.non_negative) and rng.random() < 0.6:
            nodes = apply(ops.ABS, nodes)
        scale = self._scale(nodes, over, indices)
        ratio, choice = apply(ops.DIV, nodes, scale), rng.random()
        if choice < 0.25:
            argument = ratio if rng.random() < 0.6 else apply(ops.SQUARE, ratio)
            return apply(ops.EXP, apply(ops.NEG, argument))
        if choice < 0.4:
            return apply(ops.FUNCTIONS["tanh"], self._maybe_raised(ratio))
        if choice < 0.65:
            return self._maybe_raised(apply(rng.choice((ops.MIN, ops.MIN, ops.MAX)), nodes, scale))
        if choice < 0.8:
            return apply(ops.power(rng.choice((-0.5, -1, -1.5))), apply(ops.ADD, nodes, scale))
        if choice < 0.88:
            return apply(ops.LOG, apply(ops.ADD, nodes, scale))
        return self._maybe_raised(apply(ops.SUB, nodes, scale))

    def _scale(self, nodes: Nodes, over: str, indices: Indices) -> Nodes:
        """A number within the range of a branch, or a column of the event in its dimension."""
        dimension, rng = nodes[0].ret, self.rng
        leaves = [leaf for leaf in self.sums.outer_leaves if leaf.ret is dimension]
        has_number = self.scales or dimension is DIMENSIONLESS
        if leaves and (not has_number or rng.random() < 0.15):
            return [rng.choice(leaves)]
        if not has_number:
            raise DimensionError(f"no constant may be in {dimension}")
        size = apply(ops.ABS, nodes)
        mean = self.lists.lists[over].reduction("mean", PAIRS if "j" in indices else OBJECTS, size)
        value = self.probe.typical_sum(mean) * rng.lognormvariate(-0.3, 1)
        return [Constant(float(f"{value:.1g}"), dimension)]

    def _mutant(self, reduction: Reduction, mate: Reduction) -> Reduction:
        rng, body = self.rng, reduction.body
        over, indices = reduction.over, reduction.indices
        inner = [(site, it) for site, it in enumerate(body) if isinstance(it, Reduction)]
        if inner and rng.random() < 0.5:
            site, old = rng.choice(inner)
            return reduction.with_body(_replaced(body, site, [self._mutant(old, mate)]))
        site, choice = rng.randrange(len(body)), rng.random()
        branch = branch_at(body, site)
        if choice < 0.15:
            body = self._with_other_number(body)
        elif choice < 0.27:
            body = _replaced(body, site, self._raised(branch))
        elif choice < 0.37:
            body = _replaced(body, site, self._shaped(branch, over, indices))
        elif choice < 0.5:
            body = apply(ops.MUL, body, self._any_factor(over, indices))
        elif choice < 0.6:
            body = _replaced(body, site, self._any_factor(over, indices))
        elif choice < 0.7:
            body = _replaced(body, site, rng.choice([*arguments_at(body, site)] or [branch]))
        elif choice < 0.72:
            body = self._with_other_momenta(body, over)
        elif choice < 0.75:
            return self._reduction(over, indices, body)
        elif choice < 0.82:
            other = self._any_factor(over, indices) if rng.random() < 0.6 else None
            other = other or self._part_of(mate, over, indices)
            operator = rng.choice((ops.ADD, ops.SUB, ops.SUB, ops.MUL, ops.DIV, ops.MIN, ops.MAX))
            body = _replaced(body, site, apply(operator, *rng.sample([branch, other], 2)))
        elif choice < 0.87:
            body = _replaced(body, site, self._part_of(mate, over, indices))
        else:
            body = list(self._variation(over, indices).mutate(body)[0])
        return reduction.with_body(body)

    def _any_factor(self, over: str, indices: Indices) -> Nodes:
        rng, choice = self.rng, self.rng.random()
        if choice < 0.2:
            return self._maybe_raised(self._momentum(over, rng.choice(indices)) or [Constant(1.0)])
        if choice < 0.3:
            return self._inner(over) if indices == OBJECTS else self._factor(over, OBJECTS)
        if choice < 0.35 and self.sums.outer_leaves:
            return [rng.choice(self.sums.outer_leaves)]
        return self._factor(over, indices)

    def _part_of(self, mate: Reduction, over: str, indices: Indices) -> Nodes:
        """A branch of another sum, if its indices mean something here."""
        donor = self.rng.choice([it for it in within([mate]) if isinstance(it, Reduction)])
        if donor.over != over or (donor.indices == OBJECTS) != (indices == OBJECTS):
            return self._factor(over, indices)
        is_whole = self.rng.random() < 0.3
        return branch_at(donor.body, 0 if is_whole else self.rng.randrange(len(donor.body)))

    def _with_other_momenta(self, body: Nodes, over: str) -> Nodes:
        """With momenta for momentum fractions, and the reverse."""
        other, objects = {"z": "pt", "pt": "z"}, self.lists.lists[over]
        return _retyped(
            [
                objects.field(other[it.quantity], *it.indices)
                if isinstance(it, Field) and it.quantity in other and "pt" in objects.units
                else it
                for it in body
            ]
        )

    def _with_other_number(self, body: Nodes) -> Nodes:
        """With one exponent or constant changed."""
        sites = [site for site, node in enumerate(body) if is_parameter(node)]
        if not sites:
            return body
        site = self.rng.choice(sites)
        node = body[site]
        if isinstance(node, Constant):
            value = float(f"{node.value * self.rng.lognormvariate(0, 0.7):.1g}")
            return grafted(body, site, [Constant(value, node.ret)])
        exponent = round(4 * node.value) / 4 + self.rng.choice(_EXPONENT_STEPS)
        if is_free_power(node) and self.rng.random() < 0.2:
            exponent = round(node.value)
        return body[:site] + power_of_number(exponent) + body[site + 1 :]

    def _variation(self, over: str, indices: Indices) -> Variation:
        key = over, indices == OBJECTS
        if key not in self._variations:
            fields: list[Leaf] = [*self.lists.fields(over, "i")]
            if indices != OBJECTS:
                fields += self.lists.fields(over, "j") + 3 * self.lists.fields(over, "i", "j")
            grammar = Grammar(fields, self.lists.operators, None, self.scales)
            self._variations[key] = Variation(grammar, _MOST_NODES, self.rng)
        return self._variations[key]


def _product(factors: list[Nodes]) -> Nodes:
    present = [each for each in factors if each] or [[Constant(1.0)]]
    return reduce(lambda nodes, factor: apply(ops.MUL, nodes, factor), present)


def _replaced(nodes: Nodes, site: int, branch: Nodes) -> Nodes:
    """As `grafted`, for a branch that may have another dimension, which the nodes above follow."""
    return _retyped(grafted(nodes, site, branch))


def _retyped(nodes: Nodes) -> Nodes:
    stack: list[Nodes] = []
    for node in reversed(nodes):
        arguments = [stack.pop() for _ in range(node.arity)]
        if is_free_power(node) and arguments[0][0].ret.powers:
            raise DimensionError("a fitted exponent needs a pure number")
        stack.append(apply(node.token, *arguments) if isinstance(node, Call) else [node])
    return stack[0]


def _needs_its_indices(reduction: Reduction) -> bool:
    """Whether each loop over pairs reads its second object, and so is worth its cost."""
    for each in within([reduction]):
        if isinstance(each, Reduction) and each.indices != OBJECTS:
            read = {it for node in each.body if isinstance(node, Field) for it in node.indices}
            if not read >= set(each.indices):
                return False
    return True
