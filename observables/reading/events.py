"""`read`: events from any supported files, as tables with units."""

import glob
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from dcsr.tables.files import note_input
from dcsr.tables.patterns import matches
from dcsr.tables.roles import Role, Roles, Schema, Weighting, assign_roles, is_identifier
from dcsr.tables.units import Unit, in_gev, parse_unit
from observables.base.display import Listing, as_html, unit_text
from observables.base.lists import Values, concatenated
from observables.base.names import choices, find_vectors, listing
from observables.base.options import Options
from observables.expressions.columns import Column, as_table, converted, stored_inputs
from observables.expressions.refusals import lacking_unit
from observables.formats.recognition import open_source
from observables.formats.source import FileError, Source, blaming
from observables.reading.guards import Guard
from observables.reading.identifying import Marker, Marks, identity_columns
from observables.reading.normalisation import sum_in_runs, to_femtobarns
from observables.reading.resolver import Resolver, context, schema_of
from observables.reading.scan import Piece, scan
from observables.reading.tally import Tally
from observables.reading.weight_units import states_cross_section, unit_in_table

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
# A name, a pattern, an expression, or an observable.
Request = Any
SHOWN_COLUMNS = 60
FILE_NUMBER = "file_number"
# The event weight's place among the columns of a pass, where `weight` may be a stored one.
_WEIGHT = "@weight"


def read(
    paths: Paths,
    *,
    tree: str | None = None,
    units: Mapping[str, str] | None = None,
    mapping: Mapping[str, str] | None = None,
    missing: Iterable[float | tuple[str, float]] = (),
    genuine: Iterable[float] = (),
    definitions: Mapping[str, str] | None = None,
    cuts: Iterable[str] = (),
    weight: str | None = None,
) -> "Events":
    """Open event files. Their values are read when a table is asked for.

    Parameters
    ----------
    paths
        Files or glob patterns, in any of the supported formats.
    tree
        The TTree or RNTuple to read, where a ROOT file has several.
    units
        Units by column name or pattern: `{"l?_*": "GeV"}`.
    mapping
        Standard names for the file's objects or columns: `{"l1": "Muon[0]"}`.
    missing
        Values that stand for a missing one, in every column or as (pattern, value).
    genuine
        Values that look like such placeholders but are not.
    definitions
        Derived columns: `{"ht": "sum(Jet_pt)"}`.
    cuts
        Conditions that an event must meet, in the order of the cut flow.
    weight
        The event weight, if it is not the file's usual one; `"1"` for none.
    """
    options = Options(
        tree=tree,
        units={pattern: parse_unit(unit) for pattern, unit in (units or {}).items()},
        mapping=dict(mapping or {}),
        missing=[entry if isinstance(entry, tuple) else ("*", entry) for entry in missing],
        genuine=list(genuine),
        definitions=dict(definitions or {}),
        cuts=[cuts] if isinstance(cuts, str) else list(cuts),
        weight=weight,
    )
    return Events(find_files(paths), options)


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


class Events:
    """The events of some files that pass the cuts. The first file sets the names and units."""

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
                raise ValueError(
                    f"--unit {pattern} matches no column of {paths[0]}; it has {known}"
                )
        for pattern, _ in options.missing:
            if not any(matches(name, pattern) for name in self.first.stored):
                raise ValueError(f"--missing {pattern}=... matches no column of {paths[0]}")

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

    def __repr__(self) -> str:
        return f"<Events of {listing(map(str, self.paths), 3)}>"

    def _repr_html_(self) -> str:
        """The columns, and the tally of the last pass. Nothing is read for it."""
        columns = [self.first.column(name) for name in self.columns[:SHOWN_COLUMNS]]
        rows = [[it.name, "list of " * it.jagged + it.kind, unit_text(it.unit)] for it in columns]
        hidden = len(self.columns) - len(rows)
        return as_html(
            [
                f"Events of {listing(map(str, self.paths), 3)}: {self.first.source.format}",
                f"Weighted by {self.weight_name}" if self.weight_name else "",
                Listing(["column", "type", "unit"], rows),
                f"and {hidden:,} more columns" if hidden else "",
                *self.tally.parts(),
            ]
        )

    def __len__(self) -> int:
        return self.count

    @cached_property
    def count(self) -> int:
        if self.options.cuts:
            return sum(len(chunk) for chunk in self.chunks([], guard="computed"))
        total = 0
        for resolver in self.resolvers():
            with blaming(resolver.source.path):
                total += resolver.source.count()
        return total

    def __contains__(self, name: str) -> bool:
        try:
            self.first.expression(name)
        except ValueError:
            return False
        return True

    def __getitem__(self, name: str) -> pd.Series:
        return self.table([name])[name]

    @property
    def columns(self) -> list[str]:
        """The stored and the defined columns."""
        return list(dict.fromkeys([*self.first.stored, *self.first.definitions]))

    @property
    def flat_columns(self) -> list[str]:
        """Those of `columns` that hold one number an event."""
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

    @property
    def weight_name(self) -> str | None:
        """Where the event weight comes from, or None for unweighted events."""
        return None if self.first.weight is None else self.first.weight.name

    @property
    def weights(self) -> np.ndarray:
        """Every event's weight, with its sign; 1 if the files have none."""
        self.first.require_clear_weight()
        if self.first.weight is None:
            return np.ones(len(self))
        text = self.options.weight or "weight"
        return np.asarray(self.table([text], weighted=text == "weight")[text], float)

    def to_femtobarns(self, cross_section: str | float | None = None) -> float:
        """The factor that turns the event weights into fb.

        So a weight times this factor times a luminosity in fb⁻¹ is a yield. The files are taken as
        parts of one process. If nothing states their normalisation, a ValueError asks for it.

        Parameters
        ----------
        cross_section
            That of all the generated events, before any skim or cut: a number in fb, or a text
            such as `"831.8 pb"`. By default, what the files or the weight's unit state.
        """
        return to_femtobarns(self, cross_section)

    @property
    def states_cross_section(self) -> bool:
        """Whether the first file says how its weights make a cross section."""
        return states_cross_section(self.first)

    @property
    def weighting(self) -> Weighting:
        """Whether the weight is the file's own, given by the user, or a mere number."""
        if self.options.weight is None and "weight" not in self.first.definitions:
            return "default"
        return "given" if self.stored_behind(self.options.weight or "weight") else "none"

    @cached_property
    def schema(self) -> Schema:
        """The stored and defined columns, with the roles that the file and the options state."""
        stated = dict(self.first.schema.stated)
        stated |= dict.fromkeys(filter(self.first.schema.is_counter, self.first.stored), "counter")
        if self.first.source.generator_weight in self.first.stored:
            stated[self.first.source.generator_weight] = "other weight"
        for new, old in self.options.mapping.items():
            if old in self.first.stored and (role := self.first.schema.role(new)):
                stated[old] = "event number" if is_identifier(new) else role.kind
        if self.weighting == "given":
            parts = self.stored_behind(self.options.weight or "weight")
            stated |= dict.fromkeys(parts, "other weight")
        return schema_of(map(self.first.column, self.columns), stated)

    def roles(self, uses: Mapping[str, Role] | None = None, **choices: Any) -> Roles:
        """The role of each column. The arguments are those of `dcsr.tables.roles.assign_roles`."""
        uses, weighting = dict(uses or {}), self.weighting
        if weighting == "given":
            uses.setdefault(self.options.weight or "weight", Role("weight", "given"))
        elif weighting == "default" and self.first.weight is not None:
            uses.setdefault(
                stored_inputs([self.first.weight])[0].name, Role("weight", "by its name")
            )
        weighting = "none" if weighting == "none" else "given"
        return assign_roles(self.schema, uses=uses, weighting=weighting, **choices)

    def stored_behind(self, request: Request) -> list[str]:
        """The stored columns that a request is computed from."""
        return [it.name for it in stored_inputs([resolve(self.first, request)])]

    def has_declared_unit(self, request: Request) -> bool:
        """Whether a column, or all that it is computed from, was matched by `units`."""
        declared = {name for matched in self.first.declared.values() for name in matched}
        return declared.issuperset(self.stored_behind(request))

    @cached_property
    def wider_paths(self) -> list[Path]:
        """The files with columns that the first lacks, so that a pattern need not open them all."""
        known = self.first.stored.keys()
        return [it.source.path for it in self.resolvers() if it.stored.keys() - known]

    def overlooked(self, names: list[str], wanted: Callable[[Column], bool]) -> Iterator[str]:
        """For each later file that has `wanted` columns beside those named, which they are."""
        for resolver in map(self.resolver_of, self.wider_paths):
            taken = stored_inputs(resolver.column(name) for name in names)
            known = {*self.first.stored, *(column.name for column in taken)}
            others = [
                name for name, it in resolver.stored.items() if name not in known and wanted(it)
            ]
            if others:
                yield f"{self.paths[0]} lacks {listing(others, 5)} of {resolver.source.path}"

    def shared(self, names: list[str], wanted: Callable[[Column], bool]) -> list[str]:
        """The first file's `wanted` columns, unless they would hide those of another file."""
        for difference in self.overlooked(names, wanted):
            raise ValueError(f"{difference}; name the columns to read with --variable")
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

    def chunks(
        self,
        columns: Iterable[Request] | None = None,
        *,
        weighted: bool = False,
        gev: bool = False,
        keep_failed: bool = False,
        guard: Guard = "all",
    ) -> Iterator[pd.DataFrame]:
        """Tables of a bounded size, indexed by entry number. Afterwards, see `tally`.

        Parameters
        ----------
        columns
            Names, patterns, expressions, catalogue names or observables; by default
            every column with one number an event.
        weighted
            Give the event weight, if there is one, as the column `weight`.
        gev
            Convert energies to GeV and angles to radians.
        keep_failed
            Keep the events that fail a cut, and mark the others in the column `passed`.
        guard
            Where an undeclared sentinel is an error: in "all" the columns read, in those
            that something is "computed" from, or in "none".
        """
        start = 0
        for piece, units, jets in self.pieces(columns, weighted, gev, keep_failed, guard):
            flag = {"passed": piece.passed} if keep_failed else {}
            entries = pd.Index(start + np.flatnonzero(piece.passed | keep_failed), name="entry")
            start += len(piece.passed)
            yield self.with_roles(as_table({**piece.values, **flag}, units, entries, jets))

    def table(
        self, columns: Iterable[Request] | None = None, *, weighted: bool = False, gev: bool = False
    ) -> pd.DataFrame:
        """All the events as one table, with units in `attrs["units"]`. See `chunks`.

        The index is the entry before any cuts, by which a training event is known again. The
        event numbers of several files come with the column `file_number`.
        """
        requests = self.expand(columns)
        if self.numbers_files and Schema(list(requests)).event_number:
            requests.setdefault(FILE_NUMBER, FILE_NUMBER)
        passed = []

        def pieces() -> Iterator[tuple[Piece, dict[str, Unit], str | None]]:
            for described in self.pieces(requests.values(), weighted, gev):
                passed.append(described[0].passed)
                yield described

        table = self.gathered(pieces())
        if self.options.cuts:
            table.index = pd.Index(np.flatnonzero(np.concatenate(passed)))
        return table

    def identified(
        self, columns: Iterable[Request], *, gev: bool = False, group: str | None = None
    ) -> tuple[pd.DataFrame, np.ndarray]:
        """A table whose last columns hold each row's identity, and the rows' weights.

        `group` is a column or expression that takes the place of the event number.
        """
        files: list[list[Marks]] = []

        def pieces(compares: bool) -> Iterator[tuple[Piece, dict[str, Unit], str | None]]:
            def marker(resolver: Resolver) -> Marker:
                files.append([])
                found = Marker.of(resolver, True, group)
                return found if compares else replace(found, compared=())

            files.clear()
            for described in self.pieces(columns, True, gev, marker=marker):
                files[-1].append(described[0].marks)
                yield described

        try:
            table = self.gathered(pieces(compares=True))
        except FileError:
            # A column that is read only to find copies must not make the others unreadable.
            table = self.gathered(pieces(compares=False))
        table.attrs["units"].pop(_WEIGHT, None)
        weights = table.pop(_WEIGHT).to_numpy(float) if _WEIGHT in table else np.ones(len(table))
        # As Series, the columns are added without being copied.
        identity = identity_columns(files, is_grouped=group is not None)
        return table.assign(**{k: pd.Series(it, copy=False) for k, it in identity.items()}), weights

    def gathered(self, pieces: Iterable[tuple[Piece, dict[str, Unit], str | None]]) -> pd.DataFrame:
        parts: dict[str, list[Values]] = {}
        for piece, units, jets in pieces:  # noqa: B007
            for name, values in piece.values.items():
                parts.setdefault(name, []).append(values)
        # Joined a column at a time, so that the table is never held twice.
        joined = {}
        for name in list(parts):
            joined[name] = concatenated(parts.pop(name))
            # Arrow would keep the chunks' memory for later reads.
            pa.default_memory_pool().release_unused()
        rows = pd.RangeIndex(self.tally.cut_flow[-1].events)
        return self.with_roles(as_table(joined, units, rows, jets))

    def with_roles(self, table: pd.DataFrame) -> pd.DataFrame:
        """State the roles that a table's names alone would not show, such as a list's counter."""
        stated = {name: role for name, role in self.schema.stated.items() if name in table}
        if stated := {name: role for name, role in stated.items() if name != "weight"}:
            table.attrs["roles"] = stated
        return table

    def pieces(
        self,
        columns: Iterable[Request] | None,
        weighted: bool = False,
        gev: bool = False,
        keep_failed: bool = False,
        guard: Guard = "all",
        marker: Callable[[Resolver], Marker] | None = None,
    ) -> Iterator[tuple[Piece, dict[str, Unit], str | None]]:
        """Every file's chunks, with their units and how the file's jets were clustered."""
        requests = self.expand(columns)
        self.tally = tally = Tally()
        for resolver in self.resolvers():
            wanted = {name: resolve(resolver, request) for name, request in requests.items()}
            if weighted:
                resolver.require_clear_weight()
            if weighted and (resolver.weight is None) != (self.first.weight is None):
                raise ValueError(
                    f"only one of {self.paths[0]} and {resolver.source.path} has event weights; "
                    "read them apart, or pass --weight 1"
                )
            # With a weight of 1, a stored column of that name is ordinary data.
            is_data = "weight" in resolver.stored and self.weighting == "none"
            if weighted and resolver.weight is not None and (marker or not is_data):
                wanted[_WEIGHT if marker else "weight"] = resolver.weight
            if resolver is self.first:
                model = {
                    name: converted(it, in_gev(it.unit)) if gev else it
                    for name, it in wanted.items()
                }
                units = {name: it.unit for name, it in model.items()}
                if "weight" in units:
                    units["weight"] = unit_in_table(resolver, wanted["weight"], units["weight"])
            wanted = {
                name: self.like_first(resolver, it, model[name]) for name, it in wanted.items()
            }
            own = marker(resolver) if marker else None
            for piece in scan(
                resolver, wanted, tally, keep_failed=keep_failed, guard=guard, marker=own
            ):
                yield piece, units, resolver.source.jets
        if not tally.cut_flow or tally.cut_flow[0].events == 0:
            raise ValueError(f"there are no events in {listing(map(str, self.paths), 3)}")

    def like_first(self, resolver: Resolver, column: Column, first: Column) -> Column:
        """A file's column in the unit of the first file's."""
        unit = first.unit
        if (column.jagged, column.kind == "text") != (first.jagged, first.kind == "text"):
            raise ValueError(
                f"{column.name!r} holds {'lists' if column.jagged != first.jagged else 'text'} "
                f"in only one of {self.paths[0]} and {resolver.source.path}"
            )
        known = unit if column.unit is None else column.unit
        if (column.unit is None) != (unit is None) and known not in ("", "rad"):
            bare, path = (first, self.paths[0]) if unit is None else (column, resolver.source.path)
            raise ValueError(
                f"{column.name!r} is in {known} in only one of {self.paths[0]} and "
                f"{resolver.source.path}; give {listing(lacking_unit(bare), 5)} of {path} a unit "
                "with --unit"
            )
        return converted(column, unit)


def is_flat(column: Column) -> bool:
    return not column.jagged and column.kind != "text"


def resolve(resolver: Resolver, request: Request) -> Column:
    if not isinstance(request, str):
        return resolver.observable(request)
    if request.isidentifier():
        return resolver.column(request)
    with context("the column", request):
        return resolver.expression(request)
