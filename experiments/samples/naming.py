"""Samples as the command line names them: `NAME=FILE:TREE:CONDITION`, of which FILE is enough."""

import glob
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from experiments.samples.reading import Reading, options_of
from experiments.samples.sample import FileGroup, FileSample
from observables.base.options import Options
from observables.reading.event_files import find_files
from observables.reading.events import Events

SIGNAL = "signal"
# The sample is named after its flag, so that no background's name can be the same.
DATA = "--data"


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


def class_places(entries: Sequence[str]) -> dict[str, list[Place]]:
    """Each class with its files. An entry without a name is a class of its own."""
    places: dict[str, list[Place]] = {}
    named = [_name_and_place(entry) for entry in entries]
    stems = Counter(place.stem for name, place in named if not name)
    for name, place in named:
        own = name or (place.stem if stems[place.stem] == 1 else str(place))
        places.setdefault(own, []).append(place)
    _require_each_file_once([place for _, place in named])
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
        parts.append(FileGroup(Events(find_files(place.path for place in alike), own), condition))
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


def open_data(files: Sequence[str], reading: Reading) -> list[FileSample]:
    """The sample of observed events, each of which counts once, if there are any files."""
    places = {DATA: [Place.of(it) for it in files]} if files else {}
    return [replace(it, observed=True) for it in open_samples(places, replace(reading, weight="1"))]
