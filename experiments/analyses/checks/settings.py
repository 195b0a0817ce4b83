"""The settings with which a learned variable is compared with data."""

from typing import Annotated, Any

from experiments.analyses.regions import ControlRegions
from experiments.samples.options import SampleOptions
from experiments.settings import Option, Several

_GROUP = Option(group="Control regions")


class ComparedSamples(SampleOptions):
    """The samples of a command that learns from simulation, and may show data beside it."""

    data: Annotated[list[str], Several] = []  # noqa: RUF012
    """Files of observed events, to compare with the simulation in each --control-region."""

    def data_keys(self, settings: "DataSettings") -> dict[str, Any]:
        """The keys with which a stage would name the data. A study's samples state their rates."""
        # Imported here so that `--help` need not wait for pandas.
        from experiments.samples.naming import DATA

        if not self.data:
            return {}
        given, has_rates = settings.scale_to_data, bool(self.luminosity or self.scale)
        return {"data": [DATA], "scale_to_data": not has_rates if given is None else given}


class DataSettings(ControlRegions):
    unblind: Annotated[bool, _GROUP] = False
    """Compare the data with the simulation in the signal region too."""
    scale_to_data: Annotated[bool | None, _GROUP] = None
    """Scale the simulation to the data in each region. By default it is, unless --luminosity or
    --scale makes its weights numbers of events."""
