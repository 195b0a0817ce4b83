"""How the parameters that a library's message names are written as flags and as study keys."""

import json
import shlex
from collections.abc import Iterable, Mapping

from dcsr.tables.wording import Argument

# The libraries' parameters whose keys have other names.
KEYS_OF_PARAMETERS = {
    "mapping": "map",
    "definitions": "define",
    "trusted": "trust",
    "max_time": "time",
    "random_state": "seed",
    "n_jobs": "jobs",
}
# The flags that are not spelled like their keys, unless a command's own settings say otherwise.
USUAL_FLAGS = {"units": "--unit", "cuts": "--cut", "variables": "--variable", "masses": "--mass"}


def as_flag(argument: Argument, names: Mapping[str, str] | None = None) -> str:
    """An argument as it is typed. `names` has the flags of the fields of a command's settings.

    A switch that sets a field to false stands in `names` as `not FIELD`.

    >>> as_flag(Argument("definitions", {"ht": "sum(Jet_pt)"})), as_flag(Argument("max_size"))
    ("--define 'ht=sum(Jet_pt)'", '--max-size')
    """
    key, value = KEYS_OF_PARAMETERS.get(argument.name, argument.name), argument.value
    if value is False and names and f"not {key}" in names:
        return names[f"not {key}"]
    flag = (names or {}).get(key) or USUAL_FLAGS.get(key) or f"--{key.replace('_', '-')}"
    if value is False:
        return f"--no-{flag.removeprefix('--')}"
    if value is None or value is True:
        return flag
    entries = list(value.items()) if isinstance(value, Mapping) else value
    words = map(_entry, entries if isinstance(entries, list) else [entries])
    return " ".join([flag, *(shlex.quote(str(word)) for word in words)])


def assignments(option: object, entries: Iterable[str], example: str) -> dict[str, str]:
    """The entries NAME=VALUE of an option as a table."""
    result: dict[str, str] = {}
    for entry in entries:
        name, equals, value = (part.strip() for part in entry.partition("="))
        if not (name and equals):
            raise ValueError(f"cannot read {option} {entry!r}; write it like {option} '{example}'")
        if result.setdefault(name, value) != value:
            raise ValueError(f"{option} gives {name!r} twice")
    return result


def as_key(argument: Argument) -> str:
    """An argument as a study file has it.

    >>> as_key(Argument("mapping", {"l1": "Muon[0]"})), as_key(Argument("tree"))
    ('map = { "l1" = "Muon[0]" }', 'tree')
    """
    key, value = KEYS_OF_PARAMETERS.get(argument.name, argument.name), argument.value
    if isinstance(value, Mapping):
        entries = (f"{_toml(name)} = {_toml(item)}" for name, item in value.items())
        return f"{key} = {{ {', '.join(entries)} }}"
    return key if value is None else f"{key} = {_toml(value)}"


def _toml(value: object) -> str:
    shown = [_entry(it) for it in value] if isinstance(value, list) else value
    return json.dumps(shown, ensure_ascii=False)


def _entry(entry: object) -> object:
    """A pair of a name and a value is written NAME=VALUE."""
    if not isinstance(entry, tuple):
        return entry
    return "=".join(",".join(it) if isinstance(it, list) else str(it) for it in entry)
