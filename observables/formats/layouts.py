"""The units that a well-known layout of branches fixes."""

import re
from collections.abc import Collection
from typing import NamedTuple


class Layout(NamedTuple):
    """A known set of branches, which is recognised by those in `signature`.

    The branches that match the pattern `energies` are in `unit`.
    """

    name: str
    signature: tuple[str, ...]
    unit: str
    energies: str
    # Transverse momenta whose size shows whether a file still has that unit.
    checked_momenta: tuple[str, ...] = ()


ATLAS_ENERGIES = (
    r"(?:truth_)?met(?:_et|_et_syst|_mp[xy])?"
    r"|\w+_(?:pt|E|e|m|pt_syst|pt_jer\d|(?:topo|)[ep]t(?:var)?cone\d+)"
)
LAYOUTS = (
    Layout(
        "NanoAOD",
        ("run", "luminosityBlock", "event"),
        "GeV",
        r"(?!HLT_|L1_|Flag_)\w+_(?:pt|mass|msoftdrop|sumEt|ptErr|energyErr|rawPt|HT|Vpt)",
    ),
    Layout(
        "Delphes",
        ("Event.Number", "Event_size"),
        "GeV",
        r"\w+\.(?:PT|P|Px|Py|Pz|E|ET|Eem|Ehad|Mass|MET|HT|SumPt|Scale)",
    ),
    Layout(
        "ATLAS open data, 2016 or 2020",
        ("lep_pt", "lep_E", "met_et", "mcWeight"),
        "MeV",
        ATLAS_ENERGIES,
        ("lep_pt", "jet_pt", "photon_pt", "met_et"),
    ),
    Layout(
        "ATLAS open data, 2025",
        ("lep_pt", "lep_e", "met", "ScaleFactor_PILEUP"),
        "GeV",
        ATLAS_ENERGIES,
        ("lep_pt", "jet_pt", "photon_pt", "met"),
    ),
)


def find_layout(names: Collection[str]) -> Layout | None:
    return next((it for it in LAYOUTS if all(name in names for name in it.signature)), None)


def layout_units(names: Collection[str]) -> dict[str, str]:
    layout = find_layout(names)
    if layout is None:
        return {}
    return {name: layout.unit for name in names if re.fullmatch(layout.energies, name)}
