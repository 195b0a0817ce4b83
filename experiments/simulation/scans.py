"""Scans of Pythia's settings: their points, their columns, and whether Pythia obeys them."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from dcsr.tables.units import parse_unit

MOST_POINTS = 10_000
# A particle's property, that of one of its decay channels, or a setting.
_NAME = re.compile(r"\d+:(?:\d+:)?[a-z]\w*|[a-z]\w*:[\w:()+-]+", re.IGNORECASE | re.ASCII)
# Pythia does not record units. These are the ones that its manual gives for whole families.
_UNITS = {
    "GeV": r"\d+:m(?:0|width|min|max)|beams:e(?:cm|a|b)|phasespace:(?:m|pt)hat\w*(?:min|max)"
    r"|\w+:pt(?:min|0ref)",
    "mm": r"\d+:tau0",
    "": r"\d+:\d+:bratio|\w+:alphasvalue|\w+:\w+multfac|standardmodel:(?:sin2|alpha|v)\w+",
}
# The numerical properties of a particle, as Pythia's `ParticleData` spells them.
_PROPERTIES = {name.lower(): name for name in ("m0", "mWidth", "mMin", "mMax", "tau0")}

# A value for each scanned setting, by the setting's name.
Point = tuple[tuple[str, float], ...]


@dataclass(frozen=True)
class Scan:
    """The values that one of Pythia's settings takes in turn.

    Attributes
    ----------
    setting
        Pythia's name, such as "6:m0" or "TimeShower:alphaSvalue".
    values
        Numbers in Pythia's own units. A switch is 0 or 1.
    unit
        The unit of the column. Masses, widths, lifetimes, beam energies and the limits of the
        phase space need none. For other settings the column has no unit unless it is given here.
    """

    setting: str
    values: Sequence[float]
    unit: str | None = None

    def __post_init__(self) -> None:
        setting = self.setting.strip().replace("::", ":")
        if not _NAME.fullmatch(setting):
            raise ValueError(
                f"cannot scan {setting[:60]!r}; name a setting of Pythia, such as 6:m0 for the "
                "top quark's mass or TimeShower:alphaSvalue"
            )
        try:
            values = tuple(map(float, np.ravel(self.values)))
        except (TypeError, ValueError):
            values = ()
        if not values or not all(map(math.isfinite, values)):
            raise ValueError(f"the scan of {setting} needs a list of finite numbers")
        if len(set(values)) < len(values):
            raise ValueError(f"the scan of {setting} has a value twice")
        known = known_unit(setting)
        unit = known if self.unit is None else parse_unit(self.unit)
        if known not in (None, unit):
            raise ValueError(f"Pythia takes {setting} in {known or 'no unit'}, not in {unit}")
        for name, value in {"setting": setting, "values": values, "unit": unit}.items():
            object.__setattr__(self, name, value)


def known_unit(setting: str) -> str | None:
    return next((it for it, names in _UNITS.items() if re.fullmatch(names, setting.lower())), None)


def column_of(setting: str) -> str:
    """The prefix marks the column as generator truth in any file, and so keeps it from the inputs.

    >>> column_of("6:m0"), column_of("TimeShower:alphaSvalue")
    ('gen_6_m0', 'gen_timeshower_alphasvalue')
    """
    return "_".join(["gen", *re.findall(r"\w+", setting.lower())])


def as_scans(given: Mapping[str, Sequence[float]] | Sequence[Scan] | Scan) -> tuple[Scan, ...]:
    if isinstance(given, Mapping):
        given = [Scan(setting, values) for setting, values in given.items()]
    scans = (given,) if isinstance(given, Scan) else tuple(given)
    if not all(isinstance(it, Scan) for it in scans):
        raise ValueError('a scan gives each setting its values, as in {"6:m0": [170, 175]}')
    if len({column_of(it.setting) for it in scans}) < len(scans):
        raise ValueError("a setting is scanned twice")
    if (count := math.prod(len(it.values) for it in scans)) > MOST_POINTS:
        raise ValueError(f"a scan may have {MOST_POINTS:,} points, and this one has {count:,}")
    return scans


def points(scans: Sequence[Scan]) -> list[Point]:
    """Every combination of the values. Without a scan there is one point, which sets nothing."""
    return list(product(*([(it.setting, value) for value in it.values] for it in scans)))


def commands_at(point: Point) -> tuple[str, ...]:
    """Whole numbers are written without a point, since modes and switches take no other."""
    return tuple(f"{setting} = {repr(value).removesuffix('.0')}" for setting, value in point)


def require_obeyed(pythia: Any, point: Point) -> None:
    """Refuse a point whose column would be untrue, because Pythia holds another value."""
    for setting, value in point:
        if not math.isclose(held := _value_of(pythia, setting), value, rel_tol=1e-9):
            raise ValueError(
                f"Pythia uses {held:g} for {setting}, not {value:g}: {_cause(setting)}"
            )


def require_within_limits(pythia: Any, point: Point) -> None:
    """Refuse a pole mass outside its particle's range, where only a far tail would be generated."""
    for code, mass in scanned_masses(point):
        least, most = pythia.particleData.mMin(code), pythia.particleData.mMax(code)
        if pythia.particleData.mWidth(code) and (mass < least or least < most < mass):
            name, limit = ("mMin", least) if mass < least else ("mMax", most)
            raise ValueError(
                f"{code}:m0 = {mass:g} lies beyond {code}:{name} = {limit:g}; "
                "change that limit with a Pythia command"
            )


def scanned_masses(point: Point) -> list[tuple[int, float]]:
    """The code of each particle whose pole mass the point sets, with that mass."""
    return [(int(it[:-3]), value) for it, value in point if re.fullmatch(r"\d+:[mM]0", it)]


def _value_of(pythia: Any, setting: str) -> float:
    settings, (code, *rest) = pythia.settings, setting.lower().split(":")
    if not code.isdecimal():
        for kind in ("Parm", "Mode", "Flag"):
            if getattr(settings, f"is{kind}")(setting):
                return float(getattr(settings, kind.lower())(setting))
    elif rest[0] in _PROPERTIES:
        return float(getattr(pythia.particleData, _PROPERTIES[rest[0]])(int(code)))
    elif rest[1:] == ["bratio"]:
        return float(pythia.particleData.findParticle(int(code)).channel(int(rest[0])).bRatio())
    raise ValueError(
        f"cannot scan {setting}: only a number, a mode or a switch can be scanned, or a "
        f"particle's {', '.join(_PROPERTIES.values())} or a channel's bRatio"
    )


def _cause(setting: str) -> str:
    code, *_, name = setting.lower().split(":")
    if not code.isdecimal():
        return "the value is outside the range that it allows, or another setting overrides it"
    if name == "mwidth":
        return f"it computes a resonance's width itself, unless {code}:doForceWidth = on"
    return (
        "it computes that value itself, or reads it from an SLHA spectrum, which "
        "SLHA:allowUserOverride = on lets you change"
    )
