"""Samples with a row for each boosted jet, which lists the jet's particles."""

from dataclasses import dataclass

import numpy as np

from dcsr.tables.lists import Rows
from experiments.simulation.columns import Columns
from experiments.simulation.record import Record
from observables.jets import cluster_with_rows

JET_ETA, PARTICLE_PT = 2.0, 0.5
# The hard process is generated beyond the range of p_T, since radiation moves a jet both ways.
BELOW_RANGE, ABOVE_RANGE = 0.9, 1.25


@dataclass(frozen=True)
class BoostedJets:
    """Anti-k_T jets of this radius and range of p_T that point at an outgoing hard particle."""

    radius: float
    pt_range: tuple[float, ...]

    @property
    def commands(self) -> tuple[str, ...]:
        least, most = self.pt_range
        return (
            f"PhaseSpace:pTHatMin = {BELOW_RANGE * least:g}",
            f"PhaseSpace:pTHatMax = {ABOVE_RANGE * most:g}",
        )

    def tabulate(self, record: Record, with_species: bool) -> tuple[Columns, Rows]:
        """The jets' columns, and the event in the batch that each comes from."""
        least, most = self.pt_range
        visible = np.flatnonzero(record.visible)
        seen = record.particles.select(record.visible)
        jets, members = cluster_with_rows(seen, "ak", self.radius, least)
        source = jets.nearest_rows(record.hard.momenta, within=self.radius)
        kept = (source >= 0) & (jets.pt > least) & (jets.pt < most) & (abs(jets.eta) < JET_ETA)

        columns = Columns()
        parts = jets.constituents
        rows = parts.falling_pt
        rows = rows[kept[parts.owners[rows]] & (parts.pt[rows] > PARTICLE_PT)]
        listed = parts.regroup(rows, np.bincount(parts.owners[rows], minlength=len(jets))[kept])
        in_record = visible[members[rows]]
        for part, unit in {"pt": "GeV", "eta": "", "phi": "rad"}.items():
            columns.add(f"particle_{part}", getattr(listed, part), unit, of=listed)
        columns.add("particle_charge", record.charge[in_record], "", of=listed)
        if with_species:
            columns.add("particle_m", listed.m, "GeV", of=listed)
            columns.add("particle_pdgid", record.pdgid[in_record], "", of=listed)
        for part, unit in {"pt": "GeV", "eta": "", "phi": "rad", "m": "GeV"}.items():
            columns.add(f"j1_{part}", getattr(jets, part)[kept], unit)
        columns.add("gen_pdgid", record.hard.pdgid[source[kept]], "")
        return columns, jets.owners[kept]
