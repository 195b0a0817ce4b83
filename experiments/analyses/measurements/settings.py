"""The settings of a fit to measurements."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from experiments.settings import Many, Option, Settings, Several, Signed


class MeasurementSource(Settings):
    """The arguments of `observables.read_measurements`."""

    help_group = "The measurements"

    target: str | None = None
    """The column of values. In a HEPData table with several, its name or its number from 1."""
    variables: Annotated[Many[str], Option("--variable", several=True)] = []  # noqa: RUF012
    """A table's columns that the values depend on, with m=low,high for bins. For a histogram or a
    HEPData table, the names to give its variables."""
    errors: Annotated[Many[str], Option("--error", several=True)] = []  # noqa: RUF012
    """A table's column of errors, or two for down and up; without any, the values are counts. For
    a HEPData table, the labels of the errors to add; by default all."""
    correlated: Annotated[Many[str], Several] = []  # noqa: RUF012
    """The labels of a HEPData table's errors that move all values together."""
    covariance: Path | None = None
    """A file with the covariance matrix, as a HEPData table or as rows of numbers."""
    correlation: Path | None = None
    """The same with the correlations of the errors."""
    contents: Literal["counts", "totals", "averages"] | None = None
    """What a bin holds: Poisson counts, other totals, or averages such as a differential cross
    section. It is needed where the file does not say."""
    units: Annotated[dict[str, str], Option("--unit", example="m=GeV")] = {}  # noqa: RUF012
    """A variable's unit, if the file does not state it: m=GeV."""
    target_unit: str | None = None
    """The unit of the values, if the file does not state it."""


class MeasurementFitSettings(Settings):
    help_group = "The fit"

    range: Annotated[tuple[float, float] | None, Signed] = None
    """Fit only between these two values of the first variable."""
    blind: Annotated[tuple[float, float] | None, Signed] = None
    """Leave out what lies between these two, such as a signal region."""
    formula: Annotated[str | None, Signed] = None
    """Fit the constants of this formula, instead of searching for one."""
    constants: Annotated[dict[str, str], Option("--constant", example="tau=2 ps")] = {}  # noqa: RUF012
    """A constant of that formula, with its starting value: 'tau=2 ps'."""
    time: PositiveFloat | None = None
    """Seconds to search for."""
    generations: PositiveInt | None = None
    """The length of each of the three searches; 10 by default. With --seed it fixes the result."""
    operators: Annotated[str | None, Signed] = None
    """The operator set. By default + - * / sqrt square exp log tanh."""
    max_size: int = Field(default=30, ge=1, le=200)
    """The most nodes in a search's trees."""
