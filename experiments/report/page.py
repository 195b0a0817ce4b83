"""A self-contained HTML report, with results.json and the figures as PDF beside it."""

import dataclasses
import math
import platform
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version
from itertools import chain, count
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from pydantic import BaseModel

from dcsr import Formula
from dcsr.tables.display import TextTable
from dcsr.tables.stored import formats
from experiments.report.rendering import svg_address
from experiments.report.workers import Rendered, start_rendering
from experiments.store.output import write_bytes, write_json
from stats.style import hep_style

PACKAGES = (
    "dcsr",
    "numpy",
    "scipy",
    "pandas",
    "scikit-learn",
    "numba",
    "deap",
    "pint",
    "matplotlib",
)


class Report:
    """Blocks in the order they are added. All text is escaped; `results` holds the numbers.

    >>> report = Report("A line", kind="example", settings={"seed": 0})
    >>> with report.figure("line", "It rises.") as ax:
    ...     _ = ax.plot([0, 1])
    >>> report.results["slope"] = 1.0
    """

    def __init__(self, title: str, *, kind: str, settings: Mapping[str, object]) -> None:
        self.title = title
        self.kind = kind
        self.settings = dict(settings)
        self.results: dict[str, Any] = {}
        self._chapter: tuple[str, str] | None = None
        self._blocks: list[dict[str, Any]] = []
        self._figures: dict[str, Callable[[], Rendered]] = {}

    def section(self, title: str) -> None:
        self._blocks.append({"kind": "subsection" if self._chapter else "section", "text": title})

    @contextmanager
    def chapter(self, name: str, title: str) -> Iterator[None]:
        """A section whose own sections are subsections, and whose figures' files bear `name`."""
        self.section(title)
        self._chapter = name, title
        try:
            yield
        finally:
            self._chapter = None

    def text(self, paragraph: str) -> None:
        self._blocks.append({"kind": "text", "text": paragraph})

    def finding(self, paragraph: str) -> None:
        """A paragraph that is also listed at the top of the page."""
        listed = f"{self._chapter[1]}: {paragraph}" if self._chapter else paragraph
        self._blocks.append({"kind": "text", "text": paragraph, "finding": listed})

    def verdict(self, verdict: str, claim: str) -> None:
        """A claim after its verdict, which is also listed at the top of the page."""
        self._blocks.append({"kind": "text", "lead": verdict, "text": claim, "finding": claim})

    def warning(self, paragraph: str) -> None:
        self._blocks.append({"kind": "warning", "text": paragraph})

    def table(
        self, header: Sequence[str], rows: Iterable[Sequence[object]], caption: str = ""
    ) -> None:
        """Floats get four significant digits; use `with_error` for a value and its error."""
        self.add(TextTable(header, rows, caption))

    def add(self, *parts: str | TextTable) -> None:
        """Add paragraphs and tables, such as those that a command prints."""
        for part in filter(None, parts):
            if isinstance(part, str):
                self.text(part)
            else:
                cells = {"header": part.header, "rows": part.rows}
                self._blocks.append({"kind": "table", "text": part.caption} | cells)

    def formula(self, latex: str, caption: str = "") -> None:
        """Typeset LaTeX, given without dollar signs, in the subset that matplotlib knows."""
        with matplotlib.rc_context({"mathtext.fontset": "stix", "savefig.bbox": "tight"}):
            figure = Figure()
            # matplotlib makes a tall bar as much thicker as it is taller.
            shown = latex.replace(r"\left|", "|").replace(r"\right|", "|")
            figure.text(0, 0, "$" + shown.replace(r"\frac", r"\dfrac") + "$", size=15)
            image = svg_address(figure)
        self._blocks.append({"kind": "formula", "image": image, "latex": latex, "text": caption})

    @contextmanager
    def figure(
        self, name: str, caption: str, *, size: tuple[float, float] | None = None, **grid: Any
    ) -> Iterator[Any]:
        """Yield axes to draw on; `grid` goes to `Figure.subplots`, and `size` is in inches."""
        with hep_style():
            figure = Figure(figsize=size)
            yield figure.subplots(**grid)
        title = f"{self._chapter[0]} {name}" if self._chapter else name
        stem = "-".join(re.findall(r"[^\W_]+", title.lower()))
        # A file name's limit is in bytes.
        stem = stem.encode()[:100].decode(errors="ignore")
        if stem in self._figures:
            stem = f"{stem}-{len(self._figures)}"
        self._figures[stem] = cache(start_rendering(figure))
        wide = figure.get_figwidth() > 8
        self._blocks.append({"kind": "figure", "stem": stem, "text": caption, "wide": wide})

    def rendered_figures(self) -> dict[str, Rendered]:
        """Finish the figures, which may fail or be interrupted. Do so before replacing any file."""
        # Workers take the figures from the first onwards, so this process begins with the last.
        for fetch in reversed(self._figures.values()):
            fetch()
        return {stem: fetch() for stem, fetch in self._figures.items()}

    def write(self, folder: Path, is_taken: Callable[[Path], bool] = Path.exists) -> Path:
        """Write report.html, results.json and figures/*.pdf; return the path of the first.

        A figure whose file name `is_taken` by one of the user's gets a number after its name.
        """
        settings, figures = jsonable(self.settings), {}
        rendered = self.rendered_figures()
        for stem, (pdf, _) in rendered.items():
            others = (f"{stem}-{n}" for n in count(2) if f"{stem}-{n}" not in rendered)
            paths = (folder / "figures" / f"{name}.pdf" for name in chain([stem], others))
            figures[next(it for it in paths if it not in figures and not is_taken(it))] = pdf
        header = {
            **formats.RESULTS.header,
            "kind": self.kind,
            "figures": [path.stem for path in figures],
        }
        body = {"settings": settings, "versions": versions(), "results": jsonable(self.results)}
        templates = jinja2.Environment(
            loader=jinja2.PackageLoader("experiments.report"), autoescape=True, trim_blocks=True
        )
        page = templates.get_template("report.html").render(
            title=self.title,
            blocks=self._blocks,
            images={stem: svg for stem, (_, svg) in rendered.items()},
            settings=settings,
            versions=body["versions"],
        )
        # An earlier report is touched only now that the whole of this one exists.
        write_json(folder / "results.json", header | body)
        write_bytes(folder / "report.html", page.encode())
        for path, pdf in figures.items():
            write_bytes(path, pdf)
        return folder / "report.html"


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in PACKAGES}


def jsonable(value: Any) -> Any:
    """Dataclasses, tables, arrays, formulas and paths as JSON, where NaN and ±inf become null."""
    if isinstance(value, Formula):
        return str(value)
    if isinstance(value, BaseModel):
        value = value.model_dump()
    elif dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    elif isinstance(value, pd.DataFrame):
        value = value.to_dict("list")
    elif isinstance(value, pd.Series):
        value = value.to_dict()
    elif isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [jsonable(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return str(value) if isinstance(value, Path) else value
