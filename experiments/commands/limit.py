"""`dcsr limit`."""

from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from cyclopts.types import NonNegativeInt

from experiments.analyses.likelihood.binned_yields import read_yields
from experiments.analyses.likelihood.limit_analysis import analyse
from experiments.analyses.likelihood.limit_models import (
    Combination,
    Discriminant,
    channels_from_events,
    channels_from_yields,
)
from experiments.analyses.likelihood.limit_report import (
    add_limits,
    add_templates,
    add_yields,
    limit_results,
    strength_flags,
    summary_tables,
    yield_flags,
)
from experiments.analyses.likelihood.loading import expanded, load_samples
from experiments.analyses.likelihood.options import Samples, Uncertainties
from experiments.analyses.likelihood.presentation import write_workspaces
from experiments.commands.scheduler import Scheduler, on_scheduler
from experiments.report.page import Report
from experiments.samples.reading import Reading, Several
from experiments.samples.roles import add_roles
from experiments.store import layouts
from experiments.store.run_folder import run_folder
from stats.limits.confidence import Toys


def limit(
    *,
    samples: Samples | None = None,
    combine: Combination = "grid",
    window: tuple[float, float] | None = None,
    channel: str | None = None,
    experiment: str | None = None,
    test_masses: Annotated[list[float] | None, Several] = None,
    mass: float | None = None,
    inject: float | None = None,
    uncertainties: Uncertainties | None = None,
    profile: bool = True,
    confidence: float = 0.95,
    toys: int = 20_000,
    seed: NonNegativeInt = 0,
    jobs: int = -1,
    scheduler: Scheduler = None,
    out: Path | None = None,
    overwrite: bool = False,
    reading: Reading | None = None,
) -> None:
    """Set CLs limits on a signal's strength and mass, and fit its yield.

    Parameters
    ----------
    combine
        How several variables make one search: a grid of bins, one merged histogram, the fraction
        of them in --window, or a BDT score.
    window
        The low and high ends of that window.
    channel
        A column whose values split the events into channels.
    experiment
        A column whose values split them into experiments.
    test_masses
        Masses to interpolate the signal to; by default the simulated ones, as they are.
    mass
        The test mass to show in detail; by default the most signal-like.
    inject
        Also show what a signal at this test mass would give.
    profile
        Fit the normalisations in every pseudo-experiment; --no-profile only draws them, as LEP did.
    confidence
        The confidence level of the limits.
    toys
        Pseudo-experiments for each hypothesis at each point.
    seed
        Fixes the pseudo-experiments and the folds.
    jobs
        The number of cores to use; −1 for all.
    out
        Folder for the report, results.json, the figures and the pyhf workspaces.
    overwrite
        Replace the results in that folder.
    """
    settings = dict(locals())
    samples, reading = samples or Samples(), reading or Reading()
    uncertainties = uncertainties or Uncertainties()
    samples.check()
    normalisations, method = uncertainties.normalisations(), Toys(toys, seed, profile=profile)
    with run_folder(out, layouts.LIMIT, overwrite=overwrite) if out else nullcontext() as folder:
        masses = sorted(set(test_masses or ()))
        with on_scheduler(scheduler):
            if samples.yields is not None:
                if combine != "grid" or window or channel or experiment:
                    raise ValueError(
                        "--combine, --window, --channel and --experiment are for event files"
                    )
                yields, roles = read_yields(samples.yields, reading)
                channels = channels_from_yields(yields, masses)
            else:
                variables = list(
                    dict.fromkeys(expanded(samples, reading, [*samples.variable, *samples.runs]))
                )
                if not variables:
                    raise ValueError("name the discriminating variable with --variable or --add")
                discriminant = Discriminant(variables, combine, window, samples.binning)
                keys = [name for name in (experiment, channel) if name is not None]
                events = load_samples(samples, reading, variables, keys)
                roles = events.roles
                channels = channels_from_events(
                    events,
                    discriminant,
                    experiment=experiment,
                    channel=channel,
                    test_masses=masses,
                    seed=seed,
                    jobs=jobs,
                )
            analysis = analyse(
                channels,
                normalisations,
                method,
                mass=mass,
                inject=inject,
                confidence=confidence,
                jobs=jobs,
            )
        notes = [*channels.notes, *yield_flags(analysis), *strength_flags(analysis)]
        print(*summary_tables(analysis), "", *notes, sep="\n")
        if folder is not None:
            for group in ("samples", "uncertainties", "reading", "scheduler"):
                del settings[group]
            settings |= asdict(samples) | asdict(uncertainties) | asdict(reading)
            report = Report("Limits", kind="limit", settings=settings)
            for note in notes:
                report.warning(note)
            report.results["notes"] = notes
            add_templates(report, analysis, channels)
            add_limits(report, analysis, channels)
            add_yields(report, analysis)
            report.results |= limit_results(analysis)
            add_roles(report, roles)
            names = {
                mass: "model" if mass is None else f"mass-{mass:g}" for mass in analysis.models
            }
            write_workspaces(
                folder.path, {names[mass]: model for mass, model in analysis.models.items()}
            )
            print(f"Report: {report.write(folder.path, folder.is_foreign)}")
