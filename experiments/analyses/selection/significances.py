"""The expected significance of a binned fit to a selection's score, without and with formulas."""

from dataclasses import dataclass, replace

import numpy as np

import stats
from dcsr.objectives.significance import jackknife_error
from dcsr.tables.display import TextTable
from experiments.analyses.evolution.breakdown import SIGNIFICANCE, Figures, estimates, title_of
from experiments.analyses.evolution.varied import VariedEvents
from experiments.samples.varied import VariedRows
from stats.base.estimates import Estimate
from stats.display import with_error


@dataclass(frozen=True)
class Significances:
    """The figures of each selection, and the `gain` in significance with its paired error."""

    before: Figures
    after: Figures
    gain: Estimate

    @classmethod
    def of(
        cls,
        varied: VariedRows,
        signal: str,
        compared: stats.LearnedGain,
        expected_events: float | None,
    ) -> "Significances":
        trained = compared.baseline, compared.learned.validation
        selections = [each.selection() for each in trained]
        if trained[1].data.is_unjudged.any():
            varied = replace(varied, seen=selections[1].seen(varied.aligned.identified)).unseen()
        events = VariedEvents.of(varied, signal)
        events = events.times(np.full(len(events.weight), events.factor_for(expected_events)))
        fits = [events.binned_fit(selection) for selection in selections]
        before, after = (estimates(fit, events.event) for fit in fits)
        replicas = [fit.jackknife(events.event)[SIGNIFICANCE] for fit in fits]
        gain = after[SIGNIFICANCE].value - before[SIGNIFICANCE].value
        return cls(before, after, Estimate(gain, jackknife_error(replicas[1] - replicas[0])))

    def numbers(self) -> Figures:
        return {
            "profiled.significance": self.before[SIGNIFICANCE],
            "profiled.learned.significance": self.after[SIGNIFICANCE],
            "profiled.learned.gain": self.gain,
        }

    def table(self) -> TextTable:
        rows = [
            ["Without learned variables", *self.before.values()],
            ["With learned variables", *self.after.values()],
        ]
        caption = (
            "The expected significance of a binned fit to the score, out of fold, and what it "
            "would gain without each source. The learned variables change it by "
            f"{with_error(self.gain.value, self.gain.error, signed=True)}."
        )
        return TextTable(["Selection", *map(title_of, self.before)], rows, caption)
