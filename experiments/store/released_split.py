"""The test events of a run folder of format version 1, without which it could not be resumed."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dcsr.tables.roles import NUMBER
from experiments.samples.rows import Rows
from experiments.store.runs import SETTINGS_FILE
from stats.base.estimates import Flags

LEAST_TEST_EVENTS = 10
# A resumed run of version 1 says so under this key, so that it can be resumed again.
SPLIT_KEY, BY_VALUES = "split", "by values"


def released_settings(run: Path) -> dict[str, Any] | None:
    """The settings of a run that has the test events of version 1, or else None."""
    try:
        settings = json.loads((run / SETTINGS_FILE).read_bytes())
        is_released = settings["version"] == 1 or settings.get(SPLIT_KEY) == BY_VALUES
    except (FileNotFoundError, ValueError, LookupError, TypeError):
        return None
    return settings if is_released else None


def released_test_events(rows: Rows, inputs: list[str], fraction: float, seed: int) -> Flags:
    """Version 1 drew a share of the event numbers or, without any, of the inputs' values."""
    numbers = rows.identity[NUMBER]
    keys = (numbers - 1).to_frame() if numbers.all() else rows.table[inputs]
    if len(rows.sample.categories) > 1:
        # It converted the backgrounds' columns that had a unit, and so made them doubles.
        keys = keys.astype({name: float for name in keys if rows.unit(name)})
    event = pd.factorize(pd.util.hash_pandas_object(keys, index=False), sort=True)[0]
    places = np.random.default_rng(seed).permutation(event.max() + 1)
    count = round(fraction * len(places))
    return places[event] < (count if count >= LEAST_TEST_EVENTS else 0)
