"""From event weights to cross sections: the factor behind `Events.to_femtobarns`."""

import math
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dcsr.tables.lists import each_value
from dcsr.tables.units import conversion, factor, quantity_in
from observables.base.names import listing
from observables.expressions.columns import steps, stored_inputs
from observables.expressions.evaluation import evaluate
from observables.formats.generation import SUM_OF_WEIGHTS, CrossSection, Generation
from observables.formats.source import MAX_CHUNK_EVENTS
from observables.reading.event_files import EventFiles
from observables.reading.resolver import Resolver
from observables.reading.scan import stored_chunks
from observables.reading.tally import FileTotals
from observables.reading.weight_units import (
    alters_stated_weight,
    constant_multiple,
    is_copy,
    weight_unit,
)

# Two estimates of one cross section disagree if they differ by more than both of these.
MOST_ERRORS = 5
MOST_RELATIVE_DIFFERENCE = 0.05


@dataclass(frozen=True)
class FileShare:
    """A file's part in its sample, for the event weight in use.

    `sum_of_weights` is that of all the generated events, or None if it cannot be known.
    """

    path: Path
    sum_of_weights: float | None
    cross_sections: tuple[CrossSection, ...]


def to_femtobarns(events: EventFiles, cross_section: str | float | None = None) -> float:
    """See `Events.to_femtobarns`."""
    given = None if cross_section is None else checked_cross_section(cross_section)
    events.first.require_clear_weight()
    if given is None and (scale := stated_scale(events)) is not None:
        return scale
    shares = shares_of(events)
    require_one_process(shares)
    if given is None:
        given = stated_cross_section(events, shares)
    for share in shares:
        if share.sum_of_weights is None:
            raise ValueError(
                f"{share.path} holds only some of the generated events, and the sum of this weight "
                "over all of them is not known; read the original files or a Parquet output with "
                "the generator's weight, or give as the weight an expression in fb"
            )
    total = math.fsum(share.sum_of_weights or 0 for share in shares)
    if not 0 < total < math.inf:
        raise ValueError(
            f"the weights of {listing(map(str, events.paths), 3)} sum to {total:g}, "
            "so no factor makes them a cross section"
        )
    return given / total


def checked_cross_section(given: str | float) -> float:
    value = float(quantity_in(given, "fb"))
    if not 0 < value < math.inf:
        raise ValueError(f"a cross section must be positive and finite, not {given!r}")
    return value


def stated_scale(events: EventFiles) -> float | None:
    """The factor to fb if every file's weights are cross sections already."""
    unit = weight_unit(events.first)
    streams = []
    for resolver in events.resolvers():
        if weight_unit(resolver) == "":
            return None
        streams.append(resolver.source.generation)
    return factor(unit or "fb", "fb") / repetitions(events, streams)


def repetitions(events: EventFiles, generations: list[Generation]) -> int:
    """How often the sample holds each run of `dcsr generate`, whose weights sum to the whole."""
    seeds = Counter(it.process for it in {it for each in generations for it in each.streams})
    counts = {*seeds.values(), *(1 for each in generations if not each.streams)}
    if len(counts) > 1:
        raise ValueError(
            f"some of {listing(map(str, events.paths), 3)} are one process with several seeds, "
            "and others are not; give each process a sample of its own"
        )
    return counts.pop()


def stated_cross_section(events: EventFiles, shares: list[FileShare]) -> float:
    """The mean of the jobs' estimates, each counting as much as its number of events."""
    for share in shares:
        if not share.cross_sections:
            raise unknown_cross_section(events.resolver_of(share.path))
    jobs = [job for share in shares for job in share.cross_sections]
    return float(np.average([it.value for it in jobs], weights=[it.events for it in jobs]))


def unknown_cross_section(resolver: Resolver) -> ValueError:
    path, weight = resolver.source.path, resolver.weight
    if weight is None:
        return ValueError(
            f"{path} has no event weights, so a luminosity cannot turn its events into a yield; "
            "give the sample's cross section"
        )
    if weight_unit(resolver) != "":
        return ValueError(
            f"the weights of {path} are cross sections, but those of the sample's other files "
            "are not; give these files a sample of their own"
        )
    if is_copy(weight, resolver.source.generator_weight):
        return ValueError(
            f"{path} states no usable cross section for its weights; give the sample's "
            "cross section"
        )
    if alters_stated_weight(resolver):
        return ValueError(
            f"the weight {weight.name!r} is not the one that {path} normalises, and may or may not "
            "be in fb; keep the file's weight and scale the sample, or state a unit as in "
            "'0.01 fb * weight', or give the sample's cross section"
        )
    way_out = "the weight's unit if it has one, or else " if weight.unit is None else ""
    return ValueError(
        f"the weight {weight.name!r} of {path} is not normalised to a cross section, so a "
        f"luminosity cannot turn it into a yield; give {way_out}the sample's cross section"
    )


def require_one_process(shares: list[FileShare]) -> None:
    """Refuse files whose cross sections disagree, which shows that they are different processes.

    The cross sections of different processes add up, whereas the files of one process share one.
    """
    jobs = [(job, share.path) for share in shares for job in share.cross_sections]
    if not jobs:
        return
    # Only the two that lie furthest apart for their errors need to be compared.
    low, low_path = min(jobs, key=lambda it: it[0].value + MOST_ERRORS * it[0].error)
    high, high_path = max(jobs, key=lambda it: it[0].value - MOST_ERRORS * it[0].error)
    allowed = MOST_ERRORS * math.hypot(low.error, high.error)
    if high.value - low.value > max(allowed, MOST_RELATIVE_DIFFERENCE * high.value):
        raise ValueError(
            f"{low_path} states a cross section of {low.value:.4g} fb and {high_path} one of "
            f"{high.value:.4g} fb, but the files of one sample share its cross section; give each "
            "process a sample of its own"
        )


def shares_of(events: EventFiles) -> list[FileShare]:
    first, shares = events.first.weight, []
    for resolver in events.resolvers():
        resolver.require_clear_weight()
        path, weight = resolver.source.path, resolver.weight
        totals = totals_of(events, resolver)
        generation = totals.generation
        total = generated_sum(resolver, totals)
        if total is not None and weight is not None and first is not None:
            # A table holds every file's weights in the unit of the first file's.
            total *= conversion(weight.name, weight.unit or None, first.unit or None)
        is_own = is_copy(weight, generation.weight)
        shares.append(FileShare(path, total, generation.cross_sections if is_own else ()))
    return shares


def totals_of(events: EventFiles, resolver: Resolver) -> FileTotals:
    """A file's totals, from the last pass or else from a new pass over its weights alone."""
    path = resolver.source.path
    if path not in events.tally.files:
        weight, size, total = resolver.weight, 0, 0.0
        needed = [] if weight is None else [part.name for part in stored_inputs([weight])]
        names = needed or [next(iter(resolver.stored))]
        for chunk in stored_chunks(resolver, names, MAX_CHUNK_EVENTS):
            rows = len(chunk[names[0]])
            values = np.ones(rows) if weight is None else evaluate([weight], chunk, rows)[0]
            size, total = size + rows, total + float(np.nansum(np.asarray(values, float)))
        events.tally.files[path] = FileTotals(size, total, resolver.source.generation)
    return events.tally.files[path]


def generated_sum(resolver: Resolver, totals: FileTotals) -> float | None:
    """The sum of the event weight over all the events that were generated for a file."""
    generation, weight = totals.generation, resolver.weight
    if not generation.is_skim:
        return totals.sum_of_weights
    if generation.sum_of_weights is not None:
        if weight is None:
            multiple = 1.0 if generation.weight is None else None
        else:
            multiple = constant_multiple(weight, generation.weight)
        if multiple is not None:
            return multiple * generation.sum_of_weights
        # Scale factors correct the yield, so they must not be normalised away.
        if is_corrected(resolver, generation.weight):
            return generation.sum_of_weights
    return totals.sum_of_weights if generation.events == totals.events else None


def is_corrected(resolver: Resolver, name: str | None) -> bool:
    """Whether the weight is the stored column `name` times others, judged on the first events."""
    weight = resolver.weight
    if weight is None or name is None:
        return False
    needed = [part.name for part in stored_inputs([weight])]
    if name not in needed:
        return False
    if any(part.name == SUM_OF_WEIGHTS for part in steps([weight])):
        raise ValueError(
            f"the weight {weight.name!r} is normalised with {SUM_OF_WEIGHTS} already; leave that "
            "out, or put the cross section in the weight and give none besides"
        )
    for chunk in stored_chunks(resolver, needed, 1000):
        size = len(chunk[name])
        scaled = {**chunk, name: each_value(lambda values: -2.0 * values, [chunk[name]])}
        before, after = (np.asarray(evaluate([weight], it, size)[0]) for it in (chunk, scaled))
        return bool(np.allclose(after, -2.0 * before, atol=0, equal_nan=True))
    return True
