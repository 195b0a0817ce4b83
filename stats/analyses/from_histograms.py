"""From named histograms, laid out as for CMS's Combine, to the channels of a search."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import hist
import numpy as np

from dcsr.tables.wording import Argument, ParameterError
from stats.analyses.channels import Channels, Mass
from stats.base.estimates import Floats
from stats.templates.histograms import (
    MAX_CELLS,
    Binning,
    filled_binning,
    finite_array,
    require_same_binning,
)
from stats.templates.model import Plane
from stats.templates.regions import Region
from stats.templates.variations import Template

# The rest of a variation's name. A plain "up" would cut a name such as "pileup" in two.
_VARIATION = re.compile(r"_+(?P<source>.+?)(?:_*(?P<side>Up|Down)|_+(?P<lower>up|down|UP|DOWN))")
_LISTED = 12


def channels_from_histograms(
    histograms: Mapping[str, hist.Hist],
    signal: str | Mapping[float, str],
    backgrounds: Sequence[str] = (),
    data: str | None = None,
    *,
    test_masses: Sequence[float] = (),
) -> Channels:
    """Read the templates and their variations from histograms of any dimension.

    The outer bins take the underflow and the overflow. A bin without positive background is merged
    with its nearest neighbour. The result's `notes` say what was done, and what was not used.

    Parameters
    ----------
    histograms
        Each by its path, such as `"mumu/ttbar"`. Every directory that holds one of the named
        processes is a channel, and a control region if it has no signal. A variation of `ttbar` is
        called `ttbar_jesUp` and `ttbar_jesDown`, or `ttbar_jes_up` and `ttbar_jes_down`.
    signal
        The name of the signal's histograms, or their name at each mass.
    backgrounds, data
        The names of the backgrounds' histograms, and of the observed events'.
    test_masses
        Masses to interpolate the signal to; by default the simulated ones, as they are.
    """
    signals: dict[Mass, str] = {None: signal} if isinstance(signal, str) else {**signal}  # type: ignore[dict-item]
    backgrounds = [backgrounds] if isinstance(backgrounds, str) else list(backgrounds)
    names = [*signals.values(), *backgrounds, *filter(None, [data])]
    directories: dict[str, dict[str, hist.Hist]] = {}
    for path, histogram in histograms.items():
        parent, _, name = path.rpartition("/")
        directories.setdefault(parent, {})[name] = histogram
    present = [name for own in directories.values() for name in own]
    for name in names:
        if names.count(name) > 1:
            raise ValueError(f"the histogram {name!r} is named twice, so it would count twice")
        if name not in present:
            nominal = [it for it in present if not re.search(f"{_VARIATION.pattern}$", it)]
            raise ValueError(f"there is no histogram {name!r} among {_listed(nominal)}")
    regions: dict[Mass, list[Region]] = {mass: [] for mass in signals}
    notes, used, labels = [], set(), set()
    for path, own in directories.items():
        if own.keys().isdisjoint(names):
            continue
        try:
            directory = _Directory(path or "channel", own, names)
            for mass, region in directory.regions(signals, backgrounds, data).items():
                regions[mass].append(region)
        except ValueError as error:
            raise ValueError(f"{path}: {error}" if path else error) from None
        notes += directory.notes
        used |= {f"{path}/{name}".removeprefix("/") for name in directory.used}
        labels.add(", ".join(filter(None, (axis.label.strip() for axis in directory.first.axes))))
    if unused := [path for path in histograms if path not in used]:
        notes.append(f"These histograms are not used: {_listed(unused)}.")
    label = labels.pop() if len(labels) == 1 else ""
    channels = replace(Channels.of(regions), label=label, notes=notes)
    return channels.interpolated(test_masses) if len(test_masses) else channels


def _listed(names: Sequence[str]) -> str:
    distinct = list(dict.fromkeys(names))
    more = f" and {len(distinct) - _LISTED:,} more" if len(distinct) > _LISTED else ""
    return ", ".join(distinct[:_LISTED]) + more or "none"


class _Directory:
    """The histograms of one channel."""

    def __init__(
        self, name: str, histograms: Mapping[str, hist.Hist], wanted: Sequence[str]
    ) -> None:
        self.name, self.histograms = name, histograms
        self.notes: list[str] = []
        self.sides: dict[str, dict[str, dict[str, str]]] = {it: {} for it in wanted}
        """The name of the histogram for each process, source and side."""
        # Of the processes tt and tt_W, only the second owns tt_W_jesUp.
        owners = sorted({*histograms, *wanted}, key=len, reverse=True)
        self.used = [it for it in wanted if it in histograms]
        self.first = histograms[self.used[0]]
        for key in (key for key in histograms if key not in wanted):
            matches = (
                (it, _VARIATION.fullmatch(key, len(it))) for it in owners if key.startswith(it)
            )
            owner, match = next((pair for pair in matches if pair[1]), ("", None))
            if match and owner in wanted:
                if owner not in histograms:
                    raise ValueError(f"{key!r} has no nominal histogram {owner!r} beside it")
                side = (match["side"] or match["lower"]).lower()
                sides = self.sides[owner].setdefault(match["source"], {})
                if sides.setdefault(side, key) != key:
                    raise ValueError(f"{sides[side]!r} and {key!r} name the same variation")
                self.used.append(key)
        require_same_binning({repr(key): histograms[key] for key in self.used})
        if np.prod(self.first.shape) > MAX_CELLS:
            raise ValueError(f"a histogram may have at most {MAX_CELLS:,} bins")

    def _cells(self, name: str) -> Floats:
        """The sums of the weights and of their squares, with the flows in the outer bins."""
        histogram = self.histograms[name]
        values = histogram.values(flow=True)
        is_weighted = histogram.storage_type is hist.storage.Weight
        sums = [values, histogram.variances(flow=True) if is_weighted else 0 * values]
        cells = finite_array(np.array(sums), f"the bins of {name!r}")
        for place, axis in enumerate(histogram.axes, start=1):
            starts = np.r_[0, np.arange(1, len(axis)) + axis.traits.underflow]
            cells = np.add.reduceat(cells, starts, axis=place)
        return cells

    def regions(
        self, signals: Mapping[Mass, str], backgrounds: Sequence[str], data: str | None
    ) -> dict[Mass, Region]:
        present = [name for name in backgrounds if name in self.histograms]
        is_control = self.histograms.keys().isdisjoint(signals.values())
        for name in [*filter(None, [data]), *(() if is_control else signals.values())]:
            if name not in self.histograms:
                raise ValueError(f"there is no histogram {name!r}")
        if backgrounds and not present:
            raise ParameterError("there is no histogram of any of ", Argument("backgrounds"))
        if data and self.sides[data]:
            raise ValueError(f"the data {data!r} cannot have variations")
        edges = tuple(np.asarray(axis.edges, float) for axis in self.first.axes)
        shape = self.first.shape
        binning = Binning(edges, np.arange(np.prod(shape)).reshape(shape))
        if present:
            binning = filled_binning(edges, np.sum([self._cells(it)[0] for it in present], axis=0))
        self._describe(binning, [it for it in backgrounds if it not in present], is_control, data)
        templates = {name: self._template(name, binning) for name in present}
        observed = self._template(data, binning).yields if data else None
        regions = {
            mass: Region.of(
                None if is_control else self._template(name, binning),
                templates,
                observed,
                name=self.name,
                control=is_control,
                edges=binning.axis.edges if len(edges) == 1 else None,
            )
            for mass, name in signals.items()
        }
        plane = Plane.of(binning, [axis.label.strip() for axis in self.first.axes])
        return {
            mass: replace(it, channel=replace(it.channel, plane=plane))
            for mass, it in regions.items()
        }

    def _template(self, process: str, binning: Binning) -> Template:
        def summed(name: str) -> list[np.ndarray]:
            return [
                np.bincount(binning.bin_of_cell.ravel(), it.ravel()) for it in self._cells(name)
            ]

        nominal, variances = summed(process)
        variations = {}
        for source, names in self.sides[process].items():
            sides = {side: summed(name)[0] for side, name in names.items()}
            # Down alone is mirrored, so that the parameter keeps its sign in other processes.
            sides.setdefault("up", 2 * nominal - sides.get("down", nominal))
            variations[source] = tuple(sides[it] for it in ("up", "down") if it in sides)
        return Template.of(nominal, np.sqrt(variances), variations=variations)

    def _describe(
        self, binning: Binning, absent: Sequence[str], is_control: bool, data: str | None
    ) -> None:
        nominal = {name: it for name, it in self.histograms.items() if name in self.sides}
        flows = {
            name: it.values(flow=True).sum() - it.values().sum()
            for name, it in nominal.items()
            if np.count_nonzero(it.values(flow=True)) > np.count_nonzero(it.values())
        }
        exact = [
            k
            for k, it in nominal.items()
            if it.storage_type is not hist.storage.Weight and k != data
        ]
        cells, sources = binning.bin_of_cell.size, [it for own in self.sides.values() for it in own]
        outside = _listed([f"{events:.4g} events of {name}" for name, events in flows.items()])
        remarks = {
            "it has no signal, so it is a control region": is_control,
            f"it has no {_listed(absent)}": absent,
            f"its variations are {_listed(sources)}": sources,
            f"the outer bins take the underflow and overflow ({outside})": flows,
            f"{cells} bins were merged into {binning.size}, so that each has positive background": (
                binning.size < cells
            ),
            f"no errors are stored for {_listed(exact)}, which count as exact": exact,
        }
        if said := [text for text, holds in remarks.items() if holds]:
            self.notes.append(f"Histograms of {self.name}: {'; '.join(said)}.")
