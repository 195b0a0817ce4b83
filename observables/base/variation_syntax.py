"""The text of a systematic variation: `NAME: CHANGE; CHANGE`. docs/systematics.md describes it."""

import re
from dataclasses import dataclass, replace
from typing import Literal, cast, get_args

from dcsr.tables.syntax import NUMBER
from dcsr.tables.variations import Combination

Verb = Literal["scale", "smear", "replace", "multiply", "normalise", "use tree", "use sample"]

MAX_CHARACTERS = 20_000
MAX_MEMBERS = 2000
EXAMPLES: dict[Verb, str] = {
    "scale": "scale jet by 3%",
    "smear": "smear jet by 10%",
    "replace": "replace Jet_pt by Jet_pt_up, Jet_pt_down",
    "multiply": "multiply weight by sf_up/sf, sf_down/sf",
    "normalise": "normalise by 10% for ttbar",
    "use tree": "use tree JES_up, JES_down",
    "use sample": "use sample herwig for ttbar",
}
_NAME = re.compile(r" ?([A-Za-z][A-Za-z0-9_]*) ?:(.*)")
_QUOTED = re.compile(r"""`[^`]*`|"[^"]*"|'[^']*'""")
_PERCENT = re.compile(rf"([-+−±]?) ?({NUMBER}) ?%")
_SET = re.compile(rf"({'|'.join(get_args(Combination)[1:])}) of (.*)")
_INDICES = re.compile(r"\[([\d. ]*,[\d., ]*)\]")
_RANGE = re.compile(r"(?<!\d)(\d{1,12})\.\.(\d{1,12})(?!\d)")


@dataclass(frozen=True)
class Change:
    """One part of a variation.

    `values` has an entry for each member, such as up and down. A percentage is held as a signed
    fraction, and anything else as its text. `samples` is empty if the change is for all of them.
    """

    verb: Verb
    targets: tuple[str, ...]
    values: tuple[float | str, ...]
    combination: Combination = "pair"
    samples: tuple[str, ...] = ()
    keeps_met: bool = False
    keeps_mass: bool = False
    keeps_yield: bool = False
    seed: int = 0
    # The confidence level of a PDF set's members, if it is not one standard deviation.
    confidence: float | None = None

    @property
    def changes_weight(self) -> bool:
        return self.verb == "normalise" or self.targets == ("weight",)

    @property
    def reads_other_events(self) -> bool:
        return self.verb in ("use tree", "use sample")


def parse(text: str) -> tuple[str, tuple[Change, ...]]:
    """The name and the changes of a variation, from a text with single blanks."""
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"it is longer than {MAX_CHARACTERS:,} characters")
    if not (named := _NAME.fullmatch(text)):
        raise ValueError(
            "it must start with a name of letters and digits and a colon, as in "
            f"'jes: {EXAMPLES['scale']}'"
        )
    # A semicolon before a digit is a part of a tree's name, as in `JES_up;1`.
    changes = tuple(map(_change, _split(named[2], r";(?!\d)")))
    if len({(len(it.values), it.combination, it.confidence) for it in changes}) > 1:
        raise ValueError(
            "its parts act together, so all must have an up and a down, or all one side, or all "
            "the same kind and number of members"
        )
    return named[1], changes


def _split(text: str, separator: str) -> list[str]:
    """Split a text outside its quotes and brackets. The separator's groups are kept."""
    hidden, depth = [], 0
    for character in _QUOTED.sub(lambda match: "_" * len(match[0]), text):
        depth += (character in "([") - (character in ")]")
        hidden.append("_" if depth else character)
    if depth:
        raise ValueError("its brackets do not match")
    parts, start = [], 0
    for match in re.finditer(separator, "".join(hidden)):
        parts += [text[start : match.start()], *match.groups()]
        start = match.end()
    return [part.strip() for part in (*parts, text[start:])]


def _items(text: str, verb: Verb) -> list[str]:
    items = _split(text, ",")
    if not all(items):
        raise ValueError(f"a name or a value is missing; write it like '{EXAMPLES[verb]}'")
    return items


def _unquoted(items: list[str]) -> tuple[str, ...]:
    return tuple(it[1:-1] if _QUOTED.fullmatch(it) else it for it in items)


def _change(text: str) -> Change:
    text = re.sub(r"^normalize\b", "normalise", text)
    verb = next((it for it in EXAMPLES if f"{text} ".startswith(f"{it} ")), None)
    if verb is None:
        starts = ", ".join(map(repr, EXAMPLES))
        raise ValueError(f"a change starts with one of {starts}, and {text[:40]!r} does not")
    first, *rest = _split(text.removeprefix(verb), r" (by|with|for)(?= |$)")
    clauses = dict(zip(rest[::2], rest[1::2], strict=True))
    is_use = verb.startswith("use")
    if (
        2 * len(clauses) != len(rest)
        or ("by" in clauses) == is_use
        or (verb == "normalise" and first)
        or (verb == "use sample" and "for" not in clauses)
        or (verb == "multiply" and first != "weight")
    ):
        raise ValueError(f"write it like '{EXAMPLES[verb]}'")
    targets = () if is_use or verb == "normalise" else _unquoted(_items(first, verb))
    if "weight" in targets and (verb not in ("replace", "multiply") or targets[1:]):
        raise ValueError(
            "the weight is changed alone, with 'multiply weight by', 'replace weight by' or "
            "'normalise by'"
        )
    samples = _unquoted(_items(clauses["for"], verb)) if "for" in clauses else ()
    change = _with_values(Change(verb, targets, (), samples=samples), clauses.get("by", first))
    for option in _split(clauses["with"], r",| and ") if "with" in clauses else ():
        change = _with_option(change, option)
    return change


def _with_values(change: Change, text: str) -> Change:
    verb = change.verb
    if members := _SET.fullmatch(text):
        if verb not in ("replace", "multiply", "use tree", "use sample"):
            raise ValueError(f"'{members[1]} of' is for weights, branches, trees and samples")
        values = _members(_items(members[2], verb))
        if len(values) < 2 or (members[1] == "eigenvector pairs" and len(values) % 2):
            raise ValueError(
                f"'{members[1]} of' cannot take {len(values)}; list the members, as in "
                "weight_1..100 or LHEScaleWeight[0, 1, 3, 5, 7, 8]"
            )
        change = replace(change, combination=cast(Combination, members[1]))
    else:
        values = _items(text, verb)
        if re.fullmatch(r"[0-9]+,[0-9]+", text):
            raise ValueError(f"write {text} with a decimal point, or as two values with a blank")
        if len(values) > 2 or _RANGE.search(text) or _INDICES.search(text):
            raise ValueError(
                "it takes one value, or an up and a down; for more, say how they combine, with "
                "'envelope of', 'replicas of', 'eigenvectors of' or 'eigenvector pairs of'"
            )
    if verb in ("scale", "smear", "normalise"):
        return replace(change, values=_sizes(verb, values))
    if any(map(_PERCENT.fullmatch, values)):
        raise ValueError("a percentage is for 'scale', 'smear' and 'normalise'")
    return replace(change, values=_unquoted(values) if change.reads_other_events else (*values,))


def _members(items: list[str]) -> list[str]:
    """The items with `x[0, 2]` and the inclusive ranges `x_1..9` spelled out."""
    members: list[str] = []
    for item in items:
        listed = _INDICES.search(item)
        for text in (
            [_INDICES.sub(f"[{it.strip()}]", item, 1) for it in listed[1].split(",")]
            if listed
            else [item]
        ):
            if not (span := _RANGE.search(text)):
                members.append(text)
                continue
            numbers = range(int(span[1]), int(span[2]) + 1)
            if not 0 < len(numbers) <= MAX_MEMBERS - len(members):
                raise ValueError(f"{span[0]} must count upwards, to at most {MAX_MEMBERS} members")
            members += [_RANGE.sub(str(it).zfill(len(span[1])), text, 1) for it in numbers]
    if len(set(members)) < len(members):
        raise ValueError("it names a member twice")
    return members


def _sizes(verb: Verb, texts: list[str]) -> tuple[float | str, ...]:
    """A size without a sign goes both ways. One with a sign is that side alone."""
    sizes: list[float | str] = []
    signs = []
    for text in texts:
        percent = _PERCENT.fullmatch(text)
        # 1.03 could be a factor or a fraction, and 3 a percentage.
        is_bare = re.fullmatch(rf"[-+−±]? ?{NUMBER}", text)
        if not percent and (is_bare or verb == "normalise" or "%" in text):
            raise ValueError(f"write the size as a percentage, as in '{EXAMPLES[verb]}'")
        signs.append(text[0] if text[0] in "-+−" else "")
        sign = -1 if text[0] in "-−" else 1
        sizes.append(sign * float(percent[2]) / 100 if percent else text)
    if verb == "smear":
        if sizes[1:] or signs[0]:
            raise ValueError("smearing has one size without a sign, since it cannot be undone")
    elif sizes[1:] and not all(signs):
        raise ValueError("give the up and the down their signs, as in '+3%, -2%'")
    elif not signs[0]:
        sizes.append(-sizes[0] if isinstance(sizes[0], float) else f"-({sizes[0]})")
    if any(isinstance(it, float) and not -1 < it < 1e3 for it in sizes):
        raise ValueError("the factor must stay positive and finite; write both sides: +100%, -50%")
    return tuple(sizes)


def _with_option(change: Change, option: str) -> Change:
    moves_objects = change.verb in ("scale", "smear", "replace") and not change.changes_weight
    if option == "met fixed" and moves_objects:
        return replace(change, keeps_met=True)
    if option == "mass fixed" and change.verb in ("scale", "smear"):
        return replace(change, keeps_mass=True)
    if option == "yield fixed" and change.verb == "use sample":
        return replace(change, keeps_yield=True)
    if (seed := re.fullmatch(r"seed ([0-9]{1,18})", option)) and change.verb == "smear":
        return replace(change, seed=int(seed[1]))
    level = re.fullmatch(r"([5-9][0-9](?:\.[0-9]{1,4})?) ?% confidence", option)
    if level and change.combination.startswith("eigenvector"):
        return replace(change, confidence=float(level[1]) / 100)
    raise ValueError(
        f"'with {option[:40]}' does not fit here; objects take 'met fixed' and 'mass fixed', "
        "smearing takes 'seed 1', another sample 'yield fixed', and eigenvectors '90% confidence'"
    )
