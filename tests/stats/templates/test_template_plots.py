"""The map of a two-variable template."""

import numpy as np
import pytest
from matplotlib.figure import Figure

import stats


def test_the_map_has_the_real_edges_and_each_cell_its_own_ratio():
    rng, edges = np.random.default_rng(0), [[0, 1, 5, 10], [0, 3, 10]]
    signal, background = 10 * rng.random((2, 2, 4000)) ** [[[2], [1]], [[1], [1]]]
    samples = stats.EventSamples.of(
        stats.Process.of({"x": signal[0], "y": signal[1]}),
        {"b": stats.Process.of({"x": background[0], "y": background[1]})},
    )
    ((channel,),) = stats.channels_from_events(samples, ["x", "y"], bins=edges).by_mass.values()
    ax = stats.plot_template_map(channel, Figure().subplots())
    corners = ax.collections[0].get_coordinates()
    assert [corners[0, :, 0].tolist(), corners[:, 0, 1].tolist()] == edges
    ratio = np.histogram2d(*signal, edges)[0] / np.histogram2d(*background, edges)[0]
    np.testing.assert_allclose(ax.collections[0].get_array(), ratio.T)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("x", "y")
    with pytest.raises(ValueError, match="two variables"):
        stats.plot_template_map(stats.Channel.of([1, 2], [3, 4]))
