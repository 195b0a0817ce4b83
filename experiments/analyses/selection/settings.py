"""The settings of the selection analyses: the keys of their stages, and the flags of `dcsr bdt`."""

import json
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from dcsr.tables.wording import Argument
from experiments.analyses.checks.settings import ComparedSamples, DataSettings
from experiments.analyses.evolution.search_settings import SearchSettings
from experiments.samples.options import Varying
from experiments.settings import (
    FlagOnly,
    KeyOnly,
    Many,
    Option,
    Settings,
    Several,
    Shown,
    Signed,
    StageName,
    Variable,
    unknown,
)
from observables.base.names import choices
from stats.cuts.scanning import FOLDS, MIN_BACKGROUND

_OWN_METHODS = "bdt", "fisher", "likelihood"


class SelectionSamples(ComparedSamples):
    """What `dcsr bdt` has in place of a study's samples, and of the stages' `inputs`."""

    signal: Annotated[list[str], Several]
    background: Annotated[list[str], Several]
    look_alike: Annotated[list[str], Option(several=True, group="Two steps")] = []  # noqa: RUF012
    """Files of the process that the second step rejects, such as ggF beside a VBF signal."""
    variable: Annotated[list[str], Several] = []  # noqa: RUF012
    """Inputs: columns, patterns, expressions or catalogue names. By default every numeric column
    that has no other role, and is no likely leak."""
    exclude: Annotated[list[str], Several] = []  # noqa: RUF012
    """Names or patterns to leave out of the inputs."""
    group: str | None = None
    """The column whose equal values share a fold. By default the event number, if there is one."""
    add: Annotated[list[Path], Several] = []  # noqa: RUF012
    """A `dcsr evolve` run: measure what its formula adds to the inputs."""


def _literals(typed: dict[str, str]) -> dict[str, Any]:
    """A number, list, true, false or null is read as JSON spells it. Anything else is a word."""
    values = {}
    for name, text in typed.items():
        try:
            values[name] = json.loads(text)
        except ValueError:
            values[name] = text
    return values


def _method_name(name: str) -> str:
    return name.lower() if name.lower() in _OWN_METHODS else name


class Classifier(Settings):
    """A BDT preset with any changes, or another method."""

    help_group = "Training"

    method: Annotated[str, AfterValidator(_method_name), Option("--classifier")] = "bdt"
    """bdt, fisher, likelihood, or a scikit-learn class such as RandomForestClassifier."""
    preset: Annotated[str, AfterValidator(str.lower)] = "default"
    """The BDT's settings: default, search, vh, vh-final, vbf or vbf-800."""
    param: Annotated[dict[str, Any], Option(example="trees=500", read=_literals)] = {}  # noqa: RUF012
    """A setting of the classifier: trees=500, depth=3, learning_rate=0.1, bins=64, min_leaf=50."""
    trees: Annotated[int | None, KeyOnly] = Field(default=None, ge=1, le=100_000)
    depth: Annotated[int | None, KeyOnly] = Field(default=None, ge=1, le=16)
    learning_rate: Annotated[PositiveFloat | None, KeyOnly] = None
    bins: Annotated[int | None, KeyOnly] = Field(default=None, ge=2, le=255)
    min_leaf: Annotated[int | None, KeyOnly] = Field(default=None, ge=1)

    @model_validator(mode="after")
    def _fits_method(self) -> Self:
        general = {"method", "param", *(["bins"] if self.method == "likelihood" else [])}
        for_trees = self.model_dump(exclude=general, exclude_defaults=True)
        if for_trees and self.method != "bdt":
            raise ValueError(
                f"{Argument(min(for_trees))} sets up a BDT, not the method {self.method!r}; "
                f"use {Argument('param')}"
            )
        self.model()
        return self

    def model(self) -> Any:
        """The scikit-learn classifier, unfitted."""
        # Imported here so that `--help` need not wait for scikit-learn.
        from sklearn.utils import all_estimators

        from stats import PRESETS, BinnedLikelihood, BoostedTrees, Fisher

        settings = self.model_dump(exclude={"method", "preset", "param"}, exclude_none=True)
        settings |= self.param
        if self.preset not in PRESETS:
            raise ValueError(unknown("preset", self.preset, PRESETS))
        if self.method == "bdt":
            return BoostedTrees.preset(self.preset, **settings)
        classes = {"fisher": Fisher, "likelihood": BinnedLikelihood}
        if self.method not in classes:
            classes |= dict(all_estimators("classifier"))
        if self.method not in classes:
            known = choices(self.method, ["bdt", *classes])
            raise ValueError(f"no classifier {self.method!r}; choose from {known}")
        try:
            return classes[self.method](**settings)
        except TypeError as error:
            raise ValueError(f"cannot set up the classifier: {error}") from error


def preset(name: str) -> Any:
    """A field's default classifier, which is built only when the settings are."""
    return Field(default={"preset": name}, validate_default=True)


class FormulaSearch(SearchSettings):
    """A search for formulas that separate signal from background."""

    default_budget: ClassVar[dict[str, float]] = {"generations": 30}

    generations: PositiveInt | None = None
    """Generations for each formula. 30, unless --time is given. With --seed it fixes the result."""
    max_size: int = Field(default=20, ge=1, le=200)


class Learner(FormulaSearch):
    """Formulas that are learned inside each fold, each the one that adds most to a classifier."""

    help_group = "Learning variables"

    formulas: Annotated[int, Option("--learn", default=None)] = Field(default=1, ge=1, le=100)
    """Evolve this many formulas, each the one that adds most to the BDT so far."""
    inputs: Annotated[Many[Variable], Option("--learn-from", several=True)] = []  # noqa: RUF012
    """What formulas are built from, given as for --variable. By default the same."""
    time: PositiveFloat | None = None
    """Seconds for all the searches together."""


class FlatLearner(Learner):
    """Formulas that gain nothing from a mass."""

    decorrelate: Variable | None = None
    """A variable that formulas must be flat in and gain nothing from. By default --mass."""
    allow_sculpting: bool = False
    """Let formulas gain by rebuilding --mass."""
    expected_events: Annotated[PositiveFloat | None, Field(exclude_if=lambda it: not it)] = None
    """With --vary, formulas maximise the significance of a binned fit. For that, all weights are
    scaled to this number of signal events. By default they are taken as they are."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.decorrelate and self.allow_sculpting:
            one, other = Argument("decorrelate"), Argument("allow_sculpting")
            raise ValueError(f"{one} and {other} contradict each other; drop one")
        return self


class CutSettings(Settings):
    """For every analysis that quotes maximum SIC."""

    help_group = "Training"

    min_background: NonNegativeFloat = MIN_BACKGROUND
    """Maxima ignore cuts that leave fewer effective background events."""


class FoldSettings(Settings):
    """For every analysis that scores events out of fold."""

    help_group = "Training"

    folds: int = Field(default=FOLDS, ge=2, le=1000)
    """The number of cross-validation folds."""


class RankingSettings(CutSettings):
    help_group = "Choosing variables"

    pairs: NonNegativeInt = 0
    """Train every pair of this many best variables. A search does so for ten."""
    classifier: Annotated[
        Classifier,
        BeforeValidator(lambda it: {"preset": it} if isinstance(it, str) else it),
        Option("--search-preset", type=str, default="search"),
    ] = preset("search")
    """The BDT settings that the search and the pairs train with."""
    confirm: Annotated[bool, Option(default=False)] = True
    """Measure the winners again: a ranking's on other events, and a search's out of fold."""


class VariableSearchSettings(RankingSettings):
    size: Annotated[PositiveInt, Option("--search", default=None)] = 10
    """Choose this many variables, and train the selection on them."""
    pairs: Annotated[NonNegativeInt, Option(default=10)] = 0
    always: Annotated[Many[Variable], Several] = []  # noqa: RUF012
    """Variables that every set holds besides."""
    beam: PositiveInt = 3
    """The number of sets kept at each stage."""
    shortlist: PositiveInt = 8
    """The number of promising variables tried with each set."""
    exhaustive: bool = False
    """Try every variable with each set."""
    resume: Annotated[Shown[bool], FlagOnly, Option(default=False)] = True
    """Go on from the search's checkpoint in --out, if there is one."""


class VariableSet(Settings):
    """`inputs`, after the variables that the stage `search` chose; of those the `first` few."""

    inputs: Many[Variable] = []  # noqa: RUF012
    search: StageName | None = None
    first: PositiveInt | None = None

    @model_validator(mode="after")
    def _not_empty(self) -> Self:
        if not (self.inputs or self.search):
            raise ValueError("give inputs, or as search the stage that chose them")
        return self


class Rival(VariableSet):
    """Another set of variables, which may have its own classifier.

    With `trained` off, its one variable is the score, as suits a learned discriminant.
    """

    classifier: Classifier | None = None
    trained: Annotated[bool, Field(exclude_if=bool)] = True


RivalOrNames = Annotated[
    Rival, BeforeValidator(lambda it: it if isinstance(it, dict) else {"inputs": it})
]


def _rivals(typed: dict[str, str]) -> dict[str, list[str]]:
    return {name: names.split() for name, names in typed.items()}


class BdtSettings(Varying, DataSettings, CutSettings, FoldSettings):
    classifier: Classifier = preset("default")
    rivals: Annotated[
        dict[str, RivalOrNames], Option("--rival", example="CDF=zh_cdf", read=_rivals)
    ] = {}  # noqa: RUF012
    """Another set of variables to train on the same folds, with spaces between: 'jets=j?_pt ht'."""
    mass: Variable | None = None
    """A variable in which to find the best window. It becomes the reference cut, the report shows
    how the selection sculpts it, and --learn gains nothing by rebuilding it."""
    reference: Annotated[Variable | None, Signed] = None
    """A cut to quote SIC relative to: '90 GeV < m_bb < 124 GeV'."""
    background_uncertainty: NonNegativeFloat | None = None
    """The background's relative uncertainty, such as 0.1, for the expected significance."""
    learn: FlatLearner | None = None

    @property
    def flat_in(self) -> str | None:
        """The variable in which the report shows the selection's flatness."""
        return (self.learn and self.learn.decorrelate) or self.mass


class TwoStepSettings(FoldSettings):
    help_group = "Two steps"

    signal_yield: Annotated[PositiveFloat, Option(default=None)]
    """The signal to keep, in the units of the weights."""
    second: Annotated[Many[Variable], Option("--second-variable", several=True)] = []  # noqa: RUF012
    """Inputs of the second step. By default those of the first."""
    first_cuts: Annotated[Many[float], Option("--first-cut", several=True)] = []  # noqa: RUF012
    """Cuts on the first score to try, instead of the automatic scan."""
