"""Mass resolution against the true mass, with its errors and flags."""

from dataclasses import dataclass, field, fields

import numpy as np
import pandas as pd

from stats.base.estimates import Flags, Floats
from stats.display import Row, Tabulated, with_error
from stats.mass.split_templates import Sensitivity, jackknife_error

NO_INFORMATION = "no resolution: the mass dependence is within the noise of the simulation"
TOO_FAR_APART = (
    "no resolution: the simulated masses are too far apart to interpolate so sharp a shape; "
    "simulate closer ones"
)


@dataclass(frozen=True)
class ResolutionRatio(Tabulated):
    """One variable's resolution ÷ another's, where both have one; below 1 is better."""

    masses: Floats
    ratios: Floats
    errors: Floats
    mean: float
    """The geometric mean over the masses."""
    mean_error: float
    weighted_mean: float
    """The same, with each mass weighted by its precision."""
    weighted_mean_error: float

    def _rows(self) -> list[Row]:
        rows = [
            ("Mean", self.mean, self.mean_error),
            ("Weighted mean", self.weighted_mean, self.weighted_mean_error),
            *zip(self.masses, self.ratios, self.errors, strict=True),
        ]
        return [{"Mass": mass, "Ratio": with_error(*figure)} for mass, *figure in rows]


@dataclass(frozen=True)
class ResolutionCurve(Tabulated):
    """Figures at each true mass. A resolution is infinite, or a figure NaN, only with a flag."""

    mass: Floats
    resolution: Floats
    """`parabola` ÷ `response`: the paper's figure, with template noise taken out."""
    error: Floats
    """Its error, from the finite simulation and the finite number of pseudo-experiments."""
    asimov: Floats
    """The same for the expected data, with no fluctuation."""
    fisher: Floats
    """1/√I, from the Fisher information on which the two halves of the simulation agree."""
    parabola: Floats
    """The median half-width at −Δln L = ½."""
    response: Floats
    """How far the fitted mass moves with the true one: below 1 if templates are noisy."""
    spread: Floats
    """Half the interval that holds the central 68% of the fitted masses."""
    bias: Floats
    bias_error: Floats
    pull_mean: Floats
    pull_width: Floats
    coverage: Floats
    """The share of good fits whose interval holds the true mass, template noise aside."""
    failed: Floats
    """The share of fits with no parabolic minimum inside the range."""
    template_error: Floats
    """The error that the finite simulation adds to a measured mass."""
    flags: tuple[tuple[str, ...], ...]
    log_replicas: Floats = field(repr=False)
    toy_error: Floats = field(repr=False)

    def table(self) -> pd.DataFrame:
        columns = {each.name: getattr(self, each.name) for each in fields(self) if each.repr}
        return pd.DataFrame(columns | {"flags": ["; ".join(each) for each in self.flags]})

    def texts(self) -> list[str]:
        """Each resolution with its error."""
        pairs = zip(self.resolution, self.error, strict=True)
        return [with_error(*pair) if np.isfinite(pair).all() else "none" for pair in pairs]

    def _rows(self) -> list[Row]:
        noises = (f"{it:.2g}" if np.isfinite(it) else None for it in self.template_error)
        columns = self.mass, self.texts(), noises, self.flags
        return [
            {"Mass": mass, "Resolution": text, "Template error": noise, "Flags": "; ".join(flags)}
            for mass, text, noise, flags in zip(*columns, strict=True)
        ]

    def ratio(self, reference: "ResolutionCurve") -> ResolutionRatio:
        """With paired errors, if both studies had the same events and seed."""
        if not np.array_equal(self.mass, reference.mass):
            raise ValueError("the two resolutions are at different masses")
        both = np.isfinite(self.resolution) & np.isfinite(reference.resolution)
        if not both.any():
            raise ValueError("there is no mass at which both variables have a resolution")
        ratios = self.resolution[both] / reference.resolution[both]
        replicas = (self.log_replicas - reference.log_replicas)[:, both]
        toy_errors = np.hypot(self.toy_error, reference.toy_error)[both]
        relative_errors = np.hypot(jackknife_error(replicas), toy_errors)

        def average(weights: Floats) -> tuple[float, float]:
            weights = weights / weights.sum()
            mean = float(np.exp(np.log(ratios) @ weights))
            parts = jackknife_error(replicas @ weights), np.linalg.norm(toy_errors * weights)
            return mean, mean * float(np.hypot(*parts))

        return ResolutionRatio(
            self.mass[both],
            ratios,
            ratios * relative_errors,
            *average(np.ones(len(ratios))),
            *average(1 / (relative_errors**2 + 1e-12)),
        )


def resolution_curve(
    masses: Floats, toys: pd.DataFrame, linear: Sensitivity, coarse: Flags, wide_bins: Flags
) -> ResolutionCurve:
    """`toys` has a row of `summarise_fits` for each mass. Those that are `coarse` get no figure."""
    informative = linear.informative() & ~coarse
    confirmed, apparent = (
        np.where(informative, each, 1) for each in (linear.confirmed, linear.apparent)
    )
    response = confirmed[0] / apparent[0]
    curvature = np.where(linear.curvature.min(axis=0) > 0, linear.curvature, apparent)
    log_replicas = np.log(apparent / confirmed / np.sqrt(np.where(informative, curvature, 1)))
    column = {name: toys[name].to_numpy(float) for name in toys}

    def if_informative(values: Floats) -> Floats:
        return np.where(informative, values, np.inf)

    resolution = if_informative(column["parabola"] / response)
    relative_error = np.hypot(jackknife_error(log_replicas), column["toy_error"])
    template_error = if_informative(jackknife_error(linear.template_shift))
    closure_error = jackknife_error(linear.closure_shift)
    column["asimov"] = if_informative(column["asimov"] / response)
    column["bias_error"] = if_informative(np.hypot(column["bias_error"], closure_error))
    usable = np.isfinite(resolution)
    problems = {
        NO_INFORMATION: ~informative & ~coarse,
        "no resolution: most likelihood scans are flat": informative & ~usable,
        "over 10% of fits failed: a flat scan, or a minimum at the edge of the range": (
            column["failed"] > 0.1
        ),
        "wide pulls: the likelihood is far from a parabola, so see the spread too": (
            usable & (column["pull_width"] > 1.2)
        ),
        "the expected data give no parabola": usable & ~np.isfinite(column["asimov"]),
        "too few good fits for a bias, pulls and coverage": np.isnan(column["bias"]),
        "the simulation is small for these yields: its noise is over a third of the resolution": (
            usable & (3 * template_error > resolution)
        ),
        TOO_FAR_APART: coarse,
        "the bins are too wide for this peak: one holds over half of the signal": wide_bins,
    }
    return ResolutionCurve(
        mass=masses,
        resolution=resolution,
        error=np.where(usable, np.where(usable, resolution, 0) * relative_error, np.inf),
        fisher=if_informative(confirmed[0] ** -0.5),
        response=np.where(informative, response, 0),
        template_error=template_error,
        flags=tuple(
            tuple(text for text, applies in problems.items() if applies[row])
            for row in range(len(masses))
        ),
        log_replicas=log_replicas,
        **column,
    )
