"""Whether a run may use its folder, and what it clears there."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dcsr.estimators.repetition import CHECKPOINTS
from dcsr.tables.files import helper_file, is_helper_file
from experiments.store import layouts, runs
from experiments.store.run_folder import RunFolder, run_folder

CHECKPOINT_FILE, CHECKPOINT_FOLDER = "checkpoint.json.gz", "checkpoints"
RUNS_FOLDER, RUNS_FILE, CONVERGENCE_FILE = "runs", "runs.csv", "convergence.csv"


@contextmanager
def held(out: Path, overwrite: bool, resume: bool, is_experiment: bool) -> Iterator[RunFolder]:
    """With nothing saved yet, `resume` starts afresh, so that a batch job can always pass it."""
    if resume and overwrite:
        raise ValueError("--resume goes on, and --overwrite starts afresh; give only one")
    with run_folder(out, layouts.EVOLVE, overwrite=True) as folder:
        if not overwrite:
            _require_usable(folder, resume, is_experiment)
        if is_experiment:
            folder.reserve(*layouts.EXPERIMENT_FILES)
        yield folder


def require_free_for_parts(out: Path, overwrite: bool, resume: bool) -> None:
    """For a run with several targets or classes, whose searches have their own folders within."""
    if not out.exists():
        return
    with run_folder(out, layouts.EVOLVE, overwrite=True) as folder:
        if resume and not overwrite and _checkpoints(folder):
            raise ValueError(f"{out} holds a run of one formula; resume it with its own options")
        if not resume:
            folder.require_unused(overwrite)
        # Leaving the block removes the earlier results, which the new searches would outdate.
        for path in _checkpoints(folder):
            path.unlink()


def _require_usable(folder: RunFolder, resume: bool, is_experiment: bool) -> None:
    out = folder.path
    single, many = (out / CHECKPOINT_FILE).exists(), bool(_run_checkpoints(out))
    if not resume:
        if single or many:
            raise FileExistsError(
                f"{out} is already in use; choose another --out, pass --overwrite to replace it, "
                "or --resume to go on with its search"
            )
        folder.require_unused(overwrite=False)
    elif many and not is_experiment:
        raise ValueError(f"{out} holds an experiment; resume it with its --runs and --grid")
    elif single and is_experiment:
        raise ValueError(f"{out} holds a single run; resume it without --runs and --grid")
    elif not (single or many or folder.was_stopped) and any(map(_is_result, out.rglob("*"))):
        raise FileNotFoundError(f"{out} holds no checkpoint to resume from; choose another --out")


def require_every_run(out: Path, settings: int, each: int) -> None:
    """Resuming with fewer would drop the others from the results."""
    for path in _run_checkpoints(out):
        setting, run = map(int, re.findall(r"\d+", path.name)[:2])
        if setting > settings or run > each:
            raise ValueError(
                f"{out} holds run {run} of setting {setting}, which these options leave out; "
                "resume it with its --runs and --grid"
            )


def reported_runs(out: Path) -> list[Path]:
    return list((out / RUNS_FOLDER).glob("setting-*-run-*.json"))


@contextmanager
def starting_afresh(folder: RunFolder) -> Iterator[None]:
    """Without the old checkpoints, which come back if the new search's input is refused."""
    kept = {path: helper_file(path, "old") for path in _checkpoints(folder)}
    for path, aside in kept.items():
        path.replace(aside)
    try:
        yield
    except ValueError:
        for path in _checkpoints(folder) if kept else ():
            path.unlink()
        for path, aside in kept.items():
            aside.replace(path)
        raise
    finally:
        for aside in kept.values():
            aside.unlink(missing_ok=True)


def _checkpoints(folder: RunFolder) -> list[Path]:
    found = [*folder.path.glob(CHECKPOINT_FILE), *_run_checkpoints(folder.path)]
    return [path for path in found if not folder.is_foreign(path)]


def _run_checkpoints(out: Path) -> list[Path]:
    return list((out / CHECKPOINT_FOLDER).glob(CHECKPOINTS))


def _is_result(path: Path) -> bool:
    # Release 0.3.0 gave its temporary files the suffix .part.
    is_temporary = is_helper_file(path) or path.suffix == ".part"
    return path.is_file() and path.name != runs.SETTINGS_FILE and not is_temporary
