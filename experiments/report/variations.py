"""The list of an analysis's systematic variations, for its report."""

from collections.abc import Sequence

from dcsr.tables.display import TextTable
from experiments.report.page import Report
from observables.base.variation import Variation, as_variations


def show_variations(report: Report, vary: Sequence[str]) -> None:
    """Add a section that lists the variations, if there are any."""
    if variations := as_variations(vary):
        rows = [[it.name, it.text.partition(":")[2].strip(), _members(it)] for it in variations]
        caption = "Each is one standard deviation. Observed data are never varied."
        report.section("Declared variations")
        report.add(TextTable(["Variation", "What changes", "Members"], rows, caption, right=()))


def _members(variation: Variation) -> str:
    count = len(variation.members)
    if variation.combination == "pair":
        return "up and down" if count == 2 else "one side"
    return f"{count}, as {'an envelope' if variation.combination == 'envelope' else 'a PDF set'}"
