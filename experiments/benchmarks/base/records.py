"""A long benchmark's trials: one per core, each stored as it ends so that a run can resume."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from joblib import Parallel, delayed, parallel_config

from dcsr.parallel.pools import serve_only_this_parent
from dcsr.tables.stored import formats

Record = dict[str, Any]


@dataclass(frozen=True)
class Trial:
    """`settings` are all that the result of `run` depends on, beside the program itself."""

    name: str
    settings: Record
    run: Callable[[], Record]


@dataclass(frozen=True)
class Records:
    """A JSON file for each trial in `folder`; without a folder nothing is kept."""

    folder: Path | None = None
    resume: bool = False

    def stored(self, trial: Trial) -> Record | None:
        if self.folder is None or not (path := self.folder / f"{trial.name}.json").exists():
            return None
        with formats.BENCHMARK_RECORD.reading(path):
            record = formats.BENCHMARK_RECORD.parse(path.read_bytes())
        for key, value in _identity(trial).items():
            if record.get(key) != value:
                raise ValueError(
                    f"{path} was run with {key} {record.get(key)}, not {value}; "
                    "use the same settings or another --out"
                )
        return record

    def run(self, trials: Sequence[Trial], jobs: int) -> Iterator[Record]:
        """The trials' records as they end. Unless resuming, stored ones are run again."""
        if self.folder is not None and not self.resume:
            paths = [self.folder / f"{trial.name}.json" for trial in trials]
            for path in paths:
                if os.path.lexists(path) and not formats.BENCHMARK_RECORD.peek(path):
                    raise FileExistsError(f"{path} is not a benchmark record; move or delete it")
            # All are removed first, so that resuming cannot mix in an older run's results.
            for path in paths:
                path.unlink(missing_ok=True)
        stored = [self.stored(trial) for trial in trials]
        yield from filter(None, stored)
        waiting = [trial for trial, record in zip(trials, stored, strict=True) if record is None]
        with parallel_config("loky", inner_max_num_threads=1):
            pool = Parallel(
                jobs,
                return_as="generator_unordered",
                batch_size=1,
                initializer=serve_only_this_parent,
            )
            yield from pool(delayed(self._complete)(trial) for trial in waiting)

    def _complete(self, trial: Trial) -> Record:
        record = _identity(trial) | trial.run()
        if self.folder is not None:
            formats.BENCHMARK_RECORD.save(self.folder / f"{trial.name}.json", record)
        return record


def _identity(trial: Trial) -> Record:
    return {"dcsr": version("dcsr"), **trial.settings}


def chosen(known: Mapping[str, Any], names: Collection[str], what: str) -> list[Any]:
    """The values with these names, or all if none is named."""
    for name in names:
        if name not in known:
            raise ValueError(f"no {what} {name!r}; choose from {', '.join(known)}")
    return [value for name, value in known.items() if name in names or not names]
