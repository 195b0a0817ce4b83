"""What `dcsr evolve` adds to the analysis: samples from files, settings.json, and resuming."""

import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from math import prod
from typing import Any, ClassVar

from pydantic import InstanceOf

from dcsr.tables.stored import formats
from experiments.analyses.checks.settings import ComparedSamples
from experiments.analyses.evolution import fitting, folder, loading
from experiments.analyses.evolution.analysis import Evolve
from experiments.analyses.evolution.fitting import Fitted
from experiments.analyses.evolution.grid import grid_of
from experiments.analyses.evolution.loading import SearchEvents
from experiments.analyses.evolution.settings import EvolveSettings
from experiments.analyses.inputs import StageInputs
from experiments.report.page import versions
from experiments.samples.naming import SIGNAL, Place, named_places, open_samples
from experiments.samples.normalising import normalised
from experiments.samples.reading import Reading
from experiments.samples.roles import say_roles
from experiments.samples.sample import FileSample
from experiments.store.migrations.split import released_settings
from experiments.store.run_folder import RunFolder
from experiments.store.runs import SETTINGS_FILE


def open_files(
    files: list[str], options: ComparedSamples, settings: EvolveSettings, reading: Reading
) -> list[FileSample]:
    """The signal, which is `files` or `options.signal`, and then the backgrounds."""
    is_regression = settings.target is not None
    if settings.is_discriminant and not (options.signal and options.background):
        raise ValueError(
            "give --target COLUMN, or --signal FILE and --background FILE, or for an optimal "
            "observable --reweighted or --score, or for several classes --label or --classes"
        )
    if bool(files) == bool(options.signal):
        raise ValueError("give the event files either as arguments or with --signal")
    for name in ("background", "scale", "cross_section", "luminosity"):
        is_unused = is_regression and settings.loss != "resolution" and not options.data
        if getattr(options, name) and is_unused:
            raise ValueError(
                f"--{name.replace('_', '-')} is for a discriminant or --loss resolution, "
                "or else needs --data"
            )
    places = named_places(files or options.signal, options.background)
    # Of a coupling's columns, only the nominal one and the file's `weight` may weigh the events.
    answers = [it for it in settings.answers if settings.reweighted.get(it) != settings.nominal]
    answers = [it for it in answers if it != "weight" or not settings.reweighted]
    samples = open_samples(places, reading, [*settings.inputs, *answers, *settings.other_targets])
    # The log-loss gives both classes one total weight, so only its backgrounds have to match.
    needs_yields = not settings.is_discriminant or settings.wants_significance
    matched = [name for name in places if needs_yields or name != SIGNAL]
    return normalised(samples, options, matched if matched[1:] or options.data else [])


def open_classes(
    places: Mapping[str, Sequence[Place]],
    options: ComparedSamples,
    settings: EvolveSettings,
    reading: Reading,
) -> list[FileSample]:
    """A sample for each class. Their weights set the classes' shares, so all have to match."""
    return normalised(open_samples(places, reading, settings.inputs), options, list(places))


class EvolveRun(Evolve):
    """The analysis in the folder `held`. `flags` are the command's, which settings.json records."""

    in_study: ClassVar[bool] = False
    default_budget: ClassVar[dict[str, float]] = {"max_time": 60.0}

    held: InstanceOf[RunFolder]
    resume: bool
    overwrite: bool
    flags: dict[str, Any]
    on_load: Callable[[SearchEvents], None] | None = None

    def load(self, inputs: StageInputs) -> SearchEvents:
        grid, out = grid_of(self), self.held.path
        if self.resume:
            folder.require_every_run(out, prod(map(len, grid.values())), self.runs)
        events = loading.load(self, inputs, released_settings(out) if self.resume else None)
        if inputs.name in events.table:
            raise ValueError(
                f"the events already have a column {inputs.name!r}; choose another --name"
            )
        if "units" in grid and not events.has_units:
            raise ValueError("--grid units needs inputs with units, and no --no-units")
        say_roles(events.roles)
        if self.on_load:
            self.on_load(events)
        return events

    def fit(self, inputs: StageInputs, events: SearchEvents) -> Fitted:
        model, out = fitting.estimator(self, events, inputs), self.held.path
        record, path = self._record(inputs, events, model.max_time), out / SETTINGS_FILE

        def say_what_runs() -> None:
            if not path.exists():
                formats.RUN.save(path, record)

        with folder.starting_afresh(self.held) if self.overwrite else nullcontext():
            fitted = fitting.fit(model, self, events, out, say_what_runs)
        finished = sum(len(runs.models) for runs in fitted.groups)
        if self.resume and fitted.interrupted and 0 < finished < len(folder.reported_runs(out)):
            print(f"{out} keeps its earlier results, which have more runs.", file=sys.stderr)
            raise KeyboardInterrupt
        self.held.remove_earlier()
        ending = {
            "generations": fitted.model.generations_,
            "repetition": fitted.model.repetition,
            "interrupted": fitted.interrupted,
            "versions": versions(),
        }
        formats.RUN.save(path, record | ending)
        return fitted

    def _record(
        self, inputs: StageInputs, events: SearchEvents, seconds: float | None
    ) -> dict[str, Any]:
        is_released = self.resume and released_settings(self.held.path)
        return {
            "settings": self.flags | {"time": seconds},
            "seed": inputs.seed,
            "inputs": {name: events.table.attrs["units"].get(name) for name in events.inputs},
            "vectors": events.vectors,
            "left_out": {
                name: role.reason
                for name, role in events.roles.items()
                if role.kind not in ("input", "target")
            },
            **({formats.SPLIT_KEY: formats.BY_VALUES} if is_released else {}),
        }
