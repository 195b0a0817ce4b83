"""From a sample's settings to the chunks that make it up."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from dcsr.tables.wording import Argument
from experiments.simulation.boosted_jets import BoostedJets
from experiments.simulation.cards import card_commands, is_off, named_files, setting
from experiments.simulation.chunks import Chunk, digest
from experiments.simulation.columns import Content
from experiments.simulation.lhe import split_lhe
from experiments.simulation.processes import HIGGS, Channel
from experiments.simulation.pythia import check_commands, check_points
from experiments.simulation.scans import Point, commands_at, points, scanned_masses
from experiments.simulation.settings import BEAMS, DEFAULT_EVENTS, MOST_EVENTS, Simulation
from observables.library.catalogue import catalogue

# Each chunk starts Pythia afresh, since Pythia adapts to the events that it has made.
EVENTS_A_CHUNK = 2500
PYTHIA_SEEDS = 900_000_000
TAU_COLUMNS = 2


@dataclass(frozen=True)
class Part:
    """One channel at one mass and point of a scan, whose weights sum to one cross section."""

    mass: float | None
    point: Point
    chunks: list[Chunk]
    correction: float
    """The factor that turns Pythia's cross section into the one that an LHE file states."""


def plan(simulation: Simulation, scratch: Path) -> list[Part]:
    """The parts of a sample. Pieces of an LHE file are put in `scratch`."""
    card = card_of(simulation)
    given, scanned = (*card, *simulation.pythia), points(simulation.scans)
    _refuse_conflicts(simulation, given)
    if placed := _users_commands(simulation):
        check_commands(placed)
    if simulation.scan:
        check_points(scanned, given)
    content, detector = _content(simulation), simulation.jet_detector
    split = None
    if simulation.lhe:
        split = split_lhe(simulation.lhe, given, simulation.events, EVENTS_A_CHUNK, scratch)
        _refuse_stated_masses(split.pieces[0][0], scanned[0])
    by_channel = [split.pieces] if split else _pieces(simulation, card)
    channels = list(zip(simulation.definition.channels, by_channel, strict=True))
    masses: list[float | None] = [*simulation.masses] or [None]
    parts = []
    for mass, point, (channel, pieces) in product(masses, scanned, channels):
        commands = _commands(simulation, channel, mass, point, card)
        first_seed = _first_seed(simulation, commands)
        if split:
            # These come first, so that the user's own commands can change them.
            commands = (*split.matching, *commands)
        chunks = []
        for number, (lhe, size) in enumerate(pieces, first_seed):
            seed = number % PYTHIA_SEEDS + 1
            run = commands, channel.requirements, seed, size
            chunks.append(Chunk(*run, detector, content, lhe, point, _boosted(simulation)))
        parts.append(Part(mass, point, chunks, split.correction if split else 1))
    return parts


def streams(simulation: Simulation) -> set[int]:
    """An identifier of each part's random numbers. Samples that share one share events."""
    masses: list[float | None] = [*simulation.masses] or [None]
    card = card_of(simulation)
    return {
        _first_seed(simulation, _commands(simulation, channel, mass, point, card))
        for mass in masses
        for point, channel in product(points(simulation.scans), simulation.definition.channels)
    }


def card_of(simulation: Simulation) -> tuple[str, ...]:
    return tuple(card_commands(simulation.card).values()) if simulation.card else ()


def input_files(simulation: Simulation) -> list[Path]:
    """The card, the LHE file, and the files that Pythia's commands name."""
    commands = (*card_of(simulation), *simulation.pythia)
    return [*filter(None, (simulation.card, simulation.lhe)), *named_files(commands)]


def _users_commands(simulation: Simulation) -> dict[str, str]:
    """The user's Pythia commands, each under a description of where it was written."""
    lines = card_commands(simulation.card) if simulation.card else {}
    return {f"{simulation.card}, line {line}": command for line, command in lines.items()} | {
        f"Pythia command {number}": command for number, command in enumerate(simulation.pythia, 1)
    }


def _first_seed(simulation: Simulation, commands: tuple[str, ...]) -> int:
    """Samples that differ in their commands are independent even if their seeds are equal."""
    return int(digest([simulation.seed, commands]), 16)


def _pieces(
    simulation: Simulation, card: tuple[str, ...]
) -> Sequence[Sequence[tuple[Path | None, int]]]:
    """For each channel, the event count of each chunk, paired with None for its LHE file."""
    events = simulation.events or _default_events(simulation, card)
    runs = max(len(simulation.masses), 1) * len(points(simulation.scans))
    if (total := events * runs) > MOST_EVENTS:
        raise ValueError(f"a sample may have {MOST_EVENTS:,} events, and this one has {total:,}")
    return [
        [(None, min(EVENTS_A_CHUNK, count - start)) for start in range(0, count, EVENTS_A_CHUNK)]
        for count in _shares(simulation, events)
    ]


def _default_events(simulation: Simulation, card: tuple[str, ...]) -> int:
    asked = setting(card, "Main:numberOfEvents") or str(DEFAULT_EVENTS)
    if not asked.isdecimal() or int(asked) < len(simulation.definition.channels):
        raise ValueError(
            f"the card's Main:numberOfEvents is {asked}; give a count with {Argument('events')}"
        )
    return int(asked)


def _shares(simulation: Simulation, events: int) -> list[int]:
    """The number of events for each channel, which is at least one. They sum to `events`."""
    shares = [
        channel.share_pp if simulation.beams == "pp" else channel.share_ppbar
        for channel in simulation.definition.channels
    ]
    others = [max(1, int(events * share)) for share in shares[1:]]
    return [events - sum(others), *others]


def _commands(
    simulation: Simulation,
    channel: Channel,
    mass: float | None,
    point: Point,
    card: tuple[str, ...],
) -> tuple[str, ...]:
    options = []
    if simulation.beams:
        options += ["Beams:idA = 2212", f"Beams:idB = {BEAMS[simulation.beams]}"]
    if simulation.energy:
        options += ["Beams:frameType = 1", f"Beams:eCM = {float(simulation.energy)}"]
    switches = {
        "HadronLevel:all": simulation.hadronise,
        "PartonLevel:MPI": simulation.underlying_event,
    }
    options += [
        f"{name} = {'on' if on else 'off'}" for name, on in switches.items() if on is not None
    ]
    if (resonance := simulation.definition.resonance) and mass:
        options.append(f"{resonance.pdgid}:m0 = {mass}")
        # Pythia's own lower limits, 50 GeV and 10 GeV, leave a light Higgs boson no room.
        if resonance == HIGGS:
            options.append(f"25:mMin = {min(50, mass / 2)}")
        if simulation.decay == "ww" and mass < 100:
            options.append(f"24:mMin = {mass / 10}")
    if boosted := _boosted(simulation):
        options += boosted.commands
    last = (*simulation.pythia, *commands_at(point))
    if simulation.process == "card":
        commands = (*card, *options, *last)
    else:
        own = (*channel.commands, *simulation.higgs_decay.commands)
        commands = (*own, *options, *card, *last)
    # HadronLevel:all also stops taus from decaying. The user's own input may ask for taus too.
    has_taus = simulation.definition.taus or simulation.higgs_decay.taus
    if (has_taus or card or simulation.lhe or simulation.pythia) and is_off(
        commands, "HadronLevel:all"
    ):
        commands += ("HadronLevel:all = on", "HadronLevel:Hadronize = off")
    return commands


def _refuse_conflicts(simulation: Simulation, commands: tuple[str, ...]) -> None:
    """Refuse commands that would repeat events, or make a sample's recorded settings untrue."""
    for scan in simulation.scans:
        name = scan.setting.lower()
        if setting(simulation.pythia, scan.setting) or (name == "beams:ecm" and simulation.energy):
            raise ValueError(f"{scan.setting} is both scanned and set; leave one of them out")
        if name.startswith(("random:", "main:", "beams:frametype")) or (
            simulation.lhe and name.startswith("beams:")
        ):
            raise ValueError(f"{scan.setting} cannot be scanned, since dcsr sets it itself")
        if name != "beams:ecm":
            commands += commands_at(((scan.setting, scan.values[0]),))
    if not simulation.lhe and setting(commands, "Beams:frameType") in ("4", "5"):
        raise ValueError(
            f"to shower an LHE file, give it as the process, and the card with {Argument('card')}"
        )
    if setting(commands, "Init:plugins"):
        raise ValueError("Init:plugins would run the code of a library, which a card may not do")
    if setting(commands, "Main:subrun"):
        raise ValueError("a card with subruns makes several samples; give each its own card")
    if simulation.process in ("card", "lhe"):
        return
    options = dict.fromkeys(("Beams:eCM", "Beams:frameType"), Argument("energy"))
    options |= dict.fromkeys(("Beams:idA", "Beams:idB"), Argument("beams"))
    if resonance := simulation.definition.resonance:
        options[f"{resonance.pdgid}:m0"] = Argument("masses")
    for name, option in options.items():
        if setting(commands, name):
            raise ValueError(f"for {simulation.process}, use {option} in place of {name}")


def _refuse_stated_masses(piece: Path, point: Point) -> None:
    """Refuse to scan the mass of a particle whose momentum an LHE file has fixed."""
    for code, _ in scanned_masses(point):
        # A particle's line has 13 numbers, of which its code is the first.
        if re.search(
            rf"(?m)^[ \t]*-?{code}(?:[ \t]+\S+){{12}}[ \t]*\r?$".encode(), piece.read_bytes()
        ):
            raise ValueError(
                f"the LHE file fixes the mass of particle {code}, so a scan would change nothing; "
                "make a file for each mass"
            )


def _boosted(simulation: Simulation) -> BoostedJets | None:
    radius = simulation.radius
    return BoostedJets(float(radius), tuple(simulation.pt_range)) if radius else None


def _content(simulation: Simulation) -> Content:
    for name in catalogue.expand(simulation.observables):
        # Workers do not know a registered observable, and the cache would not see it change.
        if name in catalogue and catalogue[name].source == "user":
            raise ValueError(f"{name!r} is not built in; keep the particles and compute it after")
    process, decay = simulation.definition, simulation.higgs_decay
    return Content(
        leptons=process.leptons + decay.leptons,
        photons=process.photons + decay.photons,
        jets=bool(simulation.jets),
        particles=simulation.particles,
        observables=tuple(simulation.observables),
        taus=TAU_COLUMNS if simulation.taus else 0,
    )
