"""Comparing results with stored ones, to show that a change to the code has changed no result.

The stored results are what the code gave, and not independent answers. A seeded search takes
another path wherever rounding differs, so they hold only on the platform that stored them.
"""

import json
import math
import os
import platform
import zlib
from functools import cache
from importlib.metadata import distributions
from pathlib import Path

import numpy as np
import pytest
from llvmlite.binding import get_host_cpu_features, get_host_cpu_name

FOLDER = Path(__file__).with_name("results")
PLATFORM_FILE = Path(__file__).with_name("platform.json")
STORING = bool(os.environ.get("DCSR_STORE_RESULTS"))
HOW_TO_STORE = "DCSR_STORE_RESULTS=1 pytest -m stored_results"
LIBRARIES = "numpy scipy pandas scikit-learn numba llvmlite sympy deap mt2 pythia8mc fastjet"
# These say how long something took.
TIMES = {"seconds", "time"}
LONGEST_LIST = 6


def this_platform():
    versions = {each.name: each.version for each in distributions()}
    return {
        "system": " ".join([platform.system(), platform.machine(), *platform.libc_ver()]),
        "processor": get_host_cpu_name(),
        "instructions": zlib.crc32(get_host_cpu_features().flatten().encode()),
        "python": ".".join(platform.python_version_tuple()[:2]),
    } | {name: versions.get(name) for name in LIBRARIES.split()}


@cache
def platform_differences():
    """The names of what differs from the platform of the stored results."""
    if STORING:
        return []
    stored = json.loads(PLATFORM_FILE.read_bytes())
    return [name for name, value in this_platform().items() if stored.get(name) != value]


def flattened(value, path=""):
    """Pairs of a path and a plain value, so that each result has its own line in a diff."""
    if isinstance(value, dict) and value.get("format") == "dcsr-formula":
        yield path, value["text"]
    elif isinstance(value, dict) and value.keys() == {"value", "error"}:
        yield from flattened([value["value"], value["error"]], path)
    elif isinstance(value, dict):
        for key, item in value.items():
            if key not in TIMES:
                yield from flattened(item, f"{path}/{key}" if path else str(key))
    elif not isinstance(value, list):
        yield path, rounded(value)
    elif (numbers := numbers_in(value)) is not None:
        yield path, [rounded(number) for number in summary(numbers)]
    else:
        for index, item in enumerate(value):
            yield from flattened(item, f"{path}/{index}")


def numbers_in(values):
    """The numbers of a list of any depth, or None if it holds anything else."""
    numbers = []
    for value in values:
        inner = numbers_in(value) if isinstance(value, list) else [value]
        if inner is None or isinstance(value, str | dict):
            return None
        numbers += inner
    return numbers


def summary(numbers):
    """A long list becomes its counts, its mean, and a mean that depends on the order."""
    if len(numbers) <= LONGEST_LIST:
        return numbers
    values = np.array(numbers, dtype=float)
    finite = np.isfinite(values)
    values = np.where(finite, values, 0)
    ordered = np.average(values, weights=np.arange(1, len(values) + 1))
    return [f"{finite.sum()} of {len(values)} finite", values.mean(), ordered]


def rounded(value):
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float):
        return float(f"{value:.8g}") if math.isfinite(value) else str(value)
    return value


def agree(one, other):
    """Numbers may differ as they do when a sum is taken in another order."""
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(agree, one, other))
    if isinstance(one, int | float) and isinstance(other, int | float):
        return math.isclose(one, other, rel_tol=1e-6, abs_tol=1e-12)
    return one == other


def compare(name, results):
    """Fail with the results that differ from the stored ones, or store them if that is asked."""
    path, ours = FOLDER / f"{name}.json", dict(flattened(results))
    if STORING:
        lines = (f"{json.dumps(key)}: {json.dumps(ours[key], ensure_ascii=False)}" for key in ours)
        path.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
        PLATFORM_FILE.write_text(json.dumps(this_platform(), indent=1) + "\n")
    elif not platform_differences():
        stored = json.loads(path.read_bytes())
        changes = [
            f"{key}: {before} → {after}"
            for key in stored | ours
            for before, after in [(stored.get(key, "absent"), ours.get(key, "absent"))]
            if not agree(before, after)
        ]
        if changes:
            advice = f"If that is meant, run `{HOW_TO_STORE}` and review the diff."
            heading = f"{len(changes)} results differ from {path.name}. {advice}"
            pytest.fail("\n".join([heading, *changes[:40]]), pytrace=False)
