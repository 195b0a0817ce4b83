"""Weights at a luminosity, against sums that can be done by hand."""

import pandas as pd
import pytest

import observables


@pytest.fixture
def path(tmp_path):
    table = pd.DataFrame({"label": [0, 0, 1, 1, 1], "x": range(5), "w": [4.0, 2, 3, -1, 2]})
    table.to_parquet(tmp_path / "a.parquet")
    return tmp_path / "a.parquet"


def test_the_cross_section_is_that_of_all_events_before_the_cuts(path):
    events = observables.read(path, weight="w", cuts=["label == 1", "x > 2"])
    # The weights sum to 10, of which 1 passes, and 2 pb × 3 fb⁻¹ are 6,000 events.
    assert events.weights.sum() * events.to_yields(3, "2 pb") == pytest.approx(600)


@pytest.mark.parametrize("read_first", [False, True])
def test_a_cut_may_pick_the_process_that_has_the_cross_section(path, read_first):
    events = observables.read(path, weight="w", cuts=["label == 1", "x > 2"])
    if read_first:
        events.table(["x"])
    assert events.to_yields(3, "2 pb", process_cuts=1) == pytest.approx(6000 / 4)


@pytest.mark.parametrize(
    ("luminosity", "cuts", "message"),
    [(0, 0, "`luminosity` must be positive"), (1, 2, "`process_cuts`"), (1, 1, "positive sum")],
)
def test_refusals(path, luminosity, cuts, message):
    events = observables.read(path, weight="w", cuts=["label == 7"])
    with pytest.raises(ValueError, match=message):
        events.to_yields(luminosity, 1, process_cuts=cuts)
