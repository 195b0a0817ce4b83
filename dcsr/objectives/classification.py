"""The objective of a discriminant: trained on log-loss, chosen by maximum SIC or AUC."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dcsr.kernels import layout
from dcsr.objectives.base import FittedLine
from dcsr.objectives.custom import CustomObjective
from dcsr.objectives.decorrelation import TwoClasses
from dcsr.objectives.scoring import LossData
from dcsr.tables.arrays import Floats, Indices

METRICS = ("auc", "sic")
# Beyond a cut that leaves fewer effective background events, SIC is mostly noise.
_LEAST_BACKGROUND = 25


@dataclass
class Classification(FittedLine, TwoClasses):
    """The log-loss of a straight line in the formula."""

    metric: str = "auc"

    tolerance = 0.001
    screening_tolerance = 7e-4

    def loss_data(self, events: Indices, scale: float = 1.0) -> tuple[Indices, LossData]:
        target, basis = self.target[events], self.flatness_basis(events)
        return events, LossData(layout.LOGISTIC, target, self.shares(events), basis=basis)

    def screens_in_stages(self) -> bool:
        # The penalty on sculpting is no sum over events.
        return self.protected is None

    def floor(self, events: Indices, precision: float, scale: float = 1.0) -> float:
        return 1e-4

    def score_on(self, events: Indices) -> Callable[[Floats], float]:
        is_signal, weight = self.target[events], self.weight[events]
        signal, background = weight * is_signal, weight * (1 - is_signal)
        if signal.sum() <= 0 or background.sum() <= 0:
            return lambda values: 0.0
        return lambda values: -figure_of_merit(self.metric, values, signal, background)


@dataclass
class CustomClassification(CustomObjective, Classification):
    """A user's loss of the label and of a straight line in the formula."""


def figure_of_merit(metric: str, values: Floats, signal: Floats, background: Floats) -> float:
    """The AUC or maximum SIC of cuts that keep high values, from each event's two weights."""
    _, level = np.unique(-values, return_inverse=True)
    kept_signal, kept_background, squares = (
        np.cumsum(np.bincount(level, each)) for each in (signal, background, background**2)
    )
    efficiency, acceptance = kept_signal / signal.sum(), kept_background / background.sum()
    if metric == "auc":
        return float(np.trapezoid(np.append(0, efficiency), np.append(0, acceptance)))
    # A small sample has to allow some cut, or every formula would tie at 1.
    least = min(_LEAST_BACKGROUND, kept_background[-1] ** 2 / squares[-1] / 4)
    is_sound = (kept_background > 0) & (kept_background**2 >= least * squares)
    return float(np.max(efficiency[is_sound] / np.sqrt(acceptance[is_sound]), initial=1.0))
