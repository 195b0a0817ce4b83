"""What a fit has reached, in memory or in a file: gzipped JSON, from which nothing is run."""

import gzip
import json
import logging
import zlib
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar, cast

from dcsr.search.encoding import State
from dcsr.search.vectors import with_present_names
from dcsr.tables.files import locked, write_bytes
from dcsr.tables.stored import formats

MAX_BYTES = 1_000_000_000
# The fingerprint of whole events, which changes with any other.
ROWS = "how they are paired into events"
Fit = TypeVar("Fit", bound=Callable[..., Any])


@dataclass(frozen=True)
class Identity:
    """What a search must share with its checkpoint.

    `defaults` names the settings that were left alone, which a later release may change.
    `data` has a fingerprint for each part of the events, by a name that can stand in a message.
    """

    seed: int
    settings: dict[str, Any]
    defaults: list[str]
    events: int
    data: dict[str, str]

    def spellings(self, name: str) -> list[Any]:
        """A setting as it was saved, and as it is written since invariants were renamed."""
        saved = self.settings.get(name)
        if name not in ("blocks", "start") or not self.settings.get("vectors"):
            return [saved]
        columns = self.settings.get("inputs") or ()

        def present(each: Any) -> Any:
            return with_present_names(each, columns) if isinstance(each, str) else each

        if isinstance(saved, dict):
            return [saved, {key: present(each) for key, each in saved.items()}]
        return [saved, list(map(present, saved)) if isinstance(saved, list) else present(saved)]

    def differences(self, saved: "Identity") -> list[str]:
        left_alone = set(self.defaults) - (saved.settings.keys() - saved.defaults)
        found = [
            f"{name} is {_shown(value)}, but was {_shown(saved.settings.get(name))}"
            for name, value in self.settings.items()
            if value not in saved.spellings(name) and name not in left_alone
        ]
        if self.seed != saved.seed:
            found.append(f"the seed is {self.seed}, but was {saved.seed}")
        found += [f"{name} is missing" for name in saved.data if name not in self.data]
        found += [f"{name} is new" for name in self.data if name not in saved.data]
        if self.events != saved.events:
            return [*found, f"there are {self.events:,} events, but there were {saved.events:,}"]
        changed = [name for name, mark in self.data.items() if saved.data.get(name, mark) != mark]
        if named := [name for name in changed if name != ROWS] or changed * (not found):
            found.append(f"the values differ in {', '.join(named)}")
        return found


@dataclass
class Checkpoint:
    """`searches` has the last state of each of a fit's searches, in their order."""

    identity: Identity
    searches: list[State] = field(default_factory=list)
    path: Path | None = None
    _has_written: bool = False

    @classmethod
    def from_bytes(cls, content: bytes, source: object) -> "Checkpoint":
        with formats.CHECKPOINT.reading(source):
            unpacker = zlib.decompressobj(wbits=31)
            text = unpacker.decompress(content, MAX_BYTES)
            if unpacker.unconsumed_tail:
                raise ValueError(f"it holds over {MAX_BYTES:,} bytes")
            if not unpacker.eof:
                raise ValueError("it is cut short")
            stored = formats.CHECKPOINT.parse(text)
            return cls(Identity(**stored["identity"]), list(stored["searches"]))

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        with path.open("rb") as file:
            return cls.from_bytes(file.read(MAX_BYTES), path)

    def to_bytes(self) -> bytes:
        content = {"identity": vars(self.identity), "searches": self.searches}
        text = json.dumps(formats.CHECKPOINT.stamped(content), separators=(",", ":"))
        return gzip.compress(text.encode(), compresslevel=1, mtime=0)

    def keep(self, number: int, state: State) -> None:
        """Later searches were built on this one's result, so they lapse when it moves on."""
        self.searches[number:] = [state]
        if self.path is None:
            return
        try:
            write_bytes(self.path, self.to_bytes(), overwrite=True)
            self._has_written = True
        except OSError as error:
            if not self._has_written:
                raise
            # The disk may have room again later, and stopping would lose the search so far.
            message = "%s keeps an earlier generation, as it cannot be written: %s"
            logging.getLogger(__name__).warning(message, self.path, error.strerror)


def holding_checkpoint(fit: Fit) -> Fit:
    """Make an estimator's `fit` the only writer of its checkpoint for as long as it runs."""

    @wraps(fit)
    def held(estimator: Any, *arguments: Any, **options: Any) -> Any:
        with nullcontext() if estimator.checkpoint is None else locked(estimator.checkpoint):
            return fit(estimator, *arguments, **options)

    return cast(Fit, held)


def _shown(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= 120 else f"{text[:117]}..."
