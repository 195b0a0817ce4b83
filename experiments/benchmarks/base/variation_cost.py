"""What two variations add to a search's time."""

import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from experiments.benchmarks.base.measurement import Measurement


def cost_of_variations(
    model: Any, events: Sequence[Any], choices: Mapping[str, Any]
) -> Iterator[Measurement]:
    """The CPU time per candidate with each of the `choices` of variations, over that without any.

    The first generation is left out, since it also fits the first guesses.
    """

    def per_candidate(variations: Any) -> float:
        marks: list[tuple[float, int]] = []
        model.callback = lambda progress: marks.append((time.process_time(), progress.candidates))
        model.fit(*events, variations=variations)
        seconds, candidates = np.subtract(marks[-1], marks[0])
        return float(seconds / candidates)

    plain = per_candidate(None)
    yield Measurement("CPU time per candidate, no variations", 1e3 * plain, "ms")
    for name, variations in choices.items():
        ratio = per_candidate(variations) / plain
        yield Measurement(f"With two variations, {name}", ratio, "times as long", at_most=3)
