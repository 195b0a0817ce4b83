"""Guided growth: open a hole in a parent, and let the scorer pick the term that fills it best."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

from dcsr.formulas.reductions import size_of
from dcsr.formulas.trees import HOLE, Call, Constant, Nodes, apply, arguments_at, branch_at, grafted
from dcsr.kernels.layout import Programs
from dcsr.objectives.scoring import Scorer
from dcsr.search.encoding import Codec, decode_dimension, encode_dimension
from dcsr.search.grammar import Grammar
from dcsr.tables import operators as ops
from dcsr.tables.dimensions import DIMENSIONLESS, Dimension

_LIBRARY_SIZE = 256
_OFFERED_TERMS = 128
_USES_PER_LIBRARY = 96
_MOST_LIBRARIES = 64
_RARE_TERMS = 12


@dataclass
class Library:
    terms: list[Nodes]
    programs: Programs
    uses: int = 0


class Growth:
    def __init__(self, grammar: Grammar, scorer: Scorer, max_size: int, rng: Random) -> None:
        self.grammar, self.scorer, self.max_size, self.rng = grammar, scorer, max_size, rng
        # Where constants may have units, any term fits any hole, and the key is None.
        self._libraries: dict[Dimension | None, Library] = {}

    def state(self, codec: Codec) -> list[Any]:
        return [
            [key and encode_dimension(key), each.uses, [*map(codec.encode, each.terms)]]
            for key, each in self._libraries.items()
        ]

    def restore(self, state: list[Any], codec: Codec) -> None:
        self._libraries = {}
        for words, uses, encoded in state:
            key = None if words is None else decode_dimension(*words)
            terms = [*map(codec.decode, encoded)]
            self._libraries[key] = Library(terms, self.scorer.encode(terms), uses)

    def children(
        self, parents: Sequence[Nodes], donors: Sequence[Nodes], window: range
    ) -> list[Nodes]:
        """Parents with one more term, whose coefficient starts at 0. Donors lend their branches."""
        return self._grown(parents, window, lambda key, uses: self._library(key, donors, uses))

    def children_with(
        self, parents: Sequence[Nodes], terms: Sequence[Nodes], window: range
    ) -> list[Nodes]:
        """As `children`, with each new term taken from those given."""

        def library(key: Dimension | None, _: int) -> Library:
            own = [term for term in terms if key in (None, term[0].ret)]
            return Library(own, self.scorer.encode(own))

        return self._grown(parents, window, library)

    def _grown(
        self,
        parents: Sequence[Nodes],
        window: range,
        library_for: Callable[[Dimension | None, int], Library],
    ) -> list[Nodes]:
        if not self.grammar.has(ops.ADD, ops.MUL):
            return []
        by_dimension: dict[Dimension | None, list[tuple[Nodes, int]]] = {}
        for parent in parents:
            host = self._with_hole(parent)
            hole = next(index for index, node in enumerate(host) if node.token is HOLE)
            if len(host) + 2 <= self.max_size:
                key = None if self.grammar.scales else host[hole].ret
                by_dimension.setdefault(key, []).append((host, hole))

        children = []
        for key, hosts in by_dimension.items():
            library = library_for(key, len(hosts))
            offers = [self._offer(library) for _ in hosts]
            chosen = self.scorer.best_terms(
                [host for host, _ in hosts], library.programs, offers, window
            )
            for (host, hole), index in zip(hosts, chosen, strict=True):
                if index >= 0:
                    term = library.terms[index]
                    coefficient: Nodes = [Constant(0.0, host[hole].ret / term[0].ret)]
                    children.append(grafted(host, hole, apply(ops.MUL, coefficient, term)))
        return children

    def _offer(self, library: Library) -> tuple[int, int]:
        start = _OFFERED_TERMS * self.rng.randrange(
            max(1, round(len(library.terms) / _OFFERED_TERMS))
        )
        is_last = len(library.terms) - start < 1.5 * _OFFERED_TERMS
        return start, len(library.terms) if is_last else start + _OFFERED_TERMS

    def _with_hole(self, parent: Nodes) -> Nodes:
        rng = self.rng
        sums = [index for index, node in enumerate(parent) if node.token in (ops.ADD, ops.SUB)]
        site = rng.choice([0, *sums]) if rng.random() < 0.5 else rng.randrange(len(parent))
        branch = branch_at(parent, site)
        dimension = branch[0].ret

        def plus_hole(nodes: Nodes) -> Nodes:
            return apply(ops.ADD, nodes, [Constant(0.0, nodes[0].ret, HOLE)])

        choice = rng.random()
        is_full = size_of(parent) + 6 > self.max_size
        if sums and (choice < 0.2 or is_full):
            site = rng.choice(sums)
            grown = plus_hole(rng.choice(list(arguments_at(parent, site))))
        elif choice < 0.4:
            grown = apply(ops.MUL, branch, plus_hole([Constant(1.0)]))
        elif choice < 0.45 and self.grammar.has(ops.DIV):
            grown = apply(ops.DIV, branch, plus_hole([Constant(1.0)]))
        elif choice < 0.5 and self.grammar.has(ops.SQRT, ops.SQUARE):
            grown = apply(ops.SQRT, plus_hole(apply(ops.SQUARE, branch)))
        elif choice < 0.7 and (factor := self._factor(parent, dimension)):
            hole: Nodes = [Constant(0.0, dimension / factor[0].ret, HOLE)]
            grown = apply(ops.ADD, branch, apply(ops.MUL, hole, factor))
        else:
            grown = plus_hole(branch)
        return grafted(parent, site, grown)

    def _factor(self, parent: Nodes, dimension: Dimension) -> Nodes | None:
        """A leaf or a short branch that a simple term would bring to this dimension."""
        factor = branch_at(parent, self.rng.randrange(len(parent)))
        if len(factor) > 5 or isinstance(factor[0], Constant) or self.rng.random() < 0.5:
            factor = [self.rng.choice(self.grammar.leaves)]
        rest = self.grammar.shortest(dimension / factor[0].ret)
        return factor if rest and len(rest) <= 3 else None

    def _library(self, key: Dimension | None, donors: Sequence[Nodes], uses: int) -> Library:
        library = self._libraries.pop(key, None)
        if library is None or library.uses >= _USES_PER_LIBRARY:
            terms = self._terms(key, donors)
            library = Library(terms, self.scorer.encode(terms))
        library.uses += uses
        self._libraries[key] = library
        if len(self._libraries) > _MOST_LIBRARIES:
            del self._libraries[next(iter(self._libraries))]
        return library

    def _terms(self, key: Dimension | None, donors: Sequence[Nodes]) -> list[Nodes]:
        grammar, rng = self.grammar, self.rng
        terms: list[Nodes | None] = [[leaf] for leaf in grammar.leaves if key in (None, leaf.ret)]
        rare = [leaf for leaf in grammar.rare if key in (None, leaf.ret)]
        terms += ([leaf] for leaf in rng.sample(rare, min(len(rare), _RARE_TERMS)))
        if key in (None, DIMENSIONLESS):
            terms.append([Constant(1.0)])
        for _ in range(_LIBRARY_SIZE):
            dimension = key or rng.choice(grammar.leaves).ret ** rng.choice((0, 0, 1, 1, 2))
            source = rng.random()
            if source < 0.2:
                donor = rng.choice(donors)
                sites = [
                    i for i, n in enumerate(donor) if isinstance(n, Call) and key in (None, n.ret)
                ]
                terms.append(branch_at(donor, rng.choice(sites)) if sites else None)
            elif source > 0.7 and (term := grammar.function_term(dimension, rng)):
                terms.append(term)
            elif source < 0.5:
                terms.append(
                    grammar.grow(dimension, rng.choice((3, 3, 3, 4, 5)), rng, monomial=True)
                )
            else:
                terms.append(grammar.grow(dimension, rng.randint(2, 7), rng))
        longest = max(11, len(grammar.shortest(key or DIMENSIONLESS) or ()) + 4)
        distinct = list({tuple(t): t for t in terms if t and len(t) <= longest}.values())
        rng.shuffle(distinct)
        return distinct
