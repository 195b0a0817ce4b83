"""Fits with variations: limits against pyhf and cabinetry, pulls, and the errors on a mass."""

import tempfile
import warnings
from collections.abc import Iterator
from contextlib import chdir
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import hist
import numpy as np
import pandas as pd
import pyhf
import uproot
from scipy.optimize import brentq
from scipy.stats import norm

import observables
import stats
from experiments.benchmarks.base.measurement import Measurement, Setup
from observables.formats.histograms import read_histograms
from stats.base.estimates import Floats

EDGES = np.linspace(60, 200, 9)
# Each process's yield in the signal and the control region, and the weight of a simulated event.
PROCESSES = {"signal": (60, 0, 0.02), "ww": (900, 100, 0.3), "top": (400, 2000, 0.5)}
RATES = {"signal": ("lumi", 1.04, 0.96), "ww": ("xs", 1.12, 0.9)}
LUMPED = "cabinetry with lumped simulation errors"
# The reference errors in GeV: statistical, missing momentum, leptons and total.
MASS_ERRORS = {
    "mt_true": (0.25, 2.15, 0.18, 2.17),
    "s_mass": (0.35, 1.86, 0.24, 1.91),
    "et_ll": (0.51, 0, 0.32, 0.60),
}


def measure(setup: Setup) -> Iterator[Measurement]:
    yield from zero_variation()
    yield from against_peers(setup.quick)
    yield from pulls(10 if setup.quick else 2000)
    yield from mass_errors(setup)


def yields(process: str, region: str, scale: float = 0.0) -> Floats:
    """A process's yields when the energy scale is off by `scale` standard deviations of 3%."""
    edges = EDGES / (1 + 0.03 * scale)
    shares = {
        "signal": lambda at: np.diff(norm.cdf(at, 135, 16)),
        "ww": lambda at: -np.diff(np.exp(-at / 55)),
        "top": lambda at: np.diff(norm.cdf(at, 150, 60)),
    }[process]
    found = PROCESSES[process][region == "control"] * shares(edges) / shares(EDGES).sum()
    return found.sum(keepdims=True) if region == "control" else found


def counts(region: str, seed: int = 1) -> Floats:
    """Data with half the signal, more top quarks than were simulated, and a shifted scale."""
    factors = {"signal": 0.5, "ww": 1.05, "top": 1.2}
    expected = sum(factor * yields(name, region, 0.6) for name, factor in factors.items())
    return np.random.default_rng([seed, len(region)]).poisson(expected).astype(float)


def write_histograms(path: Path, seed: int = 1) -> None:
    def histogram(values: Floats, weight: float) -> hist.Hist:
        axis = hist.axis.Variable(EDGES if len(values) > 1 else [0, 1], label="Mass [GeV]")
        made = hist.Hist(axis, storage=hist.storage.Weight())
        made[...] = np.c_[values, weight * values]
        return made

    with uproot.recreate(path) as file:
        for region in ("search", "control"):
            file[f"{region}/data_obs"] = histogram(counts(region, seed), 1)
            for name, (_, _, weight) in PROCESSES.items():
                for ending, scale in (("", 0), ("_jesUp", 1), ("_jesDown", -1)):
                    if (values := yields(name, region, scale)).any():
                        file[f"{region}/{name}{ending}"] = histogram(values, weight)


def read_channels(path: Path) -> stats.Channels:
    channels = stats.channels_from_histograms(
        read_histograms(path), "signal", ["ww", "top"], "data_obs"
    )
    for process, (name, *factors) in RATES.items():
        channels = channels.with_rates(name, {process: factors})
    return channels


def limits(channels: stats.Channels, **options: Any) -> Floats:
    """The observed limit, and the expected ones from −2σ to +2σ."""
    found = stats.analyse_limits(channels, **options).strength.limits
    return np.array([limit.value for limit in found.values()], float)


def handwritten_workspace(seed: int = 1) -> pyhf.Workspace:
    """The same model as a physicist would write it for pyhf, with no code from `stats`."""

    def sample(name: str, region: str) -> dict[str, Any]:
        nominal, up, down = (yields(name, region, scale) for scale in (0, 1, -1))
        high, low = up.sum() / nominal.sum(), down.sum() / nominal.sum()
        errors = np.sqrt(PROCESSES[name][2] * nominal).tolist()
        modifiers: list[tuple[str, str, Any]] = [
            ("jes", "normsys", {"hi": high, "lo": low}),
            ("jes", "histosys", {"hi_data": list(up / high), "lo_data": list(down / low)}),
            (f"stat_{region}_{name == 'signal'}", "staterror", errors),
        ]
        if name in RATES:
            modifiers.append(
                (RATES[name][0], "normsys", {"hi": RATES[name][1], "lo": RATES[name][2]})
            )
        if name != "ww":
            modifiers.append((f"k_{name}", "normfactor", None))
        listed = [dict(zip(("name", "type", "data"), it, strict=True)) for it in modifiers]
        return {"name": name, "data": nominal.tolist(), "modifiers": listed}

    regions = {"search": ["signal", "ww", "top"], "control": ["ww", "top"]}
    return pyhf.Workspace(
        {
            "channels": [
                {"name": region, "samples": [sample(name, region) for name in names]}
                for region, names in regions.items()
            ],
            "observations": [{"name": it, "data": counts(it, seed).tolist()} for it in regions],
            "measurements": [{"name": "m", "config": {"poi": "k_signal", "parameters": []}}],
            "version": "1.0.0",
        }
    )


def pyhf_cls(workspace: pyhf.Workspace, strength: float) -> Floats:
    """The observed CLs and the five expected ones, from pyhf's own fits and formulae."""
    model = workspace.model()
    found = pyhf.infer.hypotest(strength, workspace.data(model), model, return_expected_set=True)
    return np.r_[found[0], found[1]]


def _pyhf_limit(workspace: pyhf.Workspace, band: int, near: float) -> float:
    def excess(strength: float) -> float:
        return np.log(pyhf_cls(workspace, strength)[band] / 0.05)

    return brentq(excess, 0.8 * near, 1.25 * near, rtol=1e-4)


def _cabinetry_limits(path: Path, lumped: bool) -> Floats:
    """cabinetry reads the histograms, and builds and fits a workspace of its own.

    It lumps the simulation errors of the signal with those of the backgrounds, as though the
    signal strength were always 1. Unless `lumped`, the signal is given its own, as it has in dcsr.
    """
    import cabinetry

    sides = {"Up": {"VariationPath": "_jesUp"}, "Down": {"VariationPath": "_jesDown"}}
    rates = [
        {"Name": name, "Type": "Normalization", "Samples": process}
        | {"Up": {"Normalization": up - 1}, "Down": {"Normalization": down - 1}}
        for process, (name, up, down) in RATES.items()
    ]
    config = {
        "General": {
            "Measurement": "m",
            "POI": "k_signal",
            "HistogramFolder": "histograms/",
            "InputPath": f"{path}:{{RegionPath}}/{{SamplePath}}{{VariationPath}}",
            "VariationPath": "",
        },
        "Regions": [{"Name": it, "RegionPath": it} for it in ("search", "control")],
        "Samples": [
            {"Name": "data", "SamplePath": "data_obs", "Data": True},
            {"Name": "signal", "SamplePath": "signal", "Regions": "search"},
            *({"Name": it, "SamplePath": it} for it in ("ww", "top")),
        ],
        "Systematics": [{"Name": "jes", "Type": "NormPlusShape", **sides}, *rates],
        "NormFactors": [{"Name": f"k_{it}", "Samples": it} for it in ("signal", "top")],
    }
    with chdir(path.parent):
        cabinetry.templates.collect(config, method="uproot")
        cabinetry.templates.postprocess(config)
        workspace = cabinetry.workspace.build(config)
    for modifier in () if lumped else workspace["channels"][0]["samples"][0]["modifiers"]:
        modifier["name"] += "_signal" * (modifier["type"] == "staterror")
    model, data = cabinetry.model_utils.model_and_data(workspace)
    found = cabinetry.fit.limit(model, data, bracket=(0.3, 6), poi_tolerance=1e-3, tolerance=0.01)
    return np.r_[found.observed_limit, found.expected_limit]


def against_peers(quick: bool) -> Iterator[Measurement]:
    # pyhf 0.7.6 uses parts of jsonschema and NumPy that are deprecated.
    quiet = warnings.catch_warnings(action="ignore", category=DeprecationWarning)
    with quiet, tempfile.TemporaryDirectory() as folder:
        write_histograms(path := Path(folder) / "shapes.root")
        ours, workspace = limits(read_channels(path), free=["top"]), handwritten_workspace()
        bands = range(1 if quick else 6)
        peers = {"pyhf": np.array([_pyhf_limit(workspace, it, ours[it]) for it in bands])}
        if find_spec("cabinetry") and not quick:
            peers["cabinetry"] = _cabinetry_limits(path, lumped=False)
            peers[LUMPED] = _cabinetry_limits(path, lumped=True)
    for name, theirs in peers.items():
        yield Measurement(
            f"largest difference from the limits of {name}",
            100 * abs(ours[bands] / theirs - 1).max(),
            "%",
            at_most=None if name == LUMPED else 1,
            details={"dcsr": ours.tolist(), name: theirs.tolist()},
        )


def zero_variation() -> Iterator[Measurement]:
    rng = np.random.default_rng(0)
    tables = [{"m": it} for it in (rng.normal(125, 8, 2000), 60 + rng.exponential(60, 5000))]

    def channels(is_varied: bool) -> stats.Channels:
        signal, background = (
            stats.Process.of(
                table,
                np.full(len(table["m"]), weight),
                variations={"scale": {"m": 1.0 * table["m"]}} if is_varied else {},
            )
            for table, weight in zip(tables, (0.02, 0.2), strict=True)
        )
        samples = stats.EventSamples.of(signal, {"ww": background})
        return stats.channels_from_events(samples, "m", bins=8)

    plain, varied = channels(False), channels(True)
    templates = varied.regions[None][0].processes.values()
    moved = (it.variations["scale"].members[0].yields - it.yields for it in templates)
    yield Measurement("yields changed by a variation of zero", abs(np.r_[*moved]).max(), at_most=0)
    for method in ("auto", "asymptotic"):
        before, after = (limits(it, method=method, toys=stats.Toys(500)) for it in (plain, varied))
        change = abs(after / before - 1).max()
        yield Measurement(f"limits changed by it, with the method {method}", change, at_most=0)


def pull_trials(trials: int, seed: int = 0) -> pd.DataFrame:
    """(fitted − true) ÷ error in experiments whose scale, rates and signal are all shifted.

    The counts come from the analytic shapes, and not from the fit's interpolation of them. Each
    experiment also draws its auxiliary measurements, and its own finite simulation.
    """
    rng, rows = np.random.default_rng(seed), []
    truth = {"mu": 2.0, "mu_top": 1.2, "jes": 0.8, "xs": -0.7}
    factors = {"signal": truth["mu"], "ww": 1.12 ** truth["xs"], "top": truth["mu_top"]}
    for _ in range(trials):
        # An experiment centres its templates on its own measurements of these two.
        measured = {name: rng.normal(truth[name]) for name in ("jes", "xs")}
        regions = []
        for region in ("search", "control"):
            templates = {}
            for name, (_, _, weight) in PROCESSES.items():
                rate = 1.12 ** measured["xs"] if name == "ww" else 1
                nominal, up, down = (
                    rate * yields(name, region, measured["jes"] + it) for it in (0, 1, -1)
                )
                noise = 1 + rng.normal(size=len(nominal)) * np.sqrt(
                    weight / (nominal + 100 * weight)
                )
                errors = nominal * np.sqrt(weight / (nominal + 100 * weight))
                variations = {"jes": (noise * up, noise * down)} | (
                    {"xs": 1.12} if name == "ww" else {}
                )
                templates[name] = stats.Template.of(noise * nominal, errors, variations=variations)
            data = rng.poisson(
                sum(it * yields(k, region, truth["jes"]) for k, it in factors.items())
            )
            regions.append(stats.Region.of(templates.pop("signal"), templates, data, name=region))
        fit = stats.ProfileLikelihood(stats.ProfileModel(regions, free=["top"])).fit(impacts=False)
        fitted = {"mu": fit.strength, **fit.normalisations, **fit.pulls}
        row = {k: (it.value + measured.get(k, 0) - truth[k]) / it.error for k, it in fitted.items()}
        assert fit.goodness is not None
        rows.append(row | {"goodness": norm.isf(fit.goodness.p_value)})
    return pd.DataFrame(rows)


def pulls(trials: int) -> Iterator[Measurement]:
    error = trials**-0.5
    for name, found in pull_trials(trials).items():
        what = "the goodness of fit in σ" if name == "goodness" else f"the pull of {name}"
        yield Measurement(f"mean of {what}", found.mean(skipna=False), "", error, -0.1, 0.1)
        yield Measurement(f"width of {what}", found.std(), "", error / 2**0.5, 0.95, 1.05)


def reference_errors(table: pd.DataFrame) -> dict[str, stats.MassErrors]:
    """For 10,000 events, with the missing momentum 3% up and both leptons 0.2% up."""

    def variables(prefix: str | tuple[str, ...], factor: float) -> dict[str, Floats]:
        scaled = {it: factor * table[it].astype(float) for it in table if it.startswith(prefix)}
        events = table.assign(**scaled)
        energy, along = (events[f"l1_{it}"] + events[f"l2_{it}"] for it in ("e", "pz"))
        named = observables.compute(events, ["mt_true", "s_mass"])
        return {**named, "et_ll": np.sqrt(np.maximum(energy**2 - along**2, 0))}

    nominal = variables("met", 1)
    varied = {"met": variables("met", 1.03), "leptons": variables(("l1_", "l2_"), 1.002)}
    return {
        name: stats.mass_errors(
            nominal[name],
            table["m_h"],
            expected_events=10_000,
            variations={source: it[name] for source, it in varied.items()},
        )
        for name in MASS_ERRORS
    }


def mass_errors(setup: Setup) -> Iterator[Measurement]:
    if setup.data is None:
        return
    table = observables.read(setup.file("hww/hww_14tev.parquet")).table()
    for name, errors in reference_errors(table).items():
        figures = {"statistical": errors.statistical, **errors.systematic, "total": errors.total}
        for (source, found), known in zip(figures.items(), MASS_ERRORS[name], strict=True):
            # The reference figures are rounded, and come from other events of the same number.
            margin = 0.005 + 3 * found.error
            title = f"{name}: error on the mass, {source}"
            yield Measurement(
                title, found.value, "GeV", found.error, known - margin, known + margin
            )
