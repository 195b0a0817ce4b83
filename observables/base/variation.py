"""A systematic variation, as it is declared."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from math import prod
from statistics import NormalDist
from typing import Any

from dcsr.tables.arrays import Floats
from dcsr.tables.variations import Combination, Sides, band, sources
from dcsr.tables.wording import Argument, ParameterError
from observables.base.variation_syntax import Change, parse


@dataclass(frozen=True)
class Variation:
    """A systematic variation, in the text that `--vary` and a study's key `vary` take.

    Parameters
    ----------
    text
        A name, a colon, and what changes. The manual's page on systematic uncertainties lists
        the forms.

    Examples
    --------
    >>> Variation("jes: scale jet by 3%").members
    ['jes_up', 'jes_down']
    >>> pdf = Variation("pdf: multiply weight by replicas of LHEPdfWeight[1..100] for ttbar")
    >>> pdf.combination, len(pdf.members), pdf.applies_to("signal")
    ('replicas', 100, False)
    """

    text: str
    name: str = field(init=False, repr=False)
    changes: tuple[Change, ...] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.text, str):
            raise TypeError(f"a variation is a text such as 'jes: scale jet by 3%': {self.text!r}")
        text = " ".join(self.text.split())
        try:
            name, changes = parse(text)
        except ValueError as error:
            raise ValueError(f"cannot read the variation {text[:100]!r}: {error}") from None
        for attribute, value in (("text", text), ("name", name), ("changes", changes)):
            object.__setattr__(self, attribute, value)

    def __str__(self) -> str:
        return self.text

    @property
    def combination(self) -> Combination:
        """How the members combine. A "pair" is an up and a down, or an up alone."""
        return self.changes[0].combination

    @property
    def deviations(self) -> float:
        """How many standard deviations its members lie from the nominal events."""
        level = self.changes[0].confidence
        return 1.0 if level is None else NormalDist().inv_cdf((1 + level) / 2)

    @property
    def members(self) -> list[str]:
        """A label for each varied copy of the events."""
        count = len(self.changes[0].values)
        sides = ["up", "down"][:count] if self.combination == "pair" else range(1, count + 1)
        return [f"{self.name}_{side}" for side in sides]

    @property
    def same_events(self) -> bool:
        """False if another sample takes the place of one."""
        return not self.other_samples

    @property
    def other_samples(self) -> list[str]:
        """The samples that take the place of others."""
        return [str(name) for it in self.changes if it.verb == "use sample" for name in it.values]

    @property
    def samples(self) -> list[str]:
        """The samples that it names after `for`."""
        return list(dict.fromkeys(name for change in self.changes for name in change.samples))

    @property
    def is_normalisation(self) -> bool:
        """Whether it changes only the yields of whole samples."""
        return all(change.verb == "normalise" for change in self.changes)

    @property
    def is_zero(self) -> bool:
        """Whether its size is declared to be zero."""
        return all(value == 0 for change in self.changes for value in change.values)

    def changes_for(self, sample: str | None) -> list[Change]:
        """The changes that apply to the simulated `sample` of this name."""
        changes = [it for it in self.changes if not it.samples or sample in it.samples]
        if changes[1:] and any(change.reads_other_events for change in changes):
            raise ValueError(
                f"in the variation {self.name!r}, another tree or sample takes the place of all "
                "the columns, so that sample can have no further change"
            )
        return changes

    def applies_to(self, sample: str | None) -> bool:
        """Whether it changes the simulated `sample` of this name."""
        return bool(self.changes_for(sample))

    def factors(self, sample: str | None) -> list[float]:
        """For each member, the factor by which `normalise` changes the yield of a `sample`."""
        sizes = [it.values for it in self.changes_for(sample) if it.verb == "normalise"]
        return [prod(1 + float(it[side]) for it in sizes) for side in range(len(self.members))]

    def band(self, nominal: Any, values: Sequence[Any]) -> tuple[Floats, Floats]:
        """A quantity one standard deviation up and down, element by element.

        Parameters
        ----------
        nominal
            A number or an array, such as a yield or a histogram.
        values
            The same quantity for each of the `members`.
        """
        return band(self.combination, nominal, self._checked(values), self.deviations)

    def sources(self, nominal: Any, values: Sequence[Any]) -> dict[str, Sides]:
        """The up and the down of each independent source. Only a PDF set has several.

        Parameters
        ----------
        nominal
            A number or an array, such as a yield or a histogram.
        values
            The same quantity for each of the `members`.
        """
        return sources(self.name, self.combination, nominal, self._checked(values), self.deviations)

    def _checked(self, values: Sequence[Any]) -> Sequence[Any]:
        if len(values) != len(self.members):
            raise ValueError(f"{self.name!r} has {len(self.members)} members, not {len(values)}")
        return values


Declared = str | Variation | Iterable[str | Variation]


def as_variations(vary: Declared) -> list[Variation]:
    """Parse the texts among some variations, and refuse two of one name."""
    given = [vary] if isinstance(vary, str | Variation) else vary
    variations = [it if isinstance(it, Variation) else Variation(it) for it in given]
    names = [name for it in variations for name in (it.name, *it.members)]
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise ParameterError(
            Argument("vary"),
            f" has {twice!r} twice; join changes that act together with a semicolon, or else "
            "give them different names",
        )
    return variations
