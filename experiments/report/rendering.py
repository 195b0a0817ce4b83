"""A finished figure as PDF and as SVG, laid out once for both."""

import base64
import io
from collections.abc import Sequence
from functools import partial
from typing import Any

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axis import Axis
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_pdf import FigureCanvasPdf
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, ScalarFormatter

from stats.style import hep_style


@hep_style()
def render(figure: Figure) -> tuple[bytes, str]:
    """The figure's PDF, and its SVG as an address for a page. It cannot be changed afterwards."""
    dpi, pdf = figure.dpi, io.BytesIO()
    _lay_out(figure)
    # A figure that has any layout engine, even "none", is drawn twice each time it is saved.
    with matplotlib.rc_context(
        {"figure.constrained_layout.use": False, "figure.autolayout": False}
    ):
        figure.set_layout_engine(None)
        figure.savefig(pdf, format="pdf", dpi=dpi, metadata={"CreationDate": None})
        return pdf.getvalue(), svg_address(figure, dpi=dpi)


def svg_address(figure: Figure, **options: Any) -> str:
    svg = io.BytesIO()
    with matplotlib.rc_context({"svg.hashsalt": "dcsr"}):
        figure.savefig(svg, format="svg", metadata={"Date": None}, **options)
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def _lay_out(figure: Figure) -> None:
    """Give the axes, ticks and labels their final places.

    Left to itself, matplotlib makes six artists for each minor tick, and places every tick anew
    about ten times for each file. That is most of the cost of a figure.
    """
    every_axes = [each for ax in figure.axes for each in (ax, *ax.child_axes)]
    every_axis = [axis for ax in every_axes for axis in (ax.xaxis, ax.yaxis)]
    for axis in every_axis:
        _finish_labels(axis)
    plain = {axis: axis.get_minor_locator() for axis in every_axis if _has_plain_ticks(axis)}
    for axis in plain:
        axis.set_minor_locator(NullLocator())

    # Text is measured as in the PDF, whose unit is the point.
    FigureCanvasPdf(figure)
    figure.set_dpi(72)
    if engine := figure.get_layout_engine():
        engine.execute(figure)

    # An axis is fixed as it is first drawn, since only then has an inset its place.
    for axis, locator in plain.items():
        axis.draw = partial(_draw_first, axis, locator)  # type: ignore[method-assign]


def _finish_labels(axis: Axis) -> None:
    formatter = axis.get_major_formatter()
    formatter.set_locs(list(axis.get_majorticklocs()))
    has_power_of_ten = bool(formatter.get_offset())
    if isinstance(formatter, ScalarFormatter):
        # Plain numbers look the same without the maths parser, which is slow.
        formatter.set_useMathText(has_power_of_ten)
    if has_power_of_ten and axis is axis.axes.xaxis:
        # At the right, the label would collide with it.
        axis.label.set(x=0.5, horizontalalignment="center")


def _has_plain_ticks(axis: Axis) -> bool:
    """Whether the minor ticks are bare marks, which have no bearing on the layout."""
    has_labels = any(axis.get_minor_formatter().format_ticks(list(axis.get_minorticklocs())))
    return axis.get_visible() and not (has_labels or axis.minorTicks[0].gridline.get_visible())


def _draw_first(axis: Axis, minor_locator: Any, renderer: RendererBase) -> None:
    """Place the parts of an axis and draw them. Later drawings reuse the parts as they are."""
    axis.get_tightbbox(renderer)
    major = axis.get_majorticklocs()
    ticks = axis.get_major_ticks(len(major))
    parts: list[Artist] = [ticks[i] for i in np.flatnonzero(_in_view(axis, major))]

    axis.set_minor_locator(minor_locator)
    minor = np.asarray(axis.get_minorticklocs())
    minor = minor[_in_view(axis, minor)]
    axis.set_minor_locator(NullLocator())
    # The first minor tick's line on each side gets a marker for every one of them.
    for side, line in enumerate((axis.minorTicks[0].tick1line, axis.minorTicks[0].tick2line)):
        across = np.full(len(minor), side)
        line.set_data(*((minor, across) if axis is axis.axes.xaxis else (across, minor)))
        parts.append(line)

    parts += [axis.label, axis.get_offset_text()]
    axis.draw = partial(_draw_each, parts)  # type: ignore[method-assign]
    axis.draw(renderer)


def _draw_each(parts: Sequence[Artist], renderer: RendererBase) -> None:
    for part in parts:
        part.draw(renderer)


def _in_view(axis: Axis, places: Any) -> np.ndarray:
    scaled = axis.get_transform().transform
    low, high = np.sort(scaled(axis.get_view_interval()))
    margin, places = 1e-10 * (high - low), scaled(np.asarray(places, float))
    return (low - margin <= places) & (places <= high + margin)
