"""Keeping and showing scans of the test mass."""

from collections.abc import Mapping
from dataclasses import replace

import stats
from experiments.report.labels import panels
from experiments.report.page import Report
from stats.limits.confidence import HypothesisTest
from stats.limits.scans import Scan
from stats.limits.toys import Distribution


def levels_only(test: HypothesisTest) -> HypothesisTest:
    """Without the pseudo-experiments, which are most of a test's size."""
    nothing = Distribution(test.background_only.values[:0])
    return replace(test, background_only=nothing, signal_plus_background=nothing)


def without_distributions(scan: Scan) -> Scan:
    return replace(scan, tests=tuple(map(levels_only, scan.tests)))


def show_distributions(report: Report, tests: Mapping[float, HypothesisTest], caption: str) -> None:
    with panels(report, "distributions by mass", caption, len(tests)) as axes:
        for ax, (mass, test) in zip(axes, tests.items(), strict=True):
            stats.plot_distributions(test, ax).set_title(f"Test mass {mass:g}")
