"""The groups of options of `dcsr bdt`."""

import json
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from experiments.analyses.evolution.options import Ingredients, Search
from experiments.samples.reading import Flag, Several, Signed, assignments
from observables.base.names import choices
from stats.cuts.scanning import FOLDS, MIN_BACKGROUND

DEFAULT_GENERATIONS = 30


@Parameter(name="*", group="Samples")
@dataclass
class Samples:
    """The events and their columns.

    Parameters
    ----------
    signal
        Signal files or globs. FILE:TREE or 'FILE:label == 1' takes a part of a file.
    background
        Background files or globs, each its own sample. NAME=FILE names one, or adds to it.
    variable
        Inputs: columns, patterns, expressions or catalogue names. By default every numeric
        column that has no other role, and is no likely leak.
    exclude
        Names or patterns to leave out of the inputs.
    scale
        A factor on one sample's weights: ttbar=1.5.
    cross_section
        A sample's cross section before any skim or cut, to which its weights are scaled:
        'ttbar=831 pb'. LHE and HepMC files state their own.
    luminosity
        In fb⁻¹. It turns cross sections into expected events.
    group
        The column whose equal values share a fold. By default the event number, if there is one.
    add
        A `dcsr evolve` run: measure what its formula adds to the inputs.
    mass
        A variable in which to find the best window. It becomes the reference cut, the report
        shows how the selection sculpts it, and --learn gains nothing by rebuilding it.
    reference
        A cut to quote SIC relative to: '90 GeV < m_bb < 124 GeV'.
    """

    signal: Annotated[list[str], Several]
    background: Annotated[list[str], Several]
    variable: Annotated[list[str], Several] = field(default_factory=list)
    exclude: Annotated[list[str], Several] = field(default_factory=list)
    scale: list[str] = field(default_factory=list)
    cross_section: list[str] = field(default_factory=list)
    luminosity: float | None = None
    group: str | None = None
    add: Annotated[list[Path], Several] = field(default_factory=list)
    mass: str | None = None
    reference: Annotated[str | None, Signed] = None


@Parameter(name="*", group="Training")
@dataclass
class Training:
    """The classifier and how it is judged.

    Parameters
    ----------
    classifier
        bdt, fisher, likelihood, or a scikit-learn class such as RandomForestClassifier.
    preset
        The BDT's settings: default, search, vh, vh-final, vbf or vbf-800.
    param
        A setting of the classifier: trees=500, depth=3, learning_rate=0.1, bins=64, min_leaf=50.
    folds
        The number of cross-validation folds.
    min_background
        Maxima ignore cuts that leave fewer effective background events.
    background_uncertainty
        The background's relative uncertainty, such as 0.1, for the expected significance.
    seed
        The seed of the folds and of the classifier.
    jobs
        The number of cores to use; −1 for all.
    """

    classifier: str = "bdt"
    preset: str = "default"
    param: list[str] = field(default_factory=list)
    folds: int = FOLDS
    min_background: float = MIN_BACKGROUND
    background_uncertainty: float | None = None
    seed: int = 0
    jobs: int = -1

    def __post_init__(self) -> None:
        for name in ("min_background", "background_uncertainty", "seed"):
            if not 0 <= (getattr(self, name) or 0) < 2**32:
                raise ValueError(f"--{name.replace('_', '-')} must be from 0 to 2³² − 1")
        if self.folds < 2 or self.jobs == 0:
            raise ValueError("--folds must be at least 2, and --jobs not 0")
        if self.classifier != "bdt" and self.preset != "default":
            raise ValueError(f"--preset sets up the BDT, not {self.classifier}; use --param")

    @property
    def common(self) -> dict[str, Any]:
        """The keywords that the methods of `stats` share."""
        return {"min_background": self.min_background, "seed": self.seed, "jobs": self.jobs}

    def model(self) -> Any:
        # Imported here so that `--help` need not wait for scikit-learn.
        from sklearn.utils import all_estimators

        from stats import BinnedLikelihood, BoostedTrees, Fisher

        given = assignments("--param", self.param, "trees=500")
        settings = {name: _literal(text) for name, text in given.items()}
        if self.classifier == "bdt":
            return BoostedTrees.preset(self.preset, **settings)
        classes = {"fisher": Fisher, "likelihood": BinnedLikelihood}
        if self.classifier not in classes:
            classes |= dict(all_estimators("classifier"))
        if self.classifier not in classes:
            known = choices(self.classifier, ["bdt", *classes])
            raise ValueError(f"no classifier {self.classifier!r}; choose from {known}")
        try:
            return classes[self.classifier](**settings)
        except TypeError as error:
            raise ValueError(f"cannot set up the classifier: {error}") from error


def _literal(text: str) -> Any:
    """A number, list, true, false or null as JSON spells it; anything else is a word."""
    try:
        return json.loads(text)
    except ValueError:
        return text


@Parameter(name="*", group="Choosing variables")
@dataclass
class Choosing:
    """The ranking and the variable search.

    Parameters
    ----------
    rank_only
        Rank the variables and train no selection.
    pairs
        Train every pair of this many best variables. A search does so for ten.
    search
        Choose this many variables, and train the selection on them.
    always
        Variables that every set holds besides.
    search_preset
        The BDT settings that the search trains with.
    beam
        The number of sets kept at each stage.
    shortlist
        The number of promising variables tried with each set.
    exhaustive
        Try every variable with each set.
    resume
        Go on from the search's checkpoint in --out, if there is one.
    """

    rank_only: Annotated[bool, Flag] = False
    pairs: int | None = None
    search: int | None = None
    always: Annotated[list[str], Several] = field(default_factory=list)
    search_preset: str = "search"
    beam: int = 3
    shortlist: int = 8
    exhaustive: Annotated[bool, Flag] = False
    resume: Annotated[bool, Flag] = False

    def __post_init__(self) -> None:
        if self.search is None and (self.always or self.exhaustive or self.resume):
            raise ValueError("--always, --exhaustive and --resume need --search N")


@Parameter(name="*", group="Learning variables")
@dataclass
class Learning:
    """Formulas that are evolved inside each training fold.

    Parameters
    ----------
    learn
        Evolve this many formulas, each the one that adds most to the BDT so far.
    learn_from
        What formulas are built from, given as for --variable. By default the same.
    time
        Seconds for all the searches together.
    generations
        Generations for each formula. 30, unless --time is given. With --seed it fixes the result.
    vector
        An object's components, which its invariants replace: l1=px1,py1,pz1,E1 or met=mx,my.
    raw
        Do not recognise vectors by their columns' names.
    constant
        A named quantity that formulas may use: 'm_Z=91.2 GeV'.
    block
        A named formula that the search uses as one leaf: 'ht=l1_pt + l2_pt'.
    symmetric
        Two objects whose exchange must change no formula: l1,l2.
    forbid
        Inputs or invariants that no formula may contain in any spelling: m_l1l2 'dot_*'.
    decorrelate
        A variable that formulas must be flat in and gain nothing from. By default --mass.
    allow_sculpting
        Let formulas gain by rebuilding --mass.
    operators
        The operator set, such as '+ - * / sqrt'. By default all, as in `dcsr evolve`.
    max_size
        The most nodes in a formula.
    """

    learn: int | None = None
    learn_from: Annotated[list[str], Several] = field(default_factory=list)
    time: float | None = None
    generations: int | None = None
    vector: list[str] = field(default_factory=list)
    raw: Annotated[bool, Flag] = False
    constant: list[str] = field(default_factory=list)
    block: list[str] = field(default_factory=list)
    symmetric: list[str] = field(default_factory=list)
    forbid: Annotated[list[str], Several] = field(default_factory=list)
    decorrelate: str | None = None
    allow_sculpting: Annotated[bool, Flag] = False
    operators: Annotated[str | None, Signed] = None
    max_size: int = 20

    def __post_init__(self) -> None:
        if self.learn is None:
            for option in fields(self):
                if getattr(self, option.name) not in (option.default, []):
                    raise ValueError(f"--{option.name.replace('_', '-')} needs --learn N")
        elif self.learn < 1:
            raise ValueError(f"--learn takes a number of formulas of at least 1, not {self.learn}")
        elif self.decorrelate and self.allow_sculpting:
            raise ValueError("--decorrelate and --allow-sculpting contradict each other; drop one")
        elif self.time is None and self.generations is None:
            self.generations = DEFAULT_GENERATIONS

    @property
    def ingredients(self) -> Ingredients:
        return Ingredients(
            vector=self.vector,
            constant=self.constant,
            block=self.block,
            symmetric=self.symmetric,
            forbid=self.forbid,
        )

    def parameters(self, training: Training, mass: str | None = None) -> dict[str, Any]:
        """As `SymbolicFeatures` takes them, for one fit a fold and one on all events."""
        assert self.learn is not None
        shape = {name: getattr(self, name) for name in ("generations", "operators", "max_size")}
        search = Search(self.time, **shape, seed=training.seed, jobs=training.jobs)
        each = self.time and self.time / (self.learn * (training.folds + 1))
        own: dict[str, Any] = {"n_formulas": self.learn, "max_time": each}
        own |= {"decorrelate": None if self.allow_sculpting else self.decorrelate or mass}
        return self.ingredients.parameters() | search.parameters() | own


@Parameter(name="*", group="Two steps")
@dataclass
class Steps:
    """The two-step BDT.

    Parameters
    ----------
    look_alike
        Files of the process that the second step rejects, such as ggF beside a VBF signal.
    signal_yield
        The signal to keep, in the units of the weights.
    second_variable
        Inputs of the second step. By default those of the first.
    first_cut
        Cuts on the first score to try, instead of the automatic scan.
    """

    look_alike: Annotated[list[str], Several] = field(default_factory=list)
    signal_yield: float | None = None
    second_variable: Annotated[list[str], Several] = field(default_factory=list)
    first_cut: Annotated[list[float], Several] = field(default_factory=list)

    def __post_init__(self) -> None:
        has_yield = self.signal_yield is not None
        wanted = self.look_alike or self.second_variable or self.first_cut or has_yield
        if wanted and not (self.look_alike and has_yield):
            raise ValueError("the two-step BDT needs both --look-alike FILE and --signal-yield N")
