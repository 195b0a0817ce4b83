"""The effect of each systematic variation on the samples' yields and on a trained selection."""

from dataclasses import dataclass, replace

import stats
from dcsr.tables.display import TextTable
from experiments.analyses.selection.significances import Significances
from experiments.report.page import Report
from experiments.samples.varied import VariedRows
from observables.base.names import listing
from stats.base.estimates import Estimate, Tally
from stats.cuts.shifts import Shift, relative_shifts, selection_tallies
from stats.display import with_error

FIGURES = {"signal": "Signal", "background": "Background", "significance": "S/√B", "auc": "AUC"}
SIDES = ("up", "down")


@dataclass(frozen=True)
class Effect:
    """One variation's relative changes, and the inputs that it `changed`."""

    changed: list[str]
    yields: dict[str, Shift]
    selection: dict[str, Shift]


@dataclass(frozen=True)
class Systematics:
    """The effect of each variation, with the classifiers and their `cut` kept as trained."""

    cut: str
    inputs: list[str]
    effects: dict[str, Effect]
    significances: Significances | None = None

    @classmethod
    def of(cls, varied: VariedRows, signal: str, trained: stats.CrossValidation) -> "Systematics":
        selection, cut = trained.selection(), trained.curve.best_cut
        if trained.data.is_unjudged.any():
            varied = replace(varied, seen=selection.seen(varied.aligned.identified)).unseen()
        table = varied.with_column("@score", selection).table
        is_signal, events = varied.sample == signal, varied.aligned.events
        in_sample = {name: varied.sample == name for name in varied.sample.categories}

        def tallies(member: str | None) -> tuple[dict[str, Tally], dict[str, Tally]]:
            weights, scores = table.weights_of(member), table.table_of(member)["@score"].to_numpy()
            yields = {name: Tally.of(weights * rows) for name, rows in in_sample.items()}
            return yields, selection_tallies(scores, cut(scores), is_signal, weights)

        nominal, effects = tallies(None), {}
        for it in varied.variations:
            yields, figures = (
                relative_shifts(before, after, events, it.combination, it.deviations)
                for before, *after in zip(nominal, *map(tallies, it.members), strict=True)
            )
            changed = [name for name in varied.changed(it.name) if name in trained.variables]
            effects[it.name] = Effect(changed, yields, figures)
        return cls(cut.describe("score"), list(trained.variables), effects)

    def numbers(self) -> dict[str, Estimate]:
        """The relative changes, by names such as `vary.jes.up.auc`."""
        return (self.significances.numbers() if self.significances else {}) | {
            f"vary.{name}.{side}.{figure}": change
            for name, effect in self.effects.items()
            for figure, shift in (
                effect.selection | {f"yield.{key}": it for key, it in effect.yields.items()}
            ).items()
            for side, change in zip(SIDES, shift, strict=False)
        }

    def tables(self) -> list[TextTable]:
        samples = list(next(iter(self.effects.values())).yields)
        yields = {name: effect.yields for name, effect in self.effects.items()}
        figures = {name: effect.selection for name, effect in self.effects.items()}
        before = "The change of each sample's yield before the selection, in %."
        after = (
            f"The change of the yields with {self.cut}, of their S/√B, and of the AUC, in %. The "
            "classifiers and the cut stay as trained, and varied events are scored out of fold."
        )
        return [
            TextTable(["Variation", *samples], _rows(yields), before),
            TextTable(["Variation", *FIGURES.values()], _rows(figures), after),
            *([self.significances.table()] if self.significances else []),
        ]

    def notes(self) -> list[str]:
        """Which inputs follow each variation, since a stored column may have been left behind."""
        notes = []
        for name, effect in self.effects.items():
            others = [it for it in self.inputs if it not in effect.changed]
            rest = f", and not {listing(others)}" if others else ""
            notes += [f"{name} changes {listing(effect.changed)}{rest}."] if effect.changed else []
        return notes

    def summary(self) -> list[str | TextTable]:
        return [*self.tables(), *self.notes()]

    def show(self, report: Report) -> None:
        report.section("Effect of the variations")
        report.add(*self.summary())


def _rows(shifts: dict[str, dict[str, Shift]]) -> list[list[str]]:
    return [
        [f"{name} {side}", *(_in_percent(it) for it in changes)]
        for name, own in shifts.items()
        for side, *changes in zip(SIDES, *own.values(), strict=False)
    ]


def _in_percent(change: Estimate) -> str:
    # Sums in another order differ in their last digits, which is no change.
    value, error = (round(100 * it, 9) for it in (change.value, change.error))
    return with_error(value, error, signed=True) if value or error else "0"
