"""What the size of values says about a unit that nobody stated."""

import numpy as np

from dcsr.tables.lists import Values, flat
from dcsr.tables.placeholders import NINES
from observables.base.placeholders import masked

# No collider's typical momentum reaches this many GeV, and few lie below it in MeV.
MEV_SCALE = 5000.0
# Hardly any reconstructed object has fewer MeV than this.
GEV_SCALE = 1000.0
# No azimuth in radians reaches this, nor does the sum of two; in degrees nearly all exceed it.
DEGREE_SCALE = 4 * np.pi


def mostly_above(column: Values, scale: float) -> bool:
    """Whether most of the values that are neither zero nor missing exceed a size."""
    values = np.abs(flat(column))
    return bool(np.count_nonzero(values > scale) > np.count_nonzero(values > 0) / 2)


def measured_above(column: Values, scale: float) -> bool:
    """As `mostly_above`, without the placeholders. They are slow to find, so that comes last."""
    return mostly_above(column, scale) and mostly_above(masked(column, NINES), scale)


def looks_like_mev(column: Values) -> bool:
    return measured_above(column, MEV_SCALE)


def looks_like_degrees(column: Values) -> bool:
    return measured_above(column, DEGREE_SCALE)
