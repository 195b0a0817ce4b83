"""The flat form of lists, against Python's own lists of lists."""

import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from dcsr.tables.lists import Lists, joined

ONE_LIST = st.lists(st.sampled_from([-1.0, 2.0, 2.5, 7.0]), max_size=4)
EVENTS = st.lists(ONE_LIST, min_size=1, max_size=8)


def as_flat(events):
    return Lists(np.array([len(it) for it in events]), np.concatenate([[], *events]))


@given(EVENTS)
def test_ranking_agrees_with_sorting(events):
    lists = as_flat(events)
    for rank in range(5):
        expected = [[*sorted(it, reverse=True), *[np.nan] * 5][rank] for it in events]
        assert_array_equal(lists.at(lists.ranked(rank)), expected)


@given(EVENTS, st.integers(-5, 5))
def test_indices_and_reductions_agree_with_python(events, index):
    lists = as_flat(events)
    items = [it[index] if -len(it) <= index < len(it) else np.nan for it in events]
    assert_array_equal(lists.item(index), items)
    assert_array_equal(lists.sum(lists.values), [sum(it) for it in events])
    assert_array_equal(lists.reduce(np.maximum, -9), [max(it, default=-9) for it in events])


@given(st.lists(st.tuples(ONE_LIST, ONE_LIST), min_size=1, max_size=8))
def test_pairs_and_joined_lists_stay_within_their_event(events):
    first, second = map(as_flat, zip(*events, strict=True))
    ours, theirs = first.pairs_with(second)
    pairs = list(zip(first.values[ours], second.values[theirs], strict=True))
    assert pairs == [(x, y) for a, b in events for x in a for y in b]
    assert joined(first, second).to_arrow().to_pylist() == [a + b for a, b in events]


def test_a_slice_of_an_arrow_array_with_a_null_list():
    array = pa.array([[9.0], [1.0, 2.0], None, [3.0], [9.0]])[1:4]
    lists = Lists.from_arrow(array, np.asarray)
    assert lists.offsets.tolist() == [0, 2, 2, 3]
    assert lists.values.tolist() == [1, 2, 3]
