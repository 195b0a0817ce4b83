"""`dcsr bench`."""

import ast
import pkgutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from importlib import import_module
from importlib.util import find_spec
from math import inf
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter, validators

from dcsr.tables.files import locked, note_input
from dcsr.tables.stored import formats
from experiments import benchmarks
from experiments.benchmarks.base.measurement import Measurement, Setup
from experiments.benchmarks.base.records import Records
from experiments.store.output import output_file

_SEVERAL = Parameter(consume_multiple=True)
_POSITIVE = Parameter(validator=validators.Number(gt=0, lt=inf))
_NOT_NEGATIVE = Parameter(validator=validators.Number(gte=0, lt=inf))


def bench(
    name: str | None = None,
    /,
    *,
    data: Annotated[Path | None, Parameter(env_var="DCSR_TEST_DATA")] = None,
    quick: bool = False,
    out: Path | None = None,
    overwrite: bool = False,
    resume: bool = False,
    time: Annotated[float | None, _POSITIVE] = None,
    seed: Annotated[int | None, _NOT_NEGATIVE] = None,
    jobs: Annotated[int | None, _POSITIVE] = None,
    noise: Annotated[tuple[float, ...], _SEVERAL, _NOT_NEGATIVE] = (),
    problem: Annotated[tuple[str, ...], _SEVERAL] = (),
    engine: Annotated[tuple[str, ...], _SEVERAL] = (),
    rows: Annotated[tuple[int, ...], _SEVERAL, Parameter(validator=validators.Number(gte=20))] = (),
    against: Path | None = None,
) -> None:
    """Run a benchmark, or list them all. Use an idle machine.

    Parameters
    ----------
    name
        The benchmark to run.
    data
        Folder of the reference data sets.
    quick
        Shrink the benchmark to check that it runs; the figures then mean little.
    out
        JSON file for the figures. Beside NAME.json, the benchmarks that take --resume keep each
        trial as it ends in the folder NAME.records.
    overwrite
        Replace that file if it exists, and the records of the trials that are run.
    resume
        Keep the trials recorded beside --out, and run the others.
    time
        Seconds for each fit: 30, but 3 in ablation, 8 in side-by-side and 3600 in memory.
    seed
        Seed of the data and the searches; 0 by default.
    jobs
        Single-threaded trials at a time; by default one a core. In side-by-side, 1 compares by
        CPU time.
    noise
        In feynman and laws: noise as a share of the target's RMS; 0 and 0.1 by default.
    problem
        Run only these problems, or these rows of timing.
    engine
        In peers: run only these engines, and compare with the others' records. PySR runs only
        if it is named.
    rows
        In peers: the numbers of training rows; 1000 and 100000 by default.
    against
        In side-by-side: the folder of another checkout of dcsr, such as an earlier release.
    """
    modules = {
        module.name.replace("_", "-"): f"{benchmarks.__name__}.{module.name}"
        for module in pkgutil.iter_modules(benchmarks.__path__)
        if module.name != "base"
    }
    if name is None:
        for known, module_name in modules.items():
            print(f"{known:21}{_description(module_name)}")
        return
    if name not in modules:
        raise ValueError(f"no benchmark {name!r}; choose from {', '.join(modules)}")
    benchmark = import_module(modules[name])
    taken = getattr(benchmark, "OPTIONS", ())
    options: dict[str, Any] = {"time": time, "seed": seed, "jobs": jobs, "noise": noise}
    options |= {"problem": problem, "engine": engine, "rows": rows, "against": against}
    for option, value in (options | {"resume": resume or None}).items():
        if value not in (None, ()) and option not in taken:
            raise ValueError(f"the benchmark {name} takes no --{option}")
    with _records(out, data, overwrite, resume, "resume" in taken) as records:
        figures, summary = [], getattr(benchmark, "summary", None)
        for figure in benchmark.measure(Setup(data, quick, records=records, **options)):
            # The targets are for the full sizes.
            figure = replace(figure, at_least=None, at_most=None) if quick else figure
            print(describe(figure), file=sys.stderr if summary else sys.stdout, flush=True)
            figures.append(figure)
        if out is not None:
            saved = [
                {**asdict(figure), "value": float(figure.value), "met": figure.met}
                for figure in figures
            ]
            formats.BENCHMARK.save(out, {"name": name, "figures": saved})
    if summary:
        print(summary(figures))


def _description(module_name: str) -> str:
    """Read from the source, since importing every benchmark takes seconds."""
    spec: Any = find_spec(module_name)
    return (ast.get_docstring(ast.parse(Path(spec.origin).read_bytes())) or "").splitlines()[0]


@contextmanager
def _records(
    out: Path | None, data: Path | None, overwrite: bool, resume: bool, are_kept: bool
) -> Iterator[Records]:
    """Hold the output file, and the folder of records beside it."""
    if resume and (out is None or overwrite):
        raise ValueError("--resume needs the --out of the run to resume, and no --overwrite")
    if out is None:
        yield Records()
        return
    if out.is_dir():
        raise IsADirectoryError(f"--out {out} is a folder, but a JSON file is needed")
    folder = out.with_name(f"{out.name.removesuffix('.json')}.records")
    with output_file(out, overwrite or (resume and folder.is_dir())):
        # Benchmarks read their data in many ways, so all that the folder holds counts as input.
        if data and out.exists() and not formats.BENCHMARK.peek(out):
            note_input(*data.rglob("*"))
        if not are_kept:
            yield Records()
            return
        if folder.exists() and not (overwrite or resume):
            raise FileExistsError(f"{folder} holds an earlier run; pass --resume or --overwrite")
        with locked(folder, is_folder=True):
            yield Records(folder, resume)


def describe(figure: Measurement) -> str:
    error = "" if figure.error is None else f" ± {figure.error:.2g}"
    line = f"{figure.name}: {figure.value:.4g}{error} {figure.unit}".rstrip()
    bounds = (("≥", figure.at_least), ("≤", figure.at_most))
    if target := ", ".join(f"{sign} {bound:.4g}" for sign, bound in bounds if bound is not None):
        line += f"  [target {target}: {'met' if figure.met else 'MISSED'}]"
    return f"{line}  {figure.note}".rstrip()
