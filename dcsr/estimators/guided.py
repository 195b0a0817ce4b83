"""What the regressor and the classifier may be told of the formula's form and values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import pandas as pd

from dcsr.estimators.base import SymbolicSearch
from dcsr.estimators.several import forget_fit
from dcsr.formulas.categories import Levels
from dcsr.formulas.formula import Formula
from dcsr.formulas.trees import Nodes, leaves_of
from dcsr.notebook import equation_html
from dcsr.objectives.base import BoundObjective
from dcsr.search.constraints.shape import Ends, ShapeOptions
from dcsr.search.problem import Problem
from dcsr.search.running import Outcome
from dcsr.search.templates.problem import TemplateProblem
from dcsr.search.templates.reading import TemplateOptions
from dcsr.search.tuning import Tuning
from dcsr.search.vocabulary import Vocabulary
from dcsr.tables.arrays import Table
from dcsr.tables.dimensions import Dimension


@dataclass(kw_only=True, eq=False, repr=False)
class GuidedSearch(SymbolicSearch):
    """The parameters that state what is known of the result.

    Parameters
    ----------
    monotonic : mapping
        "increasing" or "decreasing" for names or patterns of inputs. Only formulas that are proved
        to be so throughout the `ranges` are allowed.
    ranges : mapping
        Wider ranges than the events' own for some inputs, in their units: `{"pt": (0, None)}`.
    template : str
        The form of the formula, such as `"f(x)*g(y) + c"`. The search finds its functions, and fits
        its parameters. `a[run]` is a parameter with a value for each category of the column `run`.
        A classifier's template gives the logarithm of the likelihood ratio.
    free_parameters : sequence of str, or mapping
        The names of those parameters, with any values to start from: `{"m": "90 GeV", "c": None}`.
    template_units : mapping
        The units of functions and parameters that the template leaves open: `{"f": "GeV"}`.
    per : str
        Without a template: a column of categories, such as data sets, that share one formula.
        Up to three of its constants, or the `free_parameters`, have a value for each category.

    Attributes
    ----------
    estimators_, formulas_ : dict
        With several targets or more than two classes, the fitted estimator of each, and its
        formula. They take the place of `formula_`, `front_` and the other results of one search.
    functions_ : dict
        With a template, each of its functions as a `Formula`.
    parameters_ : DataFrame
        With a template or `per`, the value and unit of each parameter, in each category.
    ranges_ : dict
        Under limits on values, the range of each input and invariant in which they are proved.
    """

    monotonic: Mapping[str, str | int] | None = None
    ranges: Mapping[str, Ends] | None = None
    template: str | None = None
    free_parameters: Mapping[str, str | float | None] | Sequence[str] | str = ()
    template_units: Mapping[str, str] | None = None
    per: str | None = None

    def __getattr__(self, name: str) -> Any:
        advice = ""
        if name in ("formula_", "front_", "calibration_") and "estimators_" in vars(self):
            advice = (
                ", since it has a search for each target or class; see formulas_ and estimators_"
            )
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}{advice}")

    def _begin(self, X: Table, y: Any) -> tuple[pd.DataFrame, float]:
        if hasattr(self, "estimators_"):
            forget_fit(self)
        return super()._begin(X, y)

    def _findings_html(self) -> str:
        return (
            "".join(map(equation_html, getattr(self, "formulas_", {}).values()))
            or super()._findings_html()
        )

    def _check_parameters(self) -> None:
        super()._check_parameters()
        self._template()

    def _template(self) -> TemplateOptions:
        named = self.free_parameters or ()
        if not isinstance(named, Mapping):
            named = dict.fromkeys([named] if isinstance(named, str) else named)
        return TemplateOptions(self.template, named, self.template_units or {}, self.per)

    def _grouping_columns(self) -> list[str]:
        return self._template().category_columns

    def _problem(
        self,
        vocabulary: Vocabulary,
        objective: BoundObjective,
        target: Dimension | None,
        scales: bool = False,
    ) -> Problem:
        if not (options := self._template()):
            return super()._problem(vocabulary, objective, target, scales)
        settings = self.max_size, self.validation_fraction, self.tuning or Tuning(), scales
        return TemplateProblem(options, vocabulary, objective, target, *settings)

    def _shape(self) -> ShapeOptions:
        return ShapeOptions(self.monotonic or {}, self.ranges or {})

    def _keep(self, problem: Problem, outcome: Outcome, unit: str | None, **more: Any) -> None:
        super()._keep(problem, outcome, unit, **more)
        for name in ("ranges_", "functions_", "parameters_"):
            self.__dict__.pop(name, None)
        if isinstance(problem, TemplateProblem):
            bodies = problem.bodies(outcome.chosen.fitted)
            self.functions_ = {name: Formula.from_tree(it, name) for name, it in bodies.items()}
            self.parameters_ = _parameter_table(outcome.chosen.shown)
        if shape := problem.vocabulary.shape:
            formulas = self.front_["formula"]
            self.ranges_ = shape.ranges(
                {it for f in formulas for it in (*f.inputs, *f.definitions)}
            )


def _parameter_table(nodes: Nodes) -> pd.DataFrame:
    rows = [
        (leaf.name, flag and flag.category, value, str(leaf.ret) if leaf.ret.powers else "")
        for leaf in leaves_of(nodes)
        if isinstance(leaf, Levels)
        for flag, value in zip_longest(leaf.indicators, leaf.levels)
    ]
    return pd.DataFrame(rows, columns=["parameter", "category", "value", "unit"])
