"""Ten regression problems, each at any number of rows."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy import cos, exp, sin
from sklearn import datasets

from dcsr import SymbolicRegressor
from dcsr.tables.arrays import Floats

TEST_ROWS = 20_000
# The diabetes table is too short to stand for a size above this.
_SMALL = 1000

Source = Callable[[int, int], tuple[Floats, Floats]]


@dataclass(frozen=True)
class Rows:
    X: Floats
    y: Floats

    def __getitem__(self, part: slice) -> "Rows":
        return Rows(self.X[part], self.y[part])

    def split(self) -> tuple["Rows", "Rows"]:
        """Training and validation rows, in the shares that dcsr takes."""
        cut = len(self.y) - int(SymbolicRegressor.validation_fraction * len(self.y))
        return self[:cut], self[cut:]


def _uniform(function: Callable[..., Floats], inputs: int, low: float, high: float) -> Source:
    def source(rows: int, seed: int) -> tuple[Floats, Floats]:
        X = np.random.default_rng(seed).uniform(low, high, (rows, inputs))
        return X, function(*X.T)

    return source


def _friedman(make: Callable[..., tuple[Floats, Floats]], noise: float) -> Source:
    return lambda rows, seed: make(rows, noise=noise, random_state=seed)


def _photograph(name: str, rows: int, seed: int) -> tuple[Floats, Floats]:
    """A pixel's green from its red, its blue and its position."""
    image = datasets.load_sample_image(name).astype(float)
    red, green, blue = image.reshape(-1, 3).T
    X = np.column_stack([red, blue, *np.indices(image.shape[:2]).reshape(2, -1)])
    if rows > len(X):
        raise ValueError(f"{name} has pixels for at most {len(X) - TEST_ROWS} training rows")
    picked = np.random.default_rng(seed).permutation(len(X))[:rows]
    return X[picked], green[picked]


def _diabetes(rows: int, seed: int) -> tuple[Floats, Floats]:
    X, y = datasets.load_diabetes(return_X_y=True)
    picked = np.random.default_rng(seed).permutation(len(X))[:rows]
    return X[picked], y[picked]


_SOURCES: dict[str, Source] = {
    "friedman-1": _friedman(datasets.make_friedman1, 1),
    "friedman-2": _friedman(datasets.make_friedman2, 125),
    "friedman-3": _friedman(datasets.make_friedman3, 0.1),
    "pagie-1": _uniform(lambda x, y: 1 / (1 + x**-4) + 1 / (1 + y**-4), 2, -5, 5),
    "keijzer-4": _uniform(
        lambda x: x**3 * exp(-x) * cos(x) * sin(x) * (sin(x) ** 2 * cos(x) - 1), 1, 0, 10
    ),
    "keijzer-11": _uniform(lambda x, y: x * y + sin((x - 1) * (y - 1)), 2, -3, 3),
    "vladislavleva-1": _uniform(
        lambda x, y: exp(-((x - 1) ** 2)) / (1.2 + (y - 2.5) ** 2), 2, 0.3, 4
    ),
    "vladislavleva-4": _uniform(
        lambda *inputs: 10 / (5 + np.sum((np.array(inputs) - 3) ** 2, axis=0)), 5, 0.05, 6.05
    ),
    "china": partial(_photograph, "china.jpg"),
    "flower": partial(_photograph, "flower.jpg"),
    "diabetes": _diabetes,
}
NAMES = tuple(_SOURCES)


def names_at(rows: int) -> list[str]:
    return [name for name in NAMES if name != ("flower" if rows <= _SMALL else "diabetes")]


def load(name: str, rows: int, seed: int) -> tuple[Rows, Rows]:
    """The training rows and the test rows. A short table gives a third of its rows to the test.

    Columns are brought to order 1 by powers of ten, since the peers start their constants there.
    """
    X, y = _SOURCES[name](rows + TEST_ROWS, zlib.crc32(f"{name} {seed}".encode()))
    if len(y) < rows + TEST_ROWS:
        rows = min(rows, 2 * len(y) // 3)
    X, y = (
        values / 10 ** np.trunc(np.log10(np.sqrt(np.mean(values[:rows] ** 2, axis=0))))
        for values in (X, y)
    )
    return Rows(X, y)[:rows], Rows(X, y)[rows:]
