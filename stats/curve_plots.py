"""Figures of cuts: efficiency curves, mass windows and significance."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes

from stats.base.estimates import Indices
from stats.cuts.curves import SicCurve
from stats.cuts.mass_window import MassWindow
from stats.cuts.significance import SignificanceScan, expected_significance
from stats.style import (
    BACKGROUND_COLOUR,
    COLOURS,
    SIGNAL_COLOUR,
    axes_or_new,
    hep_style,
    plain,
    stairs_with_errors,
)

Quantity = Literal["sic", "roc", "s_over_b"]

SIGNAL_EFFICIENCY = r"Signal efficiency $\varepsilon_S$"
SIC = "Significance improvement (SIC)"
_QUANTITIES = {
    "sic": ("sic", "sic_error", SIC),
    "roc": ("background_efficiency", "background_error", r"Background efficiency $\varepsilon_B$"),
    "s_over_b": ("s_over_b", "s_over_b_error", r"$\varepsilon_S\,/\,\varepsilon_B$"),
}


@hep_style()
def plot_curves(
    curves: Mapping[str, SicCurve], quantity: Quantity = "sic", ax: Axes | None = None
) -> Axes:
    """SIC, ROC or ε_S/ε_B curves with their bands, as far as enough background is left.

    On SIC curves, a point marks the held-out maximum.
    """
    ax = axes_or_new(ax)
    value, error, label = _QUANTITIES[quantity]
    for number, (name, curve) in enumerate(curves.items()):
        shown = points_to_draw(curve)
        x = curve.signal_efficiency[shown]
        y, band = getattr(curve, value)[shown], getattr(curve, error)[shown]
        line = "-" if number < len(COLOURS) else "--"
        colour = ax.plot(x, y, line, label=plain(name))[0].get_color()
        ax.fill_between(x, y - band, y + band, color=colour, alpha=0.2, linewidth=0)
        if quantity == "sic" and len(curves) <= 4:
            best = curve.held_out.signal_efficiency, curve.max_sic, curve.max_sic_error
            ax.errorbar(*best, fmt="o", color=colour, markeredgecolor="black", zorder=3)
    if quantity != "roc":
        ax.axhline(1, color="grey", linewidth=0.8, linestyle=":")
    ax.set(xlabel=SIGNAL_EFFICIENCY, ylabel=label, xlim=(0, None))
    ax.set_yscale("linear" if quantity == "sic" else "log")
    legend(ax)
    return ax


@hep_style()
def plot_rejection(curves: Mapping[str, SicCurve], background: str, ax: Axes | None = None) -> Axes:
    """The share of a background that each cut rejects (arXiv:1706.02864, figure 13)."""
    ax = axes_or_new(ax)
    for name, curve in curves.items():
        # The point of no cut would join a curve that ends early to the corner.
        shown = np.setdiff1d(points_to_draw(curve), 0)
        x, y = curve.signal_efficiency[shown], 1 - curve.background_efficiency[shown]
        band = curve.background_error[shown]
        colour = ax.plot(x, y, label=plain(name))[0].get_color()
        ax.fill_between(x, y - band, y + band, color=colour, alpha=0.2, linewidth=0)
    ax.set(xlabel=SIGNAL_EFFICIENCY, ylabel=plain(f"Rejection of {background}"))
    ax.set(xlim=(0, 1), ylim=(None, 1))
    legend(ax)
    return ax


def points_to_draw(curve: SicCurve) -> Indices:
    """No cut and a few hundred of the reliable ones, which is all that a figure can show."""
    reliable = np.union1d(0, np.flatnonzero(curve.reliable))
    return reliable[:: -(len(reliable) // 400 + 1)]


def thinned(curve: SicCurve) -> SicCurve:
    """The curve with only the points that are drawn, to be stored."""
    kept = np.union1d(0, points_to_draw(curve))
    along: dict[str, Any] = {
        name: values[kept] for name, values in vars(curve).items() if isinstance(values, np.ndarray)
    }
    return replace(curve, **along)


def legend(ax: Axes, **options: Any) -> None:
    """Inside the axes if it is short, and otherwise below them, where it hides nothing."""
    labels = ax.get_legend_handles_labels()[1]
    if len(labels) <= 4:
        ax.legend(**options)
        return
    columns = int(np.clip(64 // (max(map(len, labels)) + 7), 1, 5))
    ax.legend(
        ncols=columns, loc="upper center", bbox_to_anchor=(0.5, -0.16), borderpad=0, **options
    )


@hep_style()
def plot_window(window: MassWindow, name: str = "mass", ax: Axes | None = None) -> Axes:
    """The two classes' distributions, and the best window."""
    ax = axes_or_new(ax)
    edges, cut = window.edges, window.curve.best_cut
    classes = {"Signal": SIGNAL_COLOUR, "Background": BACKGROUND_COLOUR}
    for (label, colour), errors in zip(classes.items(), window.share_errors, strict=True):
        shares = getattr(window, label.lower())
        stairs_with_errors(ax, shares, errors, edges, color=colour, label=label)
    span = np.clip([cut.low, cut.high], edges[0], edges[-1])
    ax.axvspan(*span, color="grey", alpha=0.15, linewidth=0, label="Best window")
    ax.set(xlabel=plain(name), ylabel="Share of events", xlim=edges[[0, -1]])
    ax.margins(y=0.25)
    ax.legend()
    return ax


@hep_style()
def plot_window_map(window: MassWindow, name: str = "mass", ax: Axes | None = None) -> Axes:
    """SIC against the two edges of the window."""
    ax = axes_or_new(ax)
    edges, cut = window.edges, window.curve.best_cut
    mesh = ax.pcolormesh(edges, edges, window.sic.T, shading="nearest", rasterized=True)
    best = np.clip([cut.low, cut.high], edges[0], edges[-1])
    ax.plot(*best, "*", color=BACKGROUND_COLOUR, markersize=13, label="Best window")
    ax.set(xlabel=plain(f"Lower edge in {name}"), ylabel=plain(f"Upper edge in {name}"))
    ax.figure.colorbar(mesh, ax=ax, label=SIC)
    ax.legend(loc="lower right")
    return ax


@hep_style()
def plot_significance(
    curve: SicCurve,
    best: SignificanceScan,
    signal_yield: float,
    background_yield: float,
    ax: Axes | None = None,
) -> Axes:
    """Expected significance along a curve, given the yields before any cut."""
    ax = axes_or_new(ax)
    shown = points_to_draw(curve)
    efficiency = np.maximum(curve.signal_efficiency[shown], 0)
    yields = signal_yield * efficiency, background_yield * curve.background_efficiency[shown]
    for uncertainty in dict.fromkeys([best.background_uncertainty, 0]):
        label = f"Background known to {100 * uncertainty:g}%" if uncertainty else "Exact background"
        ax.plot(efficiency, expected_significance(*yields, uncertainty), label=label)
    point = best.signal.value / signal_yield, best.significance.value, best.significance.error
    ax.errorbar(*point, fmt="o", color="black", label="Best cut, held out")
    ax.set(xlabel=SIGNAL_EFFICIENCY, ylabel=r"Expected significance [$\sigma$]", xlim=(0, 1))
    ax.legend()
    return ax
