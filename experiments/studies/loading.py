"""From a TOML file to the checked settings of a study, at one size."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, NonNegativeInt

from dcsr.tables.stored import formats
from experiments.analyses.claims import Claim
from experiments.analyses.stage import Stage
from experiments.samples.options import Varying, vary_of
from experiments.settings import (
    Luminosity,
    SampleReference,
    at_key,
    unknown,
    usual_spelling,
    with_keys,
)
from experiments.studies.kinds import kind_named, kind_names
from experiments.studies.parsing import MOST_DEPTH, parse
from experiments.studies.sample_settings import FileSampleKeys, GeneratedSampleKeys, SampleKeys
from observables.base.variation import as_variations

Size = Literal["full", "quick", "tiny"]
SIZES: tuple[Size, ...] = ("full", "quick", "tiny")
SOURCES, NORMALISATIONS = {"files", "process"}, {"cross_section", "expected_events"}
# What a sample with other events does not take over from the one that it is like.
OF_THE_EVENTS = {*SOURCES, *NORMALISATIONS, "k_factor", "scale", "observed"}
# Keys that change the rate of a sample's events, so that another's normalisation cannot hold.
OF_THE_RATE = {"masses", "decay", "beams", "energy", "pythia", "card", "lhe", "tree"}
OF_THE_RATE |= {"scan", "pt_range", "radius"}
MOST_TABLES = 500


class Heading(Varying):
    """The top level of a study file."""

    format: Literal["dcsr-study"] = "dcsr-study"
    version: Literal[1] = 1
    title: str
    paper: str = ""
    text: str = ""
    luminosity: Luminosity | None = None
    seed: NonNegativeInt = 0
    samples: dict[str, dict[str, Any]] = Field({}, max_length=MOST_TABLES)
    stages: dict[str, dict[str, Any]] = Field(max_length=MOST_TABLES)
    claims: list[Claim] = []  # noqa: RUF012


@dataclass(frozen=True)
class Study:
    path: Path
    source: str
    size: Size
    heading: Heading
    samples: dict[str, FileSampleKeys | GeneratedSampleKeys]
    stages: dict[str, Stage]


def built_in() -> dict[str, Path]:
    """The files of the studies that ship with dcsr."""
    return {path.stem: path for path in sorted(Path(__file__).with_name("builtin").glob("*.toml"))}


def study_file(study: str | Path) -> Path:
    if str(study) in built_in():
        return built_in()[str(study)]
    if not (path := Path(study).expanduser()).is_file():
        raise FileNotFoundError(unknown("file or built-in study", str(study), built_in()))
    return path


def load_study(study: str | Path, size: Size = "full") -> Study:
    """Read a built-in study or a file, and check its keys and values."""
    if size not in SIZES:
        raise ValueError(unknown("size", size, SIZES))
    path = study_file(study)
    source, content = parse(path)
    with at_key(path.name):
        if isinstance(version := content.get("version"), int):
            formats.STUDY.check_version(version)
        sized = _at_size(with_keys(content, Heading.model_fields), size, "", 0)
        with at_key(""):
            heading = Heading.model_validate(sized)
        return Study(path, source, size, heading, _samples(heading), _stages(heading, path.parent))


def _at_size(value: Any, size: Size, key: str, depth: int) -> Any:
    """With each `{ full = …, quick = … }` replaced by this size's entry, or the next larger's."""
    if depth > MOST_DEPTH:
        raise ValueError(f"it is nested more than {MOST_DEPTH} deep")
    if isinstance(value, list):
        return [_at_size(item, size, key, depth + 1) for item in value]
    if not isinstance(value, dict):
        return value
    if len(value) > 1 and {name.lower() for name in value} <= {*SIZES} and depth > 1:
        value = with_keys(value, SIZES)
    # A sample or a stage may be called "full".
    if value.keys() & SIZES and key not in ("", "samples", "stages"):
        for name in value.keys() - SIZES:
            raise ValueError(f"{key}: {unknown('size', name, SIZES)}")
        if "full" not in value:
            raise ValueError(f"{key}: a value for the size 'full' is needed")
        given = next(name for name in SIZES[SIZES.index(size) :: -1] if name in value)
        return _at_size(value[given], size, key, depth + 1)
    return {
        name: _at_size(item, size, f"{key}.{name}".lstrip("."), depth + 1)
        for name, item in value.items()
    }


def _samples(heading: Heading) -> dict[str, FileSampleKeys | GeneratedSampleKeys]:
    samples: dict[str, FileSampleKeys | GeneratedSampleKeys] = {}
    for name, table in heading.samples.items():
        with at_key(f"samples.{name}"):
            samples[name] = _sample(table, samples, heading)
    return samples


def _sample(
    table: dict[str, Any],
    earlier: dict[str, FileSampleKeys | GeneratedSampleKeys],
    heading: Heading,
) -> FileSampleKeys | GeneratedSampleKeys:
    table = with_keys(
        table, [*GeneratedSampleKeys.known_keys(), *FileSampleKeys.known_keys(), "like"]
    )
    if "files" in table and "process" in table:
        raise ValueError("give files or a process, not both")
    taken: dict[str, Any] = {"luminosity": heading.luminosity, "seed": heading.seed}
    if (like := table.pop("like", None)) is not None:
        if str(like) not in earlier:
            raise ValueError(unknown("earlier sample", str(like), earlier))
        taken |= _taken_over(earlier[str(like)], table)
    if not (table.keys() | taken.keys()) & SOURCES:
        raise ValueError("give files to read, or a process to generate")
    sort = FileSampleKeys if "files" in table or "files" in taken else GeneratedSampleKeys
    for key in (key for key in table if key not in sort.known_keys()):
        origin = "from files" if sort is FileSampleKeys else "that is generated"
        raise ValueError(f"{key} is not for a sample {origin}")
    more = taken.pop("more_cuts", [])
    sample = sort.model_validate(
        {key: taken[key] for key in taken if key in sort.known_keys()} | table
    )
    more += sample.more_cuts
    # A yield that is taken over counts the events before the added cuts.
    if "expected_events" in taken and "expected_events" not in table:
        return sample.model_copy(update={"more_cuts": more})
    return sample.model_copy(update={"cut": [*sample.cut, *more], "more_cuts": []})


def _taken_over(other: SampleKeys, table: dict[str, Any]) -> dict[str, Any]:
    taken = other.model_dump(by_alias=True, exclude_unset=True)
    dropped = set(OF_THE_EVENTS) if table.keys() & SOURCES else set()
    if table.keys() & NORMALISATIONS:
        dropped |= NORMALISATIONS
    if table.keys() & {"cuts", "preselection"} and "expected_events" in taken.keys() - dropped:
        raise ValueError("other cuts need their own expected_events; or add cuts with more_cuts")
    for kept in (key for key in NORMALISATIONS - dropped if taken.get(key)):
        for key in sorted(table.keys() & OF_THE_RATE):
            raise ValueError(
                f"with another {key}, the {kept} of the like sample does not hold; give its own"
            )
    if "cuts" in table:
        dropped.add("more_cuts")
    return {key: value for key, value in taken.items() if key not in dropped}


def _stages(heading: Heading, folder: Path) -> dict[str, Stage]:
    stages = {}
    for name, table in heading.stages.items():
        with at_key(f"stages.{name}"):
            kind = next((it for key, it in table.items() if usual_spelling(key) == "kind"), None)
            if kind is None:
                raise ValueError(f"the key kind is needed; choose from {', '.join(kind_names())}")
            stages[name] = _stage(kind_named(kind), table, heading).located(folder)
    for text in heading.vary:
        if not any(text in vary_of(stage) for stage in stages.values()):
            raise ValueError(f"vary: no stage takes the variation {text!r}, so it changes nothing")
    return stages


def _stage(kind: type[Stage], table: dict[str, Any], heading: Heading) -> Stage:
    """A stage with the study's variations, or with those that its own key `vary` names."""
    if "vary" not in kind.known_keys():
        return kind.model_validate(table)
    declared = {it.name: it for it in as_variations(heading.vary)}
    table = with_keys(table, kind.known_keys())
    if "vary" in table:
        own = table["vary"] if isinstance(table["vary"], list) else [table["vary"]]
        for name in (it for it in own if isinstance(it, str) and it.isidentifier()):
            if name not in declared:
                raise ValueError(f"vary: {unknown('variation', name, declared)}")
        vary = [declared[it].text if str(it) in declared else it for it in own]
    else:
        samples = kind.model_validate(table).named(SampleReference) if declared else []
        vary = [it.text for it in declared.values() if any(map(it.applies_to, samples))]
    return kind.model_validate(table | {"vary": vary})
