"""Compiling the scorer's kernels, or loading them from numba's cache."""

import subprocess
from contextlib import ExitStack, suppress
from functools import cache

import numpy as np

from dcsr import own_process
from dcsr.kernels.first_use import announced
from dcsr.kernels.layout import SQUARED
from dcsr.objectives.scoring import LossData, Scorer

_DATA = LossData(SQUARED, np.ones(1), np.ones(1))


@cache
def load_both_precisions(has_second_core: bool) -> None:
    """numba compiles on one core, so another process may put float64's kernels in the cache."""
    single = Scorer([], [], _DATA, precision=np.float32)
    others: list[subprocess.Popen[bytes]] = []

    def share_the_work() -> None:
        if has_second_core and own_process.can_start():
            with suppress(OSError):
                others.append(own_process.start(load_double, subprocess.DEVNULL))
                stack.callback(others[0].wait)
                stack.callback(others[0].kill)

    with ExitStack() as stack, announced("the scorer", share_the_work):
        single.best_terms([], single.encode([]), [], range(1))
        # Two processes that cached one function at once could mix up its versions.
        for each in others:
            each.wait()
        has_second_core = False
        single.losses([])
        load_double()


def load_double() -> None:
    double = Scorer([], [], _DATA, precision=np.float64)
    double.losses([])
    double.loss_of(_DATA.target)
