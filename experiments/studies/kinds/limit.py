"""The kind `limit`."""

from experiments.analyses.likelihood.limit import Limit

KIND = Limit
