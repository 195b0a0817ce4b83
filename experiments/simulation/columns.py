"""A batch of simulated events as named columns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from dcsr.tables.lists import Lists, Mask
from experiments.simulation.detector import Detector
from experiments.simulation.reconstruction import Objects
from experiments.simulation.record import Record
from observables.base.names import CARTESIAN
from observables.library.catalogue import compute
from observables.physics.collection import Collection
from observables.physics.particles import PHOTON

PARTS = {"pt": "GeV", **dict.fromkeys(CARTESIAN, "GeV"), "eta": "", "phi": "rad"}


@dataclass(frozen=True)
class Content:
    """Which columns a sample has."""

    leptons: int
    photons: int
    jets: bool
    particles: bool
    observables: Sequence[str]
    taus: int = 0


class Columns:
    """Arrays with their units. Real numbers are stored as float32."""

    def __init__(self) -> None:
        self.arrays: dict[str, pa.Array] = {}
        self.units: dict[str, str] = {}

    def add(self, name: str, values: np.ndarray, unit: str, of: Collection | None = None) -> None:
        """Add a column with one value per event, or with one per entry `of` a collection."""
        values = values.astype(np.float32 if values.dtype.kind == "f" else np.int32)
        self.arrays[name] = pa.array(values) if of is None else Lists(of.counts, values).to_arrow()
        self.units[name] = unit

    def add_leading(self, name: str, objects: Collection, rows: np.ndarray) -> None:
        leading = objects.take(rows)
        for part, unit in PARTS.items():
            self.add(f"{name}_{part}", getattr(leading, part), unit)

    def add_family(self, letter: str, count: int, objects: Collection, among: Mask) -> None:
        for rank in range(count):
            self.add_leading(f"{letter}{rank + 1}", objects, objects.nth_row(rank, among))

    def add_lists(self, name: str, objects: Collection) -> None:
        for part in CARTESIAN:
            self.add(f"{name}_{part}", getattr(objects, part), "GeV", of=objects)

    def add_count(self, name: str, objects: Collection, among: Mask) -> None:
        self.add(name, objects.sum(among).astype(int), "")

    def add_observables(self, names: Sequence[str], jets: str, more: "Columns") -> None:
        """Add catalogue entries, computed from these columns and `more` that are not kept."""
        table = as_frame(pa.table(self.arrays | more.arrays))
        table.attrs = {"units": self.units | more.units, "jets": jets}
        computed = compute(table, names)
        for name in computed.columns.difference(table.columns, sort=False):
            self.add(name, computed[name].to_numpy(), computed.attrs["units"][name])


def tabulate(record: Record, objects: Objects, content: Content, detector: Detector) -> Columns:
    columns = Columns()
    is_photon = objects.pdgid == PHOTON
    for rank in range(content.leptons):
        name, rows = f"l{rank + 1}", objects.prompt.nth_row(rank, ~is_photon)
        pdgid = np.append(objects.pdgid, np.nan)[rows]
        columns.add_leading(name, objects.prompt, rows)
        columns.add(f"{name}_charge", -np.sign(pdgid), "")
        columns.add(f"{name}_pdgid", pdgid, "")
    columns.add_family("a", content.photons, objects.prompt, is_photon)
    if taus := objects.taus:
        for rank in range(content.taus):
            name, rows = f"tau{rank + 1}", taus.measured.nth_row(rank)
            columns.add_leading(name, taus.measured, rows)
            columns.add(f"{name}_charge", np.append(taus.charge, np.nan)[rows], "")
            columns.add(f"{name}_prongs", np.append(taus.prongs, np.nan)[rows], "")
        columns.add("n_taus", taus.measured.counts, "")
    columns.add("met", np.hypot(objects.met_x, objects.met_y), "GeV")
    columns.add("met_x", objects.met_x, "GeV")
    columns.add("met_y", objects.met_y, "GeV")
    if content.leptons:
        columns.add_count("n_leptons", objects.prompt, ~is_photon)
    if content.photons:
        columns.add_count("n_photons", objects.prompt, is_photon)
    if content.jets:
        every = np.ones_like(objects.tagged)
        columns.add_family("j", 3, objects.jets, every)
        columns.add_family("b", 2, objects.jets, objects.tagged)
        columns.add_count("n_jets", objects.jets, every)
        columns.add_count("n_b", objects.jets, objects.tagged)
        order = objects.jets.falling_pt
        columns.add_lists("jet", objects.jets.regroup(order, objects.jets.counts))
        columns.add("jet_btag", objects.tagged[order], "", of=objects.jets)
    if content.particles or content.observables:
        _add_from_particles(columns, record, content, detector)
    return columns


def as_frame(table: pa.Table) -> pd.DataFrame:
    """A DataFrame whose lists stay in Arrow's memory, to avoid a Python object per event."""
    return table.to_pandas(
        types_mapper=lambda kind: pd.ArrowDtype(kind) if pa.types.is_large_list(kind) else None
    )


def _add_from_particles(
    columns: Columns, record: Record, content: Content, detector: Detector
) -> None:
    particles = columns if content.particles else Columns()
    particles.add_lists("particle", record.particles)
    particles.add("particle_pdgid", record.pdgid, "", of=record.particles)
    particles.add_lists("bhadron", record.b_hadrons)
    if content.observables:
        columns.add_observables(content.observables, detector.jet_definition, particles)
