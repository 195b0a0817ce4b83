"""The built-in studies of the top mass and of H → ττ, at their smallest size."""

import pytest

from experiments.studies import load_study, run_study

pytest.importorskip("pythia8mc")


@pytest.mark.parametrize(("name", "rival"), [("top-mass", "m_lb_minimax"), ("tau-mass", "mt_true")])
def test_a_study_measures_what_its_claims_name(tmp_path, name, rival):
    done = run_study(name, tmp_path / "out", size="tiny", jobs=1)
    tests = [test for claim in load_study(name, "tiny").heading.claims for test in claim.tests]
    assert {number for test in tests for number in test.names} <= done.numbers.keys()
    # A share is a ratio of informations, and a resolution is 1/√I.
    ceiling, own = (
        done.numbers[f"learned.{it}.resolution"] for it in ("ceiling", f"rivals.{rival}")
    )
    share = done.numbers[f"learned.rivals.{rival}.share"]
    assert share.value == pytest.approx((ceiling.value / own.value) ** 2, rel=0.3)
    assert "share of the ceiling" in done.report.read_text(encoding="utf-8").lower()
