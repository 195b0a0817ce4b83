"""Moved. This file goes once every kind of stage imports from the new place."""

from experiments.settings import *  # noqa: F403
