"""Simulating the chunks that the cache lacks, in parallel and with progress."""

import signal
import tempfile
import threading
import warnings
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import joblib
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from dcsr.parallel.cluster import active_cluster
from experiments.simulation.chunks import Chunk, storing

# Pythia's printing is caught for the whole process, so a worker's threads take turns.
_PYTHIA = threading.Lock()


def cached_files(
    chunks: list[Chunk], folder: Path, jobs: int, progress: bool
) -> Generator[Path, None, None]:
    """The chunks' files in order, each as soon as it exists. Closing this stops the workers."""
    folder.mkdir(parents=True, exist_ok=True)
    lacking = {one.file_name: one for one in chunks if not (folder / one.file_name).exists()}
    total = sum(chunk.events for chunk in chunks)
    cached = total - sum(chunk.events for chunk in lacking.values())
    is_remote = jobs > 1 and active_cluster() is not None
    parallel = joblib.Parallel(
        jobs if is_remote else max(min(jobs, len(lacking)), 1),
        return_as="generator",
        batch_size=1,
        # On Ctrl-C this process stops the workers, which would each print a traceback.
        initializer=signal.signal,
        initargs=(signal.SIGINT, signal.SIG_IGN),
    )
    done = parallel(
        joblib.delayed(_file_of)(chunk, name, chunk.lhe and chunk.lhe.read_bytes())
        if is_remote
        else joblib.delayed(chunk.simulate)(folder)
        for name, chunk in lacking.items()
    )
    try:
        with _progress(cached, total, progress) as advance:
            for chunk in chunks:
                if chunk.file_name in lacking:
                    if content := next(done):
                        with storing(folder / chunk.file_name) as file:
                            file.write(content)
                    advance(chunk.events)
                yield folder / chunk.file_name
        # joblib keeps its workers for the next call only if it gets to its end.
        next(done, None)
    finally:
        # It would warn of cancelled tasks on top of the error that stopped the job.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            done.close()


def _file_of(chunk: Chunk, name: str, lhe: bytes | None) -> bytes:
    """Simulate on a cluster's worker, which need not see this machine's folders."""
    with _PYTHIA, tempfile.TemporaryDirectory() as scratch:
        own = replace(chunk, lhe=chunk.lhe and Path(scratch, chunk.lhe.name))
        if own.lhe and lhe:
            own.lhe.write_bytes(lhe)
        if own.file_name != name:
            raise ValueError(
                "a worker would simulate other events than this machine: it needs the same "
                "dcsr and Pythia, and any file that the Pythia commands name at the same path"
            )
        own.simulate(Path(scratch))
        return Path(scratch, name).read_bytes()


@contextmanager
def _progress(cached: int, total: int, shown: bool) -> Iterator[Callable[[int], None]]:
    """Show progress as a bar on a terminal, or as a line for every tenth in a log file."""
    console = Console(stderr=True, quiet=not shown, highlight=False)
    if cached:
        console.print(f"{cached:,} of {total:,} events are in the cache")
    with Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not (shown and console.is_terminal),
    ) as bar:
        task = bar.add_task("Generating", total=total, completed=cached)

        def advance(events: int) -> None:
            before = int(bar.tasks[0].completed)
            bar.advance(task, events)
            if not console.is_terminal and 10 * (before + events) // total > 10 * before // total:
                console.print(f"Generated {before + events:,} of {total:,} events")

        yield advance
