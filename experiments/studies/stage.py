"""What a kind of stage provides: settings, a computation, named numbers and a report section."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

from dcsr import Formula
from experiments.report.page import Report
from experiments.studies.claims import Comparison
from experiments.studies.settings import Settings, Shown, references
from stats.base.estimates import Estimate

if TYPE_CHECKING:
    from experiments.studies.inputs import Inputs


class Stage(Settings, ABC):
    """A table `[stages.NAME]`. A subclass adds its keys as fields.

    Fields typed `SampleName`, `Variable` and `StageName` are checked before any work, and tell the
    cache what the result depends on. Each `Variable` must exist in every sample that is named.
    """

    kind: str
    title: Shown[str] = ""
    text: Shown[str] = ""
    compare: Shown[list[Comparison]] = []  # noqa: RUF012

    def identity(self) -> Any:
        """The settings that the result depends on."""
        return self.model_dump()

    def named(self, sort: type) -> list[str]:
        """The samples, variables or stages that the keys name, each once."""
        return list(dict.fromkeys(name for _, name in references(self, sort)))

    def check(self, inputs: "Inputs") -> None:
        """Refuse what the types cannot, before any work. It reads no events."""

    def gives(self, name: str) -> dict[str, str]:
        """The variables that later stages may use, given this stage's name.

        Each is a run folder within `inputs.folder`, with a formula and the record of the events
        that it has seen, or with a selection: `{name: "."}`.
        """
        return {}

    @abstractmethod
    def compute(self, inputs: "Inputs") -> Any:
        """The result, of the types that `experiments.studies.encoding` stores."""

    def number_names(self, inputs: "Inputs") -> list[str]:
        """The keys of `numbers`, with `*` for any part that only the result can tell."""
        return []

    def numbers(self, result: Any) -> dict[str, Estimate]:
        """The figures that comparisons and claims may name."""
        return {}

    def formulas(self, result: Any) -> list[Formula]:
        """What the stage learned from all its events."""
        return []

    def details(self, result: Any) -> Any:
        """What results.json holds beside the numbers."""
        return result

    @abstractmethod
    def show(self, report: Report, result: Any) -> None:
        """Add tables and figures to the stage's section."""
