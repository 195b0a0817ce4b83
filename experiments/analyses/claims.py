"""A paper's numbers and claims, set against the numbers of a study."""

import math
from collections.abc import Mapping
from typing import Literal, Self

from pydantic import NonNegativeFloat, model_validator

from experiments.settings import Settings, Some
from stats.base.estimates import Estimate

Verdict = Literal["not confirmed", "undecided", "confirmed"]
FROM_WORST: tuple[Verdict, ...] = ("not confirmed", "undecided", "confirmed")
# How many errors a number must lie from a bound to be on one side of it.
SIGMAS = 2
UNMEASURED = Estimate(math.nan, math.nan)


class Quantity(Settings):
    """A number, or its difference from or ratio to another with an independent error."""

    quantity: str = ""
    number: str
    minus: str | None = None
    over: str | None = None

    @model_validator(mode="after")
    def _one_operation(self) -> Self:
        if self.minus and self.over:
            raise ValueError("give minus or over, not both")
        return self

    @property
    def names(self) -> list[str]:
        return [name for name in (self.number, self.minus, self.over) if name]

    @property
    def label(self) -> str:
        return self.quantity or (" − " if self.minus else " ÷ ").join(self.names)

    def measured(self, numbers: Mapping[str, Estimate]) -> Estimate:
        first, *others = (numbers.get(name, UNMEASURED) for name in self.names)
        if not others:
            return first
        second = others[0]
        if self.minus:
            return Estimate(first.value - second.value, math.hypot(first.error, second.error))
        if second.value == 0:
            return UNMEASURED
        ratio = first.value / second.value
        return Estimate(ratio, math.hypot(first.error, ratio * second.error) / abs(second.value))


class Comparison(Quantity):
    """A published number, and why ours may differ."""

    paper: float
    paper_error: NonNegativeFloat = 0
    why: str = ""


class Condition(Quantity):
    at_least: float | None = None
    at_most: float | None = None

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        if self.at_least is None and self.at_most is None:
            raise ValueError("give at_least, at_most or both")
        if self.at_least is not None and self.at_most is not None and self.at_least > self.at_most:
            raise ValueError("at_least is above at_most")
        return self

    @property
    def requirement(self) -> str:
        if self.at_most is None:
            return f"≥ {self.at_least:g}"
        if self.at_least is None:
            return f"≤ {self.at_most:g}"
        return f"{self.at_least:g} to {self.at_most:g}"

    def verdict(self, numbers: Mapping[str, Estimate]) -> Verdict:
        """Undecided near a bound, and where the number or its error could not be measured."""
        ours = self.measured(numbers)
        margins = [] if self.at_least is None else [ours.value - self.at_least]
        margins += [] if self.at_most is None else [self.at_most - ours.value]
        if min(margins) >= SIGMAS * ours.error and math.isfinite(ours.error):
            return "confirmed"
        return "not confirmed" if min(margins) < -SIGMAS * ours.error else "undecided"


class Claim(Settings):
    """A statement that holds if all its tests do."""

    claim: str
    tests: Some[Condition]
    why: str = ""

    def verdict(self, numbers: Mapping[str, Estimate]) -> Verdict:
        return min((test.verdict(numbers) for test in self.tests), key=FROM_WORST.index)
