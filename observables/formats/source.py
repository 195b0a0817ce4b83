"""The interface that the reader of every format implements."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from dcsr.tables.lists import Values
from dcsr.tables.stored.versions import NewerVersionError
from dcsr.tables.units import parse_unit
from observables.expressions.columns import Column
from observables.formats.generation import Generation

Chunk = dict[str, Values]

# A chunk holds about this many numbers, which bounds memory whatever the size of the file.
CHUNK_VALUES = 2_000_000
MAX_CHUNK_EVENTS = 100_000
FORMATS = "ROOT, Parquet, LHE, HepMC, LHCO, CSV, TSV and JSON records"


class FileError(ValueError):
    """A fault in a file, described by a message that names the file."""


class Source(ABC):
    """One file. `columns` holds its readable columns, with the units that it states."""

    format: str
    columns: dict[str, Column]
    # The jet algorithm and radius, in files that `dcsr generate` wrote.
    jets: str | None = None
    # The column of the generator's own weights, in a file that can state their cross section.
    generator_weight: str | None = None
    # A format that is parsed from start to end knows this only once it has been read.
    generation: Generation = Generation()

    def __init__(self, path: Path) -> None:
        self.path = path
        self.unreadable: list[str] = []
        # The roles that the file states for its columns, such as "counter".
        self.roles: dict[str, str] = {}

    @abstractmethod
    def chunks(self, names: list[str]) -> Iterator[Chunk]:
        """The values of at least one named column, a chunk of events at a time."""

    @property
    def weight_ids(self) -> list[str]:
        """The columns of the weights that have an id. They are many, so `columns` omits them."""
        return []

    def count(self) -> int:
        name = next(iter(self.columns))
        return sum(len(chunk[name]) for chunk in self.chunks([name]))

    def restore(self, generation: Generation) -> None:
        """Take over what the file states about its generation."""
        self.generation = generation
        self.generator_weight = generation.weight if generation.cross_sections else None

    def checked(self, name: str, unit: object) -> str:
        """A unit that the file states for a column."""
        try:
            return parse_unit(str(unit))
        except ValueError as error:
            raise FileError(f"{self.path}, column {name!r}: {error}") from None

    def describe(self, columns: Iterable[Column]) -> None:
        columns = list(columns)
        for name, times in Counter(column.name for column in columns).items():
            if times > 1:
                raise FileError(f"{self.path} has {times} columns called {name!r}; rename them")
        self.columns = {column.name: column for column in columns}


def chunk_events(values_an_event: float) -> int:
    return int(max(1, min(MAX_CHUNK_EVENTS, CHUNK_VALUES / max(values_an_event, 1))))


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Name the file in whatever a format's library raises, which for a damaged one is anything."""
    try:
        yield
    except (FileError, ImportError, MemoryError, PermissionError):
        raise
    except NewerVersionError as error:
        raise FileError(f"cannot read {path}: {error}") from error
    except UnicodeDecodeError as error:
        raise FileError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    except Exception as error:
        cause = str(error)[:200] or type(error).__name__
        raise FileError(
            f"cannot read {path}, which may be truncated or damaged: {cause}"
        ) from error
