"""Settings models, which give a study file its keys and a command its flags.

A field's name is its key. Its flag is that name with hyphens, unless its `Option` says otherwise,
and the docstring below the field is the flag's help. This module and the models stay light, since
`--help` imports them.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass
from difflib import get_close_matches
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveFloat,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from dcsr.tables.wording import worded_by
from experiments.wording import as_key
from observables.base.names import listing

T = TypeVar("T")
# The context in which a model checks values that came from flags.
FROM_FLAGS = "flags"
unset: Any = object()


@dataclass(frozen=True, eq=False)
class Option:
    """How a field is typed on the command line, where that differs from its key.

    Parameters
    ----------
    flag
        The flag's own spelling, such as `--variable` for the key `inputs`.
    several
        Several values may follow the flag in a row.
    signed
        A value may start with a minus sign.
    opposite
        The flag is a switch that sets the field to false, as `--raw` does for `vectors`.
    negatable
        A switch that is off by default can also be turned off again, as with `--no-overwrite`.
    example
        The field is a table, and each flag gives one entry, like this one: `m_W=80.4 GeV`.
    type, read
        The type that is typed, and a function from that to the field's value.
    default
        The flag's default, where a release gave it another than the key.
    help, group
        In place of the field's docstring and of the model's `help_group`.
    """

    flag: str | None = None
    _: KW_ONLY
    several: bool = False
    signed: bool = False
    opposite: bool = False
    negatable: bool = False
    example: str | None = None
    type: Any = None
    read: Callable[[Any], Any] | None = None
    default: Any = unset
    help: str | None = None
    group: str | None = None


Several, Signed = Option(several=True), Option(signed=True)
# These mark a field that has no flag, and one that a study file may not give.
KeyOnly, FlagOnly = object(), object()


class SampleReference(str):
    """The name of a sample."""


class VariableReference(str):
    """A column, expression, pattern, catalogue name or group, or an earlier stage's variable."""


class CategoryReference(VariableReference):
    """A variable whose values only tell events apart, and so may be text."""


class StageReference(str):
    """The name of an earlier stage."""


SampleName = Annotated[str, AfterValidator(SampleReference)]
Variable = Annotated[str, AfterValidator(VariableReference)]
Category = Annotated[str, AfterValidator(CategoryReference)]
StageName = Annotated[str, AfterValidator(StageReference)]
# A list, of which a single entry may be written bare.
Many = Annotated[list[T], BeforeValidator(lambda it: it if isinstance(it, list) else [it])]
Some = Annotated[Many[T], Field(min_length=1)]
# A key that changes only the report, so that editing it reruns nothing.
Shown = Annotated[T, Field(exclude=True)]


def _in_unit(unit: str) -> BeforeValidator:
    """A number in this unit, or a text with its own."""

    def converted(given: Any) -> Any:
        # Imported here so that `--help` need not wait for NumPy.
        from dcsr.tables.units import quantity_in

        return quantity_in(given, unit)

    return BeforeValidator(converted)


Energy = Annotated[float, _in_unit("GeV")]
CrossSection = Annotated[PositiveFloat, _in_unit("fb")]
Luminosity = Annotated[PositiveFloat, _in_unit("1/fb")]


def with_keys(table: dict[str, Any], known: Iterable[str]) -> dict[str, Any]:
    """With its keys as `known` spells them, whatever their letter case and hyphens."""
    spelled, known = {}, list(known)
    for given, value in table.items():
        if (key := usual_spelling(given)) not in known:
            raise ValueError(unknown("key", given, known))
        if key in spelled:
            raise ValueError(f"the key {key} is given twice")
        spelled[key] = value
    return spelled


def usual_spelling(word: str) -> str:
    return word.strip().lower().replace("-", "_")


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    """
    >>> unknown("key", "evnts", ["events", "seed"])
    "there is no key 'evnts'; did you mean 'events'?"
    """
    by_lower = {other.lower(): other for other in known}
    if near := get_close_matches(name.lower()[:100], by_lower, n=1):
        hint = f"did you mean {by_lower[near[0]]!r}?"
    else:
        hint = f"choose from {listing(by_lower.values(), 40)}" if by_lower else "there are none"
    return f"there is no {what} {name[:100]!r}; {hint}"


# pydantic would name Python's types and our classes.
_IN_TOML = {
    "dict_type": "it should be a table, as in { name = value }",
    "model_type": "it should be a table, as in { key = value }",
    "tuple_type": "it should be a list",
}


def cause_of(error: ValidationError, what: str = "key") -> str:
    """What is wrong with the first value that a model refused."""
    first = error.errors()[0]
    if first["type"] == "value_error":
        return str(first["ctx"]["error"])
    if first["type"] == "missing":
        # A tuple that is too short lacks a numbered entry, and not a key.
        if isinstance(first["loc"][-1], int):
            return f"this entry is missing from {str(list(first['input']))[:60]}"
        return f"this {what} is needed"
    if first["type"] == "too_long":
        return f"it may have at most {first['ctx']['max_length']:,} entries"
    if first["type"] == "none_required":
        return f"this {what} does not apply here"
    wanted = _IN_TOML.get(first["type"]) or first["msg"].replace("Input", "it", 1)
    return f"{wanted}, not {str(first['input'])[:60]!r}"


@contextmanager
def at_key(key: str) -> Iterator[None]:
    """Say which key of the study file an error is about, and word its arguments as keys."""
    with worded_by(as_key):
        try:
            yield
        except ValidationError as error:
            place = error.errors()[0]["loc"]
            path = key + "".join(f"[{it + 1}]" if isinstance(it, int) else f".{it}" for it in place)
            raise ValueError(f"{path.lstrip('.')}: {cause_of(error)}".removeprefix(": ")) from None
        except (ValueError, FileNotFoundError, IsADirectoryError) as error:
            raise ValueError(f"{key}: {error}") from error


class Settings(BaseModel):
    """A table of a study file, or a group of a command's options."""

    # A command builds only the models that it fills in, and `--help` builds none.
    model_config = ConfigDict(
        frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )
    # The heading in `--help` of the fields that a class declares.
    help_group: ClassVar[str | None] = None

    @classmethod
    def known_keys(cls) -> list[str]:
        """The keys that a study file may give."""
        return [
            field.alias or name
            for name, field in cls.model_fields.items()
            if not any(it is FlagOnly for it in field.metadata)
        ]

    @model_validator(mode="before")
    @classmethod
    def _only_known_keys(cls, table: Any, info: ValidationInfo) -> Any:
        if not isinstance(table, dict) or info.context == FROM_FLAGS:
            return table
        return with_keys(table, cls.known_keys())

    @field_validator("*", mode="wrap")
    @classmethod
    def _as_meant(cls, given: Any, validate: Callable[[Any], Any]) -> Any:
        """A choice may be in any letter case, and a flag is no number."""
        try:
            value = validate(given)
        except ValidationError as error:
            if not (isinstance(given, str) and error.errors()[0]["type"] == "literal_error"):
                raise
            value = validate(given.lower())
        if isinstance(given, bool) and not isinstance(value, bool):
            raise ValueError("it cannot be true or false")
        return value


def references(value: Any, sort: type, key: str = "") -> Iterator[tuple[str, str]]:
    """The names of one sort anywhere in some settings, each after its key."""
    if isinstance(value, sort):
        yield key, str(value)
    elif isinstance(value, BaseModel | dict):
        for name, item in dict(value).items():
            yield from references(name, sort, key)
            yield from references(item, sort, f"{key}.{name}")
    elif isinstance(value, list | tuple):
        for item in value:
            yield from references(item, sort, key)
