"""The built-in study `jet-tagging`, from Pythia to the report, at its tiny size."""

import pytest
from matplotlib.figure import Figure

from experiments.studies import run_study

pytest.importorskip("pythia8mc")
pytest.importorskip("fastjet")


def test_formulas_and_bdts_are_scored_on_the_same_unseen_jets(tmp_path, monkeypatch):
    monkeypatch.setattr(Figure, "savefig", lambda *_, **__: None)
    done = run_study("jet-tagging", tmp_path / "out", size="tiny", jobs=1, cache=tmp_path / "cache")
    numbers = {name: number.value for name, number in done.numbers.items()}
    for task in ("qg", "w", "top"):
        assert done.formulas[f"{task}_safe"][0].is_irc_safe
        assert numbers[f"{task}_formula.ceiling.auc"] > 0.8
        for stage, rival in (("formula", "Learned"), ("safe", "Safe")):
            # The two stages compute this figure independently.
            assert numbers[f"{task}_tagger.rivals.{rival}.auc"] == pytest.approx(
                numbers[f"{task}_{stage}.auc"]
            )
        assert numbers[f"{task}_tagger.auc"] > 0.8
