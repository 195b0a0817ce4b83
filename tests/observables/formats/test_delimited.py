import gzip
import random

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import observables
from observables.formats import delimited, dialect

CLEAN = {"pt": [25.5, 40.0, 1031.25], "eta": [-1.5, 0.25, 2.0]}


def table_of(folder, text, name="events.csv"):
    (folder / name).write_bytes(text.encode())
    events = observables.read(folder / name)
    return events.table(events.columns)


@pytest.mark.parametrize(
    "text",
    [
        "pt,eta\n25.5,-1.5\n40,0.25\n1031.25,2",
        "pt;eta\n25,5;-1,5\n40;0,25\n1031,25;2\n",
        "\ufeffpt,eta\r\n25.5,-1.5\r\n40,0.25\r\n1031.25,2\r\n",
        " pt , eta \n 25.5, -1.5 \n40, +0.25\n1031.25, 2\n",
        "Muons of run 7\n\n# a, b\npt,eta\n25.5,-1.5\n\n,\n# note\n40,0.25\n1031.25,2\n,\n",
        "Muons,\nDate,2012-05-01\npt,eta\n25.5,−1.5\n40,0.25\n1031.25,2\n",
        "pt\teta\n25.5\t-1.5\n4e1\t0.25\n1031.25\t2\n",
        "# pt eta\n  25.5   -1.5\n  40     0.25\n1031.25  2\n",
        'pt,eta\n"25,5","-1,5"\n"40","0,25"\n"1031,25","2"\n',
        "pt,eta,\n25.5,-1.5,\n40,0.25,\n1031.25,2,\n",
        "pt,eta\n-,-\n25.5,-1.5\n40,0.25\n1031.25,2\n",
        "pt,eta\n25.5,-1.5\npt,eta\n40,0.25\n1031.25,2\n",
        "sep=;\npt;eta\n25,5;-1,5\n40;0,25\n1031,25;2\n",
        "pt eta\n0.255D+02 -1.5d+00\n4.0D+01 2.5D-01\n1.03125D+03 2.0D+00\n",
        "pt eta\n25,5 -1,5\n40 0,25\n1031,25 2\n",
        "pt,\teta\n25.5,\t-1.5\n40,\t0.25\n1031.25,\t2\n",
        "pt,eta\n25.5,-1.5,\n40,0.25,\n1031.25,2,\n",
        "pt,eta,\n25.5,-1.5\n40,0.25\n1031.25,2\n",
        "# pt, eta\n25.5 -1.5\n40 0.25\n1031.25 2\n",
        "# pt eta\n25.5,-1.5\n40,0.25\n1031.25,2\n",
        "# Muon data\n# pt [GeV] eta [-]\n25.5 -1.5\n40 0.25\n1031.25 2\n",
        "# pt eta\n# GeV 1\n25.5 -1.5\n40 0.25\n1031.25 2\n",
        "pt eta\n---- ---\n25.5 -1.5\n40 0.25\n1031.25 2\n",
        "| pt | eta |\n|---:|---:|\n| 25.5 | -1.5 |\n| 40 | 0.25 |\n| 1031.25 | 2 |\n",
    ],
)
def test_files_as_people_save_them_give_the_clean_table(tmp_path, text):
    assert table_of(tmp_path, text).to_dict("list") == CLEAN


@pytest.mark.parametrize(
    "header",
    ["pt [MeV],m(W)", "pt (MeV/c),m(W)", "pt[MEV], m(W)", "pt,m(W)\nMeV,-", "pt [MEV/C],m(W)"],
)
def test_units_come_from_the_header(tmp_path, header):
    table = table_of(tmp_path, f"{header}\n1,2\n3,4\n")
    assert list(table) == ["pt", "m(W)"]
    assert table.attrs["units"] == {"pt": "MeV"}


def test_a_table_without_a_header_keeps_its_first_row(tmp_path):
    assert table_of(tmp_path, "1,2.5\n3,4\n").to_dict("list") == {
        "column1": [1, 3],
        "column2": [2.5, 4],
    }


def test_names_text_blanks_and_long_event_numbers_survive(tmp_path):
    text = 'Δφ,event,p T,kind\n#N/A,9007199254740993,2," a, b"\n1,7,,c\n'
    table = table_of(tmp_path, text)
    assert table["event"].tolist() == [9007199254740993, 7]
    assert table["kind"].tolist() == [" a, b", "c"]
    np.testing.assert_array_equal(table[["Δφ", "p T"]], [[np.nan, 2], [1, np.nan]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("pt,eta\n", "header but no events"),
        ("pt,pt\n1,2\n", "2 columns called 'pt'"),
        ("pt,eta\n1,2\n3,x\n5,6\n", "line 3, column 'eta': 'x'"),
        ("pt,eta\n1,2\n#DIV/0!,4\n5,6\n", "line 3, column 'pt'"),
        ("pt,eta,phi\n1,2,3\n4,5,6\n7,8", "line 4: 2 cells"),
        ("pt\n1,5\n2,5\n", "line 1: the header has 1 cells"),
        ("pt\teta\n1,234\t1\n2,345\t2\n", "decimals or thousands"),
        ("tag,pt\na,1\n#2,3\nb,4\n", "line 3, may be a comment or an event"),
        ("pt,eta\n1,(2.5)\n3,(1.5)\n4,(2)\n", "column 'eta': '\\(2.5"),
        ("pt,eta\n1 234,2\n2 345,1\n3 456,2\n", "column 'pt': '1 234'"),
        ("pt,eta\n1,x\n3,4\n5,6\n", "line 2, column 'eta': 'x'"),
        ("a,b,c\n1,x,y\n3,4,5\n5,6,7\n", "line 2, column 'b': 'x'"),
        ("1,x\n3,4\n5,6\n", "line 1, column 'column2': 'x'"),
        ("pt\n#DIV/0!\n3\n4\n", "line 2, column 'pt'"),
        ("a b\n1 2\n***** *****\n3 4\n", "line 3, column 'a'"),
        ('pt,w\n1,"1,234.5"\n2,"2,345.5"\n', "column 'w': '1,234.5'"),
        ("n;m\n1;950\n2;1.234\n", "the point in '1.234' may mark decimals or thousands"),
        ("n;m\n0,4;1.234\n", "the point in '1.234' may mark"),
        ("n;m\n0,4;1\n2;0.5\n", "line 2 has a decimal comma in '0,4', but line 3 has a decimal p"),
        ("0,1\n0.5,2.5\n", "line 1, may be an event or the numbers that pandas gives"),
        ("Two words\nm g\n1 2\n", "line 2, may hold names or units"),
        ("* Row * Instance * pt *\n* 0 * 0 * 1.5 *\n* 0 * 1 * 2 *\n", "give the ROOT file"),
        pytest.param("x\n" + "1" * 1_100_000, "a line of over 1,000,000", id="long line"),
        pytest.param("x,y\n1,2\n" + "1" * 100_000 + "x,2\n3,4\n", "line 3", id="long cell"),
        ("Dear reader,\nthis is no table.\n", "no column of numbers"),
    ],
)
def test_an_ambiguous_or_broken_table_names_the_cause(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        table_of(tmp_path, text)


def test_a_star_in_a_name_separates_nothing(tmp_path):
    assert table_of(tmp_path, "boson m\nZ* 1.5\nW* 2.5\n")["boson"].tolist() == ["Z*", "W*"]


def test_what_root_scans_is_read(tmp_path):
    rule = "*" * 36 + "\n"
    rows = "".join(
        f"* {n:8} * {pt:9} * {eta:9} *\n"
        for n, pt, eta in zip(range(3), *CLEAN.values(), strict=True)
    )
    text = f"{rule}*    Row   *        pt *       eta *\n{rule}{rows}{rule}==> 3 selected entries\n"
    assert table_of(tmp_path, text).to_dict("list") == {"Row": [0, 1, 2], **CLEAN}


@pytest.mark.parametrize(
    ("table", "names"),
    [
        (pd.DataFrame(CLEAN), ["index", "pt", "eta"]),
        (pd.DataFrame(CLEAN).reset_index(), ["Unnamed: 0", "index", "pt", "eta"]),
        (pd.DataFrame(np.transpose([*CLEAN.values()])), ["index", "0", "1"]),
    ],
)
def test_the_index_of_pandas_is_bookkeeping(tmp_path, table, names):
    found = table_of(tmp_path, table.to_csv())
    assert list(found) == names
    assert found.iloc[:, -2:].T.to_numpy().tolist() == list(CLEAN.values())


@pytest.mark.parametrize(
    ("text", "column", "values"),
    [
        ("tag,pt\na,\nb,2\n", "tag", ["a", "b"]),
        ("Muon data\npt m\n1 2\n", "pt", [1]),
        ("t,x\ns,m\n1,2\n", "x", [2]),
        ("hlt,x\na|b,1.5\nc|d,2\n", "x", [1.5, 2]),
        ("tag,x\na,1\ntag,x\nb,2\n", "tag", ["a", "b"]),
        ('x,note\n1,a\n2,"b\n3,c\n', "x", [1, 2, 3]),
        ("x,y\n1,-nan\n2,NAN\n3,1\n", "x", [1, 2, 3]),
        ("# type eta phi\n1 2 3\n", "phi", [3]),
    ],
)
def test_no_event_is_lost_or_made_up(tmp_path, text, column, values):
    (tmp_path / "a.lhco.csv").write_text(text)
    events = observables.read(tmp_path / "a.lhco.csv")
    assert (events[column].tolist(), len(events)) == (values, len(values))


def test_a_total_is_refused_whichever_column_is_read(tmp_path):
    (tmp_path / "a.csv").write_text("event,pt\n1,10\n2,20\n3,30\nTotal,60\n")
    with pytest.raises(ValueError, match="line 5, column 'event': 'Total'"):
        observables.read(tmp_path / "a.csv")["pt"]


def typed(generator, table):
    """A table in a random combination of the ways in which people save one."""

    def sometimes(*lines):
        return [line for line in lines if generator.random() < 0.3]

    separator, decimal = generator.choice([",.", ";,", ";.", "\t.", "\t,", " .", "|."])
    between = separator + generator.choice(["", " "])
    heading = sometimes("Muons of run 7", "# saved by hand", "")
    heading += generator.choice(
        [[["pt [MeV]", "η", "tag"]], [["pt", "η", "tag"], ["[MEV]", "-", "-"]]]
    )
    heading = [it if isinstance(it, str) else between.join(it) for it in heading]
    mark = generator.choice(["", "\ufeff"])
    lines = [mark + heading[0], *heading[1:]]
    for row in table.itertuples(index=False):
        lines.append(between.join(f"{cell}".replace(".", decimal) for cell in row))
        if generator.random() < 0.1:
            again = [mark + heading[0], *heading[1:]]
            lines += generator.choice([[""], [separator * 2], ["# note"], again])
    end = generator.choice(["\n", "\r\n", "\r"])
    return end.join(lines) + generator.choice(["", end, end * 3])


@pytest.mark.parametrize("seed", range(40))
def test_habits_combine_at_any_block_boundary_and_below_the_sample(tmp_path, monkeypatch, seed):
    generator = random.Random(seed)
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", generator.randint(1, 300))
    monkeypatch.setattr(dialect, "SAMPLE_ROWS", 16)
    # The first fraction comes after the rows that set the dialect.
    rows = [(n + 1 if n < 20 else n + 0.25, -n, "ab"[n % 2]) for n in range(30)]
    clean = pd.DataFrame(np.array(rows, object), columns=["pt", "η", "tag"])
    found = table_of(tmp_path, typed(generator, clean))
    assert found.to_dict("list") == clean.to_dict("list")
    assert found.attrs["units"] == {"pt": "MeV"}


def test_long_whole_numbers_keep_their_digits(tmp_path):
    assert table_of(tmp_path, "time,x\n1700000000123456789,1\n")["time"][0] % 1000 == 789


def test_arrows_threads_get_no_memory_of_pythons(tmp_path, monkeypatch):
    """Freeing it while Python exits aborts the process, though too seldom to be tested for."""
    given, reader = [], pa.BufferReader
    monkeypatch.setattr(pa, "BufferReader", lambda it: given.append(it) or reader(it))
    table_of(tmp_path, "x\n1\n")
    assert [type(it) for it in given] == [pa.Buffer]
    assert given[0].is_mutable


def test_another_encoding_is_named(tmp_path):
    (tmp_path / "a.csv").write_text("pt,eta\n1,2\n", encoding="utf-16")
    with pytest.raises(ValueError, match="save it as UTF-8"):
        observables.read(tmp_path / "a.csv")


def test_blocks_of_a_compressed_file_join_up_and_count_lines(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 500)
    text = "x,y\n" + "".join(f"{row},0\n" for row in range(700)) + "0.5,0\n"
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(text.encode()))
    assert observables.read(tmp_path / "a.csv.gz")["x"].tolist() == [*range(700), 0.5]
    with pytest.raises(ValueError, match="line 703, column 'x'"):
        table_of(tmp_path, text + "oops,0\n")


@given(
    st.lists(st.tuples(*[st.floats(allow_nan=False)] * 2), min_size=1, max_size=5),
    st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", "."), (" ", "."), ("|", ".")]),
)
def test_every_float_that_pandas_writes_reads_back(tmp_path_factory, rows, marks):
    written = pd.DataFrame(rows, columns=["a", "b"])
    path = tmp_path_factory.getbasetemp() / "floats.txt"
    written.to_csv(path, sep=marks[0], decimal=marks[1], index=False)
    np.testing.assert_array_equal(observables.read(path, genuine=np.ravel(rows)).table(), written)


def test_a_padded_title_above_a_column_of_text_is_no_event(tmp_path):
    table = table_of(tmp_path, "My report,,\n,,\nname,pt,eta\nfirst,,\na,25.5,-1.5\nb,40,0.25\n")
    assert list(table["name"]) == ["first", "a", "b"]
    assert list(table["pt"]) == pytest.approx([np.nan, 25.5, 40], nan_ok=True)
