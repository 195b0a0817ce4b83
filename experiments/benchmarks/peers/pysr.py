"""PySR 0.16 (Cranmer, arXiv:2305.01582), in its own process, since it needs an older pandas."""

import atexit
import inspect
import json
import os
import shlex
from functools import cache
from subprocess import PIPE, Popen
from typing import Any

from dcsr import Formula
from experiments.benchmarks.peers import own, pysr_worker
from experiments.benchmarks.peers.problems import Rows
from experiments.benchmarks.peers.watching import OPERATORS, Chooser, Model, Watch

COMMAND = os.environ.get("DCSR_PYSR_PYTHON")
if not COMMAND:
    raise ImportError("set DCSR_PYSR_PYTHON to the command that starts a Python with PySR 0.16")

_SIGNS = {"add": "+", "sub": "-", "mul": "*", "div": "/"}
_FIXED = {
    "binary_operators": list(_SIGNS.values()),
    "unary_operators": [name for name in OPERATORS if name not in _SIGNS],
    "niterations": 10**6,
    "procs": 0,
    "multithreading": False,
    "deterministic": True,
    "print_precision": 9,
    "progress": False,
    "verbosity": 0,
    "temp_equation_file": True,
}


def settings(rows: int) -> dict[str, Any]:
    """From PySR's guide to tuning, and short trials. `rows` is the most that it is given."""
    return {"maxsize": 40, "parsimony": 1e-5, "rows": min(rows, 1000)}


def fit(rows: Rows, watch: Watch, seed: int) -> None:
    """PySR reports no progress, so its only snapshot is its last."""
    chooser, options = Chooser(rows, watch), settings(len(rows.y))
    training = chooser.training[: options.pop("rows")]
    # Julia compiles on first use. That is not timed, and neither is numba's compiling.
    _ask(training[:100], options | {"random_state": seed, "niterations": 1})
    answer = _ask(training, options | {"random_state": seed, "timeout_in_seconds": watch.budget})
    models = [
        Model(text, size, own.predictor(Formula.parse(text))) for text, size in answer["front"]
    ]
    watch.snapshots.append((answer["seconds"], chooser.best_of(models)))


@cache
def _worker() -> Popen[str]:
    command = [*shlex.split(str(COMMAND)), "-c", inspect.getsource(pysr_worker)]
    worker = Popen(command, stdin=PIPE, stdout=PIPE, text=True)
    atexit.register(worker.communicate)
    return worker


def _ask(rows: Rows, options: dict[str, Any]) -> dict[str, Any]:
    worker = _worker()
    request = {"X": rows.X.tolist(), "y": rows.y.tolist(), "options": _FIXED | options}
    print(json.dumps(request), file=worker.stdin, flush=True)
    for line in worker.stdout or ():
        if line.startswith(pysr_worker.MARK):
            return dict(json.loads(line.removeprefix(pysr_worker.MARK)))
    raise OSError(f"PySR stopped without a result; its Python was started with: {COMMAND}")
