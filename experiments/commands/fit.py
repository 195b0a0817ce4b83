"""`dcsr fit`."""

import sys
import warnings

from experiments.analyses.measurements.settings import MeasurementFitSettings, MeasurementSource
from experiments.commands.flags import command
from experiments.commands.options import RunOptions


@command
def fit(
    file: str,
    /,
    *,
    source: MeasurementSource,
    settings: MeasurementFitSettings,
    options: RunOptions,
) -> None:
    """Fit a formula to a histogram or to values with errors.

    Parameters
    ----------
    file
        A histogram, as file.root:name; a HEPData table, as YAML or CSV; or any other table.
    """
    from dcsr.tables.display import as_text
    from experiments.analyses.measurements.analysis import described, fit_as_set, show
    from experiments.commands.running import command_run
    from experiments.store import layouts
    from observables.reading.measurements import read_measurements

    recorded = {"file": file} | source.model_dump() | settings.model_dump() | {"seed": options.seed}
    with command_run(layouts.FIT, options, "Fit to measurements", recorded) as run:
        with warnings.catch_warnings(record=True, action="always") as caught:
            data = read_measurements(file, **source.model_dump())
            result = fit_as_set(data, settings, options.seed, options.jobs)
        print(as_text([described(result.data), "", *result.summary()]))
        for note in dict.fromkeys(str(it.message) for it in caught if it.category is UserWarning):
            print(as_text([f"Note: {note}"]), file=sys.stderr)
            run.report.warning(note)
        if run.folder:
            show(run.report, result)
            result.save(run.inputs.folder / "fit.json")
            result.formula.save(run.inputs.folder / "formula.json")
