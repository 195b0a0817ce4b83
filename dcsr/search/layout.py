"""How many islands a search has, and how many trees they keep together."""

from collections.abc import Sequence

from dcsr.search.encoding import State
from dcsr.search.host import Layout

USUAL_ISLANDS, MOST_ADDED_ISLANDS = 4, 16
# In less time, workers would hardly have started, and every island would slow the first ones.
_LEAST_SECONDS = 10


def chosen_layout(
    islands: int | None, population_size: int, cores: int, seconds: float, saved: Sequence[State]
) -> Layout:
    """`seconds` is 0 unless time alone ends the search, and `saved` is its state if it resumes.

    A given number of generations has to give one result on any machine, so only a search that goes
    by the clock adds an island for each further core.
    """
    if islands is not None:
        return Layout(int(islands), population_size)
    count = cores if seconds >= _LEAST_SECONDS else USUAL_ISLANDS
    match saved:
        case [{"engine": [*_, int(earlier), _]}]:
            count = earlier
    count = min(max(count, USUAL_ISLANDS), MOST_ADDED_ISLANDS)
    return Layout(count, population_size * count // USUAL_ISLANDS)
