"""The test events of a run folder of format version 1, without which it could not be resumed."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dcsr.tables.roles import NUMBER
from dcsr.tables.stored import formats
from dcsr.tables.stored.formats import BY_VALUES, SPLIT_KEY
from dcsr.tables.stored.versions import NewerVersionError
from experiments.samples.rows import Rows
from experiments.store.runs import SETTINGS_FILE
from stats.base.estimates import Flags

LEAST_TEST_EVENTS = 10


def released_settings(run: Path) -> dict[str, Any] | None:
    """The settings of a run that has the test events of version 1, or else None."""
    try:
        with formats.RUN.opened(run / SETTINGS_FILE) as settings:
            return settings if settings.get(SPLIT_KEY) == BY_VALUES else None
    except NewerVersionError:
        raise
    except (FileNotFoundError, ValueError):
        return None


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
