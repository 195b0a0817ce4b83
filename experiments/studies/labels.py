"""Moved. This file goes once every kind of stage imports from the new place."""

from experiments.report.labels import *  # noqa: F403
