"""Finished work, kept under a digest of all that it depends on."""

import hashlib
import json
from pathlib import Path
from typing import Any

from dcsr.tables.files import write_bytes
from dcsr.tables.stored import formats
from dcsr.tables.stored.versions import NewerVersionError
from experiments.store.caching import code_digest
from experiments.studies.encoding import decode, encode

RECORD_FILE = "stage.json"


def key_of(*inputs: object) -> str:
    """The order of a table's keys counts, since it may be the order of a result's rows."""
    text = json.dumps([formats.STAGE.version, code_digest(), *inputs], default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def store(folder: Path, content: dict[str, Any]) -> None:
    """Mark the work in a folder as finished."""
    record = formats.STAGE.stamped({"content": encode(content)})
    write_bytes(folder / RECORD_FILE, json.dumps(record).encode(), overwrite=True, wait=True)


def stored(folder: Path) -> dict[str, Any] | None:
    """What `store` kept, or None if the work is unfinished or its record is damaged."""
    try:
        with formats.STAGE.opened(folder / RECORD_FILE) as record:
            return decode(record["content"])
    except NewerVersionError:
        raise
    except (FileNotFoundError, ModuleNotFoundError, ValueError):
        return None
