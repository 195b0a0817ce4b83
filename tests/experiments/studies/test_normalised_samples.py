import numpy as np
import pytest
import uproot

from experiments.studies import check_study

STUDY = """
title = "Skims"
luminosity = 10

[samples.signal]
files = "signal.root"
{keys}

[samples.background]
files = "background.root"
cross_section = "1 pb"

[stages.limit]
kind = "limit"
signal = "signal"
background = "background"
variables = "x"
"""


def test_naming_a_generators_weight_does_not_make_it_fb(tmp_path, monkeypatch):
    monkeypatch.setenv("DCSR_CACHE", str(tmp_path / "cache"))
    for name in ("signal", "background"):
        with uproot.recreate(tmp_path / f"{name}.root") as file:
            file.mktree("Events", {"x": np.arange(4.0), "genWeight": np.full(4, 10.0)})
            file.mktree("Runs", {"genEventSumw": np.array([100.0])})

    def check(keys):
        (tmp_path / "study.toml").write_text(STUDY.format(keys=keys))
        check_study(tmp_path / "study.toml")

    with pytest.raises(ValueError, match="needs weights in fb"):
        check('weight = "genWeight"')
    check('weight = "genWeight"\nscale = 0.02')
    check('weight = "2*genWeight/genEventSumw"')
