"""Each command gives the results that are stored in `results/`."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import experiments
import observables
from dcsr import Formula

pytestmark = pytest.mark.usefixtures("same_platform")

SEARCH = "--generations 3 --population-size 32 --max-size 15 --seed 1 --jobs 1"
MASS = f"evolve hww.parquet --target m_h {SEARCH}"
CLASSES = "--signal signal.parquet --background flat.parquet soft.parquet"
BDT = f"bdt {CLASSES} --variable a b x m --folds 2 --param trees=10 --jobs 1"
PEAKS = "--signal peaks.parquet --background flat.parquet"

ANALYSES = {
    "evolve-squared": f"{MASS} --raw --variable 'l?_pt' met",
    "evolve-absolute": f"{MASS} --loss absolute --symmetric l1,l2",
    "evolve-relative": f"{MASS} --loss relative --compare s_mass mt_true",
    "evolve-relative-rms": f"{MASS} --loss relative_rms --block 'ht=l1_pt + l2_pt'",
    "evolve-resolution": f"{MASS} --loss resolution --constant 'm_W=80.4 GeV'",
    "evolve-resolution-background": f"evolve peaks.parquet --target m_h {SEARCH} "
    "--variable a b m --loss resolution --background flat.parquet",
    "evolve-runs": f"evolve signal.parquet --target m --variable a b x {SEARCH} --runs 2 "
    "--grid units=on,off",
    "evolve-discriminant": f"evolve {CLASSES} --variable a b x m {SEARCH}",
    "evolve-decorrelated": f"evolve {CLASSES} --variable a b x {SEARCH} --metric sic "
    "--decorrelate m",
    "bdt": f"{BDT} --mass m --pairs 3 --luminosity 2 --background-uncertainty 0.1",
    "bdt-rank-only": f"bdt {CLASSES} --rank-only --jobs 1",
    "bdt-fisher-added": f"bdt {CLASSES} --variable x m --classifier fisher --folds 2 --jobs 1 "
    "--add ratio.json --reference '110 GeV < m < 140 GeV'",
    "bdt-search": f"{BDT} --search 2 --beam 1",
    "bdt-learn": f"{BDT} --learn 1 --learn-from a b --generations 2",
    "bdt-two-steps": "bdt --signal signal.parquet --background flat.parquet --variable a m "
    "--look-alike soft.parquet --second-variable b x --signal-yield 8 --first-cut 0 "
    "--luminosity 1 --folds 2 --param trees=10 --jobs 1",
    "limit": f"limit {CLASSES} --data data.parquet --variable m --bins 6 --luminosity 1 "
    "--background-uncertainty 0.1 --toys 500",
    "limit-scan": f"limit {PEAKS} --variable m --bins 5 --luminosity 1 --toys 200",
    "limit-merged": f"limit {CLASSES} --data data.parquet --variable m a --combine merged "
    "--bins 5 --luminosity 1 --toys 200",
    "limit-yields": "limit --yields yields.csv --profile --background-uncertainty 0.2 --toys 500",
    "resolution": f"resolution {PEAKS} --data data.parquet --variable m a --at 125 --bins 8 "
    "--luminosity 5 --toys 100",
}

YIELDS = """\
channel,low,high,signal,background,background_error,observed
jets,100,110,0.4,5.1,0.3,6
jets,110,120,2.9,2.2,0.2,3
leptons,100,120,0.8,0.6,0.1,0
"""


def events(seed, size, hardness, mass, total):
    """One weight in twenty is negative."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "a": rng.gamma(8, 6 * hardness, size),
            "b": rng.gamma(8, 6 / hardness, size),
            "x": rng.normal(hardness, 0.5, size),
            "m": rng.uniform(60, 200, size) if mass is None else rng.normal(mass, 12, size),
            "weight": rng.choice([-1, 1, 2], size, p=[0.05, 0.75, 0.2]) * total / size,
        }
    )
    table.attrs["units"] = {"a": "GeV", "b": "GeV", "x": "", "m": "GeV"}
    return table


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder, masses = tmp_path_factory.mktemp("inputs"), np.repeat([105.0, 115, 125, 135, 145], 800)
    tables = {
        "signal": events(0, 1200, 1.3, 125, 20),
        "flat": events(1, 1500, 1, None, 200),
        "soft": events(2, 800, 0.8, 120, 30),
        "data": events(3, 250, 1, None, 1).drop(columns="weight"),
        "peaks": events(4, len(masses), 1.3, masses, 100).assign(m_h=masses),
        "hww": pd.read_parquet(Path(experiments.__file__).parent / "data" / "hww.parquet")[:5000],
    }
    tables["peaks"].attrs["units"]["m_h"] = "GeV"
    for name, table in tables.items():
        table.to_parquet(folder / f"{name}.parquet")
    (folder / "yields.csv").write_text(YIELDS)
    units = {"a": "MeV", "b": "GeV"}
    ratio = Formula.parse("sqrt(s/b) - 1", units, name="ratio", definitions={"s": "a + 5 GeV"})
    ratio.save(folder / "ratio.json")
    return folder


@pytest.fixture
def run(cli, inputs, monkeypatch, tmp_path):
    """Runs a command among the input files, and returns the lines that it prints."""
    monkeypatch.chdir(inputs)
    monkeypatch.setenv("COLUMNS", "100")
    monkeypatch.setenv("DCSR_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(Figure, "savefig", lambda *_, **__: None)

    def printed(command, *more):
        outcome = cli(*shlex.split(command), *more)
        assert outcome.status == 0, outcome.err
        return [line.rstrip() for line in outcome.out.splitlines()]

    return printed


def content(path):
    table = observables.read(path).table()
    return {
        name: {"unit": table.attrs["units"].get(name), "values": table[name].tolist()}
        for name in table
    }


@pytest.mark.parametrize("name", ANALYSES)
def test_analysis(name, run, tmp_path, stored_results):
    out = tmp_path / "out"
    run(ANALYSES[name], "--out", out)
    results = json.loads((out / "results.json").read_bytes())["results"]
    if (out / "front.json").exists():
        results["front"] = json.loads((out / "front.json").read_bytes())["front"]
    if (out / "selection.skops").exists():
        run("apply", out / "selection.skops", "data.parquet", "--out", tmp_path / "new.parquet")
        results["scores"] = pd.read_parquet(tmp_path / "new.parquet")["bdt"].tolist()
    stored_results(name, results)


def test_inspect(run, stored_results):
    stored_results("inspect", {name: run(f"inspect {name}.parquet") for name in ("hww", "flat")})


def test_compute(run, tmp_path, stored_results):
    command = (
        "compute hww.parquet --variable s_mass mt_true mt2 m_ll dphi_ll l1_eta "
        "--define 'area=l1_pt*l2_pt' --cut 'met > 30 GeV' --out"
    )
    results = {}
    for suffix in ("parquet", "csv", "root"):
        run(command, tmp_path / f"out.{suffix}")
        results[suffix] = content(tmp_path / f"out.{suffix}")
    stored_results("compute", results)


def test_apply(run, tmp_path, stored_results):
    run("apply ratio.json signal.parquet flat.parquet --cut 'x > 1' --out", tmp_path / "a.parquet")
    stored_results("apply", content(tmp_path / "a.parquet"))


def test_export(run, stored_results):
    languages = "text", "sympy", "latex", "python", "cpp", "json"
    stored_results("export", {to: run(f"export ratio.json --to {to}") for to in languages})


def test_generate(run, tmp_path, stored_results):
    pytest.importorskip("pythia8mc")
    results = {}
    for process, options in {"hww": "--mass 130,160", "wbb": "--detector lhc"}.items():
        out = tmp_path / f"{process}.parquet"
        run(f"generate {process} {options} --events 30 --jobs 1 --out", out)
        table = pd.read_parquet(out)
        results[process] = {
            "cross_sections": table.attrs["simulation"]["cross_sections"],
            "columns": table.filter(regex=r"^(\w\d_pt|met|n_\w+|weight|event)$").to_dict("list"),
        }
    stored_results("generate", results)
