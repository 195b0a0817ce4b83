"""Named lists of observables: the sets that the papers use, and whole families."""

from dataclasses import dataclass

from observables.library import menu, radiation, vh, whole_event


@dataclass(frozen=True)
class Group:
    description: str
    members: tuple[str, ...]
    # Whether its members are in the catalogue's list, or are only built when asked for by name.
    is_listed: bool = True


def built_in() -> dict[str, Group]:
    lists = _masses() | _vh_families("zh", "ll") | _vh_families("wh", "lnu") | _vh_sets() | _vbf()
    return {
        name: Group(description, tuple(dict.fromkeys(members.split())))
        for name, (description, members) in lists.items()
    } | _rivals()


def _rivals() -> dict[str, Group]:
    shapes = ["m", "nconstituents", "girth", "tau21", "tau32", "c2", "d2", "msd", "zg", "rg"]
    jets = {"j1": "the leading jet", "particles": "a row that is one jet"}
    groups = {
        "top_masses": (
            "mass variables for two top quarks that decay to leptons",
            ["m_lb_minimax", "mt2_lb_min", "mt2_ll", "mt2_bb_with_ll_inv80p4", "mct_bb"],
        ),
        "tau_masses": (
            "mass variables for two τ leptons, seen as l1 and l2",
            ["m_ll", "mt_true", "mcol_ll", "mttot_ll"],
        ),
        "tau_masses_hadronic": (
            "mass variables for two hadronic τ leptons",
            ["m_tautau", "mcol_tautau", "mttot_tautau"],
        ),
    }
    for jet, what in jets.items():
        members = [f"{shape}_{jet}" for shape in shapes]
        groups[f"substructure_{jet}"] = (f"the usual tagging variables of {what}", members)
    return {name: Group(text, tuple(members), False) for name, (text, members) in groups.items()}


def _masses() -> dict[str, tuple[str, str]]:
    radii = [f"{tenths:02}" for tenths in range(4, 16)]
    return {
        "hww_masses": (
            "S_mass and its rivals for H → WW",
            "s_mass s_mass_2p1p2 mt_true mt_approx mt_cms mt2 maos",
        ),
        "m_bb_radii": (
            "m_bb for anti-kT R = 0.4 to 1.5 (arXiv:1407.2892)",
            " ".join(f"m_bb_ak{radius}" for radius in radii),
        ),
        "m_bb_algorithms": (
            "m_bb for three algorithms at R = 0.4 to 0.7 (arXiv:1010.3698, figure 26)",
            " ".join(f"m_bb_{kind}{radius}" for kind in ("ak", "kt", "ca") for radius in radii[:4]),
        ),
        "m_bb_trimmed": (
            "m_bb with no, mild and aggressive trimming (arXiv:1010.3698, figure 28)",
            "m_bb_ak05 m_bb_ak05_mild m_bb_ak05_aggressive",
        ),
    }


def _vh_families(channel: str, boson: str) -> dict[str, tuple[str, str]]:
    def shapes(members: str) -> list[str]:
        return [one.name for one in whole_event.observables(members)]

    built = menu.names(boson)
    special = [one.name for one in vh.kinematic(boson)]
    special += ["acoplanarity_bb", f"acoplanarity_{boson}", "bearing_bb", *shapes(f"{boson}bb")]
    showered = [*radiation.names(("b1", "b2")), *(one.name for one in vh.radiation())]
    showered += [*shapes("objects"), *shapes("particles")]
    title = channel.upper()
    return {
        f"{channel}_menu": (f"the menu for {title} (arXiv:1010.3698, §3.4)", " ".join(built)),
        f"{channel}_kinematic": (
            f"the menu and all else that the four primary objects of {title} give",
            " ".join(built + special),
        ),
        f"{channel}_radiation": (
            f"jet shapes, pull, extra jets and whole-event shapes for {title}",
            " ".join(showered),
        ),
        f"{channel}_all": (
            f"{channel}_kinematic and {channel}_radiation",
            " ".join(built + special + showered),
        ),
    }


def _vh_sets() -> dict[str, tuple[str, str]]:
    best, experiments = "(arXiv:1010.3698, table 4)", "(arXiv:1010.3698, table 5)"
    return {
        "zh_best": (
            f"the best ten for ZH at the LHC {best}",
            "sumpt_bb sumpt_ll_b2 m_bb_l1 evis_objects pull_alpha girth_b2 pull_beta2 "
            "angularity_m09_b1 pull_beta sumpt_bb_l2",
        ),
        "wh_best": (
            f"the best ten for WH at the LHC {best}",
            "dy_bb_lnu sumpt_bb twist_lnu evis_lnubb pull_beta m_lnu_b1 m_lnu_b2 dr_bb_b2 "
            "angularity_m01_b2 dpt_lnu_l1",
        ),
        "zh_best_tevatron": (
            f"the best ten for ZH at the Tevatron {best}",
            "sumpt_bb deta_bb twist_ll centrality_llbb pull_beta pull_alpha m_bb_l2 "
            "angularity_m001_b2 angularity_p001_b1 dphi_bb",
        ),
        "wh_best_tevatron": (
            f"the best ten for WH at the Tevatron {best}",
            "dy_bb_lnu dy_lnu ht_lnubb deta_bb dpt_lnu pull_alpha pull_beta subpt_mean_kt02_b1 "
            "mpt_b2 m_lnu_b1",
        ),
        "zh_best_single": (
            "the ten that do best alone for ZH at the LHC (arXiv:1010.3698, eq. 17)",
            "deta_bb sumpt_bb dy_bb_b2 dy_bb_b1 pt_b1 ht_llbb costheta_b1_in_llbb sumpt_b1_l2 "
            "pt_b2 sumpt_b2_l2",
        ),
        "zh_best_combined": (
            "the ten that the text gives as best together for ZH (arXiv:1010.3698, eq. 18)",
            "sumpt_bb dpt_bb_b2 dpt_ll_b2 m_bb_b1 evis_objects evis_llbb pull_alpha pull_beta "
            "angularity_m09_b1 girth_b2",
        ),
        "zh_cdf": (
            f"CDF's inputs for ZH {experiments}",
            "m_bb pt_b1 pt_b2 shat_llbb pt_ll ht_llbb sphericity_objects",
        ),
        "zh_d0": (
            f"DØ's inputs for ZH {experiments}",
            "m_bb pt_b1 pt_b2 dr_bb dr_ll dr_bb_ll costheta_bb_in_llbb pt_bb ht_llbb",
        ),
        "wh_cdf": (
            f"CDF's inputs for WH {experiments}",
            "m_bb pt_imbalance m_lnu_b1 m_lnu_b2 eta_l1 sumpt_bb pt_lnu ht_lnubb",
        ),
        "wh_d0": (
            f"DØ's inputs for WH {experiments}",
            "m_bb pt_b1 pt_b2 e_b2 dr_bb dphi_bb dphi_b1_l1 pt_bb pt_lnu shat_lnubb dr_bb_lnu "
            "hz_lnubb costheta_bb_in_lnubb",
        ),
        "zh_twelve": (
            "the twelve kinematic inputs of arXiv:1407.2892, eqs. 23 to 25",
            "m_bb pt_b1 pt_b2 sumpt_bb dy_bb dy_bb_b2 adpt_bb_b2 pt_l1 pt_l2 pt_ll m_ll dy_bb_ll",
        ),
    }


def _vbf() -> dict[str, tuple[str, str]]:
    shapes, paper = "sum_girth psi_c psi_s", "(arXiv:1706.02864)"
    ww = "m_jj deta_jj pt_sum sum_m_lj sum_c_l m_ll dphi_ll mt_true"
    photons = "m_jj deta_jj ptt dr_aj_min eta_star phi_star"
    return {
        "vbf_ww": (f"the 8 standard inputs for H → WW {paper}", ww),
        "vbf_ww_all": (f"those and the jet shapes: 11 inputs {paper}", f"{ww} {shapes}"),
        "vbf_ww_step2": (
            f"the 7 inputs against gluon fusion for H → WW {paper}",
            f"m_jj deta_jj pt_sum sum_m_lj {shapes}",
        ),
        "vbf_aa": (f"the 6 standard inputs for H → γγ {paper}", photons),
        "vbf_aa_all": (f"those and the jet shapes: 9 inputs {paper}", f"{photons} {shapes}"),
        "vbf_aa_step2": (
            f"the 5 inputs against gluon fusion for H → γγ {paper}",
            f"m_jj deta_jj {shapes}",
        ),
        "vbf_shapes": (f"girth and integrated shapes of the tagging jets {paper}", shapes),
        "vbf_vetoes": (f"the outside-lepton and central-jet vetoes {paper}", "olv cjv"),
    }
