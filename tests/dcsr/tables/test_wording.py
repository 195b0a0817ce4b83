"""A library names a parameter, a command its flag, and a study its key."""

import ast
import pickle
import re
from pathlib import Path

import pandas as pd
import pytest

import dcsr
import observables
from dcsr.tables.wording import Argument, ParameterError, worded_by
from experiments.cli import main
from experiments.studies import check_study
from experiments.wording import as_flag

ROOT = Path(dcsr.__file__).parents[1]
STUDY = """
title = "A study"
[samples.events]
files = "a.parquet"
units = { nothing = "GeV" }
[stages]
"""


@pytest.mark.parametrize("library", ["dcsr", "observables", "stats"])
def test_no_library_message_names_a_flag(library):
    found = []
    for path in (ROOT / library).rglob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_bytes())))
        docstrings = {id(it.value) for it in nodes if isinstance(it, ast.Expr)}
        texts = [it for it in nodes if isinstance(it, ast.Constant) and id(it) not in docstrings]
        # A flag may stand in a whole command to run, such as `dcsr generate --particles`.
        prose = [re.sub(r"`dcsr [^`]*`", "", str(it.value)) for it in texts]
        found += [(path.name, it) for it in prose if re.search(r"(?<![\w!-])--[a-z]", it)]
    assert not found


def test_one_error_in_three_wordings(tmp_path, capsys):
    path = tmp_path / "a.parquet"
    pd.DataFrame({"x": [1.0]}).to_parquet(path)
    with pytest.raises(ParameterError, match="'nothing' in `units` matches no") as raised:
        observables.read(path, units={"nothing": "GeV"})
    assert raised.value.parameters == ["units"]

    assert main(["inspect", str(path), "--unit", "nothing=GeV"]) == 2
    assert "'nothing' in --unit matches no" in capsys.readouterr().err

    (tmp_path / "study.toml").write_text(STUDY)
    with pytest.raises(ValueError, match=r"samples\.events: 'nothing' in units matches no"):
        check_study(tmp_path / "study.toml", cache=tmp_path / "cache")


def test_an_error_from_a_worker_is_worded_by_its_receiver():
    sent = pickle.dumps(ParameterError("see ", Argument("cuts", ["x > 1"])))
    with pytest.raises(ValueError, match=r"^see --cut 'x > 1'$"), worded_by(as_flag):
        raise pickle.loads(sent)
    assert str(pickle.loads(sent)) == "see cuts=['x > 1']"
