"""The inputs of the timed rows, each made when a row first asks for it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from uuid import uuid4

import hist
import numpy as np
import pandas as pd
from scipy.stats import norm

import observables
import stats
from dcsr import Formula
from dcsr.tables.lists import Lists
from experiments.benchmarks.base.hww_trials import COLUMNS, resampled_events
from experiments.benchmarks.base.toy_events import overlapping_variables
from experiments.benchmarks.likelihood import interpreted_events
from experiments.benchmarks.observables import POLAR, random_objects
from experiments.benchmarks.reading import write_sample
from observables.base.frames import as_table

MASSES = np.linspace(120, 200, 9)
# Results that are only drawn need no precision.
_FEW_TOYS = 200
_PARTICLES_AN_EVENT = 100

# The opening, one event and the closing of each text format.
_TEXTS = {
    ".lhco": (
        "",
        "0 {0} 0\n1 2 0.5 1 40 0 1 0 0 0 0\n2 4 1 -2 60 8 5 0 2 0 0\n3 6 0 2 30 0 0 0 0 0 0\n",
        "",
    ),
    ".lhe": (
        '<LesHouchesEvents version="1.0">\n'
        "<init>\n2212 2212 7000 7000 0 0 0 0 3 1\n1 0 1 1\n</init>\n",
        "<event>\n4 1 1 91 0.008 0.1\n"
        "2 -1 0 0 501 0 0 0 50 50 0 0 9\n-2 -1 0 0 0 501 0 0 -50 50 0 0 9\n"
        "13 1 1 2 0 0 30 0 40 50 0 0 9\n-13 1 1 2 0 0 -30 0 -40 50 0 0 9\n</event>\n",
        "</LesHouchesEvents>\n",
    ),
    ".hepmc": (
        "HepMC::Version 3.02.05\nHepMC::Asciiv3-START_EVENT_LISTING\n",
        "E {0} 1 4\nU GEV MM\nP 1 0 2 0 0 50 50 0 4\nP 2 0 -2 0 0 -50 50 0 4\nV -1 0 [1,2]\n"
        "P 3 -1 13 30 0 40 50 0 1\nP 4 -1 -13 -30 0 -40 50 0 1\n",
        "HepMC::Asciiv3-END_EVENT_LISTING\n",
    ),
}

_STUDY = """
title = "Timing"
samples.signal.files = "{0.name}"
samples.background.files = "{1.name}"

[stages.ranked]
kind = "ranking"
signal = "signal"
background = "background"
inputs = "v*"
"""


@dataclass
class TimingInputs:
    """`size` counts events, bins or nodes, whichever the input has."""

    size: int
    folder: Path

    def unused(self, suffix: str = "") -> Path:
        return self.folder / f"{uuid4().hex}{suffix}"

    def out(self, suffix: str = "") -> tuple[str, Path]:
        return "--out", self.unused(suffix)

    def saved(self, table: pd.DataFrame, suffix: str = ".parquet") -> Path:
        observables.write(table, path := self.unused(suffix))
        return path

    @cached_property
    def events(self) -> pd.DataFrame:
        """H→WW: 13 momenta, and the Higgs mass."""
        return resampled_events(self.size)

    @cached_property
    def event_file(self) -> Path:
        return self.saved(self.events)

    @property
    def regression(self) -> tuple[pd.DataFrame, pd.Series]:
        return self.events[COLUMNS], self.events["m_h"]

    @property
    def classification(self) -> tuple[pd.DataFrame, pd.Series]:
        return self.events[COLUMNS], self.events["m_h"] > 160

    @cached_property
    def objects(self) -> pd.DataFrame:
        """Two leptons and two b jets, as the menu needs."""
        return random_objects(self.size, ("l1", "l2", "b1", "b2"), POLAR)

    @cached_property
    def particles(self) -> pd.DataFrame:
        counts = np.full(self.size, _PARTICLES_AN_EVENT)
        rng, total = np.random.default_rng(0), counts.sum()
        parts = {
            "pt": rng.exponential(4, total),
            "eta": rng.uniform(-2.5, 2.5, total),
            "phi": rng.uniform(-np.pi, np.pi, total),
            "m": np.full(total, 0.14),
            "pdgid": np.full(total, 211),
        }
        columns = {f"particle_{part}": Lists(counts, values) for part, values in parts.items()}
        return as_table(columns, {"particle_pt": "GeV", "particle_m": "GeV"})

    def file(self, suffix: str) -> Path:
        """A file with a few objects per event."""
        if suffix not in _TEXTS:
            return write_sample(self.unused(suffix), self.size)
        opening, event, closing = _TEXTS[suffix]
        path = self.unused(suffix)
        path.write_text(opening + "".join(map(event.format, range(self.size))) + closing)
        return path

    @cached_property
    def formula(self) -> Formula:
        """A formula of `size` nodes."""
        terms = (f"{n + 2}*sqrt(l1_pt*met + l2_e*l2_pt)" for n in range(self.size // 10))
        return Formula.parse(" + ".join(terms), units=dict.fromkeys(COLUMNS, "GeV"))

    @cached_property
    def formula_file(self) -> Path:
        self.formula.save(path := self.unused(".json"))
        return path

    @cached_property
    def usual(self) -> "TimingInputs":
        """Inputs whose formula has the usual size."""
        return TimingInputs(40, self.folder)

    @cached_property
    def data(self) -> stats.Dataset:
        """Signal and background, weighted, in ten variables."""
        return overlapping_variables(self.size, 10)

    @property
    def labelled(self) -> tuple[Any, ...]:
        return self.data.table, self.data.is_signal, self.data.weights

    @property
    def classes(self) -> tuple[Any, ...]:
        """One variable's signal and background values, then their weights."""
        return self.data.by_class(self.data.table["v0"])

    @cached_property
    def class_files(self) -> list[Path]:
        table = self.data.table.assign(weight=self.data.weights)
        return [self.saved(table[rows]) for rows in (self.data.is_signal, ~self.data.is_signal)]

    @cached_property
    def three_samples(self) -> stats.Dataset:
        signal, others = (self.data.table[self.data.is_signal == kind] for kind in (True, False))
        return stats.Dataset.from_samples(
            signal, others[::2], others[1::2], names=["signal", "usual", "alike"]
        )

    @cached_property
    def trained(self) -> stats.CrossValidation:
        return stats.cross_validate(self.data)

    @cached_property
    def study(self) -> Path:
        path = self.unused(".toml")
        path.write_text(_STUDY.format(*self.class_files))
        return path

    @cached_property
    def mass_values(self) -> tuple[Any, ...]:
        """A mass variable in signal, the true masses, and the variable in background."""
        rng, masses = np.random.default_rng(0), np.resize(MASSES, self.size)
        return masses * rng.normal(1, 0.15, self.size), masses, rng.gamma(6, 20, self.size)

    @cached_property
    def mass_files(self) -> list[Path]:
        signal, masses, background = self.mass_values
        columns = {"m": signal, "m_h": masses}, {"m": background}
        tables = [pd.DataFrame(each).assign(weight=500 / self.size) for each in columns]
        for table in tables:
            table.attrs["units"] = {"m": "GeV", "m_h": "GeV"}
        return [self.saved(table) for table in tables]

    @cached_property
    def event_samples(self) -> stats.EventSamples:
        signal, masses, background = self.mass_values
        weights = np.full(self.size, 500 / self.size)
        return stats.EventSamples.of(
            stats.Process.of({"m": signal}, weights, masses),
            {"background": stats.Process.of({"m": background}, weights)},
        )

    @cached_property
    def interpretations(self) -> tuple[Any, ...]:
        """Five masses per event, for signal and for background."""
        half = self.size // 2
        return tuple(np.split(interpreted_events(np.random.default_rng(0), half, half), 2))

    @cached_property
    def yields(self) -> tuple[Any, ...]:
        """In `size` bins: the signal at each of `MASSES`, the background and the observed."""
        edges = np.linspace(60, 260, self.size + 1)
        signals = 20 * np.diff(norm.cdf(edges, MASSES[:, None], 25))
        background = -200 * np.diff(np.exp(-(edges - 60) / 80))
        return signals, background, np.random.default_rng(0).poisson(background)

    @property
    def counts(self) -> tuple[Any, ...]:
        """The yields of `yields`, for one mass."""
        return self.yields[0][4], *self.yields[1:]

    @property
    def yield_table(self) -> dict[str, Any]:
        return dict(zip(("signal", "background", "observed"), self.counts, strict=True))

    @cached_property
    def mass_yield_table(self) -> pd.DataFrame:
        signals, background, _ = self.yields
        columns = {"mass": MASSES.repeat(self.size), "signal": signals.ravel()}
        return pd.DataFrame(columns).assign(background=np.tile(background, len(MASSES)))

    @cached_property
    def models(self) -> dict[float, stats.TemplateModel]:
        signals, *others = self.yields
        channels = [stats.Channel.of(signal, *others) for signal in signals]
        return {
            mass: stats.TemplateModel([each]) for mass, each in zip(MASSES, channels, strict=True)
        }

    @property
    def model(self) -> stats.TemplateModel:
        return self.models[160]

    @cached_property
    def scan(self) -> stats.Scan:
        return stats.mass_scan(self.models, stats.Toys(_FEW_TOYS, exact=False))

    @cached_property
    def strength_scan(self) -> stats.Scan:
        return stats.strength_scan(self.model, stats.Toys(_FEW_TOYS, exact=False))

    @cached_property
    def histograms(self) -> dict[str, hist.Hist]:
        tilted = self.counts[1] * np.linspace(0.9, 1.1, self.size)
        yields = self.yield_table | {"background_scaleUp": tilted}
        axis = hist.axis.Regular(self.size, 60, 260, flow=False)
        return {name: hist.Hist(axis, data=it.astype(float)) for name, it in yields.items()}

    @cached_property
    def profile_model(self) -> stats.ProfileModel:
        found = stats.channels_from_histograms(
            self.histograms, "signal", ["background"], "observed"
        )
        return found.profile_models([stats.Normalisation(0.1)])[None]

    @cached_property
    def profile_fit(self) -> stats.ProfileFit:
        return stats.ProfileLikelihood(self.profile_model).fit()

    def mass_errors(self) -> stats.MassErrors:
        values, masses, _ = self.mass_values
        scaled = {"scale": 1.01 * values}
        return stats.mass_errors(values, masses, expected_events=1000, variations=scaled)

    @cached_property
    def candidates(self) -> pd.DataFrame:
        return stats.candidate_table(self.model)

    @cached_property
    def resolution(self) -> stats.ResolutionStudy:
        return stats.binned_mass_resolution(self.yields[0], MASSES, self.yields[1], toys=_FEW_TOYS)
