"""The roles of the columns of an analysis's samples, and how they are shown."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from dcsr.tables.display import as_text
from dcsr.tables.patterns import matches
from dcsr.tables.roles import Role, Roles, grouped_roles, left_out, with_role
from dcsr.tables.wording import Argument, ParameterError
from experiments.samples.lists import with_fields
from experiments.samples.sample import EventSample
from observables.base.display import role_lines
from observables.base.names import listing

if TYPE_CHECKING:
    from experiments.report.page import Report

TARGET = Role("target", "given")
SCORE_SOURCE = Role("side column", "gives the score")


def choose_inputs(
    samples: Sequence[EventSample],
    variables: Sequence[str] = (),
    exclude: Sequence[str] = (),
    *,
    uses: Mapping[str, Role] | None = None,
    offered: Iterable[str] | None = None,
    has_classes: bool,
    fields: Roles | None = None,
) -> Roles:
    """The role of every column of the samples, by the rules that the libraries follow too.

    `variables` are the user's names and patterns; without any, the first sample's columns are
    offered as inputs. `offered` is what they expand to, if the caller knows better. `fields` are
    the roles in the lists that a search sums over.
    """
    first = samples[0].outline
    offered = list(first.expand(variables or None) if offered is None else offered)
    labels = [name for sample in samples for name in sample.label_columns]
    given = dict.fromkeys(labels, Role("label", "picks a sample's rows"))
    if group := samples[0].group:
        given[group] = Role("event number", "given")
    given = {name: role for name, role in given.items() if name not in variables} | dict(uses or {})
    choices: dict[str, Any] = {
        "uses": given,
        "offered": offered,
        "named": variables,
        "has_classes": has_classes,
    }
    roles = first.roles(**choices)
    for sample in samples[1:]:
        for name, role in sample.outline.roles(**choices).items():
            if name not in roles:
                only = Role("unused", f"not in the sample {samples[0].name!r}")
                roles[name] = only if role.kind == "unused" else role
            elif role.kind == "weight" or roles[name].kind == "input":
                roles[name] = role
    roles = with_fields(first, roles, fields or {})
    for pattern in exclude:
        if not (matched := [name for name in roles if matches(name, pattern)]):
            raise ParameterError(Argument("exclude"), f" {pattern!r} matches no input")
        roles = left_out(
            roles, dict.fromkeys({*matched} & {*with_role(roles, "input")}, "excluded")
        )
    return roles


def require_in_all(samples: Sequence[EventSample], inputs: Sequence[str]) -> None:
    first = set(samples[0].outline.columns)
    for sample in samples[1:]:
        if lacking := [it for it in inputs if it in first and it not in sample.outline]:
            raise ParameterError(
                f"the samples' columns differ: {sample.name!r} lacks {listing(lacking, 12)}; "
                "name the inputs that all of them have with ",
                Argument("inputs"),
            )


def say_roles(roles: Roles) -> None:
    print(as_text(["Columns:", *(f"  {line}" for line in role_lines(roles))]), file=sys.stderr)


def add_roles(report: "Report", roles: Roles) -> None:
    """The table of roles as a section of its own, if events were read."""
    if roles:
        report.section("Columns")
        report.results["roles"] = show_roles(report, roles)


def show_roles(report: "Report", roles: Roles, caption: str = "") -> dict[str, dict[str, str]]:
    """Add the table of roles, which names every column, and return it for the results."""
    rows = [(*role, ", ".join(names)) for role, names in grouped_roles(roles)]
    report.table(("Role", "Reason", "Columns"), rows, caption or "What each column was taken for.")
    return {name: {"role": role.kind, "reason": role.reason} for name, role in roles.items()}
