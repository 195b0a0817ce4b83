"""An island whose children differ from their parents in one function, or in one parameter."""

from collections.abc import Sequence
from functools import reduce
from random import Random
from statistics import fmean
from typing import Any

from dcsr.formulas.trees import (
    FITTED,
    HOLE,
    Constant,
    Leaf,
    Nodes,
    Tree,
    apply,
    branch_at,
    grafted,
    substituted,
)
from dcsr.kernels.layout import Programs
from dcsr.objectives.base import has_factor
from dcsr.objectives.scoring import decoded
from dcsr.search.encoding import Codec, State
from dcsr.search.grammar import Grammar, random_operator
from dcsr.search.growth import Growth
from dcsr.search.island import Island
from dcsr.search.selection import tournament
from dcsr.search.templates.problem import TemplateProblem
from dcsr.search.templates.template import Parts
from dcsr.search.variation import Variation
from dcsr.tables import operators as ops

# The shares of the children that get other starting values for a parameter, that take in a
# parameter which is passed to a function, and whose changed function gets a factor to fit.
_RESTARTED_SHARE, _PLACED_SHARE, _FACTOR_SHARE = 0.06, 0.25, 0.7
# The shares that make a parameter common to all categories, and that get a wholly new function.
_COMMON_SHARE, _CURVE_SHARE = 0.3, 0.06
# Terms are offered to one parent at a time, in so many places.
_HOLES_PER_PARENT = 3
_LARGEST_NEW_BODY = 9


class _BodyScorer:
    """What `Growth` needs of a scorer, for one function of a `parent` whose other parts stay."""

    parent: Parts

    def __init__(self, problem: TemplateProblem, function: int) -> None:
        self.problem, self.function, self.encode = problem, function, problem.scorer.encode

    def best_terms(
        self, hosts: Sequence[Nodes], terms: Programs, offers: Sequence[Any], window: range
    ) -> list[int]:
        template = self.problem.template
        trees = [template.joined(self.parent.with_body(self.function, it)) for it in hosts]
        # Another function may ignore this one, which leaves no hole to fill.
        if not any(node.token is HOLE for node in template.unrolled(trees[0][1:])):
            return [-1] * len(hosts)
        return self.problem.scorer.best_terms(trees, terms, offers, window)


class TemplateIsland(Island):
    problem: TemplateProblem

    def __init__(self, problem: TemplateProblem, size: int, rng: Random, refines: bool) -> None:
        super().__init__(problem, size, rng, refines)
        self.template, most = problem.template, problem.max_body_size + 2
        self._variations = [Variation(each.grammar, most, rng) for each in problem.functions]
        self._growths = {
            index: Growth(each.columns, _BodyScorer(problem, index), most, rng)  # type: ignore[arg-type]
            for index, each in enumerate(problem.functions)
            if each.columns
        }
        self._usual = [problem.usual_values(each.ret) for each in self.template.parameters]

    def state(self, codec: Codec) -> State:
        libraries = [each.state(codec) for each in self._growths.values()]
        return super().state(codec) | {"libraries_of_functions": libraries}

    def restore(self, state: State, codec: Codec) -> None:
        super().restore(state, codec)
        for each, own in zip(self._growths.values(), state["libraries_of_functions"], strict=True):
            each.restore(own, codec)

    def _grown(self, migrants: Sequence[Tree], window: range, count: int) -> list[Nodes]:
        if not self.members or not self._growths:
            return []
        everyone = [self.template.parts(each) for each in (*self.members, *migrants)]
        donors = {index: self._donors(everyone, index) for index in self._growths}
        children = []
        for _ in range(-(-count // _HOLES_PER_PARENT)):
            index = self.rng.choice(list(self._growths))
            growth, parent = self._growths[index], self._parent()
            growth.scorer.parent = parent  # type: ignore[attr-defined]
            hosts = [parent.bodies[index]] * _HOLES_PER_PARENT
            for body in growth.children(hosts, donors[index], window):
                children.append(self.template.joined(parent.with_body(index, body)))
        return children

    def _donors(self, everyone: Sequence[Parts], index: int) -> list[Nodes]:
        """The bodies whose branches can be scored apart from their tree."""
        columns = self._growths[index].grammar.leaves
        bodies = (each.bodies[index] for each in everyone)
        known = (it for it in bodies if all(n in columns for n in it if isinstance(n, Leaf)))
        return [columns[:1], *known]

    def _bred(self, migrants: Sequence[Tree], count: int) -> list[Nodes]:
        rng, parameters = self.rng, range(len(self.template.parameters))
        if not self.members:
            return self._with_amplitudes([self._new() for _ in range(count)])
        restarts = (
            round(_RESTARTED_SHARE * count) * bool(parameters) if self._variations else self.size
        )
        restarted = [
            reduce(
                self._restarted, rng.sample(parameters, rng.choice(parameters) + 1), self._parent()
            )
            for _ in range(restarts)
        ]
        varied = [self._child(migrants) for _ in range(count - restarts) if self._variations]
        children = [*self._with_amplitudes(restarted), *map(self.template.joined, varied)]
        known = {tuple(member) for member in self.members}
        return [it for it in children if tuple(it) not in known]

    def _with_amplitudes(self, children: list[Parts]) -> list[Nodes]:
        """Fitted first without the parameters such as positions and widths.

        While an amplitude is far too small, a joint step would throw those out of the data's range.
        """
        template, scorer = self.template, self.problem.scorer
        if children and template.non_linear:
            trees = [template.joined(each, template.non_linear) for each in children]
            programs = scorer.encode(trees)
            losses = enumerate(scorer.run(programs, 2, range(1)))
            children = [template.parts(decoded(trees, programs, *each)) for each in losses]
        return [template.joined(each) for each in children]

    def _parent(self) -> Parts:
        return self.template.parts(tournament(self.members, self.rng))

    def _new(self) -> Parts:
        rng, most = self.rng, min(_LARGEST_NEW_BODY, self.problem.max_body_size)
        bodies: list[Nodes] = [
            it.grammar.random_tree(rng.randint(1, most), rng) for it in self._variations
        ]
        bodies = [
            (rng.random() < 0.3 and self._curve(variation.grammar)) or list(body)
            for variation, body in zip(self._variations, bodies, strict=True)
        ]
        if self.template.non_linear and not self.problem.is_free and rng.random() < 0.3:
            # With constants for its functions, the template's own parameters must explain the data.
            bodies = [
                [Constant(1.0, body[0].ret)] if it.grammar.allows_constant(body[0].ret) else body
                for it, body in zip(self._variations, bodies, strict=True)
            ]
        parts = Parts(self.problem.starting_values(), [*map(self._with_factor, bodies)])
        for index, parameter in enumerate(self.template.parameters):
            if rng.random() < (0.85 if parameter.start is None else 0.2):
                parts = self._restarted(parts, index)
        return parts

    def _child(self, migrants: Sequence[Tree]) -> Parts:
        rng, parent = self.rng, self._parent()
        index = rng.randrange(len(parent.bodies))
        variation, body = self._variations[index], parent.bodies[index]
        if self.problem.functions[index].passed and rng.random() < _PLACED_SHARE:
            return self._with_parameter(parent, index)
        if rng.random() < _CURVE_SHARE and (curve := self._curve(variation.grammar)):
            return parent.with_body(index, curve)
        if rng.random() < self.tuning.crossover_share:
            is_migrant = rng.random() < self.tuning.migrant_mate_share
            father = self.template.parts(rng.choice(migrants)) if is_migrant else self._parent()
            mate = father.bodies[index]
            body = mate if rng.random() < 0.3 else variation.crossover(body, mate)[0]
        else:
            body = variation.mutate(body)[0]
        return parent.with_body(index, self._with_factor(list(body)))

    def _with_factor(self, body: Nodes) -> Nodes:
        if isinstance(body[0], Constant) or has_factor(body) or self.rng.random() > _FACTOR_SHARE:
            return body
        return apply(ops.MUL, [Constant(1.0)], body)

    def _curve(self, grammar: Grammar) -> Nodes | None:
        """A function of one argument with its own scale, such as c*exp(−c*x), as a whole body."""
        rng, leaf = self.rng, self.rng.choice(grammar.leaves)
        functions = [it for it in grammar.operators if it.rule == ops.EXP.rule]
        assert grammar.target is not None
        if not functions or not all(map(grammar.allows_constant, (leaf.ret, grammar.target))):
            return None
        inner = apply(
            ops.MUL,
            [Constant(rng.choice((-1, 1)) * rng.lognormvariate(0, 0.7), leaf.ret**-1)],
            [leaf],
        )
        if grammar.has(ops.ADD) and rng.random() < 0.25:
            inner = apply(ops.ADD, inner, [grammar.random_constant(inner[0].ret, rng)])
        if grammar.has(ops.SQUARE) and rng.random() < 0.15:
            inner = apply(ops.MUL, [Constant(-1.0)], apply(ops.SQUARE, inner))
        elif grammar.has(ops.LOG) and rng.random() < 0.15:
            inner = apply(ops.MUL, [Constant(rng.choice((-1.0, 1.0)))], apply(ops.LOG, inner))
        function = ops.EXP if grammar.has(ops.EXP) and rng.random() < 0.4 else None
        curve = apply(function or random_operator(functions, rng), inner)
        return apply(ops.MUL, [Constant(1.0, grammar.target)], curve)

    def _restarted(self, parts: Parts, index: int) -> Parts:
        """With one parameter at another value, in one category or in all.

        A fit finds the position and the width of a peak only from nearby. So a value that an input
        takes, and a fraction of the distance between two, are among those that are tried.
        """
        rng, values = self.rng, [each.value for each in parts.values[index]]
        usual, choice = self._usual[index], rng.random()
        if usual and choice < 0.35:
            new = rng.choice(usual)
        elif usual and choice < 0.6:
            new = abs(rng.choice(usual) - rng.choice(usual)) * rng.lognormvariate(-1.5, 1) or 1.0
        else:
            new = rng.choice(values) if choice < 0.85 else 1.0
            new *= rng.lognormvariate(0, 1.2) * rng.choice((1, 1, 1, -1))
        if len(set(values)) > 1 and rng.random() < 0.5:
            values[rng.randrange(len(values))] = rng.choice((new, rng.choice(values)))
        else:
            values = [new] * len(values)
        return parts.with_values(index, values)

    def _with_parameter(self, parts: Parts, index: int) -> Parts:
        """With a parameter in a new place, or replaced by one constant for all categories.

        If it was unused, it starts at the value at which it changes nothing.
        """
        rng, body, function = self.rng, parts.bodies[index], self.problem.functions[index]
        leaf, number = rng.choice(list(function.passed.items()))
        if (
            leaf in body
            and function.grammar.allows_constant(leaf.ret)
            and rng.random() < _COMMON_SHARE
        ):
            mean = fmean(each.value for each in parts.values[number])
            return parts.with_body(index, substituted(body, {leaf: [Constant(mean, leaf.ret)]}))
        sites = [site for site, node in enumerate(body) if node.token is FITTED]
        site = rng.choice(sites) if sites and rng.random() < 0.5 else rng.randrange(len(body))
        branch, choice = branch_at(body, site), rng.random()
        dimension, allows = branch[0].ret, function.grammar.allows_constant
        if isinstance(branch[0], Constant) and dimension is leaf.ret:
            new, start = [leaf], branch[0].value
        elif (choice < 0.6 or isinstance(branch[0], Constant)) and not leaf.ret.powers:
            new, start = apply(ops.MUL, [leaf], branch), 1.0
        else:
            new, start = [leaf], 0.0
            if choice > 0.85:
                new = apply(
                    ops.MUL, new, [rng.choice((function.columns or function.grammar).leaves)]
                )
            if (rest := dimension / new[0].ret).powers:
                new = apply(ops.MUL, [Constant(1.0, rest)], new)
            if not allows(rest) or not function.grammar.has(ops.ADD):
                return parts
            new = apply(ops.ADD, branch, new)
        if parts.values[number][0].token is not FITTED:
            parts = parts.with_values(number, [start] * len(parts.values[number]))
        return parts.with_body(index, grafted(body, site, new))
