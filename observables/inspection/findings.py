"""What `inspect` finds suspicious, each with what to do about it."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from dcsr.tables.lists import Values, flat
from dcsr.tables.placeholders import spelled
from dcsr.tables.roles import Schema, is_identifier
from dcsr.tables.wording import Argument
from observables.base.names import group_components, is_momentum, listing
from observables.base.placeholders import declaration, masked
from observables.base.scales import looks_like_mev
from observables.inspection.summary import ColumnSummary, WeightSummary
from observables.physics.coordinates import LARGEST_AZIMUTH

SHOWN = 8
# Beyond the rounding of any file that keeps four digits.
DISAGREEMENT = 0.01
OUTLIER_RATIO = 25


def column_findings(
    columns: list[ColumnSummary], events: int, unreadable: list[str]
) -> Iterator[str]:
    for value in sorted({value for column in columns for value in column.sentinels}):
        holders = [column for column in columns if value in column.sentinels]
        counts = listing((f"{it.name} ({it.sentinels[value]:,})" for it in holders), SHOWN)
        option = declaration(holders[0].name, value)
        yield f"{spelled(value)} looks like a placeholder in {counts}; see {option}"
    constant = [it for it in columns if it.low == it.high and events > 1 and not it.sentinels]
    groups = {
        "missing values in": [it for it in columns if it.missing],
        "infinite values in": [it for it in columns if it.infinite],
        "nothing but zeros in": [it for it in constant if it.low == 0],
        "one value throughout in": [it for it in constant if it.low and not is_identifier(it.name)],
        f"no unit (see {Argument('units')}) for": [
            it for it in columns if it.unit is None and is_momentum(it.name) and "float" in it.type
        ],
    }
    for finding, group in groups.items():
        if group:
            yield f"{finding} {listing((column.name for column in group), SHOWN)}"
    if unreadable:
        yield f"neither numbers nor lists of numbers, so left out: {listing(unreadable, SHOWN)}"


def weight_findings(weights: WeightSummary | None, doubt: str | None) -> Iterator[str]:
    if weights is None:
        yield from filter(None, [doubt])
        return
    if weights.negative:
        yield f"the weight is negative in {weights.negative:,} events; its sign is kept"
    if weights.zero:
        yield f"the weight is zero in {weights.zero:,} events"


def object_findings(
    sample: Mapping[str, Values], columns: Mapping[str, ColumnSummary]
) -> Iterator[str]:
    """Faults in the momenta of a sample of events."""

    def values(name: str) -> np.ndarray:
        column = masked(sample[name], list(columns[name].sentinels))
        return np.asarray(flat(column), float)

    numeric = [name for name, column in columns.items() if column.values]
    for group in group_components(numeric).values():
        scale = columns[group["pt" if "pt" in group else "px"]]
        if scale.unit in (None, "GeV") and looks_like_mev(values(scale.name)):
            yield f"the values of {scale.name} look like MeV"
        phi = columns[group["phi"]] if "phi" in group else None
        if phi and phi.unit in (None, "rad") and max(-phi.low, phi.high) > LARGEST_AZIMUTH:
            in_degrees = Argument("units", {phi.name: "deg"})
            yield f"{phi.name} exceeds 2π; if it is in degrees, pass {in_degrees}"
        if "pt" not in group:
            continue
        pt = values(scale.name)
        finite = pt[np.isfinite(pt)]
        if len(finite) >= 100 and scale.high > OUTLIER_RATIO * np.quantile(finite, 0.99) > 0:
            yield f"{scale.name} reaches {scale.high:.5g}, far beyond its other values"
        if {"px", "py"} <= group.keys() and columns[group["px"]].unit == scale.unit:
            px, py = values(group["px"]), values(group["py"])
            if len(px) == len(py) == len(pt):
                share = np.mean(abs(np.hypot(px, py) - pt) > DISAGREEMENT * pt)
                if share > 0.01:
                    yield (
                        f"{scale.name} differs from the length of ({group['px']}, {group['py']}) "
                        f"by over {DISAGREEMENT:.0%} in {share:.0%} of events; "
                        "observables use the Cartesian components"
                    )


def repeated_events(identifiers: pd.DataFrame) -> Iterator[str]:
    schema = Schema.of(identifiers)
    if schema.event_number:
        names = [*schema.run_numbers, schema.event_number]
        distinct = len(identifiers[names].drop_duplicates())
        if distinct < len(identifiers):
            yield (
                f"{len(identifiers):,} rows have only {distinct:,} distinct ({', '.join(names)}); "
                "rows with the same numbers count as one event"
            )
