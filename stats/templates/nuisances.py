"""From the members of each variation to a rate and a shape for each nuisance parameter."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from scipy.special import chdtrc

from dcsr.tables.variations import sources
from stats.base.estimates import Floats
from stats.templates.model import Channel
from stats.templates.regions import SIGNAL, ProfileModel
from stats.templates.variations import Side, Template, Varied, without_negative_bins

# Noise that gives a fit this much information on a parameter shrinks its error by a tenth.
HARMFUL_NOISE = 0.25
# A change of shape is real if noise would give one as large with less than this probability.
SIGNIFICANT = 0.01
_ROUNDING = 1e-9
Place = tuple[str, str]
"""A region's full name, and a process."""


@dataclass(frozen=True)
class Effect:
    """What ±1σ of one parameter does to one template. Either part is None if it does nothing."""

    rates: tuple[float, float] | None
    shapes: tuple[Floats, Floats] | None
    """The yields up and down, with the rates divided out."""


@dataclass(frozen=True)
class Nuisances:
    effects: dict[Place, dict[str, Effect]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def nuisances_of(model: ProfileModel) -> Nuisances:
    """Smooth the noisy members, combine those of sets, and mirror the one-sided variations."""
    templates: dict[Place, Template] = {}
    channels: dict[Place, Channel] = {}
    for region in model.regions:
        it = region.channel
        for process, template in region.processes.items():
            templates[it.full_name, process] = template
            channels[it.full_name, process] = it
    result = Nuisances({place: {} for place in templates})
    for name in dict.fromkeys(name for it in templates.values() for name in it.variations):
        own = {at: it.variations[name] for at, it in templates.items() if name in it.variations}
        members = {place: it.mapped(lambda side: side.yields) for place, it in own.items()}
        noisy = [at for at, it in own.items() if _is_noisy(it, channels[at])]
        processes = ", ".join(dict.fromkeys(process for _, process in noisy))
        if noisy and model.smooth:
            smoothed = members | {
                at: own[at].mapped(partial(_smoothed, templates[at].yields)) for at in noisy
            }
            is_real = any(
                _is_significant(templates[at].yields, side)
                for at, varied in own.items()
                for side in varied.members
            )
            before, after = (_likeness(it, templates, channels) for it in (members, smoothed))
            if not is_real and after > before:
                members = smoothed
                result.notes.append(
                    f"The shape of {name} was smoothed for {processes}, because it cannot be told "
                    "from the noise of the simulation, which the fit would take for a constraint."
                )
                noisy = []
        if noisy:
            result.notes.append(
                f"The noise of the simulation in the shape of {name} may narrow that parameter; "
                f"simulate more {processes}, or use fewer bins."
            )
        for place, varied in own.items():
            if varied.independent:
                result.notes.extend(_noisy_rate(name, place, templates[place].yields, varied))
        found = [
            (place, source, effect)
            for place, source, up, down in _sources(name, members, templates)
            if (effect := _effect(templates[place].yields, up, down))
        ]
        for place, source, effect in found:
            if source in result.effects[place]:
                raise ValueError(f"two variations give a parameter the name {source!r}; rename one")
            result.effects[place][source] = effect
        if not found:
            result.notes.append(f"{name} changes no yield in these bins, so it is not fitted.")
        if any(it.rates and (it.rates[0] - 1) * (it.rates[1] - 1) > 1e-4 for *_, it in found):
            result.notes.append(
                f"Both sides of {name} move a yield the same way, so the fit may have two minima."
            )
    return result


def _inverse_variances(channel: Channel) -> Floats:
    variances = channel.signal + channel.background + channel.background_errors**2
    return 1 / np.where(variances > 0, variances, np.inf)


def _is_noisy(varied: Varied[Side], channel: Channel) -> bool:
    return len(channel.signal) > 2 and any(
        side.noise.diagonal() @ _inverse_variances(channel) > HARMFUL_NOISE
        for side in varied.members
        if side.noise is not None
    )


def _is_significant(nominal: Floats, side: Side) -> bool:
    """Whether the shape changes beyond its noise: overall, in one bin, or in a run of bins."""
    if side.noise is None or not min(nominal.sum(), side.yields.sum()) > 0:
        return False
    without_rate = np.eye(len(nominal)) - (nominal / nominal.sum())[:, None]
    change = without_rate @ side.yields
    noise = without_rate @ side.noise.toarray() @ without_rate.T
    sizes, directions = np.linalg.eigh(noise)
    if not (kept := sizes > 1e-9 * abs(sizes).max()).any():
        return False
    overall = chdtrc(kept.sum(), ((change @ directions[:, kept]) ** 2 / sizes[kept]).sum())
    # The change in a run of bins is the difference of two cumulative sums.
    sums, shared = np.r_[0, change.cumsum()], np.pad(noise.cumsum(0).cumsum(1), (1, 0))
    variances = np.add.outer(shared.diagonal(), shared.diagonal()) - 2 * shared
    pulls = np.subtract.outer(sums, sums) ** 2 / np.maximum(variances, 1e-9 * sizes.max())
    # The runs overlap, so they count as about five independent trials for each bin.
    return min(overall, 5 * len(nominal) * chdtrc(1, pulls.max())) < SIGNIFICANT / 2


def _likeness(
    members: dict[Place, Varied[Floats]],
    templates: dict[Place, Template],
    channels: dict[Place, Channel],
) -> float:
    """The information on the signal strength that a variation of the backgrounds takes away.

    Smoothing that lowered it might have hidden a real feature beneath the signal.
    """
    shifts: dict[str, Floats] = {}
    for place, varied in members.items():
        rows = np.array(varied.members) - templates[place].yields
        shift = (rows[0] - rows[1]) / 2 if len(rows) == 2 else rows[abs(rows).sum(axis=1).argmax()]
        shifts[place[0]] = shifts.get(place[0], 0) + shift * (place[1] != SIGNAL)
    overlap, size = 0.0, 1.0
    for region, shift in shifts.items():
        weighted = shift * _inverse_variances(channels[region, SIGNAL])
        overlap += float(weighted @ channels[region, SIGNAL].signal)
        size += float(weighted @ shift)
    return overlap**2 / size


def _smoothed(nominal: Floats, side: Side) -> Floats:
    """The varied yields, with a smooth ratio to the nominal ones and the same total.

    The ratio's second differences are penalised, as strongly as minimises Stein's unbiased estimate
    of the squared error. A feature that stands clear of the noise therefore stays.
    """
    filled = np.flatnonzero(nominal > 0)
    if len(filled) < 3 or side.noise is None:
        return side.yields
    roots = np.sqrt(nominal[filled])
    change = (side.yields - nominal)[filled] / roots
    noise = side.noise.toarray()[np.ix_(filled, filled)] / np.outer(roots, roots)
    bends = np.diff(np.diag(1 / roots), 2, axis=0)
    # In the eigenvectors of the penalty, smoothing only shrinks each coefficient.
    roughness, modes = np.linalg.eigh(bends.T @ bends)
    roughness[:2] = 0
    coefficients, variances = change @ modes, (modes * (noise @ modes)).sum(axis=0)
    strengths = np.r_[0, np.logspace(-2, 10, 49)] * np.median(nominal[filled])
    kept = 1 / (1 + np.outer(strengths, np.maximum(roughness, 0)))
    best = kept[((1 - kept) ** 2 @ coefficients**2 + 2 * kept @ variances).argmin()]
    yields = side.yields.copy()
    yields[filled] = nominal[filled] + roots * (modes @ (best * coefficients))
    return yields


def _noisy_rate(name: str, place: Place, nominal: Floats, varied: Varied[Side]) -> Iterator[str]:
    side, total = varied.members[0], nominal.sum()
    if side.noise is not None and total > 0:
        change, error = side.yields.sum() / total - 1, side.noise.sum() ** 0.5 / total
        if error > max(abs(change) / 2, 0.01):
            yield (
                f"{name} changes the yield of {place[1]} in {place[0]} by {change:+.1%} ± "
                f"{error:.1%}, so much of that may be noise; simulate more of both samples."
            )


def _sources(
    name: str, members: dict[Place, Varied[Floats]], templates: dict[Place, Template]
) -> Iterator[tuple[Place, str, Floats, Floats | None]]:
    """Each parameter's name, with the yields up and down that it gives each template."""
    kinds = {(it.combination, it.is_density_set and len(it.members)) for it in members.values()}
    if len(kinds) > 1:
        raise ValueError(f"the variation {name!r} must be the same set of members in every process")
    # A set of densities correlates all the templates, so they are decomposed together.
    is_joint = next(iter(members.values())).is_density_set
    for places in [list(members)] if is_joint else ([place] for place in members):
        sizes = [abs(templates[place].yields) for place in places]
        # In these units every template has the same say, whatever its yield.
        scale = np.concatenate([np.sqrt((it + it.mean() / 100) * it.sum()) for it in sizes])
        scale[scale == 0] = 1
        nominal = np.concatenate([templates[place].yields for place in places])
        varied = np.hstack([np.array(members[place].members) for place in places])
        kind, starts = members[places[0]], np.cumsum([len(it) for it in sizes])
        found = sources(name, kind.combination, nominal / scale, varied / scale, kind.deviations)
        for source, sides in found.items():
            ups, downs = (
                [None] * len(places) if side is None else np.split(side * scale, starts[:-1])
                for side in sides
            )
            yield from zip(places, [source] * len(places), ups, downs, strict=True)


def _effect(nominal: Floats, up: Floats, down: Floats | None) -> Effect | None:
    """The rate is kept apart, because its exponential interpolation cannot go negative."""
    total = nominal.sum()
    has_rate = min(it.sum() for it in (nominal, up, down) if it is not None) > 0
    high = up.sum() / total if has_rate else 1.0
    low = 1 / high if down is None or not has_rate else down.sum() / total
    shapes = [up / high, 2 * nominal - up / high if down is None else down / low]
    if (nominal >= 0).all():
        # Mirroring and smoothing can overshoot a nearly empty bin.
        shapes = [without_negative_bins(it) for it in shapes]
    changes_rate = max(abs(high - 1), abs(low - 1)) > _ROUNDING
    changes_shape = abs(np.array(shapes) - nominal).max() > _ROUNDING * abs(nominal).max()
    if not (changes_rate or changes_shape):
        return None
    rates = (float(high), float(low)) if changes_rate else None
    return Effect(rates, (shapes[0], shapes[1]) if changes_shape else None)
