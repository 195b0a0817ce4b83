"""The timed rows, each named after its command or function, with any variant after a hyphen.

A row makes its inputs and gives the arguments for that command or function. If it needs keywords,
a method or several steps, it gives the whole call instead.
"""

import io
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.preprocessing import PolynomialFeatures

import dcsr
import observables
import stats
from experiments import simulation, studies
from experiments.benchmarks.base.hww_trials import COLUMNS, VECTORS
from experiments.benchmarks.own_loss import Pull
from experiments.benchmarks.reading import read_table
from experiments.benchmarks.reproducibility import local_cluster
from experiments.benchmarks.timing.inputs import MASSES, TimingInputs


@dataclass(frozen=True)
class Scale:
    """The small size, and ten times the usual one."""

    counts: str
    sizes: tuple[int, ...]


FIXED = Scale("", (0,))
EVENTS = Scale("events", (1000, 1_000_000))
# For training many trees, for the 802 variables of the menu, and for generators' text files.
COSTLY_EVENTS = Scale("events", (1000, 100_000))
PARTICLE_EVENTS = Scale("events of 100 particles", (100, 20_000))
GENERATED_EVENTS = Scale("generated events", (20, 2000))
BINS = Scale("bins", (5, 200))
NODES = Scale("nodes", (10, 400))
GENERATIONS = 5
_RELATIVE_MASS = "--target", "m_h", "--loss", "relative"
_PACKAGES = {"dcsr": dcsr, "observables": observables, "stats": stats}
_PACKAGES |= {"simulation": simulation, "studies": studies}

Job = Callable[[TimingInputs], Any]


@dataclass(frozen=True)
class Case:
    name: str
    scale: Scale
    job: Job

    @property
    def subject(self) -> str:
        return self.name.partition("-")[0]

    @property
    def is_command(self) -> bool:
        return "." not in self.name

    def call(self, inputs: TimingInputs) -> Callable[[], object]:
        """The call to time, for a row that is no command. A plot is also drawn and saved."""
        given = self.job(inputs)
        if callable(given):
            return given
        package, name = self.subject.split(".")
        prepare = _drawn if name.startswith("plot_") else partial
        return prepare(getattr(_PACKAGES[package], name), *given)


def _search(kind: Any, **options: Any) -> Any:
    return kind(vectors=VECTORS, generations=GENERATIONS, random_state=0, **options)


def _fit_and_use(model: Any, method: str, table: Any, *more: Any) -> Callable[[], object]:
    return lambda: getattr(model.fit(table, *more), method)(table)


def _profiled(model: stats.ProfileModel) -> object:
    likelihood = stats.ProfileLikelihood(model)
    return likelihood.strength_scan(), likelihood.fit()


def _drawn(plot: Callable[..., Any], *arguments: Any) -> Callable[[], object]:
    def draw() -> None:
        figure = Figure()
        plot(*arguments, ax=figure.add_subplot())
        figure.savefig(io.BytesIO(), format="svg")

    return draw


def _flatness(x: TimingInputs) -> Callable[[], "stats.Flatness"]:
    return partial(stats.flatness, x.data.table["v0"], x.data.table["v1"], x.data.weights)


def _every_fifth(x: TimingInputs) -> Any:
    return np.random.default_rng(0).random(x.size) < 0.2


def _compared_with_data(x: TimingInputs) -> Callable[[], object]:
    values = x.mass_values[2]
    return partial(stats.compare_with_data, values[::2], {"b": (values[1::2], None)})


def _plane(x: TimingInputs) -> tuple["stats.Channel"]:
    table, is_signal = x.data.inputs(), x.data.is_signal
    signal, background = (stats.Process.of(table[side]) for side in (is_signal, ~is_signal))
    samples = stats.EventSamples.of(signal, {"background": background})
    (channels,) = stats.channels_from_events(samples, ["v0", "v1"]).by_mass.values()
    return (channels[0],)


def _exports(formula: dcsr.Formula) -> object:
    return formula.to_sympy(), formula.to_latex(), formula.to_python(), formula.to_cpp()


def _runs_on_cluster(*events: Any) -> None:
    # Workers that are threads of this process have their time and memory counted.
    with local_cluster(processes=False) as client, dcsr.on_cluster(client):
        dcsr.repeat(_search(dcsr.SymbolicRegressor, n_jobs=2), *events, runs=2)


def _spectrum(x: TimingInputs) -> "dcsr.Measurements":
    counts = np.random.default_rng(0).poisson(np.linspace(200, 50, x.size))
    return dcsr.Measurements.of(counts, {"x": np.linspace(0, 1, x.size)})


def _spectrum_file(x: TimingInputs) -> Any:
    return x.saved(pd.DataFrame({"n": _spectrum(x).values, **_spectrum(x).centres}), ".csv")


def _samples(files: list[Any]) -> tuple[Any, ...]:
    return "--signal", files[0], "--background", files[1]


def _read(suffix: str, *columns: str) -> Job:
    return lambda x: partial(read_table, x.file(suffix), list(columns) or None)


def _write(suffix: str) -> Job:
    return lambda x: (x.events, x.unused(suffix))


_CALLS: dict[Scale, dict[str, Job]] = {}
_CALLS[FIXED] = {
    "dcsr.define_operator": lambda x: ("cube", lambda a: a**3, "u -> u**3"),
    "observables.catalogue": lambda x: (
        lambda: [observables.catalogue[name] for name in observables.catalogue.expand(["zh_menu"])]
    ),
    "observables.find_vectors": lambda x: (COLUMNS,),
    "observables.register": lambda x: partial(
        type(observables.catalogue)().register, x.usual.formula
    ),
    "stats.exclusion_confidence": lambda x: (0.03, 0.5),
    "stats.gaussian_significance": lambda x: (0.01,),
    "studies.built_in": lambda x: (),
    "studies.load_study": lambda x: ("higgs-mass",),
}
_CALLS[NODES] = {
    "dcsr.Formula-parse": lambda x: partial(
        dcsr.Formula.parse, str(x.formula), dict.fromkeys(COLUMNS, "GeV")
    ),
    "dcsr.Formula-load": lambda x: partial(dcsr.Formula.load, x.formula_file),
    "dcsr.Formula-exports": lambda x: partial(_exports, x.formula),
}
_CALLS[COSTLY_EVENTS] = {
    "dcsr.SymbolicFeatures": lambda x: _fit_and_use(
        _search(dcsr.SymbolicFeatures), "transform", *x.classification
    ),
    "dcsr.repeat": lambda x: partial(
        dcsr.repeat, _search(dcsr.SymbolicRegressor), *x.regression, runs=2
    ),
    "dcsr.scan": lambda x: (_search(dcsr.SymbolicRegressor), {"max_size": [10, 20]}, *x.regression),
    "dcsr.on_cluster": lambda x: partial(_runs_on_cluster, *x.regression),
    "observables.compute-menu": lambda x: (x.objects, "zh_menu"),
    "observables.read-lhe": _read(".lhe", "m_ll"),
    "observables.read-hepmc": _read(".hepmc", "particle_px"),
    "observables.read-lhco": _read(".lhco", "l1_pt"),
    "stats.BoostedTrees": lambda x: _fit_and_use(stats.BoostedTrees(), "predict", *x.labelled),
    "stats.cross_validate": lambda x: (x.data,),
    "stats.Selection": lambda x: partial(x.trained.selection(), x.data.table + 0.01),
    "stats.importances": lambda x: (x.trained,),
    "stats.overtraining": lambda x: (x.trained,),
    "stats.paired_gain": lambda x: (stats.cross_validate(x.data, None, stats.Fisher()), x.trained),
    "stats.learn_variables": lambda x: (x.data, PolynomialFeatures(), None, stats.Fisher()),
    "stats.best_variable": lambda x: (x.data,),
    "stats.pair_improvement": lambda x: (x.data, x.data.variables[:3]),
    "stats.search_variables": lambda x: (x.data, 2),
    "stats.two_step_bdt": lambda x: partial(
        stats.two_step_bdt, x.three_samples, "alike", x.size / 10, first_cuts=[0], folds=2
    ),
    "studies.check_study": lambda x: partial(studies.check_study, x.study, cache=x.unused()),
    "studies.run_study": lambda x: partial(
        studies.run_study, x.study, x.unused(), cache=x.unused()
    ),
}
_CALLS[EVENTS] = {
    "dcsr.Formula-call": lambda x: partial(x.usual.formula, x.events),
    "dcsr.SymbolicRegressor": lambda x: _fit_and_use(
        _search(dcsr.SymbolicRegressor), "predict", *x.regression
    ),
    "dcsr.SymbolicRegressor-resolution": lambda x: _fit_and_use(
        _search(dcsr.SymbolicRegressor, loss="resolution"), "predict", *x.regression
    ),
    "dcsr.Objective": lambda x: _fit_and_use(
        _search(dcsr.SymbolicRegressor, loss=Pull()),
        "predict",
        x.regression[0].assign(sigma=1.0),
        x.regression[1],
    ),
    "dcsr.SymbolicClassifier": lambda x: _fit_and_use(
        _search(dcsr.SymbolicClassifier), "predict", *x.classification
    ),
    "dcsr.OptimalObservable": lambda x: _fit_and_use(
        _search(dcsr.OptimalObservable), "predict", *x.regression
    ),
    "observables.read-parquet": _read(".parquet"),
    "observables.read-csv": _read(".csv"),
    "observables.read-root": _read(".root", "m_ll"),
    "observables.write-parquet": _write(".parquet"),
    "observables.write-csv": _write(".csv"),
    "observables.write-root": _write(".root"),
    "observables.Events": lambda x: (
        observables.read(
            x.event_file, definitions={"ht": "l1_pt + l2_pt"}, cuts=["ht > 60 GeV"]
        ).table
    ),
    "observables.Variation": lambda x: ("jes: scale jet by 3%",),
    "observables.VariedTable": lambda x: partial(
        observables.read(x.event_file, cuts=["met > 30 GeV"]).varied,
        ["m_ll", "mt_true"],
        ["met: scale met by 3%", "leptons: smear lepton by 2%"],
    ),
    "observables.inspect": lambda x: (observables.read(x.event_file),),
    "observables.compute": lambda x: (x.events, ["m_ll", "mt_true", "mt2"]),
    "observables.Observable": lambda x: partial(observables.catalogue["s_mass"], x.events),
    "stats.Dataset": lambda x: partial(stats.Dataset.of, *x.labelled),
    "stats.auc": lambda x: x.classes,
    "stats.sic_curve": lambda x: x.classes,
    "stats.score_cut": lambda x: (stats.Cut(0), *x.classes),
    "stats.best_significance": lambda x: x.classes,
    "stats.best_window": lambda x: x.classes,
    "stats.weighted_ks": lambda x: x.classes,
    "stats.flatness": _flatness,
    "stats.plot_flatness": lambda x: (_flatness(x)(),),
    "stats.plot_spectra": lambda x: (_flatness(x)(),),
    "stats.correlations": lambda x: (x.data,),
    "stats.rank_variables": lambda x: (x.data,),
    "stats.Fisher": lambda x: _fit_and_use(stats.Fisher(), "predict", *x.labelled),
    "stats.BinnedLikelihood": lambda x: _fit_and_use(
        stats.BinnedLikelihood(), "predict", x.data.table[["v0", "v1"]], *x.labelled[1:]
    ),
    "stats.Sample": lambda x: partial(stats.Sample.of, "signal", x.mass_values[0]),
    "stats.choose_binning": lambda x: (
        stats.Sample.of("signal", x.mass_values[0]),
        [stats.Sample.of("background", x.mass_values[2])],
    ),
    "stats.resemblance": lambda x: (x.data.table["v0"], x.data.inputs(), x.data.weights),
    "stats.tree_ceiling": lambda x: (x.data.inputs(), x.data.is_signal, _every_fifth(x)),
    "stats.information_ceiling": lambda x: (
        {"m": x.mass_values[0]},
        x.mass_values[1],
        _every_fifth(x),
    ),
    "stats.compare_with_data": _compared_with_data,
    "stats.plot_data_comparison": lambda x: (_compared_with_data(x)(),),
    "stats.plot_template_map": _plane,
    "stats.linearity": lambda x: x.mass_values[:2],
    "stats.relative_error": lambda x: x.mass_values[:2],
    "stats.slope": lambda x: x.mass_values[:2],
    "stats.mass_information": lambda x: x.mass_values[:2],
    "stats.reweighting": lambda x: ({"up": x.mass_values[0]}, {"1": 0, "up": 1}),
    "stats.coupling_information": lambda x: x.mass_values[:2],
    "stats.coupling_ceiling": lambda x: (
        {"m": x.mass_values[0]},
        x.mass_values[1],
        _every_fifth(x),
    ),
    "stats.mass_errors": lambda x: x.mass_errors,
    "stats.plot_mass_errors": lambda x: ({"m": x.mass_errors()},),
    "stats.mass_resolution": lambda x: partial(
        stats.mass_resolution,
        *x.mass_values,
        signal_weights=np.full(x.size, 500 / x.size),
        background_weights=np.full(x.size, 500 / x.size),
        at=[160],
    ),
    "stats.Process": lambda x: partial(stats.Process.of, {"m": x.mass_values[0]}),
    "stats.EventSamples": lambda x: partial(
        stats.EventSamples.of, x.event_samples.signal, x.event_samples.backgrounds
    ),
    "stats.channels_from_events": lambda x: (x.event_samples, "m"),
    "stats.compare_resolutions": lambda x: partial(
        stats.compare_resolutions, x.event_samples, ["m"], at=[160]
    ),
    "stats.Search": lambda x: stats.Search.of(*x.interpretations, merged=True).significances,
    "stats.fraction_in_window": lambda x: (np.vstack(x.interpretations), 110, 140),
    "stats.fit_merged": lambda x: (
        [1, 8, 1],
        [4, 2, 4],
        np.digitize(np.vstack(x.interpretations), [110, 140]),
    ),
}
_CALLS[BINS] = {
    "dcsr.fit_measurements": lambda x: (_spectrum(x), "a + b*x", {"a": 100, "b": 0}),
    "observables.read_measurements": lambda x: partial(
        observables.read_measurements, _spectrum_file(x), target="n", variables="x"
    ),
    "stats.Channel": lambda x: partial(stats.Channel.of, *x.counts),
    "stats.TemplateModel": lambda x: (x.model.channels, [stats.Normalisation(0.1)]),
    "stats.cls": lambda x: x.counts,
    "stats.hypothesis_test": lambda x: (
        stats.TemplateModel(x.model.channels, [stats.Normalisation(0.1)]),
        stats.Toys(profile=True),
    ),
    "stats.strength_scan": lambda x: (x.model,),
    "stats.mass_scan": lambda x: (x.models,),
    "stats.mass_reach": lambda x: (x.scan,),
    "stats.channels_from_yields": lambda x: (x.yield_table,),
    "stats.analyse_limits": lambda x: (stats.channels_from_yields(x.yield_table),),
    "stats.Template": lambda x: partial(stats.Template.of, x.counts[1], variations={"rate": 1.1}),
    "stats.Region": lambda x: partial(stats.Region.of, x.counts[0], {"ww": x.counts[1]}),
    "stats.ProfileModel": lambda x: (x.profile_model.regions,),
    "stats.ProfileLikelihood": lambda x: partial(_profiled, x.profile_model),
    "stats.channels_from_histograms": lambda x: (x.histograms, "signal", ["background"]),
    "stats.plot_pulls": lambda x: (x.profile_fit,),
    "stats.plot_impacts": lambda x: (x.profile_fit,),
    "stats.plot_fitted_yields": lambda x: (x.profile_fit.postfit["channel"],),
    "stats.plot_fitted_strengths": lambda x: (dict.fromkeys(MASSES, x.profile_fit),),
    "stats.error_rates": lambda x: (x.model,),
    "stats.injected_minimum": lambda x: (x.models, x.model),
    "stats.peak_shares": lambda x: partial(
        stats.peak_shares, np.linspace(60, 260, x.size + 1), 160, 10, tail=5
    ),
    "stats.candidate_table": lambda x: (x.model,),
    "stats.candidate_weights": lambda x: (x.models, x.candidates),
    "stats.to_histfactory": lambda x: (x.model,),
    "stats.expected_significance": lambda x: x.counts[:2],
    "stats.cross_section_significance": lambda x: x.counts,
    "stats.fit_significance": lambda x: x.counts[:2],
    "stats.fit_yields": lambda x: x.counts,
    "stats.morph_signal": lambda x: (MASSES, x.yields[0]),
    "stats.MassModel": lambda x: partial(
        stats.MassModel(x.resolution.model.signal, x.yields[1]).fit, x.yields[2]
    ),
    "stats.binned_mass_resolution": lambda x: partial(
        stats.binned_mass_resolution, x.yields[0], MASSES, x.yields[1], at=[160]
    ),
    "stats.plot_cls": lambda x: (x.scan,),
    "stats.plot_likelihood_ratio": lambda x: (x.scan,),
    "stats.plot_p_values": lambda x: (x.scan,),
    "stats.plot_distributions": lambda x: (x.scan.tests[4],),
    "stats.plot_strength_limits": lambda x: (dict.fromkeys(MASSES, x.strength_scan),),
    "stats.plot_spaghetti": lambda x: (stats.candidate_weights(x.models, x.candidates),),
    "stats.plot_templates": lambda x: (x.model.channels[0],),
    "stats.plot_signal_shapes": lambda x: (x.resolution.model.signal,),
    "stats.plot_resolution": lambda x: ({"m": x.resolution.shape},),
    "stats.plot_likelihood_scans": lambda x: ({"m": x.resolution.model.fit(x.yields[2])},),
}
_CALLS[PARTICLE_EVENTS] = {
    "observables.compute-jets": lambda x: (x.particles, ["m_jj_ak04", "girth_j1_ak04"])
}
_CALLS[GENERATED_EVENTS] = {
    "simulation.generate": lambda x: partial(
        simulation.generate, simulation.Simulation("hww", x.size), cache=x.unused()
    ),
    "simulation.summary": lambda x: (
        simulation.generate(simulation.Simulation("hww", x.size), cache=x.unused()),
    ),
}

_COMMANDS: dict[Scale, dict[str, Job]] = {}
_COMMANDS[GENERATED_EVENTS] = {
    "generate": lambda x: (
        "hww",
        "--events",
        x.size,
        "--detector",
        "lhc",
        "--cache",
        x.unused(),
        *x.out(".parquet"),
    )
}
_COMMANDS[COSTLY_EVENTS] = {
    "bdt": lambda x: (*_samples(x.class_files), *x.out()),
    "study": lambda x: (x.study, "--cache", x.unused(), *x.out()),
    "compute-menu": lambda x: (x.saved(x.objects), "--variable", "zh_menu", *x.out(".parquet")),
}
_COMMANDS[EVENTS] = {
    "evolve": lambda x: (x.event_file, *_RELATIVE_MASS, "--generations", GENERATIONS, *x.out()),
    "resolution": lambda x: (*_samples(x.mass_files), "--variable", "m", *x.out()),
    "limit": lambda x: (*_samples(x.mass_files), "--variable", "m", *x.out()),
    "apply": lambda x: (x.usual.formula_file, x.event_file, *x.out(".parquet")),
    "compute": lambda x: (x.event_file, "--variable", "s_mass", *x.out(".parquet")),
    "inspect": lambda x: (x.event_file,),
}
_COMMANDS[BINS] = {
    "fit": lambda x: (_spectrum_file(x), "--target", "n", "--variable", "x", *x.out()),
    "limit-yields": lambda x: ("--yields", x.saved(pd.DataFrame(x.yield_table), ".csv")),
    "resolution-yields": lambda x: ("--yields", x.saved(x.mass_yield_table, ".csv")),
}
_COMMANDS[NODES] = {"export": lambda x: (x.formula_file, "--to", "latex")}
_COMMANDS[FIXED] = {
    "demo": lambda x: ("--generations", GENERATIONS, *x.out()),
    "catalogue": lambda x: (),
    "bench": lambda x: (),
}

# Commands come after the calls, which have by then compiled all that they need.
CASES = {
    name: Case(name, scale, job)
    for scale, jobs in (*_CALLS.items(), *_COMMANDS.items())
    for name, job in jobs.items()
}
# The module that a row needs, and the extra that brings it.
EXTRAS = {
    "dcsr.on_cluster": ("distributed", "dask"),
    "observables.compute-jets": ("fastjet", "jets"),
    **dict.fromkeys(
        ("simulation.generate", "simulation.summary", "generate"), ("pythia8mc", "pythia")
    ),
}
# --quick leaves out those that take half a second or more even on the small input.
SLOW = {
    *(name for name, case in CASES.items() if case.is_command and name != "inspect"),
    *EXTRAS,
    *(name for name in CASES if name.startswith("dcsr.Symbolic")),
    *("dcsr.repeat", "dcsr.scan", "stats.two_step_bdt", "studies.run_study"),
}
