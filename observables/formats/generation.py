"""What a file states about the generation of its events, from which they can be normalised."""

import hashlib
import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from dcsr.tables.stored import formats

# Parquet and ROOT outputs keep a `Generation` under this key. It lies outside pandas' attrs on
# purpose: pandas would keep it while the rows or the weights are changed.
GENERATION_KEY = "dcsr_generation"
# The tree of a ROOT output, which is the one that the record describes.
TREE_NAME = "dcsr"
# NanoAOD's name for the sum of the generator's weights before any skim.
SUM_OF_WEIGHTS = "genEventSumw"


class CrossSection(NamedTuple):
    """A generator job's estimate from its `events`, with its error, in fb."""

    value: float
    error: float
    events: int


class Stream(NamedTuple):
    """A run of `dcsr generate`. Runs with one `process` and different seeds repeat each other."""

    process: str
    seed: int


@dataclass(frozen=True)
class Generation:
    """The normalisation that a file states for the column `weight`, or for unweighted events.

    `cross_sections` has an entry for each generator job, and is empty unless all state one.
    If the file may lack some of the generated events, it `is_skim`. Then `events` and
    `sum_of_weights` are those before the skim, or None if they are lost.
    """

    weight: str | None = None
    cross_sections: tuple[CrossSection, ...] = ()
    is_skim: bool = False
    events: int | None = None
    sum_of_weights: float | None = None
    streams: tuple[Stream, ...] = ()

    def to_json(self, rows: int) -> str:
        return json.dumps(formats.GENERATION.stamped({"rows": rows, **asdict(self)}))

    @classmethod
    def from_json(cls, text: str | bytes, rows: int) -> "Generation":
        stored = formats.GENERATION.parse(text)
        if stored["rows"] != rows:
            # Another program has joined or cut the file since, as hadd does.
            return cls(stored["weight"], is_skim=stored["is_skim"])
        events, total = stored["events"], stored["sum_of_weights"]
        return cls(
            stored["weight"],
            tuple(CrossSection(float(a), float(b), int(n)) for a, b, n in stored["cross_sections"]),
            bool(stored["is_skim"]),
            None if events is None else int(events),
            None if total is None else float(total),
            tuple(Stream(str(process), int(seed)) for process, seed in stored["streams"]),
        )


def in_femtobarns(value: float, error: float, events: int) -> CrossSection | None:
    """From a cross section in pb, unless it is what generators write when they do not know it."""
    if not 0 < value < math.inf or error > value * (1 + 1e-6):
        return None
    return CrossSection(1000 * value, 1000 * error if error > 0 else 0.0, events)


def all_stated(jobs: list[CrossSection | None]) -> tuple[CrossSection, ...]:
    stated = tuple(job for job in jobs if job is not None)
    return stated if len(stated) == len(jobs) else ()


def simulated(attributes: Mapping[str, Any]) -> Generation | None:
    """What the attrs of a table from `dcsr generate` say."""
    record = attributes.get("simulation")
    if not isinstance(record, Mapping) or record.get("format") != "dcsr-simulation":
        return None
    settings = {key: it for key, it in record["settings"].items() if key not in ("seed", "events")}
    process = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:16]
    return Generation("weight", streams=(Stream(process, int(record["settings"]["seed"])),))
