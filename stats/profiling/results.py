"""What a profile-likelihood fit says of its parameters and its data."""

from dataclasses import dataclass, field

from stats.base.estimates import Estimate, Floats
from stats.display import Row, Tabulated


@dataclass(frozen=True)
class GoodnessOfFit:
    """−2 ln of the likelihood over that of the saturated model, compared with a χ² distribution."""

    statistic: float
    degrees_of_freedom: int
    p_value: float
    """NaN if the fit has as many free parameters as bins."""


@dataclass(frozen=True)
class Impact:
    """How far the signal strength moves when a parameter is fixed above and below its best value.

    A figure is NaN if its fit failed.
    """

    up: float
    down: float
    """For the parameter's error after the fit."""
    prefit_up: float
    prefit_down: float
    """For its error before the fit, which a free normalisation does not have."""


@dataclass(frozen=True)
class RegionYields:
    """One region's yields before or after a fit."""

    signal: Floats
    backgrounds: dict[str, Floats]
    errors: Floats
    """The error of their sum in each bin."""
    observed: Floats | None
    edges: Floats | None


@dataclass(frozen=True)
class ProfileFit(Tabulated):
    """The best fit of the signal strength and all nuisance parameters. Heed `flags`.

    Without data it is the fit to the counts that the nominal signal and backgrounds would give.
    """

    strength: Estimate
    """It may be negative."""
    statistical_error: float
    """Its error with every constrained parameter fixed."""
    simulation_error: float
    """What the finite simulation adds to that in quadrature."""
    pulls: dict[str, Estimate]
    """Each nuisance parameter, in units of its error before the fit."""
    normalisations: dict[str, Estimate]
    """The factor on each free background."""
    goodness: GoodnessOfFit | None
    background_goodness: GoodnessOfFit | None
    """That of the best fit without signal."""
    flags: tuple[str, ...]
    prefit: dict[str, RegionYields] = field(repr=False)
    postfit: dict[str, RegionYields] = field(repr=False)
    impacts: dict[str, Impact] = field(default_factory=dict)
    """For each pull and free normalisation, the largest first."""

    @property
    def systematic_error(self) -> float:
        """What the variations add in quadrature to the error of the strength."""
        rest = self.strength.error**2 - self.statistical_error**2 - self.simulation_error**2
        return max(rest, 0.0) ** 0.5

    def _rows(self) -> list[Row]:
        fitted = self.pulls | self.normalisations
        rows: list[Row] = [{"Parameter": "Signal strength", "Fitted": self.strength}]
        for name in self.impacts or fitted:
            impact = self.impacts.get(name)
            effect = impact and f"{impact.up:+z.3g} / {impact.down:+z.3g}"
            rows.append({"Parameter": name, "Fitted": fitted[name], "Impact": effect})
        return rows

    def _caption(self) -> str:
        return " ".join(self.flags)
