"""What a run reports of its template, and of the limits that its formula keeps to."""

from dataclasses import dataclass
from math import isfinite
from typing import Any

from dcsr import Formula
from experiments.analyses.selection import sections
from experiments.report.page import Report


@dataclass(frozen=True)
class Guided:
    """`claims` hold within the `ranges`, of which an open end is None."""

    claims: list[str]
    ranges: dict[str, list[float | None]]
    functions: list[Formula]
    parameters: list[dict[str, Any]]

    @classmethod
    def of(cls, model: Any) -> "Guided":
        claims = [f"is {way} in {name}" for name, way in (model.monotonic or {}).items()]
        claims += ["is positive"] * getattr(model, "positive", False)
        if bounds := getattr(model, "bounds", None):
            claims.append(f"lies from {_span(*bounds)}")
        ranges = {
            name: [end if isfinite(end) else None for end in ends]
            for name, ends in getattr(model, "ranges_", {}).items()
        }
        functions = list(getattr(model, "functions_", {}).values())
        table = getattr(model, "parameters_", None)
        rows = (
            []
            if table is None
            else table.astype(object).where(table.notna(), None).to_dict("records")
        )
        return cls(claims, ranges, functions, rows)

    def results(self) -> dict[str, Any]:
        functions = {each.name: each.to_dict() for each in self.functions}
        found = {"ranges": self.ranges, "functions": functions, "parameters": self.parameters}
        return {name: each for name, each in found.items() if each}

    def summary(self) -> list[str]:
        return [*(f"  with {each.name} = {each}" for each in self.functions), *self._guarantee()]

    def _guarantee(self) -> list[str]:
        places = ", ".join(f"{name} from {_span(*ends)}" for name, ends in self.ranges.items())
        proved = f"The formula {' and '.join(self.claims)}"
        return [f"{proved}{f' for {places}' * bool(places)}."] * bool(self.claims)

    def show(self, report: Report) -> None:
        if self.functions:
            report.text(
                "These are the template's functions, in the arguments of their first calls."
            )
            sections.formulas(report, self.functions)
        if self.parameters:
            rows = [
                (it["parameter"], it["category"] or "", f"{it['value']:.8g}", it["unit"])
                for it in self.parameters
            ]
            report.table(("Parameter", "Category", "Value", "Unit"), rows, "The fitted parameters.")
        for line in self._guarantee():
            report.text(line)


def _span(low: float | None, high: float | None) -> str:
    return f"{'−∞' if low is None else f'{low:.6g}'} to {'∞' if high is None else f'{high:.6g}'}"
