"""Every stored format, with the migrations that bring its earlier versions up to date.

Release 0.3.0 wrote version 1 of each. To change a format, add a migration here, which raises its
version. Migrations that need events or a whole run folder are in `experiments.store.migrations`.
"""

import numpy as np

from dcsr.tables.stored.versions import Content, Format

# The settings of a run say under this key that it has the test events that version 1 drew.
SPLIT_KEY, BY_VALUES = "split", "by values"


def _run_from_1(settings: Content) -> Content:
    """Version 1 drew test events by their values, and a resumed run must keep those events."""
    return settings | {SPLIT_KEY: BY_VALUES}


def _reading_from_1(reading: Content) -> Content:
    """In version 1, the definition of a component left the rest of its object unchanged."""
    return reading | {"unlinked": True}


def _training_events_from_1(arrays: Content) -> Content:
    """Version 2 added the events' identities, which are optional and cannot be recovered."""
    return arrays


def _variable_search_from_1(checkpoint: Content) -> Content:
    """Version 1 identified its events and settings by another hash, which needs them at hand."""
    return checkpoint | {"released_key": checkpoint["key"], "key": None}


def _selection_from_1(selection: Content) -> Content:
    """Version 1 knew events only by hashes of their inputs."""
    upgraded = dict(selection)
    for key in ("training", "choosing"):
        hashes = upgraded.pop(f"{key}_keys", None)
        # This is a record of training events in version 2, whatever the present version is.
        record = {"version": 2, "names": np.array([], str), "marks": np.array([], np.uint32)}
        upgraded[key] = None if hashes is None else record | {"prints": hashes}
    return upgraded


FORMULA = Format("dcsr-formula", "formula")
MEASUREMENT_FIT = Format("dcsr-fit", "fit to measurements")
CHECKPOINT = Format("dcsr-checkpoint", "checkpoint")
TRAINING_EVENTS = Format("dcsr-seen", "record of training events", {1: _training_events_from_1})
SELECTION = Format("dcsr-selection", "selection", {1: _selection_from_1})
VARIABLE_SEARCH = Format(
    "dcsr-variable-search", "checkpoint of a variable search", {1: _variable_search_from_1}
)

UNITS = Format("dcsr-units", "record of units")
GENERATION = Format("dcsr-generation", "record of generated events")
SIMULATION = Format("dcsr-simulation", "record of a simulation")
CHUNK = Format("dcsr-chunk", "chunk of simulated events")
CATALOGUE = Format("dcsr-catalogue", "catalogue")

RUN = Format("dcsr-run", "run's settings file", {1: _run_from_1})
READING = Format("dcsr-reading", "record of reading options", {1: _reading_from_1})
FRONT = Format("dcsr-front", "front of formulas")
PARTS = Format("dcsr-parts", "list of a run's formulas")
RESULTS = Format("dcsr-results", "results file")
MANIFEST = Format("dcsr-manifest", "manifest")
STUDY = Format("dcsr-study", "study")
STAGE = Format("dcsr-stage", "record of a study's stage")

BENCHMARK = Format("dcsr-benchmark", "benchmark result")
BENCHMARK_RECORD = Format("dcsr-benchmark-record", "benchmark record")
