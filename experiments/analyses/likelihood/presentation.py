"""What `dcsr resolution` and `dcsr limit` share in presenting results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from experiments.store.output import write_json
from stats.display import cell_text
from stats.templates.histfactory import to_histfactory
from stats.templates.model import TemplateModel


@dataclass(frozen=True)
class Table:
    """A table for both the terminal and `Report.table`."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    caption: str

    def __str__(self) -> str:
        cells = [[cell_text(value) for value in row] for row in self.rows]
        body = pd.DataFrame(cells, columns=[f" {name}" for name in self.header])
        return f"\n{self.caption}\n{body.to_string(index=False)}"


def write_workspaces(folder: Path, models: Mapping[str, TemplateModel]) -> None:
    """Write `folder`/workspaces/NAME.json for each model."""
    for name, model in models.items():
        write_json(folder / "workspaces" / f"{name}.json", to_histfactory(model))
