"""The runs that `dcsr evolve` makes: one, or one for each of several targets or classes."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from dcsr.tables.display import as_text
from experiments.analyses.checks.settings import ComparedSamples
from experiments.analyses.evolution import folder, several
from experiments.analyses.evolution.analysis import Evolved
from experiments.analyses.evolution.loading import SearchEvents
from experiments.analyses.evolution.run import EvolveRun, open_classes, open_files
from experiments.analyses.evolution.several import Part
from experiments.commands.flags import Given
from experiments.commands.running import CommandRun, command_run
from experiments.samples.naming import Place, class_places, open_data
from experiments.samples.reading import Reading
from experiments.samples.sample import FileSample
from experiments.store import layouts
from experiments.store.learned import save_reading


@dataclass(frozen=True)
class Evolving:
    """What was typed. `options` are the command's `EvolveOptions`."""

    files: list[str]
    options: Any
    samples: ComparedSamples
    given: Given[Any]
    reading: Reading

    def one(self, opened: Callable[[], list[FileSample]] | None = None, **keys: Any) -> Evolved:
        """One search. `opened` gives the signal and the backgrounds, and `keys` are settings."""
        options, samples, given = self.options, self.samples, self.given
        settings = given.settings(**{name: it for name, it in keys.items() if name != "on_load"})
        flags = self._flags | {"target": settings.target}
        held = folder.held(options.out, options.overwrite, options.resume, settings.is_experiment)
        title = f"Evolution of {options.name}"
        with command_run(
            layouts.EVOLVE, options, title, flags, held=held, writes_at_once=True
        ) as run:
            simulated = (
                opened() if opened else open_files(self.files, samples, settings, self.reading)
            )
            run.use([*simulated, *open_data(samples.data, self.reading)])
            signal, *background = (sample.name for sample in simulated)
            own = options.model_dump(include={"resume", "overwrite"}) | {"held": run.folder}
            own |= samples.data_keys(settings) | keys
            stage = given.build(EvolveRun, signal=signal, background=background, flags=flags, **own)
            return run.stage(options.name, stage)

    def targets(self, targets: Sequence[str]) -> None:
        keys = {it: {"target": it, "other_targets": [*targets]} for it in targets}
        parts = self._parts(several.folder_names(targets), keys)
        with self._whole() as run:
            print(as_text(several.finish_targets(parts, self.options.out, run.report)))

    def classes(self, label: str | None, entries: Sequence[str]) -> None:
        settings, option = self.given.settings(), "--label" if label else "--classes"
        if bool(label) != bool(self.files) or (label and entries):
            raise ValueError("give either event files and --label, or --classes with their files")
        if not settings.is_discriminant or self.samples.signal or self.samples.background:
            raise ValueError(f"{option} takes the place of --target, --signal and --background")
        if settings.wants_significance or self.samples.data:
            raise ValueError(f"{option} cannot be combined with a significance, --vary or --data")
        places = self._labelled(label) if label else class_places(entries)

        def opened(signal: str) -> list[FileSample]:
            samples = open_classes(places, self.samples, settings, self.reading)
            return sorted(samples, key=lambda sample: sample.name != signal)

        events: list[SearchEvents] = []
        keys: dict[str, dict[str, Any]] = {it: {"opened": partial(opened, it)} for it in places}
        keys[next(reversed(keys))]["on_load"] = events.append
        parts = self._parts(several.folder_names(list(places)), keys)
        with self._whole() as run:
            name, out = self.options.name, self.options.out
            print(as_text(several.finish_classes(parts, events[0], name, out, run.report)))

    @property
    def _flags(self) -> dict[str, Any]:
        flags = {"files": self.files, **self.samples.model_dump(), **self.given.values}
        flags["reading"] = vars(self.reading)
        return flags | self.options.model_dump(include={"name", "seed", "jobs"})

    def _labelled(self, label: str) -> dict[str, list[Place]]:
        places = [Place.of(it) for it in self.files]
        if any(it.tree or it.condition for it in places):
            raise ValueError("with --label, choose the tree with --tree and the events with --cut")
        conditions = several.class_conditions(self.files, label, self.reading)
        return {
            name: [place._replace(condition=condition) for place in places]
            for name, condition in conditions.items()
        }

    def _parts(self, names: dict[str, str], keys: dict[str, dict[str, Any]]) -> list[Part]:
        """Each search is a whole run, in a folder within that of the command."""
        options, parts = self.options, []
        # The folder is checked before any work. Its own files are written when all runs have ended.
        folder.require_free_for_parts(options.out, options.overwrite, options.resume)
        for number, (key, name) in enumerate(names.items(), 1):
            print(f"Search {number} of {len(names)}: {key}", file=sys.stderr)
            own = {"out": options.out / name, "name": f"{options.name}_{name}"}
            result = replace(self, options=options.model_copy(update=own)).one(**keys[key])
            if result.interrupted and number < len(names):
                print("The other searches have not begun; --resume goes on.", file=sys.stderr)
                raise KeyboardInterrupt
            parts.append(Part(key, name, result))
        return parts

    @contextmanager
    def _whole(self) -> Iterator[CommandRun]:
        options = self.options.model_copy(update={"overwrite": True})
        title = f"Evolution of {options.name}"
        with command_run(layouts.EVOLVE, options, title, self._flags, writes_at_once=True) as run:
            save_reading(self.reading, options.out)
            yield run
