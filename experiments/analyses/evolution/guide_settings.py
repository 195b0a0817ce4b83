"""The settings that state what is known of a formula of the target, or of a discriminant."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from experiments.analyses.evolution.search_settings import IfUsed, comma_separated
from experiments.settings import Option, Settings, Signed

_OPEN_ENDS = ("", "any", "inf", "-inf", "+inf", float("inf"), float("-inf"))


def _ends(given: Any) -> Any:
    parts = comma_separated(given) if isinstance(given, str) else given
    if not isinstance(parts, list | tuple) or len(parts) != 2:
        raise ValueError(f"a range needs two ends, as in 0,1 or 0,inf, and not {given!r}")
    return [None if part in _OPEN_ENDS else part for part in parts]


def _starts(given: Any) -> Any:
    """Parameters may be listed, as `c` or `m=90 GeV`."""
    entries = [given] if isinstance(given, str) else given
    if not isinstance(entries, list) or not all(isinstance(it, str) for it in entries):
        return given
    parts = (entry.partition("=") for entry in entries)
    return {name.strip(): start.strip() or None for name, _, start in parts}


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

    template: Annotated[str | None, IfUsed, Signed] = None
    """The form of the formula, whose functions are found and whose parameters are fitted:
    'f(pt)*g(eta) + c'. A parameter a[run] has a value for each category of the column run."""
    free_parameters: Annotated[
        dict[str, str | float | None],
        BeforeValidator(_starts),
        IfUsed,
        Option("--parameter", type=list[str], several=True),
    ] = {}  # noqa: RUF012
    """The template's parameters, each with any value to start from: c 'm=90 GeV'."""
    template_units: Annotated[
        dict[str, str], IfUsed, Option("--template-unit", example="f=GeV")
    ] = {}  # noqa: RUF012
    """The unit of a function or parameter that the template leaves open: f=GeV."""
    per: Annotated[str | None, IfUsed] = None
    """Without a template: a column of categories, such as data sets, that share one formula but
    have constants of their own."""

    @property
    def grouping_columns(self) -> list[str]:
        """The columns whose categories have constants of their own."""
        if self.template is None and self.per is None:
            return []
        # Imported here so that `--help` need not wait for the engine.
        from dcsr.search.templates.reading import TemplateOptions

        return TemplateOptions(self.template, self.free_parameters, {}, self.per).category_columns

    def guides(self) -> dict[str, Any]:
        """Those that are used, as the estimators take them."""
        given = {name: getattr(self, name) for name in GuideSettings.model_fields}
        return {name: value for name, value in given.items() if value}
