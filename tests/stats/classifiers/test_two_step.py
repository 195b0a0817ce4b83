import numpy as np
import pytest

import stats

QUICK = stats.Fisher()


@pytest.fixture(scope="module")
def samples():
    """`decay` tells the continuum from both Higgs processes, and `jets` those from each other."""
    rng = np.random.default_rng(0)
    centres, yields = [(2, 1.5), (2, 0), (0, 1.5)], [100, 100, 1000]
    return stats.Dataset.from_samples(
        *(
            dict(zip(("decay", "jets"), rng.normal(c, 1, (8000, 2)).T, strict=True))
            for c in centres
        ),
        names=["vbf", "ggf", "top"],
        weights=[np.full(8000, amount / 8000) for amount in yields],
    )


def test_two_steps_keep_the_yield_and_cut_the_contamination(samples):
    result = stats.two_step_bdt(samples, "ggf", 30, ["decay"], ["jets"], QUICK, jobs=1)
    assert list(result.one_step) == [
        "first-step variables",
        "all variables",
        "second-step variables",
    ]
    for point in (result.two_step, *result.scan, *result.one_step.values()):
        vbf, ggf, top = (
            samples.weights[point.passed & (samples.process == i)].sum() for i in range(3)
        )
        assert point.yields["vbf"].value == pytest.approx(vbf) == pytest.approx(30, rel=0.01)
        assert point.purity.value == pytest.approx(vbf / (vbf + ggf + top))
        assert point.contamination.value == pytest.approx(ggf / (vbf + ggf))
    assert result.one_step["first-step variables"].contamination.value == pytest.approx(
        0.5, abs=0.02
    )
    ratio = result.contamination_ratios["all variables"]
    assert ratio.value < 1 - 3 * ratio.error


def test_a_fixed_first_cut_gives_the_analytic_contamination(samples):
    # A score of 0 lies midway, at decay = 1, which 84.1% of both Higgs processes pass. Keeping
    # half of that signal puts the second cut at jets = 1.5, which 6.68% of ggF passes.
    result = stats.two_step_bdt(samples, "ggf", 42.07, ["decay"], ["jets"], QUICK, first_cuts=[0])
    found = result.two_step.contamination
    assert found.value == pytest.approx(0.0668 / 0.5668, abs=3 * found.error)


def test_errors_equal_the_spread_though_few_signal_events_place_the_cut():
    centres, sizes, figures = [(2, 1.5), (2, 0), (0, 1.5)], [500, 3000, 3000], []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        tables = [
            rng.normal(c, 1, (rng.poisson(n), 2)) for c, n in zip(centres, sizes, strict=True)
        ]
        weights = [np.full(len(table), 100 / n) for table, n in zip(tables, sizes, strict=True)]
        data = stats.Dataset.from_samples(*tables, names=["vbf", "ggf", "top"], weights=weights)
        result = stats.two_step_bdt(
            data, "ggf", 42, ["x0"], ["x1"], QUICK, first_cuts=[0], folds=2, jobs=1
        )
        point, ratio = result.two_step, result.contamination_ratios["first-step variables"]
        estimates = point.contamination, point.purity, point.yields["ggf"], ratio
        figures.append([(each.value, each.error) for each in estimates])
    values, errors = np.array(figures).T
    assert values.std(axis=1) == pytest.approx(errors.mean(axis=1), rel=0.25)


@pytest.mark.parametrize(
    ("look_alike", "target", "cuts", "message"),
    [
        ("ggf", 101, None, "cannot be reached"),
        ("ggf", 90, [0.9], "no first cut leaves"),
        ("ww", 30, None, "choose from ggf, top"),
    ],
)
def test_bad_input_is_named(samples, look_alike, target, cuts, message):
    with pytest.raises(ValueError, match=message):
        stats.two_step_bdt(samples, look_alike, target, classifier=QUICK, first_cuts=cuts)


def test_a_sample_with_no_event_left_has_the_error_of_one(samples):
    far = {"decay": np.linspace(-9, -8, 20), "jets": np.linspace(0, 1, 20)}
    parts = [samples.table[samples.process == code] for code in (0, 1)]
    weights = [np.full(8000, 100 / 8000)] * 2 + [np.full(20, 3.0)]
    data = stats.Dataset.from_samples(*parts, far, names=samples.processes, weights=weights)
    point = stats.two_step_bdt(data, "ggf", 30, ["decay"], ["jets"], QUICK, first_cuts=[0]).two_step
    assert point.yields["top"] == stats.Estimate(0, 3)
    assert point.purity.error > point.purity.value - 30 / (30 / point.purity.value + 3)
