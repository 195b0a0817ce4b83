"""The kind `mass-fit`."""

from experiments.analyses.likelihood.resolution import MassFit

KIND = MassFit
