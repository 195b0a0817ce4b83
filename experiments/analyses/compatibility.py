"""Checks that a stage's samples go together, and with what earlier stages learned."""

from collections.abc import Iterator, Sequence
from itertools import combinations, product

from dcsr.tables.wording import Argument, ParameterError
from experiments.analyses.inputs import StageInputs
from experiments.analyses.stage import Stage
from experiments.settings import SampleReference, VariableReference


def require_distinct(inputs: StageInputs, names: Sequence[str]) -> None:
    """For samples that a stage adds up or sets against each other."""
    if len(set(names)) < len(names):
        raise ValueError("a sample is named twice, so its events would count twice")
    for one, other in combinations((inputs.samples[name] for name in names), 2):
        if one.overlaps(other):
            raise ValueError(
                f"the samples {one.name!r} and {other.name!r} hold the same events, which would "
                "count twice; give one other files or its own seed, or cuts that exclude the other"
            )


def require_yields(inputs: StageInputs, names: Sequence[str]) -> None:
    """For samples whose weights a stage takes as numbers of events."""
    for name in (name for name in names if inputs.samples[name].measure == "in fb"):
        raise ValueError(
            f"the weights of the sample {name!r} are in fb, and this stage needs expected events; "
            "give a luminosity in fb⁻¹"
        )
    require_same_measure(inputs, names)


def require_same_measure(inputs: StageInputs, names: Sequence[str]) -> None:
    """For samples whose relative weights count."""
    measures = {inputs.samples[name].measure: name for name in names}
    if len(measures) > 1:
        told = " but ".join(f"{measure} in {name!r}" for measure, name in measures.items())
        raise ValueError(
            f"the weights are {told}; give each a cross_section and a luminosity, or "
            'expected_events, or weight = "1" if each row is one event'
        )


def require_same_units(
    inputs: StageInputs, samples: Sequence[str], variables: Sequence[str]
) -> None:
    """A column without a unit may be in MeV, so it cannot go beside one that has a dimension."""
    for name in (name for name in variables if name not in inputs.learned):
        units = {inputs.samples[sample].unit(name): sample for sample in samples}
        if len(units) > 1 and units.keys() not in ({None, ""}, {None, "rad"}):
            told = (
                f"{'unknown' if unit is None else unit or 'a pure number'} in {sample!r}"
                for unit, sample in units.items()
            )
            raise ValueError(f"the unit of {name!r} is {' but '.join(told)}; give it with units")


def check_target(
    inputs: StageInputs, signal: Sequence[str], target: str, option: str = "target"
) -> None:
    """The target is in the signal alone, so it is no `Variable`."""
    for sample in signal:
        try:
            names = inputs.samples[sample].expand(target)
        except ValueError as error:
            raise ParameterError(Argument(option), f": {error}") from error
        if names != [target]:
            raise ParameterError(Argument(option), f": {target!r} must name one column")
    require_same_units(inputs, signal, [target])


def require_recognisable(stage: Stage, inputs: StageInputs) -> None:
    """Events that a variable was learned from are left out by their values, which must match."""
    for used, taught in product(stage.named(SampleReference), set(learned_from(stage, inputs))):
        if inputs.samples[used].disguises(inputs.samples[taught]):
            raise ValueError(
                f"the samples {used!r} and {taught!r} come from the same generated events but "
                f"differ in their values, so what was learned from {taught!r} would be judged on "
                "its own training events; use other events, with another seed or LHE file"
            )


def require_blind(stage: Stage, inputs: StageInputs, data: Sequence[str]) -> None:
    for name, taught in product(data, set(learned_from(stage, inputs))):
        if inputs.samples[name].overlaps(inputs.samples[taught]):
            raise ValueError(
                f"data: a variable was learned from the events of {name!r}, which would bias the "
                "result; learn from simulation, or from a region that excludes them"
            )


def learned_from(stage: Stage, inputs: StageInputs) -> Iterator[str]:
    """The samples behind the learned variables that a stage uses, and behind their inputs."""
    variables = set(stage.named(VariableReference))
    for name, earlier in reversed(list(inputs.stages.items())):
        if variables & earlier.gives(name).keys():
            variables.update(earlier.named(VariableReference))
            # A stage only shows its data beside the simulation.
            shown = getattr(earlier, "data", ())
            yield from (it for it in earlier.named(SampleReference) if it not in shown)
