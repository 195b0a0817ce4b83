"""A record of the events that something was trained on, by which they are known again.

An event is known by its source and its entry or event number. A file has no name that survives
being copied, converted or varied, so a source is known by a test on its rows together: if a table
comes from it, its rows are much nearer to the recorded rows of the same entry than to others.
That holds for a shifted copy, and not for independent events, however coarse their values are.
"""

import io
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dcsr.tables.arrays import Indices
from dcsr.tables.categories import holds_text, text_marks
from dcsr.tables.columns import values_of
from dcsr.tables.fingerprints import EqualRows, fingerprints, looked_up
from dcsr.tables.identity import Hashes, Identity, events_of, original_rows
from dcsr.tables.lists import totals
from dcsr.tables.stored import formats

_IDENTITY_TYPES = {"source": np.int32, "entry": np.int64, "number": np.uint64}
Values = Mapping[str, NDArray[np.float32]]

_TESTED_ROWS, _ROWS_TO_ALIGN = 256, 30
# Independent events reach this likelihood ratio in one of as many tables if they are very few,
# and practically never if there are dozens.
_LEAST_RATIO = 1000
# The offset between two numberings is found from this many inputs and rows of the shorter one,
# if the entries are no sparser than one in this many.
_CORRELATED_INPUTS, _CORRELATED_ROWS, _SPARSEST = 3, 2000, 100
_FEW_SOURCES = 10


class Split(NamedTuple):
    """How a search held out its test events: those whose place for the seed is below `fraction`."""

    fraction: float
    seed: int


class _Index(NamedTuple):
    """One source's distinct entries or event numbers in order, with the first row of each."""

    keys: Indices
    rows: Indices

    def shifted(self, offset: int) -> "_Index":
        return _Index(self.keys + offset, self.rows)


@dataclass(frozen=True, eq=False)
class TrainingEvents:
    """The identity of some events, and the values of their inputs in those inputs' `units`.

    `prints` are hashes of all the inputs, if `values` has only some of them. A record of format
    version 1 has no `identity`, so only unchanged copies of its events are known. The `split` is
    given if the events are the training side of one.
    """

    units: Mapping[str, str | None]
    values: Values
    identity: Identity | None
    prints: Hashes | None = None
    split: Split | None = None

    @classmethod
    def of(
        cls,
        table: pd.DataFrame,
        units: Mapping[str, str | None],
        rows: Any = slice(None),
        identity: Identity | None = None,
    ) -> "TrainingEvents":
        """The record of some rows of a table, for the inputs named in `units`."""
        values = {name: _single(table, name, unit)[rows] for name, unit in units.items()}
        return cls(dict(units), values, (identity or Identity.of(table))[rows])

    def of_inputs(self, units: Mapping[str, str | None]) -> "TrainingEvents | None":
        """The record for a formula of some of the inputs, or None if it has others."""
        if not units.keys() <= self.values.keys():
            return None
        values = {name: self.values[name] for name in units}
        return TrainingEvents(units, values, self.identity, split=self.split)

    def compact(self, columns: int) -> "TrainingEvents":
        """A smaller record, with the values of only the `columns` inputs that vary most finely."""
        kept = {name: self.values[name] for name in self._finest[:columns]}
        return replace(self, values=kept, prints=self._prints)

    @cached_property
    def _finest(self) -> list[str]:
        fineness = {name: len(pd.unique(it[:10_000])) for name, it in self.values.items()}
        return sorted(fineness, key=fineness.__getitem__, reverse=True)

    def joined(self, other: "TrainingEvents") -> "TrainingEvents":
        """This record followed by another, whose events count as coming from other sources."""
        assert self.identity is not None and other.identity is not None
        values = {name: np.append(it, other.values[name]) for name, it in self.values.items()}
        return TrainingEvents(self.units, values, Identity.joined([self.identity, other.identity]))

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the record without its cached indexes, which are rebuilt when they are needed."""
        return TrainingEvents, (self.units, self.values, self.identity, self.prints, self.split)

    def __getitem__(self, rows: Any) -> "TrainingEvents":
        values = {name: it[rows] for name, it in self.values.items()}
        identity = None if self.identity is None else self.identity[rows]
        return TrainingEvents(self.units, values, identity, self._prints[rows])

    def find(self, table: pd.DataFrame) -> Indices:
        """For each row of a table, its row in this record, or −1."""
        return self._find(table, strict=False)[0]

    def seen(self, table: pd.DataFrame) -> NDArray[np.bool_]:
        """Which rows of a table are recorded events. Raises if some are, but not known which."""
        found, unidentified = self._find(table, strict=True)
        seen = found >= 0
        if unidentified.any() and not unidentified.all():
            # Flagged as often as the others, so that leaving flagged rows out changes no shape.
            so_far = np.floor(np.arange(unidentified.sum() + 1) * seen[~unidentified].mean())
            seen[unidentified] = np.diff(so_far) > 0
        return seen

    def training_side(self, table: pd.DataFrame) -> NDArray[np.bool_]:
        """The recorded rows, and the rows of their sources that only a cut kept from training.

        If only the recorded rows were left out, the events beyond the search's cuts would all
        remain while those within them were thinned, and every distribution would be distorted.
        """
        seen = self.seen(table)
        if self.split is None or not seen.any():
            return seen
        identity = Identity.of(table)
        is_test = identity.place(self.split.seed)[events_of(table)] < self.split.fraction
        # The split says nothing about a copy whose events have been numbered anew.
        sources = np.setdiff1d(identity.source[seen], identity.source[seen & is_test])
        return seen | (np.isin(identity.source, sources) & ~is_test)

    def _find(self, table: pd.DataFrame, strict: bool) -> tuple[Indices, NDArray[np.bool_]]:
        """Each row's place in the record or −1, and a mask of rows that cannot be identified."""
        none = np.zeros(len(table), bool)
        if not (self.units and len(table) and len(self._prints)):
            return np.full(len(table), -1), none
        values = {name: _single(table, name, unit) for name, unit in self.units.items()}
        found, prints = self._by_identity(Identity.of(table), values), fingerprints(values.values())
        is_open = (found < 0) | (self._prints[found] != prints)
        if not is_open.any():
            return found, none
        # A copy that was shuffled or thinned out without its index has only its values left.
        equal, is_known = self._equal_rows, (found >= 0).any()
        if (equal.is_coarse and is_known) or not equal.has_copies(prints[is_open]):
            return found, none
        if equal.is_coarse and strict:
            raise ValueError(
                f"some of these events were trained on, but the values of {', '.join(self.units)} "
                "are too coarse to tell which; keep the events' numbers or their order, or give "
                "independent events"
            )
        by_values = equal.rows(prints)
        return np.where(is_open & (by_values >= 0), by_values, found), (
            equal.is_special(prints) & (found < 0)
        )

    def _by_identity(self, identity: Identity, values: Values) -> Indices:
        found, distance = np.full(len(identity.entry), -1), np.full(len(identity.entry), np.inf)
        if self.identity is None:
            return found
        sources = list(_sources(identity))
        # A joined table is one source, so two long lists of files need no search for an offset.
        may_be_joined = min(len(sources), len(self._numberings)) <= _FEW_SOURCES
        for rows, ours in sources:
            for numberings in self._numberings:
                pairing = self._pairing(values, ours, numberings)
                if pairing is None and may_be_joined:
                    pairing = self._offset_pairing(values, ours, numberings)
                if pairing is None:
                    continue
                kind, theirs = pairing
                recorded = looked_up(*theirs, _keys(identity, kind)[rows])
                paired, recorded = rows[recorded >= 0], recorded[recorded >= 0]
                # Files that each count from 0 may all claim a row of a table that joins them.
                apart = self._distances(values, paired, recorded)
                nearer = apart < distance[paired]
                found[paired[nearer]], distance[paired[nearer]] = recorded[nearer], apart[nearer]
        return found

    @cached_property
    def _numberings(self) -> list[dict[str, list[_Index]]]:
        """For each recorded source, every numbering that a table of its events may have."""
        assert self.identity is not None
        sources, start = [], 0
        for _, indexes in _sources(self.identity):
            entries = indexes["entry"]
            # It may have been cut out of a joined table, or be joined to the earlier sources.
            first = int(entries.keys[0])
            shifts = sorted({-first, start - first, start} - {0})
            start += int(entries.keys[-1]) + 1 - first * (first >= start > 0)
            numberings = {kind: [index] for kind, index in indexes.items()}
            sources.append(numberings | {"entry": [entries, *map(entries.shifted, shifts)]})
        return sources

    def _pairing(
        self, values: Values, ours: dict[str, _Index], numberings: dict[str, list[_Index]]
    ) -> tuple[str, _Index] | None:
        """The numbering under which rows are those of a recorded source, if there is one."""
        for kind in (kind for kind in ours if kind in numberings):
            evidence = [self._log_ratio(values, ours[kind], it) for it in numberings[kind]]
            if max(evidence) > np.log(_LEAST_RATIO):
                return kind, numberings[kind][int(np.argmax(evidence))]
        return None

    def _offset_pairing(
        self, values: Values, ours: dict[str, _Index], numberings: dict[str, list[_Index]]
    ) -> tuple[str, _Index] | None:
        """As `_pairing`, if one source lies anywhere within the other, as after `ignore_index`."""
        theirs = numberings["entry"][0]
        if "number" in ours and "number" in numberings:
            return None
        if best := self._best_offset(values, ours["entry"], theirs):
            offset, tried = best
            shifted = theirs.shifted(offset)
            # The best of many offsets needs as many times the evidence.
            if self._log_ratio(values, ours["entry"], shifted) > np.log(_LEAST_RATIO * tried):
                return "entry", shifted
        return None

    def _best_offset(self, values: Values, ours: _Index, theirs: _Index) -> tuple[int, int] | None:
        """The offset of their entries at which the inputs correlate best, and the number tried."""
        spans = [int(it.keys[-1] - it.keys[0]) + 1 for it in (ours, theirs)]
        sizes = [len(it.keys) for it in (ours, theirs)]
        is_sparse = any(span > _SPARSEST * size for span, size in zip(spans, sizes, strict=True))
        if is_sparse or min(sizes) < _ROWS_TO_ALIGN or max(spans) < 1.05 * min(spans):
            return None
        from scipy.signal import oaconvolve  # It is slow to import.

        if spans[0] < spans[1]:
            ours = _Index(*(it[:_CORRELATED_ROWS] for it in ours))
        else:
            theirs = _Index(*(it[:_CORRELATED_ROWS] for it in theirs))
        correlation = sum(
            oaconvolve(_by_entry(values[name], ours), _by_entry(self.values[name], theirs)[::-1])
            for name in self._finest[:_CORRELATED_INPUTS]
        )
        return int(np.argmax(correlation) + ours.keys[0] - theirs.keys[-1]), np.size(correlation)

    def _log_ratio(self, values: Values, ours: _Index, theirs: _Index) -> float:
        """The log likelihood ratio for rows with equal keys being the same events.

        It counts how often a row is nearer to the recorded row of its key than to that row's
        neighbours.
        """
        keys = min(ours.keys, theirs.keys, key=len)
        keys = keys[:: max(1, len(keys) // (8 * _TESTED_ROWS))]
        rows, places = looked_up(*ours, keys), np.searchsorted(theirs.keys[:-1], keys)
        tested = np.flatnonzero((rows >= 0) & (theirs.keys[places] == keys))
        if not len(tested):
            return 0.0
        tested = tested[:: -(-len(tested) // _TESTED_ROWS)]
        rows, places = rows[tested], places[tested]
        # A few rows need more rivals each to give the same evidence. The rivals are neighbours,
        # so that two files that are merely sorted alike do not pass.
        rivals = min(max(4, 4096 // len(tested) ** 2), len(theirs.keys))
        starts = np.minimum(places - places % rivals, len(theirs.keys) - rivals)
        block = theirs.rows[starts[:, None] + np.arange(rivals)]
        ours_tested = {name: values[name][rows] for name in self.values}
        if len(tested) >= _ROWS_TO_ALIGN:
            partners = theirs.rows[places]
            ours_tested = {
                n: _aligned(it, self.values[n][partners]) for n, it in ours_tested.items()
            }
        apart = self._distances(ours_tested, np.arange(len(tested))[:, None], block)
        is_nearest = apart == apart.min(axis=1, keepdims=True)
        is_hit = is_nearest[np.arange(len(tested)), places - starts]
        # Against chance stands the hypothesis that at least half of the partners are the nearest.
        ratios = (1 + is_hit / is_nearest.mean(axis=1)) / 2
        return float(np.log(ratios).sum())

    def _distances(self, values: Values, rows: Indices, recorded: Indices) -> np.ndarray:
        """The distances between rows and recorded rows, in units of each input's spread.

        Each input's part is capped, so that one input that has changed a lot cannot decide the
        result.
        """
        total = np.zeros(np.broadcast_shapes(rows.shape, recorded.shape))
        for name, spread in self._spreads.items():
            ours, theirs = values[name][rows], self.values[name][recorded]
            with np.errstate(all="ignore"):
                apart = np.fmin(abs(ours.astype(float) - theirs) / spread, 2)
            total += np.where((ours == theirs) | (np.isnan(ours) & np.isnan(theirs)), 0, apart)
        return total

    @cached_property
    def _spreads(self) -> dict[str, float]:
        step = max(1, len(self._prints) // 2000)
        return {name: _centre_and_spread(it[::step])[1] for name, it in self.values.items()}

    @cached_property
    def _prints(self) -> Hashes:
        return fingerprints(self.values.values()) if self.prints is None else self.prints

    @cached_property
    def _equal_rows(self) -> EqualRows:
        rows = np.arange(len(self._prints))
        originals = original_rows(list(self.values.values())) if self.values else rows
        return EqualRows(self._prints, rows[originals == rows])

    def arrays(self) -> dict[str, np.ndarray]:
        """The record as plain arrays, which `from_arrays` reads."""
        identity = {} if self.identity is None else vars(self.identity)
        identity = {name: _narrowed(it) for name, it in identity.items()}
        return {
            "version": np.array(formats.TRAINING_EVENTS.version),
            "names": np.array(list(self.values), dtype=str),
            "marks": np.array(list(self.values.values()), np.float32).view(np.uint32),
            **identity,
            **({} if self.prints is None else {"prints": self.prints}),
            # The split is stored as text, so that a large seed keeps all its digits.
            **({} if self.split is None else {"split": np.array(list(map(str, self.split)))}),
        }

    @classmethod
    def from_arrays(
        cls, arrays: Mapping[str, Any], units: Mapping[str, str | None] | None = None
    ) -> "TrainingEvents":
        """`units` are those of the inputs, which the formula or selection itself stores."""
        # Arrays do not name their format, since only dcsr's own files hold them.
        header = {"format": formats.TRAINING_EVENTS.name, "version": int(arrays["version"])}
        arrays = formats.TRAINING_EVENTS.upgraded({**arrays, **header})
        values = dict(zip(arrays["names"].tolist(), arrays["marks"].view(np.float32), strict=True))
        identity = None
        if "entry" in arrays:
            identity = Identity(*(arrays[name].astype(it) for name, it in _IDENTITY_TYPES.items()))
        stored = arrays.get("split")
        split = None if stored is None else Split(float(stored[0]), int(stored[1]))
        return cls(units or dict.fromkeys(values), values, identity, arrays.get("prints"), split)

    def to_bytes(self) -> bytes:
        content = io.BytesIO()
        np.savez(content, allow_pickle=False, **self.arrays())
        return content.getvalue()

    @classmethod
    def load(cls, path: Path) -> "TrainingEvents":
        with (
            formats.TRAINING_EVENTS.reading(path),
            path.open("rb") as file,
            np.load(file) as arrays,
        ):
            return cls.from_arrays(arrays)


def _single(table: pd.DataFrame, name: str, unit: str | None) -> NDArray[np.float32]:
    """A column in single precision, in which its values survive a change of unit or file type.

    A list is recorded by its sum, so that a record stays small.
    """
    if name in table and holds_text(table[name]):
        return text_marks(table[name]).astype(np.float32)
    with np.errstate(over="ignore"):
        return totals(values_of(table, name, unit)).astype(np.float32)


def _narrowed(values: np.ndarray) -> np.ndarray:
    """Whole numbers in the smallest type that holds them."""
    if values.min(initial=0) < 0:
        return values
    return values.astype(np.min_scalar_type(values.max(initial=0)), copy=False)


def _centre_and_spread(values: np.ndarray) -> tuple[float, float]:
    finite = values[np.isfinite(values)].astype(float)
    if not len(finite):
        return 0.0, 1.0
    centre = float(np.median(finite))
    return centre, float(np.mean(abs(finite - centre))) or 1.0


def _aligned(values: np.ndarray, model: np.ndarray) -> np.ndarray:
    """The values with the centre and spread of `model`, which undoes a shift or rescaling."""
    (centre, spread), (wanted_centre, wanted_spread) = map(_centre_and_spread, (values, model))
    return (values.astype(float) - centre) * (wanted_spread / spread) + wanted_centre


def _by_entry(values: np.ndarray, index: _Index) -> NDArray[np.float32]:
    """Whether each entry's value rose or fell, which a shift keeps; 0 for an absent entry."""
    series = np.zeros(index.keys[-1] - index.keys[0] + 1, np.float32)
    with np.errstate(all="ignore"):
        series[index.keys[1:] - index.keys[0]] = np.nan_to_num(np.sign(np.diff(values[index.rows])))
    return series


def _keys(identity: Identity, kind: str) -> Indices:
    return identity.number.view(np.int64) if kind == "number" else identity.entry


def _sources(identity: Identity) -> Iterator[tuple[Indices, dict[str, _Index]]]:
    """Each source's rows, indexed by their event numbers if they have any, and by their entries."""
    order = np.argsort(identity.source, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(identity.source[order])) + 1):
        indexes = {}
        for kind, usable in (("number", rows[identity.number[rows] > 0]), ("entry", rows)):
            if len(usable):
                keys, first = np.unique(_keys(identity, kind)[usable], return_index=True)
                indexes[kind] = _Index(keys, usable[first])
        yield rows, indexes
