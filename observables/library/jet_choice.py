"""Jet definitions as they are written in names: `ak05`, `kt12`, `ak05_mild`."""

import re
from dataclasses import dataclass

from observables.jets import AGGRESSIVE, ALGORITHMS, MILD

TRIMMINGS = {"mild": MILD, "aggressive": AGGRESSIVE}
ALGORITHM_LABELS = {"ak": r"\mathrm{anti}\text{-}k_T", "kt": "k_T", "ca": r"\mathrm{C/A}"}
# Two digits at least: in `ak4`, which CMS writes for R = 0.4, the point would be a guess.
DEFINITION = rf"(?:{'|'.join(ALGORITHMS)})(?!0+(?!\d))\d{{2,4}}"
CHOICE = rf"{DEFINITION}(?:_(?:{'|'.join(TRIMMINGS)}))?"


def decimal(digits: str) -> float:
    """A number in a name has its point after the first digit: 05 is 0.5, and 12 is 1.2."""
    return float(f"{digits[0]}.{digits[1:]}")


@dataclass(frozen=True)
class JetChoice:
    algorithm: str
    radius: float
    trimming: str = ""

    @staticmethod
    def parse(text: str) -> "JetChoice":
        if not re.fullmatch(CHOICE, text):
            raise ValueError(f"{text!r} is no jet definition; write one as ak04, kt12 or ca10_mild")
        definition, _, trimming = text.partition("_")
        return JetChoice(definition[:2], decimal(definition[2:]), trimming)

    @property
    def label(self) -> str:
        trimming = rf",\,\mathrm{{{self.trimming}}}" if self.trimming else ""
        return rf"{ALGORITHM_LABELS[self.algorithm]}\,{self.radius:g}{trimming}"

    def __str__(self) -> str:
        trimming = f" with {self.trimming} trimming" if self.trimming else ""
        algorithm = ALGORITHMS[self.algorithm].removesuffix("_algorithm")
        return f"{algorithm} R = {self.radius:g}{trimming}"
