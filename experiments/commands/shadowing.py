"""A user's own `stats.py` or `observables.py`, which Python would import in place of ours."""

import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pathlib import Path

_LIBRARIES = ("observables", "stats")


def prefer_own_libraries() -> None:
    """For the command, which runs no code of the user's. Its workers inherit the order."""
    sys.path.sort(
        key=lambda entry: any(_foreign(PathFinder.find_spec(name, [entry])) for name in _LIBRARIES)
    )


def require_own(*libraries: str) -> None:
    """For a user's program, whose import path is not ours to change."""
    for name in libraries:
        if file := _foreign(find_spec(name)):
            raise ImportError(
                f"{file} hides dcsr's package {name!r}; rename it, or keep its folder off the "
                "import path, as python -P does"
            )


def _foreign(spec: ModuleSpec | None) -> str | None:
    if spec is None or spec.origin is None:
        return None
    own = Path(__file__).parents[2] / spec.name / "__init__.py"
    return None if own.resolve() == Path(spec.origin).resolve() else spec.origin
