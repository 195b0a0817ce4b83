"""The look that all figures share, and labels that stay text."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.pyplot as plt
import mplhep
from matplotlib.axes import Axes

from stats.base.estimates import Floats

# Petroff's ten colours (arXiv:2107.02270), which colour-blind readers can tell apart.
COLOURS = (
    *("#3f90da", "#ffa90e", "#bd1f01", "#94a4a2", "#832db6"),
    *("#a96b59", "#e76300", "#b9ac70", "#717581", "#92dadd"),
)
SIGNAL_COLOUR, BACKGROUND_COLOUR = COLOURS[0], COLOURS[2]

_PAGE_SIZED = {
    "axes.prop_cycle": plt.cycler(color=COLOURS),
    "axes.autolimit_mode": "data",
    "axes.labelpad": 4,
    "axes.labelsize": "large",
    "axes.titlesize": "large",
    "axes.unicode_minus": True,
    "figure.constrained_layout.use": True,
    "figure.figsize": (6.4, 4.8),
    # DejaVu has the subscripts and symbols that the first font lacks.
    "font.family": ["TeX Gyre Heros", "DejaVu Sans"],
    "font.size": 12,
    "legend.borderpad": 0.6,
    "legend.fontsize": "small",
    "lines.linewidth": 1.8,
    "lines.markersize": 5,
    # The first font has no tall root sign.
    "mathtext.fontset": "stixsans",
    "xtick.labelsize": "medium",
    "ytick.labelsize": "medium",
    "xtick.major.size": 7,
    "ytick.major.size": 7,
    "ytick.minor.size": 3,
}


@contextmanager
def hep_style() -> Iterator[None]:
    """mplhep's ATLAS style, sized for a page. Works as `with hep_style():` and `@hep_style()`."""
    with plt.style.context([mplhep.style.ATLAS, _PAGE_SIZED]):
        yield


def axes_or_new(ax: Axes | None) -> Axes:
    """The axes that the caller gave, or those of a new pyplot figure."""
    return plt.subplots()[1] if ax is None else ax


def stairs_with_errors(
    ax: Axes, values: Floats, errors: Floats, edges: Floats, **style: Any
) -> None:
    """A histogram's outline in the band of its errors."""
    style.setdefault("linewidth", 1.8)
    colour = ax.stairs(values, edges, **style).get_edgecolor()
    low, high = values - errors, values + errors
    ax.stairs(high, edges, baseline=low, fill=True, color=colour, alpha=0.3, linewidth=0)


def plain(text: object) -> str:
    """A user's text as a label that matplotlib prints as it stands."""
    label = str(text).replace("$", r"\$")
    # A legend leaves out labels that start with an underscore.
    return f" {label}" if label.startswith("_") else label
