"""Weights become cross sections, from generators' files and from whatever dcsr makes of them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import uproot

import observables

FORMATS = ["parquet", "root", "csv", "tsv"]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def lhe_text(weights, strategy=-4, stated=(3.0,), error=0.01, header=""):
    """Event n has the scale n + 1 GeV. A tuple of weights is an event group."""

    def event(number, weight):
        return f"<event>\n1 1 {weight} {number + 1} 0 0\n11 1 0 0 0 0 3 4 0 5 0 0 9\n</event>\n"

    events = [
        f"<eventgroup>\n{''.join(event(n, it) for it in weight)}</eventgroup>\n"
        if isinstance(weight, tuple)
        else event(n, weight)
        for n, weight in enumerate(weights)
    ]
    processes = "".join(f"{it} {error} 1 {n}\n" for n, it in enumerate(stated))
    return (
        f'<LesHouchesEvents version="3.0">\n<header>\n{header}\n</header>\n<init>\n'
        f"2212 2212 6500 6500 0 0 0 0 {strategy} {len(stated)}\n{processes}</init>\n"
        f"{''.join(events)}</LesHouchesEvents>\n"
    )


def saved(name, text):
    with open(name, "w") as file:  # noqa: PTH123
        file.write(text)
    return name


def lhe(name, *arguments, **options):
    return saved(name, lhe_text(*arguments, **options))


def hepmc_text(weights, estimates):
    events = "".join(
        f"E {n} 0 1\nU GEV MM\nW {weight}\n"
        + (f"A 0 GenCrossSection {estimate} 0.01 -1 -1\n" if estimate else "")
        + "P 1 0 11 3 4 0 5 0 1\n"
        for n, (weight, estimate) in enumerate(zip(weights, estimates, strict=True))
    )
    listing = "HepMC::Asciiv3-{}_EVENT_LISTING\n"
    return f"HepMC::Version 3.02.05\n{listing.format('START')}{events}{listing.format('END')}"


def nano(name, weights, runs=None, count=None):
    size = len(weights)
    with uproot.recreate(name) as file:
        columns = {"scale": np.arange(1.0, size + 1), "puWeight": np.full(size, 0.9)}
        file.mktree("Events", {"genWeight": np.array(weights, np.float32), **columns})
        if runs:
            counts = {"genEventCount": np.array(count)} if count else {}
            file.mktree("Runs", {"genEventSumw": np.array(runs, float), **counts})
    return name


def femtobarns(paths, cross_section=None, **options):
    events = observables.read(paths, **options)
    return events.to_femtobarns(cross_section) * events.weights.sum()


@pytest.mark.parametrize(
    ("weights", "options", "picobarns"),
    [
        ([5, 5, -5, 5], {}, 2.5),
        ([2, 6], {"strategy": 4, "stated": (-1,)}, 4),
        ([2, 6], {"strategy": 1}, 4),
        ([1, 1, 1], {"strategy": 3, "stated": (3, 0.5)}, 3.5),
        ([1, -1, 1], {"strategy": -3}, 3),
        ([0.2, 0.7], {"strategy": 2}, 3),
        ([0.5] * 4, {"header": " sum = event_norm ! average/sum"}, 3),
        ([1] * 4, {"header": "<!--\n unity = event_norm\n-->"}, 3),
        ([3] * 4, {"header": " average = event_norm ! sum = event_norm"}, 3),
        ([(9, -5), (1, 2, -1)], {}, 3),
    ],
)
def test_lhe_weights_follow_their_strategy(weights, options, picobarns):
    assert femtobarns(lhe("a.lhe", weights, **options)) == pytest.approx(1000 * picobarns)


@pytest.mark.parametrize(
    ("weights", "options"),
    [
        ([1, 1], {"strategy": 3, "stated": (1,), "error": 1e14}),
        ([1, 1], {"strategy": 3, "stated": (-1,)}),
        ([1, 2], {"strategy": 2, "stated": (1, 2)}),
        ([0.75] * 4, {}),
    ],
)
def test_an_lhe_file_without_a_usable_cross_section_needs_one(weights, options):
    path = lhe("a.lhe", weights, **options)
    with pytest.raises(ValueError, match="no usable cross section"):
        femtobarns(path)
    assert femtobarns(path, "2 pb") == pytest.approx(2000)


def test_cuts_lower_the_yield_and_the_weights_stay_as_written():
    path = lhe("a.lhe", [5, 5, -5, 5])
    assert femtobarns(path, cuts=["scale < 3"]) == pytest.approx(2500)
    assert femtobarns(path, 10, cuts=["scale > 3"]) == pytest.approx(5)
    assert observables.read(path).weights.tolist() == [5, 5, -5, 5]
    # That its weights are in pb does not make them add up.
    assert femtobarns(path, units={"weight": "pb"}, weight="weight") == pytest.approx(2500)


def test_files_of_one_process_share_its_cross_section():
    texts = [lhe_text([3.0] * 2), lhe_text([3.1] * 6, stated=(3.1,))]
    paths = [saved(f"{n}.lhe", text) for n, text in enumerate(texts)]
    assert femtobarns(paths) == pytest.approx(3075)
    assert femtobarns(saved("joined.lhe", "".join(texts))) == pytest.approx(3075)
    # By chance, a few events of a sample with negative weights may all be positive.
    signed = [lhe("few.lhe", [5] * 5), lhe("many.lhe", [5, 5, 5, 5, -5] * 99)]
    assert femtobarns(signed) == pytest.approx(1000 * (25 + 15 * 99) / 500)


def test_files_of_different_processes_are_refused():
    texts = [lhe_text([3] * 4), lhe_text([4] * 4, stated=(4,))]
    paths = [saved(f"{n}.lhe", text) for n, text in enumerate(texts)]
    for sample in (paths, saved("joined.lhe", "".join(texts))):
        with pytest.raises(ValueError, match=r"3000 fb .* 4000 fb.* a sample of its own"):
            femtobarns(sample)
    with pytest.raises(ValueError, match="a sample of their own"):
        femtobarns([saved("plain.csv", "weight\n1\n"), paths[0]])


def test_hepmc_has_the_last_estimate_of_each_job():
    first, second = hepmc_text([2, 1, 1], [9, 5, 4]), hepmc_text([1], [4.1])
    assert femtobarns(saved("a.hepmc", first)) == pytest.approx(4000)
    assert femtobarns("a.hepmc", cuts=["event == 0"]) == pytest.approx(2000)
    assert femtobarns(saved("joined.hepmc", first + second)) == pytest.approx(4025)
    with pytest.raises(ValueError, match="no usable cross section"):
        femtobarns(saved("bare.hepmc", hepmc_text([1], [None])))


def test_delphes_states_its_cross_section_or_needs_one():
    import awkward as ak

    for name, estimates in (("good.root", [7.0, 2.0]), ("unset.root", [-1.6e-23] * 2)):
        columns = {"Event.Weight": [3.0, 1.0], "Event.CrossSection": estimates}
        with uproot.recreate(name) as file:
            file.mktree("Delphes", {k: ak.Array([[it] for it in v]) for k, v in columns.items()})
    assert femtobarns("good.root") == pytest.approx(2000)
    with pytest.raises(ValueError, match="cross section"):
        femtobarns("unset.root")


def test_nanoaod_is_normalised_to_the_events_before_its_skim():
    paths = [nano("a.root", [10, 10], [60, 40]), nano("b.root", [10, -10, 10], [300])]
    assert femtobarns(paths, "2 pb") == pytest.approx(2000 * 30 / 400)
    assert femtobarns(paths, 2000, weight="genWeight*puWeight") == pytest.approx(0.9 * 150)
    assert femtobarns(paths, 2000, weight="genWeight/10") == pytest.approx(150)
    with pytest.raises(ValueError, match="only some of the generated events"):
        femtobarns(paths, 2000, weight="sign(genWeight)")
    assert femtobarns(nano("whole.root", [10, 10], [20], [2]), 7, weight="1") == pytest.approx(7)
    assert femtobarns(nano("no-runs.root", [10, 30]), 8, cuts=["scale < 2"]) == pytest.approx(2)


def test_the_sum_of_weights_spans_the_files_of_a_sample():
    paths = [nano("a.root", [10, 10], [60, 40]), nano("b.root", [20], [300])]
    events = observables.read(paths, definitions={"share": "genWeight/genEventSumw"})
    assert events["share"].tolist() == [0.025, 0.025, 0.05]
    assert femtobarns(paths, weight="2 pb*genWeight/genEventSumw") == pytest.approx(200)
    assert femtobarns(paths, "2 pb", weight="genWeight/genEventSumw") == pytest.approx(200)
    with pytest.raises(ValueError, match="normalised with genEventSumw already"):
        femtobarns(paths, "2 pb", weight="puWeight*genWeight/genEventSumw")
    with pytest.raises(ValueError, match=r"c\.root has no tree Runs"):
        femtobarns([*paths, nano("c.root", [1])], weight="genWeight/genEventSumw")


@pytest.mark.parametrize(
    ("header", "weight", "expected"),
    [
        ("weight,k", None, 4),
        ("weight [pb],k", None, 4000),
        ("genWeight [ab],k", None, 0.004),
        ("w,k", "w", 4),
        ("w [pb],k", "w*k", 8000),
        ("w [pb],k", "w*(1000)", 4e6),
        ("genWeight,k", "genWeight*k/4", 2),
        ("genWeight,k", "3 pb*genWeight/4", 3000),
        ("w [pb],k", "1000*w", 4000),
        ("w [pb],k", "w*k*(k > 1)/0.001", 8000),
        ("w [ab],k", "w/1000", 0.004),
        ("w [pb],k", "w/1000", 4),
        ("genWeight,PSWeight", "genWeight*PSWeight", "not normalised"),
        ("genWeight,muon_SF", "genWeight*muon_SF", "not normalised"),
        ("weight [-],k", None, "not normalised"),
        ("Weight,k", None, "not normalised"),
        ("genWeight,k", None, "give the weight's unit"),
        ("genWeight,k", "genWeight", "not normalised"),
        ("mcWeight,scaleFactor_PILEUP", "mcWeight*scaleFactor_PILEUP", "not normalised"),
        ("x,k", None, "no event weights"),
    ],
)
def test_a_table_has_weights_in_fb_only_if_it_or_the_user_says_so(header, weight, expected):
    path = saved("a.csv", f"{header}\n1,2\n3,2\n")
    if isinstance(expected, str):
        with pytest.raises(ValueError, match=expected):
            femtobarns(path, weight=weight)
    else:
        assert femtobarns(path, weight=weight) == pytest.approx(expected)
    assert femtobarns(path, "0.5 pb", weight=weight) == pytest.approx(500)


def test_weights_that_are_cross_sections_add_up_in_any_unit():
    paths = [saved("a.csv", "x,weight [pb]\n0,1\n"), saved("b.csv", "x,weight [fb]\n0,500\n")]
    assert femtobarns(paths) == pytest.approx(1500)
    assert femtobarns(paths, 30) == pytest.approx(30)


@pytest.mark.parametrize("given", [0, -1, float("nan"), "3 GeV", "much"])
def test_a_cross_section_is_a_positive_area(given):
    with pytest.raises(ValueError, match=r"positive|cannot"):
        femtobarns(saved("a.csv", "weight\n1\n"), given)


@pytest.mark.parametrize("suffix", FORMATS)
def test_seeds_of_one_simulation_share_its_cross_section(suffix, cli):
    def generated(process, seed):
        table = pd.DataFrame({"weight": [1.0, 2.0]})
        settings = {"process": process, "seed": seed, "events": 2 + seed}
        record = {"format": "dcsr-simulation", "settings": settings}
        table.attrs = {"units": {"weight": "fb"}, "simulation": record}
        observables.write(table, path := f"{process}{seed}.{suffix}")
        return path

    first, second, other = generated("ww", 1), generated("ww", 2), generated("tt", 1)
    assert femtobarns([first, second]) == pytest.approx(3)
    assert femtobarns([first, other]) == pytest.approx(6)
    with pytest.raises(ValueError, match="several seeds"):
        femtobarns([first, second, other])
    for out in ("both.parquet", "both.csv"):
        assert cli("compute", first, second, "--out", out).status == 0
        assert femtobarns(out) == pytest.approx(3)
    if suffix in ("csv", "tsv"):
        joined = saved(f"cat.{suffix}", Path(first).read_text() + Path(second).read_text())
        assert femtobarns(joined) == pytest.approx(3)


@pytest.mark.parametrize("weight", ["1.2*weight", "weight*scale", "weight_variations[0]"])
def test_a_weight_made_from_an_lhe_weight_does_not_pass_for_fb(weight):
    path = lhe("a.lhe", [3.0] * 4)
    with pytest.raises(ValueError, match="may or may not be in fb"):
        femtobarns(path, weight=weight)
    assert femtobarns(path, weight="250 fb * weight") == pytest.approx(3000)


@pytest.mark.parametrize(("weight", "expected"), [("w", True), ("139000*w", False)])
def test_a_weight_that_is_scaled_by_hand_may_be_a_yield_already(weight, expected):
    events = observables.read(saved("a.csv", "w [pb],x\n1,2\n"), weight=weight)
    assert events.states_cross_section is expected


def outcome(*arguments, **options):
    try:
        return pytest.approx(femtobarns(*arguments, **options))
    except ValueError:
        return "refused"


SAMPLES = {
    "lhe": lambda: [lhe("a.lhe", [3.0, 3.0, 3.0]), lhe("b.lhe", [3.0, 3.0])],
    "skim": lambda: [nano("a.root", [10, 20, 30], [100]), nano("b.root", [10, 20], [300])],
    "generator": lambda: [nano("a.root", [10, 20, 30]), nano("b.root", [10, 20])],
    "pb": lambda: [saved(f"{it}.csv", "scale,weight [pb]\n1,1\n2,2\n3,5\n") for it in "ab"],
    "unweighted": lambda: [saved(f"{it}.csv", "scale\n1\n2\n3\n") for it in "ab"],
}


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("cuts", [[], ["scale > 1"]])
@pytest.mark.parametrize("sample", SAMPLES)
def test_an_output_gives_the_same_yield_or_a_refusal(cli, sample, cuts, suffix):
    paths = SAMPLES[sample]()
    options = ["--variable", "scale", *(word for cut in cuts for word in ("--cut", cut))]
    outputs = [f"{n}.{suffix}" for n in range(len(paths))]
    for path, out in zip(paths, outputs, strict=True):
        assert cli("compute", path, *options, "--out", out).status == 0
    # Joined by a second command, the outputs must still be normalised.
    assert cli("compute", *outputs, "--out", "joined.parquet").status == 0
    passed = ["passed"] if cuts and suffix == "root" else []
    for given in (None, 50):
        right = outcome(paths, given, cuts=cuts)
        assert right != "refused" or given is None
        for files in (outputs, "joined.parquet"):
            found = outcome(files, given, cuts=passed)
            if found == "refused" and suffix in ("csv", "tsv"):
                assert cuts or sample == "skim" or (given is None and sample != "pb")
            else:
                assert found == (right if right == "refused" else right.expected)


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
@pytest.mark.parametrize("sample", ["lhe", "skim"])
def test_weights_that_apply_copies_do_not_pass_for_fb(cli, sample, suffix):
    from dcsr import Formula

    paths = SAMPLES[sample]()
    Formula.parse("2*scale").save("formula.json")
    out = f"out.{suffix}"
    assert cli("apply", "formula.json", *paths, "--out", out).status == 0
    for given in (None, 50):
        right, found = outcome(paths, given), outcome(out, given)
        allowed = [right if right == "refused" else right.expected]
        assert found in allowed + ["refused"] * (suffix == "csv")


def test_a_table_that_pandas_has_changed_has_lost_its_normalisation(cli):
    assert cli("compute", lhe("a.lhe", [3.0] * 4), "--out", "a.parquet").status == 0
    table = pd.read_parquet("a.parquet")
    table.assign(weight=2 * table["weight"]).to_parquet("b.parquet")
    with pytest.raises(ValueError, match="not normalised"):
        femtobarns("b.parquet")
