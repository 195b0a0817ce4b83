"""`read`: events from any supported files, as tables with units."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from dcsr.tables.display import TextTable, as_html
from dcsr.tables.lists import Values, concatenated
from dcsr.tables.roles import Role, Roles, Schema, Weighting, assign_roles, is_identifier
from dcsr.tables.units import in_gev, parse_unit
from dcsr.tables.wording import Argument, ParameterError
from observables.base.display import unit_text
from observables.base.frames import as_table
from observables.base.names import listing
from observables.base.options import Options
from observables.base.variation import Declared, as_variations
from observables.base.varied_table import WEIGHT, VariedTable, assigned
from observables.expressions.columns import Column, converted, schema_of, stored_inputs
from observables.expressions.operations import constant
from observables.expressions.refusals import lacking_unit
from observables.formats.source import FileError, blaming
from observables.reading.event_files import FILE_NUMBER, EventFiles, Paths, Request, find_files
from observables.reading.guards import Guard
from observables.reading.identifying import IdentityValues, RowIdentifier, identity_columns
from observables.reading.normalisation import to_femtobarns
from observables.reading.resolver import Resolver
from observables.reading.scan import Piece, scan
from observables.reading.tally import CutFlow, Tally
from observables.reading.weight_units import states_cross_section, unit_in_table

if TYPE_CHECKING:
    from observables.reading.variations.members import Members

SHOWN_COLUMNS = 60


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


class Events(EventFiles):
    """The events of some files that pass the cuts. The first file sets the names and units."""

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
                TextTable(["column", "type", "unit"], rows, right=()),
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

    def __getitem__(self, name: str) -> pd.Series:
        return self.table([name])[name]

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

    def to_yields(
        self, luminosity: float, cross_section: str | float | None = None, *, process_cuts: int = 0
    ) -> float:
        """The factor that turns the event weights into expected events at a luminosity.

        Parameters
        ----------
        luminosity
            The integrated luminosity, in fb⁻¹.
        cross_section
            As for `to_femtobarns`.
        process_cuts
            So many of the first cuts pick one process from files that hold several. The given
            cross section is then that of the events which pass those cuts.
        """
        if not 0 < luminosity < np.inf:
            raise ParameterError(Argument("luminosity"), f" must be positive, not {luminosity}")
        factor = self.to_femtobarns(cross_section)
        if process_cuts and cross_section is not None:
            if not 0 < process_cuts <= len(self.options.cuts):
                raise ParameterError(Argument("process_cuts"), " must count some of the cuts")
            flow = self._whole_cut_flow()
            if not flow[process_cuts].sum_of_weights > 0:
                raise ValueError("the weights of the process's events do not have a positive sum")
            factor *= flow[0].sum_of_weights / flow[process_cuts].sum_of_weights
        return luminosity * factor

    def _whole_cut_flow(self) -> CutFlow:
        """That of the last pass, if it reached the end of the files, or else of a new one."""
        total = sum(file.events for file in self.tally.files.values())
        if len(self.tally.files) < len(self.paths) or self.tally.before_cuts()[0] != total:
            for _ in self.chunks([], guard="computed"):
                pass
        return self.tally.cut_flow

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
            every column with one number per event.
        weighted
            Give the event weight, if there is one, as the column `weight`.
        gev
            Convert energies to GeV and angles to radians.
        keep_failed
            Keep the events that fail a cut, and mark the others in the column `passed`.
        guard
            Where an undeclared placeholder is an error: in "all" the columns read, in those
            that something is "computed" from, or in "none".
        """
        return self.entry_chunks(columns, weighted, gev, keep_failed, guard)

    def entry_chunks(
        self,
        columns: Iterable[Request] | None,
        weighted: bool,
        gev: bool,
        keep_failed: bool,
        guard: Guard,
        members: "Members | None" = None,
    ) -> Iterator[pd.DataFrame]:
        """The tables of `chunks`, or with `members` those that a `VariedTable` holds."""
        start = 0
        for piece in self.pieces(columns, weighted, gev, keep_failed, guard, members=members):
            flag = {"passed": piece.passed} if keep_failed and members is None else {}
            entries = pd.Index(start + np.flatnonzero(piece.passed | keep_failed), name="entry")
            start += len(piece.passed)
            yield self.with_roles(
                as_table({**piece.values, **flag}, piece.units, entries, piece.jets)
            )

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

        def pieces() -> Iterator[Piece]:
            for piece in self.pieces(requests.values(), weighted, gev):
                passed.append(piece.passed)
                yield piece

        table = self.gathered(pieces())
        if self.options.cuts:
            table.index = pd.Index(np.flatnonzero(np.concatenate(passed)))
        return table

    def varied(
        self,
        columns: Iterable[Request] | None,
        vary: Declared,
        *,
        gev: bool = False,
        sample: str | None = None,
    ) -> VariedTable:
        """The events that pass the cuts nominally or under any variation, with their variations.

        Parameters
        ----------
        columns
            As for `chunks`.
        vary
            The variations, each a `Variation` or its text: `["jes: scale jet by 3%"]`.
        gev
            Convert energies to GeV and angles to radians.
        sample
            The name of these events, for variations that are only `for` some samples.
        """
        from observables.reading.variations import reading

        variations = as_variations(vary)
        reading.require_one_sample(variations, sample)
        varied = reading.varied_table(self, columns, variations, sample, gev=gev)
        applied = [variation for variation in variations if variation.applies_to(sample)]
        reading.Effects(applied).add(varied).require_changes()
        return varied.filled()

    def identified(
        self, columns: Iterable[Request], *, gev: bool = False, group: str | None = None
    ) -> tuple[pd.DataFrame, np.ndarray]:
        """A table whose last columns hold each row's identity, and the rows' weights.

        `group` is a column or expression that takes the place of the event number.
        """
        table = self.identified_table(columns, gev, group)
        table.attrs["units"].pop(WEIGHT, None)
        return table, table.pop(WEIGHT).to_numpy(float) if WEIGHT in table else np.ones(len(table))

    def identified_table(
        self,
        columns: Iterable[Request],
        gev: bool,
        group: str | None,
        members: "Members | None" = None,
        keep_failed: bool = False,
    ) -> pd.DataFrame:
        """The table of `identified`, which still holds any weights, and any varied columns."""
        files: list[list[IdentityValues]] = []

        def pieces(compares: bool) -> Iterator[Piece]:
            def identifier(resolver: Resolver) -> RowIdentifier:
                files.append([])
                found = RowIdentifier.of(resolver, True, group)
                return found if compares else replace(found, compared=())

            files.clear()
            for piece in self.pieces(columns, True, gev, keep_failed, "all", identifier, members):
                files[-1].append(piece.identities)
                yield piece

        try:
            table = self.gathered(pieces(compares=True))
        except FileError:
            # A column that is read only to find copies must not make the others unreadable.
            table = self.gathered(pieces(compares=False))
        return assigned(table, identity_columns(files, is_grouped=group is not None))

    def gathered(self, pieces: Iterable[Piece]) -> pd.DataFrame:
        """The pieces of one pass, joined into one table."""
        parts: dict[str, list[Values]] = {}
        for piece in pieces:
            for name, values in piece.values.items():
                parts.setdefault(name, []).append(values)
        # Joined a column at a time, so that the table is never held twice.
        joined = {}
        for name in list(parts):
            joined[name] = concatenated(parts.pop(name))
            # Arrow would keep the chunks' memory for later reads.
            pa.default_memory_pool().release_unused()
        rows = pd.RangeIndex(max(map(len, joined.values()), default=self.tally.cut_flow[-1].events))
        return self.with_roles(as_table(joined, piece.units, rows, piece.jets))

    def with_roles(self, table: pd.DataFrame) -> pd.DataFrame:
        """State the roles that a table's names alone would not show, such as a list's counter."""
        roles = self.schema.stated.items()
        if stated := {name: role for name, role in roles if name in table and name != "weight"}:
            table.attrs["roles"] = stated
        return table

    def pieces(
        self,
        columns: Iterable[Request] | None,
        weighted: bool = False,
        gev: bool = False,
        keep_failed: bool = False,
        guard: Guard = "all",
        identifier: Callable[[Resolver], RowIdentifier] | None = None,
        members: "Members | None" = None,
    ) -> Iterator[Piece]:
        """Every file's chunks, with their units and how the file's jets were clustered."""
        requests = self.expand(columns)
        self.tally = tally = Tally()
        weighted = weighted or members is not None
        for resolver in self.resolvers():
            wanted = {name: resolver.resolve(request) for name, request in requests.items()}
            if weighted:
                resolver.require_clear_weight()
            if weighted and (resolver.weight is None) != (self.first.weight is None):
                raise ParameterError(
                    f"only one of {self.paths[0]} and {resolver.source.path} has event weights; "
                    "read them apart, or pass ",
                    Argument("weight", "1"),
                )
            # With a weight of 1, a stored column of that name is ordinary data.
            is_data = "weight" in resolver.stored and self.weighting == "none"
            if members is not None:
                wanted[WEIGHT] = resolver.weight or constant("1", 1.0, None)
            elif weighted and resolver.weight is not None and (identifier or not is_data):
                wanted[WEIGHT if identifier else "weight"] = resolver.weight
            if resolver is self.first:
                model = {
                    name: converted(it, in_gev(it.unit)) if gev else it
                    for name, it in wanted.items()
                }
                units = {name: it.unit for name, it in model.items()}
                for name in units.keys() & {"weight", WEIGHT}:
                    units[name] = unit_in_table(resolver, wanted[name], units[name])
            wanted = {
                name: self.like_first(resolver, it, model[name]) for name, it in wanted.items()
            }
            own = identifier(resolver) if identifier else None
            yield from scan(
                resolver,
                wanted,
                units,
                tally,
                keep_failed=keep_failed,
                guard=guard,
                identifier=own,
                members=None if members is None else members.of(resolver, wanted),
            )
        if not tally.cut_flow or tally.cut_flow[0].events == 0:
            raise ValueError(f"there are no events in {listing(map(str, self.paths), 3)}")

    def like_first(self, resolver: Resolver, column: Column, first: Column) -> Column:
        """A later file's column in the first file's unit, or an error if they differ in kind."""
        unit = first.unit
        if (column.jagged, column.kind == "text") != (first.jagged, first.kind == "text"):
            raise ValueError(
                f"{column.name!r} holds {'lists' if column.jagged != first.jagged else 'text'} "
                f"in only one of {self.paths[0]} and {resolver.source.path}"
            )
        known = unit if column.unit is None else column.unit
        if (column.unit is None) != (unit is None) and known not in ("", "rad"):
            bare, path = (first, self.paths[0]) if unit is None else (column, resolver.source.path)
            raise ParameterError(
                f"{column.name!r} is in {known} in only one of {self.paths[0]} and "
                f"{resolver.source.path}; give {listing(lacking_unit(bare), 5)} of {path} a unit "
                "with ",
                Argument("units"),
            )
        return converted(column, unit)
