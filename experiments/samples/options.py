"""The options that name samples on the command line and turn their weights into yields."""

from typing import Annotated

from pydantic import PositiveFloat

from experiments.settings import Settings, Several


class SampleOptions(Settings):
    """What a command has in place of a study's tables `[samples.NAME]`."""

    help_group = "Samples"

    signal: Annotated[list[str], Several] = []  # noqa: RUF012
    """Signal files or globs. FILE:TREE or 'FILE:label == 1' takes a part of a file."""
    background: Annotated[list[str], Several] = []  # noqa: RUF012
    """Background files or globs, each its own sample. NAME=FILE names one, or adds to it."""
    scale: list[str] = []  # noqa: RUF012
    """A factor on one sample's weights: ttbar=1.5, or signal=0.01."""
    cross_section: list[str] = []  # noqa: RUF012
    """A sample's cross section before any skim or cut, to which its weights are scaled:
    'ttbar=831 pb'. LHE and HepMC files state their own."""
    luminosity: PositiveFloat | None = None
    """In fb⁻¹. It turns cross sections into expected events."""
