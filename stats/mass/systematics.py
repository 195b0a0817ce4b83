"""How far systematic variations move the mass that a template fit finds.

The fit keeps its nominal templates, and the data are taken to follow a variation. To first order
the mass then moves by Σ (∂ ln ν/∂M)·Δν ÷ I. As for the resolution, one half of the simulation gives
the templates and the other gives Δν, so that their noise is not correlated.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dcsr.tables.variations import band
from stats.base.estimates import Estimate, Floats, Indices
from stats.display import Row, Tabulated
from stats.mass.errors import MassErrors
from stats.mass.fit import MassFit
from stats.mass.kernel import GOOD
from stats.mass.resolution import ResolutionStudy, random_parts
from stats.mass.split_templates import GROUPS, OMISSIONS, SplitYields, plain_variance
from stats.templates.histograms import Binning
from stats.templates.processes import EventSamples, Process
from stats.templates.regions import Region
from stats.templates.variations import Template, Varied

Changes = Mapping[str, Varied[tuple[Floats, Floats]]]
"""For each member, what it adds to the `parts` of the signal's and the background's yields."""
# These replicas leave out no group, and then each one.
_REPLICAS = OMISSIONS[: GROUPS + 1]
# A shift of fewer steps than this in a fit's scan is more precise from the linear formula.
_LINEAR_STEPS = 8


@dataclass(frozen=True)
class ErrorBudget(Tabulated):
    """The errors at each true mass that has a resolution, and their means over those masses."""

    by_mass: dict[float, MassErrors]
    mean: MassErrors | None

    def _rows(self) -> list[Row]:
        rows = {f"{mass:g}": it for mass, it in self.by_mass.items()}
        rows |= {"Mean": self.mean} if self.mean and len(rows) > 1 else {}
        return [
            {"Mass": mass, "Statistical": it.statistical}
            | {f"From {name}": error for name, error in it.systematic.items()}
            | {"Systematic": it.systematic_total, "Total": it.total}
            for mass, it in rows.items()
        ]


def changes_of_events(
    samples: EventSamples, binning: Binning, columns: Sequence[str], seed: int
) -> Changes:
    """`seed` is that of the study, so that a varied event lies in the part of its nominal one."""
    processes, masses = samples.processes, np.unique(samples.signal.masses)
    if not any(it.variations for it in processes):
        return {}
    sizes = [len(it.weights) for it in processes]
    parts = np.split(np.concatenate(random_parts(seed, sizes[0], sum(sizes[1:]))), np.cumsum(sizes))

    def split(place: int, events: Process, part: Indices) -> Floats:
        rows = np.searchsorted(masses, events.masses) if place == 0 else 0 * part
        shape = (len(masses) if place == 0 else 1, binning.size)
        index = binning.index(events.values(columns))
        return SplitYields.from_events(part, rows, index, events.weights, shape).parts

    nominal = [split(place, it, parts[place]) for place, it in enumerate(processes)]

    def change(place: int, name: str, member: int) -> Floats:
        varied = processes[place].variations[name]
        events = varied.members[member]
        rows = processes[place].rows_of(events, varied.independent)
        part = (events.numbers % (2 * GROUPS)).astype(int)
        part[rows >= 0] = parts[place][rows[rows >= 0]]
        return split(place, events, part) - nominal[place]

    return _changes(processes, change, nominal[0])


def changes_of_regions(study: ResolutionStudy, regions: Sequence[Sequence[Region]]) -> Changes:
    """`regions` has a list for each mass. Varied yields are shared out as the nominal ones are."""
    simulation = study._simulation
    templates = [it for each in regions for region in each for it in region.processes.values()]
    changes = {}
    for name, varied in _sources(templates).items():

        def change(member: int, name: str = name) -> tuple[Floats, Floats]:
            def difference(it: Template) -> Floats:
                own = it.variations.get(name)
                if own is None:
                    return 0 * it.yields
                return _member(own, member, lambda at: own.members[at].yields - it.yields)

            signal = [np.concatenate([difference(it.signal) for it in each]) for each in regions]
            background = [
                sum(map(difference, it.backgrounds.values()), 0 * it.signal.yields)
                for it in regions[0]
            ]
            return (
                _shares(simulation.signal) * np.array(signal),
                _shares(simulation.background) * np.concatenate(background),
            )

        changes[name] = varied.having(change(it) for it in range(len(varied.members)))
    return changes


def _shares(yields: SplitYields) -> Floats:
    even = np.full_like(yields.parts, 1 / (2 * GROUPS))
    return np.divide(yields.parts, yields.total, out=even, where=yields.total > 0)


def _sources(owners: Sequence[Process] | Sequence[Template]) -> dict[str, Varied]:
    """Each variation, as the process with the most members of it has it."""
    sources: dict[str, Varied] = {}
    for name, varied in (pair for owner in owners for pair in owner.variations.items()):
        known = sources.setdefault(name, varied)
        is_uneven = len(known.members) != len(varied.members)
        if known.combination != varied.combination or (is_uneven and varied.combination != "pair"):
            raise ValueError(
                f"the variation {name!r} must be the same set of members in every process"
            )
        sources[name] = max(known, varied, key=lambda it: len(it.members))
    return sources


def _member(varied: Varied, member: int, change: Callable[[int], Floats]) -> Floats:
    """A member's change. The side down of a one-sided variation mirrors its side up."""
    return change(member) if member < len(varied.members) else -change(0)


def _changes(
    processes: Sequence[Process], change: Callable[[int, str, int], Floats], signal: Floats
) -> Changes:
    def summed(name: str, member: int) -> tuple[Floats, Floats]:
        totals = [0 * signal, 0 * signal[:, :, :1]]
        for place, process in enumerate(processes):
            if name in process.variations:
                own = _member(process.variations[name], member, partial(change, place, name))
                totals[min(place, 1)] += own
        return totals[0], totals[1]

    return {
        name: varied.having(summed(name, it) for it in range(len(varied.members)))
        for name, varied in _sources(processes).items()
    }


class Shifts:
    """The shifts of one study's fitted mass."""

    def __init__(self, study: ResolutionStudy, changes: Changes) -> None:
        self.study, self.simulation = study, study._simulation
        nominal = self.simulation.signal
        # Moving quantiles cannot be refitted to bins, so with them the changes stay as they are.
        self._smooths = self.simulation.moving is None
        raw = _replicas(nominal)
        base = self._smoothed(nominal) if self._smooths else raw

        def yields(smooth: bool, change: tuple[Floats, Floats]) -> Floats:
            """Δν, by replica, half, mass and bin."""
            signal, background = (_replicas(replace(nominal, parts=it)) for it in change)
            own = base if smooth else raw
            if smooth and self._smooths and signal.any():
                signal = self._smoothed(replace(nominal, parts=nominal.parts + change[0])) - base
            # A change of the rate scales the very templates that are fitted, noise included.
            rate = signal.sum(axis=-1, keepdims=True) / own.sum(axis=-1, keepdims=True)
            return signal + rate * (base[:, ::-1] - own) + background

        # A pair's change is smoothed across the masses as the templates are. Larger sets change
        # only weights, and so have little noise.
        self._yields = {
            name: varied.mapped(partial(yields, varied.combination == "pair"))
            for name, varied in changes.items()
        }

    def _smoothed(self, signal: SplitYields) -> Floats:
        masses, morphs = self.simulation.masses, self.simulation.morphs
        return np.array(
            [
                [morphs[half][number].refit(signal.half(half, without))(masses) for half in (0, 1)]
                for number, without in enumerate(_REPLICAS)
            ]
        )

    def _errors(self, masses: Floats, widths: Floats, use_rate: bool) -> dict[str, Floats]:
        """Each source's error, by replica and mass."""
        rows = abs(self.simulation.masses - masses[:, None]).argmin(axis=1)
        linear, kept = self.simulation.sensitivity(rows, widths, use_rate), slice(len(_REPLICAS))
        model = self.study.model
        signal = (
            model.signal(linear.masses) if self._smooths else self.simulation.signal.total[rows]
        )
        expected = np.maximum(signal + model.background, 0)
        # The whole simulation has half the noise of the halves.
        response = 2 / (1 + linear.apparent[0] / linear.confirmed[0])

        def shift(change: Floats) -> Floats:
            moved = (linear.scores[kept] * change[:, ::-1][:, :, rows]).sum(axis=-1)
            shifts = moved.mean(axis=1) / linear.confirmed[kept]
            # A sharp end point responds far from linearly, so large shifts come from real fits.
            if (large := abs(shifts[0]) > _LINEAR_STEPS * np.ptp(model.hypotheses[:2])).any():
                varied = np.maximum(expected + change[0].mean(axis=0)[rows], 0)
                counts = np.r_[expected[large], varied[large]]
                fitted, _, status = model.fit_many(counts, np.zeros(len(counts)), use_rate)
                before, after = np.where(status == GOOD, fitted, np.nan).reshape(2, -1)
                shifts[:, large] += np.nan_to_num(
                    (after - before) / response[large] - shifts[0, large]
                )
            return shifts

        def error(varied: Varied[Floats]) -> Floats:
            shifts = np.array(varied.mapped(shift).members)
            sides = band(varied.combination, 0 * shifts[0], shifts, varied.deviations)
            return abs(np.array(sides)).max(axis=0)

        return {name: error(it) for name, it in self._yields.items()}

    def budget(self, use_rate: bool) -> ErrorBudget:
        curve = self.study.shape_and_rate if use_rate else self.study.shape
        known = np.isfinite(curve.resolution)
        if not known.any():
            return ErrorBudget({}, None)
        sources = self._errors(curve.mass[known], curve.parabola[known], use_rate)
        logs = curve.log_replicas[: len(_REPLICAS), known]
        statistical = curve.resolution[known] * np.exp(logs - logs[0])
        systematic = np.linalg.norm(list(sources.values()), axis=0)
        total = np.hypot(statistical, systematic)

        def errors(shares: Floats) -> MassErrors:
            """Averaged over the masses with these shares."""

            def estimate(replicas: Floats, from_toys: Floats | float = 0.0) -> Estimate:
                toys = np.linalg.norm(shares * from_toys * curve.toy_error[known])
                noise = np.sqrt(plain_variance(replicas @ shares) + toys**2)
                return Estimate(float(replicas[0] @ shares), float(noise))

            return MassErrors(
                estimate(statistical, statistical[0]),
                {name: estimate(it) for name, it in sources.items()},
                estimate(systematic),
                estimate(total, statistical[0] ** 2 / total[0]),
            )

        by_mass = {
            # The resolution has a finer estimate of its own error.
            float(mass): replace(errors(alone), statistical=Estimate(float(value), float(error)))
            for mass, value, error, alone in zip(
                curve.mass[known],
                statistical[0],
                curve.error[known],
                np.eye(known.sum()),
                strict=True,
            )
        }
        return ErrorBudget(by_mass, errors(np.full(len(by_mass), 1 / len(by_mass))))

    def added_to(self, fit: MassFit, use_rate: bool) -> MassFit:
        """The fit with the systematic errors at the simulated mass nearest to its result."""
        if np.isinf(fit.error):
            return replace(fit, systematics=dict.fromkeys(self._yields, np.inf))
        errors = self._errors(np.array([fit.mass]), np.array([fit.error]), use_rate)
        return replace(fit, systematics={name: float(it[0, 0]) for name, it in errors.items()})


def _replicas(yields: SplitYields) -> Floats:
    return np.array([[yields.half(half, without) for half in (0, 1)] for without in _REPLICAS])
