"""Making signed inputs positive, so that sketches can fit their exponents.

A law that is found where all inputs are positive holds elsewhere too. Few events lie there, but
others can be mirrored into that region: under a law of x² any event can, and under one of x − y any
in which the two have the same sign. So events are dropped only where a product of signs matters.
"""

from random import Random

import numpy as np
from scipy.linalg import hadamard

from dcsr.tables.arrays import Floats, Indices

MOST_SIGNED = 8
# Events without noise fix a sketch even if they are few, but more of them guide the search better.
_FEWEST_EVENTS, _AMPLE_EVENTS = 18, (40, 100, 250)
_SIGNIFICANT = 3.0
_PAIRED_EVENTS = 512


def mirrored(inputs: Floats, target: Floats, rng: Random) -> tuple[Indices, Floats]:
    """The events to keep, and the target that each would have if its inputs were positive.

    `inputs` has a row for each input, and no zeros.
    """
    is_negative = (inputs < 0)[(inputs < 0).any(axis=1)]
    # The columns of a Hadamard matrix are all the products of some of the signs.
    products = hadamard(2 ** len(is_negative))[2 ** np.arange(len(is_negative)) @ is_negative]
    logs = np.log(abs(inputs))
    logs = (logs.T - logs.mean(axis=1)) / np.maximum(logs.std(axis=1), 1e-9)
    sizes = np.log(abs(target) + 1e-300)
    kept, ample = np.arange(len(target)), rng.choice(_AMPLE_EVENTS)
    while (is_open := (products[kept] < 0).any(axis=0)).any():
        effects = _effects(products[kept], logs[kept], sizes[kept])
        product = np.where(is_open, effects, -1).argmax()
        rest = kept[products[kept, product] > 0]
        if len(rest) < (_FEWEST_EVENTS if effects[product] > _SIGNIFICANT else ample):
            break
        kept = rest
    overall = _overall_sign(products[kept], logs[kept], np.sign(target[kept]))
    return kept, target[kept] * products[kept, overall]


def _effects(products: Floats, logs: Floats, sizes: Floats) -> Floats:
    """By how many standard errors each product of signs changes the target's size."""
    design = np.column_stack([np.ones(len(logs)), logs, logs**2])
    residuals = sizes - design @ np.linalg.lstsq(design, sizes)[0]
    reach = 2 * np.median(abs(residuals)) + 1e-12
    residuals = residuals.clip(-reach, reach) / reach
    residuals -= residuals.mean()
    return abs(residuals @ products) / (np.linalg.norm(residuals) + 1e-3)


def _overall_sign(products: Floats, logs: Floats, signs: Floats) -> int:
    """The product of signs after which neighbouring events most often agree in their sign."""
    # Importing it takes a tenth of a worker's start.
    from scipy.spatial import KDTree

    points = logs[:_PAIRED_EVENTS]
    first, second = KDTree(points).query(points, 2)[1].T
    return int(((signs[first] * signs[second]) @ (products[first] * products[second])).argmax())
