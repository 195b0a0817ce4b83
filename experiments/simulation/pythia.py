"""Running Pythia in this process."""

import math
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import chdir, contextmanager
from dataclasses import replace
from importlib import import_module
from importlib.metadata import version
from itertools import combinations
from tempfile import TemporaryDirectory
from typing import IO, Any

import numpy as np

from dcsr.extras import require_extra
from experiments.simulation.cards import require_read_as_meant
from experiments.simulation.forced_decays import ForcedDecays, decay_table
from experiments.simulation.merging import require_supported_merging
from experiments.simulation.processes import Requirement
from experiments.simulation.record import TAU, Record
from experiments.simulation.scans import Point, commands_at, require_obeyed
from observables.physics.kinematics import Floats

# A batch is large enough to hide the cost of a call, and small enough to need little memory.
EVENTS_A_BATCH = 500
MOST_VETOES_IN_A_ROW = 50_000
FB_A_MILLIBARN = 1e12
# These thresholds lie below the cuts of an analysis, because those act on smeared jets.
B_QUARK_PT, B_QUARK_ETA = 5.0, 3.2
# A heavy pair splits early, so most events can be dropped before the costly end of the shower.
B_PAIR_MASS, B_PAIR_SCALE = 50.0, 12.0
# Pythia's code for a shower in a resonance's decay, which comes after that of the hard process.
RESONANCE_SHOWER = 5
# The codes under which Pythia keeps the decay tables of a Z and a W that a shower emits.
SHOWER_BOSONS = (93, 94)
JET_PT, JET_RADIUS, JET_ETA = 15.0, 0.4, 5.5


def pythia_version() -> str:
    require_extra("pythia", "generating events", "pythia8mc", "wurlitzer")
    return version("pythia8mc")


def import_pythia() -> Any:
    """On import, pythia8mc reads each file of any folder `python` as text, and fails on others."""
    if "pythia8mc" in sys.modules:
        return import_module("pythia8mc")
    with TemporaryDirectory() as empty, chdir(empty):
        return import_module("pythia8mc")


class Generator:
    """An initialised Pythia, whose printing goes to `log`."""

    def __init__(
        self, commands: Sequence[str], requirements: Sequence[Requirement], seed: int, log: IO[str]
    ) -> None:
        self.log = log
        self.pythia = pythia = import_pythia().Pythia("", False)
        tau_channels = decay_table(pythia.particleData, TAU)
        for command in commands:
            _read(pythia, command)
        self._refuse_unsupported()
        ours = ("Print:init = off", "Print:next = off", "Random:setSeed = on")
        for command in (*ours, f"Random:seed = {seed}"):
            pythia.readString(command)
        if requirements:
            # Pythia does not keep the Python half of the object alive.
            self.hooks = _vetoing_hooks(requirements)
            pythia.setUserHooksPtr(self.hooks)
        self.forced_decays = ForcedDecays(pythia, commands, tau_channels)
        if not pythia.init():
            raise ValueError(f"Pythia cannot start: {self._complaints()}")
        # Each batch's event weights, and the factor in them that Pythia's cross section includes.
        self.weights: list[Floats] = []
        self.included: list[Floats] = []

    def records(self, events: int) -> Iterator[Record]:
        """Generate this many events in batches, or fewer if an LHE file ends first."""
        made = failures = 0
        while made < events and not self.pythia.infoPython().atEndOfFile():
            wanted = min(events - made, EVENTS_A_BATCH)
            # One call returns whole event records as arrays, which is much faster than a loop.
            batch = self.pythia.nextBatch(wanted)
            made += len(batch)
            failures += wanted - len(batch)
            if len(batch):
                yield self._weighted_record(batch)
            if not made or failures > max(made, EVENTS_A_BATCH):
                raise ValueError(f"Pythia cannot make these events: {self._complaints()}")

    def cross_section(self) -> tuple[float, float]:
        """The cross section and its error in fb, for the events that met the requirements."""
        info = self.pythia.infoPython()
        factor, error = mean_factor(np.concatenate(self.weights), np.concatenate(self.included))
        total, total_error = FB_A_MILLIBARN * info.sigmaGen(), FB_A_MILLIBARN * info.sigmaErr()
        return total * factor, math.hypot(total_error * factor, total * error)

    def _weighted_record(self, batch: Any) -> Record:
        record = Record.from_batch(batch, self.pythia.particleData)
        # Pythia's cross section includes the hard process's weights, but not the shower's.
        enhanced = self.pythia.flag("Enhancements:doEnhance")
        self.included.append(np.ones(len(batch)) if enhanced else record.weights)
        self.weights.append(record.weights * self.forced_decays.branching_ratios(batch))
        return replace(record, weights=self.weights[-1])

    def _refuse_unsupported(self) -> None:
        flag = self.pythia.flag
        if not (flag("ProcessLevel:all") and flag("PartonLevel:all")):
            raise ValueError("with ProcessLevel:all or PartonLevel:all off there are no particles")
        weighted = flag("PhaseSpace:bias2Selection") or self.pythia.mode("Beams:frameType") == 4
        if weighted and flag("Enhancements:doEnhance"):
            raise ValueError("enhanced splittings cannot be combined with other event weights")
        tables = (decay_table(self.pythia.particleData, code) for code in SHOWER_BOSONS)
        if any(mode != 1 for table in tables for mode, *_ in table):
            raise ValueError(
                "the decays of the weak shower's bosons, 93 and 94, cannot be forced, since no "
                "weight would make up for it"
            )
        require_supported_merging(self.pythia)

    def _complaints(self) -> str:
        self.log.seek(0)
        lines = [line.strip() for line in self.log if "Error" in line or "Abort" in line]
        return "; ".join(line.removeprefix("PYTHIA ") for line in lines[:3])


def mean_factor(weights: Floats, included: Floats) -> tuple[float, float]:
    """The ratio of the sums of two weights of the same events, and its statistical error.

    >>> mean_factor(np.array([1.0, 1.0, 3.0, 3.0]), np.ones(4))
    (2.0, 0.5)
    """
    if (total := included.sum()) == 0:
        return 1.0, 0.0
    ratio = weights.sum() / total
    return float(ratio), float(np.linalg.norm(weights - ratio * included) / abs(total))


@contextmanager
def started(
    commands: Sequence[str], requirements: Sequence[Requirement], seed: int
) -> Iterator[Generator]:
    with _logged() as log:
        yield Generator(commands, requirements, seed, log)


def check_commands(commands: Mapping[str, str]) -> None:
    """Refuse a command that Pythia rejects or would misread. Keys say where each was written."""
    pythia_version()
    pythia8mc = import_pythia()

    with _logged():
        pythia = pythia8mc.Pythia("", False)
        for place, command in commands.items():
            try:
                require_read_as_meant(command, pythia.settings)
                _read(pythia, command)
            except ValueError as error:
                raise ValueError(f"{place}: {error}") from None


def check_points(points: Sequence[Point], commands: Sequence[str]) -> None:
    """Refuse a scan that Pythia, after these commands, rejects or would move into its range."""
    pythia_version()
    with _logged():
        pythia = import_pythia().Pythia("", False)
        for command in commands:
            _read(pythia, command)
        for point in points:
            for command in commands_at(point):
                require_read_as_meant(command, pythia.settings)
                _read(pythia, command)
            require_obeyed(pythia, point)


def _read(pythia: Any, command: str) -> None:
    if not pythia.readString(command, False):
        raise ValueError(
            f"Pythia does not understand {command!r}: the name is unknown, or the value not allowed"
        )


@contextmanager
def _logged() -> Iterator[IO[str]]:
    from wurlitzer import pipes

    with tempfile.TemporaryFile("w+") as log, pipes(stdout=log, stderr=None):
        yield log


def _vetoing_hooks(requirements: Sequence[Requirement]) -> Any:
    """Hooks that drop an event before its costly steps. Pythia's cross section follows."""
    import pythia8mc

    finder = pythia8mc.SlowJet(-1, JET_RADIUS, JET_PT, JET_ETA)

    def b_quarks(event: Any) -> list[Any]:
        final = [one for one in event.particles() if one.idAbs() == 5 and one.isFinal()]
        return [b for b in final if b.pT() > B_QUARK_PT and abs(b.eta()) < B_QUARK_ETA]

    def has_two_b_quarks(event: Any) -> bool:
        return len(b_quarks(event)) >= 2

    def has_heavy_b_pair(event: Any) -> bool:
        pairs = combinations(b_quarks(event), 2)
        return any((one.p() + other.p()).mCalc() > B_PAIR_MASS for one, other in pairs)

    def has_two_jets(event: Any) -> bool:
        finder.analyze(event)
        # The hard leptons and photons come out as jets too, so partons must carry a jet.
        jets = (finder.constituents(jet) for jet in range(finder.sizeJet()))
        return sum(parton_pt(event, rows) > JET_PT / 2 for rows in jets) >= 2

    def parton_pt(event: Any, rows: Sequence[int]) -> float:
        return sum(event[row].pT() for row in rows if event[row].colType())

    tests = {Requirement.TWO_B: has_two_b_quarks, Requirement.TWO_JETS: has_two_jets}
    after_shower = [test for name, test in tests.items() if name in requirements]

    class Hooks(pythia8mc.UserHooks):
        vetoes = 0

        def canVetoProcessLevel(self) -> bool:
            return Requirement.INCOMING_B in requirements

        def doVetoProcessLevel(self, process: Any) -> bool:
            return self.veto_unless(5 in (process[3].idAbs(), process[4].idAbs()))

        def canVetoPT(self) -> bool:
            return Requirement.HEAVY_B_PAIR in requirements

        def scaleVetoPT(self) -> float:
            return B_PAIR_SCALE

        def doVetoPT(self, position: int, event: Any) -> bool:
            return position != RESONANCE_SHOWER and self.veto_unless(has_heavy_b_pair(event))

        def canVetoPartonLevel(self) -> bool:
            return True

        def doVetoPartonLevel(self, event: Any) -> bool:
            if self.veto_unless(all(test(event) for test in after_shower)):
                return True
            self.vetoes = 0
            return False

        def veto_unless(self, wanted: bool) -> bool:
            self.vetoes += not wanted
            # Pythia itself would try for ever.
            if self.vetoes > MOST_VETOES_IN_A_ROW:
                raise ValueError(
                    f"none of {MOST_VETOES_IN_A_ROW:,} events had {' and '.join(requirements)}; "
                    "check the energy and the Pythia commands"
                )
            return not wanted

    return Hooks()
