"""`dcsr resolution`."""

from experiments.analyses.likelihood.settings import ResolutionSettings, TemplateFiles
from experiments.commands.flags import Given, command
from experiments.commands.options import RunOptions
from experiments.samples.reading import Reading


@command
def resolution(
    *, files: TemplateFiles, given: Given[ResolutionSettings], options: RunOptions, reading: Reading
) -> None:
    """Compare how well variables measure a mass, and measure it in any data."""
    from experiments.analyses.likelihood.resolution import MassFit
    from experiments.commands.fitting import run_fit
    from experiments.store import layouts

    run_fit(MassFit, layouts.RESOLUTION, "Mass resolution", files, given, options, reading)
