"""dcsr, with its default settings and the shared operators."""

import re
from collections.abc import Callable
from typing import Any

from dcsr import Formula, SymbolicRegressor
from dcsr.search.running import Progress, load_kernels
from dcsr.tables.arrays import Floats
from experiments.benchmarks.peers.problems import Rows
from experiments.benchmarks.peers.watching import OPERATORS, Model, Watch

_POWER_OTHER_THAN_SQUARE = re.compile(r"\*\*(?!2(?![\d.]))")


def settings(rows: int) -> dict[str, Any]:
    return {}


def estimator(seed: int, **options: Any) -> SymbolicRegressor:
    return SymbolicRegressor(operators=OPERATORS, random_state=seed, **options)


def fit(rows: Rows, watch: Watch, seed: int) -> None:
    """A snapshot is what the fit would return if stopped there. Its time includes finishing."""
    finishing = 0.0

    def look(progress: Progress) -> bool:
        nonlocal finishing
        if watch.take_turn():
            began = watch.seconds
            with watch.aside():
                model = _model(progress.formula())
                watch.snapshots.append((watch.seconds, model))
                finishing = watch.seconds - began
        return watch.seconds + finishing >= watch.budget

    with watch.aside():
        load_kernels()
    # The callback `look` ends the fit, after the same CPU time that the peers get.
    fitted = estimator(seed, n_jobs=1, generations=2**40, callback=look).fit(rows.X, rows.y)
    if fitted.interrupted_:
        raise KeyboardInterrupt
    watch.snapshots.append((watch.seconds, _model(fitted.formula_)))


def predictor(formula: Formula) -> Callable[[Floats], Floats]:
    return lambda X: formula({f"x{index}": column for index, column in enumerate(X.T)})


def _model(formula: Formula) -> Model:
    written = formula.expand()
    # To dcsr an exponent is a part of its operator; here it is a number, and so a node.
    exponents = len(_POWER_OTHER_THAN_SQUARE.findall(str(written)))
    return Model(str(written), written.size + exponents, predictor(written))
