"""From Pythia's leading-order cross section to the one that a sample's weights sum to."""

import numpy as np
from scipy.interpolate import PchipInterpolator

from experiments.simulation.settings import Simulation

# LHC Higgs Cross Section Working Group values for pp at 14 TeV.
MASSES = (120, 125, 130, 140, 150, 160, 170, 180, 190, 200)
GLUON_FUSION_PB = (53.49, 49.85, 46.55, 40.93, 36.27, 32.10, 27.93, 24.92, 22.21, 20.16)
BRANCHING_TO_WW = (0.141, 0.215, 0.303, 0.501, 0.696, 0.908, 0.964, 0.932, 0.786, 0.741)
W_TO_E_OR_MU = 2 * 0.1086
# The table's ratio to Pythia at each end is used beyond it, so the cross section has no step.
K_AT_ENDS = (1.71, 1.54)


def tabulated_hww(mass: float) -> float:
    """σ(gg → H → WW → ℓνℓν) in fb for pp at 14 TeV, with ℓ = e or μ."""
    logarithm = PchipInterpolator(MASSES, np.log(GLUON_FUSION_PB))(mass)
    branching = PchipInterpolator(MASSES, BRANCHING_TO_WW)(mass)
    return float(1000 * np.exp(logarithm) * branching * W_TO_E_OR_MU**2)


def k_factor(simulation: Simulation, mass: float | None, leading_order: float) -> float:
    """The factor on Pythia's cross section, `leading_order`, which is in fb."""
    if simulation.k_factor is not None:
        return simulation.k_factor
    if simulation.process != "hww" or mass is None:
        return simulation.definition.k_factor
    # The user's commands may cut the phase space or change a decay, which the table cannot know.
    as_tabulated = (
        (simulation.beams, simulation.energy) == ("pp", 14000)
        and not (simulation.pythia or simulation.scan)
        and simulation.card is None
    )
    if as_tabulated and MASSES[0] <= mass <= MASSES[-1]:
        return tabulated_hww(mass) / leading_order
    return float(np.interp(mass, (MASSES[0], MASSES[-1]), K_AT_ENDS))
