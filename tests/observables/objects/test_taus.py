"""Hadronic taus as standard objects."""

import numpy as np
import pandas as pd
import pytest

import observables

TAUS = {
    "Tau_pt": [[30.0, 50.0], [40.0]],
    "Tau_eta": [[0.0, 0.0], [1.0]],
    "Tau_phi": [[0.0, np.pi / 2], [0.0]],
    "Tau_mass": [[0.0, 0.0], [0.8]],
    "Tau_charge": [[1, -1], [1]],
}
FLAT = {
    **{"tau1_px": [50.0], "tau1_py": [0.0], "tau1_pz": [0.0], "tau1_e": [50.0]},
    **{"tau2_px": [0.0], "tau2_py": [20.0], "tau2_pz": [0.0], "tau2_e": [20.0]},
    **{"met_x": [50.0], "met_y": [20.0]},
}


def opened(tmp_path, columns, **options):
    pd.DataFrame(columns).to_parquet(tmp_path / "events.parquet")
    return observables.read(tmp_path / "events.parquet", **options)


def test_a_list_of_taus_gives_numbered_ones_by_falling_pt(tmp_path):
    table = opened(tmp_path, TAUS).table(["tau1_pt", "tau1_charge", "tau2_pt", "m_tautau"])
    np.testing.assert_allclose(table, [[50, -1, 30, 3000**0.5], [40, 1, np.nan, np.nan]])


def test_scaling_the_taus_moves_both_and_the_missing_momentum(tmp_path):
    events = opened(tmp_path, FLAT, units={"tau*": "GeV", "met*": "GeV"})
    assert events.table(["mcol_tautau"]).iloc[0, 0] == pytest.approx(2 * 2000**0.5)
    varied = events.varied(["m_tautau", "met_x"], ["tes: scale tau by 10%"])
    up = varied.table_of("tes_up")[["m_tautau", "met_x"]]
    np.testing.assert_allclose(up, [[1.1 * 2000**0.5, 45]])


def test_other_columns_may_still_be_called_tau(tmp_path):
    events = opened(
        tmp_path, {"lifetime": [1.5], "nsub1": [0.3]}, mapping={"tau": "lifetime", "tau1": "nsub1"}
    )
    np.testing.assert_array_equal(events.table(["tau", "tau1"]), [[1.5, 0.3]])


def test_taus_are_not_made_up_from_particles(tmp_path):
    photon = {f"particle_{part}": [[30.0]] for part in ("px", "e")}
    photon |= {"particle_py": [[0.0]], "particle_pz": [[0.0]], "particle_pdgid": [[22]]}
    for name in ("tau1_pt", "pt_tau1"):
        with pytest.raises(ValueError, match="tau1"):
            opened(tmp_path, photon).table([name])
