"""Flags and study keys come from one model."""

from typing import Annotated, Literal

import pytest
from cyclopts import App, CycloptsError
from pydantic import Field, PositiveFloat, model_validator

from dcsr.tables.wording import Argument, ParameterError
from experiments.commands.flags import Given, command
from experiments.commands.options import RunOptions
from experiments.samples.options import SampleOptions
from experiments.samples.reading import Reading
from experiments.settings import FlagOnly, KeyOnly, Many, Option, Settings, Variable, at_key


class Learner(Settings):
    help_group = "Learning"

    formulas: Annotated[int, Option("--learn")] = Field(1, ge=1)
    """So many formulas."""
    size: Annotated[int, Option(default=20)] = 40


class Example(Settings):
    inputs: Annotated[Many[Variable], Option("--variable", several=True)] = []  # noqa: RUF012
    """The inputs."""
    constants: Annotated[dict[str, str], Option("--constant", example="m=1 GeV")] = {}  # noqa: RUF012
    vectors: Annotated[bool, Option("--raw", opposite=True)] = True
    profile: bool = True
    loss: Literal["squared", "resolution"] = "squared"
    window: tuple[float, float] | None = None
    time: PositiveFloat | None = None
    learn: Learner | None = None
    label: Annotated[str, KeyOnly] = ""
    resume: Annotated[bool, FlagOnly] = False

    @model_validator(mode="after")
    def _consistent(self):
        if self.inputs and self.loss == "resolution":
            raise ParameterError(Argument("inputs"), " is not for ", Argument("loss", "resolution"))
        return self


def typed(line):
    built = []

    @command
    def example(
        *, samples: SampleOptions, given: Given[Example], run: RunOptions, reading: Reading
    ) -> None:
        built.append(given.settings())

    app = App(result_action="return_value")
    app.default(example)
    app(line.split(), exit_on_error=False, print_error=False)
    return built and built[0]


def test_flags_and_keys_give_the_same_settings():
    flags = "--variable a b --constant m=2 --raw --no-profile --window 1 2 --learn 3 --size 5"
    keys = {"inputs": ["a", "b"], "constants": {"m": "2"}, "vectors": False, "profile": False}
    keys |= {"window": [1, 2], "learn": {"formulas": 3, "size": 5}}
    assert typed(flags) == Example.model_validate(keys)


def test_only_typed_flags_count_as_given():
    assert typed("--time 3").model_fields_set == {"time"}


def test_a_switch_has_a_negative_only_where_it_is_declared():
    assert typed("--no-overwrite")
    with pytest.raises(CycloptsError, match="--no-resume"):
        typed("--no-resume")


def test_a_flag_may_have_its_own_default():
    assert (typed("--learn 2").learn.size, Learner().size) == (20, 40)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--learn 0", "^--learn: it should be greater than or equal to 1"),
        ("--constant m", "write it like --constant 'm=1 GeV'"),
        ("--variable a --loss resolution", "^--variable is not for --loss resolution$"),
        ("--jobs 0", "^--jobs: "),
    ],
)
def test_errors_name_the_flag(line, message):
    with pytest.raises(ValueError, match=message):
        typed(line)


def test_a_study_refuses_what_is_only_a_flag():
    assert typed("--resume").resume
    with pytest.raises(ValueError, match="there is no key 'resume'"), at_key("stages.a"):
        Example.model_validate({"resume": True})


def test_help_comes_from_the_fields(capsys):
    typed("--help")
    text = capsys.readouterr().out
    assert all(words in text for words in ("Learning", "So many formulas.", "The inputs."))
    assert "--label" not in text
