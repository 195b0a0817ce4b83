"""`kind = "variable-search"`."""

from experiments.analyses.selection.variable_search import VariableSearch

KIND = VariableSearch
