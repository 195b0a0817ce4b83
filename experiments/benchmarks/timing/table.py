"""The timed rows as a table."""

from collections.abc import Sequence

from experiments.benchmarks.base.measurement import Measurement
from experiments.benchmarks.base.records import Record

_MARKED = 3
# Sorting, caches and noise make a time grow by this much more than its input.
_USUAL_EXCESS = 2


def summary(figures: Sequence[Measurement]) -> str:
    """A table, slowest first, which marks the most time, most memory and superlinear growth."""
    timed = sorted((each for each in figures if each.details["runs"]), key=lambda each: -each.value)
    hungriest = sorted(timed, key=lambda each: -each.details["runs"][-1]["megabytes"])
    heading = f"{'wall s':>9}{'CPU s':>9}{'MB':>7}"
    lines = [f"{'':34}{'Small':>11}{heading}{'Large':>11}{heading}"]
    for figure in timed:
        runs = figure.details["runs"]
        marks = {
            "SLOWEST": figure in timed[:_MARKED],
            "HUNGRIEST": figure in hungriest[:_MARKED],
            "OUTGROWS ITS INPUT": _outgrows(runs[0], runs[-1]),
        }
        remarks = filter(None, [figure.note, *(mark for mark, applies in marks.items() if applies)])
        lines.append(f"{figure.name:34}{''.join(map(_cells, runs)):72}  {'  '.join(remarks)}")
    lines += [f"{each.name:34}{each.note}" for each in figures if not each.details["runs"]]
    return "\n".join(line.rstrip() for line in lines)


def _cells(run: Record) -> str:
    size = f"{run['size']:,}" if run["size"] else ""
    return f"{size:>11}{run['wall']:9.3f}{run['processor']:9.3f}{run['megabytes']:7.0f}"


def _outgrows(small: Record, large: Record) -> bool:
    return large["processor"] * small["size"] > _USUAL_EXCESS * small["processor"] * large["size"]
