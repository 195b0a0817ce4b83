"""Messages that name a parameter, in the words of whoever called the library.

A Python user writes `units={'phi': 'deg'}`, a user of the command line `--unit 'phi=deg'`, and a
study file `units = { phi = "deg" }`. A library therefore names the parameter with an `Argument`,
and the application chooses the wording with `worded_by`.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(frozen=True)
class Argument:
    """A parameter's name in a message, with the value to give it, if the message suggests one.

    >>> f"give it a unit with {Argument('units', {'phi': 'deg'})}, or see {Argument('missing')}"
    "give it a unit with units={'phi': 'deg'}, or see `missing`"
    """

    name: str
    value: object = None

    def __str__(self) -> str:
        return _wording.get()(self)


class ParameterError(ValueError):
    """An error whose message is made of texts and `Argument`s, and is worded when it is shown.

    >>> error = ParameterError("there are several trees; choose one with ", Argument("tree"))
    >>> str(error), error.parameters
    ('there are several trees; choose one with `tree`', ['tree'])
    """

    @property
    def parameters(self) -> list[str]:
        """The names of the parameters that the message mentions."""
        return [part.name for part in self.args if isinstance(part, Argument)]

    def __str__(self) -> str:
        return "".join(map(str, self.args))


Wording = Callable[[Argument], str]


def as_python(argument: Argument) -> str:
    if argument.value is None:
        return f"`{argument.name}`"
    return f"{argument.name}={argument.value!r}"


_wording: ContextVar[Wording] = ContextVar("wording", default=as_python)


@contextmanager
def worded_by(wording: Wording) -> Iterator[None]:
    """Word the arguments of every message in the block, and of any error that leaves it."""
    token = _wording.set(wording)
    try:
        yield
    except ParameterError as error:
        error.args = (str(error),)
        raise
    finally:
        _wording.reset(token)
