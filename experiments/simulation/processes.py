"""The built-in processes, as Pythia commands."""

from dataclasses import dataclass
from enum import StrEnum


class Requirement(StrEnum):
    """What an event must hold to be worth finishing; `pythia.py` has the thresholds."""

    INCOMING_B = "incoming b"
    TWO_B = "two b quarks"
    HEAVY_B_PAIR = "a heavy b pair"
    TWO_JETS = "two jets"


@dataclass(frozen=True)
class Channel:
    """One Pythia run. A process's channels do not overlap, so their cross sections add."""

    commands: tuple[str, ...]
    requirements: tuple[Requirement, ...] = ()
    # The share of the events only sets the statistical precision, not the weights' sum.
    share_pp: float = 1.0
    share_ppbar: float = 1.0


@dataclass(frozen=True)
class Resonance:
    """The particle whose pole mass a sample can vary."""

    pdgid: int
    column: str
    mass: float


@dataclass(frozen=True)
class Process:
    """`leptons`, `photons` and `taus` count those of the hard process, less the Higgs decay's.

    A process with a `radius` has a row for each boosted jet of that radius, not for each event.
    """

    summary: str
    channels: tuple[Channel, ...]
    resonance: Resonance | None = None
    decay: str | None = None
    leptons: int = 0
    photons: int = 0
    jets: bool = True
    k_factor: float = 1.0
    taus: int = 0
    radius: float | None = None


@dataclass(frozen=True)
class Decay:
    commands: tuple[str, ...]
    leptons: int = 0
    photons: int = 0
    taus: int = 0


HIGGS = Resonance(25, "m_h", 125.0)
W_BOSON = Resonance(24, "m_w", 80.4)

LEPTONIC_W = ("24:onMode = off", "24:onIfAny = 11 13")
HADRONIC_W = ("24:onMode = off", "24:onIfAny = 1 2 3 4 5")
TOP_PAIRS = ("Top:gg2ttbar = on", "Top:qqbar2ttbar = on")
LEPTONIC_Z = ("23:onMode = off", "23:onIfAny = 11 13", "WeakZ0:gmZmode = 2")
# Otherwise the shower turns some of the hard photons into fermion pairs.
STABLE_PHOTONS = ("TimeShower:QEDshowerByGamma = off",)
# A larger factor gives more events, but also a longer tail of large weights.
MORE_B_PAIRS = ("Enhancements:doEnhance = on", "EnhancedSplittings:List = {fsr:G2BB=20}")
# The shower of a softer gluon has almost no phase space for a heavy quark pair.
HARD_GLUON = ("PhaseSpace:pTHatMin = 30", *MORE_B_PAIRS)
HEAVY_PAIR = (Requirement.HEAVY_B_PAIR, Requirement.TWO_B)

DECAYS = {
    "ww": Decay(("25:onMode = off", "25:onIfMatch = 24 -24", *LEPTONIC_W), leptons=2),
    "bb": Decay(("25:onMode = off", "25:onIfMatch = 5 -5")),
    "aa": Decay(("25:onMode = off", "25:onIfMatch = 22 22", *STABLE_PHOTONS), photons=2),
    "tautau": Decay(("25:onMode = off", "25:onIfMatch = 15 -15"), leptons=2, taus=2),
}


def _only(*commands: str, needs: tuple[Requirement, ...] = ()) -> tuple[Channel]:
    return (Channel(commands, needs),)


PROCESSES = {
    "hww": Process("gg → H → WW → ℓνℓν", _only("HiggsSM:gg2H = on"), HIGGS, decay="ww", jets=False),
    "wlv": Process(
        "W → ℓν", _only("WeakSingleBoson:ffbar2W = on", *LEPTONIC_W), W_BOSON, leptons=1, jets=False
    ),
    "ww": Process(
        "WW → ℓνℓν",
        _only("WeakDoubleBoson:ffbar2WW = on", *LEPTONIC_W),
        leptons=2,
        k_factor=1.6,
    ),
    "ttbar": Process(
        "tt̄ → bb ℓνℓν",
        _only(*TOP_PAIRS, *LEPTONIC_W),
        leptons=2,
        k_factor=1.5,
    ),
    "zh": Process(
        "ZH, Z → ℓℓ", _only("HiggsSM:ffbar2HZ = on", *LEPTONIC_Z), HIGGS, decay="bb", leptons=2
    ),
    "wh": Process(
        "WH, W → ℓν", _only("HiggsSM:ffbar2HW = on", *LEPTONIC_W), HIGGS, decay="bb", leptons=1
    ),
    "zbb": Process(
        "Z + bb, Z → ℓℓ (shower approximation)",
        (
            Channel(
                ("WeakBosonAndParton:qg2gmZq = on", "PhaseSpace:pTHatMin = 12", *LEPTONIC_Z),
                (Requirement.INCOMING_B, Requirement.TWO_B),
                share_pp=0.85,
                share_ppbar=0.3,
            ),
            Channel(
                (
                    "WeakBosonAndParton:qqbar2gmZg = on",
                    "PhaseSpace:pTHatMin = 15",
                    *LEPTONIC_Z,
                    *MORE_B_PAIRS,
                ),
                (Requirement.TWO_B,),
                share_pp=0.15,
                share_ppbar=0.7,
            ),
        ),
        leptons=2,
    ),
    "wbb": Process(
        "W + bb, W → ℓν (shower approximation)",
        _only(
            "WeakBosonAndParton:qqbar2Wg = on",
            "PhaseSpace:pTHatMin = 15",
            *LEPTONIC_W,
            *MORE_B_PAIRS,
            needs=(Requirement.TWO_B,),
        ),
        leptons=1,
    ),
    "zbb-heavy": Process(
        "zbb, made faster for m_bb > 60 GeV (shower approximation)",
        (
            Channel(
                ("WeakBosonAndParton:qg2gmZq = on", "PhaseSpace:pTHatMin = 12", *LEPTONIC_Z),
                (Requirement.INCOMING_B, *HEAVY_PAIR),
                share_pp=0.85,
                share_ppbar=0.8,
            ),
            Channel(
                ("WeakBosonAndParton:qqbar2gmZg = on", *LEPTONIC_Z, *HARD_GLUON),
                HEAVY_PAIR,
                share_pp=0.15,
                share_ppbar=0.2,
            ),
        ),
        leptons=2,
    ),
    "wbb-heavy": Process(
        "wbb, made faster for m_bb > 60 GeV (shower approximation)",
        _only("WeakBosonAndParton:qqbar2Wg = on", *LEPTONIC_W, *HARD_GLUON, needs=HEAVY_PAIR),
        leptons=1,
    ),
    "vbf": Process(
        "Higgs from vector-boson fusion",
        _only(
            "HiggsSM:ff2Hff(t:ZZ) = on",
            "HiggsSM:ff2Hff(t:WW) = on",
            # The default recoil fills the gap between the tagging jets with too much radiation.
            "SpaceShower:dipoleRecoil = on",
        ),
        HIGGS,
        decay="ww",
    ),
    "ggf-jets": Process(
        "Higgs from gluon fusion with two jets (shower approximation)",
        _only(
            "HiggsSM:gg2Hg(l:t) = on",
            "HiggsSM:qg2Hq(l:t) = on",
            "HiggsSM:qqbar2Hg(l:t) = on",
            "PhaseSpace:pTHatMin = 10",
            needs=(Requirement.TWO_JETS,),
        ),
        HIGGS,
        decay="ww",
        k_factor=1.7,
    ),
    "aa-jets": Process(
        "γγ with two jets, 95 < m < 170 GeV (shower approximation)",
        _only(
            "PromptPhoton:ffbar2gammagamma = on",
            "PromptPhoton:gg2gammagamma = on",
            "PhaseSpace:mHatMin = 95",
            "PhaseSpace:mHatMax = 170",
            "PhaseSpace:pTHatMin = 10",
            *STABLE_PHOTONS,
            needs=(Requirement.TWO_JETS,),
        ),
        photons=2,
    ),
    "htautau": Process(
        "gg → H → ττ", _only("HiggsSM:gg2H = on"), HIGGS, decay="tautau", k_factor=1.7
    ),
    "ztautau": Process(
        "Z/γ* → ττ, m > 60 GeV",
        _only(
            "WeakSingleBoson:ffbar2gmZ = on",
            "PhaseSpace:mHatMin = 60",
            "23:onMode = off",
            "23:onIfAny = 15",
        ),
        leptons=2,
        taus=2,
        k_factor=1.2,
    ),
    "jet-quark": Process(
        "A row for each boosted quark jet",
        _only("HardQCD:qq2qq = on", "HardQCD:gg2qqbar = on", "HardQCD:qqbar2qqbarNew = on"),
        radius=0.4,
    ),
    "jet-gluon": Process(
        "A row for each boosted gluon jet",
        _only("HardQCD:gg2gg = on", "HardQCD:qqbar2gg = on"),
        radius=0.4,
    ),
    "jet-w": Process(
        "A row for each boosted W → qq̄′ jet",
        _only("WeakDoubleBoson:ffbar2WW = on", *HADRONIC_W),
        radius=0.8,
    ),
    "jet-top": Process(
        "A row for each boosted t → bqq̄′ jet", _only(*TOP_PAIRS, *HADRONIC_W), radius=0.8
    ),
    "jet-qcd": Process(
        "A row for each wide boosted jet of a quark or gluon", _only("HardQCD:all = on"), radius=0.8
    ),
}
# These processes are named after their decay.
FIXED_DECAY = ("hww", "htautau")

# A card or an LHE file may hold anything, so every object gets its columns.
FROM_FILE = Process("the user's own", (Channel(()),), leptons=4, photons=2)
