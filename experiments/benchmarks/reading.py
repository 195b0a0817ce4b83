"""Reading event files: the public files, speed, and memory as the input grows."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import observables
from dcsr import Formula
from dcsr.tables.lists import Lists
from experiments.benchmarks.base.measurement import (
    Measurement,
    Setup,
    best_time,
    command_time,
    command_usage,
)
from observables.base.frames import as_table

# Events, and how many of them have a negative weight.
PUBLIC_FILES = {
    "4mu_2012.csv": (95, 0),
    "Wmunu.csv": (1000, 0),
    "Zmumu_Run2011A_masses.csv": (10851, 0),
    "binary.train": (7000, 0),
    "train_sml_bg.csv": (4999, 0),
    "train_sml_sig.csv": (4999, 0),
    "inputConvert1.hepmc": (6, 0),
    "sk_example_HS.hepmc.zst": (25, 0),
    "eposlhc_large.dat": (1, 0),
    "pgs_uncleaned_events.lhco": (805, 0),
    "jhugen_ggH_WW.lhe": (100, 0),
    "jhugen_ZH_bb.lhe": (100, 0),
    "pylhe-testfile-madgraph-2.0.0-wbj.lhe": (59, 0),
    "pylhe-testfile-madgraph-2.2.1-Z-fxfx.lhe.gz": (10000, 1852),
    "pylhe-testfile-powheg-box-v2-W.lhe": (100, 1),
    "pylhe-testfile-pythia-6.413-ttbar.lhe": (100, 0),
    "Run2012BC_DoubleMuParked_Muons_1000evts_rntuple_v1-0-0-0.root": (1000, 0),
    "nanoAOD_2015_CMS_Open_Data_ttbar.root": (200, 26),
    "uproot-HZZ.root": (2421, 0),
    "uproot-Zmumu.root": (2304, 0),
    "uproot-issue513.root": (10, 0),
}
POLAR = ("pt", "eta", "phi")
BLOCK = 100_000


def measure(setup: Setup) -> Iterator[Measurement]:
    if setup.data is not None:
        yield public_files(setup)
    usual = 2_000 if setup.quick else 1_000_000
    with TemporaryDirectory() as folder:
        yield from speed(Path(folder), usual)
        yield from memory(Path(folder), usual, setup.quick)


def public_files(setup: Setup) -> Measurement:
    names = list(PUBLIC_FILES)[:: 7 if setup.quick else 1]
    right = 0
    for name in names:
        events = observables.read(setup.file(f"public/{name}"))
        right += (len(events), np.count_nonzero(events.weights < 0)) == PUBLIC_FILES[name]
    return Measurement("public files with the right events and signs", right, at_least=len(names))


def speed(folder: Path, size: int) -> Iterator[Measurement]:
    peers = {".parquet": pd.read_parquet, ".csv": pd.read_csv}
    for suffix, peer in peers.items():
        path = write_sample(folder / f"speed{suffix}", size)
        seconds = best_time(partial(read_table, path))
        yield Measurement(f"{suffix} to a table", size / seconds / 1e6, "million events/s")
        yield Measurement(f"{suffix} against pandas", best_time(partial(peer, path)) / seconds, "×")
    path = write_sample(folder / "speed.root", size)
    seconds = best_time(partial(read_table, path, ["m_ll"]))
    yield Measurement("muon lists in ROOT to m_ll", size / seconds / 1e6, "million events/s")
    small = write_sample(folder / "small.csv", 100)
    yield Measurement("dcsr inspect on 100 events", command_time("inspect", small, repeats=2), "s")


def memory(folder: Path, size: int, quick: bool) -> Iterator[Measurement]:
    formula = folder / "formula.json"
    Formula.parse("sqrt(l1_pt*l2_pt)", units={"l1_pt": "GeV", "l2_pt": "GeV"}).save(formula)
    out = ("--out", folder / "out.parquet", "--overwrite")
    jobs = {
        ".parquet": (("apply", formula), out),
        ".root": (("compute",), ("--variable", "m_ll", "--cut", "l2_pt > 20 GeV", *out)),
        ".csv": (("inspect",), ()),
    }
    for suffix, (before, after) in list(jobs.items())[: 1 if quick else None]:
        peaks = []
        for events in (size, 10 * size):
            path = write_sample(folder / f"memory{suffix}", events)
            peaks.append(command_usage(*before, path, *after).megabytes)
            path.unlink()
        yield Measurement(
            f"peak memory of dcsr {before[0]} on {suffix}, ten times the events",
            peaks[1] / peaks[0],
            "×",
            at_most=1.2,
            note=f"{peaks[0]:.0f} MB for {size:,} events, {peaks[1]:.0f} MB for {10 * size:,}",
        )


def read_table(path: Path, columns: list[str] | None = None) -> pd.DataFrame:
    return observables.read(path).table(columns)


def write_sample(path: Path, size: int) -> Path:
    """Lists of muons for ROOT, and two leptons per event for the other formats."""
    random = np.random.default_rng(0)
    block = min(size, BLOCK)

    def momenta(count: int) -> list[np.ndarray]:
        parts = random.gamma(3, 15, count), random.normal(size=count), random.uniform(-3, 3, count)
        return [part.astype(np.float32) for part in parts]

    columns: dict[str, np.ndarray | Lists] = {}
    if path.suffix == ".root":
        counts = random.poisson(2, block)
        for part, values in zip(POLAR, momenta(counts.sum()), strict=True):
            columns[f"Muon_{part}"] = Lists(counts, values)
    else:
        for lepton in ("l1", "l2"):
            columns |= zip((f"{lepton}_{part}" for part in POLAR), momenta(block), strict=True)
    table = as_table(columns, {name: "GeV" for name in columns if name.endswith("pt")})
    observables.write((table for _ in range(size // block)), path)
    return path
