"""A command's flags, made from the same settings models that check a study file's keys."""

import functools
import inspect
import operator
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, is_dataclass
from types import NoneType, UnionType
from typing import Annotated, Any, Generic, Literal, TypeVar, Union, get_args, get_origin

from cyclopts import Parameter
from pydantic import ValidationError
from pydantic.fields import FieldInfo

from dcsr.tables.wording import worded_by
from experiments.commands.options import RunOptions
from experiments.settings import (
    FROM_FLAGS,
    KeyOnly,
    Option,
    Settings,
    cause_of,
    unset,
)
from experiments.wording import as_flag, assignments

S = TypeVar("S", bound=Settings)
Built = TypeVar("Built", bound=Settings)


@dataclass(frozen=True)
class Flag:
    """One option of a command. `path` leads to its field, through any nested settings."""

    path: tuple[str, ...]
    field: FieldInfo
    option: Option
    group: str | None
    help: str

    @property
    def name(self) -> str:
        return self.option.flag or f"--{self.path[-1].replace('_', '-')}"

    @property
    def identifier(self) -> str:
        return self.name.lstrip("-").replace("-", "_")

    def parameter(self) -> inspect.Parameter:
        """The flag as cyclopts reads it from a function's signature."""
        option, default = self.option, self._default()
        is_switch = default is False and not option.negatable
        details = Parameter(
            help=self.help,
            group=self.group or "Parameters",
            consume_multiple=option.several,
            allow_leading_hyphen=option.signed,
            negative=() if is_switch else None,
        )
        typed = option.type or _typed_as(self.field.annotation)
        hint: Any = Annotated[typed | None if default is None else typed, details]
        keyword = inspect.Parameter.KEYWORD_ONLY
        return inspect.Parameter(self.identifier, keyword, default=default, annotation=hint)

    def value(self, typed: Any) -> Any:
        """What was typed, as the field takes it."""
        if self.option.opposite:
            return not typed
        if self.option.example:
            typed = assignments(self.name, typed, self.option.example)
        return self.option.read(typed) if self.option.read else typed

    @property
    def recorded_default(self) -> Any:
        """The default as if it were typed, so an empty table is an empty list of entries."""
        default = self._default()
        return [] if default is None and self.field.default in ([], {}) else default

    def _default(self) -> Any:
        if self.option.opposite:
            return False
        if self.field.is_required() and self.option.default is unset:
            return inspect.Parameter.empty
        default = self.option.default
        if default is unset:
            default = self.field.get_default(call_default_factory=True)
        # Cyclopts shows a default and checks its type, which suits only a plain one.
        is_plain = isinstance(default, int | float | str) and self.option.type in (
            None,
            type(default),
        )
        return default if is_plain else None


def flags_of(model: type[Settings], path: tuple[str, ...] = ()) -> Iterator[Flag]:
    for name, field in model.model_fields.items():
        if any(it is KeyOnly for it in field.metadata):
            continue
        option = next((it for it in reversed(field.metadata) if isinstance(it, Option)), Option())
        if not option.type and (nested := _nested_settings(field.annotation)):
            yield from flags_of(nested, (*path, name))
            continue
        # A subclass that changes a field's default or check need not repeat its help.
        owners = [it for it in model.__mro__ if name in vars(it).get("__annotations__", ())]
        texts = (it.model_fields[name].description for it in owners)  # type: ignore[attr-defined]
        text = option.help or " ".join(next(filter(None, texts), "").split())
        group = option.group or owners[-1].help_group  # type: ignore[attr-defined]
        yield Flag((*path, name), field, option, group, text)


def _nested_settings(hint: Any) -> type[Settings] | None:
    choices = get_args(hint) if get_origin(hint) in (Union, UnionType) else [hint]
    models = (it for it in choices if inspect.isclass(it) and not get_origin(it))
    return next((it for it in models if issubclass(it, Settings)), None)


def _typed_as(hint: Any) -> Any:
    """A field's type without its checks, which are left to the model. A table is NAME=VALUE."""
    origin, parts = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return _typed_as(parts[0])
    if origin is dict:
        return list[str]
    if origin in (Union, UnionType):
        return functools.reduce(operator.or_, map(_typed_as, parts))
    if origin in (None, Literal):
        return NoneType if hint is None else hint
    return origin[tuple(map(_typed_as, parts))]


class Given(Generic[S]):
    """The flags that were typed for one model, for a command that has more to add to them."""

    def __init__(self, model: type[S], typed: Mapping[str, Any]) -> None:
        self._model, self._flags = model, list(flags_of(model))
        self._typed = {
            it.identifier: typed[it.identifier] for it in self._flags if it.identifier in typed
        }

    @property
    def flags(self) -> list[str]:
        """The names of those that were typed, such as `--max-size`."""
        return [it.name for it in self._flags if it.identifier in self._typed]

    @property
    def values(self) -> dict[str, Any]:
        """Each flag as it was typed, or else its default, for the record of a run's settings."""
        return {it.identifier: it.recorded_default for it in self._flags} | self._typed

    def settings(self, **more: Any) -> S:
        return self.build(self._model, **more)

    def build(self, model: type[Built], **more: Any) -> Built:
        """Checked settings of the model or of a subclass, from the flags and `more` keys."""
        table: dict[str, Any] = {}
        for flag in self._flags:
            if flag.identifier in self._typed:
                inner = table
                for name in flag.path[:-1]:
                    inner = inner.setdefault(name, {})
                inner[flag.path[-1]] = flag.value(self._typed[flag.identifier])
        self._add_defaults(table)
        try:
            return model.model_validate(table | more, context=FROM_FLAGS)
        except ValidationError as error:
            place = error.errors()[0]["loc"]
            names = (it.name for it in self._flags if it.path == place[: len(it.path)])
            message = ": ".join(filter(None, [next(names, ""), cause_of(error, "option")]))
            raise ValueError(message) from None

    def _add_defaults(self, table: dict[str, Any]) -> None:
        """Give a flag its own default, unless it belongs to nested settings that are not used."""
        for flag in (it for it in self._flags if it.option.default is not unset):
            inner: Any = table
            for name in flag.path[:-1]:
                inner = inner and inner.get(name)
            if inner is table or inner:
                inner.setdefault(flag.path[-1], flag.option.default)


def command(function: Callable[..., None]) -> Callable[..., None]:
    """Replace each parameter that is typed `Model` or `Given[Model]` by the model's flags.

    Other parameters are left to cyclopts. A flag that several models declare goes to all of them.
    """
    parameters: dict[str, inspect.Parameter] = {}
    models: dict[str, Any] = {}
    groups: dict[str, Any] = {}
    names: dict[str, str] = {}
    for name, parameter in inspect.signature(function).parameters.items():
        hint: Any = parameter.annotation
        if model := get_args(hint)[0] if get_origin(hint) is Given else _nested_settings(hint):
            models[name] = model, get_origin(hint) is Given
            for flag in flags_of(model):
                parameters.setdefault(flag.identifier, flag.parameter())
                names.setdefault("not " * flag.option.opposite + flag.path[-1], flag.name)
        elif is_dataclass(hint):
            groups[name] = hint
            parameters[name] = parameter.replace(annotation=groups[name] | None, default=None)
        else:
            parameters[name] = parameter
    own = inspect.signature(function).parameters.keys() - models.keys()

    @functools.wraps(function)
    def run(*positional: Any, **typed: Any) -> None:
        arguments = {name: value for name, value in typed.items() if name in own}
        with worded_by(functools.partial(as_flag, names=names)):
            for name, (model, is_unfinished) in models.items():
                given = Given(model, typed)
                arguments[name] = given if is_unfinished else given.settings()
            for name, group in groups.items():
                arguments[name] = arguments.get(name) or group()
            # Workers start here, so that they are ready when the function's imports are done.
            reporting = [it for it in arguments.values() if isinstance(it, RunOptions) and it.out]
            with reporting[0].rendering_figures() if reporting else nullcontext():
                function(*positional, **arguments)

    del run.__wrapped__
    run.__signature__ = inspect.Signature(list(parameters.values()))  # type: ignore[attr-defined]
    run.__annotations__ = {name: it.annotation for name, it in parameters.items()}
    return run
