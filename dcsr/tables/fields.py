"""Which list columns formulas may sum over. The field `pt` of the list `Jet` is `Jet_pt`."""

import re
import warnings
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from dcsr.tables.lists import Lists
from dcsr.tables.roles import Role, Roles, Schema, is_identifier
from dcsr.tables.wording import Argument, ParameterError

# One list, several, or each with the fields to use. None stands for its default fields.
Over = str | Sequence[str] | Mapping[str, str | Sequence[str] | None] | None
MAX_LISTS = 20

# Positions in other lists, and the bookkeeping of ROOT and of the generators.
_REFERENCE = re.compile(
    r"\w*(?:Idx|Index)\w*|(?i:(?:\w+_)?(?:idx|index|barcode|key)\d*|f?uniqueid|fbits"
    r"|(?:mother|daughter|parent|child)\w*)|[MD][12]"
)
_CODE = re.compile(r"(?i)pdg(?:_?id)?|pid|(?:gen(?:erator)?_?)?status\w*|colou?r\d*")
_TRUTH = re.compile(r"(?i)\w*flavou?r(?:algo|phys)?|\w*(?:truth|mcmatch)\w*|n[bc]hadrons|ispu")
FIELD = Role("input", "a field of a list that is summed over")
NOT_A_CHOSEN_FIELD = Role("unused", "not among the chosen fields of its list")


def chosen_lists(over: Over) -> dict[str, tuple[str, ...] | None]:
    """Each list that `over` names, with the fields that it names for it, if any."""
    if over is None:
        return {}
    names = [over] if isinstance(over, str) else over
    if isinstance(names, Collection) and all(isinstance(it, str) and it for it in names):
        given = names if isinstance(names, Mapping) else dict.fromkeys(names)
        lists = {name: [it] if isinstance(it, str) else it for name, it in given.items()}
        if len(lists) > MAX_LISTS:
            limit = f" names {len(lists)} lists, and the limit is {MAX_LISTS}"
            raise ParameterError(Argument("over"), limit)
        if all(it is None or _are_names(it) for it in lists.values()):
            return {name: (it and tuple(dict.fromkeys(it))) or None for name, it in lists.items()}
    raise ParameterError(
        Argument("over"),
        " must be the name of a list, several names, or each name with its fields, as in ",
        Argument("over", {"Jet": ["pt", "eta"]}),
        f"; it is {over!r}",
    )


def _are_names(fields: object) -> bool:
    return isinstance(fields, list | tuple) and all(isinstance(it, str) for it in fields)


def field_role(field: str) -> Role | None:
    """The role that keeps a field of a list from being an input by default, if it has one."""
    if _REFERENCE.fullmatch(field) or is_identifier(field):
        return Role("unused", "an index or identifier, by its name")
    if _CODE.fullmatch(field):
        return Role("unused", "a code and not a quantity, by its name")
    if _TRUTH.fullmatch(field):
        return Role("truth", "generator truth, by its name")
    # The user has named the list, so `GenJet` is no reason to leave out its fields.
    return Schema([]).role(f"list_{field}") or Schema([]).role(field)


def field_roles(schema: Schema, over: Over, named: Collection[str] = ()) -> Roles:
    """The roles of the columns of the lists in `over`.

    `named` are the columns that the user has chosen as inputs. If some of them belong to a list,
    they are its fields.
    """
    roles: Roles = {}
    lists = chosen_lists(over)
    for name, chosen in lists.items():
        fields = fields_of(name, [it for it in schema.names if it in schema.lists], lists)
        if not fields:
            raise _no_such_list(name, schema)
        chosen = chosen or tuple(it for it in fields if f"{name}_{it}" in named)
        for field in (it for it in chosen if it not in fields):
            raise ParameterError(
                f"the list {name!r} has no field {field!r}; ",
                Argument("over"),
                f" may choose from {', '.join(fields)}",
            )
        if not chosen:
            _warn_of_other_spellings(name, fields)
        for field in (*chosen, *fields):
            default = NOT_A_CHOSEN_FIELD if chosen else field_role(field) or FIELD
            roles[f"{name}_{field}"] = Role("input", "named") if field in chosen else default
        if all(roles[f"{name}_{field}"].kind != "input" for field in fields):
            raise ParameterError(
                f"no field of the list {name!r} is an input by default; name some, as in ",
                Argument("over", {name: fields[:2]}),
            )
    return roles


def fields_of(name: str, columns: Collection[str], lists: Collection[str] = ()) -> list[str]:
    """The fields of a list among some columns, without those of a list with a longer name."""
    longer = tuple(f"{it}_" for it in lists if it.startswith(f"{name}_"))
    own = (it for it in columns if it.startswith(f"{name}_") and not it.startswith(longer))
    return [it.removeprefix(f"{name}_") for it in own]


def _warn_of_other_spellings(name: str, fields: Collection[str]) -> None:
    """Momenta under other names are only plain fields, which the user is unlikely to mean."""
    if "pt" not in fields and (
        other := next((it for it in fields if it.lower() in ("pt", "px")), None)
    ):
        warnings.warn(
            f"the list {name!r} has {other} but no pt, so formulas get neither z nor dr; "
            f"observables.read(FILE).table(['{name}_pt', '{name}_eta', '{name}_phi']) gives "
            "these from any form of the momenta",
            stacklevel=2,
        )


def require_aligned(columns: Mapping[str, Lists]) -> None:
    """Refuse fields of one list that do not have a value for each of the same objects."""
    (first, lists), *others = columns.items()
    for name, other in others:
        if len(rows := np.flatnonzero(lists.counts != other.counts)):
            raise ParameterError(
                f"{first!r} has {lists.counts[rows[0]]} value(s) in row {rows[0]} and {name!r} has "
                f"{other.counts[rows[0]]}, so they are not of one list; choose its fields with ",
                Argument("over"),
            )


def list_names(columns: Collection[str]) -> list[str]:
    """The lists that these list columns seem to belong to, for a message to suggest."""
    momenta = [re.fullmatch(r"(?i)(.+?)[_.](?:pt|px)", it) for it in columns]
    names = [it[1] for it in momenta if it] or [it.rpartition("_")[0] for it in columns]
    return [name for name in dict.fromkeys(names) if name]


def _no_such_list(name: str, schema: Schema) -> ParameterError:
    known = [it for it in list_names(schema.lists) if fields_of(it, schema.lists)]
    advice = f"; its lists are {', '.join(sorted(known))}" if known else ""
    if not known and schema.lists:
        column = min(schema.lists)
        advice = (
            f"; give each field a column with the list's name before it, as {name + '_pt'!r}, "
            f"where the table has {column!r}"
        )
    return ParameterError(
        Argument("over", name),
        f" needs columns such as {name + '_pt'!r} that hold a list for each event, and the table "
        f"has none{advice}",
    )


def list_without_over(column: str, schema: Schema) -> ParameterError:
    """The error for a list column that is offered as an ordinary input."""
    names = [it for it in list_names(schema.lists) if column.startswith(it)]
    name = next(iter(names or list_names([column])), "NAME")
    return ParameterError(
        f"column {column!r} does not hold one number an event, but a list; to learn sums over its "
        "objects, pass ",
        Argument("over", name),
        ", or else leave it out with ",
        Argument("inputs"),
    )
