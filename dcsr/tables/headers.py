"""Units in the headers of columns, such as `pt [GeV]`."""

import re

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


def join_header(name: str, unit: Unit, is_skimmed: bool = False) -> str:
    """The header from which `split_header` gets this name and unit back."""
    notes = [*([] if unit is None else [unit or "-"]), *[SKIMMED] * is_skimmed]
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
    square = square and square.removesuffix(f" {SKIMMED}")
    unit = header_unit(round_ if square is None else square, any_unit=square is not None)
    return (header, None) if unit is None else (name, unit)


def header_unit(text: str, any_unit: bool) -> Unit:
    """A unit from a header. Unless `any_unit`, only energies and angles: `m(W)` is not in watts."""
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
