"""Mass resolution from pseudo-experiments, as in Choi, arXiv:1006.4998."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from numpy.typing import ArrayLike

from stats.base.estimates import Flags, Floats, Indices
from stats.display import Row, Tabulated
from stats.mass.fit import MassFit, MassModel
from stats.mass.interpolation import (
    UNUSABLE,
    Interpolation,
    choose_interpolation,
    events_between,
    misfits,
)
from stats.mass.pseudo_experiments import fit_pseudo_data, summarise_fits
from stats.mass.resolution_curve import (
    NO_INFORMATION,
    TOO_FAR_APART,
    ResolutionCurve,
    resolution_curve,
)
from stats.mass.split_templates import GROUPS, SplitSimulation, SplitYields, jackknife_error
from stats.templates.histograms import (
    Binning,
    Bins,
    Sample,
    Yields,
    bin_contents,
    choose_binning,
    finite_array,
    splitting_rng,
)
from stats.templates.morphing import require_mass_points

MAX_TOYS = 1_000_000
MAX_BINS = 500
# A Gaussian peak with this share in one bin resolves about 8% worse than with fine bins.
WIDE_BIN = 0.5


@dataclass(frozen=True)
class ResolutionStudy(Tabulated):
    """A variable's resolution from its shape alone and with the rate, and its templates."""

    shape: ResolutionCurve
    shape_and_rate: ResolutionCurve
    model: MassModel
    """Made from the whole simulation."""
    _simulation: SplitSimulation = field(repr=False)
    _misfits: Floats = field(repr=False)
    binning: Binning | None = None

    def measure(self, observed: Yields, *, use_rate: bool = True) -> MassFit:
        """Fit observed counts, such as `binning.fill(values)`, with the study's own fit."""
        fit = self.model.fit(observed, use_rate=use_rate)
        nearest = np.array([abs(self.model.signal.masses - fit.mass).argmin()])
        if self._misfits[nearest[0]] > UNUSABLE:
            return replace(fit, error=np.inf, flags=(*fit.flags, TOO_FAR_APART))
        if np.isinf(fit.error):
            return fit
        linear = self._simulation.sensitivity(nearest, np.array([fit.error]), use_rate)
        curve = self.shape_and_rate if use_rate else self.shape
        if not linear.informative(established=bool(curve.response.any()))[0]:
            return replace(fit, error=np.inf, flags=(*fit.flags, NO_INFORMATION))
        # The whole simulation has half the noise of the halves.
        response = 2 / (1 + linear.apparent[0, 0] / linear.confirmed[0, 0])
        template_error = jackknife_error(linear.template_shift)[0]
        return replace(fit, error=float(fit.error / response), template_error=float(template_error))

    def _rows(self) -> list[Row]:
        shape, both = self.shape, self.shape_and_rate
        return [
            {"Mass": mass, "Shape only": first, "Shape and rate": second}
            | {"Flags": "; ".join(dict.fromkeys(shape.flags[row] + both.flags[row]))}
            for row, (mass, first, second) in enumerate(
                zip(shape.mass, shape.texts(), both.texts(), strict=True)
            )
        ]

    def _caption(self) -> str:
        return "Mass resolution"


def mass_resolution(
    signal: ArrayLike,
    masses: ArrayLike,
    background: ArrayLike | None = None,
    *,
    signal_weights: ArrayLike | None = None,
    background_weights: ArrayLike | None = None,
    bins: Bins | None = None,
    normalisation: float = 0.1,
    at: ArrayLike | None = None,
    toys: int = 10_000,
    seed: int = 0,
    jobs: int | None = None,
) -> ResolutionStudy:
    """How well a variable, or a row of variables for each event, measures the mass.

    `masses` is each signal event's generated mass. Weights are expected events: at each mass the
    signal's sum to its yield. One random half of the events makes the templates and the other
    the pseudo-data, and then they swap. `at` picks true masses among the simulated ones. The
    default bins are as fine as the peaks at each mass need.
    """
    signals = Sample.of("signal", signal, signal_weights)
    points, point = np.unique(finite_array(masses, "the masses"), return_inverse=True)
    if point.shape != signals.weights.shape:
        raise ValueError(f"the signal has {len(signals.weights)} events but {point.size} masses")
    require_mass_points(points, at_least=3)
    backgrounds = Sample(signals.values[:0], signals.weights[:0])
    if background is not None:
        backgrounds = Sample.of("background", background, background_weights)
    signal_part, background_part = random_parts(seed, len(point), len(backgrounds.weights))
    halves = [backgrounds[background_part // GROUPS == half] for half in (0, 1)]
    if background is not None and min(np.count_nonzero(half.weights) for half in halves) < 5:
        raise ValueError("the background has too few events to split in two; simulate more")

    def bins_for(sample: Sample, mass: Indices) -> Binning:
        # Each mass is weighted in the choice of edges without regard to its cross section. The
        # outer masses get more weight, because no further mass puts bins at their end points.
        sizes = np.maximum(np.bincount(mass, abs(sample.weights)), np.finfo(float).tiny)
        place = (np.arange(len(sizes)) + 0.5) / len(sizes)
        levelled = Sample(sample.values, sample.weights / (sizes * place * (1 - place))[mass])
        found = choose_binning(levelled, () if background is None else halves, bins, masses=mass)
        _require_few_bins(found.size)
        return found

    def split(sample: Sample, part: Indices, mass: Indices, rows: int) -> SplitYields:
        index = binning.index(sample.values)
        return SplitYields.from_events(part, mass, index, sample.weights, (rows, binning.size))

    binning = bins_for(signals, point)
    binned = split(signals, signal_part, point, len(points))
    interpolation = choose_interpolation(points, signals, point, signal_part, binned, binning)
    if interpolation.moving:
        # A sharp feature needs bins along its whole path, and not only where it was simulated.
        values, between = events_between(interpolation.moving.shape)
        binning = bins_for(Sample.of("signal", values), between)
        binned = split(signals, signal_part, point, len(points))
        interpolation = interpolation.with_bins(binning)
    study = _study(
        points,
        binned,
        split(backgrounds, background_part, 0 * background_part, 1),
        _Settings(normalisation, at, toys, seed, jobs),
        _wide_bins(signals, point, binning),
        interpolation,
    )
    return replace(study, binning=binning)


def random_parts(seed: int, *sizes: int) -> list[Indices]:
    """The half and group of each event, in samples of these sizes."""
    rng = splitting_rng(seed)
    return [rng.integers(2 * GROUPS, size=size) for size in sizes]


def _wide_bins(signal: Sample, point: Indices, binning: Binning) -> Flags:
    """At which masses one bin of a variable holds so much of the signal that it hides the peak."""
    sizes = pd.Series(abs(signal.weights))
    shares = sizes / sizes.groupby(point).transform("sum")
    each_edges = [binning.axis.edges] if len(binning.edges) == 1 else binning.edges
    wide = np.zeros(point.max() + 1, bool)
    for edges, values in zip(each_edges, signal.values.T, strict=True):
        cells = pd.DataFrame({"share": shares, "value": values}).groupby(
            [point, np.searchsorted(edges[1:-1], values, side="right")]
        )
        # No finer bins could split events that all have one value.
        is_full = (cells["share"].sum() > WIDE_BIN) & (cells["value"].max() > cells["value"].min())
        wide |= is_full.groupby(level=0).any().to_numpy()
    return wide


def binned_mass_resolution(
    signal: ArrayLike,
    masses: ArrayLike,
    background: Yields | None = None,
    *,
    signal_errors: ArrayLike | None = None,
    background_errors: ArrayLike | None = None,
    normalisation: float = 0.1,
    at: ArrayLike | None = None,
    toys: int = 10_000,
    seed: int = 0,
    jobs: int | None = None,
) -> ResolutionStudy:
    """`mass_resolution` for yields: `signal` has a row of bins for each mass.

    Yields with simulation errors are split at random into two independent halves. Yields without
    are taken as exact.
    """
    points = finite_array(masses, "the masses")
    require_mass_points(points, at_least=3)
    yields = finite_array(signal, "the signal yields")
    errors = 0 * yields if signal_errors is None else finite_array(signal_errors, "the errors")
    if yields.ndim != 2 or len(yields) != len(points) or errors.shape != yields.shape:
        raise ValueError("mismatched binning: give one row of yields and errors for each mass")
    _require_few_bins(yields.shape[1])
    for mass, row in zip(points, yields, strict=True):
        bin_contents(f"the signal at mass {mass:g}", row)
    order, rng = np.argsort(points), splitting_rng(seed)
    below = 0 * yields[0] if background is None else bin_contents("the background", background)
    below_errors = 0 * below
    if background_errors is not None:
        below_errors = bin_contents("the background error", background_errors)
    if not below.shape == below_errors.shape == yields[0].shape:
        raise ValueError("mismatched binning: signal and background differ in their bins")
    return _study(
        points[order],
        SplitYields.from_yields(yields[order], errors[order], rng),
        SplitYields.from_yields(below[None], below_errors[None], rng),
        _Settings(normalisation, at, toys, seed, jobs),
    )


@dataclass(frozen=True)
class _Settings:
    normalisation: float
    at: ArrayLike | None
    toys: int
    seed: int
    jobs: int | None


def require_toys(toys: int) -> None:
    if not 20 <= toys <= MAX_TOYS:
        raise ValueError(f"toys must be from 20 to {MAX_TOYS:,}, not {toys}")


def _require_few_bins(bins: int) -> None:
    if bins > MAX_BINS:
        raise ValueError(f"a mass fit takes at most {MAX_BINS} bins, not {bins:,}")


def _study(
    masses: Floats,
    signal: SplitYields,
    background: SplitYields,
    settings: _Settings,
    wide_bins: Flags | None = None,
    interpolation: Interpolation | None = None,
) -> ResolutionStudy:
    require_toys(settings.toys)
    rows = _true_rows(masses, settings.at)
    if interpolation is None:
        interpolation = Interpolation(misfits(masses, signal.total, signal.variances.sum(axis=0)))
    simulation = SplitSimulation(
        masses, signal, background, settings.normalisation, interpolation.moving
    )
    whole = MassModel(simulation.morph, background.total[0], settings.normalisation)
    models = [
        MassModel(simulation.morphs[half][0], background.half(half)[0], settings.normalisation)
        for half in (0, 1)
    ]
    truths = [np.maximum(signal.half(1 - half) + background.half(1 - half), 0) for half in (0, 1)]

    def experiments(row: int) -> dict[bool, dict[str, float]]:
        rng = np.random.default_rng([settings.seed, 1, row])
        fits = np.array(
            [
                fit_pseudo_data(model, truth[row], settings.toys // 2, rng)
                for model, truth in zip(models, truths, strict=True)
            ]
        )
        return {use: summarise_fits(fits[:, int(use)], masses[row]) for use in (False, True)}

    summaries = Parallel(settings.jobs, prefer="threads")(delayed(experiments)(r) for r in rows)
    coarse = interpolation.misfits[rows] > UNUSABLE
    wide = np.zeros(len(rows), bool) if wide_bins is None else wide_bins[rows]

    def curve(use_rate: bool) -> ResolutionCurve:
        toys = pd.DataFrame([each[use_rate] for each in summaries])
        linear = simulation.sensitivity(rows, toys["parabola"].to_numpy(), use_rate)
        return resolution_curve(masses[rows], toys, linear, coarse, wide)

    return ResolutionStudy(curve(False), curve(True), whole, simulation, interpolation.misfits)


def _true_rows(masses: Floats, at: ArrayLike | None) -> Indices:
    wanted = masses if at is None else np.unique(finite_array(at, "the true masses"))
    rows = abs(masses - wanted[:, None]).argmin(axis=1)
    for mass in wanted[~np.isclose(masses[rows], wanted, rtol=1e-6, atol=0)]:
        known = ", ".join(f"{each:g}" for each in masses)
        raise ValueError(f"no signal is simulated at mass {mass:g}; choose from {known}")
    return rows
