"""The most signal-like candidates: Gross and Klier, section 2."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from stats.templates.model import TemplateModel, require_same_bins


def candidate_table(
    model: TemplateModel, events: pd.DataFrame | None = None, top: int = 20
) -> pd.DataFrame:
    """The observed candidates of highest weight ln(1 + s/b), as in the paper's table 1.

    A row is a bin with `count` candidates. With `events`, a table whose column `bin` counts
    through the bins of all channels in order, a row is an event and keeps its other columns.
    """
    observed = model.observed
    if observed is None:
        raise ValueError("candidates need observed data")
    bins = pd.DataFrame(
        [(c.experiment, c.name, label) for c in model.channels for label in c.labels],
        columns=["experiment", "channel", "label"],
    ).assign(
        bin=np.arange(len(observed)),
        signal=model.signal,
        background=model.background,
        weight=model.event_weights,
    )
    if events is None:
        rows = bins.assign(count=observed)[observed > 0]
    else:
        rows = bins.merge(events, on="bin", suffixes=("", "_of_event"))
    return rows.sort_values("weight", ascending=False, kind="stable", ignore_index=True).head(top)


def candidate_weights(
    models: Mapping[float, TemplateModel], candidates: pd.DataFrame
) -> pd.DataFrame:
    """Each candidate's weight (a row) at each test mass (a column), for the spaghetti plot."""
    require_same_bins(models)
    weights = {mass: models[mass].event_weights[candidates["bin"]] for mass in sorted(models)}
    return pd.DataFrame(weights, index=candidates.index)
