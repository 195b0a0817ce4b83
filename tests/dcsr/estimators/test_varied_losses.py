"""Losses that know systematic variations, against closed forms, `mass_shifts` and pyhf."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from dcsr import SymbolicClassifier, SymbolicFeatures, SymbolicRegressor
from dcsr.estimators.tables import FitData
from dcsr.estimators.variations import (
    VariedTable,
    layered,
    significance_of,
    variations_of,
    with_variations,
)
from dcsr.objectives.significance import BinnedFit
from dcsr.objectives.total_error import TotalError
from dcsr.tables.information import linear_information, mass_shifts

SMALL = {"generations": 2, "population_size": 16, "islands": 1, "n_jobs": 1, "random_state": 0}
SUMS = SMALL | {"operators": "+ - *", "max_size": 9}


def two_measurements(count=30_000, seed=0):
    """a and b measure the mass to 20 and 40. The scale moves a by 1, and b by 3."""
    rng = np.random.default_rng(seed)
    mass = rng.choice(np.arange(90, 111.0, 2), count)
    table = pd.DataFrame({"a": rng.normal(mass, 20), "b": rng.normal(mass, 40)})
    return table, mass, {"scale": table + np.array([1, 3])}


def true_error(formula, events):
    """The total error of a formula that is linear in the two measurements."""
    origin, *values = formula(pd.DataFrame({"a": [0.0, 1, 0], "b": [0.0, 0, 1]}))
    shares = (values - origin) / np.sum(values - origin)
    return np.sqrt(shares**2 @ [400, 1600] / events + (shares @ [1, 3]) ** 2)


def two_classes(count=20_000, seed=0):
    """The signal is one unit higher in a and in b. The scale moves the background's a."""
    rng = np.random.default_rng(seed)
    is_signal = np.arange(count) % 2
    table = pd.DataFrame(rng.normal(is_signal[:, None], 1, (count, 2)), columns=["a", "b"])
    return table, is_signal, np.where(is_signal, 100, 10_000) / (count / 2)


def varied_sample(table, target, weight, variations):
    def read(each):
        return {name: each[name].to_numpy() for name in each}

    sample = FitData(read(table), target * 1.0, weight * np.ones(len(table)))
    return with_variations(sample, [VariedTable(table, variations, read)])


def mass_breakdown(values, mass, variations, events=1000, weight=1.0):
    sample = varied_sample(pd.DataFrame({"v": values}), mass, weight, variations)
    settings = {"hypothesis": 100, "window": 10, "expected_events": events}
    loss = TotalError(mass, sample.weight, variations=variations_of(sample), **settings)
    rows = np.arange(len(mass))
    return loss.breakdown_on(rows)(layered(sample, sample.columns)["v"][loss.rows_of(rows)])


@pytest.mark.parametrize("width", [0.3, 3, 20])
@pytest.mark.parametrize("negative_share", [0, 0.15])
def test_the_errors_of_a_gaussian_are_its_width_and_its_larger_shift(width, negative_share):
    rng = np.random.default_rng(1)
    mass = rng.choice(np.arange(90, 111.0, 2), 200_000)
    values, weight = (
        rng.normal(mass, width),
        np.where(rng.random(len(mass)) < negative_share, -1, 1),
    )
    # The rate changes by another factor at each mass, which a fit to the shape does not notice.
    shift, rate = min(width / 6, 0.5), weight * (1.3 + (mass - 100) / 50)
    variations = {"scale": ({"v": values + 0.4 * shift}, {"v": values - shift}), "rate": rate}
    found = mass_breakdown(values, mass, variations, weight=weight)
    assert found["error_statistical"] == pytest.approx(width / 1000**0.5, rel=0.06)
    assert found["error_scale"] == pytest.approx(shift, rel=0.04)
    assert found["error_rate"] < 0.01 * shift


def test_a_narrow_peak_keeps_its_errors_under_a_cube_and_over_a_background():
    rng = np.random.default_rng(4)
    mass = rng.choice([90.0, 100, 110], 30_000)
    values = rng.normal(mass, 1)
    found = mass_breakdown(values**3, mass, {"scale": {"v": (values + 0.1) ** 3}})
    assert found["error_statistical"] == pytest.approx(1000**-0.5, rel=0.05)
    assert found["error_scale"] == pytest.approx(0.1, rel=0.05)

    # The background has as many events in each unit as the signal has in all at one mass.
    flat, grid = rng.uniform(70, 130, 60_000), np.linspace(-8, 8, 801)
    information = np.trapezoid((grid * norm.pdf(grid)) ** 2 / (norm.pdf(grid) + 1), grid)
    moved, weight = np.r_[values + 0.1, flat], np.r_[np.ones(30_000), np.full(60_000, 10)]
    values, mass = np.r_[values, flat], np.r_[mass, flat * np.nan]
    found = mass_breakdown(values, mass, {"scale": {"v": moved}}, weight=weight)
    assert found["error_statistical"] == pytest.approx((1000 * information) ** -0.5, rel=0.12)
    assert found["error_scale"] == pytest.approx(0.1, rel=0.1)


def test_the_kernel_agrees_with_the_shared_shift_when_events_cross_a_cut():
    rng = np.random.default_rng(2)
    mass = rng.choice(np.arange(90, 111.0, 2), 300_000)
    values = mass * rng.lognormal(0, 0.25, len(mass))
    weight, moved = 1.0 * (values > 70), 1.02 * values
    sides = {"scale": (moved, 1.0 * (moved > 70)), "tilt": (values, weight * (1 + values / 2000))}
    variations = {name: {"v": v, "@weight": w} for name, (v, w) in sides.items()}
    found = mass_breakdown(values, mass, variations, weight=weight)
    for name, shift in zip(
        sides, mass_shifts(values, mass, weight, [*sides.values()]), strict=True
    ):
        assert found[f"error_{name}"] == pytest.approx(abs(shift.value), rel=0.05)
    information = linear_information(*(it[weight > 0] for it in (values, mass, weight))).value
    assert found["error_statistical"] == pytest.approx((1000 * information) ** -0.5, rel=0.06)


def test_the_noise_of_a_variation_does_not_add_to_its_squared_shift():
    rng = np.random.default_rng(0)
    mass = rng.choice(np.arange(90, 111.0, 2), 10_000)
    values = rng.normal(mass, 10)
    # This moves a Gaussian by its variance times the slope, at any one mass.
    tilted = 1 + 0.6 * (values - 100) / 100
    clean = mass_breakdown(values, mass, {"tilt": tilted})["error_tilt"]
    squares = []
    for _ in range(200):
        # Opposite noises cancel to first order, and leave their variance of 0.036 in the square.
        noise = rng.normal(0, 1.6, len(mass))
        found = mass_breakdown(values, mass, {"a": tilted + noise, "b": tilted - noise})
        squares += [found["error_a"] ** 2, found["error_b"] ** 2]
    assert clean == pytest.approx(0.6, rel=0.05)
    assert np.mean(squares) == pytest.approx(clean**2, abs=0.012)


def test_the_search_finds_the_sum_in_which_the_shifts_cancel():
    table, mass, variations = two_measurements()
    options = SUMS | {"loss": "resolution", "expected_events": 10_000, "window": 10}
    knowing = SymbolicRegressor(**options).fit(table, mass, variations=variations)
    unaware = SymbolicRegressor(**options).fit(table, mass)
    covariance = np.diag([400, 1600]) / 10_000 + np.outer([1, 3], [1, 3])
    least = np.linalg.inv(covariance).sum() ** -0.5
    assert (
        true_error(knowing.formula_, 10_000) < 1.03 * least < true_error(unaware.formula_, 1e4) / 2
    )
    chosen = knowing.front_[knowing.front_["chosen"]].iloc[0]
    assert chosen["loss"] == pytest.approx(least, rel=0.15)
    parts = chosen[["error_statistical", "error_scale"]].to_numpy(float)
    assert chosen["validation_loss"] == pytest.approx(np.linalg.norm(parts))


def test_a_variable_without_information_does_not_win_by_having_no_shift():
    table, mass, variations = two_measurements(10_000)
    table = table[["a"]].assign(noise=np.random.default_rng(5).normal(100, 20, len(mass)))
    model = SymbolicRegressor(loss="resolution", expected_events=1e6, window=10, **SUMS)
    model.fit(table, mass, variations={"scale": variations["scale"][["a"]]})
    assert "a" in model.formula_.inputs


def test_blocks_backgrounds_and_given_variables_are_varied_too():
    table, mass, variations = two_measurements(20_000)
    rng = np.random.default_rng(3)
    background = pd.DataFrame(rng.normal(100, 60, (5000, 2)), columns=["a", "b"])
    options = SUMS | {"loss": "resolution", "expected_events": 10_000, "window": 10, "max_size": 7}
    model = SymbolicRegressor(blocks={"steady": "3*a - b"}, **options | {"max_size": 8})
    model.fit(table, mass, variations=variations)
    assert true_error(model.formula_, 10_000) < 0.4
    rate = {"rate": np.full(5000, 0.4 * 1.5)}
    model = SymbolicRegressor(given="b", **options)
    model.fit(table, mass, 1, background, 0.4, variations, background_variations=rate)
    assert (model.front_[["error_scale", "error_rate"]].iloc[0] > [0.5, 0]).all()


def pyhf_significance(bins):
    pyhf = pytest.importorskip("pyhf")
    signal, background, variance, *changes = bins
    modifiers = [{"name": "mc", "type": "staterror", "data": list(np.sqrt(variance))}]
    for index, (up, down) in enumerate(zip(changes[::2], changes[1::2], strict=True)):
        data = {"hi_data": list(background + up), "lo_data": list(background + down)}
        modifiers.append({"name": f"source{index}", "type": "histosys", "data": data})
    strength = [{"name": "mu", "type": "normfactor", "data": None}]
    samples = [
        {"name": "signal", "data": list(signal), "modifiers": strength},
        {"name": "background", "data": list(background), "modifiers": modifiers},
    ]
    model = pyhf.Model(
        {"channels": [{"name": "all", "samples": samples}]}, poi_name="mu", validate=False
    )
    data = model.expected_data(model.config.suggested_init())
    settings = (getattr(model.config, f"suggested_{it}")() for it in ("init", "bounds", "fixed"))
    return float(pyhf.infer.test_statistics.q0(0, data, model, *settings)) ** 0.5


@pytest.mark.parametrize("luminosity", [0.1, 1, 30])
def test_the_significance_is_pyhfs(luminosity):
    table, is_signal, weight = two_classes(100_000)
    values, weight = table["a"].to_numpy(), luminosity * weight
    sides = {
        "scale": [(values + 0.05, weight), (values - 0.02, weight)],
        "xs": [(values, 1.1 * weight)],
    }
    fit = BinnedFit(values, is_signal, weight, sides)
    expected = pyhf_significance(fit.contents())
    assert fit.figures()["significance"] == pytest.approx(expected, rel=2e-3)

    variations = {"scale": ({"a": values + 0.05}, {"a": values - 0.02}), "xs": 1.1 * weight}
    sample = varied_sample(table[["a"]], is_signal, weight, variations)
    loss, rows = significance_of(sample, None, None)(), np.arange(len(values))
    layers = layered(sample, sample.columns)["a"][loss.rows_of(rows)]
    assert loss.breakdown_on(rows)(layers)["validation_significance"] == pytest.approx(
        expected, rel=2e-3
    )
    # The search's bins overlap, which costs a little.
    assert loss.significance(loss.loss_on(rows)(layers)) == pytest.approx(expected, rel=0.1)


def mimicking(table, is_signal, weight):
    """An uncertain background that looks like the signal in a, but like the background in b."""
    ratio = norm.pdf(table["a"] - 1) / norm.pdf(table["a"])
    return {"mimic": weight * np.where(is_signal, 1, 1 + 0.2 * ratio.clip(max=30))}


def test_a_discriminant_avoids_what_a_variation_can_mimic():
    table, is_signal, weight = two_classes()
    variations = mimicking(table, is_signal, weight)
    knowing = SymbolicClassifier(loss="significance", **SUMS | {"generations": 4})
    knowing.fit(table, is_signal, weight, variations)
    unaware = SymbolicClassifier(**SUMS).fit(table, is_signal, weight)
    test, labels, weights = two_classes(400_000, seed=1)
    varied = mimicking(test, labels, weights)["mimic"]
    found = []
    for model in (knowing, unaware):
        values = model.formula_(test)
        found.append(BinnedFit(values, labels, weights, {"mimic": [(values, varied)]}).figures())
    assert found[0]["significance"] > 1.15 * found[1]["significance"]
    assert {"validation_significance", "lost_simulation", "lost_mimic"} <= set(knowing.front_)
    assert knowing.short_formula().size <= knowing.formula_.size


def test_a_count_is_made_insensitive_to_a_scale():
    table, is_signal, weight = two_classes(40_000)
    moves = np.array([0.15, 0.05])
    model = SymbolicClassifier(loss="significance", fit_bins=1, **SUMS | {"max_size": 5})
    model.fit(table, is_signal, weight, {"scale": (table + moves, table - moves)})
    test, labels, _ = two_classes(400_000, seed=1)

    def significance(variable):
        """Of the count above the signal's median, in the Gaussian limit."""
        cut = np.median(variable(test[labels == 1]))
        counts = [
            10_000 * np.mean(variable(test[labels == 0] + k * moves) > cut) for k in (0, 1, -1)
        ]
        return 50 / np.sqrt(1.5 * counts[0] + (max(counts) - counts[0]) ** 2)

    # The scale leaves 3b − a as it is, and the log-loss would choose a + b.
    steady = significance(lambda it: 3 * it["b"] - it["a"])
    assert significance(model.formula_) > 0.9 * steady > 2 * significance(lambda it: it.sum(axis=1))


def test_a_learned_variable_adds_significance_to_a_classifier():
    table, is_signal, weight = two_classes(8000)
    model = SymbolicFeatures(loss="significance", baseline=["a"], n_formulas=1, **SUMS)
    model.fit(table, is_signal, weight, {"scale": {"a": table["a"] + 0.1}})
    assert "b" in model.formulas_[0].inputs
    assert 0.2 < model.gains_[0] < 2


def test_a_discriminant_with_variations_can_be_decorrelated():
    table, is_signal, weight = two_classes(8000)
    model = SymbolicClassifier(loss="significance", decorrelate="b", **SUMS)
    model.fit(table, is_signal, weight, {"scale": {"a": table["a"] + 0.02}})
    background = table[is_signal == 0]
    assert np.corrcoef(model.formula_(background), background["a"])[0, 1] > 0.8
    assert abs(np.corrcoef(model.formula_(background), background["b"])[0, 1]) < 0.1


def test_a_seed_fixes_the_result_and_a_checkpoint_notices_other_variations(tmp_path):
    table, mass, variations = two_measurements(3000)
    options = SUMS | {"loss": "resolution", "expected_events": 1000, "window": 10, "islands": 2}
    whole = SymbolicRegressor(**options | {"n_jobs": 2}).fit(table, mass, variations=variations)
    options |= {"checkpoint": tmp_path / "search.json.gz", "warm_start": True}
    SymbolicRegressor(**options | {"generations": 1}).fit(table, mass, variations=variations)
    resumed = SymbolicRegressor(**options)
    resumed.fit(table[::-1], mass[::-1], variations={"scale": variations["scale"][::-1]})
    assert resumed.front_["loss"].tolist() == whole.front_["loss"].tolist()
    for other in ({"scale": table + 1}, {"other": variations["scale"]}, None):
        with pytest.raises(ValueError, match=r"cannot resume.*the variation 'scale'"):
            SymbolicRegressor(**options).fit(table, mass, variations=other)


@pytest.mark.parametrize("kind", [SymbolicRegressor, SymbolicClassifier, SymbolicFeatures])
def test_a_varied_table_is_converted_to_the_units_that_a_parameter_declares(kind):
    table, mass, variations = two_measurements(2000)
    in_mev = 1000 * variations["scale"]
    in_mev.attrs["units"] = {"a": "MeV", "b": "MeV"}
    options = SUMS | {"units": {"a": "GeV", "b": "GeV"}, "expected_events": 1000, "generations": 1}
    if kind is SymbolicRegressor:
        options |= {"loss": "resolution", "window": 10, "target_unit": "GeV"}
    else:
        options, mass = options | {"loss": "significance"}, mass > 100
    options |= {"n_formulas": 1, "baseline": ["b"]} if kind is SymbolicFeatures else {}
    ours, theirs = (
        kind(**options).fit(table, mass, variations={"scale": it})
        for it in (in_mev, variations["scale"])
    )
    if kind is SymbolicFeatures:
        assert ours.gains_ == pytest.approx(theirs.gains_, rel=1e-3)
    else:
        assert ours.front_["loss"].min() == pytest.approx(theirs.front_["loss"].min(), rel=1e-3)


TABLE, MASS, _ = two_measurements(500)


@pytest.mark.parametrize(
    ("variation", "message"),
    [
        (TABLE[:400] + 1, "has 400 rows, but the table has 500"),
        (TABLE[::-1] + 1, "another index"),
        (pd.Series(np.linspace(1, 2, 500))[::-1], "another index"),
        ({"a": TABLE["a"] + 1, "b": TABLE["b"][::-1]}, "another index"),
        (1000 * TABLE, "changes 'a' by a factor of 1e.03; give it in the table's unit"),
        (np.full(500, 0.01), "changes the weights by a factor of 0.01"),
        (TABLE[::-1].reset_index(drop=True), "unrelated to the table's, row by row"),
        ({"c": TABLE["a"]}, "changes 'c', but the table has no column 'c'"),
        ((TABLE, np.ones(500)), "changes neither an input nor the weights"),
        ((TABLE + 1,) * 3, "has 3 members"),
        (TABLE["a"] + 1, "stands for weights"),
        ((TABLE + 1, {"a": TABLE["a"].mask(TABLE.index == 3)}), r"\(down\), column 'a' holds NaN"),
        (np.zeros(500), "must have a positive sum"),
        (1.03, "must be a table of the varied columns"),
    ],
)
def test_a_bad_variation_is_named(variation, message):
    model = SymbolicRegressor(loss="resolution", expected_events=100, **SMALL)
    with pytest.raises(ValueError, match=message) as error:
        model.fit(TABLE, MASS, variations={"jes": variation})
    assert "'jes'" in str(error.value)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (SymbolicRegressor(), "`variations` cannot be used by 'squared'; pass loss='resolution'"),
        (SymbolicRegressor(loss="resolution"), "pass `expected_events`"),
        (SymbolicRegressor(loss="resolution", expected_events=0), "must be above 0"),
        (SymbolicClassifier(), "pass loss='significance'"),
        (SymbolicFeatures(), "pass loss='significance'"),
    ],
)
def test_a_loss_that_cannot_use_variations_says_so(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(TABLE, MASS > 100, variations={"jes": TABLE + 1})
