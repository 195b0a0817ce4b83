"""The screened variable search against the exhaustive loop, with the same booster."""

from collections.abc import Iterator

import stats
from experiments.benchmarks.base.measurement import Measurement, Setup, timed
from experiments.benchmarks.base.toy_events import overlapping_variables


def measure(setup: Setup) -> Iterator[Measurement]:
    size, variables, events = (2, 12, 3000) if setup.quick else (10, 200, 100_000)
    data, model = overlapping_variables(events, variables), stats.BoostedTrees.preset("search")
    jobs, searches, seconds = 1 if setup.quick else -1, [], []
    # The screened search goes first, so it is the one that pays for starting the workers.
    for method, exhaustive in (("Screened", False), ("Exhaustive", True)):
        search, spent = timed(
            stats.search_variables, data, size, None, model, exhaustive=exhaustive, jobs=jobs
        )
        seconds.append(spent)
        searches.append(search)
        name = f"{method} search for {size} of {variables} variables, {events:,} events"
        yield Measurement(name, spent, "s", note=f"{search.sets_trained} sets trained")
        curve = search.curve
        yield Measurement(
            f"{method}, held-out maximum SIC", curve.max_sic, error=curve.max_sic_error
        )
    yield Measurement("Speed-up", seconds[1] / seconds[0], "×", at_least=10)
    ratio = searches[0].curve.max_sic / searches[1].curve.max_sic
    yield Measurement("Screened over exhaustive, held-out maximum SIC", ratio, at_least=0.98)
    # A quarter of the events measures SIC only to about 2%, so more events settle the comparison.
    fresh = overlapping_variables(5 * events, variables, seed=1)
    screened, full = (stats.cross_validate(fresh, s.variables, model, folds=2) for s in searches)
    paired = stats.paired_gain(full, screened).max_sic_ratio
    name = f"The same ratio on {len(fresh):,} new events"
    yield Measurement(name, paired.value, error=paired.error, at_least=0.98)
