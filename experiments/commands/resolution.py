"""`dcsr resolution`."""

from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from cyclopts.types import NonNegativeInt

from experiments.analyses.likelihood.binned_yields import read_yields
from experiments.analyses.likelihood.loading import load_samples
from experiments.analyses.likelihood.options import Samples
from experiments.analyses.likelihood.presentation import write_workspaces
from experiments.analyses.likelihood.resolution_analysis import (
    choose_variables,
    study_events,
    study_yields,
)
from experiments.analyses.likelihood.resolution_report import (
    add_findings,
    add_resolution,
    flag_legend,
    resolution_results,
    summary_tables,
    workspaces,
)
from experiments.commands.scheduler import Scheduler, on_scheduler
from experiments.report.page import Report
from experiments.samples.reading import Reading, Several
from experiments.samples.roles import add_roles
from experiments.store import layouts
from experiments.store.run_folder import run_folder


def resolution(
    *,
    samples: Samples | None = None,
    normalisation: float = 0.1,
    at: Annotated[list[float] | None, Several] = None,
    toys: int = 10_000,
    seed: NonNegativeInt = 0,
    jobs: int = -1,
    scheduler: Scheduler = None,
    out: Path | None = None,
    overwrite: bool = False,
    reading: Reading | None = None,
) -> None:
    """Compare how well variables measure a mass, and measure it in any data.

    Each --variable gets its own fit; a:b is one template in two variables. The default is s_mass,
    mt_true and mt_approx.

    Parameters
    ----------
    normalisation
        The relative uncertainty on the overall normalisation.
    at
        The true masses to study; by default all that are simulated.
    toys
        Pseudo-experiments at each true mass.
    seed
        Fixes the split of the simulation and the pseudo-experiments.
    jobs
        The number of cores to use; −1 for all.
    out
        Folder for the report, results.json, the figures and the pyhf workspaces.
    overwrite
        Replace the results in that folder.
    """
    samples, reading = samples or Samples(), reading or Reading()
    samples.check()
    with (
        run_folder(out, layouts.RESOLUTION, overwrite=overwrite) if out else nullcontext() as folder
    ):
        settings = {"normalisation": normalisation, "at": at, "toys": toys, "seed": seed}
        with on_scheduler(scheduler):
            if samples.yields is not None:
                yields, roles = read_yields(samples.yields, reading)
                studies, unit, notes = (
                    {"yields": study_yields(yields, jobs=jobs, **settings)},
                    "",
                    [],
                )
                if not any(c.signal_errors.any() for channels in yields.values() for c in channels):
                    notes.append("The table has no signal_error, so its yields are taken as exact.")
            else:
                templates = choose_variables(samples, reading)
                columns = dict.fromkeys(name for names in templates.values() for name in names)
                events = load_samples(samples, reading, list(columns))
                studies = {
                    name: study_events(events, variables, samples.binning, jobs=jobs, **settings)
                    for name, variables in templates.items()
                }
                unit, notes, roles = events.mass_unit, events.notes, events.roles
        model = next(iter(studies.values())).study.model
        totals = model.signal(model.signal.masses).sum(axis=1)
        expected = (
            f"Expected events: {totals.min():.4g} to {totals.max():.4g} signal, "
            f"{model.background.sum():.4g} background."
        )
        print(expected, *notes, *summary_tables(studies, unit), "", *flag_legend(studies), sep="\n")
        if folder is not None:
            report = Report(
                "Mass resolution",
                kind="resolution",
                settings=settings | asdict(samples) | asdict(reading),
            )
            report.text(expected)
            for note in notes:
                report.warning(note)
            report.results["notes"] = notes
            add_findings(report, studies, unit)
            add_resolution(report, studies, unit)
            report.results |= resolution_results(studies, unit)
            add_roles(report, roles)
            write_workspaces(folder.path, workspaces(studies))
            print(f"Report: {report.write(folder.path, folder.is_foreign)}")
