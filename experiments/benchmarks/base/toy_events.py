"""Quick synthetic events with many overlapping variables, for the selection benchmarks."""

from itertools import combinations

import numpy as np
import pandas as pd

from stats.classifiers.dataset import Dataset


def overlapping_variables(
    events: int, variables: int, *, design: int = 0, seed: int = 0
) -> Dataset:
    """Variables that are noisy functions of a few hidden ones, as in a menu of observables.

    The hidden variables differ between the classes in mean, in width, or only in their
    correlation. `design` fixes those differences and the functions, and `seed` the events.
    """
    plan, rng = np.random.default_rng([design, 0]), np.random.default_rng([seed, 1])
    is_signal = np.arange(events) % 2 == 0
    hidden = rng.normal(size=(24, events))
    signal = hidden[:, is_signal]
    signal[:8] = signal[:8] * plan.uniform(0.75, 1, (8, 1)) + plan.uniform(0.15, 0.55, (8, 1))
    signal[8:12] *= plan.uniform(0.6, 0.85, (4, 1))
    for lone, partner in ((12, 0), (13, 8)):
        correlation = plan.uniform(0.4, 0.6)
        standard = (signal[partner] - signal[partner].mean()) / signal[partner].std()
        signal[lone] = correlation * standard + np.sqrt(1 - correlation**2) * signal[lone]
    hidden[:, is_signal] = signal
    pairs = list(combinations(hidden, 2))
    forms = (
        lambda a, b: a + 0.3 * b,
        lambda a, b: 0.3 * a - b,
        lambda a, b: a - b,
        lambda a, b: np.abs(a + b),
        lambda a, b: np.exp(a / 2) + np.exp(b / 2),
        lambda a, b: a * b,
    )
    columns = {}
    for number in range(variables):
        exact = forms[plan.integers(len(forms))](*pairs[plan.integers(len(pairs))])
        columns[f"v{number}"] = exact + plan.uniform(0.05, 0.6) * rng.normal(size=events)
    return Dataset.of(pd.DataFrame(columns), is_signal, rng.uniform(0.5, 1.5, events))
