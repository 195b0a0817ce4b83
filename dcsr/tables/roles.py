"""The role of each column of a table: input, weight, label, event number and so on.

A role comes from the user, from what the file states, or from a name that the manual lists.
"""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple, get_args

from dcsr.tables.jagged import is_jagged

if TYPE_CHECKING:
    import pandas as pd

Kind = Literal[
    "input",
    "target",
    "label",
    "side column",
    "weight",
    "other weight",
    "event number",
    "truth",
    "counter",
    "metadata",
    "unused",
]
# Whether the user has left the weight to the table, given one, or asked for none.
Weighting = Literal["default", "given", "none"]

# The columns in which a loaded sample carries each row's identity. They have no role.
SOURCE, ENTRY, NUMBER, EVENT = IDENTITY_COLUMNS = ("@source", "@entry", "@number", "@event")
GENERATED_MASSES = ("m_h", "m_w")
GENERATOR_WEIGHTS = ("genWeight", "mcWeight", "EventWeight", "Event.Weight", "event_weight")

_WEIGHT = re.compile(r"(?i)weight(?!ed)|wgh?t|scalefactor")
# NanoAOD, ATLAS and the generators define these as factors beside the nominal weight.
_VARIATION = re.compile(
    r"(?i)(?:LHE)?(?:PS|PDF|Scale|Reweighting)Weights?|weight_variations|L1PreFiringWeight\w*"
    r"|LHEWeight_\w+|Generator_weight|TauSpinner_weight\w*|.*ScaleFactor.*"
)
# Factors near 1, which correct or vary a generator's weight.
_CORRECTION = re.compile(
    r"(?i:scale_?factor|prefir|btag|pileup|^pu_?w|(?:^|[_.])sf(?:$|_))|SF"
    r"|(?i:(?:PS|PDF|Scale|Reweighting)_?Weight)"
)
_OF_A_GENERATOR = re.compile(
    r"(?i)(?:gen|mc)_?weight|Event(?:Header)?\.Weight|Generator_weight|.*mcEventWeights?"
    r"|LHEWeight_originalXWGTUP"
)
_EVENT_NUMBER = re.compile(
    r"(?i)(?:.+\.)?(?:(?:event|evt)[_. ]?(?:number|num|no|nr|id|idx|index)?|__event__)"
)
_RUN_NUMBER = re.compile(
    r"(?i)(?:.+\.)?(?:run[_. ]?(?:number|num|no|nr|id)?|lumi|lbnumber|file_number"
    r"|lumi(?:nosity)?_?(?:block|section)(?:number|num)?|__(?:run|experiment|production)__)"
)
_OTHER_NUMBER = re.compile(
    r"(?i)(?:.+\.)?(?:(?:mc_?)?channel_?(?:number|num|id)|(?:mc_?event|rndrun|randomrun)_?number)"
    r"|entry(?:_?(?:number|num|id))?_*|subentry|index|row|id|dsid|unnamed: ?\d+"
    r"|__(?:index_level_\d+|n?candidates?)__|nCandidate|totCandidates|EventInSequence"
)
_LABEL = re.compile(r"(?i)labels?|target|class|is_?sig(?:nal)?|signal|truth|passed|process")
_METADATA = re.compile(
    r"(?i)xsec|xsection|cross_?section|kfac|filteff|num_?events|kaggleset"
    r"|sum_?(?:of_?)?(?:w|w2|(?:weight|wgh?t)\w*)|genEventSumw2?"
)
# `mt_true` and `MCT` are reconstructed, and `Gender` and `generation` are ordinary words.
_TRUTH = re.compile(
    r"(?:.+[_.])?(?:(?i:truth)\w*|[Gg]en[A-Z].*|(?i:gen(?:met|jet|part|ht|lep).*)|TRUE[A-Z]\w*"
    r"|(?i:gen|mc)(?:[_.].+)?)(?:\..+)?(?<!^mc)"
    r"|(?i:generator|lhe|true)[_.].+|(?:[Tt]rue|mc|LHE)[A-Z].*|MC(?:[a-z]{3}|[A-Z][a-z]).*"
    r"|(?i:(?!m_?t_true$).+_true)"
    # LHCb, Belle II and NanoAOD define these from the generator's record.
    r"|.+_(?:BKGCAT|isSignal|mc[A-Z]\w*|(?:parton|hadron)Flavour)|HTXS_\w+|Pileup_nTrueInt"
)
# `dcsr compute --vary` names its columns like this.
_VARIED_COPY = re.compile(r"(?P<nominal>.+)__[A-Za-z]\w*_(?:up|down|\d+)")
_CROSS_SECTION = re.compile(r"[afpnµum]b|\w*barn")
_COUNTER = re.compile(r"[nN]_?(?P<before>.+)|(?P<after>.+)_(?:n|size)")


class Role(NamedTuple):
    kind: Kind
    reason: str


Roles = dict[str, Role]

_NAMED_ROLES = (
    (_METADATA, Role("metadata", "describes the sample, by its name")),
    (_WEIGHT, Role("other weight", "named like a weight, and not applied")),
    (_LABEL, Role("label", "by its name")),
    (_TRUTH, Role("truth", "generator truth, by its name")),
)
_STATED_ROLES = {
    "counter": Role("counter", "counts the entries of a list"),
    "other weight": Role("other weight", "a part of the event weight"),
    "label": Role("label", "the file's own column for a label"),
    "event number": Role("event number", "the file's own column for an event number"),
}
NOT_A_NUMBER = Role("unused", "holds text or lists")
CATEGORIES = Role("input", "text, taken as categories")
GROUPING = Role("input", "its categories have constants of their own")
NOT_CHOSEN = Role("unused", "not among the chosen inputs")


class UnclearWeightError(ValueError):
    """Columns look like the event weight, and nothing says which one is."""

    def __init__(self, candidates: Sequence[str], option: str = "weight=") -> None:
        super().__init__(candidates, option)
        self.candidates, self.option = candidates, option

    def __str__(self) -> str:
        *others, last = map(repr, self.candidates[:10])
        doubt = f"{', '.join(others)} and {last} could each be" if others else f"{last} may be"
        return (
            f"{doubt} the event weight; give the weight with {self.option.strip('= ')}, "
            f"or pass {self.option}1 for none"
        )


def looks_like_weight(name: str) -> bool:
    return _WEIGHT.search(name) is not None


def is_generator_weight(name: str) -> bool:
    """Whether a format defines the column as the generator's weight, whose scale is arbitrary."""
    return _OF_A_GENERATOR.fullmatch(name) is not None


def is_correction(name: str) -> bool:
    return _CORRECTION.search(name) is not None


def is_identifier(name: str) -> bool:
    """Whether a column numbers events, runs, rows or data sets."""
    return any(it.fullmatch(name) for it in (_EVENT_NUMBER, _RUN_NUMBER, _OTHER_NUMBER))


@dataclass(frozen=True)
class Schema:
    """A table's column names, those that hold lists or text, and the roles that its file states."""

    names: Sequence[str]
    lists: Collection[str] = ()
    texts: Collection[str] = ()
    stated: Mapping[str, str] = field(default_factory=dict)
    units: Mapping[str, str | None] = field(default_factory=dict)

    @classmethod
    def of(cls, table: "pd.DataFrame") -> "Schema":
        """A table states roles in `attrs["roles"]`, as those from `observables.read` do."""
        types = {name: it for name, it in table.dtypes.items() if name not in IDENTITY_COLUMNS}
        others = [name for name, dtype in types.items() if dtype.kind not in "biuf"]
        lists = {name for name in others if is_jagged(table[name])}
        stated, units = (table.attrs.get(it, {}) for it in ("roles", "units"))
        return cls(list(types), lists, set(others) - lists, stated, units)

    def role(self, name: str) -> Role | None:
        """The role that keeps a column from being an input by default, if it has one."""
        if self.stated.get(name) in _STATED_ROLES:
            return _STATED_ROLES[self.stated[name]]
        if self.is_counter(name):
            return _STATED_ROLES["counter"]
        if is_identifier(name):
            return Role("event number", "by its name")
        if name in GENERATED_MASSES:
            return Role("truth", "the generated mass, by its name")
        if (copy := _VARIED_COPY.fullmatch(name)) and copy["nominal"] in self.names:
            return Role("unused", "a varied copy of another column, by its name")
        for pattern, role in _NAMED_ROLES:
            if (pattern.search if pattern is _WEIGHT else pattern.fullmatch)(name):
                return role
        return None

    def may_be_data(self, name: str) -> bool:
        """Whether a column is called `weight`, and nothing else says that it weighs events."""
        is_cross_section = _CROSS_SECTION.fullmatch(self.units.get(name) or "")
        return name.lower() == "weight" and name not in self.stated and not is_cross_section

    def is_counter(self, name: str) -> bool:
        """Whether a column is the length of a list, as `nJet` is beside the list `Jet_pt`."""
        if self.stated.get(name) == "counter":
            return True
        match = _COUNTER.fullmatch(name) if self.lists and name not in self.lists else None
        return match is not None and (match["before"] or match["after"]) in self._counted

    def weight(self, taken: Collection[str] = ()) -> str | None:
        """The column of event weights. `taken` are the columns that the user has another use for.

        Raises `UnclearWeightError` rather than use or ignore a column that only looks like one.
        """
        free = [name for name in self.names if name not in taken and self._may_weigh(name)]
        # EDM4hep defines the second; its other weights are those of links between objects.
        for name in ("weight", "EventHeader.weight"):
            if name in free:
                return name
        exact = [name for name in free if name.lower() == "weight"]
        if not exact:
            exact = [name for name in free if name.lower() in map(str.lower, GENERATOR_WEIGHTS)]
            # The manual says that corrections are not applied, so they are no rivals.
            free = [name for name in free if not (exact and is_correction(name))]
            if free != exact:
                raise UnclearWeightError([self.first_entry(name) for name in free])
        if len(exact) > 1:
            raise UnclearWeightError([self.first_entry(name) for name in exact])
        return exact[0] if exact else None

    def first_entry(self, name: str) -> str:
        return f"{name}[0]" if name in self.lists else name

    @cached_property
    def event_number(self) -> str | None:
        """The column of event numbers. Delphes and EDM4hep keep it in a list of one entry."""
        names = [name for name in self.names if _EVENT_NUMBER.fullmatch(name)]
        # In `Jet.event` and its like, the objects only point back to their event.
        names = [name for name in names if name not in self.lists or name.startswith("Event")]
        return min(names, key=lambda name: name in self.lists, default=None)

    @cached_property
    def run_numbers(self) -> list[str]:
        """The columns, such as the run, within whose values the event numbers are unique."""
        return [it for it in self.names if _RUN_NUMBER.fullmatch(it) and it not in self.lists]

    def _may_weigh(self, name: str) -> bool:
        if not looks_like_weight(name) or _VARIATION.fullmatch(name) or _METADATA.fullmatch(name):
            return False
        # A list beside its objects' momenta, as `Jet.TauWeight`, weighs those and not the event.
        is_of_objects = name in self.lists and not self._objects.isdisjoint(_prefixes(name))
        return not (is_of_objects or self.is_counter(name))

    @cached_property
    def _counted(self) -> set[str]:
        return {prefix for name in self.lists for prefix in (name, *_prefixes(name))}

    @cached_property
    def _objects(self) -> set[str]:
        momenta = (re.fullmatch(r"(?i)(.+)[_.](?:pt|px|eta|phi)", name) for name in self.lists)
        return {match[1] for match in momenta if match}


def _prefixes(name: str) -> list[str]:
    return [name[: match.start()] for match in re.finditer(r"[_.]", name)]


def assign_roles(
    schema: Schema,
    *,
    offered: Iterable[str] | None = None,
    named: Collection[str] = (),
    uses: Mapping[str, Role] | None = None,
    weighting: Weighting = "default",
    has_classes: bool = False,
) -> Roles:
    """The role of every column, with the inputs in the order in which they were offered.

    Parameters
    ----------
    schema
        The table's columns.
    offered
        The possible inputs, such as the matches of a pattern. By default every column.
    named
        Those that the user has spelled out, which are inputs whatever their names say.
    uses
        The roles that the user has given, such as the target's.
    weighting
        What the user has said of the event weight.
    has_classes
        Whether signal is to be told from background.
    """
    uses = dict(uses or {})
    if weighting == "default" and (weight := schema.weight({*named, *uses})):
        uses[weight] = Role("weight", "by its name")
    offered = list(schema.names if offered is None else offered)
    is_offered = set(offered)

    def role_of(name: str) -> Role:
        if name in uses:
            return uses[name]
        if name in named:
            return Role("input", "named")
        role = schema.role(name)
        # Samples differ in their weights, which would tell a classifier each event's class.
        if weighting == "none" and not has_classes and schema.may_be_data(name):
            role = None
        if role is None and (name in schema.lists or name in schema.texts):
            return NOT_A_NUMBER
        return role or (Role("input", "has no other role") if name in is_offered else NOT_CHOSEN)

    return {name: role_of(name) for name in dict.fromkeys([*offered, *schema.names, *uses])}


def with_role(roles: Roles, kind: Kind) -> list[str]:
    return [name for name, role in roles.items() if role.kind == kind]


def left_out(roles: Roles, reasons: Mapping[str, str]) -> Roles:
    """The roles after some inputs have been marked as unused, each for its given reason."""
    return roles | {name: Role("unused", reason) for name, reason in reasons.items()}


def role_table(roles: Mapping[str, Sequence[str]]) -> "pd.DataFrame":
    """A row for each column, with its `role` and the `reason`."""
    import pandas as pd

    index = pd.Index(list(roles), name="column")
    return pd.DataFrame([tuple(it) for it in roles.values()], index, ["role", "reason"])


def grouped_roles(roles: Roles) -> list[tuple[Role, list[str]]]:
    """The columns of each role and reason, from the inputs to the unused ones."""
    groups: dict[Role, list[str]] = {}
    for name, role in roles.items():
        groups.setdefault(role, []).append(name)
    order = get_args(Kind)
    return sorted(groups.items(), key=lambda group: order.index(group[0].kind))
