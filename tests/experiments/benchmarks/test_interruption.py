import pytest

from dcsr.search.evolution import Evolution


@pytest.mark.filterwarnings("ignore:the search was interrupted")
@pytest.mark.parametrize("benchmark", [("laws",), ("peers", "--engine", "dcsr")])
def test_ctrl_c_ends_a_benchmark_and_records_no_cut_fit(benchmark, cli, monkeypatch, tmp_path):
    step = Evolution.step

    def interrupted(evolution):
        step(evolution)
        raise KeyboardInterrupt

    monkeypatch.setattr(Evolution, "step", interrupted)
    outcome = cli("bench", *benchmark, "--quick", "--jobs", 1, "--out", tmp_path / "b.json")
    assert outcome.status == 130 and not list(tmp_path.rglob("*.json"))
