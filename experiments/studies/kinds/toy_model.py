"""The kind `toy-model`."""

from experiments.analyses.likelihood.toy_model import ToyModel

KIND = ToyModel
