"""How many of 40 everyday collider and detector formulas the default search recovers."""

from collections.abc import Iterator
from dataclasses import replace
from importlib.resources import files

from experiments.benchmarks import laws
from experiments.benchmarks.base.measurement import Measurement, Setup
from experiments.benchmarks.base.recovery import trials
from experiments.benchmarks.base.recovery.equations import Equation

OPTIONS = ("time", "seed", "jobs", "problem", "resume")
# The search was developed with the first file at hand, and without sight of the second.
FILES = {"open": "collider_laws.toml", "blind": "collider_laws_blind.toml"}


def measure(setup: Setup) -> Iterator[Measurement]:
    halves = {half: equations(half) for half in FILES}
    picked = trials.picked(setup, [each for half in halves.values() for each in half])
    parts = {
        half: ([each for each in own if each in picked], 0.0, trials.ROWS)
        for half, own in halves.items()
    }
    records = trials.run_parts(setup, parts)
    yield from (trials.rate(f"The {half} half", own, None) for half, own in records.items() if own)
    every = [record for own in records.values() for record in own]
    yield trials.rate("All formulas", every, 90 if trials.is_standard(setup) else None)
    yield trials.median_time("without noise", every)


def equations(half: str) -> list[Equation]:
    """Their names begin with that of the half, since both may hold a formula of one name."""
    found = laws.read(files("experiments") / "data" / FILES[half])
    return [replace(each, name=f"{half}-{each.name}") for each in found]
