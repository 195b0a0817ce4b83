"""The branching ratios of forced decays that Pythia leaves out of its cross section.

Closing some of a particle's decay channels forces it into the others. Pythia lowers the cross
section to match only for the resonances of its own hard processes. It does not for taus and
hadrons, or for the resonances that an LHE file leaves it to decay. Here each such decay multiplies
its event's weight by the branching ratio of the open channels.
"""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from experiments.simulation.record import DECAY_PRODUCTS, TAU
from observables.physics.kinematics import Floats

# These mark the products of a neutral B meson that had turned into its antiparticle.
AFTER_MIXING = (92, 94, 96)
# The values of a channel's onMode that open it for a particle and for its antiparticle.
OPEN_MODES = {1: (1, 2), -1: (1, 3)}
# Pythia's own tables sum to 1 within this.
ROUNDING = 1e-3
PARTICLE_COMMAND = re.compile(r"\s*(\d+):")


class ForcedDecays:
    """Attaches to a Pythia that has read its commands and is not yet initialised.

    `tau_channels` is the tau's decay table from before the commands, as `decay_table` gives it.
    """

    def __init__(
        self, pythia: Any, commands: Sequence[str], tau_channels: list[tuple[Any, ...]]
    ) -> None:
        particles = pythia.particleData
        named = {int(found[1]) for it in commands if (found := PARTICLE_COMMAND.match(it))}
        self.ratios = {
            sign * code: ratio
            for code in sorted(named)
            if not particles.isResonance(code) and particles.canDecay(code)
            for sign in OPEN_MODES
            if not math.isclose(ratio := _open_ratio(particles, code, sign), 1, abs_tol=ROUNDING)
        }
        self.forced = sorted({abs(code) for code in self.ratios})
        # Pythia does not keep the Python half of these objects alive, so they are attributes.
        self.tau_handler = self.lhe_hooks = None
        if TAU in self.forced:
            self.tau_handler = _tau_handler(particles, tau_channels, self.forced)
            pythia.setDecayPtr(self.tau_handler, [TAU])
        if pythia.mode("Beams:frameType") == 4 and pythia.flag("ProcessLevel:resonanceDecays"):
            self.lhe_hooks = _lhe_hooks(particles)
            pythia.addUserHooksPtr(self.lhe_hooks)

    def branching_ratios(self, batch: Any) -> Floats:
        """The factor on the weight of each event in the batch that Pythia has just made."""
        factors = np.ones(len(batch))
        if self.lhe_hooks is not None:
            factors *= self.lhe_hooks.ratios
            self.lhe_hooks.ratios.clear()
        if self.ratios:
            events, codes = _forced_decays(batch["prt"], self.forced)
            np.multiply.at(factors, events, [self.ratios.get(code, 1.0) for code in codes])
        return factors


def decay_table(particles: Any, code: int) -> list[tuple[Any, ...]]:
    """A particle's channels, each as the arguments of Pythia's `addChannel`."""
    return [
        (it.onMode(), it.bRatio(), it.meMode(), *map(it.product, range(it.multiplicity())))
        for it in _channels(particles, code)
    ]


def _channels(particles: Any, code: int) -> list[Any]:
    entry = particles.findParticle(code)
    return [entry.channel(index) for index in range(entry.sizeChannels())]


def _open_ratio(particles: Any, code: int, sign: int) -> float:
    """The branching ratio of the channels that are open for a particle or its antiparticle."""
    table = decay_table(particles, code)
    opened = sum(ratio for mode, ratio, *_ in table if mode in OPEN_MODES[sign])
    # The ratios of known particles are absolute. Their tables need not sum to 1: a user's may hold
    # one channel, and those of the B mesons have closed channels that repeat parts of open ones.
    if code == TAU or particles.isHadron(code):
        return min(opened, 1)
    return opened / total if (total := sum(ratio for _, ratio, *_ in table)) else 1


def _forced_decays(entries: Any, forced: Sequence[int]) -> tuple[Any, Any]:
    """The event of each forced decay, and the code of the particle as it decayed."""
    import awkward as ak

    sizes = ak.to_numpy(ak.num(entries))
    event = np.repeat(np.arange(len(sizes)), sizes)
    start = (np.cumsum(sizes) - sizes)[event]
    code, status, mother, daughter = (
        ak.to_numpy(ak.flatten(entries[name])) for name in ("id", "status", "mother1", "daughter1")
    )
    status, mother_code = abs(status), abs(code[start + mother])
    product_status = status[start + daughter]
    # These are the taus that `_tau_handler` lets decay freely.
    free = (abs(code) == TAU) & np.isin(status, DECAY_PRODUCTS) & ~np.isin(mother_code, forced)
    chosen = np.isin(abs(code), forced) & np.isin(product_status, DECAY_PRODUCTS) & ~free
    return event[chosen], np.where(np.isin(product_status, AFTER_MIXING), -code, code)[chosen]


def _tau_handler(particles: Any, natural: list[tuple[Any, ...]], forced: Sequence[int]) -> Any:
    """A handler that gives a tau its natural decays if it comes from a hadron that is not forced.

    Several per cent of b jets hold a tau. If those were forced too, the sample would lack the
    events in which they decay otherwise, and its rate would be too low by that much.
    """
    import pythia8mc

    forced_modes = [it.onMode() for it in _channels(particles, TAU)] + [0] * len(natural)
    free_modes = [0] * (len(forced_modes) - len(natural)) + [mode for mode, *_ in natural]
    for _, *channel in natural:
        particles.findParticle(TAU).addChannel(0, *channel)
    channels = _channels(particles, TAU)

    class Handler(pythia8mc.DecayHandler):
        free = False

        def decay(self, codes: Any, masses: Any, momenta: Any, row: int, event: Any) -> bool:
            tau = event[row]
            free = tau.statusAbs() in DECAY_PRODUCTS and event[tau.mother1()].idAbs() not in forced
            if free != self.free:
                self.free = free
                for channel, mode in zip(
                    channels, free_modes if free else forced_modes, strict=True
                ):
                    channel.onMode(mode)
            # This leaves the decay itself to Pythia, with its spin correlations.
            return False

    return Handler()


def _lhe_hooks(particles: Any) -> Any:
    """Hooks whose `ratios` gain an entry for each finished event, for the resonances in it."""
    import pythia8mc

    def open_ratio(resonance: Any) -> float:
        # The open width allows for the forced decays of the products too, as of the W in t → bW.
        total = particles.resWidth(resonance.id(), resonance.m())
        return particles.resWidthOpen(resonance.id(), resonance.m()) / total if total > 0 else 1.0

    class Hooks(pythia8mc.UserHooks):
        ratios: list[float]
        latest = 1.0

        def canVetoProcessLevel(self) -> bool:
            return True

        def doVetoProcessLevel(self, process: Any) -> bool:
            # The file's own particles come first, and Pythia appends the products of its decays.
            size = process.savedSizeValue()
            decayed = (it for it in process.particles()[:size] if it.daughter1() >= size)
            self.latest = math.prod(map(open_ratio, decayed))
            return False

        def onEndEvent(self, status: Any) -> None:
            if status == self.COMPLETE:
                self.ratios.append(self.latest)

    hooks = Hooks()
    hooks.ratios = []
    return hooks
