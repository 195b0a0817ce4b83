"""Mass fits to pseudo-data, and their bias, pulls and coverage."""

import numpy as np
from numpy.typing import ArrayLike

from stats.base.estimates import Floats
from stats.mass.fit import MassModel
from stats.mass.kernel import GOOD

BATCH = 10_000


def fit_pseudo_data(model: MassModel, truth: Floats, toys: int, rng: np.random.Generator) -> Floats:
    """Mass, error and status (second axis) without and with the rate. Asimov data come first."""

    def fit(data: ArrayLike, auxiliary: Floats) -> Floats:
        return np.array([model.fit_many(data, auxiliary, use_rate) for use_rate in (False, True)])

    batches = [fit(truth[None], np.zeros(1))]
    for size in (min(BATCH, toys - start) for start in range(0, toys, BATCH)):
        batches.append(fit(rng.poisson(truth, (size, len(truth))), rng.standard_normal(size)))
    return np.concatenate(batches, axis=-1)


def summarise_fits(fits: Floats, true_mass: float) -> dict[str, float]:
    """`fits` is indexed by half; mass, error or status; and experiment."""
    asimov = np.mean(fits[:, 1, 0] ** -2.0)
    mass, width, status = np.moveaxis(fits[..., 1:], 1, 0)
    # Failed fits stay in the median, or the lucky survivors would set the resolution.
    levels = 0.5 + np.array([-0.5, 0, 0.5]) / np.sqrt(width.size)
    low, median, high = np.quantile(width, levels, method="inverted_cdf")
    good = status == GOOD
    summary = {
        "parabola": median if np.isfinite(high) else np.inf,
        "toy_error": np.log(high / low) / 2 if np.isfinite(high) else 0,
        "asimov": asimov**-0.5 if asimov > 0 else np.inf,
        "failed": 1 - good.mean(),
    }
    if good.sum(axis=1).min() < 5:
        unknown = ("bias", "bias_error", "spread", "pull_mean", "pull_width", "coverage")
        return summary | dict.fromkeys(unknown, np.nan)
    offset = mass - true_mass
    pull = offset / width
    # Widths are about each half's own mean: the halves' offsets are the templates' noise.
    means = offset.mean(axis=1, where=good, keepdims=True)
    # That noise has opposite signs in the halves and its own error. A real bias is common to both.
    without_noise = offset - means + means.mean()
    return summary | {
        "bias": means.mean(),
        "bias_error": (offset - means)[good].std() / np.sqrt(good.sum()),
        "spread": np.ptp(np.quantile((offset - means)[good], [0.1587, 0.8413])) / 2,
        "pull_mean": pull.mean(axis=1, where=good).mean(),
        "pull_width": np.sqrt(pull.var(axis=1, where=good).mean()),
        "coverage": (abs(without_noise) < width)[good].mean(),
    }
