"""Small neural networks that predict a mass, for the ceiling on a mass variable's information."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor
from threadpoolctl import threadpool_limits

from stats.base.estimates import Floats
from stats.classifiers.boosting import without_signs

_LAYERS, _DECAY, _MOST_EPOCHS = (64, 32), 0.3, 60
_LEAST_EVENTS = 50


def network_prediction(
    training: Floats, target: Floats, weights: Floats, test: Floats, networks: int, seed: int
) -> Floats:
    """The mean prediction on the `test` rows of so many networks, fitted by least squares.

    One event says little about the mass, so a single network learns much noise. That of networks
    with other starting weights and other validation events partly cancels in their mean.
    """
    if len(training) < _LEAST_EVENTS:
        raise ValueError(f"the networks need {_LEAST_EVENTS} training events near each hypothesis")
    values = _standardised(np.vstack([training, test]), len(training))
    training, test = values[: len(training)], values[len(training) :]
    centre, spread = target.mean(), target.std() or 1
    target = ((target - centre) / spread).astype(np.float32)
    if (weights < 0).any():
        weights = without_signs(np.column_stack([training, target]), weights)
    predictions = []
    for own_seed in np.random.SeedSequence([seed, 0x4E7]).generate_state(networks):
        network = MLPRegressor(
            hidden_layer_sizes=_LAYERS,
            alpha=_DECAY,
            max_iter=_MOST_EPOCHS,
            early_stopping=True,
            n_iter_no_change=6,
            random_state=int(own_seed),
        )
        with (
            threadpool_limits(1),
            warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
        ):
            network.fit(training, target, sample_weight=weights / weights.mean())
            predictions.append(network.predict(test))
    return centre + spread * np.mean(predictions, axis=0, dtype=float)


def _standardised(values: Floats, training: int) -> Floats:
    """Columns of mean 0 and width 1, with long tails drawn in. A missing value becomes the mean."""
    values = np.ma.masked_invalid(values)
    values = np.ma.arcsinh(
        values / np.ma.median(abs(values[:training]), axis=0).filled(1).clip(1e-30)
    )
    values = (values - values[:training].mean(axis=0)) / values[:training].std(axis=0)
    return np.asarray(values.filled(0), np.float32)
