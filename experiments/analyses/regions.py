"""Control regions, which fits and the reports on learned variables declare alike."""

from typing import Annotated

from experiments.settings import Option, Settings, Variable


class ControlRegions(Settings):
    control_regions: Annotated[
        dict[str, Variable],
        Option("--control-region", example="top=n_b >= 1", group="Control regions"),
    ] = {}  # noqa: RUF012
    """A name, and the cut that puts an event in that control region: 'top=n_b >= 1'. The events
    that pass --cut and lie in no control region are the signal region."""
