"""A search within a template: a grammar for each function, and the formula that they add up to."""

from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass
from itertools import chain, combinations, product
from random import Random
from typing import Any

import numpy as np

from dcsr.formulas.algebra import is_non_negative, simplified
from dcsr.formulas.categories import Levels
from dcsr.formulas.rewriting import with_fixed_powers
from dcsr.formulas.trees import (
    FIXED,
    PI,
    Call,
    Constant,
    Leaf,
    Nodes,
    apply,
    arguments_at,
    branch_at,
    grafted,
    substituted,
)
from dcsr.objectives.base import BoundObjective
from dcsr.objectives.classification import Classification
from dcsr.objectives.regression import Regression
from dcsr.objectives.scoring import LossData, Scorer
from dcsr.search.grammar import Grammar, ScaleNeededError
from dcsr.search.problem import Problem
from dcsr.search.subsampling import Subsample
from dcsr.search.templates.reading import Parameter, TemplateOptions, Unknown, read_template
from dcsr.search.templates.template import Parts, Template
from dcsr.search.tuning import Tuning
from dcsr.search.vocabulary import Vocabulary
from dcsr.tables import operators as ops
from dcsr.tables.arrays import Floats
from dcsr.tables.dimensions import DIMENSIONLESS, Dimension
from dcsr.tables.syntax import quoted
from dcsr.tables.wording import Argument, ParameterError

# A parameter is a measurement, so it is never rounded to a simple number, and keeps these digits.
_DIGITS = 8
# Without a template, a formula may use so many constants for each category.
_DEFAULT_PARAMETERS = 3
_COMPARED_EVENTS = 256
_GUARDED = (ops.SQRT, ops.LOG, ops.POWER)


@dataclass(frozen=True)
class Function:
    """`columns` is the grammar of the arguments that no fitted part changes, if there is one.

    `passed` has each argument that is a parameter and nothing else, with that parameter's number.
    """

    grammar: Grammar
    columns: Grammar | None
    passed: dict[Leaf, int]
    non_negative: set[Leaf]


class TemplateProblem(Problem):
    """Its trees are those of `template` during the search, and those of `working` after it.

    A discriminant is the template itself, as log-odds, with no slope or offset beside it.
    """

    keeps_form = True
    groups = None

    def __init__(
        self,
        options: TemplateOptions,
        vocabulary: Vocabulary,
        objective: BoundObjective,
        target: Dimension | None,
        max_size: int,
        validation_fraction: float,
        tuning: Tuning,
        scales: bool = False,
    ) -> None:
        settings = max_size, validation_fraction, tuning
        arguments = options, vocabulary, objective, target, *settings, scales
        _require_suitable(vocabulary, objective, "per" if options.text is None else "template")
        objective = copy(objective)
        objective.frame_size = objective.reserved_size = 0
        self.is_free = options.text is None
        options = _free_template(options, vocabulary) if self.is_free else options
        reading = read_template(
            options.text or "", vocabulary.scope, options, target or DIMENSIONLESS
        )
        scales = scales or target is None
        if reading.undecided and not scales:
            raise ScaleNeededError(
                f"the template leaves the unit of {reading.undecided[0]} open; state it in "
                f"{Argument('template_units')}, or allow scales",
                f"the template leaves the unit of {reading.undecided[0]} open",
            )
        vocabulary, skeleton = _with_fixed_branches(vocabulary, reading.nodes)
        parameters = list({it: None for it in skeleton if isinstance(it, Parameter)})
        calls: dict[Unknown, list[list[Nodes]]] = {}
        for site, node in enumerate(skeleton):
            if isinstance(node.token, Unknown):
                calls.setdefault(node.token, []).append(list(arguments_at(skeleton, site)))
        self._stand_ins: list[Leaf] = []
        leaves = {it: self._argument_leaves(it, own[0], vocabulary) for it, own in calls.items()}
        super().__init__(vocabulary, objective, target, *settings, scales=True)
        self._arguments, self.has_scales = arguments, scales
        self._leaf_scales |= {leaf: self._unit_scale(leaf.ret) for leaf in self._stand_ins}
        self._require_events(parameters)

        self.functions = [self._function(it, leaves[it], calls[it], parameters) for it in calls]
        self.working = Template.of(skeleton, parameters=parameters, arguments=leaves)
        self.template = Template.of(
            self._scaled_skeleton(), parameters=parameters, arguments=leaves
        )
        self.frame_size = self.template.first_body
        # Checkpoints know a tree's leaves and operators through the vocabulary.
        vocabulary.rare, vocabulary.operators = (
            self._stand_ins,
            [*vocabulary.operators, self.template],
        )
        # A constant for each category always fits better than a common one, so it costs more.
        dearer = [it.name for it in parameters if it.indicators and self.is_free]
        vocabulary.form = vocabulary.form.with_dearer(dearer)
        self.cost = vocabulary.form.cost
        self._limit_size()

    def __reduce__(self) -> tuple[Any, ...]:
        return TemplateProblem, self._arguments

    def framed(self, nodes: Nodes) -> Nodes:
        return nodes

    def simplified(self, nodes: Nodes) -> Nodes | None:
        if not isinstance(template := nodes[0].token, Template):
            return None
        values, bodies = template.parts(nodes)
        tidy = [*filter(None, map(simplified, bodies, (it.non_negative for it in self.functions)))]
        return template.joined(Parts(values, tidy)) if len(tidy) == len(bodies) else None

    def admits(self, nodes: Nodes) -> bool:
        if self.vocabulary.is_constrained:
            working = self._converted(nodes, self.working, -1)
            if not working or not self.obeys(working):
                return False
        bodies = self.template.parts(nodes).bodies
        whole = self.working.filled(bodies, lambda parameter: [parameter])
        return self.vocabulary.size(whole) <= self.max_size

    def may_drop_guard(self, nodes: Nodes, bare: Nodes) -> bool:
        """A body's guard serves every call of its function, and only the whole can show them."""
        before, after = (self.values(each, self.ranking.events) for each in (nodes, bare))
        return np.array_equal(before, after) and super().may_drop_guard(nodes, bare)

    def hidden_constants(self, nodes: Nodes) -> int:
        return sum(len(it.levels) - 1 for it in {*nodes} if isinstance(it, Levels))

    def exact_scorer(self, trees: Sequence[Nodes], sample: Subsample) -> Scorer:
        # Tidying may bring in a leaf that a body had ignored.
        return super().exact_scorer([*trees, *([it] for it in self._fixed_leaves)], sample)

    def in_working_units(self, nodes: Nodes) -> Nodes | None:
        working = self._converted(nodes, self.working, -1)
        return working and self._with_fewer_minus_signs(working)

    def in_search_units(self, nodes: Nodes) -> Nodes | None:
        return self._converted(nodes, self.template, 1)

    def starting_trees(self, rng: Random) -> list[Nodes]:
        """Each function as its shortest tree. A free formula gets the usual first guesses too."""
        starts = self.starting_values()
        bodies = [self._shortest(each) for each in self.functions]
        trees = [self.template.joined(Parts(starts, bodies))]
        if self.is_free and (columns := self.functions[0].columns):
            pooled = copy(self)
            pooled.grammar, pooled._plain_leaves = columns, columns.leaves
            factor: Nodes = [Constant(self.scale / self._unit_scale(bodies[0][0].ret))]
            guesses = (apply(ops.MUL, factor, it) for it in Problem.starting_trees(pooled, rng))
            trees += (self.template.joined(Parts(starts, [each])) for each in guesses)
        return trees

    def starting_values(self) -> list[list[Constant]]:
        """As the user gave them, or else 1 in the search's units, where the inputs are near 1."""
        return [
            [Constant(1.0 if it.start is None else it.start / self._unit_scale(it.ret))] * it.count
            for it in self.template.parameters
        ]

    def usual_values(self, dimension: Dimension) -> list[float]:
        """Some values of the inputs that have this dimension, in the search's units."""
        leaves = (it for it in self._fixed_leaves if it.ret is dimension and not it.is_inline)
        values = np.ravel([self.values([it], self.scored.events[:32]) for it in leaves])
        return (values / self._unit_scale(dimension)).tolist()

    def written_out(self, nodes: Nodes) -> Nodes:
        """With each body in its place, and each parameter as a name that stands for its value."""
        values, bodies = self.working.parts(nodes)
        named = {
            parameter: _named(parameter, [each.value for each in own], parameter.ret)
            for parameter, own in zip(self.working.parameters, values, strict=True)
        }
        positive = {it for it in named.values() if min(it.levels) >= 0}
        positive |= self.vocabulary.non_negative

        def guarded(node: Call, argument: Nodes) -> Nodes:
            needs_guard = node.token in _GUARDED and not is_non_negative(argument, positive)
            return apply(ops.ABS, argument) if needs_guard else argument

        whole = self.working.filled(bodies, lambda parameter: [named[parameter]], guarded)
        for parameter, leaf in named.items() if self.is_free else ():
            whole = _absorbing(whole, parameter, leaf, self.vocabulary.non_negative)
        return self.vocabulary.written_out([PI if it == PI else it for it in whole])

    def bodies(self, nodes: Nodes) -> dict[str, Nodes]:
        """Each function of a tree in working units, in the arguments of its first call."""
        columns: dict[Leaf, Nodes] = {
            it: [Leaf(it.name, it.ret, str(it.ret) if it.ret.powers else None)]
            for it in self._stand_ins
        }
        pairs = zip(self.working.arguments, self.working.parts(nodes).bodies, strict=True)
        written = {
            function.name: with_fixed_powers(
                self.vocabulary.written_out(substituted(body, columns))
            )
            for function, body in pairs
            if not self.is_free
        }
        return {name: self.spelled(body) or body for name, body in written.items()}

    def _take_out_offsets(self, target: Dimension | None) -> None:
        """The template says where an offset stands."""

    def _require_events(self, parameters: Sequence[Parameter]) -> None:
        for flag in dict.fromkeys(each for it in parameters for each in it.indicators):
            if not self.values([flag], self.ranking.events).any():
                raise ValueError(
                    f"no training event has {flag.name}, so its constants cannot be fitted; "
                    "leave that category out, or merge it with another"
                )

    def _argument_leaves(
        self, function: Unknown, given: Sequence[Nodes], vocabulary: Vocabulary
    ) -> list[Leaf]:
        """The leaves of a function's body: the columns of its first call, or else stand-ins."""
        leaves: list[Leaf] = []
        for place, (first, *rest) in enumerate(given):
            if not rest and first in vocabulary.leaves and first not in leaves:
                leaves.append(first)
                continue
            name = first.name if isinstance(first, Parameter) else f"{function.name}_{place + 1}"
            while vocabulary.knows(name) or name in (it.name for it in self._stand_ins):
                name += "_"
            leaves.append(Leaf(name, first.ret, definition=[Constant(1.0, first.ret)]))
            self._stand_ins.append(leaves[-1])
        return leaves

    def _function(
        self,
        function: Unknown,
        leaves: list[Leaf],
        calls: list[list[Nodes]],
        parameters: list[Parameter],
    ) -> Function:
        dimension, operators = function.rule.result(()), self.vocabulary.operators
        grammar = Grammar(leaves, operators, dimension, self.has_scales)
        fixed = [leaf for leaf in leaves if leaf not in self._stand_ins]
        columns = None
        if fixed and (self.has_scales or not any(it.ret.powers for it in {*leaves} - {*fixed})):
            columns = Grammar(fixed, operators, dimension, self.has_scales)
        if dimension is DIMENSIONLESS and not self.has_scales:
            (columns or grammar).require_pure_number()
        given = dict(zip(leaves, zip(*calls, strict=True), strict=True))
        signs = self.vocabulary.non_negative
        return Function(
            grammar,
            columns,
            {
                it: parameters.index(own[0][0])
                for it, own in given.items()
                if own[0][0] in parameters
            },
            {it for it, own in given.items() if all(each[0] in signs for each in own)},
        )

    def _scorer(
        self, leaves: Sequence[Leaf], columns: Iterable[Floats], data: LossData, precision: type
    ) -> Scorer:
        """A stand-in is replaced before it is scored, but the scorer has to know of it."""
        columns = chain(columns, [np.ones(1)] * len(self._stand_ins))
        return super()._scorer([*leaves, *self._stand_ins], columns, data, precision)

    def _shortest(self, function: Function) -> Nodes:
        grammar = function.columns or function.grammar
        assert grammar.target is not None
        return apply(ops.MUL, [Constant(1.0)], grammar.shortest(grammar.target) or [])

    def _limit_size(self) -> None:
        """A tree of the search is longer than its formula by what strings the parts together."""
        dimensions = (it.rule.result(()) or DIMENSIONLESS for it in self.working.arguments)
        bodies: list[Nodes] = [[Constant(1.0, each)] for each in dimensions]
        size = self.vocabulary.size
        least = size(self.working.filled(bodies, lambda parameter: [parameter]))
        if least > self.max_size:
            raise ParameterError(
                f"the template has {least} nodes by itself; raise ", Argument("max_size")
            )
        tree = self.template.joined(Parts(self.starting_values(), bodies))
        self.max_tree_size = self.max_size + size(tree) - least
        self.max_body_size = self.max_size - least + 1

    def _in_scale(self, leaf: Leaf, direction: int) -> Nodes:
        """A scaled column as a value in the search's base units, or with −1 the reverse."""
        factor = self._leaf_scales[leaf] / self._unit_scale(leaf.ret)
        return _times(factor**direction, [leaf])

    def _scaled_skeleton(self) -> Nodes:
        """The template on scaled columns, with every value in the search's base units."""
        stack: list[Nodes] = []
        for node in reversed(self.working.skeleton):
            given = [stack.pop() for _ in range(node.arity)]
            if isinstance(node.token, Unknown):
                given = [
                    [leaf]
                    if each == self._in_scale(leaf, 1)
                    else _times(self._unit_scale(leaf.ret) / self._leaf_scales[leaf], each)
                    for leaf, each in zip(self.working.arguments[node.token], given, strict=True)
                ]
            if isinstance(node, Constant):
                stack.append([Constant(node.value / self._unit_scale(node.ret), node.ret, FIXED)])
            elif isinstance(node, Leaf) and not isinstance(node, Parameter):
                stack.append(self._in_scale(node, 1))
            else:
                stack.append([node, *(each for branch in given for each in branch)])
        return _times(self._unit_scale(stack[0][0].ret) / self.scale, stack[0])

    def _scales(self, target: Dimension | None) -> tuple[float, dict[Leaf, float]]:
        scale, of_leaves = super()._scales(target)
        return scale, of_leaves | {leaf: 1.0 for leaf in of_leaves if leaf.is_inline}

    def _with_fewer_minus_signs(self, nodes: Nodes) -> Nodes:
        """The search cannot tell `a*f` from `(-a)*(-f)`, but a reader can."""
        events = self.scored.events[:_COMPARED_EVENTS]
        values, bodies = self.working.parts(nodes)
        flips = range(len(values) + len(bodies))
        for first, second in combinations(flips, 2) if _minus_signs(nodes) else ():
            parts = self.working.parts(nodes)
            for index in (first, second):
                if (body := index - len(values)) >= 0:
                    parts = parts.with_body(body, apply(ops.NEG, parts.bodies[body]))
                else:
                    parts = parts.with_values(index, [-it.value for it in parts.values[index]])
            other = self.simplified(self.working.joined(parts))
            if other and len(other) <= len(nodes) and _minus_signs(other) < _minus_signs(nodes):
                before, after = (self.values(each, events) for each in (nodes, other))
                nodes = other if np.allclose(before, after, 1e-12, 0) else nodes
        return nodes

    def _converted(self, nodes: Nodes, template: Template, direction: int) -> Nodes | None:
        if not isinstance(nodes[0].token, Template):
            return None

        def number(it: Constant) -> Constant:
            return Constant(it.value / self._unit_scale(it.ret) ** direction, it.ret, it.token)

        def converted(body: Nodes) -> Nodes:
            body = [number(it) if isinstance(it, Constant) else it for it in body]
            leaves = (it for it in body if isinstance(it, Leaf))
            return substituted(body, {it: self._in_scale(it, direction) for it in leaves})

        values, bodies = template.parts(nodes)
        parts = Parts([[*map(number, own)] for own in values], [*map(converted, bodies)])
        return self.simplified(template.joined(parts))


def _require_suitable(vocabulary: Vocabulary, objective: BoundObjective, parameter: str) -> None:
    if not isinstance(objective, Regression | Classification):
        raise ParameterError(
            Argument(parameter),
            " needs a loss that sees a formula's scale and offset, which the resolution and the "
            "significance do not",
        )
    clashes = {
        "over": vocabulary.lists,
        "symmetric": vocabulary.symmetry,
        "parity": vocabulary.mirror,
        "start": vocabulary.starts,
    }
    for name in (name for name, is_given in clashes.items() if is_given):
        raise ParameterError(Argument(parameter), " cannot be combined with ", Argument(name))
    if ops.MUL not in vocabulary.operators:
        raise ParameterError(Argument(parameter), " needs * among the ", Argument("operators"))


def _free_template(options: TemplateOptions, vocabulary: Vocabulary) -> TemplateOptions:
    """One function of every leaf, and of parameters that differ by category."""

    def unused(name: str) -> str:
        return unused(f"{name}_") if vocabulary.knows(name) or name in options.parameters else name

    names = (unused(f"c{number + 1}") for number in range(_DEFAULT_PARAMETERS))
    parameters = options.parameters or dict.fromkeys(names)
    column = vocabulary.texts[options.per or ""]
    own = [*map(column.indicator, column.categories)]
    arguments = [leaf.text for leaf in vocabulary.leaves if leaf not in own]
    arguments += [f"{name}[{column.text}]" for name in parameters]
    text = f"{quoted(unused('formula'))}({', '.join(arguments)})"
    return TemplateOptions(text, parameters, options.units)


def _with_fixed_branches(vocabulary: Vocabulary, nodes: Nodes) -> tuple[Vocabulary, Nodes]:
    """Each branch with nothing to fit becomes a leaf, and the vocabulary has the template's alone.

    Such a branch is computed once and in float64, and may use functions that have no kernel.
    """
    branches, site = dict[int, Nodes](), 0
    while site < len(nodes):
        branch = branch_at(nodes, site)
        is_fitted = any(isinstance(it.token, Parameter | Unknown) for it in branch)
        if not is_fitted and len(branch) > 1:
            branches[site] = branch
        site += 1 if is_fitted else len(branch)
    distinct = list({tuple(each): each for each in branches.values()}.values())
    vocabulary = vocabulary.with_branches(distinct)
    leaves = {tuple(it.definition or ()): it for it in vocabulary.leaves[-len(distinct) :]}
    vocabulary.non_negative = vocabulary.non_negative | {
        leaves[tuple(it)] for it in distinct if is_non_negative(it, vocabulary.non_negative)
    }
    for site in reversed(branches):
        nodes = grafted(nodes, site, [leaves[tuple(branches[site])]])
    for operator in (it.token for it in nodes if isinstance(it, Call)):
        if not (
            operator.kernel or operator.definition is not None or isinstance(operator, Unknown)
        ):
            raise ParameterError(
                Argument("template"), f": {operator.name} cannot take anything that is fitted"
            )
    used = [*dict.fromkeys(it for it in nodes if isinstance(it, Leaf))]
    parameters = [it for it in used if isinstance(it, Parameter)]
    if not parameters and not any(isinstance(it.token, Unknown) for it in nodes):
        raise ParameterError(Argument("template"), " has no function or parameter to fit")
    own = [
        *(it for it in used if it not in parameters),
        *(e for it in parameters for e in it.indicators),
    ]
    # A search needs some leaf, even if the template is a mere number.
    vocabulary.leaves, vocabulary.rare = [*dict.fromkeys(own)] or vocabulary.leaves[:1], []
    fixed = [Constant(it.value, it.ret, FIXED) if isinstance(it, Constant) else it for it in nodes]
    return vocabulary, fixed


def _minus_signs(nodes: Nodes) -> int:
    return sum(it.token is ops.NEG or (isinstance(it, Constant) and it.value < 0) for it in nodes)


def _times(factor: float, nodes: Nodes) -> Nodes:
    return nodes if factor == 1 else apply(ops.MUL, [Constant(factor, token=FIXED)], nodes)


def _named(parameter: Parameter, values: Sequence[float], dimension: Dimension) -> Levels:
    rounded = [float(f"{each:.{_DIGITS}g}") for each in values]
    return Levels(parameter.name, rounded, dimension, parameter.indicators)


def _absorbing(nodes: Nodes, parameter: Parameter, leaf: Levels, non_negative: set[Leaf]) -> Nodes:
    """With a factor or a term that only accompanies a parameter taken into that, unit and all."""
    numbers = [it for it in nodes if isinstance(it, Constant) and it.value] * (leaf in nodes)
    for number, sign, operator in product(numbers, (1, -1), (ops.MUL, ops.ADD)):
        levels = np.array(leaf.levels)
        if operator is ops.MUL:
            new = _named(parameter, levels * number.value**sign, leaf.ret * number.ret**sign)
            undone = Constant(number.value**-sign, number.ret**-sign)
        elif number.ret is leaf.ret:
            new = _named(parameter, levels + sign * number.value, leaf.ret)
            undone = Constant(-sign * number.value, number.ret)
        else:
            continue
        trial = simplified(
            substituted(nodes, {leaf: apply(operator, [undone], [new])}), non_negative
        )
        if trial and len(trial) < len(nodes):
            return _absorbing(trial, parameter, new, non_negative)
    return nodes
