import hist
import numpy as np
import pandas as pd
import pytest
from iminuit import Minuit, cost
from scipy.stats import norm

from dcsr import Formula, MeasurementFit, Measurements, fit_measurements

EDGES = np.array([0, 0.3, 0.5, 1, 2, 3.5, 6, 9, 14, 20, 30])
X = np.linspace(1, 5, 12)
DECAY = "n/tau*exp(-t/tau)", {"n": 300, "tau": "1 ps"}


def decays(seed=0, events=500):
    counts = np.random.default_rng(seed).poisson(events * -np.diff(np.exp(-EDGES / 1.5)))
    return Measurements.of(counts, {"t": EDGES}, units={"t": "ps"})


def minimised(function, *start):
    minuit = Minuit(function, *start)
    minuit.tol, minuit.strategy = 1e-5, 2
    return minuit.migrad().hesse()


def assert_agrees(fit, minuit, rel):
    assert fit.chi2 == pytest.approx(minuit.fval, abs=1e-4)
    assert abs((fit.constants["value"].to_numpy() - minuit.values) / minuit.errors).max() < 0.01
    scale = np.outer(minuit.errors, minuit.errors)
    assert abs((fit.covariance.to_numpy() - minuit.covariance) / scale).max() < rel


def test_counts_in_wide_and_empty_bins_agree_with_minuit():
    data = decays()
    assert not data.values[-1]
    peer = cost.ExtendedBinnedNLL(data.values, EDGES, lambda t, n, tau: -n * np.exp(-t / tau))
    fit = fit_measurements(data, *DECAY)
    assert_agrees(fit, minimised(peer, 500, 1.5), 0.02)
    assert (fit.ndf, fit.formula.unit) == (8, "1/ps")
    assert np.sum(fit.pulls**2) == pytest.approx(fit.chi2)


def test_asymmetric_errors_agree_with_minuit():
    y = 3 * X**-1.4 + np.random.default_rng(1).normal(0, 0.03, 12)
    down, up = np.full(12, 0.02), np.linspace(0.03, 0.08, 12)

    def chi2(a, b):
        return np.sum(((a * X**b - y) / np.where(a * X**b > y, up, down)) ** 2)

    fit = fit_measurements(Measurements.of(y, {"x": X}, (down, up)), "a*x**b", {"a": 1, "b": -1})
    assert_agrees(fit, minimised(chi2, 3, -1.4), 0.03)


def test_a_covariance_gives_generalised_least_squares_and_its_band():
    covariance = 0.04 * 0.8 ** abs(X[:, None] - X) + 0.01 * np.eye(12)
    y = np.random.default_rng(2).multivariate_normal(0.5 * X**2, covariance, method="cholesky")
    data = Measurements.of(y, {"x": X}, covariance=covariance)
    fit = fit_measurements(data, "a + b*x + c*x**2", {"a": 0, "b": 0, "c": 0})
    design, inverse = np.vander(X, 3, increasing=True), np.linalg.inv(covariance)
    exact = np.linalg.inv(design.T @ inverse @ design)
    best = exact @ design.T @ inverse @ y
    assert fit.constants["value"].tolist() == pytest.approx(best, abs=1e-6)
    assert fit.covariance.to_numpy() == pytest.approx(exact, rel=1e-5)
    assert fit.chi2 == pytest.approx((y - design @ best) @ inverse @ (y - design @ best))
    assert fit.band({"x": [7.0]})[1] ** 2 == pytest.approx([1, 7, 49] @ exact @ [1, 7, 49], 1e-5)
    part = data.outside(2, 3)
    kept = (X <= 2) | (X >= 3)
    assert part.correlation * np.outer(*part.errors) == pytest.approx(covariance[kept][:, kept])


def test_a_constant_that_is_fitted_to_zero_keeps_its_error():
    data = Measurements.of(2 * X, {"x": X}, 0.1)
    fit = fit_measurements(data, "a + b*x", {"a": 1, "b": 1})
    exact = np.polyfit(X, 2 * X, 1, w=np.full(12, 10), cov="unscaled")[1][::-1, ::-1]
    assert fit.covariance.to_numpy() == pytest.approx(exact, rel=1e-4)


def test_a_peak_narrower_than_its_bins_is_integrated():
    edges = np.array([0, 40, 49, 50.5, 52, 60, 100])
    totals = 1000 * np.diff(norm(50, 1).cdf(edges)) + 2 * np.diff(edges)
    data = Measurements.of(totals, {"m": edges}, np.sqrt(totals), contents="totals")
    start = {"n": 800, "mu": 50.2, "s": 1.3, "b": 1}
    fit = fit_measurements(data, "n/(s*sqrt(2*pi))*exp(-((m - mu)/s)**2/2) + b", start)
    assert fit.constants["value"].tolist() == pytest.approx([1000, 50, 1, 2], rel=1e-4)


def test_averages_in_degrees_and_constants_in_other_units():
    edges = np.array([0, 30, 90, 120, 180])
    means = 5 + 2 * np.diff(np.sin(np.radians(edges))) / np.diff(np.radians(edges))
    options = {"contents": "averages", "units": {"angle": "deg"}, "unit": "pb"}
    data = Measurements.of(means, {"angle": edges}, 0.1, **options)
    fit = fit_measurements(data, "a + b*cos(angle)", {"a": "1 pb", "b": "1 fb"})
    assert fit.constants["value"].tolist() == pytest.approx([5, 2000])
    table = pd.DataFrame({"angle": [np.pi]})
    table.attrs["units"] = {"angle": "rad"}
    assert fit.formula(table) == pytest.approx([3])
    assert fit.band(table)[0] == pytest.approx([3])


def test_a_histogram_of_two_axes():
    edges = [0, 1, 3, 4], [0, 2, 3]
    axes = [hist.axis.Variable(it, name=name) for it, name in zip(edges, "uv", strict=True)]
    counts = 6 * np.outer(np.diff(np.square(edges[0])) / 2, np.diff(np.power(edges[1], 3)) / 3)
    data = Measurements.of_histogram(hist.Hist(*axes, data=counts.round()))
    fit = fit_measurements(data, "a*u*v**2", {"a": 1})
    assert fit.constants.loc["a"].tolist()[:2] == pytest.approx([6, 6 / counts.sum() ** 0.5])


def test_the_band_of_a_true_formula_covers():
    truth = 2000 * -np.diff(np.exp(-EDGES / 1.5))
    fits = [fit_measurements(decays(seed, 2000), *DECAY) for seed in range(150)]
    misses = np.array([(each.expected - truth) / each.band()[1] for each in fits])
    assert misses[:, :7].std(axis=0) == pytest.approx(1, abs=0.17)


@pytest.fixture(scope="module")
def searched():
    return fit_measurements(decays(3, 20_000), generations=1, n_jobs=1)


def test_a_search_finds_a_lifetime_from_wide_bins(searched):
    known = fit_measurements(searched.data, *DECAY)
    assert str(searched.formula) == "p0*exp(-t/p1)"
    assert searched.constants.loc["p1"].tolist()[:2] == pytest.approx(
        known.constants.loc["tau"].tolist()[:2], 1e-4
    )
    assert searched.expected == pytest.approx(known.expected, rel=1e-3)
    assert searched.band(form=False)[1] == pytest.approx(known.band()[1], rel=0.01)
    assert (searched.band()[1] > searched.band(form=False)[1]).all()


def test_a_saved_fit_and_its_formula_give_the_same_again(searched, tmp_path):
    searched.save(tmp_path / "fit.json")
    loaded, points = MeasurementFit.load(tmp_path), {"t": [0.1, 4.0]}
    assert np.array_equal(loaded.band(points), searched.band(points))
    formula = Formula.from_dict(loaded.formula.to_dict())
    assert formula(points) == pytest.approx(searched.band(points)[0], rel=1e-9)
    with pytest.raises(FileExistsError):
        searched.save(tmp_path / "fit.json")


def test_a_poor_fit_is_flagged():
    with pytest.warns(UserWarning, match="does not describe"):
        fit_measurements(decays(), "a", {"a": "1 1/ps"})


@pytest.mark.parametrize(
    ("formula", "constants", "message"),
    [
        ("a*b*exp(-t/c)", {"a": 1, "b": "100 1/ps", "c": "1 ps"}, "do not fix b"),
        ("a*exp(-t/c)", {"a": 1, "c": "1 ps"}, "has the unit"),
        ("a", {"a": "-1 1/ps"}, "not finite and positive"),
        ("a", {"a": "1 1/ps", "t": 1}, "name of a variable"),
        ("a", None, "go together"),
    ],
)
def test_formulas_that_cannot_be_fitted(formula, constants, message):
    with pytest.raises(ValueError, match=message):
        fit_measurements(decays(), formula, constants)


@pytest.mark.parametrize(
    ("values", "at", "options", "message"),
    [
        ([1.5, 2], [0, 1], {}, "not counts need"),
        ([1, 2], [0, 1, 2], {"errors": 1}, "what the bins hold"),
        ([1, 2], [0, 2, 1], {}, "must end above"),
        ([1, 2], [0, 1], {"errors": [1, 0]}, "measurement 1 must be positive"),
        ([1, 2], [0, 1], {"covariance": [[1, -1], [-1, 1]]}, "leave out one bin"),
        ([1, np.nan], [0, 1], {"errors": 1}, "finite"),
        ([1, 2], [0, 1, 2, 3], {}, "2 values, 3 edges"),
    ],
)
def test_unsound_measurements_are_refused(values, at, options, message):
    with pytest.raises(ValueError, match=message):
        Measurements.of(values, {"x": at}, **options)
