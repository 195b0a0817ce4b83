"""The information on a mass that boosted trees or small networks find in a formula's inputs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dcsr.tables.frames import as_frame
from stats.base.estimates import Floats
from stats.mass.information import Information, mass_information, mass_windows
from stats.mass.network import network_prediction
from stats.variables.ceiling import tree_ceiling

_SHARE_OF_TREES = 0.25


def information_ceiling(
    inputs: Any,
    masses: ArrayLike,
    is_test: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    hypotheses: Sequence[float] | Floats | None = None,
    window: float | None = None,
    groups: ArrayLike | None = None,
    networks: int = 0,
    seed: int = 0,
) -> Information:
    """`mass_information` on the test events, with boosted trees of their own at each hypothesis.

    Trees that predict the mass from events generated near a hypothesis approach the score there,
    which holds all the information. One formula has to serve every hypothesis, so it may stay
    well below this. One set of trees for all masses would be no ceiling: on H → WW, the transverse
    mass beats it.

    Parameters
    ----------
    inputs, is_test, seed
        As for `tree_ceiling`.
    masses, weights, groups
        The generated mass, weight and event number of every row, for training or test.
    hypotheses, window
        As for `mass_information`.
    networks
        Also train so many small neural networks at each hypothesis, on all the training events.
        The result is then the best of the trees, the networks' mean and a blend of both. Networks
        follow a smooth law far better than trees, and take a few seconds each.
    """
    mass, test = np.asarray(masses, float), np.asarray(is_test, bool)
    weight = np.ones(len(mass)) if weights is None else np.asarray(weights, float)
    numbers = None if groups is None else np.asarray(groups)[test]
    centres, _ = mass_windows(mass[test], weight[test], hypotheses, window)
    # Somewhat more events than the window's own train the trees better.
    gap = np.diff(np.unique(mass)).max()
    reach = 1.5 * max(window or np.ptp(mass) / 8, gap)
    found = []
    for centre in centres:
        near = test | (abs(mass - centre) <= reach)
        values = tree_ceiling(inputs, mass, test, weight * near, loss="squared", seed=seed)
        options: dict[str, Any] = {"hypotheses": [centre], "window": window, "groups": numbers}
        candidates = [values]
        if networks:
            table = as_frame(inputs).to_numpy(float, na_value=np.nan)
            rows = near & ~test & (weight != 0)
            smooth = network_prediction(
                table[rows], mass[rows], weight[rows], table[test], networks, seed
            )
            candidates += [smooth, (1 - _SHARE_OF_TREES) * smooth + _SHARE_OF_TREES * values]
        each = (mass_information(it, mass[test], weight[test], **options) for it in candidates)
        found.append(max(each, key=lambda it: it.value))
    influence = np.mean([it.influence for it in found], axis=0)
    return replace(
        found[0],
        value=float(np.mean([it.value for it in found])),
        error=float(np.linalg.norm(influence)),
        hypotheses=centres,
        by_hypothesis=np.array([it.value for it in found]),
        errors_by_hypothesis=np.array([it.error for it in found]),
        influence=influence,
        flags=tuple(sorted({flag for it in found for flag in it.flags})),
    )
