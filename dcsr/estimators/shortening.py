"""The shortest formula of a front that keeps nearly all of the chosen one's gain."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

KEPT_GAIN = 0.9
# A formula this small, such as an input with a factor, needs no search.
TRIVIAL_SIZE = 3


def shortest(merits: ArrayLike, chosen: int, baseline: float, keep: float = KEPT_GAIN) -> int:
    """The first place on a front with the share `keep` of the chosen one's gain over `baseline`."""
    if not 0 < keep <= 1:
        raise ValueError(f"keep must be above 0 and at most 1, not {keep!r}")
    merit = np.asarray(merits, float)[: chosen + 1]
    if not np.isfinite([merit[-1], baseline]).all():
        return chosen
    return int(np.argmax(merit >= merit[-1] - (1 - keep) * max(merit[-1] - baseline, 0)))


def shortest_of_front(front: pd.DataFrame, metric: str | None, keep: float) -> int:
    """The place in an estimator's `front_`. `metric` is what a classifier chooses by."""
    chosen = int(np.argmax(front["chosen"]))
    if metric:
        merit = (front[f"validation_{metric}"] - front.get("sculpting", 0)).to_numpy(float)
    else:
        # On a logarithmic scale, a poor baseline cannot excuse a loss that is several times the
        # chosen one's, and an error and its square give the same answer.
        loss = front["validation_loss"].to_numpy(float)
        with np.errstate(divide="ignore"):
            merit = -np.log(loss) if (loss >= 0).all() else -loss
    usable = np.flatnonzero(np.isfinite(merit))
    trivial = usable[(front["size"].to_numpy()[usable] <= TRIVIAL_SIZE) | (usable == usable[:1])]
    return shortest(merit, chosen, merit[trivial].max(initial=-np.inf), keep)
