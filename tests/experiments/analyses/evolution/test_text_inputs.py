import numpy as np
import pandas as pd


def test_text_categories_are_learned_applied_and_printed_as_a_definition(
    cli, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"e": rng.uniform(1, 9, 400), "part": rng.choice(["in", "out"], 400)})
    table["y"] = table["e"] * np.where(table["part"] == "in", 3, 1)
    table["note"] = [f"row {i}" for i in range(400)]
    table.to_csv("t.csv", index=False)
    units = "--unit", "e=GeV", "--unit", "y=GeV"
    search = "--target", "y", "--generations", 3, "--jobs", 1, "--seed", 0
    outcome = cli("evolve", "t.csv", *units, *search, "--out", "run")
    assert outcome.status == 0, outcome.err
    assert "Input (text, taken as categories): part" in outcome.err
    assert "too varied for categories, or of one kind): note" in outcome.err

    defined = f"again={cli('export', 'run', '--to', 'text').out.strip()}"
    outcome = cli("apply", "run", "t.csv", "--define", defined, "--name", "f", "--out", "o.parquet")
    assert outcome.status == 0, outcome.err
    applied = pd.read_parquet("o.parquet")
    np.testing.assert_allclose(applied[["f", "again"]].T, [table["y"]] * 2)

    table.assign(part="IN").to_csv("new.csv", index=False)
    outcome = cli("apply", "run", "new.csv", "--out", "new.parquet")
    assert outcome.status and "'IN', which is none of the categories" in outcome.err
