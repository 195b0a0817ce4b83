"""Checking a study against its samples, and running the stages that the cache lacks."""

import shutil
import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from dcsr.tables.files import is_helper_file, locked, note_input
from dcsr.tables.wording import Argument
from experiments.analyses.claims import Quantity
from experiments.analyses.compatibility import require_recognisable, require_same_units
from experiments.analyses.inputs import StageInputs
from experiments.analyses.stage import Stage
from experiments.samples.lists import lists_of_stage, names_only_fields
from experiments.samples.options import vary_of_samples
from experiments.samples.varied import require_known_samples
from experiments.settings import (
    CategoryReference,
    SampleReference,
    StageReference,
    VariableReference,
    at_key,
    references,
    unknown,
)
from experiments.store import layouts
from experiments.store.caching import cache_root, file_digest
from experiments.store.learned import save_reading
from experiments.store.run_folder import run_folder
from experiments.studies.cache import RECORD_FILE, key_of, store, stored
from experiments.studies.loading import Size, Study, load_study
from experiments.studies.publishing import Finished, StudyResults, publish, reserve_files
from experiments.studies.samples import StudySample
from observables.base.variation import as_variations
from observables.reading.variations.reading import require_applicable


def run_study(
    study: str | Path,
    out: str | Path,
    *,
    size: Size = "full",
    jobs: int = -1,
    overwrite: bool = False,
    rerun: Sequence[str] = (),
    cache: Path | None = None,
) -> StudyResults:
    """Run a built-in study or a study file, and write its report to the folder `out`.

    Parameters
    ----------
    jobs
        Workers; by default one a core.
    rerun
        Stages to compute again even if the cache has them.
    cache
        Where finished work is kept: by default `DCSR_CACHE`, or else the user's cache folder.
    """
    loaded, out = load_study(study, size), Path(out).expanduser()
    for name in (name for name in rerun if name not in loaded.stages):
        raise ValueError(unknown("stage", name, loaded.stages))
    with run_folder(out, layouts.STUDY, overwrite=True) as held:
        # Running a study again is how it goes on, also after a stop while its report was written.
        held.require_unused(overwrite or held.was_stopped)
        note_input(loaded.path)
        reserve_files(loaded, held)
        root = cache_root(cache)
        samples, inputs = _checked(loaded, root, jobs)
        finished: dict[str, Finished] = {}
        for name, stage in loaded.stages.items():
            with at_key(f"stages.{name}"):
                own = _for_stage(inputs, loaded, name, finished)
                folder = root / "studies" / "stages" / _stage_key(stage, own, samples, finished)
                # Another study may be computing the same stage, whose result then serves both.
                with locked(folder, wait=True):
                    if name in rerun and folder.exists():
                        shutil.rmtree(folder)
                    finished[name] = _finish(
                        stage, replace(own, folder=folder, work=folder / "work")
                    )
        return publish(loaded, samples, finished, held)


def check_study(study: str | Path, *, size: Size = "full", cache: Path | None = None) -> Study:
    """Raise a `ValueError` for a wrong key, file, sample, column, observable or number."""
    loaded = load_study(study, size)
    _checked(loaded, cache_root(cache), 1)
    return loaded


def _checked(study: Study, cache: Path, jobs: int) -> tuple[dict[str, StudySample], StageInputs]:
    if jobs == 0:
        raise ValueError(f"{Argument('jobs')} must be at least 1, or -1 for all cores")
    samples = {}
    with at_key(study.path.name):
        for name, settings in study.samples.items():
            with at_key(f"samples.{name}"):
                samples[name] = StudySample(name, settings, study.path.parent, cache, jobs)
                samples[name].check()
        inputs = StageInputs("", study.heading.seed, jobs, samples, {}, {}, {}, Path(), Path())
        numbers = []
        for name, stage in study.stages.items():
            own = _check_stage(stage, _for_stage(inputs, study, name, {}))
            numbers += [f"{name}.{number}" for number in own]
        for position, claim in enumerate(study.heading.claims, 1):
            with at_key(f"claims[{position}].tests"):
                _check_numbers(claim.tests, numbers)
    return samples, inputs


def _for_stage(
    inputs: StageInputs, study: Study, name: str, finished: dict[str, Finished]
) -> StageInputs:
    names = list(study.stages)
    earlier = {other: study.stages[other] for other in names[: names.index(name)]}
    learned = {
        variable: finished[other].folder / place if finished else Path()
        for other, stage in earlier.items()
        for variable, place in stage.gives(other).items()
    }
    results = {other: done.result for other, done in finished.items()}
    return replace(inputs, name=name, stages=earlier, learned=learned, results=results)


def _check_stage(stage: Stage, inputs: StageInputs) -> list[str]:
    """The names of the stage's numbers, once all that it names is known to exist."""
    start = f"stages.{inputs.name}"
    for sort, what, known in (
        (SampleReference, "sample", inputs.samples),
        (StageReference, "earlier stage", inputs.stages),
    ):
        for key, name in references(stage, sort, start):
            if name not in known:
                raise ValueError(f"{key}: {unknown(what, name, known)}")
    samples = stage.named(SampleReference)
    categories = set(references(stage, CategoryReference, start))
    for key, variable in references(stage, VariableReference, start):
        with at_key(key):
            if (key, variable) in categories and _holds_text(variable, samples, inputs):
                continue
            if _names_fields(stage, variable, inputs):
                continue
            members = [inputs.expand(sample, [variable]) for sample in samples]
            shared = [it for it in members[0] if all(it in others for others in members)]
            require_same_units(inputs, samples, shared)
    with at_key(start):
        for variable in stage.gives(inputs.name):
            taken = (variable in sample.outline for sample in inputs.samples.values())
            if variable in inputs.learned or any(taken):
                raise ValueError(f"there is already a variable {variable!r}; rename the stage")
        _check_variations(stage, inputs)
        stage.check(inputs)
        require_recognisable(stage, inputs)
        numbers = stage.number_names(inputs)
    with at_key(f"{start}.compare"):
        _check_numbers(stage.compare, numbers)
    return numbers


def _holds_text(name: str, samples: Sequence[str], inputs: StageInputs) -> bool:
    """Whether a column holds one text per event in all of the samples."""
    outlines = [inputs.samples[sample].outline for sample in samples]
    if name in inputs.learned or not all(name in outline for outline in outlines):
        return False
    columns = (outline.first.resolve(name) for outline in outlines)
    return all(column.kind == "text" and not column.jagged for column in columns)


def _check_variations(stage: Stage, inputs: StageInputs) -> None:
    """Refuse a variation that applies to none of the stage's samples, or that they do not allow."""
    variations = as_variations(vary_of_samples(stage))
    samples = [inputs.samples[name] for name in stage.named(SampleReference)]
    # A stage without samples takes a model, against whose processes it checks them itself.
    if not samples:
        return
    require_known_samples(variations, inputs.samples)
    for variation in variations:
        if not (varied := [it for it in samples if it.is_varied_by(variation)]):
            raise ValueError(f"the variation {variation.name!r} changes none of its samples")
        for sample in varied:
            with sample.explaining():
                require_applicable(sample.outline, variation, sample.process)


def _check_numbers(quantities: Sequence[Quantity], known: list[str]) -> None:
    for name in (name for quantity in quantities for name in quantity.names):
        if name not in known and not any(fnmatchcase(name, pattern) for pattern in known):
            raise ValueError(unknown("number", name, known))


def _names_fields(stage: Stage, variable: str, inputs: StageInputs) -> bool:
    """Whether a name stands for fields of the lists that the stage's search sums over."""
    over = lists_of_stage(stage)
    samples = (inputs.samples[name] for name in stage.named(SampleReference))
    return bool(over) and all(names_only_fields(it.outline, over, variable) for it in samples)


def _stage_key(
    stage: Stage,
    inputs: StageInputs,
    samples: dict[str, StudySample],
    finished: dict[str, Finished],
) -> str:
    """Earlier stages count by what they gave, so one that gives the same again changes nothing."""
    variables, named = set(stage.named(VariableReference)), stage.named(StageReference)
    used = [
        done.digest
        for name, done in finished.items()
        if name in named or variables & inputs.stages[name].gives(name).keys()
    ]
    others = [name for it in as_variations(vary_of_samples(stage)) for name in it.other_samples]
    keys = [samples[name].key for name in (*stage.named(SampleReference), *others)]
    own = stage.gives(inputs.name)
    return key_of(stage.identity(), inputs.seed, own, keys, used)


def _finish(stage: Stage, inputs: StageInputs) -> Finished:
    record: dict[str, Any] | None = stored(inputs.folder)
    if record is not None and record["files"].items() <= _files(inputs.folder).items():
        print(f"{inputs.name}: from the cache", file=sys.stderr)
    else:
        print(f"{inputs.name}: running", file=sys.stderr)
        inputs.folder.mkdir(parents=True, exist_ok=True)
        start = time.perf_counter()
        result = stage.compute(inputs)
        for place in stage.gives(inputs.name).values():
            # So that `dcsr apply` reads files as the stage's first sample does.
            sample = stage.named(SampleReference)[0]
            save_reading(inputs.samples[sample].reading, inputs.folder / place)
        shutil.rmtree(inputs.work, ignore_errors=True)
        store(inputs.folder, {"result": result, "files": _files(inputs.folder)})
        print(f"{inputs.name}: done in {time.perf_counter() - start:.0f} s", file=sys.stderr)
        # Read back, so that a fresh result and a cached one make the same report.
        record = stored(inputs.folder)
    assert record is not None
    digest = key_of(inputs.folder.name, file_digest(inputs.folder / RECORD_FILE))
    return Finished(record["result"], inputs.folder, list(record["files"]), digest)


def _files(folder: Path) -> dict[str, str]:
    paths = sorted(it for it in folder.rglob("*") if it.is_file() and it.name != RECORD_FILE)
    paths = [it for it in paths if not is_helper_file(it)]
    return {it.relative_to(folder).as_posix(): file_digest(it) for it in paths}
