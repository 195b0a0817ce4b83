"""Text to column: what the steps of `dcsr.tables.syntax` mean in a cut or a definition."""

from collections.abc import Callable
from contextlib import suppress

from dcsr.tables import syntax
from dcsr.tables.syntax import Step
from dcsr.tables.units import parse_unit
from observables.expressions.columns import Column, item, selected
from observables.expressions.operations import BINARY, FUNCTIONS, UNARY, Number, constant, number
from observables.expressions.pairs import BestPair, best_pair

MAX_INDEX = 10**9


def parse(text: str, lookup: Callable[[str], Column]) -> Column:
    """The column that an expression describes. `lookup` gives the column of a name."""
    # The right side of each operator, which a chained comparison uses a second time.
    right_of: dict[Column, Column] = {}

    def is_column(name: str) -> bool:
        with suppress(ValueError):
            lookup(name)
            return True
        return False

    pair_calls = _pair_calls(text, is_column)

    def build(step: Step, *arguments: Column) -> Column:
        name = text[step.span]
        if any(start < step.position < end for start, (end, _) in pair_calls.items()):
            # `best_pair` reads its own arguments, since names mean something else within them.
            return number(0)
        match step.kind:
            case "number" if step.unit:
                return constant(name, float(step.text), parse_unit(step.unit))
            case "number":
                return number(syntax.number_of(step), step.is_enclosed)
            case "text":
                return constant(name, step.text, None)
            case "name":
                return _named(step.text, lookup)
            case "quoted":
                return _quoted(step.text, lookup)
            case "index":
                return indexed(*arguments)
            case "field" if len(step.names) == 1:
                return indexed(_quoted(step.text, lookup), _named(step.names[0], lookup))
            case "field" | "for":
                raise ValueError(
                    f"only a formula can use {name!r}; write whole lists here, as in "
                    "sum(Jet_pt*Jet_eta), or save a dcsr.Formula and give its file to dcsr apply"
                )
            case "call" if step.text.lower() == syntax.BEST_PAIR:
                _, texts = pair_calls[step.position]
                return _of_pair(best_pair(name, texts, lookup, parse), step.field)
            case "call":
                return syntax.function_of(step, FUNCTIONS)(name, *arguments)
            case "sign" if step.arity == 1:
                return UNARY[step.text](name, *arguments)
        left, right = arguments
        if step.kind == "chained":
            column = BINARY["and"](name, left, BINARY[step.text](name, right_of[left], right))
        else:
            column = BINARY[step.text](name, left, right)
        right_of[column] = right
        return column

    return syntax.read(text, build, is_column)


def _pair_calls(text: str, is_column: Callable[[str], bool]) -> dict[int, tuple[int, list[str]]]:
    """For the start of each call of `best_pair`, its end and the text of its arguments."""
    calls = {}

    def note(step: Step, *arguments: Step) -> Step:
        if step.kind == "call" and step.text.lower() == syntax.BEST_PAIR:
            calls[step.position] = step.span.stop, [text[it.span] for it in arguments]
        return step

    if syntax.BEST_PAIR in text.lower():
        syntax.read(text, note, is_column)
    return calls


def _of_pair(pair: BestPair, field: str) -> Column:
    """`best_pair(...).pt`, or the pair itself if no field is named."""
    if not field:
        return pair
    return _named(field, lambda own: pair.part(pair.name, own))


def indexed(column: Column, index: Column) -> Column:
    """`Jet_pt[0]` or `Jet_pt[Jet_pt > 30 GeV]`."""
    if isinstance(index, Number) and index.value.is_integer() and abs(index.value) < MAX_INDEX:
        return item(column, int(index.value))
    return selected(column, index)


def _named(name: str, lookup: Callable[[str], Column]) -> Column:
    """`Jet_pt[0]` is the first entry of a list or, failing that, a column with that very name."""
    base, _, index = name.partition("[")
    if not index.endswith("]"):
        return lookup(name)
    try:
        return indexed(lookup(base), number(float(index[:-1])))
    except ValueError:
        with suppress(ValueError):
            return lookup(name)
        raise


def _quoted(name: str, lookup: Callable[[str], Column]) -> Column:
    """A formula's input may be an expression such as `sum(Jet_pt)`, which it prints as a name."""
    try:
        return lookup(name)
    except ValueError:
        if syntax.names_in(name) - {name}:
            with suppress(ValueError):
                return parse(name, lookup)
        raise
