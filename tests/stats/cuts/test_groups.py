import numpy as np
import pytest

import stats
from stats.base.estimates import Tally

COPIES = 4


def classes(rows=400):
    rng = np.random.default_rng(0)
    return rng.normal(1, 0.7, rows).round(1), rng.normal(0, 1, rows).round(1)


def copied(samples, copies):
    """The same events, each spread over several rows."""
    numbers = tuple(np.arange(len(values)).repeat(copies) for values in samples)
    weights = [np.full(len(each), 1 / copies) for each in numbers]
    return [*(values.repeat(copies) for values in samples), *weights], numbers


@pytest.mark.parametrize("kind", ["above", "below", "one-sided", "window"])
def test_every_cut_has_the_errors_of_a_sum_over_events(kind):
    rng = np.random.default_rng(1)
    values = classes()
    values[1][:30] = np.nan
    weights, groups = rng.normal(1, 0.7, (2, 400)), tuple(rng.integers(120, size=(2, 400)))
    curve = stats.sic_curve(*values, *weights, groups=groups, kind=kind)
    for at in range(1, len(curve.low)):
        cut = stats.Cut(curve.low[at], curve.high[at])
        fixed = stats.score_cut(cut, *values, *weights, groups=groups)
        for side, name in enumerate(("signal_error", "background_error")):
            share = Tally.of(weights[side] * cut(values[side])) / Tally.of(weights[side])
            expected = pytest.approx(share.estimate(groups[side]).error, abs=1e-7)
            assert getattr(curve, name)[at] == expected
            assert getattr(fixed, name) == expected
        kept = np.bincount(groups[1], weights[1] * cut(values[1]))
        assert curve.reliable[at] == (kept.sum() > 0 and kept.sum() ** 2 >= 25 * kept @ kept)


def test_more_rows_of_the_same_events_change_no_figure():
    def figures(copies):
        sample, groups = copied(classes(), copies)
        window = stats.best_window(*sample, groups=groups)
        best = stats.best_significance(*sample, groups=groups)
        return [
            window.curve.max_sic,
            window.curve.max_sic_error,
            best.significance.value,
            best.significance.error,
            best.background.error,
            stats.auc(*sample, groups=groups).error,
            np.isnan(window.sic).sum(),
        ]

    assert figures(2) == pytest.approx(figures(COPIES))
    assert figures(2)[-2] == pytest.approx(stats.auc(*classes()).error)


def test_the_ranking_counts_events_within_each_sample():
    def curve(copies):
        (signal, background, *_), numbers = copied(classes(), copies)
        tables = [{"x": x, "event": n} for x, n in zip((signal, background), numbers, strict=True)]
        data = stats.Dataset.from_samples(*tables)
        assert (data.events is None) == (copies == 1)
        return stats.rank_variables(data, jobs=1)[0].curve

    once, often = curve(1), curve(COPIES)
    assert often.best_cut == once.best_cut
    assert often.max_sic_error == pytest.approx(once.max_sic_error)


def test_event_numbers_must_match_the_rows():
    with pytest.raises(ValueError, match="400 rows but event numbers of shape"):
        stats.sic_curve(*classes(), groups=([1, 2], None))
