"""The template fit of a mass, as in Choi, arXiv:1006.4998."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtrc, xlogy

from stats.base.estimates import Floats
from stats.display import Row, Tabulated, with_error
from stats.mass import kernel as mass_kernel
from stats.templates.histograms import Yields, bin_contents, require_background
from stats.templates.model import Channel, Normalisation, TemplateModel
from stats.templates.morphing import SignalMorph

# A power of two, so that halving the stride of the first scan ends on single hypotheses.
STEPS = 2048


@dataclass(frozen=True)
class MassFit(Tabulated):
    """The vertex of the parabola and its half-width at −Δln L = ½. Heed `flags`."""

    mass: float
    error: float
    flags: tuple[str, ...]
    hypotheses: Floats = field(repr=False)
    delta_nll: Floats = field(repr=False)
    template_error: float = 0.0
    """The error from the finite simulation, if it is known. `error` does not include it."""
    systematics: dict[str, float] = field(default_factory=dict)
    """How far each variation would move the mass."""

    @property
    def systematic_error(self) -> float:
        return float(np.linalg.norm(list(self.systematics.values())))

    @property
    def total_error(self) -> float:
        """The error from the data, the simulation and any variations, which is the one to quote."""
        return math.hypot(self.error, self.template_error, self.systematic_error)

    def cells(self) -> Row:
        """The mass and its errors as text, by their titles."""
        known = np.isfinite(self.error)
        return {
            "Mass": with_error(self.mass, self.total_error) if known else "none",
            "From the data": f"{self.error:.2g}" if known else None,
            "From the templates": f"{self.template_error:.2g}" if known else None,
            **(
                {"Systematic": f"{self.systematic_error:.2g}" if known else None}
                if self.systematics
                else {}
            ),
            "Flags": "; ".join(self.flags),
        }

    def _rows(self) -> list[Row]:
        return [self.cells()]


@dataclass(frozen=True)
class MassModel:
    """Signal templates at every mass, over a background that is all zero if there is none.

    One log-normal factor of relative size `normalisation` scales all yields, and is profiled.
    Without `use_rate` the signal yield is free as well, so only the shape measures the mass.
    """

    signal: SignalMorph
    background: Floats
    normalisation: float = 0.1

    def __post_init__(self) -> None:
        Normalisation(self.normalisation)
        signal = self.signal(self.signal.masses[0])
        background = self._contents("the background", self.background, len(signal))
        if background.any():
            require_background(signal, background)
        object.__setattr__(self, "background", background)

    @cached_property
    def hypotheses(self) -> Floats:
        return np.linspace(self.signal.masses[0], self.signal.masses[-1], STEPS + 1)

    def fit(self, observed: Yields, *, use_rate: bool = True) -> MassFit:
        """Measure the mass in one data set."""
        counts = self._contents("the data", observed, len(self.background))
        (mass,), (error,), (status,) = self.fit_many(counts[None], np.zeros(1), use_rate)
        costs = mass_kernel.scan((use_rate, *self._tables), counts)
        delta = costs - costs.min()
        flags = []
        if status == mass_kernel.AT_EDGE:
            flags.append(f"the minimum is at the edge of the scanned range, at {mass:g}")
        elif status == mass_kernel.FLAT:
            flags.append("the likelihood has no parabolic minimum: these data do not fix the mass")
        elif (rivals := (delta < 0.5) & (abs(self.hypotheses - mass) > 3 * error)).any():
            rival = self.hypotheses[rivals][delta[rivals].argmin()]
            flags.append(f"a mass of {rival:.4g} fits about as well")
        elif min(delta[0], delta[-1]) < 0.5:
            flags.append("the interval runs past the edge of the scanned range")
        deviance = 2 * (costs.min() - (counts - xlogy(counts, counts)).sum())
        if chdtrc(len(counts), deviance) < 1e-5:
            flags.append(
                f"no mass describes the data (χ² is {deviance:.0f} for {len(counts)} bins); "
                "check the yields and the simulation"
            )
        return MassFit(float(mass), float(error), tuple(flags), self.hypotheses, delta)

    def fit_many(
        self, data: ArrayLike, auxiliary: Floats, use_rate: bool
    ) -> tuple[Floats, Floats, Floats]:
        """Masses, errors and the statuses of `stats.mass.kernel` for rows of counts.

        `auxiliary` is each experiment's own measurement of the normalisation, in σ from nominal.
        """
        # The first scan takes about one hypothesis for each distinct shape, and at least 32.
        stride = 2 ** int(np.log2(STEPS / max(self.signal.distinct_shapes, 32)))
        rows = np.ascontiguousarray(data, dtype=float)
        fits = mass_kernel.fit_parabolas((use_rate, *self._tables), rows, auxiliary, stride)
        step = self.hypotheses[1] - self.hypotheses[0]
        return self.hypotheses[0] + step * fits[:, 0], step * fits[:, 1], fits[:, 2]

    def at(self, mass: float, observed: Yields | None = None) -> TemplateModel:
        """The model at one hypothesis, to plot or export."""
        channel = Channel.of(self.signal(mass), self.background, observed)
        return TemplateModel([channel], [Normalisation(self.normalisation)])

    @cached_property
    def _tables(self) -> tuple:
        return mass_kernel.tables(self.signal(self.hypotheses), self.background, self.normalisation)

    @staticmethod
    def _contents(what: str, yields: Yields, bins: int) -> Floats:
        contents = bin_contents(what, yields)
        if len(contents) != bins:
            raise ValueError(
                f"mismatched binning: the signal has {bins} bins and {what} has {len(contents)}"
            )
        return contents
