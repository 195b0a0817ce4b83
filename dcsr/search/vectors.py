"""The invariants of declared vectors and of their sums, as named formulas of their components.

None changes under a rotation about the beam. Only triple products and helicity angles change under
a boost along it.
"""

import re
from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from dcsr.tables.syntax import quoted

MAX_VECTORS = 12
# With more objects than this, their triples and the products of two pairs grow too many.
_FEW = 4
# With more four-vectors than this, a search gets only the signed invariants of pairs in the
# laboratory. The others can still be named in a block.
_SEVERAL = 6
# The catalogue of observables gives these names to other quantities, as `mt_w` to the transverse
# mass of a lepton and the missing momentum. An invariant of such a name gets an underscore.
_RESERVED = {"mt_w", "mt_true", "mt_approx", "mt_cms", "pt_sum", "pt_imbalance"}

Vectors = Mapping[str, Sequence[str]]
Group = tuple[str, ...]


def invariants(vectors: Vectors) -> dict[str, str]:
    """Names such as `pt_l1`, `m_l1l2` and `dotT_l1l2_met`, with their definitions."""
    if len(vectors) > MAX_VECTORS:
        raise ValueError(f"{len(vectors)} vectors are declared, and the limit is {MAX_VECTORS}")
    labels = {name: _label(name) for name in vectors}
    if len(set(labels.values()) - {""}) < len(vectors):
        raise ValueError(
            f"the vectors need names that differ in letters or digits: {list(vectors)}"
        )
    is_few = len(vectors) <= _FEW
    sizes = range(1, len(vectors) + 1) if is_few else (1, 2, len(vectors))
    groups = [group for size in sizes for group in combinations(vectors, size)]
    visible = tuple(name for name in vectors if len(vectors[name]) == 4)
    groups += [visible] * (bool(visible) and visible not in groups)

    def label(group: Group) -> str:
        return "".join(labels[name] for name in group)

    def total(group: Group, axis: int) -> str:
        return f"({' + '.join(quoted(vectors[name][axis]) for name in group)})"

    def has_energy(group: Group) -> bool:
        return set(group) <= set(visible)

    found = {}
    for group in groups:
        x, y = (f"{total(group, axis)}**2" for axis in (0, 1))
        found[f"pt_{label(group)}"] = f"sqrt({x} + {y})"
        if has_energy(group):
            z, e = (f"{total(group, axis)}**2" for axis in (2, 3))
            found[f"mt_{label(group)}"] = f"sqrt(max(0, {e} - {z}))"
            found[f"m_{label(group)}"] = f"sqrt(max(0, {e} - {z} - {x} - {y}))"
    for first, second in combinations(groups, 2):
        if set(first) & set(second) or len(first + second) > (_FEW if is_few else 3):
            continue
        first, second = sorted((first, second), key=len, reverse=True)
        pair = f"{label(first)}_{label(second)}"
        axes = range(4 if has_energy(first + second) else 2)
        x, y, *rest = (f"{total(first, axis)}*{total(second, axis)}" for axis in axes)
        found[f"dotT_{pair}"] = f"{x} + {y}"
        if rest:
            found[f"dot_{pair}"] = f"{rest[1]} - {rest[0]} - {x} - {y}"
    return {name + "_" * (name in _RESERVED): text for name, text in found.items()}


class Signed(NamedTuple):
    """An invariant of either sign. Unless it `is_product` of the momenta, it is a pure number."""

    text: str
    objects: Group
    is_product: bool
    is_offered: bool


def signed_invariants(vectors: Vectors) -> dict[str, Signed]:
    """Names such as `crossT_l1_met` and `coscs_l1_l2`, with their definitions."""
    parts = {name: [quoted(column) for column in columns] for name, columns in vectors.items()}
    visible = [name for name in vectors if len(vectors[name]) == 4]
    found = {}

    def add(key: str, group: Group, text: str) -> None:
        is_offered = len(visible) <= _SEVERAL or key in ("crossT", "sdphi", "sdy")
        name = "_".join((key, *map(_label, group)))
        if key == "costheta":
            name = f"costheta_{_label(group[0])}_along_{''.join(map(_label, group))}"
        found[name] = Signed(text, group, key in ("crossT", "triple", "eps"), is_offered)

    for pair in combinations(vectors, 2):
        (ax, ay, *_), (bx, by, *_) = (parts[name] for name in pair)
        add("crossT", pair, f"{ax}*{by} - {ay}*{bx}")
        add("sdphi", pair, f"atan2({ay}*{bx} - {ax}*{by}, {ax}*{bx} + {ay}*{by})")
    for pair in combinations(visible, 2):
        a, b = (parts[name] for name in pair)
        (*_, az, ae), (*_, bz, be) = a, b
        forward, backward = f"({ae} + {az})*({be} - {bz})", f"({ae} - {az})*({be} + {bz})"
        add("sdy", pair, f"log({forward}/({backward}))/2")
        both = [f"({first} + {second})" for first, second in zip(a, b, strict=True)]
        # The root of this is the pair's mass times either momentum in the pair's rest frame.
        kallen = f"({_minkowski(a, b)})**2 - ({_minkowski(a, a)})*({_minkowski(b, b)})"
        below = f"({both[3]}**2 - {both[2]}**2)*({kallen})"
        text = f"({az}*{be} - {bz}*{ae})*sqrt(({_minkowski(both, both)})/({below}))"
        add("coscs", pair, text)
        along = " + ".join(f"({a[k]}*{be} - {b[k]}*{ae})*{both[k]}" for k in range(3))
        text = f"({along})/sqrt(({' + '.join(f'{it}**2' for it in both[:3])})*({kallen}))"
        add("costheta", pair, text)
    for key, axes in (("triple", (0, 1, 2)), ("eps", (3, 0, 1, 2))):
        for group in combinations(visible, len(axes)):
            rows = [[parts[name][axis] for axis in axes] for name in group]
            add(key, group, _determinant(rows))
    return found


def _label(name: str) -> str:
    return re.sub(r"[\W_]", "", name)


def _minkowski(a: Sequence[str], b: Sequence[str]) -> str:
    return " - ".join(f"{a[k]}**2" if a is b else f"{a[k]}*{b[k]}" for k in (3, 0, 1, 2))


def _determinant(rows: Sequence[Sequence[str]]) -> str:
    """Its expansion along the first row."""
    text = ""
    for place, entry in enumerate(rows[0]):
        rest = [[*row[:place], *row[place + 1 :]] for row in rows[1:]]
        minor = rest[0][0] if len(rest) == 1 else f"({_determinant(rest)})"
        text += f" {'+-'[place % 2]} {entry}*{minor}"
    return text.removeprefix(" + ")


def former_name(name: str) -> str | None:
    """What checkpoints of release 0.3.0 call a transverse mass, or a leaf that is made of one."""
    former = re.sub(r"(?<!\S)mt_([^\W_]+)_*$", r"et_\1", name)
    return None if former == name else former


def with_present_names(text: str, columns: Container[str] = ()) -> str:
    """A formula of release 0.3.0, with `mt_l1l2` for its `et_l1l2` unless that is a column."""
    return re.sub(
        r"(?<![\w.`])et_([^\W_]+)\b", lambda it: it[0] if it[0] in columns else f"mt_{it[1]}", text
    )


def sibling_columns(vectors: Vectors, columns: Iterable[str], *spellings: str) -> list[str]:
    """The vectors' columns for another component, named after them or like their x component."""
    names = set()
    for name, (x, *_) in vectors.items():
        for spelling in spellings:
            names |= {f"{name}_{spelling}", f"{spelling}{name}", f"{name}.{spelling}"}
            names |= {re.sub(r"(?i)px|(?<=[_.])x$", spelling, x)} - {x}
    lowered = {name.lower() for name in names}
    return [column for column in columns if column.lower() in lowered]
