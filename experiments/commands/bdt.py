"""`dcsr bdt`."""

from pathlib import Path

from experiments.analyses.selection.options import Choosing, Learning, Samples, Steps, Training
from experiments.commands.scheduler import Scheduler, on_scheduler
from experiments.samples.reading import Reading
from experiments.store import layouts
from experiments.store.run_folder import run_folder


def bdt(
    *,
    samples: Samples,
    out: Path,
    overwrite: bool = False,
    scheduler: Scheduler = None,
    training: Training | None = None,
    choosing: Choosing | None = None,
    learning: Learning | None = None,
    steps: Steps | None = None,
    reading: Reading | None = None,
) -> None:
    """Rank variables, learn new ones and train a selection.

    Parameters
    ----------
    out
        The folder for the report, its numbers and the trained selection.
    overwrite
        Replace the results in that folder.
    """
    # Imported here so that `--help` need not wait for scikit-learn and matplotlib.
    from experiments.analyses.selection.analysis import Analysis, counts_events
    from experiments.analyses.selection.loading import load
    from experiments.report.page import Report
    from experiments.store.learned import SEARCH_FILE

    training, choosing = training or Training(), choosing or Choosing()
    learning, steps, reading = learning or Learning(), steps or Steps(), reading or Reading()
    trains = samples.add or learning.learn or samples.reference or steps.look_alike
    if choosing.rank_only and trains:
        raise ValueError(
            "--add, --learn, --reference and --look-alike need training; drop --rank-only"
        )
    for run in samples.add:
        if run.resolve().is_relative_to(out.resolve()):
            raise ValueError(
                f"--add {run} lies in --out, whose results are replaced; choose another"
            )
    model = training.model()
    with run_folder(out, layouts.BDT, overwrite=overwrite or choosing.resume) as folder:
        # With nothing saved yet, --resume starts afresh, so that a batch job can always pass it.
        only_searched = (out / SEARCH_FILE).exists() and not (out / layouts.RESULTS_FILE).exists()
        folder.require_unused(overwrite or folder.was_stopped or only_searched)
        if learning.learn:
            folder.reserve(*layouts.LEARNED_VARIABLES)
        with on_scheduler(scheduler):
            counted = counts_events(samples, training) or steps.signal_yield is not None
            loaded = load(samples, choosing, learning, steps, reading, counted)
            settings = vars(samples) | vars(training) | {"model": repr(model), "reading": reading}
            settings |= vars(choosing) | vars(steps) | (vars(learning) if learning.learn else {})
            analysis = Analysis(Report("Selection", kind="bdt", settings=settings), training, model)
            analysis.run(loaded, samples, choosing, learning, steps, out)
        analysis.save(folder, reading)
        print(f"Wrote {analysis.report.write(out, folder.is_foreign)}")
