"""How much a selection's yields and performance change when its events are varied."""

from collections.abc import Mapping, Sequence

import numpy as np

from dcsr.tables.variations import Combination, band
from stats.base.estimates import Estimate, Flags, Floats, Tally
from stats.cuts.curves import auc_tally

# The changes of a figure under the up and the down of a variation, or under its one side.
Shift = list[Estimate]


def selection_tallies(
    scores: Floats, kept: Flags, is_signal: Flags, weights: Floats
) -> dict[str, Tally]:
    """The yields that a cut keeps, their S/√B, and the AUC of the scores."""
    signal, background = (Tally.of(weights * (kept & side)) for side in (is_signal, ~is_signal))
    return {
        "signal": signal,
        "background": background,
        "significance": signal / background.sqrt(),
        "auc": auc_tally(scores, is_signal, weights),
    }


def relative_shifts(
    nominal: Mapping[str, Tally],
    members: Sequence[Mapping[str, Tally]],
    groups: np.ndarray,
    combination: Combination = "pair",
    deviations: float = 1,
) -> dict[str, Shift]:
    """The relative change of each figure, from tallies of the same rows.

    The errors are paired, so events that a variation leaves alone cancel in them. A set of members
    gives its band, with the largest error of any member.
    """
    shifts = {}
    for name, before in nominal.items():
        changes = [((it[name] - before) / before).estimate(groups) for it in members]
        if combination != "pair":
            error = np.max([it.error for it in changes]) / deviations
            ends = band(combination, 0, [it.value for it in changes], deviations)
            changes = [Estimate(float(end), float(error)) for end in ends]
        shifts[name] = changes
    return shifts
