"""Named shapes of single jets, such as `girth_b2`: Gallicchio et al., sections 3.5 to 3.7.

The jet `particles` is all of a row's particles, for tables whose rows are jets.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dcsr.tables.lists import Rows
from observables.library import substructure
from observables.library.jet_choice import DEFINITION, JetChoice, decimal
from observables.library.menu import OF_ONE, SOURCE, Property
from observables.library.observable import Observable
from observables.library.reconstruction import jet, row_as_jet
from observables.library.view import View, shared
from observables.physics.collection import Collection
from observables.physics.kinematics import Floats, ratio, root
from observables.shapes import Profile

SHAPES = {
    "girth": Property("", "g_{#}", "girth", Profile.girth),
    "planar_flow": Property("", r"\mathrm{Pf}_{#}", "planar flow", Profile.planar_flow),
    "pull": Property("", r"|\vec{t}_{#}|", "length of the pull", lambda j: np.hypot(*j.pull)),
    "pull_y": Property("", "t_y^{#}", "pull along y", lambda j: j.pull[0]),
    "pull_phi": Property("", r"t_\phi^{#}", "pull along φ", lambda j: j.pull[1]),
    "pull_angle": Property("rad", r"\theta_t^{#}", "direction of the pull", Profile.pull_direction),
    "psi_c": Property(
        "", r"\Psi_c^{#}", "share of pT at r < 0.1", lambda j: j.fraction_between(0.0, 0.1)
    ),
    "psi_s": Property(
        "", r"\Psi_s^{#}", "share of pT at 0.1 < r < 0.2", lambda j: j.fraction_between(0.1, 0.2)
    ),
    "nconstituents": Property(
        "", r"N_\mathrm{const}^{#}", "number of constituents", lambda j: _count(j.parts.counts)
    ),
}
# This is not among the paper's shapes, and so in none of its groups.
_DISPERSION = Property(
    "", "p_{T,#}^D", "pT dispersion", Profile.pt_dispersion, "CMS, arXiv:1409.3072"
)
OF_SUBJETS = {
    "nsub": Property("", r"N_\mathrm{sub}^{#}", "number", lambda parts: _count(parts.counts)),
    "subpt_mean": Property(
        "GeV",
        r"\langle p_T^\mathrm{sub}\rangle_{#}",
        "mean pT",
        lambda parts: _mean(parts, parts.pt),
    ),
    "subpt_std": Property(
        "GeV", r"\sigma(p_T^\mathrm{sub})_{#}", "spread in pT", lambda parts: _spread(parts)
    ),
    "subpt1": Property("GeV", r"p_{T,#}^\mathrm{sub1}", "highest pT", lambda s: _nth_pt(s, 0)),
    "subpt2": Property("GeV", r"p_{T,#}^\mathrm{sub2}", "second pT", lambda s: _nth_pt(s, 1)),
    "subpt3": Property("GeV", r"p_{T,#}^\mathrm{sub3}", "third pT", lambda s: _nth_pt(s, 2)),
}
# Other angularities and subjets can be asked for by name.
LISTED = [
    *SHAPES,
    *(f"angularity_{a}" for a in ("m20", "m09", "m01", "m001", "p001", "p05", "p10")),
    *(f"{key}_{definition}" for definition in ("kt01", "kt02", "ak02") for key in OF_SUBJETS),
]


@shared
def profile(view: View, name: str) -> Profile:
    return Profile(row_as_jet(view) if name == "particles" else jet(view, name))


def build(name: str) -> Observable | None:
    """The shape of a jet that this name describes, if any."""
    match = re.fullmatch(r"(\w+)_([bj][1-9]|particles)", name)
    if match is None:
        return None
    key, of = match.groups()
    shape = shape_named(key)
    if of == "particles" and (plain := OF_ONE.get(key)):
        shape = replace(plain, function=lambda j: plain.function(j.jets))
    if shape is None:
        return None
    return Observable(
        name,
        shape.unit,
        shape.label.replace("#", r"\mathrm{jet}" if of == "particles" else of),
        shape.source or f"{SOURCE}, §3.5–3.7",
        f"{shape.description} of {of}",
        lambda view: shape.function(profile(view, of)),
    )


def shape_named(key: str) -> Property | None:
    """The function of a `Profile` that a key such as `girth` or `nsub_kt02` describes, if any."""
    if match := re.fullmatch(r"angularity_(m\d{2,4}|p[01]\d{1,3})", key):
        a = decimal(match[1][1:]) * (-1 if match[1][0] == "m" else 1)
        return Property(
            "", f"A^{{{a:g}}}_{{#}}", f"angularity a = {a:g}", lambda j: j.angularity(a)
        )
    if match := re.fullmatch(rf"({'|'.join(OF_SUBJETS)})_({DEFINITION})", key):
        base, choice = OF_SUBJETS[match[1]], JetChoice.parse(match[2])
        return Property(
            base.unit,
            rf"{base.label}\ ({choice.label})",
            f"{base.description} of the {choice} subjets",
            lambda j: base.function(j.subjets(choice.algorithm, choice.radius)),
        )
    return {**SHAPES, "ptd": _DISPERSION}.get(key) or substructure.shape_named(key)


def names(jets: tuple[str, ...]) -> Iterator[str]:
    """The listed shapes of these jets."""
    return (f"{key}_{one}" for one in jets for key in LISTED)


def _count(counts: Rows) -> Floats:
    """Every jet has a constituent and a subjet, so none means that the jet is missing."""
    return np.where(counts > 0, counts, np.nan)


def _nth_pt(ordered: Collection, rank: int) -> Floats:
    return np.append(ordered.pt, np.nan)[ordered.nth_rows(rank)]


def _mean(parts: Collection, values: Floats) -> Floats:
    return ratio(parts.sum(values), parts.counts.astype(float))


def _spread(parts: Collection) -> Floats:
    return root(_mean(parts, (parts.pt - _mean(parts, parts.pt)[parts.owners]) ** 2))
