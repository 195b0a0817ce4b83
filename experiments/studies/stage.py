"""Moved. This file goes once every kind of stage imports from the new place."""

from experiments.analyses.stage import *  # noqa: F403
