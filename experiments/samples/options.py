"""The options that name samples on the command line and turn their weights into yields."""

from typing import Annotated

from pydantic import Field, PositiveFloat, field_validator

from experiments.settings import Many, Settings, Several


class Varying(Settings):
    """The systematic variations of an analysis. Only one that applies them has this setting."""

    help_group = "Samples"

    # Without variations, the settings that a run records and a cache compares stay as they were.
    vary: Annotated[Many[str], Field(exclude_if=lambda texts: not texts)] = []  # noqa: RUF012
    """A systematic variation of the simulated samples: 'jes: scale jet by 3%',
    'pu: multiply weight by up/sf, down/sf' or 'xs: normalise by 10% for ttbar'."""

    @field_validator("vary")
    @classmethod
    def _readable(cls, texts: list[str]) -> list[str]:
        # Imported here so that `--help` need not wait for NumPy.
        from observables.base.variation import as_variations

        return [variation.text for variation in as_variations(texts)]

    @property
    def is_binned(self) -> bool:
        """Whether it takes ready-made yields or histograms, whose processes are not samples."""
        return False


def vary_of(settings: Settings) -> list[str]:
    """The variations of any stage, of which only some kinds take them."""
    return settings.vary if isinstance(settings, Varying) else []


def vary_of_samples(settings: Settings) -> list[str]:
    """Those of a stage's variations that act on the events of its samples."""
    return settings.vary if isinstance(settings, Varying) and not settings.is_binned else []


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
