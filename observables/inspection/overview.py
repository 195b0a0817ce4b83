"""A summary of event files, gathered in one pass."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dcsr.tables.display import TextTable, as_html, as_text
from dcsr.tables.lists import Lists
from dcsr.tables.roles import Roles, is_identifier
from observables.base.display import role_lines
from observables.base.names import listing
from observables.formats.layouts import find_layout
from observables.inspection.findings import (
    column_findings,
    object_findings,
    repeated_events,
    weight_findings,
)
from observables.inspection.summary import HEADER, ColumnSummary, WeightSummary
from observables.objects.mapping import NUMBERED
from observables.reading.events import Events, Request

# Checks that compare events or columns with each other look at this many events.
SAMPLE_EVENTS = 200_000


@dataclass(frozen=True)
class Inspection:
    """`objects` counts the events that have each standard object; `findings` are suspicions."""

    format: str
    events: int
    weights: WeightSummary | None
    columns: list[ColumnSummary]
    objects: dict[str, int]
    findings: list[str]
    roles: Roles
    weight_ids: Sequence[str] = ()

    def parts(self) -> list[str | TextTable]:
        lines = [self.format, f"{self.events:,} events, {len(self.columns):,} columns"]
        if weights := self.weights:
            lines.append(
                f"Weight: {weights.name}, sum {weights.total:.6g}, {weights.negative:,} negative, "
                f"{weights.effective_events:,.0f} effective events"
            )
        if self.weight_ids:
            lines.append(f"Weights by id: {listing(self.weight_ids, 10)}")
        if self.objects:
            counts = ", ".join(f"{name} {count:,}" for name, count in self.objects.items())
            lines.append(f"Events with each object: {counts}")
        table = TextTable(HEADER, [column.cells() for column in self.columns], right=range(3, 7))
        verdict = "Suspicious:" if self.findings else "Nothing suspicious."
        findings = (f"- {finding}" for finding in self.findings)
        return [*lines, "", table, "", *role_lines(self.roles), "", verdict, *findings]

    def __str__(self) -> str:
        return as_text(self.parts())

    def _repr_html_(self) -> str:
        return as_html(self.parts())


def inspect(events: Events, columns: Iterable[Request] | None = None) -> Inspection:
    """Count the events, and describe the given columns, or all the stored and defined ones."""
    requests = events.expand(events.columns if columns is None else columns)
    markers = {
        owner: "met" if owner == "met" else f"{owner}_pt"
        for owner in events.first.standard
        if owner == "met" or NUMBERED.fullmatch(owner)
    }
    weight = events.weight_name
    extra = [*markers.values(), *([] if weight is None else [events.options.weight or "weight"])]
    summaries: dict[str, ColumnSummary] = {}
    weights = None if weight is None else WeightSummary(weight)
    objects: Counter[str] = Counter()
    sample: list[pd.DataFrame] = []
    count = 0
    for piece in events.pieces([*extra, *requests.values()], guard="none"):
        chunk, units = piece.values, piece.units
        if not summaries:
            summaries = {name: ColumnSummary(name, units[name]) for name in requests}
        for name, summary in summaries.items():
            summary.add(chunk[name], events.options.genuine)
        if weights is not None:
            weights.add(np.asarray(chunk[extra[-1]], float))
        for owner, name in markers.items():
            objects[owner] += int(np.count_nonzero(np.asarray(chunk[name]) > 0))
        if count == 0:
            first = chunk
        if count < SAMPLE_EVENTS:
            numbers = (
                it for it in requests if is_identifier(it) and not isinstance(chunk[it], Lists)
            )
            sample.append(pd.DataFrame({name: chunk[name] for name in numbers}))
        count += int(np.count_nonzero(piece.passed))
    source = events.first.source
    layout = find_layout(source.columns)
    measured = {name: it for name, it in summaries.items() if not events.schema.is_counter(name)}
    findings = [
        *column_findings(list(summaries.values()), count, source.unreadable),
        *weight_findings(weights, events.first.weight_doubt),
        *object_findings(first, measured),
        *repeated_events(pd.concat(sample)),
        *(events.overlooked(events.columns, lambda column: True) if columns is None else ()),
    ]
    return Inspection(
        source.format if layout is None else f"{source.format}, {layout.name}",
        count,
        weights,
        list(summaries.values()),
        dict(+objects),
        findings,
        {name: role for name, role in events.roles().items() if name in requests or name == weight},
        source.weight_ids,
    )
