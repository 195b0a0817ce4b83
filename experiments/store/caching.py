"""Where finished work is kept, and the digests that say whether it still holds."""

import hashlib
import os
from functools import cache
from importlib.metadata import version
from pathlib import Path

from platformdirs import user_cache_path

from dcsr import cache_folder

ROOT = Path(__file__).parents[2]
PACKAGES = ("dcsr", "observables", "stats", "experiments")
NUMERICAL_LIBRARIES = ("numpy", "scipy", "pandas", "scikit-learn", "numba")


def cache_root(given: Path | None = None) -> Path:
    if chosen := given or os.environ.get("DCSR_CACHE"):
        return Path(chosen).expanduser()
    folder = cache_folder.fallback()
    return folder / "dcsr" if folder else user_cache_path("dcsr")


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def source_digest(package: str) -> str:
    """A digest of a package's source, since a checkout can change without a new version."""
    files = sorted((ROOT / package).rglob("*.py"))
    return hashlib.sha256(" ".join(map(file_digest, files)).encode()).hexdigest()


@cache
def code_digest() -> str:
    return " ".join([*map(source_digest, PACKAGES), *map(version, NUMERICAL_LIBRARIES)])
