"""Tables whose formulas a notebook typesets."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

import pandas as pd

from dcsr.formulas.formula import Formula
from dcsr.tables.display import TextTable
from dcsr.tables.roles import Role, grouped_roles


class FormulaTable(pd.DataFrame):
    """A plain DataFrame but for its display."""

    @property
    def _constructor(self) -> type["FormulaTable"]:
        return FormulaTable

    def _repr_html_(self) -> str:
        # pandas would cut a long formula short, and so break its LaTeX.
        with pd.option_context("display.max_colwidth", None):
            shown = pd.DataFrame(self).map(_cell)
            return str(shown.to_html(max_rows=pd.get_option("display.max_rows"), border=0))


def equation_html(formula: Formula) -> str:
    return f"<p>{escape(formula._repr_latex_())}</p>"


def roles_html(roles: Mapping[str, Sequence[str]]) -> str:
    """A row for each role and reason, with its columns."""
    groups = grouped_roles({name: Role._make(role) for name, role in roles.items()})
    rows = [(*role, ", ".join(names)) for role, names in groups]
    return TextTable(["role", "reason", "columns"], rows)._repr_html_()


def _cell(value: Any) -> Any:
    return f"${value.to_latex()}$" if isinstance(value, Formula) else value
