"""`Formula`: a dimensionally correct expression of named columns."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from dcsr.formulas import code, latex
from dcsr.formulas.categories import TextColumn
from dcsr.formulas.exchanges import Exchange, Image
from dcsr.formulas.parsing import Scope, constant_text
from dcsr.formulas.printing import to_text
from dcsr.formulas.reductions import ListColumn, size_of
from dcsr.formulas.safety import is_irc_safe
from dcsr.formulas.trees import (
    Call,
    DimensionError,
    Leaf,
    Nodes,
    columns_of,
    evaluate,
    expanded,
    leaves_of,
    unrolled,
)
from dcsr.tables.arrays import Floats, Table
from dcsr.tables.columns import column_of, lists_of
from dcsr.tables.files import atomic_write, note_input, write_bytes
from dcsr.tables.jagged import flattened
from dcsr.tables.operators import Operator
from dcsr.tables.stored import formats

if TYPE_CHECKING:
    import sympy

    from dcsr.tables.training_events import TrainingEvents

# The record of a formula's training events lies beside it, or serves all those of a run folder.
SEEN_SUFFIX, SEEN_FILE = ".seen.npz", "seen.npz"
MAX_FILE_BYTES = 1_000_000
# Blocks of events this long keep the intermediate arrays in the processor's cache.
_CHUNK = 16_384
# The kernels over lists make their own blocks, and each call of them has to write a program.
_CHUNK_OF_LISTS = 262_144


class Formula:
    """An observable: it has a `name`, a `unit` and `inputs`, and gives one value per event.

    >>> units = {"pt": "GeV", "met": "GeV", "dphi": "deg"}
    >>> mt = Formula.parse("sqrt(2*pt*met*(1 - cos(dphi)))", units)
    >>> mt.unit, mt.inputs
    ('GeV', ('pt', 'met', 'dphi'))
    >>> mt({"pt": [40.0], "met": [40.0], "dphi": [180.0]})
    array([80.])
    """

    # The record itself, or its file until it is first needed.
    _training: "TrainingEvents | Path | None" = None

    def __init__(self, text: str, scope: Scope, name: str, unit: str | None) -> None:
        if not isinstance(name, str) or not name:
            raise ValueError(f"a formula's name is text, not {name!r}")
        wanted, factor = scope.system.resolve(unit)
        self._nodes = scope.parse(text)
        dimension = self._nodes[0].ret
        if unit is not None and dimension is not wanted:
            raise DimensionError(f"the formula has the unit {dimension}, not {unit or wanted}")
        self._factor = 1 / factor
        self._columns = columns_of(self._nodes)
        if twice := [name for name, count in Counter(self.inputs).items() if count > 1]:
            if twice[0] in scope.texts:
                raise ValueError(f"the column {twice[0]!r} is used both as text and as a number")
            raise ValueError(
                f"the column {twice[0]!r} is a field of a list, so it needs an index wherever it "
                "is used, as in sum(pt[i] for i in Jet) for Jet_pt"
            )
        has_units = dimension.powers or any(leaf.unit is not None for leaf in self._columns)
        self.name = name
        self.unit = unit if unit is not None else str(dimension) if has_units else ""
        # A unit that cannot be read back would make a file that cannot be loaded.
        scope.system.resolve(self.unit)

    @classmethod
    def parse(
        cls,
        text: str,
        units: Mapping[str, str | None] | None = None,
        *,
        name: str = "formula",
        unit: str | None = None,
        constants: Mapping[str, str | float] | None = None,
        definitions: Mapping[str, str] | None = None,
        operators: Iterable[Operator] = (),
        vectors: Mapping[str, Sequence[str]] | None = None,
        categories: Mapping[str, Sequence[str]] | None = None,
    ) -> "Formula":
        """Read a formula and check its dimensions. Without `units`, all is a pure number.

        `unit` is the unit to give results in, `constants` are named quantities such as
        `{"m_W": "80.4 GeV"}`, and `definitions` are named formulas that the text may use.
        `vectors` has the columns that swap under `for b1 <-> b2`, if their names do not say so:
        `{"b1": ("px1", "py1"), "b2": ("px2", "py2")}`. `categories` has all the texts that a
        column may hold, as in `{"region": ["barrel", "endcap"]}`; any other is then an error.
        """
        named = {key: constant_text(key, value) for key, value in (constants or {}).items()}
        scope = Scope(units, named | dict(definitions or {}), operators, vectors, categories)
        return cls(text, scope, name, unit)

    @classmethod
    def from_tree(cls, nodes: Nodes, name: str = "formula", unit: str | None = None) -> "Formula":
        """A tree's formula. It is read from its text, so that what is printed is computed."""
        return cls.parse(**_parts(nodes), name=name, unit=unit)

    @property
    def inputs(self) -> tuple[str, ...]:
        """The columns that it reads, in the order of the exported functions' arguments."""
        return tuple(leaf.name for leaf in self._columns)

    @property
    def units(self) -> dict[str, str | None]:
        """The unit of each input."""
        return {leaf.name: leaf.unit for leaf in self._columns}

    @property
    def categories(self) -> dict[str, tuple[str, ...]]:
        """The inputs that hold text, each with the categories that the formula knows."""
        return {it.name: tuple(it.categories) for it in self._columns if isinstance(it, TextColumn)}

    @property
    def lists(self) -> dict[str, tuple[str, ...]]:
        """The lists of objects that it runs over, each with the inputs that hold its fields."""
        fields = [leaf for leaf in self._columns if isinstance(leaf, ListColumn)]
        return {it.over: tuple(f.name for f in fields if f.over == it.over) for it in fields}

    @property
    def definitions(self) -> dict[str, str]:
        """The named constants, invariants and blocks that it uses."""
        return dict(_parts(self._nodes)["definitions"])

    @property
    def operators(self) -> list[Operator]:
        """The user-defined operators that it uses."""
        return list(_parts(self._nodes)["operators"])

    @property
    def size(self) -> int:
        """The number of nodes; a name counts as one, and a sum as one more than its body."""
        return size_of(self._nodes)

    @property
    def is_irc_safe(self) -> bool:
        """Whether its form proves that its sums over lists are infrared and collinear safe.

        Its ordinary columns are taken to be safe.
        """
        return is_irc_safe(self._nodes)

    @property
    def training_events(self) -> "TrainingEvents | None":
        """The record of the events that it was learned from, if it has one."""
        if isinstance(self._training, Path):
            # Imported here so that `dcsr export` need not wait for pandas.
            from dcsr.tables.training_events import TrainingEvents

            self._training = TrainingEvents.load(self._training).of_inputs(self.units)
        return self._training

    def learned_from(self, events: "TrainingEvents | None") -> "Formula":
        """Note the events that this formula was learned from, and return it."""
        self._training = events and events.of_inputs(self.units)
        return self

    def seen(self, table: Table) -> NDArray[np.bool_]:
        """Which rows are events that it was learned from, or varied copies of them."""
        from dcsr.tables.frames import as_frame

        events = self.training_events
        return np.zeros(_length(table), bool) if events is None else events.seen(as_frame(table))

    def renamed(self, name: str) -> "Formula":
        return self._alike(Formula.from_dict(self.to_dict() | {"name": name}))

    def _alike(self, other: "Formula") -> "Formula":
        other._training = self._training
        return other

    def expand(self) -> "Formula":
        """The same formula in raw columns alone."""
        return self._alike(Formula.from_tree(expanded(self._nodes), self.name, self.unit))

    def __call__(self, table: Table) -> Floats:
        """One value per event, in `unit`. Columns stated in other units are converted."""
        table = flattened(table)
        columns: dict[str, Any] = {leaf.name: _read(table, leaf) for leaf in self._columns}
        lengths = {name: len(values) for name, values in columns.items()}
        if len(set(lengths.values())) > 1:
            raise ValueError(f"the columns differ in length: {lengths}")
        result = np.empty(next(iter(lengths.values())) if lengths else _length(table))
        size = _CHUNK_OF_LISTS if self.lists else _CHUNK
        for start in range(0, len(result), size):
            part = result[start : start + size]
            chunk = {name: values[start : start + size] for name, values in columns.items()}
            np.multiply(evaluate(self._nodes, chunk, len(part)), self._factor, out=part)
        return result

    def __str__(self) -> str:
        return to_text(self._nodes)

    def __repr__(self) -> str:
        return f"Formula({str(self)!r}, name={self.name!r}, unit={self.unit!r})"

    def _repr_latex_(self) -> str:
        return f"${latex.equation(self.name, self._nodes, self.unit)}$"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Formula) and self.to_dict() == other.to_dict()

    def __hash__(self) -> int:
        return hash(str(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return Formula.from_dict, (self.to_dict(),), {"_training": self._training}

    def to_sympy(self, expand: bool = True) -> "sympy.Expr":
        """In plain symbols named as the columns; `expand=False` keeps defined names as symbols.

        A field of the list `Jet` is an `IndexedBase` with the indices 0 to `n_Jet - 1`.
        """
        from dcsr.formulas.symbolic import to_sympy

        return to_sympy((expanded if expand else unrolled)(self._nodes), self._factor, expand)

    def to_latex(self, expand: bool = False) -> str:
        """Maths without the surrounding dollar signs."""
        return latex.to_latex(expanded(self._nodes) if expand else self._nodes)

    def to_python(self, expand: bool = False) -> str:
        """The source of a NumPy function of the inputs."""
        return code.to_python(self._function(expand))

    def to_cpp(self, expand: bool = False) -> str:
        """The source of a C++ function of the inputs, for ROOT's RDataFrame."""
        return code.to_cpp(self._function(expand))

    def _function(self, expand: bool) -> code.Function:
        nodes = expanded(self._nodes) if expand else self._nodes
        return code.Function(self.name, nodes, self._columns, self.unit, self._factor)

    def to_dict(self) -> dict[str, Any]:
        parts = _parts(self._nodes)
        if parts["operators"]:
            from dcsr.formulas.custom_operators import describe_operator

            parts["operators"] = [describe_operator(each) for each in parts["operators"]]
        return formats.FORMULA.stamped({"name": self.name, "unit": self.unit, **parts})

    @classmethod
    def from_dict(cls, stored: Any) -> "Formula":
        stored = formats.FORMULA.upgraded(stored)
        stored = {"vectors": {}, "categories": {}} | stored
        for field, kind in _FIELDS.items():
            if not isinstance(stored.get(field), kind):
                raise ValueError(f"the formula's field {field!r} is missing or damaged")
        parts = {field: stored[field] for field in _FIELDS}
        try:
            if parts["operators"]:
                from dcsr.formulas.custom_operators import restore_operator

                parts["operators"] = [restore_operator(each) for each in parts["operators"]]
            return cls.parse(**parts)
        except (LookupError, TypeError, OverflowError) as error:
            raise ValueError(f"the formula's units or operators are damaged: {error!r}") from error

    def save(self, path: str | PathLike[str], overwrite: bool = False) -> None:
        """Write versioned JSON, atomically. A record of its events goes to NAME.seen.npz."""
        content = json.dumps(self.to_dict(), indent=2) + "\n"
        events, record = self.training_events, Path(path).with_suffix(SEEN_SUFFIX)
        with atomic_write(path, overwrite=overwrite) as file:
            file.write(content.encode())
            # First, so that the formula never lies there without its record, or with another's.
            if events is not None:
                write_bytes(record, events.to_bytes(), overwrite=overwrite)
            elif Path(path).exists():
                record.unlink(missing_ok=True)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Formula":
        note_input(path)
        if Path(path).stat().st_size > MAX_FILE_BYTES:
            raise ValueError(f"{path} is not a formula file: it is over {MAX_FILE_BYTES} bytes")
        with formats.FORMULA.opened(Path(path)) as stored:
            formula = cls.from_dict(stored)
        records = Path(path).with_suffix(SEEN_SUFFIX), Path(path).with_name(SEEN_FILE)
        if record := next(filter(Path.is_file, records), None):
            note_input(record)
            formula._training = record.absolute()
        return formula


_FIELDS = {
    "name": str,
    "unit": str,
    "text": str,
    "units": dict,
    "definitions": dict,
    "operators": list,
    "vectors": dict,
    "categories": dict,
}


def _parts(nodes: Nodes) -> dict[str, Any]:
    """The arguments of `Formula.parse` that give these nodes."""
    leaves = leaves_of(nodes)
    every_node = [node for leaf in leaves for node in leaf.sources] + nodes
    operators = {node.name: node.token for node in every_node if isinstance(node, Call)}
    named = [leaf for leaf in leaves if not isinstance(leaf, Image) and not leaf.is_inline]
    texts = [leaf for leaf in leaves if isinstance(leaf, TextColumn) and leaf.is_complete]
    vectors = {
        name: list(columns)
        for each in operators.values()
        if isinstance(each, Exchange)
        for name, columns in each.objects.components.items()
        if any(name in group for group in each.groups)
    }
    return {
        "text": to_text(nodes),
        "units": {leaf.name: leaf.unit for leaf in leaves if not leaf.sources},
        "definitions": {leaf.name: to_text(leaf.definition) for leaf in named if leaf.definition},
        "operators": [each for each in operators.values() if each.definition is not None],
        **({"vectors": vectors} if vectors else {}),
        **({"categories": {it.name: list(it.categories) for it in texts}} if texts else {}),
    }


def _read(table: Table, column: Leaf) -> Any:
    if isinstance(column, TextColumn):
        return column.codes(table)
    return (lists_of if column.over else column_of)(table, column.name, column.unit)


def _length(table: Table) -> int:
    return len(next(iter(table.values()), ())) if isinstance(table, Mapping) else len(table)
