"""The settings of limits and mass fits, as a study's keys and as a command's flags."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt, model_validator

from dcsr.tables.wording import Argument, ParameterError
from experiments.analyses.regions import ControlRegions
from experiments.samples.masses import Masses, typed_masses
from experiments.samples.options import SampleOptions, Varying
from experiments.settings import (
    Category,
    FlagOnly,
    KeyOnly,
    Many,
    Option,
    SampleName,
    Settings,
    Several,
    Shown,
    Some,
    StageName,
    Variable,
)

USUAL_TARGET = "m_h"


def _rising(bins: int | list[float] | None) -> int | list[float] | None:
    """Refuse wrong edges before any events are read or generated."""
    if isinstance(bins, list) and bins and (len(bins) < 2 or bins != sorted(set(bins))):
        raise ValueError("bin edges must be at least two rising numbers")
    return bins


Fraction = Annotated[float, Field(ge=0, le=1)]
Confidence = Annotated[float, Field(ge=0.5, lt=1)]
# A window may be open at one end.
WindowEnd = Annotated[float, Field(allow_inf_nan=True)]
MassList = Annotated[Masses, Option(several=True, type=list[str], read=typed_masses)]


def _sizes_by_name(entries: list[str]) -> dict[str, str]:
    # The name of a numbered channel has an equals sign of its own, as in flavour=11=0.1.
    sizes = {name.strip(): size for name, _, size in (it.rpartition("=") for it in entries)}
    if "" in sizes or len(sizes) < len(entries):
        raise ParameterError(
            "write ", Argument("channel_uncertainty"), " as NAME=0.1, each name once"
        )
    return sizes


def _members_by_name(groups: dict[str, str]) -> dict[str, list[str]]:
    return {name: [it.strip() for it in text.split(",")] for name, text in groups.items()}


def _template_columns(entries: list[str]) -> list[list[str]]:
    return [[name.strip() for name in entry.split(":")] for entry in entries]


class TemplateFiles(SampleOptions):
    """The files that a command makes its samples of: events, histograms, or a table of yields."""

    data: Annotated[list[str], Several] = []  # noqa: RUF012
    """Files of observed events, each of which counts once."""
    yield_table: Annotated[Path | None, Option("--yields")] = None
    """A table of binned yields, in place of event files."""
    histograms: str | None = None
    """A ROOT file, or FILE:DIRECTORY. --signal, --background and --data then name histograms in it,
    which NAME_jesUp and NAME_jesDown vary. Each directory that holds them is a channel."""
    trust: Annotated[list[str], Several] = []  # noqa: RUF012
    """A class in a selection's file that skops does not know to be safe, by its full name."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        table = Argument("yield_table")
        if self.yield_table is not None:
            for name in sorted(self.model_fields_set - {table.name}):
                raise ParameterError(Argument(name), " is for event files, not ", table)
        elif self.histograms is not None:
            file, names = Argument("histograms"), {"signal", "background", "data"}
            for name in sorted(self.model_fields_set - names - {file.name}):
                raise ParameterError(Argument(name), " is for event files, not ", file)
            if not self.signal or len(self.data) > 1:
                raise ParameterError(
                    file,
                    " needs the name of a ",
                    Argument("signal"),
                    ", and at most one of ",
                    Argument("data"),
                )
        elif not self.signal:
            signal = Argument("signal")
            raise ParameterError(
                "give event files with ", signal, ", or binned yields with ", table
            )
        return self


class HistogramNames(Settings):
    """A ROOT file or FILE:DIRECTORY, and the names of the templates in it."""

    file: str
    signal: Some[str]
    background: Many[str] = []  # noqa: RUF012
    data: str | None = None


class TemplateSettings(Varying):
    """What limits and mass fits share: their samples, and how templates are made of them."""

    help_group = "Templates"

    signal: Annotated[Many[SampleName], KeyOnly] = []  # noqa: RUF012
    background: Annotated[Many[SampleName], KeyOnly] = []  # noqa: RUF012
    data: Annotated[Many[SampleName], KeyOnly] = []  # noqa: RUF012
    yield_table: Annotated[SampleName | None, KeyOnly] = None
    histograms: Annotated[HistogramNames | None, KeyOnly] = None
    add: Annotated[list[Path], FlagOnly, Several] = []  # noqa: RUF012
    """Run folders whose formulas or BDT scores are variables too, named as the folders."""
    target: str | None = None
    """The signal's generated mass. By default m_h, if there is such a column."""
    signal_masses: MassList = []  # noqa: RUF012
    """The generated mass of each signal file, if no column holds it."""
    signal_events: PositiveFloat | None = None
    """Scale the signal to this many events at each mass."""
    background_events: PositiveFloat | None = None
    """Scale the background to this many events."""
    bins: Annotated[PositiveInt | list[float] | None, AfterValidator(_rising), Option(type=int)] = (
        None
    )
    """Bins for each variable, before those with too little background are merged."""
    edges: Annotated[list[float], AfterValidator(_rising), Several] = []  # noqa: RUF012
    """Bin edges, in place of automatic ones."""


class LimitSettings(ControlRegions, TemplateSettings):
    help_group = "Limits"

    model: Annotated[StageName | None, KeyOnly] = None
    variables: Annotated[Many[Variable], Option("--variable", several=True)] = []  # noqa: RUF012
    """Columns, expressions or catalogue names to make the templates of."""
    combine: Literal["grid", "merged", "window", "bdt"] = "grid"
    """How several variables make one search: a grid of bins, one merged histogram, the fraction
    of them in --window, or a BDT score."""
    window: tuple[WindowEnd, WindowEnd] | None = None
    """The low and high ends of that window."""
    channel: Category | None = None
    """A column whose values split the events into channels."""
    experiment: Category | None = None
    """A column whose values split them into experiments."""
    groups: Annotated[
        dict[str, Some[str]],
        Option("--channel-group", example="leptons=ee,mumu", read=_members_by_name),
    ] = {}  # noqa: RUF012
    """A named set of channels or experiments, which gets its own levels: leptons=ee,mumu."""
    test_masses: MassList = []  # noqa: RUF012
    """Masses to interpolate the signal to; by default the simulated ones, as they are."""
    mass: float | None = None
    """The test mass to show in detail; by default the most signal-like."""
    inject: float | None = None
    """Also show what a signal at this test mass would give."""
    at: MassList = []  # noqa: RUF012
    """Further test masses whose distributions of −2 ln Q, or whose fits, are shown."""
    scan_parts: bool = False
    """Also scan the mass in each experiment, channel and group."""
    every_strength: bool = True
    """Limit the signal strength at every test mass, and not only at the one shown in detail."""
    every_workspace: Annotated[bool, Option(default=True)] = False
    """Write a pyhf workspace for every test mass, and not only for that one."""
    signal_uncertainty: Annotated[Fraction, Option(group="Uncertainties")] = 0.0
    """On all the signal: 0.1 for 10%."""
    background_uncertainty: Annotated[Fraction, Option(group="Uncertainties")] = 0.0
    """On all the background."""
    normalisation: Annotated[Fraction, Option(group="Uncertainties")] = 0.0
    """On signal and background together, such as the luminosity's."""
    channel_uncertainty: Annotated[
        dict[str, Fraction], Option(several=True, read=_sizes_by_name, group="Uncertainties")
    ] = {}  # noqa: RUF012
    """On the background of one channel or experiment alone: ALEPH=0.05."""
    profile: Annotated[bool, Option(group="Uncertainties")] = True
    """Fit the normalisations in every pseudo-experiment; --no-profile only draws them, as LEP
    did."""
    smooth: Annotated[bool, Option(group="Uncertainties")] = True
    """Smooth a variation whose change of shape cannot be told from the simulation's noise."""
    background_formula: Annotated[
        Path | None, Option(group="Smooth background"), Field(exclude_if=lambda it: not it)
    ] = None
    """The folder of a `dcsr fit`, whose formula is a background beside the --histograms. Its
    constants are fitted freely."""
    constrain_formula: Annotated[
        bool, Option(group="Smooth background"), Field(exclude_if=lambda it: not it)
    ] = False
    """Constrain those constants by their covariance, if they were fitted to other events."""
    control_bins: Annotated[PositiveInt, Option(group="Control regions")] = 1
    """Bins for each variable in a control region."""
    free: Annotated[Many[str], Option(several=True, group="Control regions")] = []  # noqa: RUF012
    """Backgrounds whose normalisations are taken from the data alone."""
    method: Literal["auto", "toys", "asymptotic"] = "auto"
    """By default toys. With variations, control regions or free normalisations, the asymptotic
    formulae are used if there are enough events for them."""
    confidence: Confidence = 0.95
    """The confidence level of the limits."""
    toys: int = Field(20_000, ge=100)
    """Pseudo-experiments for each hypothesis at each point."""
    templates: Shown[bool] = True
    """Show each channel's template in the report."""
    yields: Annotated[Shown[bool], Option("--yield-fits")] = True
    """Show each channel's yield fit."""


class ResolutionSettings(TemplateSettings):
    help_group = "Mass fit"

    variables: Annotated[
        Many[Some[Variable]],
        Option("--variable", several=True, type=list[str], read=_template_columns),
    ] = []  # noqa: RUF012
    """Columns, expressions or catalogue names, each of which gets its own fit; a:b is one template
    in two variables. By default s_mass, mt_true and mt_approx."""
    target: Annotated[str | None, Option(default=None, group="Templates")] = USUAL_TARGET
    at: MassList = []  # noqa: RUF012
    """The true masses to study; by default all that are simulated."""
    normalisation: Fraction = 0.1
    """The relative uncertainty on the overall normalisation."""
    toys: int = Field(10_000, ge=20)
    """Pseudo-experiments at each true mass."""
    workspaces: Annotated[bool, Option(default=True)] = False
    """Write a pyhf workspace for each variable at each simulated mass."""
    checks: Annotated[Shown[Many[str] | None], Several] = None
    """The variables whose templates, bias and coverage the report shows; by default all."""
