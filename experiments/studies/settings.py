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
    ValidationError,
    field_validator,
    model_validator,
)

from observables.names import listing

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
    def _refuse_unknown_keys(cls, table: Any) -> Any:
        for key in table if isinstance(table, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(unknown("key", key, cls.model_fields))
        return table

    @field_validator("*", mode="wrap")
    @classmethod
    def _refuse_flags_as_numbers(cls, given: Any, validate: Callable[[Any], Any]) -> Any:
        value = validate(given)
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
