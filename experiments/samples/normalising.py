"""How a command's options turn the weights of its samples into expected events."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from experiments.samples.options import SampleOptions
from experiments.samples.sample import FileSample
from experiments.wording import assignments
from observables.base.names import choices


def normalised(
    samples: Sequence[FileSample],
    options: SampleOptions,
    compared: Collection[str],
    names: Sequence[str] = (),
    matched: Collection[str] | None = None,
) -> list[FileSample]:
    """The samples with their scales, cross sections and luminosity.

    `compared` names the samples whose weights are added up or taken as yields.
    `names` are those by which the options know the samples, if not their own. Those in
    `matched`, by default the compared ones, must all have weights if one has.
    """
    names = names or [sample.name for sample in samples]
    texts = _by_sample("--scale", options.scale, names, "ttbar=1.5")
    scales = {name: _positive(f"--scale {name}", text) for name, text in texts.items()}
    sections = _by_sample("--cross-section", options.cross_section, names, "ttbar=831 pb")
    given = options.luminosity
    # Weights of LHE files that were not scaled by hand mean something only as cross sections.
    needs_femtobarns = scales.keys().isdisjoint(compared) or bool(sections)
    scaled = []
    for name, sample in zip(names, samples, strict=True):
        scale, section = scales.get(name, 1.0), sections.get(name)
        luminosity = given
        if section and len(sample.parts) > 1:
            raise ValueError(
                f"the sample {name!r} joins several trees or conditions, which cannot share "
                "one --cross-section"
            )
        if name in scales and not (section or sample.is_weighted):
            # The scale is the weight of each of its events.
            scale, luminosity = scale * (given or 1), None
        elif section or (name in compared and needs_femtobarns and _states_rate(sample)):
            luminosity = given or 1.0
        scaled.append(
            replace(
                sample, scale=scale, luminosity=luminosity, cross_section=section, known_as=name
            )
        )
    weighted = {
        n: it.is_weighted
        for n, it in zip(names, scaled, strict=True)
        if n in (compared if matched is None else matched)
    }
    for name in (it for it in weighted if any(weighted.values()) and it not in scales):
        if not weighted[name]:
            raise ValueError(
                f"the sample {name!r} has no event weights, but "
                f"{max(weighted, key=weighted.__getitem__)!r} has; give its --cross-section, "
                f"or its events a weight with --scale '{name}=WEIGHT'"
            )
    return scaled


def _states_rate(sample: FileSample) -> bool:
    return all(part.events.states_cross_section for part in sample.parts)


def _by_sample(
    option: str, entries: Sequence[str], names: Sequence[str], example: str
) -> dict[str, str]:
    # A sample that is named after its condition has an equals sign in its name.
    known = [it for it in entries if it.rpartition("=")[0].strip() in names]
    values = {it.rpartition("=")[0].strip(): it.rpartition("=")[2].strip() for it in known}
    others = assignments(option, [it for it in entries if it not in known], example)
    for name in others:
        raise ValueError(f"{option} names no sample {name!r}; choose from {choices(name, names)}")
    if len(values) < len(set(known)):
        raise ValueError(f"{option} gives a sample twice")
    return values


def _positive(option: str, given: str) -> float:
    value = float(pd.to_numeric(given, errors="coerce"))
    if not 0 < value < np.inf:
        raise ValueError(f"{option} must be a positive number, not {given!r}")
    return value
