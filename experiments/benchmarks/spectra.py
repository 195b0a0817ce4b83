"""Formulas for measured spectra: their χ² against the truth's, and how often the band covers."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from joblib import Parallel, delayed
from scipy.integrate import quad
from scipy.special import erf

from dcsr.measurements.curves import Likelihood
from dcsr.measurements.fits import fit_measurements
from dcsr.tables.arrays import Floats
from dcsr.tables.measurements import Measurements
from experiments.benchmarks.base.measurement import Measurement, Setup
from stats.base.estimates import mean_of_trials

OPTIONS = ("seed", "jobs", "problem")
_TOYS = 30


@dataclass(frozen=True)
class Spectrum:
    """Counts of so many `events`, or, with a relative `error`, a correlated cross section."""

    shape: Callable[[float], float]
    edges: Floats
    events: float = 0
    error: float = 0

    def toy(self, rng: np.random.Generator) -> tuple[Measurements, Floats]:
        """A pseudo-experiment, and its true values."""
        bins = np.c_[self.edges[:-1], self.edges[1:]]
        truth = np.array([quad(self.shape, *each)[0] for each in bins])
        at, units = {"m": self.edges}, {"m": "GeV"}
        if self.events:
            truth *= self.events / truth.sum()
            return Measurements.of(rng.poisson(truth), at, units=units), truth
        truth /= np.diff(self.edges)
        distances = abs(np.subtract.outer(*[np.arange(len(truth))] * 2))
        covariance = np.outer(truth, truth) * self.error**2 * 0.5**distances
        values = rng.multivariate_normal(truth, covariance, method="cholesky")
        options = {"covariance": covariance, "units": units, "unit": "pb/GeV"}
        return Measurements.of(values, at, contents="averages", **options), truth


def _dijet(mass: float) -> float:
    return (1 - mass / 13000) ** 9 / (mass / 13000) ** 5


# The fit's settings were chosen on the first alone.
SPECTRA = {
    "dijet": Spectrum(_dijet, np.linspace(1100, 5100, 41), events=6e5),
    "sparse-tail": Spectrum(
        lambda m: m**-4.2 * np.exp(-m / 900), np.geomspace(150, 4000, 31), 3000
    ),
    "diphoton": Spectrum(
        lambda m: np.exp(-m / 28 + (m / 190) ** 2), np.linspace(105, 160, 56), 2e5
    ),
    "turn-on": Spectrum(
        lambda m: (1 + erf((m - 70) / 25)) * np.exp(-m / 60), np.linspace(40, 300, 41), 5e4
    ),
    "peak": Spectrum(
        lambda m: 1 / ((m - 91.2) ** 2 + 6) + 0.01 * np.exp(-m / 80), np.linspace(70, 110, 41), 2e4
    ),
    "tsallis": Spectrum(
        lambda m: m * (1 + np.hypot(m, 0.14) / 0.9) ** -6.7, np.geomspace(0.2, 30, 19), error=0.04
    ),
}


def measure(setup: Setup) -> Iterator[Measurement]:
    for name in set(setup.problem) - set(SPECTRA):
        raise ValueError(f"there is no spectrum {name!r}; choose from {', '.join(SPECTRA)}")
    generations, toys = (1, 2) if setup.quick else (None, _TOYS)
    yield _dijet_at_points(generations)
    for name in setup.problem or list(SPECTRA)[: 1 if setup.quick else None]:
        seeds = [(setup.seed or 0) * toys + number for number in range(toys)]
        trials = Parallel(setup.workers)(delayed(trial)(name, it, generations) for it in seeds)
        excess, once, twice, bare = (mean_of_trials(each) for each in np.transpose(trials))
        for label, found, least, most in (
            ("χ² less the truth's", excess, None, 5),
            ("bins with the truth in the 1σ band", once, 0.63, None),
            ("bins with the truth in the 2σ band", twice, 0.92, None),
            ("bins with the truth in the 1σ band of the constants alone", bare, None, None),
        ):
            note = f"mean of {toys} toys"
            yield Measurement(f"{name}: {label}", found.value, "", found.error, least, most, note)


def trial(name: str, seed: int, generations: int | None) -> Floats:
    """Each toy gets a search of its own, so that the choice of the formula is tested too."""
    data, truth = SPECTRA[name].toy(np.random.default_rng(seed))
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        fit = fit_measurements(data, generations=generations, random_state=seed, n_jobs=1)
    misses, bare = (abs(fit.expected - truth) / fit.band(form=it)[1] for it in (True, False))
    excess = fit.chi2 - np.sum(Likelihood(data).residuals(truth) ** 2)
    return np.array([excess, np.mean(misses < 1), np.mean(misses < 2), np.mean(bare < 1)])


def _dijet_at_points(generations: int | None) -> Measurement:
    """Counts with the errors √n, as a user would tabulate them."""
    masses = np.linspace(1150, 5050, 40)
    truth = 2e5 * np.vectorize(_dijet)(masses) / _dijet(masses[0])
    counts = np.random.default_rng(1).poisson(truth)
    errors = np.sqrt(np.maximum(counts, 1))
    data = Measurements.of(counts, {"mjj": masses}, errors, units={"mjj": "GeV"})
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        fit = fit_measurements(data, generations=generations, n_jobs=1)
    printed = np.sum(((fit.formula({"mjj": masses}) - counts) / errors) ** 2)
    excess = printed - np.sum(((truth - counts) / errors) ** 2)
    name = "dijet at points: χ² less the truth's"
    return Measurement(name, excess, at_least=-5, at_most=5, note=str(fit.formula))
