"""The settings of the evolve analysis: the flags of `dcsr evolve` and the keys of its stages."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from dcsr.tables.wording import Argument
from experiments.analyses.evolution.coupling_settings import CouplingSettings
from experiments.analyses.evolution.guide_settings import GuideSettings
from experiments.analyses.evolution.search_settings import SearchSettings
from experiments.samples.options import Varying
from experiments.settings import (
    FlagOnly,
    KeyOnly,
    Many,
    Option,
    SampleName,
    Settings,
    Several,
    Signed,
    Variable,
)

Loss = Literal["squared", "absolute", "relative", "relative_rms", "resolution", "significance"]


class LossSettings(Settings):
    help_group = "What to learn"

    loss: Loss = "squared"
    """How to judge a formula of the target. A discriminant takes only significance, which is that
    of a binned fit, and which --vary implies."""
    expected_events: Annotated[PositiveFloat | None, Field(exclude_if=lambda it: not it)] = None
    """The number of signal events in the measurement. The resolution loss needs it to weigh the
    statistical error against the variations. For a significance, all weights are scaled to it.
    For an optimal observable, the report gives the error on the coupling from so many."""
    scales: Annotated[bool | None, Field(exclude_if=lambda it: it is None)] = None
    """Whether constants with a unit may be fitted, such as a lifetime. By default they are taken
    only if no formula without them comes near the target."""
    keep_outliers: Annotated[bool, Field(exclude_if=lambda it: not it)] = False
    """Under the squared loss, fit the target's gross outliers too. By default they are left out,
    with a note."""
    hypothesis: float | None = None
    """With the resolution loss: the one target value to be best around. With --reweighted: that
    value of the coupling."""
    window: PositiveFloat | None = None
    """With the resolution loss: how far from a value its neighbours reach."""
    given: Variable | None = None
    """With the resolution loss: a variable to which the formula should add most."""


class FitSettings(GuideSettings, SearchSettings, LossSettings):
    """What may differ between searches that are compared on the same events."""

    units: Annotated[
        bool,
        Option("--no-units", opposite=True, help="Ignore all units: ordinary symbolic regression."),
    ] = True
    start: Annotated[Many[str], Signed] = []  # noqa: RUF012
    """A formula to start from, as text or as a run folder."""


class InputSettings(Settings):
    help_group = "What to learn from"

    inputs: Annotated[Many[Variable], Option("--variable", several=True)] = []  # noqa: RUF012
    """Inputs: columns, patterns, expressions or catalogue names. By default those that --unit
    covers, or else those with a unit, less those that have another role."""
    exclude: Annotated[Many[str], Several] = []  # noqa: RUF012
    """Names or patterns to leave out of the inputs."""
    drop_missing: Literal["columns", "events", "training"] | None = None
    """Leave out the columns with missing values, or such events, or only such training events.
    By default missing values are an error."""


class ScoreSettings(Settings):
    help_group = "Scores on test events"

    test_fraction: float = Field(default=0.2, ge=0, le=0.95)
    """The share of events that the search never sees, on which the result is scored."""
    rivals: Annotated[Many[Variable], Option("--compare", several=True)] = []  # noqa: RUF012
    """Columns or catalogue variables to score beside the formula."""
    known: Variable | None = None
    """A variable that the search might rediscover. The report says whether the formula is a
    multiple of it."""
    networks: Annotated[int, Field(ge=0, le=100, exclude_if=lambda it: not it)] = 0
    """With the resolution loss: train so many small networks for a higher ceiling than that of
    boosted trees. Both then get the compared variables as inputs too."""
    sic_cut: Literal["one-sided", "window"] = "one-sided"
    """The kind of cut on a discriminant that its maximum SIC is given for."""
    min_background: NonNegativeFloat | None = None
    """The maximum SIC ignores cuts that leave fewer effective background events. By default 25."""


class RepeatSettings(Settings):
    help_group = "Many runs"

    runs: int = Field(default=1, ge=1, le=10_000)
    """The number of independent runs of each setting. Each gets the whole budget."""
    grid: Annotated[list[str], Several, FlagOnly] = []  # noqa: RUF012
    """Values to try in every combination: max-size=20,40. It can vary time, generations,
    operators, max-size, population-size, islands, loss, and units=on,off."""
    repetition: PositiveInt = 1
    """Make this one of an experiment's runs again, alone."""

    @property
    def is_experiment(self) -> bool:
        return self.runs != 1 or bool(self.grid)


class EvolveSettings(
    RepeatSettings, ScoreSettings, FitSettings, CouplingSettings, InputSettings, Varying
):
    """The formula is a regression of `target`, an optimal observable, or else a discriminant."""

    help_group = "What to learn"
    # Later stages of a study take their figures from the test events. So a study keeps all of
    # them, however few or many, and records every other event as trained on. Its results are
    # cached, so they must be complete and hold no times.
    in_study: ClassVar[bool] = True
    # Whether inputs without a unit are left out instead of refused, and vectors need no units.
    units_are_optional: ClassVar[bool] = False

    signal: Annotated[Many[SampleName], KeyOnly] = []  # noqa: RUF012
    background: Annotated[Many[SampleName], KeyOnly] = []  # noqa: RUF012
    target: str | None = None
    """The column that the formula should reproduce, or be sensitive to. Without it, the formula is
    a discriminant of --signal against --background."""
    other_targets: Annotated[list[str], KeyOnly, FlagOnly, Field(exclude=True)] = []  # noqa: RUF012
    metric: Literal["auc", "sic"] = "auc"
    """What a discriminant is chosen by."""
    fit_bins: Annotated[PositiveInt | None, Field(exclude_if=lambda it: not it)] = None
    """The bins of the fit whose significance a discriminant maximises; 10 by default. One bin is
    the count above the cut that keeps half of the signal."""
    decorrelate: Variable | None = None
    """A variable, such as a mass, in which cuts must leave the background's spectrum as it is."""

    @property
    def starting_runs(self) -> list[str]:
        """Those of `start` that are a run folder or a formula file. A study takes only text."""
        short = [text for text in self.start if len(text) < 255 and not self.in_study]
        return [text for text in short if text.endswith(".json") or Path(text).is_dir()]

    @property
    def is_discriminant(self) -> bool:
        return self.target is None and not self.learns_coupling

    @property
    def answers(self) -> list[str]:
        """The columns that say what to learn, which only the signal has."""
        return [self.target] if self.target else self.coupling_columns

    @property
    def wants_significance(self) -> bool:
        return self.is_discriminant and (self.loss == "significance" or bool(self.vary))

    def check_options(self) -> None:
        """Refuse an option that would have no effect beside the others."""
        is_regression, is_resolution = self.target is not None, self.loss == "resolution"
        target, resolution = Argument("target"), Argument("loss", "resolution")
        significance = Argument("loss", "significance")
        self.check_coupling(self.target, self.inputs)
        coupling = Argument("reweighted")
        if not self.is_discriminant and self.loss == "significance":
            raise ValueError(f"{significance} is for a discriminant, without {target}")
        purposes: list[tuple[object, str, Sequence[str]]] = [
            (
                is_regression,
                f"{target}",
                ["known", "scales", "keep_outliers", *["loss"] * (self.loss != "significance")],
            ),
            (
                is_regression,
                f"{target}",
                [it for it in ("positive", "bounds") if it in self.guides()],
            ),
            (not self.learns_coupling, f"{target} or a discriminant", [*self.guides()]),
            (
                is_resolution or self.wants_significance,
                f"{resolution} or {significance}",
                ["vary", *["expected_events"] * (not self.learns_coupling)],
            ),
            (self.wants_significance, f"{significance}", ["fit_bins"]),
            (not self.wants_significance, f"the log-loss, and not {significance}", ["metric"]),
            (is_resolution, f"{resolution}", ["window", "given", "networks"]),
            (is_resolution or bool(self.reweighted), f"{resolution} or {coupling}", ["hypothesis"]),
            (bool(self.reweighted), f"{coupling}", ["nominal"]),
            (
                self.is_discriminant,
                f"a discriminant, without {target}",
                ["metric", "decorrelate", "sic_cut", "min_background"],
            ),
            (is_resolution or not is_regression, f"a discriminant or {resolution}", ["background"]),
        ]
        for applies, purpose, names in purposes:
            for name in self.model_fields_set.intersection(() if applies else names):
                if getattr(self, name) not in (None, []):
                    raise ValueError(f"{Argument(name)} is for {purpose}")
        if is_resolution and self.vary and not self.expected_events:
            raise ValueError(
                f"{Argument('vary')} needs {Argument('expected_events')}, the number of signal "
                "events in the measurement, to weigh the statistical error against the variations"
            )
        if self.is_experiment and self.repetition != 1:
            raise ValueError(
                f"{Argument('repetition')} makes one run alone; drop {Argument('runs')}"
                + f" and {Argument('grid')}" * (not self.in_study)
            )
