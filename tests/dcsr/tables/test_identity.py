import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import observables
import stats
from dcsr import Formula, SymbolicClassifier, SymbolicRegressor
from dcsr.estimators.tables import FitData
from dcsr.tables.identity import Identity, events_of
from dcsr.tables.training_events import TrainingEvents

QUICK = {"generations": 2, "population_size": 32, "n_jobs": 1, "random_state": 0}


def events(seed, rows=3000, columns=2, decimals=None):
    values = np.random.default_rng(seed).normal(60, 3, (rows, columns))
    return pd.DataFrame(values if decimals is None else values.round(decimals)).add_prefix("x")


def recorded(table, seed=1):
    trained = np.random.default_rng(seed).random(len(table)) < 0.7
    return TrainingEvents.of(table, dict.fromkeys(table.filter(regex="^x")), trained), trained


@pytest.mark.parametrize("decimals", [None, 1, 0])
@pytest.mark.parametrize("columns", [1, 4])
def test_varied_copies_are_known_and_independent_events_are_not(columns, decimals):
    table = events(0, columns=columns, decimals=decimals)
    record, trained = recorded(table)
    smeared = table + np.random.default_rng(5).normal(0, 0.3, table.shape)
    for copy in (table, table * 1.000001, table * 1.05, table - 4, smeared):
        assert (record.seen(copy) == trained).all()
    passing = (table["x0"] > 61).to_numpy()
    assert (record.seen(1.01 * table[passing]) == trained[passing]).all()
    for seed in range(10, 20):
        assert not record.seen(events(seed, columns=columns, decimals=decimals)).any()


def test_event_numbers_find_a_shuffled_copy_but_no_other_file_with_the_same_numbers():
    table = events(0, decimals=1).assign(event=7 * np.arange(3000) + 2**60)
    record, trained = recorded(table)
    order = np.random.default_rng(2).permutation(3000)
    copy = table.iloc[order].reset_index(drop=True)
    assert (record.seen(copy.assign(x0=1.02 * copy["x0"])) == trained[order]).all()
    assert not record.seen(events(3, decimals=1).assign(event=table["event"])).any()


@pytest.mark.parametrize("decimals", [None, 0])
@pytest.mark.parametrize("columns", [1, 4])
def test_a_varied_sample_is_known_wherever_it_lay_in_a_joined_table(columns, decimals):
    parts = [events(seed, rows, columns, decimals) for seed, rows in enumerate((700, 400, 5000))]
    joined = pd.concat(parts, ignore_index=True)
    record, trained = recorded(joined)
    assert (record.seen(1.01 * parts[1]) == trained[700:1100]).all()
    assert (record.seen(1.01 * parts[2]) == trained[1100:]).all()
    for seed in range(10, 40):
        assert not record.seen(events(seed, 40, columns, decimals)).any()
    record, trained = recorded(parts[1])
    assert np.array_equal(np.flatnonzero(record.seen(1.01 * joined)), 700 + np.flatnonzero(trained))


def test_a_table_that_was_read_with_cuts_keeps_its_entries(tmp_path):
    paths = [tmp_path / f"{n}.parquet" for n in range(2)]
    for seed, path in enumerate(paths):
        events(seed, 1000).to_parquet(path)
    nominal, varied = (
        observables.read(paths, cuts="x0 > 60", definitions={"x0": f"{factor} * x0"}).table()
        for factor in (1, 1.01)
    )
    whole = pd.concat([events(0, 1000), events(1, 1000)], ignore_index=True)
    assert nominal.index.equals(whole.index[whole["x0"] > 60])
    record, trained = recorded(nominal)
    assert varied.index[record.seen(varied)].equals(nominal.index[trained])


def test_files_that_are_merely_sorted_alike_are_different_events():
    ours, theirs = (events(seed, columns=1).sort_values("x0", ignore_index=True) for seed in (0, 3))
    assert recorded(ours)[0].seen(theirs.round(3) + 1e-4).sum() == 0


def test_a_copy_without_its_order_is_known_by_fine_values_and_refused_for_coarse_ones():
    order = np.random.default_rng(2).permutation(3000)
    record, trained = recorded(fine := events(0))
    assert (record.seen(fine.iloc[order].reset_index(drop=True)) == trained[order]).all()
    without_one = fine.drop(index=1500).reset_index(drop=True)
    assert (record.find(without_one) == np.delete(record.find(fine), 1500))[
        np.delete(trained, 1500)
    ].all()
    coarse = events(0, decimals=1)
    with pytest.raises(ValueError, match="too coarse to tell which"):
        recorded(coarse)[0].seen(coarse.iloc[order].reset_index(drop=True))


def test_rows_without_any_value_are_flagged_as_often_as_the_others():
    table = events(0)
    table.iloc[::3] = np.nan
    record, _ = recorded(table)
    copy = table.sample(frac=1, random_state=0, ignore_index=True)
    seen, empty = record.seen(copy), copy["x0"].isna()
    assert seen[empty].mean() == pytest.approx(seen[~empty].mean(), abs=0.002)
    assert seen.mean() == pytest.approx(0.7, abs=0.03)


@given(st.integers(0, 2**32), st.sampled_from([1, 2, 10, 20, 1000]), st.sampled_from([0.1, 0.5]))
def test_the_split_is_fair_for_any_spacing_of_the_event_numbers(seed, step, fraction):
    table = pd.DataFrame({"event": step * np.arange(4000)})
    places = Identity.of(table).place(seed)
    assert np.mean(places < fraction) == pytest.approx(fraction, abs=0.04 if step > 1 else 1e-12)
    assert (Identity.of(table[::-3]).place(seed) == places[::-3]).all()


@pytest.mark.parametrize(
    ("table", "distinct"),
    [
        (events(0, decimals=0), 3000),
        (events(0, decimals=1), 3000),
        (events(0, 1000, 3).sample(3000, replace=True, random_state=0, ignore_index=True), 950),
        (pd.concat([events(0, 1000, 3)] * 3, ignore_index=True), 1000),
        (pd.concat([events(0, 1000, 1, 0).assign(event=range(1000))] * 3), 1000),
        (pd.concat([events(n, 1000, 1, 0).assign(event=range(1000)) for n in range(3)]), 3000),
        (events(0).assign(event=np.arange(3000) // 3), 1000),
        (events(0).assign(run=np.arange(3000) // 1000, event=np.arange(3000) % 1000), 3000),
        (events(0).assign(event=1), 3000),
        (events(0, 150).assign(event=np.arange(150) % 2), 150),
        (events(0, 150).assign(entry=pd.array([None, *range(149)], "Int64")), 150),
        (pd.concat([events(n, 150) for n in range(20)]).sample(frac=1, random_state=0), 3000),
        (events(0, 1000, 2, 0).sample(3000, replace=True, random_state=0), 950),
        (events(0).set_index(np.arange(3000) // 3), 1000),
        (events(0).set_index([pd.Index(np.arange(3000) // 3, name="entry"), "x0"]), 1000),
    ],
)
def test_rows_are_one_event_by_their_numbers_or_as_copies_but_not_by_chance(table, distinct):
    # A draw of 3n from n rows holds n(1 − e⁻³) different ones.
    assert len(np.unique(events_of(table))) == pytest.approx(distinct, abs=20 * (distinct == 950))


def test_the_search_validates_on_events_and_not_on_values():
    counts = np.random.default_rng(0).poisson(3, (2, 2000)).astype(float)
    assert len(FitData({"n": counts[0]}, counts[1], np.ones(2000)).shuffled(0).target) == 2000
    event = np.arange(2000) // 4
    values = np.random.default_rng(0).random(2000)
    shuffled = FitData({"x": values}, values, np.ones(2000), event=event).shuffled(0)
    assert np.count_nonzero(np.diff(shuffled.event)) == 499


@pytest.fixture(scope="module")
def trained():
    signal, background = events(0, 1500, 6) + 1, events(1, 1500, 6)
    data = stats.Dataset.from_samples(signal, background)
    return (
        signal,
        background,
        stats.cross_validate(data, None, stats.BoostedTrees(trees=60), jobs=1),
    )


@pytest.mark.parametrize("form", [lambda it: it, lambda it: it.to_numpy(), lambda it: dict(it)])
def test_a_selection_scores_a_shifted_copy_out_of_fold(trained, form, tmp_path):
    signal, background, validation = trained
    validation.selection().save(tmp_path / "saved.skops")
    selection = stats.Selection.load(tmp_path / "saved.skops")
    joined = pd.concat([signal, background], ignore_index=True)
    for table, rows in ((background, slice(1500, None)), (joined, slice(None))):
        assert (selection(form(table)) == validation.scores[rows]).all()
        # Only the few values that cross a tree's threshold change their score.
        assert np.mean(selection(form(table * (1 + 1e-8))) == validation.scores[rows]) > 0.97
    new = events(7, 1500, 6)
    assert np.mean(selection(form(new * (1 + 1e-8))) == selection(form(new))) > 0.97


def test_files_that_count_from_zero_keep_their_effective_events():
    def sample(first):
        return pd.concat([events(first + n, 100).assign(event=range(100)) for n in range(20)])

    summary = stats.Dataset.from_samples(sample(0), sample(50)).summary()
    assert summary["effective_events"].tolist() == [2000, 2000]


@pytest.mark.parametrize("estimator", [SymbolicRegressor, SymbolicClassifier])
def test_a_formula_fitted_in_python_knows_its_events(estimator, tmp_path):
    table = events(0, 600)
    y = table["x0"] + table["x1"] + np.random.default_rng(4).normal(0, 2, 600)
    y = y if estimator is SymbolicRegressor else y > 120
    formula = estimator(**QUICK).fit(table[:400], y[:400]).formula_
    formula.save(tmp_path / "mine.json")
    for copy in (
        formula,
        Formula.load(tmp_path / "mine.json"),
        pickle.loads(pickle.dumps(formula)),
    ):
        assert copy.renamed("v").seen(table * 1.01).tolist() == [True] * 400 + [False] * 200
        assert not copy.seen(events(1, 600)).any()
    Formula.parse("x0").save(tmp_path / "mine.json", overwrite=True)
    assert Formula.load(tmp_path / "mine.json").training_events is None


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("smearing", [0, 1, 3])
def test_correlated_whole_numbers_are_equal_by_chance_and_stay_separate_events(seed, smearing):
    rng = np.random.default_rng(seed)
    energy = rng.exponential(200, 4000)
    table = pd.DataFrame({name: rng.normal(energy, smearing) for name in "abc"}).round()
    assert table.duplicated().any()
    assert (events_of(table) == np.arange(4000)).all()


def test_copies_are_found_among_whole_numbers_that_are_fine_enough():
    table = pd.DataFrame(np.random.default_rng(0).integers(0, 500, (4000, 4)), columns=list("abcd"))
    rows = np.r_[:4000, :200]
    assert (events_of(table.iloc[rows].reset_index(drop=True)) == rows).all()
