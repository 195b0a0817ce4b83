"""What `--add` and several samples must not get wrong in `bdt`, `limit` and `resolution`."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import stats
from dcsr import Formula, SymbolicClassifier
from experiments.analyses.inputs import StageInputs
from experiments.analyses.selection import loading
from experiments.analyses.selection.learning import what_to_learn_from
from experiments.analyses.selection.settings import BdtSettings, SelectionSamples
from experiments.samples.naming import named_places, open_samples
from experiments.samples.reading import Reading
from experiments.store.learned import save_reading
from experiments.store.runs import record_seen

SIZE = 800


def write(path, table, **units):
    table.attrs["units"] = units
    table.to_parquet(path)
    return str(path)


def events(seed, centre=100, **columns):
    values = np.random.default_rng(seed).normal(centre, 10, (SIZE, 2))
    return pd.DataFrame(values, columns=["x", "y"]).assign(**columns)


@pytest.fixture
def files(tmp_path):
    """In MeV and single precision, as ATLAS stores them."""
    tables = {"signal": events(0, 110), "background": events(1)}
    return {
        name: [write(tmp_path / f"{name}.parquet", (1000 * it).astype("f4"), x="MeV", y="MeV")]
        for name, it in tables.items()
    }


def load_bdt(reading=None, learn=None, **samples):
    files = SelectionSamples(**samples)
    opened = open_samples(named_places(files.signal, files.background), reading or Reading())
    inputs = StageInputs("", 0, 1, {it.name: it for it in opened}, {}, {}, {}, None, None)
    return loading.load(inputs, files, BdtSettings(learn=learn), {})


def test_only_the_events_that_chose_a_selections_inputs_are_left_out(
    files, tmp_path, template_events
):
    data, chose = load_bdt(**files).data, np.arange(2 * SIZE) % 4 > 0
    for name, judged in (("plain", data), ("searched", data.not_judged_on(chose))):
        validation = stats.cross_validate(judged, None, stats.Fisher(), jobs=1)
        (tmp_path / name).mkdir()
        validation.selection().save(tmp_path / name / "selection.skops")
        loaded = template_events([], **files, add=[tmp_path / name])
        out_of_fold = validation.scores[data.is_signal & (judged.judging_weights != 0)]
        assert loaded.signal.table[name].to_numpy() == pytest.approx(out_of_fold)
        assert loaded.background.weights.sum() == pytest.approx(SIZE)


def test_a_search_leaves_a_quarter_and_one_without_a_record_nothing(
    files, tmp_path, template_events
):
    data = stats.search_variables(load_bdt(**files).data, 1, None, stats.Fisher(), jobs=1).held_out
    selection, run = (
        stats.cross_validate(data, None, stats.Fisher(), jobs=1).selection(),
        tmp_path / "run",
    )
    run.mkdir()
    selection.save(run / "selection.skops")
    assert len(template_events([], **files, add=[run]).signal.table) == SIZE / 4
    replace(selection, choosing=None).save(run / "selection.skops", overwrite=True)
    assert len(template_events([], **files, add=[run]).signal.table) == SIZE
    (run / "search.json").touch()
    with pytest.raises(ValueError, match="give independent events"):
        template_events([], **files, add=[run])


@pytest.mark.parametrize(("units", "factor"), [(None, 1), ({"x": "MeV"}, 1e-3)])
def test_a_formula_gets_the_units_that_it_was_learned_in(
    files, tmp_path, units, factor, template_events
):
    formula, signal = Formula.parse("2*x", units=units), pd.read_parquet(files["signal"][0])
    record_seen(tmp_path / "run", [formula], signal[:300])
    formula.save(tmp_path / "run" / "formula.json")
    files["background"] = [write(tmp_path / "gev.parquet", events(1), x="GeV")]
    loaded = template_events([], **files, add=[tmp_path / "run"])
    assert loaded.signal.table["run"].to_numpy() == pytest.approx(2 * factor * signal.x[300:])
    assert loaded.background.table["run"].to_numpy() == pytest.approx(2e3 * factor * events(1).x)


def test_bdt_reads_each_added_run_in_its_own_way(files, tmp_path):
    runs = [tmp_path / "a", tmp_path / "b"]
    for factor, run in enumerate(runs, 2):
        save_reading(Reading(define=[f"z={factor}*x"]), run)
        Formula.parse("z", units={"z": "GeV"}, name=run.name).save(run / "formula.json")
    table = load_bdt(**files, add=runs).data.table
    assert table[["a", "b"]].to_numpy() == pytest.approx(np.outer(table.x, [2, 3]))


@pytest.mark.parametrize(
    ("table", "units", "message"),
    [
        (events(1), {}, "'x' has a unit in the sample 'signal' but none in 'other'"),
        (events(1, weight=0.1), {"x": "GeV"}, "'signal' has no event weights, but 'other' has"),
    ],
)
@pytest.mark.parametrize("command", ["bdt", "limit"])
def test_samples_that_cannot_be_compared_are_refused(
    cli, files, tmp_path, command, table, units, message
):
    other = write(tmp_path / "file.parquet", table, **units)
    samples = "--signal", *files["signal"], "--background", f"other={other}"
    samples += ("--background-uncertainty", 0.1)
    assert message in cli(command, *samples, "--variable", "x", "--out", tmp_path / "out").err


def test_copies_of_an_event_change_no_yield_and_no_error(tmp_path, template_events):
    def channel(copies):
        files = {
            name: [write(tmp_path / f"{name}.parquet", pd.concat([table] * copies))]
            for seed, name in enumerate(("signal", "background"))
            for table in [events(seed, event=range(SIZE), weight=1 / copies)]
        }
        loaded = template_events(["x"], **files, scale=["signal=0.5"])
        return stats.channels_from_events(loaded, "x").by_mass[None][0]

    once, thrice = channel(1), channel(3)
    assert (once.signal_errors**2).sum() == pytest.approx(SIZE / 4)
    for name in ("signal", "background", "signal_errors", "background_errors"):
        assert getattr(thrice, name) == pytest.approx(getattr(once, name))


def test_a_correction_that_cannot_be_made_is_not_skipped(files, tmp_path, template_events):
    save_reading(Reading(define=["x=x*k"]), tmp_path / "run")
    Formula.parse("x", units={"x": "GeV"}).save(tmp_path / "run" / "formula.json")
    files["add"] = [tmp_path / "run"]
    with pytest.raises(ValueError, match="pass --define 'x=x'"):
        template_events([], **files)
    table = template_events(["x"], Reading(define=["x=x"]), **files).signal.table
    assert table["run"].to_numpy() == pytest.approx(table["x"].to_numpy())


def test_a_value_declared_genuine_is_learned_from(tmp_path):
    files = {
        name: [
            write(tmp_path / f"{name}.parquet", table.assign(y=table.y.mask(table.y > 120, 9999)))
        ]
        for name, table in {"signal": events(0, 110), "background": events(1)}.items()
    }
    loaded = load_bdt(Reading(genuine=[9999]), learn={}, **files)
    model = SymbolicClassifier(generations=1, **what_to_learn_from(loaded.data, loaded.terminals))
    assert set(model.fit(loaded.data.inputs(), loaded.data.is_signal).inputs_) == {"x", "y"}
