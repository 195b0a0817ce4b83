import numpy as np
import pandas as pd
import pytest

import stats

QUICK = stats.BoostedTrees(10, 3, 0.5, 16)


def events(count=6000):
    """`partner` is worthless alone, and tells much once `strong` is known."""
    rng, label = np.random.default_rng(0), np.arange(count) % 2
    table = pd.DataFrame(rng.normal(size=(count, 16))).add_prefix("noise")
    base = rng.normal(size=count)
    table["strong"] = np.where(label, 0.5 * base, 1.5 * base)
    table["partner"] = np.where(label, 1, -1) * 0.8 * base + 0.6 * rng.normal(size=count)
    table["weak"] = rng.normal(size=count) + 0.8 * label
    table["copy"] = np.exp(3 * table.strong) + 1e-4 * rng.normal(size=count) * np.exp(
        3 * table.strong
    )
    return table, label


@pytest.fixture(scope="module")
def samples():
    return stats.Dataset.of(*events())


def search(data, size=3, **options):
    return stats.search_variables(data, size, None, QUICK, **{"jobs": 1, "shortlist": 2, **options})


@pytest.fixture(scope="module")
def screened(samples):
    return search(samples)


def test_the_unseen_events_lie_in_every_fold(screened):
    held_out = screened.held_out
    assert len(set(held_out.folds(4, 0)[held_out.judging_weights != 0])) == 4


def test_the_ranking_puts_useful_variables_first(samples):
    names = [variable.name for variable in stats.rank_variables(samples, jobs=1)]
    assert set(names[:2]) == {"strong", "copy"}
    assert names[2] == "weak"


def test_screening_finds_what_the_exhaustive_loop_finds(samples, screened):
    exhaustive = search(samples, exhaustive=True)
    assert set(screened.variables) == set(exhaustive.variables)
    assert set(screened.variables) - {"strong", "copy"} == {"partner", "weak"}
    assert screened.curve.max_sic == exhaustive.curve.max_sic
    assert screened.sets_trained <= 12 < 90 < exhaustive.sets_trained
    assert [sorted(pair) for pair in screened.dropped.items()] == [["copy", "strong"]]
    assert screened.stage_ranges[screened.variables[0]] == (1, 3)
    assert [len(stage) for stage in screened.stages] == [3, 3, 3]


def test_the_held_out_events_play_no_part_in_the_choice(samples, screened):
    unseen = screened.held_out.judging_weights != 0
    assert unseen.mean() == pytest.approx(0.25)
    table = samples.table.copy()
    table[unseen] = np.random.default_rng(1).permutation(table[unseen].to_numpy())
    scrambled = search(stats.Dataset.of(table, samples.is_signal))
    assert [s[0].merit for s in scrambled.stages] == [s[0].merit for s in screened.stages]
    assert scrambled.auc.value == pytest.approx(0.5, abs=3 * scrambled.auc.error)


def test_an_interrupted_search_resumes_to_the_same_result(samples, screened, tmp_path):
    path, stages = tmp_path / "search.json", []

    def interrupt(stage, done, total):
        if (stage, done) == (2, total):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        search(samples, checkpoint=path, progress=interrupt)
    resumed = search(samples, checkpoint=path, progress=lambda stage, *_: stages.append(stage))
    assert set(stages) == {3}
    assert (resumed.variables, resumed.auc) == (screened.variables, screened.auc)
    with pytest.raises(ValueError, match="other events, variables or settings"):
        search(samples, checkpoint=path, seed=1)


def test_workers_change_nothing(samples, screened):
    parallel = search(samples, jobs=2)
    assert (parallel.variables, parallel.auc) == (screened.variables, screened.auc)


def test_variables_are_chosen_on_top_of_those_always_used(samples):
    assert search(samples, 1, always=["strong"]).variables == ("strong", "partner")
    with pytest.raises(ValueError, match="cannot choose 20 variables: there are 19"):
        search(samples, 20)


def test_a_constant_is_dropped_but_not_a_variable_that_only_shares_its_gaps():
    table, label = events(2000)
    table.loc[200:, ["noise0", "noise1"]] = np.nan
    result = search(stats.Dataset.of(table[["noise0", "noise1"]].assign(constant=1), label), 1)
    assert set(result.stage_ranges) == {"noise0", "noise1"}


def test_the_pair_matrix_shows_which_pair_adds(samples):
    pairs = stats.pair_improvement(samples, ["strong", "partner", "copy"], QUICK, jobs=1)
    assert pairs.improvement[0, 1] == pairs.improvement[1, 0] > 0.3
    assert abs(pairs.improvement[0, 2]) < 0.05
