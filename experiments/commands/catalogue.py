"""`dcsr catalogue`."""

import textwrap
from fnmatch import fnmatchcase
from pathlib import Path

from dcsr.tables.stored import formats
from experiments.store.output import output_file
from observables import Observable
from observables import catalogue as entries
from observables.library import menu

FIELDS = ("name", "unit", "label", "source", "description")
# A group longer than this is a whole family, which the overview names but does not spell out.
LARGEST_LISTED_GROUP = 200


def catalogue(*names: str, out: Path | None = None, overwrite: bool = False) -> None:
    """List observables with their unit, LaTeX label, meaning and source.

    Parameters
    ----------
    names
        Observables, groups or patterns such as 'pull_*'; '*' lists everything. With none, an
        overview of the named observables, the groups and the menu.
    out
        JSON file for the list, instead of printing it.
    overwrite
        Replace that file if it exists.
    """
    if out is not None:
        rows = [{key: getattr(one, key) for key in FIELDS} for one in matching(names or ("*",))]
        with output_file(out, overwrite):
            formats.CATALOGUE.save(out, {"observables": rows})
        print(f"wrote {len(rows)} observables to {out}")
    elif names:
        print(listing(matching(names)))
    else:
        print(overview())


def matching(patterns: tuple[str, ...]) -> list[Observable]:
    found: list[str] = []
    for pattern in entries.expand(patterns):
        names = [pattern] if pattern in entries else [n for n in entries if fnmatchcase(n, pattern)]
        names = names or [name for name in entries.unlisted if fnmatchcase(name, pattern)]
        if not names:
            raise ValueError(f"no observable or group matches {pattern!r}; {entries.hint(pattern)}")
        found += names
    return [entries[name] for name in dict.fromkeys(found)]


def listing(observables: list[Observable]) -> str:
    """One line an observable, under the heading of its source."""
    name_width = max(len(one.name) for one in observables)
    unit_width = max(len(one.unit or "-") for one in observables)
    by_source: dict[str, list[str]] = {}
    for one in observables:
        line = f"  {one.name:{name_width}}  {one.unit or '-':{unit_width}}  {one.description}"
        by_source.setdefault(one.source, []).append(f"{line}  ${one.label}$")
    return "\n\n".join("\n".join([source, *lines]) for source, lines in by_source.items())


def overview() -> str:
    groups = entries.groups
    in_sets = {
        name
        for group in groups.values()
        if len(group.members) <= LARGEST_LISTED_GROUP
        for name in group.members
    }
    in_menu = {*groups["zh_menu"].members, *groups["wh_menu"].members}
    shown = [entries[name] for name in entries if name in in_sets or name not in in_menu]
    shown += [entries[name] for name in entries.unlisted]
    width = max(map(len, groups))
    rules = {
        "of one object, or of the sum of several": " ".join(menu.OF_ONE),
        "of two objects": " ".join(menu.OF_TWO),
        "of three, and of four": " ".join(menu.OF_THREE | menu.OF_FOUR),
        "objects": "l1 l2 lp lm a1 a2 b1 b2 j1 j2 j3 nu met ll lnu bb jj aa llbb lnubb",
    }
    return "\n".join(
        [
            listing(shown),
            "\nGroups (give one wherever a list of variables is wanted)",
            *(
                f"  {name:{width}}  {len(group.members):4}  {group.description}"
                for name, group in groups.items()
            ),
            "\nThe menu builds PROPERTY_OBJECT[_OBJECT][_in_FRAME or _along_FRAME], as in dr_b1_l2",
            *(
                textwrap.fill(f"{key}: {text}", 100, initial_indent="  ", subsequent_indent="    ")
                for key, text in rules.items()
            ),
            "\nmt2, mct, mcol, xcol and mttot take any two objects or sums: mt2_l1b1_l2b2_inv50.",
            "A jet shape takes a jet, or all of a row's particles: tau43_j2, d2_beta20_particles.",
            "\nA suffix clusters the jets anew: m_bb_ak07, girth_b1_kt04, m_bb_ca12_mild.",
            f"`dcsr catalogue '*'` lists {len(entries)} observables, "
            "and `dcsr catalogue GROUP` the members of a group.",
        ]
    )
