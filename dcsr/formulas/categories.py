"""The leaves for text: a column of categories, and `(region == 'barrel')`, which is 1 or 0."""

from collections.abc import Sequence
from functools import partial, reduce

from dcsr.formulas.trees import FIXED, Constant, Leaf, Nodes, apply
from dcsr.tables import operators as ops
from dcsr.tables.arrays import Floats, Table
from dcsr.tables.categories import codes_of
from dcsr.tables.dimensions import DIMENSIONLESS, Dimension


class TextColumn(Leaf):
    """A column of text. Its values in a tree are each event's place among the `categories`.

    If those are not stated, they are the ones that formulas name, and any other text is allowed.
    """

    def __init__(self, name: str, unit: str | None, categories: Sequence[str] | None) -> None:
        super().__init__(name, DIMENSIONLESS, unit)
        is_list = isinstance(categories, list | tuple)
        if categories is not None and not (
            is_list and all(isinstance(it, str) for it in categories)
        ):
            raise ValueError(f"the categories of {name!r} must be a list of texts")
        self.categories, self.is_complete = list(categories or ()), categories is not None
        self._indicators: dict[str, Indicator] = {}

    def indicator(self, category: str) -> "Indicator":
        if category not in self.categories:
            if self.is_complete:
                raise ValueError(f"{category[:30]!r} is not among the categories of {self.name!r}")
            self.categories.append(category)
        if category not in self._indicators:
            self._indicators[category] = Indicator(self, category)
        return self._indicators[category]

    def codes(self, table: Table) -> Floats:
        return codes_of(table, self.name, self.categories, self.is_complete)


class Indicator(Leaf):
    """1 in the events of one category, and 0 in the others."""

    is_inline = True

    def __init__(self, column: TextColumn, category: str) -> None:
        self.column, self.category = column, category

        def number(value: int) -> Nodes:
            return [Constant(float(value), token=FIXED)]

        # As arithmetic on the column's codes, it needs nothing new of whatever computes trees.
        apart = apply(ops.ABS, apply(ops.SUB, [column], number(column.categories.index(category))))
        definition = apply(ops.MAX, number(0), apply(ops.SUB, number(1), apart))
        escaped = category.replace("'", "''")
        super().__init__(f"{column.text} == '{escaped}'", DIMENSIONLESS, definition=definition)

    @property
    def text(self) -> str:
        return f"({self.name})"


class Levels(Leaf):
    """A named constant with a value for each of the `indicators`, or with one value if none."""

    def __init__(
        self, name: str, levels: Sequence[float], dimension: Dimension, indicators: Sequence[Leaf]
    ) -> None:
        definition = by_category([Constant(levels[0], dimension)], indicators[:1])
        for level, flag in zip(levels[1:], indicators[1:], strict=True):
            term = by_category([Constant(abs(level), dimension)], [flag])
            definition = apply(ops.SUB if level < 0 else ops.ADD, definition, term)
        super().__init__(name, dimension, definition=definition)
        self.levels, self.indicators = list(levels), list(indicators)


def by_category(numbers: Sequence[Constant], indicators: Sequence[Leaf]) -> Nodes:
    """The tree that gives each event the number of its category."""
    if not indicators:
        return [numbers[0]]
    terms = [apply(ops.MUL, [it], [flag]) for it, flag in zip(numbers, indicators, strict=True)]
    return reduce(partial(apply, ops.ADD), terms)
