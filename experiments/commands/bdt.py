"""`dcsr bdt`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from experiments.analyses.selection.settings import (
    BdtSettings,
    FlatLearner,
    RankingSettings,
    SelectionSamples,
    TwoStepSettings,
    VariableSearchSettings,
)
from experiments.commands.flags import Given, command
from experiments.commands.options import RunOptions
from experiments.samples.reading import Reading
from experiments.store import layouts
from experiments.store.run_folder import RunFolder, run_folder


class BdtOptions(RunOptions):
    out: Path
    """The folder for the report, its numbers and the trained selection."""
    rank_only: bool = False
    """Rank the variables and train no selection."""


@command
def bdt(
    *,
    files: SelectionSamples,
    options: BdtOptions,
    training: Given[BdtSettings],
    ranking: Given[RankingSettings],
    search: Given[VariableSearchSettings],
    learning: Given[FlatLearner],
    steps: Given[TwoStepSettings],
    reading: Reading,
) -> None:
    """Rank variables, learn new ones and train a selection."""
    # Imported here so that `--help` need not wait for scikit-learn and matplotlib.
    from experiments.analyses.selection.study import run_selection
    from experiments.commands.running import command_run

    learns, searches = "--learn" in learning.flags, "--search" in search.flags
    if learning.flags and not learns:
        raise ValueError(f"{learning.flags[0]} needs --learn N")
    for flag in (it for it in search.flags if it not in ranking.flags and not searches):
        raise ValueError(f"{flag} needs --search N")
    has_steps = bool(files.look_alike) and "--signal-yield" in steps.flags
    if (files.look_alike or {*steps.flags} - {"--folds"}) and not has_steps:
        raise ValueError("the two-step BDT needs both --look-alike FILE and --signal-yield N")
    trained = training.settings()
    needs_training = files.add or learns or trained.reference or trained.rivals or has_steps
    if options.rank_only and needs_training:
        raise ValueError(
            "--add, --learn, --reference, --rival and --look-alike need training; drop --rank-only"
        )
    if options.rank_only and (files.data or trained.unblind):
        raise ValueError("--data is compared in the selection's score; drop --rank-only")
    if options.rank_only and trained.vary:
        raise ValueError("--vary shows the effect on a trained selection; drop --rank-only")
    for path in (it for it in files.add if it.resolve().is_relative_to(options.out.resolve())):
        raise ValueError(f"--add {path} lies in --out, whose results are replaced; choose another")
    choosing = (search if searches else ranking).settings()
    two_steps = steps.settings() if has_steps else None

    settings = files.model_dump() | {"seed": options.seed, "jobs": options.jobs, "reading": reading}
    settings |= training.values | search.values | steps.values
    settings |= {"rank_only": options.rank_only, "model": repr(trained.classifier.model())}
    held = _folder(options, resumes="--resume" in search.flags, learns=learns)
    with command_run(layouts.BDT, options, "Selection", settings, held=held) as run:
        run_selection(run, files, reading, choosing, trained, two_steps, options.rank_only)


@contextmanager
def _folder(options: BdtOptions, resumes: bool, learns: bool) -> Iterator[RunFolder]:
    """With nothing saved yet, --resume starts afresh, so that a batch job can always pass it."""
    from experiments.store.learned import SEARCH_FILE

    out = options.out
    with run_folder(out, layouts.BDT, overwrite=options.overwrite or resumes) as folder:
        only_searched = (out / SEARCH_FILE).exists() and not (out / layouts.RESULTS_FILE).exists()
        folder.require_unused(options.overwrite or folder.was_stopped or only_searched)
        if learns:
            folder.reserve(*layouts.LEARNED_VARIABLES)
        yield folder
