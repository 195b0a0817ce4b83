"""The files of a sample: opening them, and finding the columns that a request means."""

import glob
import math
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from dcsr.tables.files import note_input
from dcsr.tables.patterns import matches
from dcsr.tables.roles import Schema
from dcsr.tables.wording import Argument, ParameterError
from observables.base.names import choices, find_vectors, listing
from observables.base.options import Options
from observables.expressions.columns import Column, stored_inputs
from observables.formats.generation import SUM_OF_WEIGHTS
from observables.formats.recognition import open_source
from observables.formats.source import Source
from observables.reading.resolver import Resolver
from observables.reading.tally import Tally

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
# A name, a pattern, an expression, or an observable.
Request = Any
FILE_NUMBER = "file_number"


def find_files(paths: Paths) -> list[Path]:
    files: dict[Path, Path] = {}
    for given in [paths] if isinstance(paths, str | os.PathLike) else paths:
        path = Path(given).expanduser()
        found = [path] if path.exists() else sorted(glob.glob(str(path), recursive=True))  # noqa: PTH207
        if not found:
            remote = "; copy it to this machine first" if ":/" in str(given) else ""
            raise FileNotFoundError(f"no file {given}{remote}")
        for file in map(Path, found):
            if file.is_dir():
                raise IsADirectoryError(
                    f"{file} is a folder; name its files, as in '{file}/*.root'"
                )
            if not file.is_file():
                raise ValueError(f"{file} is a pipe or a device, not a file; save it first")
            if file.resolve() in files:
                raise ValueError(f"{file} is named twice, so its events would count twice")
            files[file.resolve()] = file
    if not files:
        raise ValueError("no file was given")
    note_input(*files.values())
    return list(files.values())


class EventFiles:
    """The files of one sample and their columns. The first file sets the names and units."""

    def __init__(self, paths: list[Path], options: Options, opened: Source | None = None) -> None:
        """`opened` is the first file, if it is open already."""
        self.paths = paths
        self.options = options
        source = opened or open_source(paths[0], options.tree)
        self._generated_sum: float | None = None
        # Files may each count their events from 0, which a table of them all must still tell apart.
        # A run number does not help, since simulation often has the same one in every file.
        self.numbers_files = len(paths) > 1 and bool(Schema(list(source.columns)).event_number)
        self.first = self._resolver(paths[0], source)
        self.tally = Tally()
        for pattern, matched in self.first.declared.items():
            if not matched:
                known = choices(pattern, self.first.stored)
                raise ParameterError(
                    f"{pattern!r} in ",
                    Argument("units"),
                    f" matches no column of {paths[0]}; it has {known}",
                )
        for pattern, _ in options.missing:
            if not any(matches(name, pattern) for name in self.first.stored):
                raise ParameterError(
                    f"{pattern!r} in ", Argument("missing"), f" matches no column of {paths[0]}"
                )

    def resolvers(self) -> Iterator[Resolver]:
        yield self.first
        yield from map(self.resolver_of, self.paths[1:])

    def resolver_of(self, path: Path) -> Resolver:
        return self._resolver(path, open_source(path, self.options.tree))

    def generated_sum(self) -> float:
        """The value of `genEventSumw`. Every file is opened for it, so it is found only once."""
        if self._generated_sum is None:
            self._generated_sum = sum_in_runs(self.paths, self.options.tree)
        return self._generated_sum

    def _resolver(self, path: Path, source: Source) -> Resolver:
        options = self.options
        if self.numbers_files:
            number = str(self.paths.index(path))
            if FILE_NUMBER in source.columns:
                # The file joins others itself, and they have to stay apart.
                number += f" + {len(self.paths)} * {FILE_NUMBER}"
            options = replace(options, definitions={FILE_NUMBER: number, **options.definitions})
        return Resolver(source, options, self.generated_sum)

    def __contains__(self, name: str) -> bool:
        try:
            self.first.expression(name)
        except ValueError:
            return False
        return True

    @property
    def columns(self) -> list[str]:
        """The stored and the defined columns."""
        return list(dict.fromkeys([*self.first.stored, *self.first.definitions]))

    @property
    def flat_columns(self) -> list[str]:
        """Those of `columns` that hold one number per event."""
        return [name for name in self.columns if is_flat(self.first.column(name))]

    @property
    def units(self) -> dict[str, str]:
        """The units that are known, by column."""
        units = {name: self.first.column(name).unit for name in self.columns}
        return {name: unit for name, unit in units.items() if unit is not None}

    @property
    def vectors(self) -> dict[str, tuple[str, ...]]:
        """The Cartesian columns of the standard objects, whichever coordinates are stored."""
        names = (name for names in self.first.standard.values() for name in names)
        return find_vectors(name for name in names if not self.first.column(name).jagged)

    def stored_behind(self, request: Request) -> list[str]:
        """The names of the stored columns that a request is computed from."""
        return [it.name for it in stored_inputs([self.first.resolve(request)])]

    def has_declared_unit(self, request: Request) -> bool:
        """Whether a column, or all that it is computed from, was matched by `units`."""
        declared = {name for matched in self.first.declared.values() for name in matched}
        return declared.issuperset(self.stored_behind(request))

    @cached_property
    def wider_paths(self) -> list[Path]:
        """The files that have columns which the first lacks.

        They are remembered so that each pattern need not open every file again.
        """
        known = self.first.stored.keys()
        return [it.source.path for it in self.resolvers() if it.stored.keys() - known]

    def overlooked(self, names: list[str], wanted: Callable[[Column], bool]) -> Iterator[str]:
        """Describe each later file with `wanted` columns that reading `names` would leave out."""
        for resolver in map(self.resolver_of, self.wider_paths):
            taken = stored_inputs(resolver.column(name) for name in names)
            known = {*self.first.stored, *(column.name for column in taken)}
            others = [
                name for name, it in resolver.stored.items() if name not in known and wanted(it)
            ]
            if others:
                yield f"{self.paths[0]} lacks {listing(others, 5)} of {resolver.source.path}"

    def shared(self, names: list[str], wanted: Callable[[Column], bool]) -> list[str]:
        """Return `names`, or raise if a later file has `wanted` columns that they leave out."""
        for difference in self.overlooked(names, wanted):
            raise ParameterError(
                f"{difference}; name the columns to read with ", Argument("variables")
            )
        return names

    def expand(self, requests: Iterable[Request] | None) -> dict[str, Request]:
        """Requests by the name of their column, with patterns and catalogue groups spelled out."""
        expanded: dict[str, Request] = {}
        requests = [requests] if isinstance(requests, str) else requests
        for request in self.shared(self.flat_columns, is_flat) if requests is None else requests:
            for member in self.members(request) if isinstance(request, str) else [request]:
                name = member if isinstance(member, str) else member.name
                if expanded.setdefault(name, member) != member:
                    raise ValueError(f"two different columns would both be called {name!r}")
        return expanded

    def members(self, text: str) -> list[str]:
        """The column names that a name, expression, pattern or catalogue group stands for."""
        if text in self.first.stored or text in self.first.definitions:
            return [text]
        is_pattern = "?" in text or text.startswith("*") or text.endswith("*")
        # `pt*2` is a product, even where it would match `pt2`.
        if not is_pattern and text in self:
            return [text]
        standard = [name for names in self.first.standard.values() for name in names]
        # Without a wildcard, the brackets of a failed `x[0]` would match `x0`.
        for names in (self.columns, standard) if is_pattern or "*" in text else ():
            if found := [name for name in names if matches(name, text)]:
                return self.shared(found, lambda column: matches(column.name, text))
        if is_pattern:
            known = choices(text, self.columns)
            raise ValueError(f"{text!r} matches no column of {self.paths[0]}; it has {known}")
        from observables.library.catalogue import catalogue

        return list(catalogue.expand([text]))


def is_flat(column: Column) -> bool:
    return not column.jagged and column.kind != "text"


def sum_in_runs(paths: list[Path], tree: str | None) -> float:
    """NanoAOD's sum of the generator's weights, over all the files of a sample."""
    sums = []
    for path in paths:
        generation = open_source(path, tree).generation
        if not generation.is_skim or generation.sum_of_weights is None:
            raise ValueError(f"{path} has no tree Runs with {SUM_OF_WEIGHTS}")
        sums.append(generation.sum_of_weights)
    return math.fsum(sums)
