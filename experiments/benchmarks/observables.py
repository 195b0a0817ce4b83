"""Speed of the menu, pair masses and jet shapes, beside vector and FastJet."""

import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
import pandas as pd

import observables
from dcsr.extras import require_extra
from experiments.benchmarks.base.measurement import (
    Measurement,
    Setup,
    bench_extra,
    best_time,
    command_time,
)
from experiments.simulation import DETECTORS, Simulation, generate
from observables import catalogue, compute
from observables.jets import cluster
from observables.library import radiation, reconstruction
from observables.library.view import Columns, View
from observables.physics.collection import Collection
from observables.shapes import Profile

POLAR = {"pt": "pt", "eta": "eta", "phi": "phi", "m": "mass"}
CARTESIAN = {"px": "px", "py": "py", "pz": "pz", "e": "E"}
PARTICLES = [f"particle_{part}" for part in (*CARTESIAN, "pdgid")]


def measure(setup: Setup) -> Iterator[Measurement]:
    require_extra("pythia", "this benchmark", "pythia8mc", "fastjet")
    bench_extra("vector")
    pairs = 20_000 if setup.quick else 2_000_000
    return itertools.chain(
        menu(2_000 if setup.quick else 100_000),
        pair_masses(pairs, POLAR, "(pT, η, φ, m)"),
        pair_masses(pairs, CARTESIAN, "(px, py, pz, E)"),
        jet_shapes(setup),
    )


def random_objects(events: int, names: tuple[str, ...], form: dict[str, str]) -> pd.DataFrame:
    random = np.random.default_rng(0)
    columns: dict[str, np.ndarray] = {}
    for name in names:
        pt, eta = 15 + random.exponential(40, events), random.uniform(-2.5, 2.5, events)
        phi, mass = random.uniform(-np.pi, np.pi, events), random.uniform(0, 15, events)
        parts = {"pt": pt, "eta": eta, "phi": phi, "m": mass}
        parts |= {"px": pt * np.cos(phi), "py": pt * np.sin(phi), "pz": pt * np.sinh(eta)}
        parts["e"] = np.hypot(pt * np.cosh(eta), mass)
        columns |= {f"{name}_{part}": parts[part] for part in form}
    table = pd.DataFrame(columns)
    table.attrs["units"] = {name: "GeV" for name in table if not name.endswith(("eta", "phi"))}
    return table


def menu(events: int) -> Iterator[Measurement]:
    table = random_objects(events, ("l1", "l2", "b1", "b2"), POLAR)
    size = f"{len(catalogue.groups['zh_menu'].members)} variables"
    seconds = best_time(lambda: compute(table, "zh_menu"))
    yield Measurement(f"menu, {events:,} events", seconds, "s", at_most=20, note=size)
    with tempfile.TemporaryDirectory() as folder:
        source, out = Path(folder, "events.parquet"), Path(folder, "menu.parquet")
        table.to_parquet(source)
        seconds = command_time("compute", source, "--variable", "zh_menu", "--out", out)
    yield Measurement(f"menu, {events:,} events, by dcsr compute", seconds, "s", at_most=20)


def pair_masses(events: int, form: dict[str, str], title: str) -> Iterator[Measurement]:
    table = random_objects(events, ("b1", "b2"), form)
    first: Any
    second: Any
    first, second = (
        bench_extra("vector").array(
            {theirs: table[f"{name}_{ours}"].to_numpy() for ours, theirs in form.items()}
        )
        for name in ("b1", "b2")
    )
    mass = catalogue["m_bb"]
    ours, theirs = best_time(lambda: mass(table), 5), best_time(lambda: (first + second).mass, 5)
    difference = float(np.max(abs(mass(table) / (first + second).mass - 1)))
    yield Measurement(f"pair masses from {title}", events / ours / 1e6, "million/s")
    yield Measurement(
        f"pair masses from {title}, speed over vector's",
        theirs / ours,
        at_least=3,
        note=f"vector: {events / theirs / 1e6:.3g} million/s",
    )
    yield Measurement(f"pair masses from {title}, most off vector's", difference, at_most=1e-9)


def jet_shapes(setup: Setup) -> Iterator[Measurement]:
    """Time jet shapes against clustering. Sparse events are hardest, as they cluster quickly."""
    busy = observables.read(setup.file("public/sk_example_HS.hepmc.zst")).table(PARTICLES)
    busy = busy.iloc[np.tile(np.arange(len(busy)), 1 if setup.quick else 40)]
    yield shapes_over_clustering("events with an underlying event", jet_input(busy))
    with tempfile.TemporaryDirectory() as cache:
        settings = Simulation(
            "zh", 50 if setup.quick else 2500, detector=DETECTORS["vh"], particles=True
        )
        zh = generate(settings, jobs=1, cache=Path(cache))
    hadrons = jet_input(zh)
    yield shapes_over_clustering("hadronised ZH", hadrons)
    yield shapes_over_clustering("ZH above 2 GeV", hadrons.select(hadrons.pt > 2))
    names = list(radiation.names(("b1", "b2")))
    seconds = best_time(lambda: compute(zh, names))
    yield Measurement(f"ZH particles to {len(names)} shapes", len(zh) / seconds, "events/s")


def jet_input(table: pd.DataFrame) -> Collection:
    return reconstruction.particles(View(Columns(table), slice(None))).jet_input


def shapes_over_clustering(title: str, particles: Collection) -> Measurement:
    import fastjet

    found = cluster(particles, "ak", 0.5, 15)
    flat = ak.zip(dict(zip(CARTESIAN.values(), particles.components, strict=True)))
    events = ak.unflatten(flat, particles.counts)
    definition = fastjet.JetDefinition(fastjet.antikt_algorithm, 0.5)
    clustering = best_time(lambda: fastjet.ClusterSequence(events, definition).inclusive_jets(15))
    shapes = [radiation.shape_named(key) for key in radiation.LISTED]

    def all_shapes() -> None:
        # Jets cache what has been computed from them, so each timing needs a copy.
        profile = Profile(found.regroup(np.arange(len(found)), found.counts))
        for shape in filter(None, shapes):
            shape.function(profile)

    return Measurement(
        f"jet shapes, time over FastJet's clustering, {title}",
        best_time(all_shapes) / clustering,
        at_most=1,
        note=f"{len(shapes)} shapes of every jet, subjets included; an event has "
        f"{particles.counts.mean():.0f} particles and {found.counts.mean():.1f} jets",
    )
