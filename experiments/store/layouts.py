"""The names that each command uses in its run folder."""

from dataclasses import dataclass

RESULTS_FILE, REPORT_FILE, FIGURES = "results.json", "report.html", "figures/*.pdf"
CHECKPOINTS = ("checkpoint.json.gz", "checkpoints/setting-*-run-*.json.gz", "search.json")


@dataclass(frozen=True)
class Layout:
    """Glob patterns, relative to the folder, that let a run be refused before its work starts.

    A file that matches `reserved` must be one that dcsr wrote, since the run may replace it or
    other commands would take it for part of the run. A file that matches `cleared` is removed if
    an earlier run wrote it, and is left alone otherwise.
    """

    command: str
    reserved: tuple[str, ...]
    cleared: tuple[str, ...] = (FIGURES,)


REPORT = RESULTS_FILE, REPORT_FILE
# Where `dcsr apply` and --add look for a run's result and for the events that it has seen.
LEARNED = ("formula.json", "selection.skops", "reading.json", "seen.npz", "formula.seen.npz")
EXPERIMENT_FILES = (
    *("runs.csv", "convergence.csv", CHECKPOINTS[1]),
    *("runs/setting-*-run-*.json", "runs/*seen.npz", "runs/reading.json"),
)
LEARNED_VARIABLES = tuple(
    f"{folder}/{name}"
    for folder in ("formulas", "formulas/fold-*")
    for name in ("learned*_[0-9]*.json", "*seen.npz", "reading.json")
)
OTHER_SELECTIONS = tuple(
    f"{name}.skops" for name in ("with-added", "without-learned", "first-step", "second-step")
)
WORKSPACES = "workspaces/*mass-*.json", "workspaces/model.json"
STUDY_FILE = "study.used.toml"
# Within a stage's own folder. The exact names are known, and checked, once the stage has run.
STAGE_FILES = tuple(
    f"**/{name}" for name in (*LEARNED, "front.json", "calibration.json", "short.json")
)

EVOLVE = Layout(
    "evolve",
    (
        *(*REPORT, *LEARNED, CHECKPOINTS[0]),
        *("settings.json", "front.json", "calibration.json", "short.json", "history.csv"),
        "parts.json",
    ),
    (FIGURES, "*.seen.npz", "probability-*.json", *EXPERIMENT_FILES),
)
BDT = Layout(
    "bdt",
    (*REPORT, *LEARNED, *OTHER_SELECTIONS, CHECKPOINTS[2]),
    (FIGURES, "*.seen.npz", *LEARNED_VARIABLES),
)
FIT = Layout("fit", (*REPORT, *LEARNED, "fit.json"))
LIMIT = Layout("limit", (*REPORT, *WORKSPACES))
RESOLUTION = Layout("resolution", (*REPORT, *WORKSPACES))
STUDY = Layout("study", REPORT, (FIGURES, "stages/**/*"))
