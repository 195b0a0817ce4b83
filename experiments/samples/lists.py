"""The lists of objects that a search sums over, and the roles of their fields."""

import sys
from collections.abc import Mapping, Sequence

from dcsr.tables.fields import FIELD, NOT_A_CHOSEN_FIELD, field_roles, fields_of, list_names
from dcsr.tables.patterns import matches
from dcsr.tables.roles import NOT_A_NUMBER, Role, Roles, Schema
from dcsr.tables.wording import Argument, ParameterError
from experiments.samples.sample import EventSample
from observables.base.names import CARTESIAN, choices, listing
from observables.expressions.columns import value_sources
from observables.objects.fields import has_own_mass
from observables.reading.events import Events

# Each list's name with its fields.
Fields = Mapping[str, Sequence[str]]
_REPLACED = Role("unused", "follows from the list's pt, eta, phi and mass")


def lists_of_stage(stage: object) -> Fields:
    """The lists that a stage's own search, or that for its learned variables, sums over."""
    return getattr(getattr(stage, "learn", stage), "over", {})


def fields_in(events: Events, name: str) -> list[str]:
    """The fields that a list has, whichever way its files store them. The usual ones come first."""
    resolver = events.first
    parts = resolver.objects.find(name) or {}
    if parts and not parts["pt"].jagged:
        return []
    mass = "mass" if f"{name}_mass" in resolver.stored else "m"
    usual = (
        ["pt", *["eta"] * ("eta" in parts), "phi", *[mass] * has_own_mass(parts)] if parts else []
    )
    others = [it for it in parts if it not in (*usual, "m")]
    is_selected = any(conditions for _, conditions in resolver.objects.origins(name))
    further = [
        it
        for it in resolver.further_fields(name)
        if f"{name}_{it}" in events
        # Under a mapping of the list's own name, some stored names still mean all of its objects.
        and not (
            is_selected and resolver.column(f"{name}_{it}") is resolver.stored.get(f"{name}_{it}")
        )
    ]
    return list(dict.fromkeys([*usual, *others, *further]))


def list_roles(
    samples: Sequence[EventSample], over: Fields, variables: Sequence[str] = ()
) -> Roles:
    """The roles of the fields of the lists in `over`.

    A list's fields are those that `over` gives, or those that `variables` match, or else all that
    have no other role.
    """
    events = samples[0].outline
    roles: Roles = {}
    for name, chosen in over.items():
        if not (fields := fields_in(events, name)):
            raise _no_such_list(events, name)
        # A field may be named in any spelling that the files know, as `Jet_m` for `Jet_mass`.
        fields += [it for it in chosen if it not in fields and _is_list(events, f"{name}_{it}")]
        columns = [f"{name}_{field}" for field in fields]
        patterns = [it for it in variables if it.startswith(f"{name}_") and not chosen]
        matched = [it for it in columns if any(matches(it, pattern) for pattern in patterns)]
        own = field_roles(
            Schema(columns, columns),
            {name: chosen},
            matched if set(matched) <= set(variables) else (),
        )
        for column in (it for it, role in own.items() if role == FIELD):
            if matched and column not in matched:
                own[column] = NOT_A_CHOSEN_FIELD
            elif "pt" in fields and column.removeprefix(f"{name}_") in CARTESIAN:
                own[column] = _REPLACED
            elif lacking := [it.name for it in samples if column not in it.outline]:
                own[column] = Role("unused", f"not in the sample {lacking[0]!r}")
        roles |= own | dict.fromkeys(
            filter(variables.__contains__, matched), Role("input", "named")
        )
    return roles


def names_only_fields(events: Events, over: Fields, variable: str) -> bool:
    """Whether a name or pattern stands for fields of the lists in `over`, and for nothing else."""
    own = (name for name in over if variable.startswith(f"{name}_"))
    columns = (f"{name}_{field}" for name in own for field in fields_in(events, name))
    is_flat = any(
        matches(it, variable) and not events.schema.is_counter(it) for it in events.flat_columns
    )
    return not is_flat and any(matches(column, variable) for column in columns)


def with_fields(events: Events, roles: Roles, of_fields: Roles) -> Roles:
    """The roles with those of the fields, which stand for the stored lists that they come from."""
    sources = {it.name for name in of_fields for it in value_sources(events.first.column(name))}
    return of_fields | {
        name: it for name, it in roles.items() if name not in {*sources, *of_fields}
    }


def lists_among(events: Events, over: Fields, inputs: Sequence[str]) -> dict[str, list[str]]:
    """The fields of each list that are still among the inputs."""
    columns = [it for it in inputs if it.startswith(tuple(over)) and _is_list(events, it)]
    lists = {name: fields_of(name, columns, over) for name in over}
    for name in (name for name, fields in lists.items() if not fields):
        raise ParameterError(
            f"no field of the list {name!r} is left to learn from; give them their units with ",
            Argument("units"),
            ", or name them with ",
            Argument("over", {name: fields_in(events, name)[:3]}),
        )
    return lists


def advice_on_lists(events: Events, roles: Roles) -> str:
    """How to use the lists that a search leaves out, or an empty text if there are none."""
    unused = [
        it for it, role in roles.items() if role == NOT_A_NUMBER and it in events.schema.lists
    ]
    names = [it for it in list_names(unused) if "pt" in fields_in(events, it)[:1]]
    if not names:
        return ""
    name = next((it for it in names if it.lower() in ("jet", "jets")), names[0])
    return f"to learn sums over a list ({listing(names, 5)}), add {Argument('over', name)}"


def say_lists(events: Events, over: Fields, roles: Roles) -> None:
    if not over and (advice := advice_on_lists(events, roles)):
        print(f"Note: lists are left out; {advice}.", file=sys.stderr)
    if "particle" in over and "visible_pt" in events:
        print(
            "Note: the list particle has any neutrinos too; "
            f"{Argument('over', 'visible')} keeps only what a detector could see.",
            file=sys.stderr,
        )


def _is_list(events: Events, name: str) -> bool:
    return name in events and events.first.resolve(name).jagged


def _no_such_list(events: Events, name: str) -> ParameterError:
    if "[" in name or "+" in name:
        return ParameterError(
            Argument("over"),
            " takes the name of a list; give the selected objects one first, as in ",
            Argument("mapping", {"chosen": name}),
            " and ",
            Argument("over", "chosen"),
        )
    candidates = [*events.options.mapping, *list_names(sorted(events.schema.lists)), "lepton"]
    known = choices(name, [it for it in candidates if fields_in(events, it)])
    return ParameterError(
        Argument("over", name),
        " names no list of objects; " + (f"the lists are {known}" if known else "there are none"),
    )
