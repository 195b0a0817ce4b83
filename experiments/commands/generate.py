"""`dcsr generate`."""

from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any

import pandas as pd

from dcsr.tables.files import note_input
from experiments import simulation
from experiments.commands.flags import command
from experiments.commands.options import CachedWorkOptions
from experiments.samples.generating import SimulationSettings
from experiments.samples.reading import Flag, Several
from experiments.simulation import PROCESSES
from experiments.simulation.plan import input_files
from experiments.simulation.scans import column_of
from experiments.store.output import output_file
from observables.formats.writing import write, writer_for

# Pythia gives a rare event of an unweighted sample a weight just above 1.
MOST_SPREAD = 0.01


@command
def generate(
    process: str | None = None,
    /,
    *,
    out: Path | None = None,
    given: SimulationSettings,
    card: Path | None = None,
    keep: Annotated[list[str] | None, Several] = None,
    work: CachedWorkOptions,
    overwrite: Annotated[bool, Flag] = False,
) -> None:
    """Simulate events with Pythia 8, or list the processes. Run again to continue a stopped job.

    Parameters
    ----------
    process
        A built-in process, a Pythia card, or an LHE file to shower.
    out
        The file to write: .parquet, .root, or without the list columns .csv or .tsv.
    keep
        Write only the columns that match a name or pattern: 'l?_p[txyz]'. Unequal weights stay.
    card
        A file of further Pythia commands.
    overwrite
        Replace the output file if it exists.
    """
    if process is None:
        for name, known in PROCESSES.items():
            print(f"{name:10}{known.summary}")
        return
    settings = given.simulation_of(**source(process, card))
    if out is None:
        raise ValueError("name the file to write, as in --out events.parquet")
    writer_for(out)
    with output_file(out, overwrite):
        note_input(*input_files(settings))
        with work.on_scheduler():
            table = simulation.generate(settings, jobs=work.jobs, cache=work.cache, progress=True)
        print(simulation.summary(table))
        if table.empty:
            raise ValueError("no event passes the cuts, so nothing was written")
        if not keep and out.suffix.lower() in (".csv", ".tsv"):
            keep = [
                name for name, dtype in table.dtypes.items() if not isinstance(dtype, pd.ArrowDtype)
            ]
        table = kept(table, keep or ["*"])
        write(table, out, overwrite=overwrite)
    rows = "jets" if settings.definition.radius else "events"
    print(f"Wrote {len(table):,} {rows} with {table.shape[1]} columns to {out}")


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
    scanned = table.attrs.get("simulation", {}).get("settings", {}).get("scan", {})
    weights = table["weight"].groupby([masses, *(table[column_of(it)] for it in scanned)])
    # Without weights that differ, the events would have other distributions.
    if (weights.std() > MOST_SPREAD * weights.mean().abs()).any():
        patterns = [*patterns, "weight"]
    table = table[[name for name in table if any(fnmatchcase(name, one) for one in patterns)]]
    table.attrs["units"] = {name: it for name, it in table.attrs["units"].items() if name in table}
    return table
