"""What the estimators that take `decorrelate` share."""

import warnings
from typing import Any

from dcsr.formulas.formula import Formula
from dcsr.objectives.decorrelation import CLEAR_SCULPTING, Protected
from dcsr.search.finishing import Finalist
from dcsr.search.flattening import add_flattened_leaves
from dcsr.search.vocabulary import Vocabulary


def prepare_leaves(model: Any, vocabulary: Vocabulary, protected: Protected | None) -> Vocabulary:
    """The vocabulary, with the leaves that help a formula to be flat in the protected variable."""
    if protected is not None:
        variable = model.decorrelate
        # A formula of the inputs can be a leaf, unless that could break a declared symmetry.
        is_leaf = isinstance(variable, Formula) and not model.symmetric
        if is_leaf and set(variable.inputs) <= set(vocabulary.columns):
            vocabulary.add_leaf(variable.name, variable)
        add_flattened_leaves(vocabulary, protected)
    return vocabulary


def warn_of_sculpting(name: str, chosen: Finalist) -> None:
    if chosen.sculpting > CLEAR_SCULPTING:
        warnings.warn(
            f"{name} is the flattest formula found, but cuts on it still change the background's "
            "spectrum; make the variable to decorrelate from an input, so that formulas can "
            "correct for it, or else add other inputs or search for longer",
            stacklevel=3,
        )
