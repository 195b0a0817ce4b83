"""Moved. This file goes once every kind of stage imports from the new place."""

from experiments.analyses.inputs import Rows, StageInputs

Inputs = StageInputs
__all__ = ["Inputs", "Rows"]
