"""A finished study as report.html, results.json, figures and the stages' own files."""

import glob
import math
import re
import sys
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from html import escape
from importlib.metadata import version
from pathlib import Path
from typing import Any

from dcsr import Formula
from dcsr.notebook import equation_html
from dcsr.tables.display import NOT_TYPESET, TextTable, as_html, cell_text
from dcsr.tables.roles import Role
from experiments.analyses.claims import SIGMAS, Claim, Comparison, Verdict
from experiments.analyses.likelihood.events import yield_roles
from experiments.analyses.stage import Stage
from experiments.report.page import Report
from experiments.report.variations import show_variations
from experiments.samples.lists import list_roles, lists_of_stage
from experiments.samples.options import vary_of
from experiments.samples.roles import SCORE_SOURCE, TARGET, choose_inputs, say_roles, show_roles
from experiments.settings import SampleReference, VariableReference
from experiments.simulation.pythia import pythia_version
from experiments.store import layouts
from experiments.store.output import write_bytes
from experiments.store.run_folder import RunFolder
from experiments.studies.loading import Study
from experiments.studies.sample_settings import GeneratedSampleKeys
from experiments.studies.samples import StudySample
from stats.base.estimates import Estimate
from stats.display import MAX_ROWS, with_error


@dataclass(frozen=True)
class Finished:
    """A stage's result, and its files in the cache."""

    result: Any
    folder: Path
    files: list[str]
    digest: str


@dataclass(frozen=True)
class StudyResults:
    """`numbers` go by `STAGE.NAME`, `verdicts` by claim, and `results` and `formulas` by stage."""

    report: Path
    numbers: dict[str, Estimate]
    verdicts: dict[str, Verdict]
    results: dict[str, Any] = field(repr=False)
    formulas: dict[str, list[Formula]]

    def _repr_html_(self) -> str:
        rows = list(self.numbers.items())
        caption = f"{min(len(rows), MAX_ROWS)} of {len(rows):,} numbers; see {self.report}"
        parts = (
            [as_html([TextTable(("Claim", "Verdict"), self.verdicts.items())])]
            if self.verdicts
            else []
        )
        for stage, formulas in self.formulas.items():
            parts.append(f"<h4 {NOT_TYPESET}>{escape(stage)}</h4>")
            parts += map(equation_html, formulas)
        return "".join(parts) + as_html([TextTable(("Number", "Value"), rows[:MAX_ROWS], caption)])


def publish(
    study: Study,
    samples: Mapping[str, StudySample],
    finished: Mapping[str, Finished],
    folder: RunFolder,
) -> StudyResults:
    heading = study.heading
    report = Report(heading.title, kind="study", settings=_settings(study))
    own = {name: stage.numbers(finished[name].result) for name, stage in study.stages.items()}
    numbers = {f"{name}.{key}": it for name, each in own.items() for key, it in each.items()}
    if study.size != "full":
        report.warning(
            f"This is the {study.size} size: its samples are small and its searches short."
        )
    if heading.paper:
        report.text(f"After {heading.paper}.")
    _paragraphs(report, heading.text)
    report.results["claims"] = _show_claims(report, heading.claims, numbers)
    report.results["numbers"] = numbers
    report.results["samples"] = _show_samples(report, samples, _blind(study, samples))
    report.results["roles"] = _show_roles(report, study, samples)
    report.results["stages"] = {
        name: _show_stage(report, name, stage, finished[name].result, own[name], bool(heading.vary))
        for name, stage in study.stages.items()
    }
    files = _stage_files(finished)
    folder.reserve(*map(glob.escape, files))
    report.results["files"] = list(files)
    page = report.write(folder.path, folder.is_foreign)
    for target, source in files.items():
        write_bytes(folder.path / target, source.read_bytes())
    if not _is_run_from(study, folder):
        write_bytes(folder.path / layouts.STUDY_FILE, study.source.encode())
    formulas = {name: it.formulas(finished[name].result) for name, it in study.stages.items()}
    return StudyResults(
        page,
        numbers,
        {claim.claim: claim.verdict(numbers) for claim in heading.claims},
        {name: done.result for name, done in finished.items()},
        {name: learned for name, learned in formulas.items() if learned},
    )


def _settings(study: Study) -> dict[str, object]:
    heading = study.heading
    settings = {"study": study.path.name, "size": study.size, "seed": heading.seed}
    if any(isinstance(sample, GeneratedSampleKeys) for sample in study.samples.values()):
        settings["generator"] = f"pythia8mc {pythia_version()}, fastjet {version('fastjet')}"
    samples = {
        f"samples.{name}": it.model_dump(by_alias=True) for name, it in study.samples.items()
    }
    return (
        settings
        | samples
        | {f"stages.{name}": it.model_dump() for name, it in study.stages.items()}
    )


def _paragraphs(report: Report, text: str) -> None:
    for paragraph in filter(str.strip, re.split(r"\n\s*\n", text)):
        report.text(" ".join(paragraph.split()))


def _show_claims(
    report: Report, claims: list[Claim], numbers: dict[str, Estimate]
) -> list[dict[str, Any]]:
    if claims:
        report.section("Claims")
        report.text(
            f"A test is confirmed if its number lies inside the range by {SIGMAS} errors, "
            "not confirmed if it lies that far outside, and otherwise undecided. "
            "A claim has the verdict of its weakest test."
        )
    records = []
    for claim in claims:
        verdict = claim.verdict(numbers)
        report.verdict(verdict.capitalize(), claim.claim)
        tests = [
            (it.label, it.requirement, it.measured(numbers), it.verdict(numbers))
            for it in claim.tests
        ]
        report.table(
            ["Test", "Required", "Measured", "Verdict"], tests, " ".join(claim.why.split())
        )
        keys = ("quantity", "required", "measured", "verdict")
        listed = [dict(zip(keys, test, strict=True)) for test in tests]
        records.append(
            {"claim": claim.claim, "verdict": verdict, "tests": listed, "why": claim.why}
        )
    return records


def _blind(study: Study, samples: Mapping[str, StudySample]) -> list[str]:
    """The data whose number of events would tell how many lie in a blind signal region."""
    stages = study.stages.values()
    blind = [it for it in stages if getattr(it, "data", ()) and not getattr(it, "unblind", True)]
    shown = {name for it in stages if it not in blind for name in it.named(SampleReference)}
    return [name for name, it in samples.items() if blind and it.observed and name not in shown]


def _show_samples(
    report: Report, samples: Mapping[str, StudySample], blind: list[str]
) -> dict[str, Any]:
    if not samples:
        return {}
    report.section("Samples")
    hidden = {name: {"blind": True} | samples[name].provenance for name in blind}
    samples = {name: it for name, it in samples.items() if name not in blind}
    if blind:
        report.text(f"The events of {', '.join(blind)} are not counted here, to keep them blind.")
    rows = []
    for name, sample in samples.items():
        flow, weights = sample.cut_flow, sample.read([])[1]
        counts = (f"{flow['events'].iloc[row]:,}" for row in (0, -1))
        expected = with_error(weights.sum(), math.sqrt((weights**2).sum()))
        rows.append([name, " ".join(sample.settings.text.split()), *counts, expected])
    header = ["Sample", "What it is", "Events", "After cuts", "Expected events"]
    summed = "Expected events are the sum of weights, over all masses where there are several."
    report.table(header, rows, summed)
    # Samples with the same cuts share a table.
    alike: dict[tuple[str, ...], list[StudySample]] = {}
    for sample in samples.values():
        alike.setdefault(tuple(sample.cut_flow["cut"]), []).append(sample)
    for cuts, group in alike.items():
        if len(cuts) > 1:
            columns = [_flow_cells(sample) for sample in group]
            report.table(
                ["Cut", *(sample.name for sample in group)],
                zip(cuts, *columns, strict=True),
                "Cut flow: expected events, with the number in the sample in brackets.",
            )
    return {
        name: {"cut_flow": it.cut_flow} | it.provenance for name, it in samples.items()
    } | hidden


def _show_roles(report: Report, study: Study, samples: Mapping[str, StudySample]) -> dict[str, Any]:
    """A table for each set of samples whose columns have the same roles."""
    alike: dict[tuple[tuple[str, Role], ...], list[str]] = {}
    for name, sample in samples.items():
        stages = [it for it in study.stages.values() if name in it.named(SampleReference)]
        named = [variable for stage in stages for variable in stage.named(VariableReference)]
        offered = [member for variable in named for member in sample.members(variable)]
        targets = {getattr(stage, "target", "") for stage in stages}
        uses = dict.fromkeys(targets.intersection(sample.outline.columns), TARGET)
        weights = {name for stage in stages for name in getattr(stage, "coupling_columns", ())}
        weights = weights.intersection(sample.outline.columns) - {sample.outline.weight_name}
        uses |= dict.fromkeys(weights, SCORE_SOURCE)
        if any(getattr(stage, "yield_table", None) == name for stage in stages):
            roles = yield_roles(sample.outline)
        else:
            over = {key: it for stage in stages for key, it in lists_of_stage(stage).items()}
            fields = list_roles([sample], over, named)
            roles = choose_inputs(
                [sample], named, uses=uses, offered=offered, has_classes=True, fields=fields
            )
        alike.setdefault(tuple(roles.items()), []).append(name)
    results: dict[str, Any] = {}
    for items, names in alike.items():
        caption = f"What the stages take each column of {', '.join(names)} for."
        print(caption, file=sys.stderr)
        say_roles(dict(items))
        results |= dict.fromkeys(names, show_roles(report, dict(items), caption))
    return results


def _flow_cells(sample: StudySample) -> list[str]:
    cells = []
    for _, events, expected in sample.cut_flow.itertuples(index=False):
        shown = f"{expected:,.0f}" if abs(expected) >= 1000 else cell_text(expected)
        cells.append(f"{shown} ({events:,})")
    return cells


def _show_stage(
    report: Report,
    name: str,
    stage: Stage,
    result: Any,
    numbers: dict[str, Estimate],
    study_varies: bool,
) -> dict[str, Any]:
    with report.chapter(name, stage.title or name):
        _paragraphs(report, stage.text)
        if study_varies and not vary_of(stage):
            report.text("None of the study's variations enters this stage.")
        stage.show(report, result)
        show_variations(report, vary_of(stage))
        if stage.compare:
            report.section("Beside the paper")
            _show_comparisons(report, stage.compare, numbers)
    comparisons = [
        {"quantity": it.label, "paper": it.paper, "ours": it.measured(numbers), "why": it.why}
        for it in stage.compare
    ]
    return {"kind": stage.kind, "comparisons": comparisons, "details": stage.details(result)}


def _show_comparisons(
    report: Report, comparisons: list[Comparison], numbers: dict[str, Estimate]
) -> None:
    rows = []
    for it in comparisons:
        ours = it.measured(numbers)
        difference, error = ours.value - it.paper, math.hypot(ours.error, it.paper_error)
        text = with_error(difference, error, signed=True)
        if it.paper and math.isfinite(difference):
            relative = difference / abs(it.paper)
            text += f" ({relative:+z.{0 if abs(relative) >= 0.01 else 1}%})"
        paper = with_error(it.paper, it.paper_error) if it.paper_error else f"{it.paper:g}"
        agrees = abs(difference) <= SIGMAS * error < math.inf
        why = " ".join(it.why.split()) or (f"Agrees within {SIGMAS} errors." if agrees else "")
        rows.append([it.label, paper, ours, text, why])
    header = ["Quantity", "Paper", "Here", "Difference", "Why"]
    report.table(header, rows, "Our errors are statistical.")


def reserve_files(study: Study, folder: RunFolder) -> None:
    """Refuse, before any stage runs, a folder with a file of the user's in the way."""
    if not _is_run_from(study, folder):
        folder.reserve(layouts.STUDY_FILE)
    for place in _stage_folders(study.stages).values():
        folder.reserve(*(f"{place}/{pattern}" for pattern in layouts.STAGE_FILES))


def _is_run_from(study: Study, folder: RunFolder) -> bool:
    """Whether the study file is the folder's own copy, which may have been edited since."""
    copy = folder.path / layouts.STUDY_FILE
    return copy.exists() and copy.samefile(study.path)


def _stage_files(finished: Mapping[str, Finished]) -> dict[str, Path]:
    """The stages' files in the cache, by their places in the output."""
    return {
        f"{place}/{file}": finished[name].folder / file
        for name, place in _stage_folders(finished).items()
        for file in finished[name].files
    }


def _stage_folders(names: Collection[str]) -> dict[str, str]:
    folders = {}
    # Some file systems do not tell letter case apart.
    spellings = Counter(name.casefold() for name in names)
    for position, name in enumerate(names, 1):
        is_plain = re.fullmatch(r"\w[\w-]{0,99}", name) and len(name.encode()) <= 200
        folder = name if is_plain and spellings[name.casefold()] == 1 else f"stage.{position}"
        folders[name] = f"stages/{folder}"
    return folders
