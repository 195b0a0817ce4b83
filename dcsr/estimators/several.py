"""Several targets, or more than two classes: one search for each, on the same table."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import assert_all_finite
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from dcsr.estimators.tables import columns_of_target
from dcsr.formulas.formula import Formula
from dcsr.tables.arrays import Table, bare
from dcsr.tables.roles import Roles
from dcsr.tables.syntax import quoted

MOST_SEARCHES = 50
# The odds against a class are capped at the exponential of this, so that no sum of chances is 0.
_LARGEST_LOG_ODDS = 300


def targets_of(y: Any) -> dict[Any, Any] | None:
    """Each of several targets by its name, or None if `y` is one target."""
    if isinstance(y, pd.DataFrame):
        if y.columns.has_duplicates:
            raise ValueError(
                f"y has several columns called {y.columns[y.columns.duplicated()][0]!r}"
            )
        return {name: y[name] for name in y} if y.shape[1] > 1 else None
    if isinstance(y, Mapping) and not hasattr(y, "tocsr"):
        return dict(y)
    shape = np.asarray(bare(y)).shape
    if len(shape) != 2 or shape[1] < 2:
        return None
    y = y if hasattr(y, "units") else np.asarray(y)
    return {f"y{index}": y[:, index] for index in range(shape[1])}


def classes_of(y: Any) -> tuple[Any, Any]:
    """The sorted classes, and each event's place among them."""
    y = column_or_1d(bare(y), warn=True)
    assert_all_finite(y, input_name="y")
    check_classification_targets(y)
    return np.unique(y, return_inverse=True)


def fit_each(
    model: Any,
    X: Table,
    targets: Mapping[Any, Any],
    answers: Sequence[Any],
    own_parameters: Mapping[Any, Mapping[str, Any]],
    **arguments: Any,
) -> None:
    """Fit a copy of the model to each target, and keep them in its `estimators_`.

    `answers` are what the user passed as y. No copy may learn from a column that holds one.
    """
    if not 0 < len(targets) <= MOST_SEARCHES:
        raise ValueError(
            f"y has {len(targets)} targets or classes, and each needs a search of its own; "
            f"there may be from 1 to {MOST_SEARCHES}"
        )
    earlier = vars(model).get("estimators_", {})
    forget_fit(model)
    table, roles = model._table(X, reset=True), Roles()
    if hasattr(model, "feature_names_in_"):
        for each in answers:
            roles |= columns_of_target(each, table, has_classes=hasattr(model, "predict_proba"))
        named = [model.inputs] if isinstance(model.inputs, str) else model.inputs or ()
        X = table.drop(columns=[name for name in roles if name not in named])
        X.attrs = dict(table.attrs)

    parameters, fitted = model.get_params(deep=False), {}
    for number, (key, target) in enumerate(targets.items(), 1):
        own = {"name": f"{model.name}_{key}", **own_parameters.get(key, {})}
        if model.checkpoint is not None:
            stem, dot, suffixes = Path(model.checkpoint).name.partition(".")
            own["checkpoint"] = Path(model.checkpoint).with_name(f"{stem}-{number}{dot}{suffixes}")
        part = type(model)(**parameters | own)
        part._reached = getattr(earlier.get(key), "_reached", b"")
        fitted[key] = part.fit(X, target, **arguments)
        parameters["random_state"] = part.seed_
        if part.interrupted_:
            # The others get one generation, so that what was found so far can be used.
            parameters["callback"] = _stop
    model.estimators_, model.seed_ = fitted, part.seed_
    model.formulas_ = {key: each.formula_ for key, each in fitted.items()}
    model.interrupted_ = any(each.interrupted_ for each in fitted.values())
    model._roles = part._roles | {name: (it.kind, it.reason) for name, it in roles.items()}
    model._weight_column = part._weight_column


def forget_fit(model: Any) -> None:
    """A fit of one formula and a fit of several have different attributes."""
    for name in [it for it in vars(model) if it.endswith("_") and not it.startswith("_")]:
        delattr(model, name)


def probabilities(log_odds: Mapping[Any, Formula], name: str) -> dict[Any, Formula]:
    """Each class's probability, from its log-odds against all the others.

    The chances that those give would sum to 1 if they were exact, and are divided by their sum.
    """
    formulas = list(log_odds.values())
    if any(
        other.definitions.get(key, text) != text or key in other.inputs
        for formula in formulas
        for key, text in formula.definitions.items()
        for other in formulas
    ):
        # One name has several meanings, as the parameter of a template has.
        formulas = [each.expand() for each in formulas]
    stored = [each.to_dict() for each in formulas]
    merged: dict[str, Any] = stored[0] | {"unit": ""}
    for field in ("units", "definitions", "vectors", "categories"):
        merged[field] = {key: it for each in stored for key, it in each.get(field, {}).items()}
    merged["operators"] = list(
        {repr(it): it for each in stored for it in each["operators"]}.values()
    )
    chances = {}
    for key, formula in zip(log_odds, formulas, strict=True):
        chance = f"chance_{key}"
        while chance in merged["units"] or chance in merged["definitions"]:
            chance += "_"
        merged["definitions"][chance] = f"1/(1 + exp(-max({formula}, -{_LARGEST_LOG_ODDS})))"
        chances[key] = quoted(chance)
    total = " + ".join(chances.values())
    return {
        key: Formula.from_dict(merged | {"name": f"{name}_{key}", "text": f"{chance}/({total})"})
        for key, chance in chances.items()
    }


def _stop(_: object) -> bool:
    return True
