import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from experiments.report.page import Report
from experiments.store import layouts
from experiments.store.run_folder import run_folder
from stats.display import with_error
from stats.style import plain


@dataclass
class Fit:
    values: np.ndarray


def test_users_text_stays_text_and_numbers_become_strict_json(tmp_path):
    name = r"<script>$\bad$"
    report = Report(name, kind="test", settings={"file": Path(name), "seed": 3})
    report.section(name)
    report.text(name)
    report.warning(name)
    report.table([name], [[name], [1.23456], [np.nan]], name)
    report.formula(r"\sqrt{\frac{a}{b}}", name)
    for _ in range(2):
        with report.figure(f"../{name}", name) as ax:
            ax.plot([0, 1], label=plain(name))
            ax.plot([1, 0], label=plain("_hidden"))
            assert len(ax.legend().get_texts()) == 2
    report.results["fit"] = Fit(np.array([1.0, np.nan, np.inf]))

    page = report.write(tmp_path).read_text(encoding="utf-8")

    assert "<script" not in page
    assert "<td>1.235</td>" in page
    assert page.count("src=") == page.count('src="data:') == 3
    stems = {path.stem for path in tmp_path.glob("figures/*.pdf")}
    assert stems == {"script-bad", "script-bad-1"}
    saved = json.loads((tmp_path / "results.json").read_bytes())
    assert saved["results"] == {"fit": {"values": [1.0, None, None]}}
    assert saved["settings"]["seed"] == 3
    assert saved["versions"]["numpy"] == np.__version__


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (1.23456, 0.0123, "1.235 ± 0.012"),
        (1234.5, 120, "1234 ± 120"),
        (1, 0, "1"),
        (np.nan, 1, "–"),
        (2.5e-8, 1e-9, "2.500e-08 ± 1.0e-09"),
    ],
)
def test_a_value_is_rounded_to_its_error(value, error, text):
    assert with_error(value, error) == text


def test_a_value_that_rounds_to_zero_has_no_minus_sign():
    assert with_error(0.0, 5e-6) == "0 ± 5.0e-06"
    assert with_error(0.73, 0.0998) == "0.73 ± 0.10"
    assert with_error(-0.2, 14) == "0 ± 14"
    assert with_error(-0.2, 14, signed=True) == "+0 ± 14"


def test_a_new_report_removes_the_last_ones_figures_and_no_others(tmp_path):
    (tmp_path / "figures").mkdir()
    (tmp_path / "figures/second.pdf").write_text("mine")
    for name in ("first", "second", "second"):
        report = Report("Title", kind="limit", settings={})
        with report.figure(name, "A line.") as ax:
            ax.plot([0, 1])
        with run_folder(tmp_path, layouts.LIMIT, overwrite=True) as folder:
            report.write(tmp_path, folder.is_foreign)
    assert {path.stem for path in tmp_path.glob("figures/*")} == {"second", "second-2"}
    assert (tmp_path / "figures/second.pdf").read_text() == "mine"
