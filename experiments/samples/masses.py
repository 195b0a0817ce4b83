"""Lists of masses, as a study file or a flag gives them."""

import re
from decimal import Decimal
from typing import Annotated, Any

from pydantic import BeforeValidator

from experiments.settings import Energy

MOST_MASSES = 10_000


def mass_list(text: str) -> list[float]:
    """
    >>> mass_list("80, 120:130:5")
    [80.0, 120.0, 125.0, 130.0]
    """
    found: list[float] = []
    for item in text.split(","):
        try:
            # Decimal arithmetic makes steps of 0.1 land exactly on the last mass.
            numbers = [Decimal(number.strip().removesuffix("GeV")) for number in item.split(":")]
            first, last, step = numbers if len(numbers) > 1 else (*numbers, *numbers, Decimal(1))
            steps = int((last - first) // step) if last >= first and step > 0 else -1
        except (ArithmeticError, ValueError):
            steps = -1
        if not 0 <= steps < MOST_MASSES - len(found):
            raise ValueError(
                f"cannot read the masses {text[:60]!r}; write 125.5, or 120,160, or "
                f"first:last:step, in GeV and for up to {MOST_MASSES:,} masses"
            )
        found += [float(first + index * step) for index in range(steps + 1)]
    return found


def _mass_list(given: Any) -> Any:
    if isinstance(given, str) and {*":,"} & {*given}:
        # A comma between digits could be a list's or a decimal one.
        if re.search(r"\d,\d", given):
            raise ValueError(f"{given[:60]!r} may have a decimal comma; write 125.5 or [120, 160]")
        return mass_list(given)
    return given if isinstance(given, list) else [given]


def typed_masses(words: list[str]) -> list[Any]:
    """The masses after a flag, where each word may be a range."""
    return [mass for word in words for mass in _mass_list(word)]


# A number, a list, or "first:last:step".
Masses = Annotated[list[Energy], BeforeValidator(_mass_list)]
