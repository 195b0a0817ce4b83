"""Units in the headers of columns, such as `pt [GeV]`."""

import re
from collections.abc import Iterable

from dcsr.tables.units import ANGLES, ENERGY, Unit, parse_unit

# Headers are typed by hand, often without regard for capitals.
RETYPED = {
    **{variant: unit for unit in ("keV", "GeV", "TeV") for variant in (unit.lower(), unit.upper())},
    **{variant: unit for unit in ANGLES for variant in (unit.title(), unit.upper())},
    "Gev": "GeV",
    "Mev": "MeV",
    "MEV": "MeV",
    "mev": "MeV",
}


# A text table cannot hold the sum of the weights before a skim, so its header says that it is one.
SKIMMED = "skimmed"
# Nor can it hold the settings of `dcsr generate`, so the weight's header has a digest and the seed.
STREAM = re.compile(r" process=([0-9a-f]{16}) seed=([0-9]+)")


def join_header(
    name: str, unit: Unit, is_skimmed: bool = False, streams: Iterable[tuple[str, int]] = ()
) -> str:
    """The header from which `split_header` gets this name and unit back."""
    runs = [f"process={process} seed={seed}" for process, seed in streams]
    notes = [*([] if unit is None else [unit or "-", *runs]), *[SKIMMED] * is_skimmed]
    return f"{name} [{' '.join(notes)}]" if notes else name


def split_header(header: str) -> tuple[str, Unit]:
    """The name and unit in a header such as `pt [GeV]` or `pt (MeV/c)`."""
    header = header.strip()
    match = re.fullmatch(r"(.*[^\s])\s*(?:\[([^\[\]]*)\]|\(([^()]*)\))", header)
    if match is None:
        return header, None
    name, square, round_ = match.groups()
    if square == SKIMMED:
        return name, None
    square = square and STREAM.sub("", square.removesuffix(f" {SKIMMED}"))
    unit = header_unit(round_ if square is None else square, any_unit=square is not None)
    return (header, None) if unit is None else (name, unit)


def header_unit(text: str, any_unit: bool) -> Unit:
    """The unit that part of a header states, or None if it is no unit.

    Without `any_unit`, only energies and angles count, so that `m(W)` is not read as watts.
    """
    text = re.sub(r"^[A-Za-z]+", lambda word: RETYPED.get(word[0], word[0]), text.strip())
    if any_unit and text == "-":
        return ""
    if text[:1].isdigit() and "/" not in text:
        return None
    if not (any_unit or ENERGY.search(text) or text in ANGLES):
        return None
    try:
        return parse_unit(text)
    except ValueError:
        return None
