"""Templates from two independent halves of a simulation, so that noise is not information."""

from dataclasses import dataclass
from functools import cached_property

import hist
import numpy as np

from stats.base.estimates import Flags, Floats, Indices
from stats.mass import kernel as mass_kernel
from stats.templates.morphing import SignalMorph, morph_quantiles, morph_signal
from stats.templates.quantiles import MovingShape

GROUPS = 32
"""Each half is cut into this many groups, which a jackknife leaves out in turn."""
OMISSIONS = (
    (),
    *((group,) for group in range(GROUPS)),
    *((group, (group + 1) % GROUPS) for group in range(GROUPS)),
)
"""The groups left out of each replica: none, then each one, then each with the next."""


@dataclass(frozen=True)
class SplitYields:
    """Yields by half, group, mass and bin, and their variances by half, mass and bin."""

    parts: Floats
    variances: Floats

    @classmethod
    def from_events(
        cls, part: Indices, mass: Indices, bin_: Indices, weights: Floats, shape: tuple[int, int]
    ) -> "SplitYields":
        """`part` is each event's random number below 2 · GROUPS; the rest are indices."""
        axes = (hist.axis.Integer(0, size, flow=False) for size in (2 * GROUPS, *shape))
        filled = hist.Hist(*axes, storage=hist.storage.Weight())
        filled.fill(part, mass, bin_, weight=weights)
        shape_of_parts = (2, GROUPS, *shape)
        variances = filled.variances().reshape(shape_of_parts).sum(axis=1)
        return cls(filled.values().reshape(shape_of_parts), variances)

    @classmethod
    def from_yields(cls, yields: Floats, errors: Floats, rng: np.random.Generator) -> "SplitYields":
        """Share out each bin as its effective events would have fallen.

        A gamma variate times Dirichlet fractions gives independent gamma variates.
        """
        noisy = (errors > 0) & (yields > 0)
        events = np.divide(yields, errors, out=np.ones_like(yields), where=noisy) ** 2
        draws = rng.gamma(np.maximum(events, 1) / (2 * GROUPS), size=(2, GROUPS, *yields.shape))
        draws = np.where(noisy, draws, 1)
        shares = draws / draws.sum(axis=(0, 1))
        return cls(yields * shares, errors**2 * shares.sum(axis=1))

    @property
    def total(self) -> Floats:
        return self.parts.sum(axis=(0, 1))

    def half(self, half: int, without: tuple[int, ...] = ()) -> Floats:
        """One half, scaled up to the whole yield, perhaps without some of its groups."""
        kept = np.ones(GROUPS)
        kept[list(without)] = 0
        return np.tensordot(kept * (2 * GROUPS / kept.sum()), self.parts[half], 1)

    @property
    def replicas(self) -> Floats:
        """The yields of each jackknife replica, indexed by omission, half, mass and bin."""
        return np.array([[self.half(half, without) for half in (0, 1)] for without in OMISSIONS])


@dataclass(frozen=True)
class MovingSignal:
    """A signal whose quantiles move with the mass, with its yields in the cells between them."""

    shape: MovingShape
    cells: SplitYields


def plain_variance(replicas: Floats) -> Floats:
    return (GROUPS - 1) * replicas[1 : GROUPS + 1].var(axis=0)


def jackknife_error(replicas: Floats) -> Floats:
    """The error of a figure, from its values (along the first axis) for each of the OMISSIONS.

    A plain jackknife counts twice the variance that comes from products of two groups' noise,
    and information is such a product. Leaving out pairs measures that part.
    """
    singles, pairs = np.split(replicas[1:] - replicas[0], 2)
    products = (GROUPS - 2) * pairs - (GROUPS - 1) * (singles + np.roll(singles, -1, axis=0))
    plain = plain_variance(replicas)
    return np.sqrt(plain - np.minimum(products.var(axis=0), plain) / 2)


@dataclass(frozen=True)
class Sensitivity:
    """The linearised mass fit at each mass, averaged over which half makes the templates.

    Each array has a row for each of the OMISSIONS.
    """

    masses: Floats
    apparent: Floats
    """The Fisher information that the templates claim, their noise included."""
    confirmed: Floats
    """The part of it that the other half confirms."""
    curvature: Floats
    """The curvature of −ln L, with the other half as data."""
    template_shift: Floats
    """How far the fitted mass moves as the templates fluctuate."""
    closure_shift: Floats
    """How far it moves as both the templates and the pseudo-data fluctuate."""
    scores: Floats
    """∂ ln ν/∂M in each bin, less what the normalisations absorb, by omission, half and mass."""

    def informative(self, established: bool = False) -> Flags:
        """Where the confirmed information stands clear of its noise.

        Among many masses noise alone can reach 3σ, but not in a variable that reaches 5σ at one
        of them or is `established` already. The plain jackknife errs on the safe side.
        """
        information, noise = self.confirmed[0], np.sqrt(plain_variance(self.confirmed))
        sigmas = 2 if established or (information > 5 * noise).any() else 3.5
        # Exact templates have no noise to hide rounding errors in.
        beyond_rounding = self.confirmed.min(axis=0) * abs(self.masses).max() ** 2 > 1e-6
        return (information > sigmas * noise) & beyond_rounding & (self.apparent[0] > 0)


@dataclass(frozen=True)
class SplitSimulation:
    """The signal at each simulated mass and the background, each in two halves."""

    masses: Floats
    signal: SplitYields
    background: SplitYields
    normalisation: float
    moving: MovingSignal | None = None

    @cached_property
    def morph(self) -> SignalMorph:
        """The interpolated signal of the whole simulation."""
        return self._morph(self._source.total, self._source.variances.sum(axis=0))

    @property
    def _source(self) -> SplitYields:
        return self.moving.cells if self.moving else self.signal

    def _morph(self, yields: Floats, variances: Floats) -> SignalMorph:
        if self.moving:
            return morph_quantiles(self.moving.shape, yields, variances)
        return morph_signal(self.masses, yields, variances)

    @cached_property
    def morphs(self) -> list[list[SignalMorph]]:
        """The interpolated signal of each replica, indexed by half and omission."""
        morphs = []
        for half, variances in enumerate(self._source.variances):
            whole = self._morph(self._source.half(half), 4 * variances)
            refits = (whole.refit(self._source.half(half, without)) for without in OMISSIONS[1:])
            morphs.append([whole, *refits])
        return morphs

    def _smoothed(self, masses: Floats) -> Floats:
        """The interpolated yields at `masses`, indexed by omission, half, mass and bin."""
        return np.stack([[morph(masses) for morph in half] for half in self.morphs], axis=1)

    def sensitivity(self, rows: Indices, widths: Floats, use_rate: bool) -> Sensitivity:
        """The linearised fit at the simulated masses that are numbered `rows`.

        Slopes are taken across `widths`, the stretch of mass that a fit's parabola spans.
        """
        masses, (first, last) = self.masses[rows], self.masses[[0, -1]]
        smooth, below = self._smoothed(masses), self.background.replicas
        expected, other_half = smooth + below, np.s_[:, ::-1]
        truth = (self.signal.replicas[:, :, rows] + below)[other_half]
        reach = np.minimum(widths, (last - first) / 8)
        low = np.clip(masses - reach, first, last - 2 * reach)
        stencil = np.stack(
            [self._smoothed(np.minimum(low + step * reach, last)) for step in range(3)], axis=-2
        )
        bend = _second_differences(stencil, below, truth, self.normalisation, use_rate)
        if not use_rate:
            stencil *= smooth.sum(axis=-1)[..., None, None] / stencil.sum(axis=-1, keepdims=True)
        slope = (stencil[..., 2, :] - stencil[..., 0, :]) / (2 * reach[:, None])
        score = _efficient_score(slope, smooth, expected, np.log1p(self.normalisation), use_rate)
        apparent = (score * slope).sum(axis=-1)
        # The nominal fit's change of mass for one more event in each bin.
        lever = score[0] / np.maximum(apparent[0], 1e-100)[..., None]
        return Sensitivity(
            masses,
            apparent.mean(axis=1),
            (score * slope[other_half]).sum(axis=-1).mean(axis=1),
            bend.mean(axis=1) / reach**2,
            (lever * expected).sum(axis=-1).mean(axis=1),
            (lever * (truth - expected)).sum(axis=-1).mean(axis=1),
            score,
        )


def _second_differences(
    stencil: Floats, background: Floats, data: Floats, normalisation: float, use_rate: bool
) -> Floats:
    """The curvature of −ln L across the three hypotheses in `stencil`, for each data set."""
    differences, data = np.empty(data.shape[:-1]), np.maximum(data, 0)
    for index in np.ndindex(differences.shape):
        tables = mass_kernel.tables(stencil[index], background[index[:2]][0], normalisation)
        differences[index] = mass_kernel.scan((use_rate, *tables), data[index]) @ [1, -2, 1]
    return differences


def _efficient_score(
    slope: Floats, signal: Floats, expected: Floats, sigma: float, use_rate: bool
) -> Floats:
    """∂ ln ν/∂M in each bin, less what the profiled normalisations can absorb."""
    directions = np.stack([sigma * expected] + ([] if use_rate else [signal]), axis=-1)
    scores = directions / expected[..., None]
    information = directions.mT @ scores
    information[..., 0, 0] += 1
    absorbed = np.linalg.solve(information, scores.mT @ slope[..., None])
    return slope / expected - (scores @ absorbed)[..., 0]
