"""The settings of a search for formulas, which every command and stage that runs one shares."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PositiveFloat, PositiveInt

from experiments.settings import Many, Option, Settings, Several, Signed

_Parity = Literal["even", "odd"]


def comma_separated(text: str) -> tuple[str, ...]:
    return tuple(part.strip() for part in text.split(","))


def _known_operators(names: str | None) -> str | None:
    # Imported here so that `--help` need not wait for the engine.
    from dcsr.tables.operators import operator_set

    operator_set(names)
    return names


def _components(typed: dict[str, str]) -> dict[str, tuple[str, ...]]:
    return {name: comma_separated(columns) for name, columns in typed.items()}


def _two_or_more(group: tuple[str, ...]) -> tuple[str, ...]:
    if len(group) < 2:
        raise ValueError("an exchange needs two objects or more")
    return group


_Group = Annotated[tuple[str, ...], AfterValidator(_two_or_more)]


def _groups(typed: list[str]) -> list[tuple[str, ...]]:
    for text in (it for it in typed if len(comma_separated(it)) < 2):
        raise ValueError(f"cannot read --symmetric {text!r}; write it like --symmetric l1,l2")
    return [comma_separated(group) for group in typed]


def _lists(given: Any) -> Any:
    """A study may name lists as a command does, with `Jet=pt,eta` for some of the fields."""
    entries = [given] if isinstance(given, str) else given
    if not isinstance(entries, list) or not all(isinstance(it, str) for it in entries):
        return given
    # The comparison in a selection of objects is no choice of fields.
    parts = [(it, "", "") if "[" in it else it.partition("=") for it in entries]
    return {name.strip(): list(filter(None, comma_separated(it))) for name, _, it in parts}


def _nesting(typed: dict[str, str]) -> dict[str, dict[str, str]]:
    """`sin=cos:0,exp:1` limits cos and exp within sin."""
    limits = {
        outer: [it.partition(":") for it in comma_separated(own)] for outer, own in typed.items()
    }
    if any(not colon for own in limits.values() for _, colon, _ in own):
        raise ValueError("cannot read --nesting; write it like --nesting sin=sin:0,exp:1")
    return {outer: {inner: most for inner, _, most in own} for outer, own in limits.items()}


def _sizes(given: Any) -> Any:
    """One size for every argument, or one for each, of which some may be "any"."""
    parts = comma_separated(given) if isinstance(given, str) and "," in given else given
    if not isinstance(parts, list | tuple):
        return parts
    return [None if part == "any" else part for part in parts]


_Sizes = Annotated[int | list[int | None], BeforeValidator(_sizes)]
# A setting that is not used stays out of a stage's identity, so that older caches remain valid.
IfUsed = Field(exclude_if=lambda it: not it)


class SearchSettings(Settings):
    """The budget of a search, and what its formulas are built from."""

    help_group = "The search"
    # The estimators' parameters that apply if neither `time` nor `generations` is given.
    default_budget: ClassVar[dict[str, float]] = {}

    time: PositiveFloat | None = None
    """Seconds to search for."""
    generations: PositiveInt | None = None
    """Stop after this many. With --seed it fixes the result."""
    operators: Annotated[str | None, AfterValidator(_known_operators), Signed] = None
    """The operator set, such as '+ - * / sqrt'. By default all of
    + - * / sqrt square abs min max sin cos exp log cosh tanh asin acos atan."""
    max_size: int | None = Field(default=None, ge=1, le=200)
    """The most nodes in a formula. By default 40, but 200 for a regression's plain sum of terms
    that predicts clearly better."""
    costs: Annotated[dict[str, int], IfUsed, Option("--cost", example="sin=3", signed=True)] = {}  # noqa: RUF012
    """What an operator, a constant or an input counts as, in place of 1: sin=3 or constant=2."""
    nesting: Annotated[
        dict[str, dict[str, int]],
        IfUsed,
        Option(example="sin=sin:0,exp:1", read=_nesting, signed=True),
    ] = {}  # noqa: RUF012
    """How often operators may be nested within another: sin=sin:0,exp:1."""
    argument_sizes: Annotated[
        dict[str, _Sizes], IfUsed, Option("--argument-size", example="exp=5", signed=True)
    ] = {}  # noqa: RUF012
    """The largest size of an operator's arguments, or of each: exp=5 or /=any,3."""
    max_depth: Annotated[PositiveInt | None, IfUsed] = None
    """The most nodes on a path from a formula's outermost operator to an input or a constant."""
    population_size: int = Field(default=256, ge=4, le=100_000)
    """The number of trees kept."""
    islands: int | None = Field(default=None, ge=1, le=1000)
    """The number of populations that they are divided into. By default four, and with a time of
    10 s or more, one more of that size for each further core, up to sixteen."""
    validation_fraction: float = Field(default=0.2, ge=0, le=0.9)
    """The share of the search's events that is kept from training, to choose the formula on."""
    over: Annotated[
        dict[str, Many[str]],
        BeforeValidator(_lists),
        Field(exclude_if=lambda it: not it),
        Option(type=list[str], several=True),
    ] = {}  # noqa: RUF012
    """Lists of objects that formulas may sum over: particle, or Jet=pt,eta,phi for some fields. By
    default the fields are those with a unit, less truth, indices and codes."""
    irc_safe: Annotated[bool, Field(exclude_if=lambda it: not it)] = False
    """Allow only infrared- and collinear-safe sums over those lists."""
    vectors: Annotated[
        bool,
        Option("--raw", opposite=True, help="Do not recognise vectors by their columns' names."),
    ] = True
    components: Annotated[
        dict[str, tuple[str, ...]],
        Option("--vector", example="l1=px1,py1,pz1,E1", read=_components),
    ] = {}  # noqa: RUF012
    """An object's components, which its invariants replace: l1=px1,py1,pz1,E1 or met=mx,my."""
    constants: Annotated[dict[str, str | float], Option("--constant", example="m_W=80.4 GeV")] = {}  # noqa: RUF012
    """A named quantity that formulas may use: 'm_W=80.4 GeV'."""
    blocks: Annotated[dict[str, str], Option("--block", example="ht=l1_pt + l2_pt")] = {}  # noqa: RUF012
    """A named formula that the search uses as one leaf: 'ht=l1_pt + l2_pt'."""
    symmetric: Annotated[list[_Group], Option(type=list[str], read=_groups)] = []  # noqa: RUF012
    """Objects whose exchange must change no formula: l1,l2 or j1,j2,j3."""
    parity: Annotated[_Parity | None, Field(exclude_if=lambda it: not it)] = None
    """Allow only formulas that are even, or odd, under the mirror φ → −φ."""
    input_parity: Annotated[
        dict[str, _Parity], Field(exclude_if=lambda it: not it), Option(example="dphi_jj=odd")
    ] = {}  # noqa: RUF012
    """The parity of inputs that take both signs and belong to no vector: dphi_jj=odd."""
    forbid: Annotated[Many[str], Several] = []  # noqa: RUF012
    """Inputs or invariants that no formula may contain in any spelling: m_l1l2 'dot_*'."""

    def parameters(self, seed: int, jobs: int) -> dict[str, Any]:
        """The settings as the estimators take them.

        The vectors are left to the caller, since they depend on the events' columns. They are
        `components` if any are given, and otherwise those that are recognised, if `vectors` is on.
        """
        names = SearchSettings.model_fields.keys() - {"time", "vectors", "components"}
        parameters = {name: getattr(self, name) for name in names}
        parameters |= {"max_time": self.time, "random_state": seed, "n_jobs": jobs}
        # The estimator finds the fields among its inputs.
        parameters["over"] = list(self.over) or None
        has_budget = self.time is not None or self.generations is not None
        return parameters if has_budget else parameters | self.default_budget
