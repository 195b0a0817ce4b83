"""The settings that state what is known of a formula of the target, or of a discriminant."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from experiments.analyses.evolution.search_settings import IfUsed, comma_separated
from experiments.settings import Option, Settings

_OPEN_ENDS = ("", "any", "inf", "-inf", "+inf", float("inf"), float("-inf"))


def _ends(given: Any) -> Any:
    parts = comma_separated(given) if isinstance(given, str) else given
    if not isinstance(parts, list | tuple) or len(parts) != 2:
        raise ValueError(f"a range needs two ends, as in 0,1 or 0,inf, and not {given!r}")
    return [None if part in _OPEN_ENDS else part for part in parts]


_Ends = Annotated[tuple[float | None, float | None], BeforeValidator(_ends)]


class GuideSettings(Settings):
    help_group = "What is known of the result"

    monotonic: Annotated[
        dict[str, Literal["increasing", "decreasing"]], IfUsed, Option(example="pt=increasing")
    ] = {}  # noqa: RUF012
    """Allow only formulas that are proved to rise or to fall with an input: pt=increasing."""
    positive: Annotated[bool, IfUsed] = False
    """Allow only formulas that are proved to be above 0."""
    bounds: Annotated[_Ends | None, IfUsed, Option(type=str, signed=True)] = None
    """Allow only formulas that are proved to lie between two values: 0,1 or 0,inf."""
    ranges: Annotated[dict[str, _Ends], IfUsed, Option("--range", example="pt=0,5000")] = {}  # noqa: RUF012
    """Where those proofs must hold, beyond an input's range in the search's events: pt=0,5000."""

    def guides(self) -> dict[str, Any]:
        """Those that are used, as the estimators take them."""
        given = {name: getattr(self, name) for name in GuideSettings.model_fields}
        return {name: value for name, value in given.items() if value}
