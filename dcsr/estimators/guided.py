"""What the regressor and the classifier may be told of the formula's form and values."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from dcsr.estimators.base import SymbolicSearch
from dcsr.search.constraints.shape import Ends, ShapeOptions
from dcsr.search.problem import Problem
from dcsr.search.running import Outcome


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

    Attributes
    ----------
    ranges_ : dict
        Under limits on values, the range of each input and invariant in which they are proved.
    """

    monotonic: Mapping[str, str | int] | None = None
    ranges: Mapping[str, Ends] | None = None

    def _shape(self) -> ShapeOptions:
        return ShapeOptions(self.monotonic or {}, self.ranges or {})

    def _keep(self, problem: Problem, outcome: Outcome, unit: str | None, **more: Any) -> None:
        super()._keep(problem, outcome, unit, **more)
        vars(self).pop("ranges_", None)
        if shape := problem.vocabulary.shape:
            formulas = self.front_["formula"]
            self.ranges_ = shape.ranges(
                {it for f in formulas for it in (*f.inputs, *f.definitions)}
            )
