"""`dcsr limit`."""

from experiments.analyses.likelihood.settings import LimitSettings, TemplateFiles
from experiments.commands.flags import Given, command
from experiments.commands.options import RunOptions
from experiments.samples.reading import Reading


@command
def limit(
    *, files: TemplateFiles, given: Given[LimitSettings], options: RunOptions, reading: Reading
) -> None:
    """Set CLs limits on a signal's strength and mass, and fit its yield."""
    from experiments.analyses.likelihood.limit import Limit
    from experiments.commands.fitting import run_fit
    from experiments.store import layouts

    run_fit(Limit, layouts.LIMIT, "Limits", files, given, options, reading)
