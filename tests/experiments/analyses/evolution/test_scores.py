import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

BRIEF = ("--generations", 2, "--population-size", 32, "--max-size", 9, "--jobs", 1)


def scores(cli, folder, width, *options):
    """Of a search among 2,000 events whose one input is half the mass, beside that input."""
    rng = np.random.default_rng(0)
    mass = rng.uniform(120, 200, 2000)
    table = pd.DataFrame({"half": rng.normal(mass, width) / 2, "m": mass})
    table.attrs["units"] = {"half": "GeV", "m": "GeV"}
    table.to_parquet(folder / "events.parquet")
    command = ("evolve", folder / "events.parquet", "--target", "m", "--loss", "resolution")
    outcome = cli(*command, "--compare", "half", *BRIEF, *options, "--out", folder / "run")
    assert outcome.status == 0
    return json.loads(Path(folder, "run/results.json").read_text())["results"]["test"], outcome


@pytest.mark.parametrize("options", [(), ("--constant", "m_W=80.4 GeV")])
def test_a_small_run_has_a_resolution_and_a_rival_calibrated_alike(cli, tmp_path, options):
    (_, own), (name, rival) = scores(cli, tmp_path, 5, *options)[0].items()
    assert "× half" in name and name.endswith("half") == (not options)
    for row in (own, rival):
        resolution = row["resolution × √N"]
        assert resolution["value"] == pytest.approx(5, abs=3 * resolution["error"])
        assert 0.1 < resolution["error"] < 0.7
        # The mean of |x| for a Gaussian, over the masses.
        assert row["relative error"]["value"] == pytest.approx(0.0255, rel=0.12)


def test_information_within_its_noise_gives_a_bound(cli, tmp_path):
    found, outcome = scores(cli, tmp_path, 2000)
    information = next(iter(found.values()))["information"]
    assert abs(information["value"]) < 2 * information["error"]
    assert "resolution × √N is above" in outcome.err
