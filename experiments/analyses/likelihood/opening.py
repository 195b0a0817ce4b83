"""The samples that the flags of `dcsr limit` and `dcsr resolution` name."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from dcsr.tables.wording import Argument, ParameterError
from experiments.analyses.likelihood.settings import TemplateFiles, TemplateSettings
from experiments.samples.naming import DATA, SIGNAL, Place, named_places, open_data, open_samples
from experiments.samples.normalising import normalised
from experiments.samples.reading import Reading
from experiments.samples.sample import FileSample
from experiments.store.learned import folder_of, read_as_in_run

# The sample is named after its flag, so that no background's name can be the same.
YIELDS = "--yields"


def named_runs(paths: Sequence[Path]) -> dict[str, Path]:
    """The added runs, by the names that their variables get."""
    runs = {}
    for path in paths:
        has_name = path.is_file() and path.stem != "formula"
        name = path.stem if has_name else folder_of(path).resolve().name
        runs[str(path) if name in runs else name] = path
    return runs


def open_files(
    files: TemplateFiles, settings: TemplateSettings, reading: Reading
) -> tuple[list[FileSample], dict[str, Any]]:
    """The samples, and the keys with which a stage would name them in a study."""
    if files.yield_table is not None:
        table = open_samples({YIELDS: [Place(str(files.yield_table))]}, reading)
        return table, {"yield_table": YIELDS}
    if files.histograms is not None:
        names = {
            "signal": files.signal,
            "background": files.background,
            "data": next(iter(files.data), None),
        }
        return [], {"histograms": {"file": files.histograms, **names}}
    backgrounds = named_places(files.signal, files.background)
    own = backgrounds.pop(SIGNAL)
    signals = {f"--signal {it}": [it] for it in own} if settings.signal_masses else {SIGNAL: own}
    simulated = _as_in_runs(open_samples(signals | backgrounds, reading), settings.add)
    samples = _normalised(simulated, backgrounds, files, settings)
    keys = {"signal": list(signals), "background": list(backgrounds)}
    if files.data:
        samples += _as_in_runs(open_data(files.data, reading), settings.add)
        keys["data"] = [DATA]
    return samples, keys


def _as_in_runs(samples: Sequence[FileSample], runs: Sequence[Path]) -> list[FileSample]:
    """The samples with their columns read as the added runs read their own."""
    return [
        replace(it, parts=[replace(p, events=read_as_in_run(p.events, *runs)) for p in it.parts])
        for it in samples
    ]


def _normalised(
    samples: Sequence[FileSample],
    backgrounds: Mapping[str, object],
    files: TemplateFiles,
    settings: TemplateSettings,
) -> list[FileSample]:
    """The signals and then the backgrounds, with their weights in expected events."""
    signals = len(samples) - len(backgrounds)
    if len({it.is_weighted for it in samples[:signals]}) > 1 and not settings.signal_events:
        raise ParameterError(
            "only some signal files have event weights; pass ", Argument("signal_events")
        )
    is_scaled = settings.signal_events or settings.background_events
    scaled = normalised(
        samples,
        files,
        [*([] if settings.signal_events else [SIGNAL]), *backgrounds],
        [SIGNAL] * signals + list(backgrounds),
        matched=list(backgrounds) if is_scaled else None,
    )
    # A sample that is scaled to a number of events needs no cross section.
    if settings.signal_events:
        scaled[:signals] = [replace(it, luminosity=None) for it in scaled[:signals]]
    if settings.background_events and len(backgrounds) == 1:
        scaled[signals] = replace(scaled[signals], luminosity=None)
    return scaled
