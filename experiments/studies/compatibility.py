"""Moved. This file goes once every kind of stage imports from the new place."""

from experiments.analyses.compatibility import *  # noqa: F403
