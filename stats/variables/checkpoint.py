"""The sets of variables that a search has trained, kept in a file so that it can be resumed."""

import json
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from dcsr.tables.files import locked, write_bytes
from dcsr.tables.stored import formats
from stats.variables.released_key import released_key
from stats.variables.trials import Trials


class Checkpoint:
    """`merits` maps each trained set to its SIC. It resumes only the same `trials`."""

    def __init__(self, path: Path | None, trials: Trials, resume: bool) -> None:
        self.path, self.key = path, trials.key() if path else ""
        self.merits: dict[frozenset[str], float] = {}
        if path is None or not (resume and path.exists()):
            return
        with formats.VARIABLE_SEARCH.opened(path) as saved:
            is_released = "released_key" in saved and saved["released_key"] == released_key(trials)
            if saved["key"] != self.key and not is_released:
                raise ValueError("it was made with other events, variables or settings")
            self.merits = {frozenset(names): float(merit) for names, merit in saved["sets"]}

    def held(self) -> AbstractContextManager[None]:
        """While a search runs, a second one with the same file is refused."""
        return nullcontext() if self.path is None else locked(self.path)

    def save(self) -> None:
        if self.path is None:
            return
        sets = [(sorted(names), merit) for names, merit in self.merits.items()]
        content = formats.VARIABLE_SEARCH.stamped({"key": self.key, "sets": sets})
        write_bytes(self.path, json.dumps(content).encode(), overwrite=True)
