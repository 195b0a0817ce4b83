"""The leaves of a search: columns, vector invariants, named constants and users' blocks."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field

import numpy as np

from dcsr.formulas.algebra import is_non_negative
from dcsr.formulas.exchanges import KINDS
from dcsr.formulas.formula import Formula
from dcsr.formulas.parsing import Scope, constant_text
from dcsr.formulas.printing import to_text
from dcsr.formulas.reductions import ObjectList
from dcsr.formulas.trees import (
    Call,
    Leaf,
    Nodes,
    apply,
    arguments_at,
    evaluate,
    grafted,
    leaves_of,
    substituted,
    unrolled,
)
from dcsr.search.constraints.form import Form
from dcsr.search.constraints.shape import Shape, ShapeOptions
from dcsr.search.forbidding import Forbidden, matching
from dcsr.search.lists.vocabulary import ListVocabulary
from dcsr.search.parity import EVEN, MIXED, ODD, Mirror, mirror_of
from dcsr.search.signed import is_finite, is_rounding_error
from dcsr.search.symmetry import Symmetry
from dcsr.search.vectors import (
    Vectors,
    invariants,
    sibling_columns,
    signed_invariants,
    with_present_names,
)
from dcsr.tables import operators as ops
from dcsr.tables.arrays import Columns, Floats, Indices
from dcsr.tables.dimensions import Dimension
from dcsr.tables.lists import Lists
from dcsr.tables.syntax import with_pi_in_digits

MAX_LEAVES = 2000
PROBE_EVENTS = 512


@dataclass(frozen=True)
class VocabularyOptions:
    """What the user declares about the inputs; the estimators describe each field."""

    vectors: Vectors = field(default_factory=dict)
    constants: Mapping[str, str | float] = field(default_factory=dict)
    blocks: Mapping[str, str | Formula] = field(default_factory=dict)
    start: Sequence[str | Formula] = ()
    symmetric: Sequence[Sequence[str]] = ()
    name: str = "learned"
    forbid: Sequence[str] | str = ()
    # Each list with the fields that may be used, whose columns are `Lists`.
    over: Mapping[str, Sequence[str]] = field(default_factory=dict)
    safe: bool = False
    parity: str | None = None
    input_parity: Mapping[str, str] = field(default_factory=dict)
    # The columns of text with their categories. They hold each event's place among those.
    categories: Mapping[str, Sequence[str]] = field(default_factory=dict)
    form: Form = field(default_factory=Form)
    shape: ShapeOptions = field(default_factory=ShapeOptions)


class Vocabulary:
    """`target` is the dimension to reach, and `target_factor` takes its unit to working units.

    `barred` names the leaves that `forbid` has removed, each with the forbidden quantity it is.

    Beside the `leaves`, trees may hold the `rare` ones, which are the signed invariants. Under a
    `symmetry`, the `leaves` are all symmetric, and `altered` ones need an exchange above them.
    """

    def __init__(
        self,
        columns: Columns,
        units: Mapping[str, str | None],
        target_unit: str | None,
        operators: Sequence[ops.Operator],
        options: VocabularyOptions,
    ) -> None:
        self.columns, self.operators, self.form = columns, list(operators), options.form
        self.scope = Scope(units, {}, operators, options.vectors, options.categories)
        self.target, self.target_factor = self.scope.system.resolve(target_unit)
        self._probe = {name: values[:PROBE_EVENTS] for name, values in columns.items()}
        # Leaves that stand for a branch only during the search.
        self._unnamed: dict[Leaf, Nodes] = {}

        raw = self._components(options.vectors) | self._light_masses(options.vectors)
        raw |= {f"{name}_{each}" for name, fields in options.over.items() for each in fields}
        self.texts = self.scope.texts
        raw |= self.texts.keys()
        self.leaves = [self.scope.leaf(it) for it in columns if it not in raw]
        self.rare: list[Leaf] = []
        self.altered: list[Leaf] = []
        # What exchanges turn those into, where that is no leaf of its own.
        self._images: list[Leaf] = []
        self.symmetry = (
            Symmetry(self.scope.exchanged, options.symmetric) if options.symmetric else None
        )
        inputs = [self.scope.leaf(name) for name in columns if not isinstance(columns[name], Lists)]
        if self.symmetry:
            self.symmetry.require_partners(inputs, options.over)
        self._add_invariants(options.vectors)
        self.barred: dict[str, str] = {}
        self._offered = [*(name for name in columns if name not in raw), *self.scope.definitions]
        self._offered += self.texts
        stored = [f"{name}_{each}" for name, fields in options.over.items() for each in fields]
        forbidden = matching(options.forbid, [*self._offered, *stored])
        stored += self.texts
        for column in (it for it in self.texts.values() if it.name not in forbidden):
            self.leaves += map(column.indicator, column.categories)
        self.forbidden = Forbidden(
            {n: self._on_probe(self.scope.leaf(n)) for n in forbidden if n not in stored}
        )
        self.barred |= {name: name for name in forbidden if name in stored}
        self.non_negative: set[Leaf] = set()
        self.lists: ListVocabulary | None = None
        if options.over:
            self._add_lists(options.over, options.safe)
        self._drop_forbidden()
        self.constants = [
            self._define(name, constant_text(name, quantity), "constant")
            for name, quantity in options.constants.items()
        ]
        self.leaves += self.constants
        self.leaves += [
            self._define(name, self._text(b), "block") for name, b in options.blocks.items()
        ]
        self.starts = [
            self._start(start, number, options.name)
            for number, start in enumerate(options.start, 1)
        ]
        for name in options.blocks:
            self._refuse_forbidden([self.scope.leaf(name)], f"the block {name!r}")
        for number, start in enumerate(self.starts, 1):
            self._refuse_forbidden(start, f"starting formula {number}")
        if self.symmetry:
            self._symmetrise(self.symmetry)
        self.mirror = mirror_of(
            options.parity, options.input_parity, columns, units, options.vectors, options.over
        )
        if self.mirror:
            self._keep_definite(self.mirror, options)
        if not self.leaves:
            raise ValueError(
                "nothing is left to learn from, since the invariants of "
                f"{', '.join(options.vectors)} are the same in every event; "
                "add an input that varies"
            )
        if len(self.leaves) > MAX_LEAVES:
            raise ValueError(
                f"the search has {len(self.leaves)} inputs, and the limit is {MAX_LEAVES}"
            )

        self.shape = self._shape(options) if options.shape else None

        for leaf in (each for each in leaves_of(self.all_leaves) if not each.over):
            if leaf.definition:
                holds = is_non_negative(unrolled(leaf.definition), self.non_negative)
            else:
                holds = columns[leaf.name].min() >= 0
            self.non_negative.update([leaf] * bool(holds))
        # A sign that the events happen to share must not excuse a guard that a symmetry needs.
        self.non_negative -= {
            leaf
            for leaf in self.non_negative
            if (self.mirror and self.mirror.parity([leaf]) != EVEN)
            or (self.symmetry and not self.non_negative.issuperset(self.symmetry.orbit(leaf)))
        }

    @property
    def all_leaves(self) -> list[Leaf]:
        """Every leaf that a tree may need the values of."""
        return list(dict.fromkeys([*self.leaves, *self.rare, *self.altered, *self._images]))

    @property
    def all_operators(self) -> list[ops.Operator]:
        return [*self.operators, *(self.symmetry.masks if self.symmetry else ())]

    @property
    def is_constrained(self) -> bool:
        """Whether there are limits on a formula's form or values, beside that on its size."""
        return self.form.has_limits or self.shape is not None

    def is_allowed(self, nodes: Nodes) -> bool:
        """Whether a tree of the search has the declared symmetry and parity."""
        if self.symmetry and not self.symmetry.holds(nodes):
            return False
        return not self.mirror or self.mirror.parity(nodes) == self.mirror.wanted

    def values(self, nodes: Nodes, events: Indices) -> Floats:
        """A tree's values on some events, in working units and in float64."""
        names = [leaf.name for leaf in leaves_of(nodes) if not leaf.sources]
        columns = {name: self.columns[name][events.ravel()] for name in names}
        return evaluate(nodes, columns, events.size).reshape(events.shape)

    @property
    def probe_rows(self) -> Indices:
        """The rows on which leaves are compared, and which define what is forbidden."""
        return np.arange(len(next(iter(self._probe.values()))))

    def written_out(self, nodes: Nodes) -> Nodes:
        """A tree in the leaves that have names for the user."""
        while any(node in self._unnamed for node in nodes if isinstance(node, Leaf)):
            nodes = substituted(nodes, self._unnamed)
        return self.symmetry.spelled(nodes) if self.symmetry else nodes

    def add_leaf(self, name: str, formula: Nodes | Formula) -> None:
        """Offer the search a named formula of the inputs, unless it is a forbidden quantity."""
        text = formula if isinstance(formula, Formula) else to_text(self.written_out(formula))
        leaf = self._define(self._unused(name), self._text(text), "leaf")
        if self.symmetry:
            # It is made of symmetric leaves, which its text no longer shows.
            self.symmetry.note_unchanged(leaf)
        is_mixed = self.mirror and self.mirror.parity([leaf]) == MIXED
        self.leaves += [leaf] * (not is_mixed and not self.forbidden_in([leaf]))

    def forbidden_in(self, nodes: Nodes) -> str | None:
        """The name of a forbidden quantity that a tree in working units contains."""
        if not self.forbidden.names:
            return None
        nodes = unrolled(self.written_out(nodes))
        values = {node: self._on_probe(node) for node in nodes if isinstance(node, Leaf)}
        return self.forbidden.found_in(nodes, values)

    def size(self, nodes: Nodes) -> int:
        """The number of nodes that the user would see, each counted by its cost."""
        nodes = self.written_out(nodes) if self._unnamed or self.symmetry else nodes
        return self.form.cost(nodes) if self.lists or self.form.costs else len(nodes)

    def with_branches(self, branches: Sequence[Nodes]) -> "Vocabulary":
        """A copy in which each of these is one more leaf during the search."""
        added = {Leaf(to_text(each), each[0].ret, definition=each): each for each in branches}
        wider = copy(self)
        wider.leaves, wider._unnamed = [*self.leaves, *added], self._unnamed | added
        wider.starts = [_with_leaves(start, added) for start in self.starts]
        return wider

    def knows(self, name: str) -> bool:
        return self.scope.knows(name)

    def leaf(self, name: str) -> Leaf:
        return self.scope.leaf(name)

    def constant_in(self, dimension: Dimension) -> Leaf | None:
        return next((leaf for leaf in self.constants if leaf.ret is dimension), None)

    def _shape(self, options: VocabularyOptions) -> Shape:
        if self.lists:
            raise ValueError("limits on a formula's values cannot be proved for sums over lists")
        if own := [each.name for each in self.operators if each.definition is not None]:
            raise ValueError(f"limits on a formula's values cannot be proved for {own[0]!r}")
        variables = {name: self.leaf(name) for name in self._offered if name not in self.texts}
        return Shape(options.shape, variables, self.columns, self.target_factor)

    def _on_probe(self, leaf: Leaf) -> Floats:
        return evaluate([leaf], self._probe, len(next(iter(self._probe.values()))))

    def _define(self, name: str, text: str, kind: str) -> Leaf:
        if self.scope.knows(name):
            raise ValueError(f"the {kind} {name!r} has the name of a column or another definition")
        self.scope.definitions[name] = text
        try:
            return self.scope.leaf(name)
        except ValueError as error:
            raise ValueError(f"{kind} {name!r}: {error}") from None

    def _add_lists(self, over: Mapping[str, Sequence[str]], safe: bool) -> None:
        """Offer the plainest sums as leaves. The islands make the others as they go."""
        lists = []
        for name, fields in over.items():
            units = self.scope.objects(name).units
            allowed = {each: units[each] for each in fields if f"{name}_{each}" not in self.barred}
            if not allowed:
                raise ValueError(f"every field of the list {name!r} is forbidden")
            lists.append(ObjectList(name, allowed, self.scope.system))
            self.scope.lists[name] = ObjectList(
                name, {each: units[each] for each in fields}, self.scope.system
            )
        self.lists = ListVocabulary(lists, self._probe, self.columns, self.operators, safe)
        self.non_negative = self.lists.non_negative
        self.leaves += self.lists.seeds

    def _drop_forbidden(self) -> None:
        found = {leaf: self.forbidden_in([leaf]) for leaf in (*self.leaves, *self.rare)}
        self.leaves = [leaf for leaf in self.leaves if not found[leaf]]
        self.rare = [leaf for leaf in self.rare if not found[leaf]]
        self.barred |= {
            leaf.name: name for leaf, name in found.items() if name and leaf not in self._unnamed
        }
        if any(found.values()) and all(each.definition for each in leaves_of(self.leaves)):
            raise ValueError("every input is forbidden, so nothing is left to learn from")

    def _refuse_forbidden(self, nodes: Nodes, what: str) -> None:
        """The user's own definitions are looked into, but not those of the invariants."""
        if self.lists:
            self.lists.check(nodes, what, self.barred)
        if name := self.forbidden_in(nodes):
            raise ValueError(f"{what} contains {name!r} or its equivalent, which is forbidden")
        for node in nodes:
            if isinstance(node, Leaf) and node.definition and node.name not in self._offered:
                self._refuse_forbidden(node.definition, what)

    def _text(self, formula: str | Formula) -> str:
        if isinstance(formula, str):
            return formula
        for operator in formula.operators:
            # A built-in function of the same name may mean something else.
            if not any(
                each.name == operator.name and each.definition is not None
                for each in self.operators
            ):
                raise ValueError(f"{formula.name} uses {operator.name!r}; add it to the operators")
        ours = self.scope.definitions

        def present(text: str) -> str:
            return with_present_names(text, {*ours, *formula.inputs})

        # Names that mean the same here stay, so that the search can vary the formula's parts.
        shares_names = all(
            present(name) in ours and to_text(self.scope.parse(ours[present(name)])) == text
            for name, text in formula.definitions.items()
        )
        text = present(str(formula)) if shares_names else str(formula.expand())
        return with_pi_in_digits(text) if self.knows("pi") else text

    def _components(self, vectors: Vectors) -> set[str]:
        """The columns that change under a rotation, or that the invariants replace."""
        for name, components in vectors.items():
            if isinstance(components, str) or len(components) not in (2, 4):
                raise ValueError(f"vector {name!r} needs the columns (x, y) or (px, py, pz, E)")
            for column in components:
                if column not in self.columns:
                    raise ValueError(f"vector {name!r} names {column!r}, which is not an input")
        dimensions = {
            column: (name, self.scope.leaf(column))
            for name, components in vectors.items()
            for column in components
        }
        for column, (name, leaf) in dimensions.items():
            first = next(iter(dimensions.values()))[1]
            if leaf.ret is not first.ret:
                raise ValueError(
                    f"the components of vectors need one dimension, but {column!r} of {name!r} is "
                    f"in {leaf.unit!r} and {first.name!r} is in {first.unit!r}"
                )
        return {*dimensions, *sibling_columns(vectors, self.columns, "phi")}

    def _light_masses(self, vectors: Vectors) -> set[str]:
        """The mass columns of objects such as muons: constants with a unit, in disguise."""
        light = set()
        for name, components in vectors.items():
            momentum = self._momentum(components)
            for column in sibling_columns({name: components}, self.columns, "m", "mass"):
                if is_light(self._on_probe(self.scope.leaf(column)), momentum):
                    light.add(column)
        return light

    def _add_invariants(self, vectors: Vectors) -> None:
        """All can be named in a block, but only those that tell something new are leaves."""
        known = [(leaf.ret, self._on_probe(leaf)) for leaf in self.leaves]

        def defined(name: str, text: str) -> tuple[Leaf, Floats]:
            leaf = self._define(self._unused(name), text, "invariant")
            return leaf, self._on_probe(leaf)

        def add(leaves: list[Leaf], leaf: Leaf, values: Floats) -> None:
            is_repeat = any(
                dimension is leaf.ret and np.mean(abs(values - other) <= 2e-3 * abs(other)) > 0.95
                for dimension, other in known
            )
            if not is_repeat and not is_constant(values):
                leaves.append(leaf)
                known.append((leaf.ret, values))

        for name, text in invariants(vectors).items():
            leaf, values = defined(name, text)
            if name.startswith("pt_"):
                momentum = values
            # A lepton's mass is rounding error or a constant, which only the user may declare.
            if not (name.startswith("m_") and is_light(values, momentum)):
                add(self.leaves, leaf, values)

        length = len(next(iter(self.columns.values())))
        momenta = {name: self._momentum(parts) for name, parts in vectors.items()}
        for name, entry in signed_invariants(vectors).items():
            if not entry.is_offered:
                self.scope.definitions[self._unused(name)] = entry.text
                continue
            leaf, values = defined(name, entry.text)
            if entry.is_product and is_rounding_error(
                values, [momenta[it] for it in entry.objects]
            ):
                continue
            if entry.is_product or is_finite([leaf], self.values, length):
                add(self.rare, leaf, values)

    def _momentum(self, components: Sequence[str]) -> Floats:
        return np.hypot(*(self._on_probe(self.scope.leaf(each)) for each in components[:2]))

    def _unused(self, name: str) -> str:
        while self.knows(name):
            name += "_"
        return name

    def _can_use(self, leaf: Leaf) -> bool:
        return leaf in self.all_leaves or bool(
            self.lists and self.lists.can_vary(leaf, self.leaves)
        )

    def _start(self, start: str | Formula, number: int, taken: str) -> Nodes:
        try:
            nodes = self.scope.parse(self._text(start))
        except ValueError as error:
            raise ValueError(f"starting formula {number}: {error}") from None
        operators = (node.token for node in nodes if isinstance(node, Call))
        has_kernels = all(
            it.kernel or it.definition is not None or it in self.all_operators for it in operators
        )
        if has_kernels and all(self._can_use(it) for it in nodes if isinstance(it, Leaf)):
            return nodes
        # It uses columns or functions that the search lacks, so it can take part only as a whole.
        name = f"start{number}"
        if isinstance(start, Formula) and start.name != taken and not self.scope.knows(start.name):
            name = start.name
        self.leaves.append(self._define(name, to_text(nodes), "starting formula"))
        return [self.leaves[-1]]

    def _symmetrise(self, symmetry: Symmetry) -> None:
        """Replace the leaves that exchanges alter by the sum, max and min of their images."""
        given, length = self.all_leaves, len(next(iter(self.columns.values())))
        images = symmetry.identify(given, self._on_probe)
        # An image was never offered, so it may be forbidden or undefined.
        unfit = {
            it
            for it in images
            if self.forbidden_in([it]) or not is_finite([it], self.values, length)
        }
        orbits = {leaf: symmetry.orbit(leaf) for leaf in given}
        fit = [leaf for leaf in given if unfit.isdisjoint(orbits[leaf])]
        self.altered = [leaf for leaf in fit if symmetry.altered([leaf])]
        self._images = [leaf for it in self.altered for leaf in orbits[it]]
        self.rare = [leaf for leaf in self.rare if leaf in fit]
        self.leaves, leaves = [], self.leaves
        covered = set(given).difference(fit)
        for leaf in leaves:
            if leaf in covered:
                continue
            covered.update(orbits[leaf])
            if symmetry.altered([leaf]):
                self._add_over_images(leaf, symmetry)
            else:
                self.leaves.append(leaf)
        self._drop_forbidden()
        for nodes in self.starts:
            self._require_symmetric(nodes, symmetry)

    def _add_over_images(self, leaf: Leaf, symmetry: Symmetry) -> None:
        for kind, operator in KINDS.items():
            branch = symmetry.enclosed([leaf], kind)
            whole = Leaf(f"{operator.name} {leaf.name}", leaf.ret, definition=branch)
            # A leaf that only changes its sign has the sum 0.
            if np.any(self._on_probe(whole)):
                symmetry.note_unchanged(whole)
                self._unnamed[whole] = branch
                self.leaves.append(whole)

    def _require_symmetric(self, nodes: Nodes, symmetry: Symmetry) -> None:
        least, greatest = (
            self.values(symmetry.enclosed(nodes, kind), self.probe_rows) for kind in ("min", "max")
        )
        if not np.allclose(least, greatest, 1e-6, 0, equal_nan=True):
            objects = [
                name for group in symmetry.groups_of(symmetry.altered(nodes)) for name in group
            ]
            raise ValueError(
                f"the starting formula {to_text(nodes)} changes when {' and '.join(objects)} swap"
            )

    def _keep_definite(self, mirror: Mirror, options: VocabularyOptions) -> None:
        """Drop the leaves that are neither even nor odd, and refuse the user's own of that kind."""
        for name in options.blocks:
            if mirror.parity([self.scope.leaf(name)]) == MIXED:
                raise ValueError(
                    f"the block {name!r} is neither even nor odd, so parity rules it out"
                )
        for number, start in enumerate(self.starts, 1):
            if mirror.parity(start) != mirror.wanted:
                raise ValueError(f"the form of starting formula {number} is not {options.parity}")
        for leaf in self.altered:
            assert self.symmetry
            if len({mirror.parity([image]) for image in self.symmetry.orbit(leaf)}) > 1:
                raise ValueError(f"{leaf.name!r} swaps with an input of the other parity")
        self.leaves = [leaf for leaf in self.leaves if mirror.parity([leaf]) != MIXED]
        if mirror.wanted == ODD:
            self.leaves += [leaf for leaf in self.rare if leaf not in self.altered]
            self.rare = []
            mirror.require_odd(self.all_leaves, options.over)


def _with_leaves(nodes: Nodes, branches: Mapping[Leaf, Nodes]) -> Nodes:
    """With each of these branches, or the opposite of a difference, replaced by its leaf."""
    for leaf, branch in branches.items():
        forms: list[tuple[Nodes, Nodes]] = [(branch, [leaf])]
        if branch[0].token is ops.SUB:
            opposite = apply(ops.SUB, *reversed(list(arguments_at(branch, 0))))
            forms.append((opposite, apply(ops.NEG, [leaf])))
        for form, short in forms:
            for site in reversed(range(len(nodes))):
                if nodes[site : site + len(form)] == form:
                    nodes = grafted(nodes, site, short)
    return nodes


def is_constant(values: Floats) -> bool:
    """To within the rounding of a file that stores few digits."""
    return bool(np.std(values) <= 1e-3 * abs(np.mean(values)))


def is_light(mass: Floats, momentum: Floats) -> bool:
    return bool(np.quantile(mass, 0.9) < 0.02 * np.median(momentum))
