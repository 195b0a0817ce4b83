import json

import hist
import numpy as np
import pytest
import uproot
from iminuit import Minuit, cost
from scipy.stats import norm

from dcsr import Formula, MeasurementFit

EDGES = np.r_[np.arange(100, 160, 3.0), 160, 180, 220]
SIGNAL = 200 * np.diff(norm(125, 3).cdf(EDGES))
FORMULA = "--formula", "n/w*exp(-m/w)", "--constant", "n=1e5", "--constant", "w=30 GeV"


def cumulative(m, n, w):
    return -n * np.exp(-m / w)


@pytest.fixture
def counts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, background = np.random.default_rng(0), np.diff(cumulative(EDGES, 3e5, 30))
    drawn = {"data": rng.poisson(background + SIGNAL), "control": rng.poisson(background)}
    with uproot.recreate("h.root") as file:
        for name, values in (drawn | {"sig": SIGNAL}).items():
            sums = np.c_[values, values * (name != "sig")].astype(float)
            axis = hist.axis.Variable(EDGES, label="m [GeV]")
            file[name] = hist.Hist(axis, storage=hist.storage.Weight(), data=sums)
    return drawn


def limit(cli, *more):
    names = "--signal", "sig", "--data", "data", "--background-formula", "fit"
    return cli("limit", "--histograms", "h.root", *names, "--jobs", 1, *more)


@pytest.mark.parametrize("is_constrained", [False, True])
def test_a_smooth_background_gives_the_strength_of_a_direct_fit(cli, counts, is_constrained):
    source = ["h.root:control"] if is_constrained else ["h.root:data", "--blind", 115, 135]
    outcome = cli("fit", *source, *FORMULA, "--out", "fit", "--jobs", 1)
    assert outcome.status == 0, outcome.err
    fit = MeasurementFit.load("fit")
    assert f"χ²/ndf = {fit.chi2:.1f}/{20 if is_constrained else 13}" in outcome.out
    assert Formula.load("fit/formula.json") == fit.formula

    def with_signal(m, n, w, mu):
        return cumulative(m, n, w) + 200 * mu * norm(125, 3).cdf(m)

    peer = cost.ExtendedBinnedNLL(counts["data"], EDGES, with_signal)
    if is_constrained:
        peer += cost.ExtendedBinnedNLL(counts["control"], EDGES, cumulative)
    minuit = Minuit(peer, n=3e5, w=30, mu=1).migrad().hesse()
    outcome = limit(cli, *["--constrain-formula"] * is_constrained)
    assert outcome.status == 0, outcome.err
    assert f"{minuit.values['mu']:.2f} ± {minuit.errors['mu']:.2f}" in outcome.out


def test_data_cannot_constrain_their_own_background(cli, counts, tmp_path):
    cli("fit", "h.root:data", "--range", 100, 180, *FORMULA, "--out", "fit", "--jobs", 1)
    results = json.loads((tmp_path / "fit/results.json").read_bytes())["results"]
    assert np.sum(results["expected"]) == pytest.approx(counts["data"][:-1].sum())
    assert "would count twice" in limit(cli, "--constrain-formula").err


def test_the_benchmark_of_spectra_runs(cli):
    outcome = cli("bench", "spectra", "--quick")
    assert outcome.status == 0, outcome.err
    assert "dijet: bins with the truth in the 1σ band" in outcome.out
