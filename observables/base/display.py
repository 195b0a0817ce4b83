"""Roles and units as text for people."""

from dcsr.tables.roles import Roles, grouped_roles
from observables.base.names import listing


def role_lines(roles: Roles, most: int = 20) -> list[str]:
    """A line for each role and reason, which names at most so many of its columns."""
    titles = {"unused": "left out"}
    return [
        f"{titles.get(kind, kind).capitalize()} ({reason}): {listing(names, most)}"
        for (kind, reason), names in grouped_roles(roles)
    ]


def unit_text(unit: str | None) -> str:
    """A pure number shows as 1, and an unknown unit as nothing."""
    return "" if unit is None else unit or "1"
