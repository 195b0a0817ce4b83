"""What a run reports of the limits that its formula keeps to."""

from dataclasses import dataclass
from math import isfinite
from typing import Any

from experiments.report.page import Report


@dataclass(frozen=True)
class Guided:
    """`claims` hold within the `ranges`, of which an open end is None."""

    claims: list[str]
    ranges: dict[str, list[float | None]]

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
        return cls(claims, ranges)

    def results(self) -> dict[str, Any]:
        return {"ranges": self.ranges} if self.claims else {}

    def summary(self) -> list[str]:
        places = ", ".join(f"{name} from {_span(*ends)}" for name, ends in self.ranges.items())
        proved = f"The formula {' and '.join(self.claims)}"
        return [f"{proved}{f' for {places}' * bool(places)}."] * bool(self.claims)

    def show(self, report: Report) -> None:
        for line in self.summary():
            report.text(line)


def _span(low: float | None, high: float | None) -> str:
    return f"{'−∞' if low is None else f'{low:.6g}'} to {'∞' if high is None else f'{high:.6g}'}"
