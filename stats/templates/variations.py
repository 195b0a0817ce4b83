"""One process's yields in some bins, with their simulation errors and systematic variations."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypeVar, get_args

import hist
import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import diags_array, sparray

from dcsr.tables.variations import Combination
from stats.base.estimates import Floats
from stats.templates.histograms import Yields, finite_array, require_same_binning
from stats.templates.morphing import morph_signal

Member = TypeVar("Member")
Other = TypeVar("Other")


@dataclass(frozen=True)
class Varied(Generic[Member]):
    """What one source of uncertainty makes of a `Template` or a `Process`.

    Parameters
    ----------
    members
        The varied yields or events: up alone, up and down, or all the members of a set.
    combination
        A `"pair"`, an `"envelope"` such as that of the QCD scales, or a set of parton densities:
        `"replicas"`, `"eigenvectors"` or `"eigenvector pairs"`.
    independent
        The members come from another simulation, so they share no noise with the nominal one.
    deviations
        The number of standard deviations that eigenvectors span: 1.645 for a set at 90% confidence.
    """

    members: Sequence[Member]
    combination: Combination = "pair"
    independent: bool = False
    deviations: float = 1.0

    def __post_init__(self) -> None:
        if self.combination not in (known := get_args(Combination)):
            raise ValueError(f"`combination` is one of {known}, not {self.combination!r}")
        if not len(self.members) or (self.combination == "pair" and len(self.members) > 2):
            raise ValueError(
                "a variation has one member, or two for up and down; "
                "give a larger set as `Varied(members, combination)`"
            )
        if self.combination == "replicas" and len(self.members) < 2:
            raise ValueError("a set of replicas needs at least two members")
        if self.combination == "eigenvector pairs" and len(self.members) % 2:
            raise ValueError("a set of eigenvector pairs needs an even number of members")

    @classmethod
    def of(cls, given: Any) -> "Varied":
        """From a `Varied`, a tuple (up, down), or anything else, which is the side up."""
        if isinstance(given, Varied):
            return given
        return cls(given if isinstance(given, tuple) else (given,))

    @property
    def is_density_set(self) -> bool:
        return self.combination not in ("pair", "envelope")

    def mapped(self, function: Callable[[Member], Other]) -> "Varied[Other]":
        return self.having(map(function, self.members))

    def having(self, members: Iterable[Other]) -> "Varied[Other]":
        return Varied(tuple(members), self.combination, self.independent, self.deviations)


@dataclass(frozen=True)
class Side:
    """The yields under one member of a variation."""

    yields: Floats
    noise: sparray | None = None
    """The covariance that the finite simulation gives their difference from the nominal yields."""


@dataclass(frozen=True)
class Template:
    """One process in one region. Build it with `Template.of`."""

    yields: Floats
    errors: Floats
    variations: Mapping[str, Varied[Side]] = field(default_factory=dict, repr=False)
    edges: Floats | None = field(default=None, repr=False)

    @classmethod
    def of(
        cls,
        yields: Yields,
        errors: ArrayLike | None = None,
        *,
        variations: Mapping[str, Any] | None = None,
    ) -> "Template":
        """
        Parameters
        ----------
        yields
            The expected events, as an array or a histogram of any dimension. Negative weights may
            take some bins below zero.
        errors
            The simulation errors, √Σw². A weighted histogram brings its own.
        variations
            For each source, the yields one standard deviation up, a tuple (up, down), or a
            `Varied`. A single number in their place is a factor on the nominal yields.

        >>> Template.of([4, 2], variations={"rate": (1.1, 0.9), "scale": [3, 3]}).yields
        array([4., 2.])
        """
        nominal, variances = _contents("the yields", yields)
        if errors is not None:
            require_same_binning({"the yields": yields, "the errors": errors})
            variances = finite_array(errors, "the errors").ravel() ** 2

        def read(name: str, varied: Varied) -> Varied[Side]:
            def side(given: Yields) -> Side:
                if np.isscalar(given):
                    return Side(finite_array(given, f"the factors of {name!r}") * nominal)
                require_same_binning({"the nominal template": yields, f"{name!r}": given})
                values, own = _contents(f"the yields of {name!r}", given)
                return Side(values, diags_array(own + variances) if varied.independent else None)

            return varied.mapped(side)

        sides = {name: read(name, Varied.of(it)) for name, it in (variations or {}).items()}
        has_axis = isinstance(yields, hist.Hist) and yields.ndim == 1
        edges = yields.axes[0].edges if has_axis else None  # type: ignore[union-attr]
        return cls(nominal, np.sqrt(variances), sides, edges)

    def mapped(self, function: Callable[[Floats], Floats]) -> "Template":
        """With a function that keeps the bins applied to the nominal and all the varied yields."""
        variations = {
            name: varied.mapped(lambda side: replace(side, yields=function(side.yields)))
            for name, varied in self.variations.items()
        }
        return replace(self, yields=function(self.yields), variations=variations)


def _contents(what: str, yields: Yields) -> tuple[Floats, Floats]:
    """The flat yields and their variances, which are zero except in a weighted histogram."""
    if not isinstance(yields, hist.Hist):
        values = finite_array(yields, what).ravel()
        return values, 0 * values
    values = finite_array(yields.values(), what).ravel()
    if yields.storage_type is not hist.storage.Weight:
        return values, 0 * values
    return values, finite_array(np.asarray(yields.variances()), f"the variances of {what}").ravel()


def without_negative_bins(yields: Floats) -> Floats:
    """The yields with those below zero raised to it, and the others lowered to keep the total."""
    positive = np.maximum(yields, 0)
    totals = np.maximum(yields.sum(axis=-1, keepdims=True), 0)
    tiny = np.finfo(float).tiny
    return positive * (totals / np.maximum(positive.sum(axis=-1, keepdims=True), tiny))


def interpolated_variations(
    simulated: Mapping[float, Template], nominal: Mapping[float, Template]
) -> dict[float, Template]:
    """The `nominal` signals at other masses, with the variations of the `simulated` ones."""
    masses, templates = np.array(sorted(simulated)), [simulated[it] for it in sorted(simulated)]
    shapes = [{name: len(it.members) for name, it in each.variations.items()} for each in templates]
    # A region that the signal hardly reaches has too few events to interpolate.
    if min(it.yields.sum() for it in templates) <= 0:
        return dict(nominal)
    if any(shape != shapes[0] for shape in shapes):
        raise ValueError("to be interpolated, the signal needs the same variations at every mass")
    if not shapes[0]:
        return dict(nominal)
    yields = np.array([it.yields for it in templates])
    morph = morph_signal(masses, yields, [it.errors**2 for it in templates])
    # Both are refitted alike, so that a variation of size zero stays exactly that.
    base = morph.refit(yields)(list(nominal))
    variations: dict[float, dict[str, Varied[Side]]] = {mass: {} for mass in nominal}
    for name, count in shapes[0].items():
        members = np.array([[s.yields for s in it.variations[name].members] for it in templates])
        # The morph takes logarithms, so a variation that empties a region must leave a trace.
        members = (
            np.maximum(members, 1e-6 * yields[:, None])
            if members.sum(axis=2).min() <= 0
            else members
        )
        ratios = [morph.refit(members[:, at])(list(nominal)) / base for at in range(count)]
        for row, (mass, template) in enumerate(nominal.items()):
            nearest = templates[abs(masses - mass).argmin()]
            varied, scale = nearest.variations[name], template.yields.sum() / nearest.yields.sum()
            sides = [
                Side(
                    template.yields * ratio[row], None if it.noise is None else it.noise * scale**2
                )
                for it, ratio in zip(varied.members, ratios, strict=True)
            ]
            variations[mass][name] = replace(varied, members=sides)
    return {mass: replace(it, variations=variations[mass]) for mass, it in nominal.items()}
