"""What an analysis provides: settings, a computation, named numbers and a report section."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

from dcsr.tables.display import TextTable
from experiments.analyses.claims import Comparison
from experiments.settings import KeyOnly, Settings, Shown, references

if TYPE_CHECKING:
    from dcsr import Formula
    from experiments.analyses.inputs import StageInputs
    from experiments.report.page import Report
    from stats.base.estimates import Estimate


class Stage(Settings, ABC):
    """An analysis, as a table `[stages.NAME]` or a command's flags set it up.

    A subclass adds its settings as fields.

    Fields typed `SampleName`, `Variable` and `StageName` are checked before any work, and tell the
    cache what the result depends on. Each `Variable` must exist in every sample that is named.
    """

    kind: Annotated[str, KeyOnly] = ""
    title: Annotated[Shown[str], KeyOnly] = ""
    text: Annotated[Shown[str], KeyOnly] = ""
    compare: Annotated[Shown[list[Comparison]], KeyOnly] = []  # noqa: RUF012

    def identity(self) -> Any:
        """The settings that the result depends on."""
        return self.model_dump()

    def located(self, folder: Path) -> Self:
        """The stage with any relative paths taken from `folder`, which holds its study file."""
        return self

    def named(self, sort: type) -> list[str]:
        """The samples, variables or stages that the keys name, each once."""
        return list(dict.fromkeys(name for _, name in references(self, sort)))

    def check(self, inputs: "StageInputs") -> None:
        """Refuse what the types cannot, before any work. It reads no events."""

    def gives(self, name: str) -> dict[str, str]:
        """The variables that later stages may use, given this stage's name.

        Each is a run folder within `inputs.folder`, with a formula and the record of the events
        that it has seen, or with a selection: `{name: "."}`.
        """
        return {}

    @abstractmethod
    def compute(self, inputs: "StageInputs") -> Any:
        """The result, of the types that `experiments.studies.encoding` stores."""

    def number_names(self, inputs: "StageInputs") -> list[str]:
        """The keys of `numbers`, with `*` for any part that only the result can tell."""
        return []

    def numbers(self, result: Any) -> "dict[str, Estimate]":
        """The figures that comparisons and claims may name."""
        return {}

    def formulas(self, result: Any) -> "list[Formula]":
        """What the stage learned from all its events."""
        return []

    def details(self, result: Any) -> Any:
        """What results.json holds beside the numbers."""
        return result

    def command_results(self, result: Any) -> dict[str, Any]:
        """What the stage adds to the results.json of a command."""
        return {}

    def summary(self, result: Any) -> Sequence[str | TextTable]:
        """The lines and tables that a command prints."""
        return []

    @abstractmethod
    def show(self, report: "Report", result: Any) -> None:
        """Add tables and figures to the stage's section."""
