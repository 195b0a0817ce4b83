"""Text comes back from a CSV file as it was written, and is text to a spreadsheet."""

import csv

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import observables
from observables.formats import delimited

MISREAD = ["007", "1e5", "-1.5", "1,5", "3-4", "50%", "NA", "nan", "#N/A", "TRUE", "inf", ""]
FORMULAS = ["=1+1", " =A1", "@x", "+a", "\t=1", "\r=1"]
PLAIN = ["4mu", "2e2mu", "'tis", " a ", '"b"', 'say "hi"', "a,b", "#c", "x\n\n# y\r\n", "Δφ"]


def round_trip(path, texts):
    table = pd.DataFrame({"text": texts, "x": 0.5, "'=last": texts})
    observables.write(table, path, overwrite=True)
    pd.testing.assert_frame_equal(observables.read(path).table(list(table)), table)


@pytest.mark.parametrize("suffix", [".csv", ".tsv"])
def test_awkward_text_survives_alone_and_together(tmp_path, suffix):
    texts = [*MISREAD, *FORMULAS, *PLAIN, "'", "''", "'007", "''=1"]
    for column in ([*texts, None], *([text] * 2 for text in texts)):
        round_trip(tmp_path / f"a{suffix}", column)


@given(st.lists(st.text("'\"=-,;| \t\r\n\xa0#07.eNA", max_size=5), min_size=1, max_size=6))
def test_any_text_survives(tmp_path_factory, texts):
    round_trip(tmp_path_factory.getbasetemp() / "any.csv", texts)


def test_a_cell_may_span_two_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 7)
    round_trip(tmp_path / "a.csv", PLAIN * 3)


def test_other_programs_see_a_mark_only_where_they_would_misread(tmp_path):
    observables.write(pd.DataFrame({"t": MISREAD + FORMULAS + PLAIN, "x": 1}), tmp_path / "a.csv")
    with (tmp_path / "a.csv").open(newline="", encoding="utf-8") as file:
        seen = [row["t"] for row in csv.DictReader(file)]
    assert seen == [f"'{text}" for text in MISREAD + FORMULAS] + PLAIN


def test_categories_are_marked_too(tmp_path):
    observables.write(pd.DataFrame({"t": pd.Categorical(["=1"]), "x": 1}), tmp_path / "a.csv")
    assert pd.read_csv(tmp_path / "a.csv")["t"].tolist() == ["'=1"]


def test_other_programs_quotes_keep_their_meaning(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("""# a "note\nq,"x ",t\n'+'," 1.5","two\nlines"\n'-',"2",NA\n""")
    found = observables.read(path).table(["q", "x", "t"]).to_dict("list")
    assert found == {"q": ["'+'", "'-'"], "x": [1.5, 2], "t": ["two\nlines", "NA"]}
    path.write_text('t,x\n"two\nlines",1\na,2\nb,oops\nc,3\n')
    with pytest.raises(ValueError, match="line 5, column 'x'"):
        observables.read(path).table()
