"""How the members of a systematic variation combine into an uncertainty.

The functions take any quantity, such as a yield or a histogram, nominally and for each member.
"""

from typing import Any, Literal

import numpy as np

from dcsr.tables.arrays import Floats

# A "pair" is an up and a down, or an up alone.
Combination = Literal["pair", "envelope", "replicas", "eigenvector pairs", "eigenvectors"]
# A quantity one standard deviation up, and down unless the variation has only one side.
Sides = tuple[Floats, Floats | None]
# The principal components of a PDF set are kept until they hold this share of its variance.
KEPT_VARIANCE = 0.999


def band(
    combination: Combination, nominal: Any, members: Any, deviations: float = 1
) -> tuple[Floats, Floats]:
    """A quantity one standard deviation up and down, element by element.

    A pair keeps its sides, and a single side is mirrored. An envelope includes the nominal value.
    Replicas give their standard deviation, and eigenvectors add in quadrature, each way apart if
    they come in pairs. The members lie this many standard `deviations` from the nominal value.
    """
    nominal, varied = _at_one_deviation(nominal, members, deviations)
    if combination == "pair":
        return varied[0], varied[1] if len(varied) > 1 else 2 * nominal - varied[0]
    if combination == "envelope":
        return np.maximum(varied.max(0), nominal), np.minimum(varied.min(0), nominal)
    if combination == "eigenvector pairs":
        pairs = (varied - nominal).reshape(-1, 2, *nominal.shape)
        up, down = (np.maximum(sign * pairs, 0).max(1) for sign in (1, -1))
    else:
        up = down = _shifts(combination, nominal, varied)
    return nominal + np.sqrt((up**2).sum(0)), nominal - np.sqrt((down**2).sum(0))


def sources(
    name: str, combination: Combination, nominal: Any, members: Any, deviations: float = 1
) -> dict[str, Sides]:
    """The independent sources of uncertainty on a quantity, each with its up and its down.

    A pair or an envelope is one source. A PDF set moves the elements of an array in several
    independent ways, which one `band` would lose. So it gives its principal components, which
    have one side each and add in quadrature.
    """
    nominal, varied = _at_one_deviation(nominal, members, deviations)
    if combination == "pair":
        return {name: (varied[0], varied[1] if len(varied) > 1 else None)}
    if combination == "envelope":
        return {name: band(combination, nominal, varied)}
    shifts = np.nan_to_num(_shifts(combination, nominal, varied)).reshape(-1, nominal.size)
    variances, mixtures = np.linalg.eigh(shifts @ shifts.T)
    shares = np.cumsum(np.maximum(variances[::-1], 0))
    count = 1 + int(np.searchsorted(shares, KEPT_VARIANCE * shares[-1]))
    components = mixtures.T[::-1][:count] @ shifts
    # The sign of a component is arbitrary, so it is fixed by the largest element.
    largest = components[np.arange(count), abs(components).argmax(1)]
    components *= np.where(largest < 0, -1, 1)[:, None]
    return {
        f"{name}_{number}": (nominal + shift.reshape(nominal.shape), None)
        for number, shift in enumerate(components, 1)
    }


def _at_one_deviation(nominal: Any, members: Any, deviations: float) -> tuple[Floats, Floats]:
    nominal, varied = np.asarray(nominal, float), np.asarray(members, float)
    if deviations != 1:
        varied = nominal + (varied - nominal) / deviations
    return nominal, varied


def _shifts(combination: Combination, nominal: Floats, varied: Floats) -> Floats:
    """The shifts of a PDF set whose squares add up to its variance."""
    if combination == "replicas":
        return (varied - varied.mean(0)) / np.sqrt(len(varied) - 1)
    if combination == "eigenvector pairs":
        return (varied[::2] - varied[1::2]) / 2
    return varied - nominal
