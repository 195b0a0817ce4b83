"""`dcsr generate`."""

from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any

import pandas as pd

from dcsr.tables.files import note_input
from experiments import simulation
from experiments.commands.scheduler import Scheduler, on_scheduler
from experiments.samples.masses import mass_list
from experiments.samples.reading import Flag, Several, Signed, assignments
from experiments.simulation import PROCESSES, Simulation
from experiments.simulation.detector import changed, named_detector
from experiments.simulation.plan import input_files
from experiments.store.output import output_file
from observables.formats.writing import write, writer_for

# Pythia gives a rare event of an unweighted sample a weight just above 1.
MOST_SPREAD = 0.01


def generate(
    process: str | None = None,
    /,
    *,
    out: Path | None = None,
    events: int | None = None,
    mass: Annotated[list[str] | None, Several] = None,
    decay: str | None = None,
    beams: str | None = None,
    energy: float | None = None,
    seed: int = 0,
    detector: str = "none",
    detector_set: list[str] | None = None,
    jets: bool | None = None,
    hadronise: bool | None = None,
    underlying_event: bool | None = None,
    particles: Annotated[bool, Flag] = False,
    observable: Annotated[list[str] | None, Several] = None,
    cut: Annotated[list[str] | None, Signed] = None,
    keep: Annotated[list[str] | None, Several] = None,
    k_factor: float | None = None,
    card: Path | None = None,
    pythia: list[str] | None = None,
    jobs: int = -1,
    scheduler: Scheduler = None,
    cache: Path | None = None,
    overwrite: Annotated[bool, Flag] = False,
) -> None:
    """Simulate events with Pythia 8, or list the processes. Run again to continue a stopped job.

    Parameters
    ----------
    process
        A built-in process, a Pythia card, or an LHE file to shower.
    out
        The file to write: .parquet, .root, or without the list columns .csv or .tsv.
    events
        Events for each mass, before cuts. By default 10,000, a card's number or all of an LHE file.
    mass
        Higgs masses in GeV, or W masses for wlv: 125, or 120,160, or 120:200:2.5 with both ends.
    decay
        The Higgs decay: ww, bb or aa.
    beams
        pp (the default) or ppbar.
    energy
        The collision energy in GeV; by default 14000.
    seed
        Fixes the events, for any number of jobs.
    detector
        none, lhc, vh or vh-tevatron.
    detector_set
        Change one of the detector's numbers: jet_radius=0.7.
    jets
        Cluster jets. On by default, except for hww and wlv with no detector.
    hadronise
        On by default if there are jets. Taus decay either way.
    underlying_event
        Off by default, since it takes several times as long as the rest.
    particles
        Keep every stable particle, to compute jet shapes or other jets later.
    observable
        A catalogue name or group to compute from the particles without keeping them: vbf_shapes.
    cut
        A condition that events must meet: 'n_b >= 2'.
    keep
        Write only the columns that match a name or pattern: 'l?_p[txyz]'. Unequal weights stay.
    k_factor
        Multiplies Pythia's cross section, in place of the process's own normalisation.
    card
        A file of further Pythia commands.
    pythia
        One further Pythia command: 'PartonLevel:FSR = off'.
    jobs
        Worker processes; by default one a core.
    cache
        Folder for finished work; by default DCSR_CACHE, or else your cache folder.
    overwrite
        Replace the output file if it exists.
    """
    if process is None:
        for name, known in PROCESSES.items():
            print(f"{name:10}{known.summary}")
        return
    changes = assignments("--detector-set", detector_set or [], "jet_radius=0.7")
    settings = Simulation(
        **source(process, card),
        events=events,
        masses=[value for text in mass or () for value in mass_list(text)],
        decay=decay,
        beams=beams,
        energy=energy,
        seed=seed,
        detector=changed(named_detector(detector), changes),
        jets=jets,
        hadronise=hadronise,
        underlying_event=underlying_event,
        particles=particles,
        observables=observable or (),
        cuts=cut or (),
        k_factor=k_factor,
        pythia=pythia or (),
    )
    if out is None:
        raise ValueError("name the file to write, as in --out events.parquet")
    writer_for(out)
    with output_file(out, overwrite):
        note_input(*input_files(settings))
        with on_scheduler(scheduler):
            table = simulation.generate(settings, jobs=jobs, cache=cache, progress=True)
        print(simulation.summary(table))
        if table.empty:
            raise ValueError("no event passes the cuts, so nothing was written")
        if not keep and out.suffix.lower() in (".csv", ".tsv"):
            keep = [
                name for name, dtype in table.dtypes.items() if not isinstance(dtype, pd.ArrowDtype)
            ]
        table = kept(table, keep or ["*"])
        write(table, out, overwrite=overwrite)
    print(f"Wrote {len(table):,} events with {table.shape[1]} columns to {out}")


def source(process: str, card: Path | None) -> dict[str, Any]:
    """The settings that say where events come from."""
    path = Path(process)
    if process.lower() in PROCESSES or not (path.suffix or path.is_file()):
        return {"process": process, "card": card}
    if process.lower().endswith((".lhe", ".lhef", ".lhe.gz", ".lhef.gz")):
        return {"process": "lhe", "lhe": path, "card": card}
    if card:
        raise ValueError(f"{process} and --card {card} are both cards; give one")
    return {"process": "card", "card": path}


def kept(table: pd.DataFrame, patterns: list[str]) -> pd.DataFrame:
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern) for name in table):
            raise ValueError(f"--keep {pattern} matches none of the columns {', '.join(table)}")
    masses = table.get("m_h", table.get("m_w", 0 * table["weight"]))
    weights = table["weight"].groupby(masses)
    # Without weights that differ, the events would have other distributions.
    if (weights.std() > MOST_SPREAD * weights.mean().abs()).any():
        patterns = [*patterns, "weight"]
    table = table[[name for name in table if any(fnmatchcase(name, one) for one in patterns)]]
    table.attrs["units"] = {name: table.attrs["units"][name] for name in table}
    return table
