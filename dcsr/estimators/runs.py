"""What independent runs of one search have found."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from dcsr.formulas.formula import Formula
from dcsr.notebook import FormulaTable, equation_html
from dcsr.tables.arrays import Floats

# In shares of a formula's spread: what rewriting it changes, and what other roundings do.
_REWRITTEN, _REROUNDED = 1e-6, 1e-2
# A run this close to the best on validation events is as good.
_TOLERANCE = 0.003
_QUANTILES = {"best": 0, "low": 0.16, "median": 0.5, "high": 0.84, "worst": 1}


@dataclass(frozen=True, repr=False)
class Runs:
    """All runs train and choose on the same events, so their losses can be compared.

    Two formulas count as one if their values agree, or if they have one size and agree to 1% of
    their spread, as when a constant is rounded otherwise. A discriminant's scale does not count.

    Attributes
    ----------
    models : list
        The fitted estimators. Each one's `repetition` is the number of its run.
    settings : dict
        The point of the grid.
    interrupted : bool
        Whether Ctrl-C left some runs undone.
    """

    models: list[Any]
    settings: dict[str, Any]
    interrupted: bool
    # A few events, on which formulas are compared.
    _probe: pd.DataFrame

    def __repr__(self) -> str:
        return f"<{len(self.models)} runs with {self.settings}, the best: {self.best.formula_}>"

    def _repr_html_(self) -> str:
        heading = f"<p>The best of {len(self.models)} runs, and how often each was chosen:</p>"
        return heading + equation_html(self.best.formula_) + self.frequencies._repr_html_()

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row a run, with the formula that it chose."""
        rows = []
        for model in self.models:
            (chosen,) = model.front_[model.front_["chosen"]].to_dict("records")
            effort = model.history_.iloc[-1]
            spent = {"seconds": effort["seconds"], "candidates": int(effort["candidates"])}
            rows.append(
                {"run": model.repetition, "generations": model.generations_, **spent, **chosen}
            )
        return FormulaTable(rows).drop(columns="chosen")

    @cached_property
    def best(self) -> Any:
        """The run with the smallest formula that is as good as any on the validation events."""
        return best_of([self])[1]

    @cached_property
    def front(self) -> pd.DataFrame:
        """The formulas of all runs' fronts that nothing as small beats on the training events.

        `run` found the formula, and `runs` have it on their fronts.
        """
        every = pd.concat(model.front_.assign(run=model.repetition) for model in self.models)
        size = "cost" if "cost" in every else "size"
        every = every.sort_values([size, "loss"], kind="stable").drop(columns="chosen")
        front = every[every["loss"] < every["loss"].cummin().shift(fill_value=np.inf)]
        # An exact fit is not bettered by a longer spelling that rounds more luckily.
        front = front.iloc[[group[0] for group in self._groups(list(front["formula"]))]]
        return front.assign(runs=[*map(self.count, front["formula"])]).reset_index(drop=True)

    @cached_property
    def frequencies(self) -> pd.DataFrame:
        """Each formula that a run chose, the commonest first, with how many `runs` chose it."""
        table = self.table.sort_values(["size", "validation_loss"], kind="stable")
        groups = self._groups(list(table["formula"]))
        found = table.iloc[[group[0] for group in groups]]
        found = found.drop(columns=["generations", "seconds", "candidates"])
        found.insert(0, "runs", [*map(len, groups)])
        found.insert(1, "share", found["runs"] / len(table))
        order = found.sort_values(["runs", "validation_loss"], ascending=[False, True])
        return order.reset_index(drop=True)

    @cached_property
    def losses(self) -> pd.DataFrame:
        """The best training loss, with a row for each generation and a column for each run.

        A run that has ended keeps its last loss.
        """
        by_run = {
            model.repetition: model.history_.set_index("generation")["best_loss"]
            for model in self.models
        }
        return pd.DataFrame(by_run).sort_index().ffill()

    @cached_property
    def convergence(self) -> pd.DataFrame:
        """The runs' best training loss by generation: its extremes, median and central 68%."""
        losses = self.losses
        levels = np.quantile(losses, list(_QUANTILES.values()), axis=1, method="nearest")
        return pd.DataFrame(
            {"generation": losses.index, **dict(zip(_QUANTILES, levels, strict=True))}
        )

    def count(self, formula: Formula) -> int:
        """How many runs have this formula on their front."""
        values = self._values(formula)
        return sum(_are_alike(values, formula.size, *front).any() for front in self._fronts)

    @cached_property
    def _fronts(self) -> list[tuple[Floats, Any]]:
        fronts = (model.front_ for model in self.models)
        return [
            (np.array([*map(self._values, each["formula"])]), each["size"].to_numpy())
            for each in fronts
        ]

    def _values(self, formula: Formula) -> Floats:
        values = formula(self._probe)
        values = np.where(np.isfinite(values), values, 0)
        if is_classifier(self.models[0]):
            values = (values - np.median(values)) / (_spread(values) or 1)
        return values

    def _groups(self, formulas: list[Formula]) -> list[list[int]]:
        """The places of the formulas that are one with the first of each group."""
        values = np.array([*map(self._values, formulas)])
        sizes = np.array([formula.size for formula in formulas])
        groups, rest = [], np.arange(len(formulas))
        while len(rest):
            is_alike = _are_alike(values[rest[0]], sizes[rest[0]], values[rest], sizes[rest])
            groups.append(rest[is_alike].tolist())
            rest = rest[~is_alike]
        return groups


def best_of(rivals: list[Runs]) -> tuple[Runs, Any]:
    """The best run of several settings that have one loss and the same validation events."""
    owners = [(runs, model) for runs in rivals for model in runs.models]
    table = pd.concat([runs.table for runs in rivals], ignore_index=True)
    first = rivals[0].models[0]
    if is_classifier(first):
        score = table.get("sculpting", 0) - table[f"validation_{first._metric}"]
    else:
        score = table["validation_loss"]
    table["score"] = score = score.fillna(np.inf)
    leader = table["formula"][score.idxmin()]
    values = np.array([*map(rivals[0]._values, table["formula"])])
    is_as_good = (score <= score.min() + _TOLERANCE * abs(score.min())) | _are_alike(
        rivals[0]._values(leader), -1, values, table["size"].to_numpy()
    )
    return owners[table[is_as_good].sort_values(["size", "score"]).index[0]]


def _spread(values: Floats) -> float:
    return float(np.mean(abs(values - np.median(values))))


def _are_alike(values: Floats, size: int, others: Floats, sizes: Any) -> Any:
    gaps = np.mean(abs(others - values), axis=1)
    spread = _spread(values) or abs(values[0])
    return gaps <= np.where(sizes == size, _REROUNDED, _REWRITTEN) * spread
