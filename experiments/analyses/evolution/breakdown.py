"""What each source of uncertainty costs each formula of a front, on the test events."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from dcsr.estimators.variations import WEIGHT
from dcsr.objectives.significance import BinnedFit, jackknife_error
from dcsr.objectives.total_error import STATISTICAL, TotalError
from dcsr.objectives.variations import Side, Variations
from dcsr.tables.display import TextTable
from experiments.analyses.evolution.settings import EvolveSettings
from experiments.analyses.evolution.varied import VariedEvents
from experiments.report.page import Report
from stats.base.estimates import Estimate, Indices

Figures = dict[str, Estimate]
TOTAL_ERROR, SIGNIFICANCE = "total_error", "significance"
_GROUPS = 16


@dataclass(frozen=True)
class Breakdown:
    """`front` has the figures of each formula by its size, and `rivals` those of the others."""

    front: dict[int, Figures]
    rivals: dict[str, Figures]
    chosen: int
    short: int
    caption: str

    @classmethod
    def of(
        cls, settings: EvolveSettings, events: VariedEvents, model: Any, rivals: list[str]
    ) -> "Breakdown":
        """It raises a ValueError if the test events are too few."""
        figures = figures_on_test_events(settings, events)
        if settings.target is None:
            caption = (
                "The expected significance of a binned fit on the test events, and what it would "
                "gain without each source. They are scaled to the yields and the simulation errors "
                "of the whole sample."
            )
        else:
            unit = f" in {model.formula_.unit}" * bool(model.formula_.unit)
            caption = (
                f"The errors on {settings.target}{unit} from {settings.expected_events:,g} signal "
                f"events{' over the background' * bool(settings.background)}"
                f"{f', in a fit with {settings.given}' * bool(settings.given)}, measured on the "
                "test events."
            )
        return cls(
            {formula.size: figures(formula) for formula in model.front_["formula"]},
            {name: figures(itemgetter(name)) for name in rivals},
            model.formula_.size,
            model.short_formula().size,
            caption,
        )

    def numbers(self) -> Figures:
        others = {"short": self.front[self.short]}
        others |= {f"rivals.{name}": figures for name, figures in self.rivals.items()}
        return self.front[self.chosen] | {
            f"{prefix}.{key}": figures[key]
            for prefix, figures in others.items()
            for key in figures.keys() & {TOTAL_ERROR, SIGNIFICANCE}
        }

    def table(self, whole: bool = True) -> TextTable:
        """Unless it is `whole`, it has only the chosen and the short formula of the front."""
        marks = {self.short: " (short)", self.chosen: " (chosen)"}
        rows = {
            f"{size} node{'s' * (size > 1)}{marks.get(size, '')}": figures
            for size, figures in self.front.items()
            if whole or size in marks
        }
        header = ["Formula", *map(title_of, self.front[self.chosen])]
        lines = ([name, *figures.values()] for name, figures in (rows | self.rivals).items())
        return TextTable(header, lines, self.caption)

    def show(self, report: Report) -> None:
        report.section("Sources of uncertainty")
        report.add(self.table())


def number_names(settings: EvolveSettings, rivals: list[str]) -> list[str]:
    main, parts = (SIGNIFICANCE, "lost.*") if settings.target is None else (TOTAL_ERROR, "error.*")
    return [main, parts, f"short.{main}", *(f"rivals.{name}.{main}" for name in rivals)]


def title_of(key: str) -> str:
    if key.startswith("lost"):
        return f"Lost to {key[5:]}"
    name = key[6:] if key.startswith("error") else key.replace("_", " ").capitalize()
    return "Statistical" if name == STATISTICAL else name


def figures_on_test_events(
    settings: EvolveSettings, events: VariedEvents
) -> Callable[[Callable[[pd.DataFrame], Any]], Figures]:
    """A function that gives a variable's figures. The first is its total error or significance."""
    test = events[events.is_test]
    sides = [~test.is_background, *[test.is_background] * bool(events.is_background.any())]
    if not all(test.weight[side].sum() > 0 for side in sides):
        raise ValueError("they lack a class, or have no weight")
    if settings.target is not None:
        return _mass_errors(settings, test)
    background, signal = np.bincount(~events.is_background, events.weight)
    scale = events.factor_for(settings.expected_events)
    # Each class is scaled to its whole yield.
    factors = np.array([background, signal]) / np.bincount(~test.is_background, test.weight)
    test = test.times(scale * factors[1 * ~test.is_background])
    return lambda variable: estimates(
        test.binned_fit(variable, 1 / factors[0], settings.fit_bins), test.event
    )


def estimates(fit: BinnedFit, event: Indices) -> Figures:
    replicas = fit.jackknife(event)
    return {
        key.replace("lost_", "lost.", 1): Estimate(value, jackknife_error(replicas[key]))
        for key, value in fit.figures().items()
    }


def _mass_errors(
    settings: EvolveSettings, test: VariedEvents
) -> Callable[[Callable[[pd.DataFrame], Any]], Figures]:
    """The errors as the loss defines them.

    On few events, `stats.mass_errors` would add the noise of its sharp bins to every small shift.
    """
    size, count = test.sizes, len(test.weight)
    sides: list[Side] = []
    for source, own in enumerate(test.sides.tables.values()):
        for is_down, side in enumerate(own):
            ratio = np.divide(side[WEIGHT].to_numpy(), size, out=np.zeros(count), where=size != 0)
            sides.append(Side(2 * source + is_down, ratio, len(sides) + 1, np.ones(count, bool)))
    loss = TotalError(
        np.where(test.is_background, np.nan, test.table[settings.target]),
        size,
        hypothesis=settings.hypothesis,
        window=settings.window,
        given=test.values(itemgetter(settings.given)).ravel("F") if settings.given else None,
        variations=Variations(tuple(test.sides.tables), tuple(sides), test.weight != 0, size),
        expected_events=settings.expected_events or 1,
    )
    group = np.unique(test.event, return_inverse=True)[1] % _GROUPS
    # The first leaves no group out.
    parts = [np.flatnonzero(group != each) for each in range(-1, _GROUPS)]
    measures = [(rows, loss.errors_on(rows)) for rows in parts]
    keys = [TOTAL_ERROR, *(f"error.{name}" for name in (STATISTICAL, *test.sides.tables))]

    def figures(variable: Callable[[pd.DataFrame], Any]) -> Figures:
        values = test.values(variable)
        found = np.transpose([errors(values[rows]) for rows, errors in measures])
        with np.errstate(invalid="ignore"):
            return {
                key: Estimate(each[0], jackknife_error(each[1:]))
                for key, each in zip(keys, found, strict=True)
            }

    return figures
