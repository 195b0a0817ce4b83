import numpy as np
import pytest
import uproot

from experiments.studies import check_study
from experiments.studies.sample_settings import FileSampleKeys
from experiments.studies.samples import StudySample

EVENT = "<event>\n1 1 3.0 91 0 0\n11 1 0 0 0 0 3 4 0 5 0 0 9\n</event>\n"
INIT = "<init>\n11 -11 45 45 0 0 0 0 -4 1\n3.0 0.01 3.0 1\n</init>\n"
LHE = f'<LesHouchesEvents version="1.0">\n{INIT}{4 * EVENT}</LesHouchesEvents>\n'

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

    with pytest.raises(ValueError, match=r"not normalised.*key cross_section"):
        check('weight = "genWeight"')
    check('weight = "genWeight"\nscale = 0.02')
    check('weight = "2*genWeight/genEventSumw"')


@pytest.mark.parametrize(
    ("text", "keys", "expected"),
    [
        ("x,weight\n1,2\n", {}, 20),
        ("x,w [pb]\n1,2\n", {"weight": "w"}, 20_000),
        ("x,w [pb]\n1,2\n", {"weight": "1000*w"}, 20_000),
        ("x,w [pb]\n1,2\n", {"weight": "1.5*w"}, 30_000),
        ("x,w [pb]\n1,2\n", {"weight": "500*w", "luminosity": None}, 1000),
        ("x,genWeight\n1,2\n", {"weight": "genWeight", "scale": 0.5}, 10),
        (LHE, {"scale": 1.5}, 45_000),
        (LHE, {"weight": "250 fb * weight"}, 30_000),
        (LHE, {"weight": "weight", "scale": 250}, "unclear whether scale"),
        (LHE, {"weight": "1.5*weight"}, "may or may not be in fb"),
    ],
)
def test_the_yield_of_a_sample_from_files(tmp_path, text, keys, expected):
    (tmp_path / "events").write_text(text)
    settings = FileSampleKeys(files=["events"], **({"luminosity": 10} | keys))
    sample = StudySample("one", settings, tmp_path, tmp_path / "cache", 1)
    if isinstance(expected, str):
        with pytest.raises(ValueError, match=expected):
            sample.check()
    else:
        sample.check()
        assert sample.cut_flow["expected"].iloc[-1] == pytest.approx(expected)
