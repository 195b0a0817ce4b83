"""Named variables for ZH and WH with H → bb that the menu does not build."""

from collections.abc import Iterator

import numpy as np

from observables.library.menu import SOURCE, symbol
from observables.library.observable import Observable
from observables.library.radiation import profile
from observables.library.reconstruction import SYSTEMS, jet, momentum, other_jets, total, transverse
from observables.library.view import View, shared
from observables.physics.kinematics import Floats, decay_angles
from observables.physics.masses import w_neutrino


def kinematic(boson: str) -> Iterator[Observable]:
    """Variables of the four primary objects, for the boson `ll` or `lnu`."""
    yield from _decay_variables("bb", boson)
    yield from _decay_variables(boson, "bb")
    yield _mass_with_b(boson, "min", np.minimum)
    yield _mass_with_b(boson, "max", np.maximum)
    if boson == "lnu":
        yield Observable(
            "pt_imbalance",
            "GeV",
            r"p_T^\mathrm{imbalance}",
            f"{SOURCE}, §3.1",
            "length of the transverse vector b1 + b2 + l1 − met",
            lambda view: (
                (transverse(view, "bb") + transverse(view, "l1") - transverse(view, "met")).pt
            ),
        )
        yield _neutrino_pz("pz_nu", r"p_z^\nu", larger=False)
        yield _neutrino_pz("pz_nu_larger", r"p_z^{\nu,\mathrm{larger}}", larger=True)


def radiation() -> Iterator[Observable]:
    """The pull angles of table 3, and the jets beyond the two b jets."""
    for key in ("alpha", "beta"):
        yield from _pull_variables(key)
    yield Observable(
        "n_extra_jets",
        "",
        r"N_j^\mathrm{extra}",
        f"{SOURCE}, §3.5",
        "number of jets besides b1 and b2",
        lambda view: _given_b_pair(view, other_jets(view, "b").counts.astype(float)),
    )
    yield Observable(
        "pt_extra_jet",
        "GeV",
        r"p_T^{j,\mathrm{extra}}",
        f"{SOURCE}, §3.5",
        "pT of the hardest jet besides b1 and b2",
        lambda view: _given_b_pair(view, other_jets(view, "b").nth(0).pt),
    )


def _decay_variables(parent: str, recoil: str) -> Iterator[Observable]:
    def angle(position: int, key: str, letter: str) -> Observable:
        return Observable(
            f"{key}_{parent}_{recoil}",
            "rad",
            f"{letter}^{{{symbol(parent)}}}",
            f"{SOURCE}, §3.3",
            f"{key} angle of {SYSTEMS[parent][0]} in the {parent} rest frame, against {recoil}",
            lambda view: _decay_angles(view, parent, recoil)[position],
        )

    yield angle(0, "helicity", r"\theta_h")
    yield angle(1, "azilicity", r"\phi_a")


@shared
def _decay_angles(view: View, parent: str, recoil: str) -> tuple[Floats, Floats]:
    return decay_angles(*(momentum(view, name) for name in (SYSTEMS[parent][0], parent, recoil)))


def _mass_with_b(boson: str, key: str, choose: np.ufunc) -> Observable:
    return Observable(
        f"m_{boson}b_{key}",
        "GeV",
        rf"m_{{{symbol(boson)} b}}^\mathrm{{{key}}}",
        f"{SOURCE}, §3.1",
        f"the {key}imum over the two b jets of the mass of {boson} + b",
        lambda view: choose(total(view, (boson, "b1")).m, total(view, (boson, "b2")).m),
    )


def _neutrino_pz(name: str, label: str, larger: bool) -> Observable:
    return Observable(
        name,
        "GeV",
        label,
        f"{SOURCE}, §3.10",
        f"neutrino p_z from the W mass: the solution of {'larger' if larger else 'smaller'} size",
        lambda view: w_neutrino(momentum(view, "l1"), transverse(view, "met"), larger=larger).pz,
    )


def _pull_variables(key: str) -> Iterator[Observable]:
    def angle(view: View, rank: int) -> Floats:
        pulled = profile(view, f"b{rank}")
        if key == "beta":
            return pulled.pull_angle_to_beam()
        return pulled.pull_angle_to(jet(view, f"b{3 - rank}"))

    def single(rank: int) -> Observable:
        towards = "the nearer beam" if key == "beta" else f"b{3 - rank}"
        return Observable(
            f"pull_{key}{rank}",
            "rad",
            rf"\{key}_{rank}",
            f"{SOURCE}, table 3",
            f"angle between the pull of b{rank} and the way to {towards}",
            lambda view: angle(view, rank),
        )

    yield from map(single, (1, 2))
    yield Observable(
        f"pull_{key}",
        "rad",
        rf"\{key}",
        f"{SOURCE}, table 3",
        f"pull distance: pull_{key}1 and pull_{key}2 added in quadrature",
        lambda view: np.hypot(angle(view, 1), angle(view, 2)),
    )


def _given_b_pair(view: View, values: Floats) -> Floats:
    return np.where(np.isnan(momentum(view, "bb").e), np.nan, values)
