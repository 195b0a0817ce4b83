"""The catalogue as the manual, `dcsr compute` and the benchmark use it."""

import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import observables
from observables import catalogue, compute, jets
from observables.library import reconstruction
from observables.library.catalogue import Catalogue

MANUAL = Path(__file__).parents[3] / "docs" / "observables.md"


def test_the_manual_example_runs(monkeypatch):
    own = Catalogue()
    for name, value in (("catalogue", own), ("compute", own.compute), ("register", own.register)):
        monkeypatch.setattr(observables, name, value)
    names = {}
    exec(re.search(r"```python\n(.*?)```", MANUAL.read_text("utf-8"), re.DOTALL)[1], names)
    assert_allclose(own.compute(names["table"], ["s_mass", "balance"]), [[200, 1]])


def test_the_manual_names_every_group():
    text = MANUAL.read_text("utf-8")
    assert [group for group in catalogue.groups if f"`{group}`" not in text] == []


def test_compute_clusters_a_file_once_for_cuts_and_columns(cli, particles, tmp_path, monkeypatch):
    wanted = ["m_bb_trimmed", "girth_b1", "vbf_shapes_ak05"]
    expected = compute(particles, wanted).query("m_bb_ak05 > 112")
    assert 0 < len(expected) < len(particles)
    clustered = []

    def counted(momenta, *settings):
        clustered.append(len(momenta.counts))
        return jets.cluster(momenta, *settings)

    monkeypatch.setattr(reconstruction, "cluster", counted)
    source, out = tmp_path / "particles.parquet", tmp_path / "out.parquet"
    particles.to_parquet(source)
    options = [word for name in wanted for word in ("--variable", name)]
    assert (
        cli("compute", source, *options, "--cut", "m_bb_ak05 > 112 GeV", "--out", out).status == 0
    )
    assert_allclose(pd.read_parquet(out)[expected.columns], expected)
    assert sum(clustered) == len(particles)


def test_the_benchmark_runs(cli, data):
    pytest.importorskip("pythia8mc")
    outcome = cli("bench", "observables", "--quick", "--data", data)
    assert outcome.status == 0
    assert "time over FastJet's clustering" in outcome.out
    assert "target" not in outcome.out


@pytest.mark.parametrize("first", ["pass", "from observables.library.catalogue import compute"])
def test_the_catalogue_is_the_mapping_whatever_was_imported_first(first):
    program = f"{first}; import observables; print(observables.catalogue['s_mass'].unit)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "GeV\n"
