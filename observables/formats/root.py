"""ROOT TTrees and RNTuples."""

from bisect import bisect_left
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import awkward as ak
import numpy as np
import uproot
from uproot import interpretation

from dcsr.tables.lists import Lists, Values
from dcsr.tables.stored import formats
from dcsr.tables.wording import Argument
from observables.base.names import listing
from observables.expressions.columns import Column, Kind
from observables.formats.checksums import verify_rntuple
from observables.formats.generation import (
    GENERATION_KEY,
    SUM_OF_WEIGHTS,
    TREE_NAME,
    Generation,
    all_stated,
    in_femtobarns,
)
from observables.formats.source import Chunk, FileError, Source, chunk_events

# A tree written here keeps its units and its jet algorithm in a string beside it.
UNITS_KEY = "dcsr_units"
TREE_CLASSES = ("TTree", "TNtuple", "TNtupleD", "ROOT::RNTuple")
# Bookkeeping that comes with NanoAOD, and is no candidate for the events.
METADATA_TREES = ("Runs", "LuminosityBlocks", "MetaData", "ParameterSets")
KINDS: dict[str, Kind] = {"f": "real", "i": "integer", "u": "integer", "b": "condition"}
# An RNTuple does not say how long its lists are before they are read.
ASSUMED_LIST_LENGTH = 10

# The members of TLorentzVector and of ROOT::Math's vectors.
FOUR_VECTOR = {"fP.fX": "px", "fP.fY": "py", "fP.fZ": "pz", "fE": "e"}
MEMBERS = {
    **FOUR_VECTOR,
    **{f"fCoordinates.f{axis}": f"p{axis.lower()}" for axis in "XYZ"},
    **{f"fCoordinates.f{part}": part.lower() for part in ("Pt", "Eta", "Phi", "M", "E")},
    "fCoordinates.fT": "e",
}

Shape = tuple[Kind, bool] | None


class Leaf(NamedTuple):
    """A column's values are those of `branch`, or of the fields `route` within its records."""

    name: str
    branch: Any
    shape: Shape
    route: tuple[str, ...] = ()


class RootSource(Source):
    def __init__(self, path: Path, tree: str | None) -> None:
        super().__init__(path)
        # Caches would grow with the file.
        file = uproot.open(path, object_cache=None, array_cache=None)
        if path.stat().st_size < file.file.fEND:
            raise FileError(
                f"{path} is truncated: it has {path.stat().st_size:,} of {file.file.fEND:,} bytes"
            )
        name = choose_tree(path, file, tree)
        self.tree = file[name]
        self.is_ttree = isinstance(self.tree, uproot.TTree)
        if not self.is_ttree:
            verify_rntuple(path, self.tree)
        self.format = f"ROOT {'TTree' if self.is_ttree else 'RNTuple'} {name!r}"
        self.leaves: dict[str, Leaf] = {}
        attributes = formats.UNITS.parse(str(file[UNITS_KEY])) if UNITS_KEY in file else {}
        units, self.jets = attributes.get("units", {}), attributes.get("jets")
        columns = []
        for leaf in ttree_leaves(self.tree) if self.is_ttree else fields(self.tree):
            if leaf.shape is None:
                self.unreadable.append(leaf.name)
            elif self.leaves.setdefault(leaf.name, leaf) is leaf:
                unit = self.checked(leaf.name, units[leaf.name]) if leaf.name in units else None
                columns.append(Column(leaf.name, unit, *leaf.shape))
        self.describe(columns)
        if self.is_ttree:
            lists = (self.leaves[it.name].branch for it in columns if it.jagged)
            counters = {it.count_branch.name for it in lists if it.count_branch is not None}
            flat = (it.name for it in columns if it.kind == "integer" and not it.jagged)
            self.roles = dict.fromkeys(counters.intersection(flat), "counter")
        if GENERATION_KEY in file and name == TREE_NAME:
            self.restore(Generation.from_json(str(file[GENERATION_KEY]), self.count()))
        elif "Runs" in file and "genWeight" in self.columns:
            self.restore(nanoaod_generation(file["Runs"]))
        elif {"Event.Weight", "Event.CrossSection"} <= self.columns.keys() and self.count():
            self.restore(self.delphes_generation())

    def delphes_generation(self) -> Generation:
        """Delphes copies the generator's estimate so far into each event, in pb."""

        def last(name: str) -> float:
            if name not in self.leaves:
                return 0.0
            values = self.leaves[name].branch.array(entry_start=self.count() - 1)
            return float(ak.sum(values))

        value = last("Event.CrossSection")
        stated = in_femtobarns(value, last("Event.CrossSectionError"), self.count())
        # Exactly 1 pb is a default, and no estimate.
        return Generation("Event.Weight", all_stated([None if value == 1 else stated]))

    def count(self) -> int:
        return int(self.tree.num_entries)

    def chunks(self, names: list[str]) -> Iterator[Chunk]:
        size = chunk_events(sum(map(self.values_an_event, names)))
        for values in zip(*(self.slices(name, size) for name in names), strict=True):
            yield dict(zip(names, values, strict=True))

    def values_an_event(self, name: str) -> float:
        if not self.columns[name].jagged:
            return 1
        if self.is_ttree:
            return float(self.leaves[name].branch.uncompressed_bytes / 4 / max(self.count(), 1))
        return ASSUMED_LIST_LENGTH

    def slices(self, name: str, size: int) -> Iterator[Values]:
        """A column, `size` events at a time. A basket that spans many is unpacked only once."""
        column, (_, branch, _, route) = self.columns[name], self.leaves[name]
        library = "ak" if column.jagged or route or not self.is_ttree else "np"
        if self.is_ttree:
            ends = branch.entry_offsets
        else:
            ends = [it.num_first_entry + it.num_entries for it in self.tree.cluster_summaries]
        first = end = 0
        for start in range(0, self.count(), size):
            stop = min(start + size, self.count())
            if stop > end:
                first, end = start, ends[bisect_left(ends, stop)]
                held = branch.array(entry_start=first, entry_stop=end, library=library)
                held = held[route] if route else held
            array = held[start - first : stop - first]
            if column.jagged:
                yield Lists(ak.to_numpy(ak.num(array)), numbers(ak.flatten(array)))
            else:
                yield np.array(array.tolist(), object) if column.kind == "text" else numbers(array)


def nanoaod_generation(runs: Any) -> Generation:
    """The tree `Runs` counts the generated events, which a skim leaves as they were."""

    def total(name: str) -> float | None:
        # Some versions end these names with an underscore.
        found = [key for key in (name, f"{name}_") if key in runs.keys()]  # noqa: SIM118
        return float(np.sum(numbers(runs[found[0]].array()), dtype=float)) if found else None

    if (weights := total(SUM_OF_WEIGHTS)) is None:
        return Generation()
    events = total("genEventCount")
    return Generation("genWeight", (), True, None if events is None else int(events), weights)


def numbers(array: Any) -> np.ndarray:
    values = array if isinstance(array, np.ndarray) else ak.to_numpy(array)
    return np.ma.filled(values.astype(float), np.nan) if np.ma.isMaskedArray(values) else values


def choose_tree(path: Path, file: Any, wanted: str | None) -> str:
    classes = file.classnames(cycle=False)
    trees = [name for name, kind in classes.items() if kind in TREE_CLASSES]
    if not trees:
        raise FileError(f"{path} has no TTree or RNTuple; it has {listing(classes) or 'nothing'}")
    if wanted is not None:
        if wanted not in trees:
            raise FileError(f"no tree {wanted!r} in {path}; it has {listing(trees)}")
        return wanted
    candidates = [name for name in trees if name not in METADATA_TREES] or trees
    if len(candidates) > 1:
        raise FileError(
            f"{path} has several trees; choose one with {Argument('tree')}: {listing(trees)}"
        )
    return str(candidates[0])


def ttree_leaves(tree: Any) -> Iterator[Leaf]:
    """Each branch by a name that starts with that of its top branch, as `Jet.PT` or `mu1.pt`."""
    for top in tree.branches:
        owner = top.name.rstrip(".")
        for branch in [top, *top.itervalues(recursive=True)]:
            name = branch.name
            # ROOT's own bookkeeping, which uproot cannot always read.
            if branch.branches or name.rpartition(".")[2] in ("fBits", "fUniqueID"):
                continue
            if branch is not top:
                member = name.removeprefix(f"{owner}.")
                is_vector = "LorentzVector" in top.typename
                name = f"{owner}.{MEMBERS.get(member, member) if is_vector else member}"
            yield from branch_leaves(name, branch)


def branch_leaves(name: str, branch: Any) -> Iterator[Leaf]:
    """The branch itself, or the members of its leaf list or of its unsplit four-vectors."""
    layout = branch.interpretation
    if branch.typename in ("TLorentzVector", "std::vector<TLorentzVector>"):
        shape: Shape = "real", branch.typename != "TLorentzVector"
        for member, part in FOUR_VECTOR.items():
            yield Leaf(f"{name}.{part}", branch, shape, tuple(member.split(".")))
    elif isinstance(layout, interpretation.numerical.Numerical) and layout.to_dtype.names:
        for member in layout.to_dtype.names:
            yield Leaf(f"{name}.{member}", branch, dtype_shape(layout.to_dtype[member]), (member,))
    else:
        yield Leaf(name, branch, branch_shape(layout))


def branch_shape(layout: Any) -> Shape:
    if isinstance(layout, interpretation.strings.AsStrings):
        return "text", False
    jagged = isinstance(layout, interpretation.jagged.AsJagged)
    content = layout.content if jagged else layout
    if not isinstance(content, interpretation.numerical.Numerical):
        return None
    return dtype_shape(content.to_dtype, jagged)


def dtype_shape(dtype: np.dtype, jagged: bool = False) -> Shape:
    # A fixed-size array is a list like any other.
    depth = jagged + len(dtype.shape)
    return (KINDS[dtype.base.kind], depth == 1) if dtype.base.kind in KINDS and depth < 2 else None


def fields(ntuple: Any) -> Iterator[Leaf]:
    """The fields of an RNTuple, less the untyped collections that projected fields stand for."""
    form = ntuple.to_akform()[0]
    for name in form.fields:
        if not name.startswith("_collection"):
            yield from field_leaves(ntuple, name, form.content(name).type, 0)


def field_leaves(ntuple: Any, name: str, kind: Any, depth: int) -> Iterator[Leaf]:
    if kind.parameter("__array__") == "string":
        yield Leaf(name, ntuple[name], None if depth else ("text", False))
    elif isinstance(kind, ak.types.RecordType) and not kind.is_tuple:
        for field, content in zip(kind.fields, kind.contents, strict=True):
            yield from field_leaves(ntuple, f"{name}.{field}", content, depth)
    elif isinstance(kind, ak.types.ListType | ak.types.RegularType | ak.types.OptionType):
        deeper = depth + (not isinstance(kind, ak.types.OptionType))
        yield from field_leaves(ntuple, name, kind.content, deeper)
    elif isinstance(kind, ak.types.NumpyType) and depth < 2:
        yield Leaf(name, ntuple[name], (KINDS[np.dtype(kind.primitive).kind], depth == 1))
    else:
        yield Leaf(name, None, None)
