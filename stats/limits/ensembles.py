"""What many experiments would conclude from −2 ln Q, for a model whose yields are exact."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from stats.base.estimates import Estimate, Floats, mean_of_trials
from stats.templates.model import TemplateModel, require_same_bins

# The scan is repeated, because the scatter of its minimum gives that minimum's error.
REPEATS = 5


@dataclass(frozen=True)
class ErrorRates:
    """The shares of experiments that come to a wrong conclusion."""

    background_like_signal: Estimate
    """Without a signal, −2 ln Q is negative."""
    signal_like_background: Estimate
    """With a signal, −2 ln Q is positive."""
    false_exclusion: Estimate
    """CLs excludes a signal that is present."""
    false_exclusion_cl_sb: Estimate
    """CL_s+b excludes it."""


def error_rates(
    model: TemplateModel,
    toys: int = 20_000,
    *,
    confidence: float = 0.95,
    seed: int | np.random.Generator = 0,
) -> ErrorRates:
    """Count the pseudo-experiments that favour the wrong hypothesis or exclude a true signal.

    Parameters
    ----------
    model
        The expected yields, which are taken as exact. Its observed counts are not used.
    toys
        The number of experiments under each hypothesis.
    confidence
        The confidence level of an exclusion.
    seed
        A seed, or the generator to draw from.
    """
    rng, size = np.random.default_rng(seed), (toys, len(model.signal))
    # Exclusions are counted in other experiments than those that give the confidence levels.
    background, reference, trials = (
        np.sort(model.minus_2_ln_q(rng.poisson(model.background + signal, size)))
        for signal in (0, model.signal, model.signal)
    )
    cl_b, cl_sb = (1 - np.searchsorted(it, trials) / toys for it in (background, reference))

    def rate(is_wrong: np.ndarray, variance_factor: float) -> Estimate:
        # A rate of 0 or 1 has the error of one experiment.
        error = max(np.sqrt(variance_factor * is_wrong.var() / toys), 1 / toys)
        return Estimate(float(is_wrong.mean()), float(error))

    # The levels' own noise doubles the variance of an exclusion rate.
    return ErrorRates(
        rate(background < 0, 1),
        rate(trials > 0, 1),
        rate(cl_sb < (1 - confidence) * cl_b, 2),
        rate(cl_sb < 1 - confidence, 2),
    )


def injected_minimum(
    models: Mapping[float, TemplateModel],
    injected: TemplateModel,
    toys: int = 20_000,
    *,
    seed: int | np.random.Generator = 0,
) -> Estimate:
    """The test mass at which the median −2 ln Q is least, when a signal is present.

    Parameters
    ----------
    models
        The model at each test mass. All yields are taken as exact.
    injected
        The model from whose signal and background the experiments are drawn.
    toys
        The number of experiments.
    seed
        A seed, or the generator to draw from.
    """
    require_same_bins({**models, np.inf: injected})
    rng, masses, minima = np.random.default_rng(seed), sorted(models), []
    size = max(toys // REPEATS, 20), len(injected.signal)
    for _ in range(REPEATS):
        counts = rng.poisson(injected.signal + injected.background, size)
        medians = [np.median(models[mass].minus_2_ln_q(counts)) for mass in masses]
        minima.append(_vertex(np.array(masses), np.array(medians)))
    return mean_of_trials(np.array(minima))


def _vertex(points: Floats, values: Floats) -> float:
    """The minimum of the parabola through the lowest value and its two neighbours."""
    lowest = int(values.argmin())
    if lowest in (0, len(points) - 1):
        return float(points[lowest])
    near = slice(lowest - 1, lowest + 2)
    curvature, slope, _ = np.polyfit(points[near] - points[lowest], values[near], 2)
    return float(points[lowest] - slope / (2 * curvature))
