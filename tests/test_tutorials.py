"""Each tutorial's blocks run in order, in an empty folder."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import uproot

from dcsr import Formula
from experiments.samples import HWW

from .regression.stored import platform_differences

DOCS = Path(__file__).parents[1] / "docs"


def follow(name, cli):
    return run_blocks((DOCS / name).read_text("utf-8"), cli)


def with_short_searches(text):
    """A fixed number of generations makes a search quick, and its result the same everywhere."""
    text = re.sub(r"--time \d+", "--generations 8", text)
    return re.sub(r"max_time=\d+", "generations=8", text)


def run_blocks(text, cli, **namespace):
    """Besides dcsr's commands, a shell block may set and use arrays. `printed` is their output."""
    arrays, printed = {}, namespace.setdefault("printed", [])
    for language, block in re.findall(r"^```(python|sh)\n(.*?)^```", text, re.S | re.M):
        if language == "python":
            exec(block, namespace)
            continue
        for line in block.replace("\\\n", " ").splitlines():
            if array := re.fullmatch(r"(\w+)=\((.*)\)", line):
                arrays[f"${{{array[1]}[@]}}"] = shlex.split(array[2])
            elif words := shlex.split(line, comments=True):
                assert words[0] == "dcsr"
                outcome = cli(*(it for word in words[1:] for it in arrays.get(word, [word])))
                assert outcome.status == 0, outcome.err
                printed.append(outcome.out)
    return namespace


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_quick_start(cli):
    ending = run_blocks(with_short_searches((DOCS / "quick-start.md").read_text("utf-8")), cli)
    table = ending["events"]
    exact = Formula.parse("sqrt(2*pt*met*(1 - cos(dphi)))", table.attrs["units"])(table)
    assert ending["model"].predict(table) == pytest.approx(exact, rel=0.02)
    name = Formula.load("run/formula.json").name
    assert pd.read_parquet("with-formula.parquet")[name].to_numpy() == pytest.approx(
        exact, rel=0.02
    )
    assert Path("run/report.html").exists()


def test_the_readmes_examples_on_ones_own_events(cli):
    table = pd.read_parquet(HWW, columns=["m_h", "l1_pt", "l2_pt", "met"])[:1200].astype(float)
    learning, rest = table[:600], table[600:]
    is_heavy = rest.pop("m_h") > table["m_h"].median()
    for name, part in {"events": learning, "sig": rest[is_heavy], "bg": rest[~is_heavy]}.items():
        with uproot.recreate(f"{name}.root") as file:
            file["events"] = {column: values.to_numpy() for column, values in part.items()}
    with uproot.recreate("spectra.root") as file:
        file["mjj"] = np.histogram(np.random.default_rng(0).exponential(300, 5000), 12, (0, 1200))
    # The blocks before these install dcsr, and run the demo, which has a test of its own.
    text = (DOCS.parent / "README.md").read_text("utf-8").partition("On your own events")[2]
    ending = run_blocks(with_short_searches(text), cli, X=learning[rest.columns], y=learning["m_h"])
    assert ending["model"].formula_.unit == "GeV"
    assert Path("bdt/report.html").exists() and Path("mine.toml").exists()


def test_evolution_experiment(cli):
    ending = follow("tutorial-evolve.md", cli)
    assert ending["ratio"] > 1.7
    assert Path("with-mass.parquet").exists()


def test_export_to_sympy(cli):
    ending = follow("tutorial-export.md", cli)
    assert set(ending["formula"].inputs) == {"l1_pt", "l1_px", "l1_py", "met", "met_x", "met_y"}
    assert "double m_learned(" in Path("m_learned.h").read_text()


def test_learned_variables_in_a_bdt(cli):
    follow("tutorial-bdt.md", cli)
    assert list(Path().glob("*/report.html"))


def test_tagging_jets(cli, monkeypatch):
    pytest.importorskip("pythia8mc")
    pytest.importorskip("fastjet")
    monkeypatch.setenv("DCSR_CACHE", str(Path.cwd()))
    text = (DOCS / "tutorial-jets.md").read_text("utf-8").replace("--events 4000", "--events 600")
    text = text.replace("--time 20", "--generations 1 --islands 1 --population-size 32")
    text = text.replace("max_time=20", "generations=1, islands=1, population_size=32")
    ending = run_blocks(re.sub(r"(generate .*|--generations 1)", r"\1 --jobs 1", text), cli)
    assert ending["model"].formula_.is_irc_safe
    assert min(it.value for it in ending["aucs"].values()) > 0.65
    formula, tagged = Formula.load("run/formula.json"), pd.read_parquet("tagged.parquet")
    assert tagged["learned"].to_numpy() == pytest.approx(formula(ending["quark"]))
    assert "RVec" in Path("tagger.h").read_text()


def test_a_limit_with_systematics(cli):
    text = (DOCS / "tutorial-systematics.md").read_text("utf-8")
    printed = "".join(run_blocks(text.replace("--out", "--jobs 1 --out"), cli)["printed"])
    # The fit must find what the tutorial hid in its data.
    for name, truth in {r"mu_top \(free\)": 1.3, "met": 2 / 3, "ww_xs": 0}.items():
        value, error = map(float, re.findall(rf"^{name} +(\S+) ± (\S+)", printed, re.M)[-1])
        assert abs(value - truth) < 2.5 * error
    if not platform_differences():
        quoted = "".join(re.findall(r"^```text\n(.*?)^```", text, re.S | re.M))
        assert [line for line in quoted.splitlines() if line not in printed] == []
