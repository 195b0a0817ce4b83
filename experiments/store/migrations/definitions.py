"""Runs of release 0.3.0, in which the definition of a component changed only its own column."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from observables.base.names import listing
from observables.objects.changes import place_of
from observables.reading.events import Events


def with_linked_components(
    events: Events, runs: Sequence[Path], inputs_of: Callable[[Path], Iterable[str]]
) -> Events:
    """The events under the present rules, if those leave the inputs of these runs the same."""
    defined = [name for name in events.options.unlinked if place_of(name)]
    try:
        present = Events(events.paths, replace(events.options, unlinked=()), events.first.source)
    except ValueError as error:
        problem = f"is now refused ({error})"
    else:
        if not defined or present.first.redefined is None:
            return present
        try:
            inputs = [name for run in runs for name in inputs_of(run) if name in events]
        except ValueError:
            # A classifier that cannot be opened without the user's trust may read any column.
            inputs = [*events.flat_columns, *chain(*events.vectors.values())]
        if not (differing := differing_columns(events, present, inputs)):
            return present
        problem = f"now also changes {listing(differing, 5)}, which the run learned from unchanged"
    raise ValueError(
        f"{listing(map(str, runs))} is from dcsr 0.3.0, where a definition changed only its own "
        f"column; that of {listing(defined)} {problem}. Repeat the run, or give its definitions "
        "again with --define to apply it to the new values"
    )


def differing_columns(first: Events, second: Events, names: Sequence[str]) -> list[str]:
    # Cuts are set aside, since they may select other events from each.
    uncut = (Events(it.paths, replace(it.options, cuts=())) for it in (first, second))
    chunks = (it.chunks(names, gev=True, guard="none") for it in uncut)
    differing = set()
    for ours, theirs in zip(*chunks, strict=True):
        for name in ours:
            # The margins allow for momenta, in GeV, that a file stores in single precision.
            if not np.allclose(ours[name], theirs[name], rtol=1e-5, atol=1e-4, equal_nan=True):
                differing.add(name)
    return sorted(differing)
