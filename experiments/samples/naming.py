"""Samples as the command line names them: `NAME=FILE:TREE:CONDITION`, of which FILE is enough."""

import glob
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from experiments.samples.options import SampleOptions
from experiments.samples.reading import Reading, assignments, options_of
from experiments.samples.sample import FileSample, Part
from observables.base.names import choices
from observables.base.options import Options
from observables.reading.event_files import find_files
from observables.reading.events import Events

SIGNAL = "signal"


class Place(NamedTuple):
    """A file or glob, with the tree to read and the condition that picks the rows."""

    path: str
    tree: str | None = None
    condition: str | None = None

    @classmethod
    def of(cls, text: str) -> "Place":
        """A colon that is part of a file's name stays there."""
        ends = [len(text), *reversed([match.start() for match in re.finditer(":", text)])]
        end = next((it for it in ends if it and _exists(text[:it])), len(text))
        first, colon, rest = text[end + 1 :].partition(":")
        if re.fullmatch(r"[\w./;-]+", first):
            return cls(text[:end], first, rest.strip() or None)
        return cls(text[:end], None, (first + colon + rest).strip() or None)

    @property
    def stem(self) -> str:
        return self.condition or self.tree or Path(self.path).stem

    def __str__(self) -> str:
        return ":".join(filter(None, self))


def _exists(pattern: str) -> bool:
    path = Path(pattern).expanduser()
    return path.exists() or next(glob.iglob(str(path), recursive=True), None) is not None  # noqa: PTH207


def named_places(
    signal: Sequence[str], background: Sequence[str], look_alike: Sequence[str] = ()
) -> dict[str, list[Place]]:
    """The signal, each background, and last the look-alike, with their files."""
    entries = [_name_and_place(entry) for entry in background]
    rivals = [_name_and_place(entry) for entry in look_alike]
    stems = Counter(place.stem for name, place in entries + rivals if not name)

    def name_of(name: str, place: Place) -> str:
        return name or (
            place.stem if stems[place.stem] == 1 and place.stem != SIGNAL else str(place)
        )

    backgrounds: dict[str, list[Place]] = {}
    for name, place in entries:
        backgrounds.setdefault(name_of(name, place), []).append(place)
    rival = {name_of(*rivals[0]): [place for _, place in rivals]} if rivals else {}
    for name, count in Counter([SIGNAL, *backgrounds, *rival]).items():
        if count > 1:
            raise ValueError(f"two samples are called {name!r}; name one with NAME=FILE")
    places = {SIGNAL: [Place.of(str(it)) for it in signal], **backgrounds, **rival}
    _require_each_file_once([place for own in places.values() for place in own])
    return places


def _name_and_place(entry: str) -> tuple[str, Place]:
    named = None if Path(entry).exists() else re.fullmatch(r"([^=/:]+)=(.+)", str(entry))
    return (named[1], Place.of(named[2])) if named else ("", Place.of(str(entry)))


def _require_each_file_once(places: Sequence[Place]) -> None:
    """As when a background's glob takes in the signal."""
    found = [(file, place) for place in places for file in find_files(place.path)]
    counts = Counter((file.resolve(), *place[1:]) for file, place in found)
    for file, place in found:
        if counts[file.resolve(), *place[1:]] > 1:
            raise ValueError(
                f"{file} is named twice, so its events would count twice; for samples that share "
                f"a file, write '{file}:TREE' or '{file}:label == 1'"
            )


def open_sample(name: str, places: Sequence[Place], options: Options) -> FileSample:
    parts = []
    for (tree, condition), alike in groupby(places, key=lambda place: place[1:]):
        own = replace(
            options, tree=tree or options.tree, cuts=[*filter(None, [condition]), *options.cuts]
        )
        parts.append(Part(Events(find_files(place.path for place in alike), own), condition))
    return FileSample(name, parts)


def open_samples(
    places: Mapping[str, Sequence[Place]],
    reading: Reading,
    data_columns: Iterable[str | None] = (),
    group: str | None = None,
) -> list[FileSample]:
    """`data_columns` are those named as inputs or as the target, and `group` numbers the events."""
    named = list(filter(None, data_columns))
    options = replace(options_of(reading), data_columns=named)
    opened = (open_sample(name, own, options) for name, own in places.items())
    return [replace(sample, group=group, reading=reading) for sample in opened]


@dataclass(frozen=True)
class Normalising:
    """The options that turn the files' weights into expected events."""

    scale: Sequence[str] = ()
    cross_section: Sequence[str] = ()
    luminosity: float | None = None

    @classmethod
    def of(cls, options: SampleOptions) -> "Normalising":
        return cls(options.scale, options.cross_section, options.luminosity)

    def applied(
        self,
        samples: Sequence[FileSample],
        compared: Collection[str],
        names: Sequence[str] = (),
        matched: Collection[str] | None = None,
    ) -> list[FileSample]:
        """`compared` names the samples whose weights are added up or taken as yields.

        `names` are those by which the options know the samples, if not their own. Those in
        `matched`, by default the compared ones, must all have weights if one has.
        """
        names = names or [sample.name for sample in samples]
        texts = _by_sample("--scale", self.scale, names, "ttbar=1.5")
        scales = {name: positive(f"--scale {name}", text) for name, text in texts.items()}
        sections = _by_sample("--cross-section", self.cross_section, names, "ttbar=831 pb")
        given = None if self.luminosity is None else positive("--luminosity", self.luminosity)
        # Weights of LHE files that were not scaled by hand mean something only as cross sections.
        needs_femtobarns = scales.keys().isdisjoint(compared) or bool(sections)
        normalised = []
        for name, sample in zip(names, samples, strict=True):
            scale, section = scales.get(name, 1.0), sections.get(name)
            luminosity = given
            if section and len(sample.parts) > 1:
                raise ValueError(
                    f"the sample {name!r} joins several trees or conditions, which cannot share "
                    "one --cross-section"
                )
            if name in scales and not (section or sample.is_weighted):
                # The scale is the weight of each of its events.
                scale, luminosity = scale * (given or 1), None
            elif section or (name in compared and needs_femtobarns and _states_rate(sample)):
                luminosity = given or 1.0
            normalised.append(
                replace(sample, scale=scale, luminosity=luminosity, cross_section=section)
            )
        weighted = {
            n: it.is_weighted
            for n, it in zip(names, normalised, strict=True)
            if n in (compared if matched is None else matched)
        }
        for name in (it for it in weighted if any(weighted.values()) and it not in scales):
            if not weighted[name]:
                raise ValueError(
                    f"the sample {name!r} has no event weights, but "
                    f"{max(weighted, key=weighted.__getitem__)!r} has; give its --cross-section, "
                    f"or its events a weight with --scale '{name}=WEIGHT'"
                )
        return normalised


def _states_rate(sample: FileSample) -> bool:
    return all(part.events.states_cross_section for part in sample.parts)


def _by_sample(
    option: str, entries: Sequence[str], names: Sequence[str], example: str
) -> dict[str, str]:
    # A sample that is named after its condition has an equals sign in its name.
    known = [it for it in entries if it.rpartition("=")[0].strip() in names]
    values = {it.rpartition("=")[0].strip(): it.rpartition("=")[2].strip() for it in known}
    others = assignments(option, [it for it in entries if it not in known], example)
    for name in others:
        raise ValueError(f"{option} names no sample {name!r}; choose from {choices(name, names)}")
    if len(values) < len(set(known)):
        raise ValueError(f"{option} gives a sample twice")
    return values


def positive(option: str, given: str | float) -> float:
    value = float(pd.to_numeric(given, errors="coerce"))
    if not 0 < value < np.inf:
        raise ValueError(f"{option} must be a positive number, not {given!r}")
    return value
