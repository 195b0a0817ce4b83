"""Store small files with an installed release, for the tests that later releases open them.

Run it in an empty folder with that release's Python. It uses only relative paths, so that no path
of this machine ends up in a file. The files of a release are stored once and never changed.
"""

import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import sympy
from matplotlib.figure import Figure

import dcsr
import observables
import stats
from experiments.cli import main

UNITS = {"a": "GeV", "b": "GeV", "phi": "rad", "m": "GeV"}
SEARCH = "--population-size 24 --islands 2 --max-size 12 --seed 1 --jobs 1"
CLASSES = "--signal signal.parquet --background background.parquet"
NUMBERED = "--signal signal-numbered.parquet --background background-numbered.parquet"
TREES = "--variable a b phi --folds 2 --param trees=4 --param depth=2 --min-background 5 --jobs 1"

COMMANDS = {
    "regression": f"evolve signal.parquet --target m --variable a b phi --generations 3 {SEARCH}",
    "defined": "evolve signal.parquet --target m --define 'c=a + 2*b' --variable c b phi "
    f"--cut 'a > 30 GeV' --block 'd=c - 2*b' --loss relative --generations 3 {SEARCH}",
    "discriminant": f"evolve {CLASSES} --variable a b phi --generations 3 {SEARCH}",
    "experiment": "evolve signal.parquet --target m --variable a b phi --runs 2 "
    f"--generations 2 {SEARCH}",
    "bdt": f"bdt {CLASSES} {TREES}",
    "bdt-numbered": f"bdt {NUMBERED} {TREES}",
    "bdt-search": f"bdt {CLASSES} {TREES} --search 2 --beam 1",
    "bdt-learn": f"bdt {CLASSES} {TREES} --learn 1 --generations 2",
}

STUDY = """\
format = "dcsr-study"
version = 1
title = "A stored study"
luminosity = 10

[samples.signal]
files = "signal.parquet"
cross_section = 2
cuts = "a > 30 GeV"
define = { c = "a + b" }

[samples.background]
like = "signal"
files = "background.parquet"
cross_section = "0.03 pb"

[stages.formula]
kind = "learn-discriminant"
signal = "signal"
background = "background"
inputs = ["a", "b"]
generations = 2

[stages.score]
kind = "bdt"
signal = "signal"
background = "background"
inputs = ["a", "b"]
folds = 2
classifier.trees = 4
checks = false

[stages.shapes]
kind = "distributions"
samples = ["signal", "background"]
plot = ["a", "c"]

[stages.limit]
kind = "limit"
signal = "signal"
background = "background"
variables = "c"
bins = 2
toys = { full = 500, tiny = 100 }

[[claims]]
claim = "The signal is harder."
tests = { number = "shapes.mean.a.signal", minus = "shapes.mean.a.background", at_least = 0 }
"""


def run(command):
    if main(shlex.split(command)):
        raise SystemExit(f"dcsr {command} failed")


def events(seed, size, mean):
    rng = np.random.default_rng(seed)
    a, b = rng.gamma(8, mean / 8, size), rng.gamma(8, 300 / mean, size)
    phi = rng.uniform(0, 3, size)
    m = np.sqrt(2 * a * b * (1 - np.cos(phi)) + 400) * rng.normal(1, 0.05, size)
    table = pd.DataFrame({"a": a, "b": b, "phi": phi, "m": m}).astype("f4")
    table["weight"] = rng.choice([0.5, 1.0, 1.5], size)
    table.attrs["units"] = UNITS
    return table


def store_events():
    for seed, (name, mean) in enumerate({"signal": 70, "background": 45}.items()):
        table = events(seed, 400, mean)
        observables.write(table, f"{name}.parquet")
        # Each event has two rows, which must share a fold.
        observables.write(table.assign(event=np.arange(400) // 2), f"{name}-numbered.parquet")
    observables.write(events(2, 40, 60), "new.parquet")
    for suffix in ("parquet", "csv", "root"):
        run(
            "compute new.parquet --variable a phi --define 'c=a + b' --define 'area=a*b' "
            f"--cut 'a > 50 GeV' --out computed.{suffix}"
        )
    mev = pd.DataFrame({"pt": [25_000.0, 40_500.5], "met": [30.0, 12.25], "tag": ["=1+1", "mu"]})
    mev.attrs["units"] = {"pt": "MeV", "met": "GeV"}
    for suffix in ("parquet", "csv"):
        observables.write(mev, f"mixed.{suffix}")
    run("generate hww --mass 130,160 --events 15 --jobs 1 --cache cache --out generated.parquet")
    shutil.copytree("cache/samples", "cached/samples")


def store_from_python():
    Path("python").mkdir()
    dcsr.Formula.parse(
        "sqrt(2*a*b*(1 - cos(phi))) + ht**2/m_W - 5 GeV",
        UNITS,
        name="named_parts",
        unit="MeV",
        constants={"m_W": "80.4 GeV"},
        definitions={"ht": "a + b"},
    ).save("python/named-parts.json")
    hypot = dcsr.define_operator("hypot", lambda a, b: sympy.sqrt(a**2 + b**2), "u, u -> u")
    dcsr.Formula.parse("hypot(a, 2*b)", UNITS, operators=[hypot]).save("python/operator.json")
    dcsr.Formula.parse("a/(1 + exp(-phi))").save("python/no-units.json")

    signal, background = (pd.read_parquet(f"{name}.parquet") for name in ("signal", "background"))
    data = stats.Dataset.from_samples(signal, background)
    values = {}
    for name, classifier in (("trees", stats.BoostedTrees(trees=4)), ("fisher", stats.Fisher())):
        validation = stats.cross_validate(data, ["a", "b"], classifier, folds=2, jobs=1)
        validation.selection().save(f"python/{name}.skops")
        values[name] = validation.scores
    model = dcsr.SymbolicRegressor(
        generations=3,
        population_size=24,
        islands=2,
        random_state=1,
        n_jobs=1,
        checkpoint="python/checkpoint.json.gz",
    ).fit(signal[["a", "b", "phi"]], signal["m"])
    model.formula_.save("python/fitted.json")
    pd.DataFrame(values).to_parquet("python/out-of-fold.parquet", compression="zstd")


def store_values():
    """What each run gives for its own training events and for new ones."""
    columns = {}
    for name in [*COMMANDS, "study/stages/formula", "study/stages/score"]:
        suffix = "-numbered" if name == "bdt-numbered" else ""
        files = f"signal{suffix}.parquet", f"background{suffix}.parquet", "new.parquet"
        source = f"{name}/selection.skops" if name.startswith("bdt") else name
        parts = []
        for file in files:
            run(f"apply {source} {file} --name value --out cache/applied.parquet --overwrite")
            parts.append(pd.read_parquet("cache/applied.parquet")["value"].to_numpy())
        columns[name] = np.concatenate(parts)
    pd.DataFrame(columns).to_parquet("applied.parquet", compression="zstd")


if __name__ == "__main__":
    Figure.savefig = lambda *_, **__: None
    store_events()
    store_from_python()
    for name, command in COMMANDS.items():
        run(f"{command} --out {name}")
    Path("commands.json").write_text(json.dumps(COMMANDS, indent=1))
    Path("study.toml").write_text(STUDY)
    run("study study.toml --jobs 1 --cache cache --out study")
    store_values()
    numbers = json.loads(Path("study/results.json").read_bytes())["results"]["numbers"]
    Path("study-numbers.json").write_text(json.dumps(numbers, indent=1))
    # The figures, pages and curves are most of the size, and nothing reads them back.
    for folder in ("cache", *Path().glob("*/figures")):
        shutil.rmtree(folder)
    for page in Path().glob("*/report.html"):
        page.unlink()
    for name in ("study", "bdt-numbered", "bdt-learn"):
        Path(name, "results.json").unlink()
