"""Which columns and vectors a search learns from, and why others are left out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from dcsr.tables.dimensions import UnitSystem
from dcsr.tables.fields import FIELD, list_without_over
from dcsr.tables.patterns import matches
from dcsr.tables.roles import (
    CATEGORIES,
    GROUPING,
    NOT_A_NUMBER,
    NOT_CHOSEN,
    Role,
    Roles,
    left_out,
    with_role,
)
from dcsr.tables.wording import Argument
from experiments.analyses.evolution.settings import EvolveSettings
from experiments.analyses.evolution.vectors import recognised_vectors, with_vectors
from experiments.analyses.inputs import StageInputs
from experiments.samples.lists import list_roles, lists_among, names_only_fields
from experiments.samples.roles import SCORE_SOURCE, TARGET, choose_inputs, require_in_all
from experiments.samples.sample import EventSample
from observables.base.names import group_components
from observables.expressions.refusals import lacking_unit
from observables.reading.events import Events


@dataclass(frozen=True)
class Columns:
    """The inputs and vectors of a search, as far as they can be chosen before reading events."""

    inputs: list[str]
    vectors: dict[str, tuple[str, ...]]
    roles: Roles
    has_units: bool
    lists: dict[str, list[str]]
    """The lists that formulas sum over, with those of their fields that are among the inputs."""


def choose_columns(
    settings: EvolveSettings, inputs: StageInputs, resumed: Iterable[str] = ()
) -> Columns:
    """`resumed` are the inputs of an earlier run, which stay inputs whatever their roles."""
    samples = [inputs.samples[name] for name in (*settings.signal, *settings.background)]
    events, named, target = samples[0].outline, list(map(str, settings.inputs)), settings.target
    with samples[0].explaining():
        for option in ("given", "decorrelate", "known"):
            name = getattr(settings, option)
            if name and len(inputs.expand(samples[0].name, [name])) != 1:
                raise ValueError(f"{Argument(option)} {name!r} names several columns")
        of_fields = list_roles(samples, settings.over, named)
        flat = [it for it in named if not names_only_fields(events, settings.over, it)]
        is_expanded = named and (settings.in_study or not flat)
        roles = choose_inputs(
            samples,
            flat,
            settings.exclude,
            uses=dict.fromkeys(_targets(settings), TARGET)
            if target
            else _coupling_roles(settings, events),
            offered=inputs.expand(samples[0].name, flat) if is_expanded else None,
            has_classes=target is None,
            fields=of_fields,
        )
        roles |= dict.fromkeys(_default_texts(settings, samples, roles), CATEGORIES)
        roles |= dict.fromkeys(settings.grouping_columns, GROUPING)
        roles = left_out(roles, _unsuited(settings, events, _stored(roles, inputs)))
        for name in (it for it in _stored(roles, inputs) if it not in of_fields):
            if events.first.resolve(name).jagged:
                raise list_without_over(name, events.schema)
        has_units, reasons = _check_units(settings, events, roles, of_fields, inputs)
        roles = left_out(roles, reasons)
        roles |= {name: Role("input", "as in the run") for name in resumed if name in roles}
        fields = [name for name in with_role(roles, "input") if name in of_fields]
        offered = [name for name in with_role(roles, "input") if name not in of_fields]
        vectors = settings.components
        may_recognise = has_units or (settings.units and settings.units_are_optional)
        if settings.vectors and may_recognise and not vectors:
            vectors = recognised_vectors(events, offered)
        chosen = with_vectors(events, offered, vectors)
    replaced = dict.fromkeys({*offered} - {*chosen}, "an azimuth, which the vectors replace")
    roles = left_out(roles, replaced)
    for name in (name for name in chosen if name not in offered):
        # A vector's component is wanted whatever its name says, unless an option has left it out.
        if roles.get(name, NOT_CHOSEN) == NOT_CHOSEN or roles[name].kind != "unused":
            roles[name] = Role("input", "a vector's component")
    chosen = [name for name in (*chosen, *fields) if roles[name].kind == "input"]
    if named and not offered and not reasons and not fields:
        raise ValueError(
            f"{Argument('inputs')}: none is left without the target, weights and event numbers"
        )
    require_in_all(samples, chosen)
    return Columns(chosen, vectors, roles, has_units, lists_among(events, settings.over, chosen))


def _default_texts(
    settings: EvolveSettings, samples: Sequence[EventSample], roles: Roles
) -> list[str]:
    """The columns of text that are inputs without being named.

    In simulated events, text mostly names the sample, which would give away the class or the mass.
    """
    events = samples[0].outline
    if settings.inputs or settings.target is None or settings.background or events.vectors:
        return []
    if settings.loss == "resolution" or settings.in_study:
        return []
    return [
        name
        for name, role in roles.items()
        if role == NOT_A_NUMBER
        and name in events.schema.texts
        and all(name in sample.outline for sample in samples)
        and not any(matches(name, pattern) for pattern in settings.exclude)
    ]


def _targets(settings: EvolveSettings) -> list[str]:
    """The target, and those of the run's other searches unless they are named as inputs."""
    others = (name for name in settings.other_targets if name not in settings.inputs)
    return [*filter(None, [settings.target]), *others]


def _coupling_roles(settings: EvolveSettings, events: Events) -> Roles:
    """The columns that give the score, and those that they are computed from.

    The nominal column may be the event weight too, and then keeps that role.
    """
    own = settings.coupling_columns
    sources = (it for name in own for it in events.stored_behind(name))
    weights = (
        events.stored_behind(events.options.weight or "weight")
        if own and events.weight_name
        else []
    )
    return {it: SCORE_SOURCE for it in (*sources, *own) if it not in (*weights, *settings.inputs)}


def _stored(roles: Roles, inputs: StageInputs) -> list[str]:
    """The inputs that come from the samples, and not from an earlier stage."""
    return [name for name in with_role(roles, "input") if name not in inputs.learned]


def _unsuited(settings: EvolveSettings, events: Events, names: list[str]) -> dict[str, str]:
    """The columns that are inputs only if they are named in full, each with the reason."""
    reasons = {
        name: "computed from the target"
        for name in names
        if name not in settings.inputs and {*_targets(settings)} & {*events.stored_behind(name)}
    }
    sources = {*_coupling_roles(settings, events)}
    for name in (it for it in names if sources and it not in settings.inputs):
        if sources.intersection(events.stored_behind(name)):
            reasons[name] = "computed from what gives the score"
    flat = events.flat_columns
    if not settings.inputs and group_components(flat).keys() <= {"met", "MET"}:
        # As in an LHE file, whose flat columns hold next to nothing.
        for name, (x, *_) in events.vectors.items():
            if name[-1] in "12" and not set(events.stored_behind(x)) <= set(flat):
                reasons[f"{name}_*"] = (
                    f"picked from a list; name it in {Argument('inputs')} to use it"
                )
    return reasons


def _check_units(
    settings: EvolveSettings, events: Events, roles: Roles, of_fields: Roles, inputs: StageInputs
) -> tuple[bool, dict[str, str]]:
    """Whether the search has units, and the inputs that are left out for want of one."""
    names = [name for name in _stored(roles, inputs) if name not in events.schema.texts]
    names = [name for name in names if roles[name] != GROUPING]
    targets = [settings.target] if settings.target else []
    units = {name: events.first.expression(name).unit for name in (*names, *targets)}
    is_declared = bool(events.options.units) and not settings.units_are_optional
    # The unit of a learned input is known only once its stage has run, so it may have a dimension.
    is_learned = any(it in inputs.learned for it in settings.inputs) and None not in units.values()
    has_dimension = any(UnitSystem().resolve(unit)[0].powers for unit in units.values())
    if not (settings.units and (is_declared or is_learned or has_dimension)):
        return False, {}
    required = [*units] if settings.inputs and not settings.units_are_optional else targets
    required = [it for it in required if it not in of_fields]
    required += [it for it in names if it in of_fields and of_fields[it] != FIELD]
    if bare := next((name for name in required if units[name] is None), None):
        bare = lacking_unit(events.first.expression(bare))[0]
        raise ValueError(
            f"column {bare!r} has no unit; give one with {Argument('units', {bare: 'GeV'})} "
            f"(or {Argument('units', {bare: ''})} for a pure number), or pass "
            f"{Argument('units', False)}"
        )
    covered = [name for name in names if events.has_declared_unit(name)]
    reasons = {name: "no unit" for name in names if units[name] is None}
    if covered and not settings.inputs:
        # A list was named as a whole, so the unit of its momenta is enough for its angles.
        others = (name for name in names if name not in covered and name not in of_fields)
        reasons |= dict.fromkeys(others, f"not covered by {Argument('units')}")
    return True, reasons
