"""A parametric detector: its numbers, and the response curves that they set."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

import numpy as np

from observables.base.names import choices
from observables.jets import ALGORITHMS
from observables.physics.kinematics import Floats

EVERYWHERE = 100.0
MOST_STOCHASTIC = 3


@dataclass(frozen=True)
class Detector:
    """The defaults describe a general-purpose LHC detector. Momenta are in GeV.

    `*_pt` and `*_eta` bound the acceptance. Relative resolutions add a `*_constant` term in
    quadrature to `em_stochastic`/√E, `muon_curvature`·p_T, `jet_stochastic`/√p_T or
    `tau_stochastic`/√p_T.
    """

    electron_pt: float = 10.0
    muon_pt: float = 10.0
    lepton_eta: float = 2.5
    photon_pt: float = 10.0
    photon_eta: float = 2.5
    calorimeter_eta: float = 4.9

    electron_efficiency: float = 0.90
    muon_efficiency: float = 0.95
    photon_efficiency: float = 0.90
    # Photons this close to a lepton count as part of it.
    dressing_radius: float = 0.1
    # Other particles this close may carry at most this fraction of a lepton's or photon's p_T.
    isolation_radius: float = 0.3
    isolation_fraction: float = 0.15

    em_stochastic: float = 0.10
    em_constant: float = 0.007
    muon_curvature: float = 1e-4
    muon_constant: float = 0.015
    jet_stochastic: float = 0.80
    jet_constant: float = 0.05
    # Each component of the missing momentum also gets noise ⊕ stochastic·√(Σ p_T outside objects).
    met_noise: float = 5.0
    met_stochastic: float = 0.5

    jet_algorithm: str = "ak"
    jet_radius: float = 0.4
    jet_pt: float = 20.0
    jet_eta: float = 4.5
    b_eta: float = 2.5
    # None stands for the curve in `b_tag_efficiency`.
    b_efficiency: float | None = None
    mistag_efficiency: float = 0.002

    # These describe the visible products of a tau's decay to hadrons.
    tau_pt: float = 20.0
    tau_eta: float = 2.5
    tau_efficiency: float = 0.75
    tau_three_prong_efficiency: float = 0.60
    tau_stochastic: float = 0.30
    tau_constant: float = 0.05

    def __post_init__(self) -> None:
        if self.jet_algorithm not in ALGORITHMS:
            raise ValueError(
                f"no jet_algorithm {self.jet_algorithm!r}; choose from {', '.join(ALGORITHMS)}"
            )
        for name in (field.name for field in fields(self) if field.name != "jet_algorithm"):
            value = getattr(self, name)
            if value is None and name == "b_efficiency":
                continue
            # Resolutions are fractions, and one given in per cent would pass unnoticed.
            most = 1 if name.endswith(("efficiency", "_constant", "_curvature")) else 10_000
            most = MOST_STOCHASTIC if name.endswith("_stochastic") else most
            if not 0 <= value <= most:
                raise ValueError(f"the detector's {name} must lie in 0…{most}, not {value}")
            # 20 and 20.0 must name the same cached sample.
            object.__setattr__(self, name, float(value))
        if not 0.01 <= self.jet_radius <= 2:
            raise ValueError(f"the detector's jet_radius must lie in 0.01…2, not {self.jet_radius}")

    @property
    def jet_definition(self) -> str:
        """The jet algorithm and radius as the catalogue writes them, such as ak04."""
        return self.jet_algorithm + str(round(self.jet_radius, 3)).replace(".", "")

    def em_resolution(self, energy: Floats) -> Floats:
        return np.hypot(self.em_stochastic / np.sqrt(energy), self.em_constant)

    def muon_resolution(self, pt: Floats) -> Floats:
        return np.hypot(self.muon_curvature * pt, self.muon_constant)

    def jet_resolution(self, pt: Floats) -> Floats:
        return np.hypot(self.jet_stochastic / np.sqrt(pt), self.jet_constant)

    def tau_resolution(self, pt: Floats) -> Floats:
        return np.hypot(self.tau_stochastic / np.sqrt(pt), self.tau_constant)

    def met_resolution(self, soft_pt: Floats) -> Floats:
        """The resolution of each component of the missing momentum, in GeV."""
        return np.hypot(self.met_stochastic * np.sqrt(soft_pt), self.met_noise)

    def b_tag_efficiency(self, pt: Floats) -> Floats:
        """Chan et al., arXiv:1706.02864, footnote 2, unless `b_efficiency` is set."""
        if self.b_efficiency is not None:
            return np.full_like(pt, self.b_efficiency)
        return 0.80 * np.tanh(0.003 * pt) * 30 / (1 + 0.086 * pt)


_PERFECT = Detector(
    electron_efficiency=1,
    muon_efficiency=1,
    photon_efficiency=1,
    isolation_radius=0,
    em_stochastic=0,
    em_constant=0,
    muon_curvature=0,
    muon_constant=0,
    jet_stochastic=0,
    jet_constant=0,
    met_noise=0,
    met_stochastic=0,
    b_efficiency=1,
    mistag_efficiency=0,
    tau_efficiency=1,
    tau_three_prong_efficiency=1,
    tau_stochastic=0,
    tau_constant=0,
)
# Gallicchio et al., arXiv:1010.3698, table 1: thresholds, and no other detector effect.
_VH = replace(_PERFECT, electron_pt=20, muon_pt=6, jet_radius=0.5, jet_pt=15)

DETECTORS = {
    "none": replace(
        _PERFECT,
        electron_pt=0,
        muon_pt=0,
        photon_pt=0,
        lepton_eta=EVERYWHERE,
        photon_eta=EVERYWHERE,
        calorimeter_eta=EVERYWHERE,
        dressing_radius=0,
        jet_eta=5,
        b_eta=5,
        tau_pt=0,
        tau_eta=EVERYWHERE,
    ),
    "lhc": Detector(),
    "vh": _VH,
    "vh-tevatron": replace(_VH, electron_pt=10),
}


def settings_in_use(detector: Detector, with_taus: bool) -> dict[str, Any]:
    """The settings that affect a sample, by which its cache and its other runs know it."""
    settings = asdict(detector).items()
    return {name: it for name, it in settings if with_taus or not name.startswith("tau_")}


def named_detector(name: str) -> Detector:
    if name.lower() not in DETECTORS:
        raise ValueError(f"no detector {name!r}; choose from {', '.join(DETECTORS)}")
    return DETECTORS[name.lower()]


def changed(detector: Detector, changes: Mapping[str, float | str]) -> Detector:
    """A detector with changed settings. Names may be in any case, and numbers may be text."""
    known = [field.name for field in fields(detector)]
    values: dict[str, Any] = {}
    for given, value in changes.items():
        key, text = given.lower().replace("-", "_"), str(value).strip()
        if key not in known:
            raise ValueError(f"a detector has no {given!r}; it has {choices(key, known)}")
        if key in values:
            raise ValueError(f"the detector's {key} is given twice")
        if key.endswith(("_pt", "_noise")):
            text = text.removesuffix("GeV")
        try:
            values[key] = text.lower() if key == "jet_algorithm" else float(text)
        except ValueError:
            raise ValueError(
                f"the detector's {key} needs a number such as 0.5, in GeV if it is a momentum, "
                f"not {value!r}"
            ) from None
    return replace(detector, **values)
