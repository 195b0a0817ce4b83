from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skops.io
from scipy.stats import ks_2samp, norm
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import stats

QUICK = stats.BoostedTrees(20, 3, 0.3, 32)


def gaussians(events=3000, seed=0):
    """`a` and `b` are each one sigma apart, and `noise` is not."""
    rng, label = np.random.default_rng(seed), np.arange(events) % 2
    values = rng.normal(size=(events, 3)) + np.outer(label, [1, 1, 0])
    table = pd.DataFrame(values, columns=["a", "b", "noise"])
    table.attrs["units"] = {"a": "GeV", "b": "rad"}
    return table, label, rng.uniform(0.5, 1.5, events)


def validate(data, variables=None, classifier=QUICK):
    return stats.cross_validate(data, variables, classifier, jobs=1)


@pytest.fixture(scope="module")
def validation():
    return validate(stats.Dataset.of(*gaussians()))


def test_the_trees_are_scikit_learns_also_for_missing_and_unseen_values():
    rng = np.random.default_rng(0)
    label = np.arange(2000) % 2
    values = np.round(3 * rng.normal(size=(2000, 3)) + label[:, None])
    values[rng.uniform(size=2000) < 0.1 + 0.3 * label, 0] = np.nan
    peer = HistGradientBoostingClassifier(
        max_iter=15, max_depth=4, learning_rate=0.05, min_samples_leaf=30, l2_regularization=1
    ).fit(values, label)
    new = np.vstack([values, [[np.nan] * 3, [np.inf, -np.inf, 99]]])
    ours = stats.BoostedTrees(15).fit(values, label)
    assert ours.decision_function(new) == pytest.approx(peer.decision_function(new), abs=1e-9)


@pytest.mark.parametrize(
    "classifier",
    [
        QUICK,
        stats.Fisher(),
        stats.BinnedLikelihood(),
        LogisticRegression(),
        LinearSVC(),
        KNeighborsClassifier(80),
    ],
    ids=lambda model: type(model).__name__,
)
def test_every_classifier_nears_the_best_auc_with_odd_weights_and_missing_values(classifier):
    table, label, weights = gaussians()
    table.loc[::41, "a"] = np.nan
    weights[::25] *= -1
    result = validate(
        stats.Dataset.of(table, label, weights * np.where(label, 1e-8, 1)), ["a", "b"], classifier
    )
    assert result.auc.value == pytest.approx(norm.cdf(1), abs=0.03)
    assert np.abs(result.scores).max() <= 1
    assert abs(result.scores.mean()) < 0.1
    assert "negative weights" in result.notes[0]


def test_fisher_equals_linear_discriminant_analysis():
    table, label, _ = gaussians()
    table["a"] *= 1e6
    expected = LinearDiscriminantAnalysis().fit(table, label).decision_function(table)
    ours = stats.Fisher().fit(table.assign(copy=table.b, constant=0.1, absent=np.nan), label)
    found = ours.decision_function(table.assign(copy=table.b, constant=0.1, absent=np.nan))
    assert found == pytest.approx(expected, rel=2e-3, abs=1e-3)


def test_negative_weights_cancel_in_training():
    # The background's bump at 2 is taken out again by events of negative weight.
    rng = np.random.default_rng(0)
    values = np.concatenate([rng.uniform(-3, 3, 8000), rng.uniform(1.5, 2.5, 8000)])
    label, weights = np.arange(16_000) < 4000, np.repeat([1, -1], [12_000, 4000])
    model = stats.BoostedTrees(20, 2, 0.3, 24).fit(values[:, None], label, weights)
    inside = model.decision_function(np.linspace(1.7, 2.3, 9)[:, None]).mean()
    assert abs(inside) < 0.3  # Dropping the negative events would give −1.25.


def test_scores_are_out_of_fold_even_with_copies_of_events():
    rng = np.random.default_rng(0)
    values, label = np.tile(rng.normal(size=(500, 2)), (3, 1)), np.tile(np.arange(500) % 2, 3)
    jittered = values + 1e-4 * rng.normal(size=values.shape)
    event = np.tile(np.arange(500), 3)

    def area(events, **options):
        return validate(
            stats.Dataset.of(events, label, **options), None, DecisionTreeClassifier()
        ).auc

    assert area(jittered).value > 0.9
    assert area(values).value < 0.56
    assert area({"a": jittered[:, 0], "b": jittered[:, 1], "event": event}).value < 0.56
    grouped = area(jittered, groups=event)
    assert grouped.value < 0.56
    assert grouped.error == pytest.approx(0.5 / np.sqrt(500), rel=0.1)


def test_the_number_of_workers_changes_nothing(validation):
    parallel = stats.cross_validate(validation.data, None, QUICK, jobs=2)
    assert np.array_equal(parallel.scores, validation.scores)


def test_higgs_challenge_auc_and_tiny_weights(data):
    tables = [
        pd.read_csv(data / f"public/train_sml_{n}.csv", na_values=[-999]) for n in ("sig", "bg")
    ]
    events = stats.Dataset.from_samples(*tables, weights=1)
    assert len(events.variables) == 30 and (events.weights == 1).all()
    assert validate(events, None, None).auc.value >= 0.885
    usual, tiny = (
        validate(stats.Dataset.from_samples(*tables, weights=[scale * t.Weight for t in tables]))
        for scale in (1, 1e-8)
    )
    assert np.array_equal(usual.scores, tiny.scores)
    assert usual.max_sic.value == pytest.approx(tiny.max_sic.value, rel=1e-12)
    with pytest.warns(stats.LeakWarning, match="'KaggleWeight' separates"):
        stats.Dataset.from_samples(*tables, variables=["DER_mass_MMC", "KaggleWeight"])


def test_a_real_variable_gains_and_noise_does_not(validation):
    data = validation.data
    alone, both = validate(data, ["a"]), validate(data, ["a", "b"])
    real, noise = stats.paired_gain(alone, both), stats.paired_gain(both, validation)
    exact = norm.cdf(1) - norm.cdf(1 / np.sqrt(2))
    assert real.auc.value == pytest.approx(exact, abs=3 * real.auc.error)
    assert abs(noise.auc.value) < 3 * noise.auc.error < 1.5 * both.auc.error
    assert real.max_sic.value == pytest.approx(both.curve.max_sic - alone.curve.max_sic)
    with pytest.raises(ValueError, match="same events"):
        stats.paired_gain(alone, stats.cross_validate(data, None, QUICK, seed=1))


class Product(TransformerMixin, BaseEstimator):
    def fit(self, table, labels, sample_weight=None):
        self.saw_ = table.attrs["units"], len(sample_weight)
        return self

    def transform(self, table):
        return table.assign(product=table.a * table.b)


def test_the_error_of_a_gain_in_sic_covers_though_cuts_are_chosen_in_a_thin_tail():
    # Fisher's discriminant is nearly the best one, whose SIC curve is known.
    cuts, pulls = np.linspace(0, norm.isf(25 / 1500), 200), []
    one, both = (np.max(norm.sf(cuts - d) / np.sqrt(norm.sf(cuts))) for d in (1, np.hypot(1, 0.8)))
    for seed in range(60):
        signal, background = np.random.default_rng(seed).normal(size=(2, 1500, 2))
        data = stats.Dataset.from_samples(signal + np.array([1, 0.8]), background)
        before, after = (
            stats.cross_validate(data, names, stats.Fisher(), folds=3, jobs=1)
            for names in (["x0"], ["x0", "x1"])
        )
        gain = stats.paired_gain(before, after).max_sic
        assert gain.error >= 0.8 * abs(after.curve.peak_sic - before.curve.peak_sic - gain.value)
        pulls.append(abs(gain.value - (both - one)) / gain.error)
    assert 0.6 < np.mean(np.less(pulls, 1)) < 0.9
    assert np.mean(np.less(pulls, 2)) > 0.9


def test_a_pipeline_is_fitted_per_fold_on_a_table_with_units_and_weights(validation):
    result = validate(validation.data, None, make_pipeline(Product(), QUICK))
    assert [model[0].saw_ for model in result.models] == [({"a": "GeV", "b": "rad"}, 2400)] * 5
    assert np.array_equal(result.folds, validation.folds)


def test_events_that_are_not_judged_on_do_not_move_the_figures():
    table, label, weights = gaussians()
    seen = np.arange(len(label)) < 2000
    table["memorised"] = np.where(seen, 5 * label, 0) + table.noise
    data = stats.Dataset.of(table, label, weights)
    fair = data.not_judged_on(seen)
    assert validate(data, ["memorised"]).auc.value > 0.8
    assert validate(fair, ["memorised"]).auc.value == pytest.approx(0.5, abs=0.06)
    assert fair.judging_weights.sum() == pytest.approx(weights.sum())
    with pytest.raises(ValueError, match="none to judge"):
        data.not_judged_on(label == 1)


def test_weighted_ks_equals_scipys_and_covers():
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=300).round(1), rng.normal(0.2, 1, 200).round(1)
    ours, peer = stats.weighted_ks(first, second), ks_2samp(first, second, method="asymp")
    assert (ours.distance, ours.p_value) == pytest.approx((peer.statistic, peer.pvalue))
    tests = [
        stats.weighted_ks(*rng.normal(size=(2, 300)), *rng.exponential(size=(2, 300)))
        for _ in range(200)
    ]
    assert np.mean([test.p_value < 0.2 for test in tests]) == pytest.approx(0.2, abs=0.08)


def test_overtraining_is_seen_where_there_is_some(validation):
    memoriser = validate(validation.data, None, DecisionTreeClassifier())
    assert stats.overtraining(memoriser)["signal"].ks.p_value < 1e-6
    assert (
        stats.overtraining(validate(validation.data, None, stats.Fisher()))["signal"].ks.p_value
        > 0.01
    )


def test_importances_tell_signal_from_noise(validation):
    losses = stats.importances(validation)
    assert list(losses)[-1] == "noise"
    assert abs(losses["noise"].value) < 0.01 < 0.08 < losses["a"].value


def test_correlations_equal_pandas_on_repeated_rows():
    table, label, _ = gaussians(200)
    table = table.assign(sum=table.a + table.b + 1e6, constant=0.1)
    table.loc[::7, "a"] = np.nan
    weights = 1 + np.arange(200) % 3
    expected = table.loc[table.index.repeat(weights * label)].corr()
    found = stats.correlations(stats.Dataset.of(table, label, weights))["signal"]
    pd.testing.assert_frame_equal(found.iloc[:4, :4], expected.iloc[:4, :4])
    assert found["constant"].isna().all()


def test_a_saved_selection_scores_training_events_out_of_fold_and_converts_units(
    validation, tmp_path
):
    validation.selection().save(tmp_path / "selection.skops")
    selection, table = stats.Selection.load(tmp_path), validation.data.table
    assert (selection.name, selection.unit, selection.inputs) == ("bdt", "", ("a", "b", "noise"))
    assert np.array_equal(selection(table.to_numpy()), validation.scores)
    other = table.assign(a=1000 * table.a, b=np.degrees(table.b)).iloc[::-1, ::-1]
    other.attrs["units"] = {"a": "MeV/c", "b": "deg"}
    assert np.array_equal(selection(other), validation.scores[::-1])
    new, label, _ = gaussians(seed=1)
    assert stats.auc(selection(new)[label == 1], selection(new)[label == 0]).value > 0.81
    assert len(selection(new[:0])) == 0
    other.attrs["units"] = {"a": "mm"}
    with pytest.raises(ValueError, match="'a' is in 'mm', which is not convertible to 'GeV'"):
        selection(other)
    with pytest.raises(ValueError, match="no column 'b'"):
        selection(table[["a"]])
    with pytest.raises(FileExistsError):
        selection.save(tmp_path / "selection.skops")


def test_foreign_newer_and_damaged_files_are_refused(validation, tmp_path):
    path = tmp_path / "selection.skops"
    trees = validate(validation.data, None, DecisionTreeClassifier(max_depth=2))
    trees.selection().save(path)
    with pytest.raises(ValueError, match=r"holds sklearn\.tree\._tree\.Tree"):
        stats.Selection.load(path)
    trusted = stats.Selection.load(path, trusted=["sklearn.tree._tree.Tree"])
    assert np.array_equal(trusted(validation.data.table), trees.scores)
    skops.io.dump({"format": "dcsr-selection", "version": 3}, path)
    with pytest.raises(ValueError, match="version 3"):
        stats.Selection.load(path)
    path.write_bytes(b"not a zip file")
    with pytest.raises(ValueError, match="cannot read"):
        stats.Selection.load(path)
    model = stats.BoostedTrees(2).fit(*gaussians())
    model.forest_.children[0] = 10**6
    with pytest.raises(ValueError, match="damaged"):
        model.predict(validation.data.table)


def test_samples_are_converted_to_one_unit_and_bookkeeping_is_no_input():
    table, label, weights = gaussians(400)
    table = table.assign(weight=weights, EventId=np.arange(400), note="text")
    signal, background = table[label == 1], table[label == 0].assign(a=lambda t: 1000 * t.a)
    background.attrs["units"] = {"a": "MeV"}
    data = stats.Dataset.from_samples(
        signal, background[:50], background[50:], names=["s", "x", "y"]
    )
    assert data.variables == ("a", "b", "noise")
    assert data.table.a[~data.is_signal].to_numpy() == pytest.approx(table.a[label == 0].to_numpy())
    assert np.array_equal(data.weights[data.process == 1], weights[label == 0][:50])
    with pytest.raises(ValueError, match="'background' lacks b"):
        stats.Dataset.from_samples(signal, background.drop(columns="b"))


def test_leaks_of_every_shape_are_named_and_left_out():
    table, label, _ = gaussians(400)
    leaks = {
        "apart": table.a + 99 * label,
        "levels": label + 2 * (table.a > 0),
        "absent": table.a.where(label == 1),
    }
    with pytest.warns(stats.LeakWarning, match="'apart', 'levels', 'absent'"):
        data = stats.Dataset.of(table.assign(**leaks, constant=1, flag=table.a > 0), label)
    assert data.variables == ("a", "b", "noise", "constant", "flag")


@pytest.mark.parametrize(
    ("labels", "weights", "message"),
    [
        ([1, 1, 1, 1], None, "background has no events"),
        ([0, 1, 2, 1], None, "labels must be 1"),
        ([0, 1, 0], None, "4 events but labels"),
        ([0, 1, 0, 1], [1, 0, 1, 0], "total weight of the sample 'signal' is zero"),
        ([0, 1, 0, 1], None, "too few to give each of 5 folds"),
    ],
)
def test_bad_input_is_named(labels, weights, message):
    with pytest.raises(ValueError, match=message):
        validate(stats.Dataset.of(np.arange(4), labels, weights))


def test_the_manuals_examples_run():
    manual = (Path(__file__).parents[3] / "docs" / "bdt.md").read_text(encoding="utf-8")
    names = {}
    for block in manual.split("```python")[1:]:
        exec(block.split("```")[0], names)
    assert names["learned"].compared_with(names["baseline"]).gain.auc.value > 0.1
    assert 0 < names["scores"][0] < 1


def test_weights_and_event_numbers_are_found_under_their_usual_names():
    table, label, weights = gaussians(400)
    table = table.assign(genWeight=weights, eventNumber=np.arange(400) // 2)
    data = stats.Dataset.of(table, label)
    assert np.array_equal(data.weights, weights) and data.groups.max() == 199
    with pytest.raises(ValueError, match="could each be the event weight"):
        stats.Dataset.of(table.assign(mcWeight=1), label)
    assert (stats.Dataset.of(table.assign(mcWeight=1), label, 1).weights == 1).all()
    with pytest.raises(ValueError, match="'background 2' has no weight column"):
        stats.Dataset.from_samples(table, table, table.drop(columns="genWeight"))
