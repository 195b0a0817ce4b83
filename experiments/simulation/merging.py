"""Merging and matching, which keep a shower from repeating the emissions in an LHE file."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from experiments.simulation.cards import setting

# Pythia accepts these, but they act only through hooks or weights that a main program adds.
NEED_A_PROGRAM = re.compile(
    r"(?i)JetMatching:(?:merge|doFxFx)|Merging:do(?:(?:NL3|UMEPS|UNLOPS)\w+|UserMerging)"
)
CKKWL_SWITCHES = tuple(
    f"Merging:do{kind}Merging" for kind in ("KT", "PTLund", "CutBased", "Dynamic", "")
)
# MadGraph's names for a CKKW-L merging scale, with the switch that merges at such a scale.
MERGING_SCALES = {"ktdurham": "Merging:doKTMerging", "ptlund": "Merging:doPTLundMerging"}
# The shower starts at each event's scale, since the file has the harder emissions already.
FROM_THE_SCALE = ("SpaceShower:pTmaxMatch = 1", "TimeShower:pTmaxMatch = 1")
# MC@NLO has subtracted the first emission of exactly this shower (Pythia's manual, "aMC@NLO
# Matching"). The choices for the global recoil are those that MadGraph5_aMC@NLO recommends.
MC_AT_NLO = (
    *FROM_THE_SCALE,
    "SpaceShower:MEcorrections = off",
    "TimeShower:MEcorrections = off",
    "TimeShower:weightGluonToQuark = 1",
    "TimeShower:globalRecoil = on",
    "TimeShower:globalRecoilMode = 2",
    "TimeShower:limitPTmaxGlobal = on",
    "TimeShower:nMaxGlobalRecoil = 1",
    "TimeShower:nMaxGlobalBranch = 1",
)
MATCHED_SHOWER = re.compile(r"(?mi)^[ \t]*'?(\w+)'?[ \t]*=[ \t]*parton_shower\b")


def matching_commands(path: Path, header: str, commands: Sequence[str]) -> tuple[str, ...]:
    """The shower settings that the NLO generator named in an LHE file's header relies on."""
    if "POWHEG-BOX" in header:
        return FROM_THE_SCALE
    if (found := MATCHED_SHOWER.search(header)) is None:
        return ()
    if found[1].upper() == "PYTHIA8":
        return MC_AT_NLO
    if setting(commands, "TimeShower:globalRecoil"):
        return ()
    raise ValueError(
        f"{path} was matched to the shower of {found[1][:20]}, so Pythia's would count emissions "
        "twice; make it with parton_shower = PYTHIA8, or give the Pythia command "
        "TimeShower:globalRecoil = off if its events are of leading order"
    )


def require_merged(path: Path, header: str, commands: Sequence[str]) -> None:
    """Refuse an LHE file whose header says that showering it as it is would count jets twice."""
    if _run_card_value(header, "ickkw") > 0:
        raise ValueError(
            f"{path} was made for jet matching (ickkw), without which its jets would count "
            "twice; shower it with MadGraph's own Pythia, and read the HepMC file"
        )
    if any(setting(commands, switch) for switch in CKKWL_SWITCHES):
        return
    for name, switch in MERGING_SCALES.items():
        if (scale := _run_card_value(header, name)) > 0:
            needed = [f"{switch} = on", f"Merging:TMS = {scale:g}"]
            if name == "ktdurham":
                radius = _run_card_value(header, "dparameter") or 0.4
                needed.append(f"Merging:Dparameter = {radius:g}")
            raise ValueError(
                f"{path} was made for CKKW-L merging ({name} = {scale:g}), without which its jets "
                f"would count twice; give the Pythia commands {', '.join(needed)}, "
                "Merging:Process (such as pp>e+e-) and Merging:nJetMax (the most extra jets), or "
                f"{switch} = off if the file has only one jet multiplicity"
            )


def require_supported_merging(pythia: Any) -> None:
    """Refuse settings with which this Pythia would merge wrongly, not at all, or crash."""
    flag = pythia.flag
    switched_on = (name for name in pythia.settings.getFlagMap("") if flag(name))
    if any(map(NEED_A_PROGRAM.fullmatch, switched_on)) or pythia.mode("POWHEG:veto"):
        raise ValueError(
            "POWHEG's vetoes, jet matching and NLO merging are not available, and Pythia would "
            "ignore their settings; shower such events elsewhere, and read the HepMC file"
        )
    if not flag("Merging:includeWeightInXsection"):
        raise ValueError("with Merging:includeWeightInXsection off, merging weights are lost")
    if flag("Merging:doXSectionEstimate") or not flag("Merging:applyVeto"):
        raise ValueError(
            "with Merging:doXSectionEstimate on or Merging:applyVeto off, nothing is merged"
        )
    if flag("Merging:doMGMerging"):
        raise ValueError(
            "Merging:doMGMerging can hang while it looks for its settings in the file; "
            "use Merging:doKTMerging"
        )
    if not any(map(flag, CKKWL_SWITCHES)):
        return
    if pythia.word("Merging:Process") in ("void", "guess"):
        raise ValueError("merging needs Merging:Process to name the process, such as pp>e+e-")
    if pythia.mode("Merging:nJetMax") < 1:
        raise ValueError("merging needs Merging:nJetMax, the most extra jets that an event has")
    if pythia.parm("Merging:TMS") <= 0 and not flag("Merging:doCutBasedMerging"):
        raise ValueError("merging needs Merging:TMS, the merging scale in GeV")


def _run_card_value(header: str, name: str) -> float:
    """A number in MadGraph's run card, whose lines read `value = name`, or 0 if it is absent."""
    number = r"[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[de][+-]?\d+)?"
    found = re.search(rf"(?mi)^[ \t]*({number})[ \t]*=[ \t]*{name}\b", header)
    return float(found[1].lower().replace("d", "e")) if found else 0.0
