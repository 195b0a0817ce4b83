"""What all tables of a study file share: known keys only, and errors that name the key."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveFloat,
    ValidationError,
    field_validator,
    model_validator,
)

from dcsr.tables.units import quantity_in
from observables.base.names import listing

T = TypeVar("T")


class SampleReference(str):
    """The name of a sample."""


class VariableReference(str):
    """A column, expression, pattern, catalogue name or group, or an earlier stage's variable."""


class StageReference(str):
    """The name of an earlier stage."""


SampleName = Annotated[str, AfterValidator(SampleReference)]
Variable = Annotated[str, AfterValidator(VariableReference)]
StageName = Annotated[str, AfterValidator(StageReference)]
# A list, of which a single entry may be written bare.
Many = Annotated[list[T], BeforeValidator(lambda it: it if isinstance(it, list) else [it])]
Some = Annotated[Many[T], Field(min_length=1)]
# A key that changes only the report, so that editing it reruns nothing.
Shown = Annotated[T, Field(exclude=True)]

Energy = Annotated[float, BeforeValidator(lambda it: quantity_in(it, "GeV"))]
CrossSection = Annotated[PositiveFloat, BeforeValidator(lambda it: quantity_in(it, "fb"))]
Luminosity = Annotated[PositiveFloat, BeforeValidator(lambda it: quantity_in(it, "1/fb"))]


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


@contextmanager
def at_key(key: str) -> Iterator[None]:
    """Say which key of the study file an error is about."""
    try:
        yield
    except ValidationError as error:
        first = error.errors()[0]
        path = key + "".join(
            f"[{it + 1}]" if isinstance(it, int) else f".{it}" for it in first["loc"]
        )
        if first["type"] == "value_error":
            cause = str(first["ctx"]["error"])
        elif first["type"] == "missing":
            cause = "this key is needed"
        elif first["type"] == "too_long":
            cause = f"it may have at most {first['ctx']['max_length']:,} entries"
        else:
            cause = f"{first['msg'].replace('Input', 'it', 1)}, not {str(first['input'])[:60]!r}"
        raise ValueError(f"{path.lstrip('.')}: {cause}".removeprefix(": ")) from None
    except (ValueError, FileNotFoundError, IsADirectoryError) as error:
        raise ValueError(f"{key}: {error}") from error


class Settings(BaseModel):
    """A table of a study file."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: Any) -> Any:
        return with_keys(table, cls.model_fields) if isinstance(table, dict) else table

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
