"""A sample's cross sections and cut flow, for a terminal or a notebook."""

import math
from dataclasses import dataclass
from typing import Any

import pandas as pd

from dcsr.tables.display import TextTable, as_html
from experiments.simulation.scans import Point, commands_at


@dataclass(frozen=True)
class CrossSection:
    """A cross section before cuts, in fb. `pythia` and `error` omit the K-factor."""

    mass: float | None
    events: int
    total: float
    pythia: float
    error: float
    point: Point = ()

    def cells(self) -> tuple[str, ...]:
        mass = [] if self.mass is None else [f"{self.mass:g}" + " GeV" * bool(self.point)]
        return (
            ", ".join([*mass, *commands_at(self.point)]),
            f"{self.events:,}",
            f"{self.total:.4g}",
            f"{self.pythia:.4g} ± {self.error:.2g}",
            f"{self.total / self.pythia:.3g}",
        )


@dataclass(frozen=True)
class Summary:
    cross_sections: list[CrossSection]
    cut_flow: list[dict[str, Any]]
    failed: int

    def __str__(self) -> str:
        lines = [
            (f"{mass:>7}{'' if self._is_scan else ' GeV'}: " if mass else "")
            + f"{events} events, {total} fb (Pythia's {pythia} fb × {factor})"
            for mass, events, total, pythia, factor in map(CrossSection.cells, self.cross_sections)
        ]
        width = max(len(step["cut"]) for step in self.cut_flow)
        flow = [f"  {cut:{width}} {events:>11} {fb:>11} fb" for cut, events, fb in self._steps]
        return "\n".join(filter(None, [*lines, self._losses, *flow]))

    def _repr_html_(self) -> str:
        header = (
            "Point" if self._is_scan else "Mass [GeV]",
            "Events",
            "σ [fb]",
            "Pythia's σ [fb]",
            "K",
        )
        tables = [TextTable(header, map(CrossSection.cells, self.cross_sections), self._losses)]
        if self._steps:
            tables.append(TextTable(("Cut", "Events", "σ of all masses [fb]"), self._steps))
        return as_html(tables)

    @property
    def _is_scan(self) -> bool:
        return any(it.point for it in self.cross_sections)

    @property
    def _steps(self) -> list[tuple[str, str, str]]:
        steps = [(it["cut"], f"{it['events']:,}", f"{it['fb']:.4g}") for it in self.cut_flow]
        return steps if len(steps) > 1 else []

    @property
    def _losses(self) -> str:
        if not self.failed:
            return ""
        return (
            f"Pythia left out {self.failed:,} of the file's events, "
            "which it could not shower or dropped in unweighting"
        )


def summary(table: pd.DataFrame) -> Summary:
    """Summarise a table from `generate`, or one read from a Parquet file of `dcsr generate`."""
    if (record := table.attrs.get("simulation")) is None:
        raise ValueError("this table has no record of its simulation; only Parquet files keep one")
    by_point: dict[tuple[float | None, Point], list[dict[str, Any]]] = {}
    for channel in record["cross_sections"]:
        point = tuple(channel.get("point", {}).items())
        by_point.setdefault((channel["mass"], point), []).append(channel)
    cross_sections = [
        CrossSection(
            mass,
            sum(it["events"] for it in channels),
            sum(it["pythia_fb"] * it["k_factor"] for it in channels),
            sum(it["pythia_fb"] for it in channels),
            math.hypot(*(it["pythia_error_fb"] for it in channels)),
            point,
        )
        for (mass, point), channels in by_point.items()
    ]
    return Summary(cross_sections, record["cut_flow"], record["failed"])
