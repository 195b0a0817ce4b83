"""The settings with which `dcsr evolve` and its stages learn an optimal observable."""

from typing import Annotated

from pydantic import Field

from dcsr.tables.wording import Argument
from experiments.settings import Option, Settings

_IF_GIVEN = Field(exclude_if=lambda it: not it)


class CouplingSettings(Settings):
    help_group = "An optimal observable"

    reweighted: Annotated[dict[str, float], Option(example="w_up=1", several=True), _IF_GIVEN] = {}  # noqa: RUF012
    """Columns of the signal's weights, each with its value of a coupling: w_sm=0 w_up=1 w_down=-1.
    One is at the nominal value; give 1=0 if the others are factors on the event weight."""
    nominal: Annotated[float, Option(signed=True), _IF_GIVEN] = 0.0
    """The value of the coupling at which the signal was generated."""
    score: Annotated[str | None, _IF_GIVEN] = None
    """In place of such weights, the column with each event's d ln(weight)/d(coupling)."""

    @property
    def learns_coupling(self) -> bool:
        return bool(self.reweighted) or self.score is not None

    @property
    def coupling_columns(self) -> list[str]:
        # Imported here so that `--help` need not wait for NumPy.
        from dcsr.tables.couplings import weight_columns

        return [self.score] if self.score else weight_columns(self.reweighted)

    def check_coupling(self, target: str | None, inputs: list[str]) -> None:
        from dcsr.tables.couplings import nominal_column

        given = {"target": target, "reweighted": self.reweighted, "score": self.score}
        if len(both := [Argument(name) for name, value in given.items() if value]) > 1:
            raise ValueError(f"{both[0]} and {both[1]} each say what to learn; give only one")
        if self.reweighted:
            nominal_column(self.reweighted, self.nominal)
        for name in (name for name in self.coupling_columns if name in inputs):
            raise ValueError(f"{name!r} gives the score, so it cannot be in {Argument('inputs')}")
