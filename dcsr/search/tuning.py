"""The numbers and switches that decide how a search spends its effort."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Tuning:
    """The defaults suit the benchmarks. Other values are for studying the search itself."""

    # In each generation, an island breeds so many children for each of its members. It breeds
    # the second number where one block of events can discard most of them cheaply.
    children_per_member: int = 3
    prescreened_per_member: int = 4
    # The shares of the children that gain a term by the score test, and that come from crossover.
    grown_share: float = 0.27
    crossover_share: float = 0.25
    # The share of crossovers whose second parent is from the front of all islands.
    migrant_mate_share: float = 0.1
    # The share of the children that go on from screening to all events.
    promoted_share: float = 0.075
    # An island starts afresh after so many generations without improvement.
    patience: int = 30

    # Without it, constants change only by mutation, and are rounded at the end. Sketches and first
    # guesses are fits, so there are none of them either.
    fits_constants: bool = True
    # The Levenberg–Marquardt iterations on one block, on the screening events, and on all events.
    prescreening_iterations: int = 3
    screening_iterations: int = 5
    full_iterations: int = 4

    uses_sketches: bool = True
    # Whether an island of sketches also looks for exact relations by linear algebra.
    seeks_relations: bool = True
    # How many outlines of each complexity the archive of sketches keeps.
    archive_capacity: int = 10
    # How many steps in a row may raise the loss while a sketch is fitted.
    uphill_steps: int = 4
    # Whether every other generation leaves the exponents of inner monomials as they are.
    alternates_exponents: bool = True
    # Whether sketches aim at a smoothed target when the events are noisy.
    smooths_target: bool = True
    # Whether they mirror events to where signed inputs are positive.
    mirrors_signs: bool = True
    # Whether they may aim at the logarithm of a target that has one sign.
    fits_logarithm: bool = True

    # Whether a constant may be rounded to a fraction or to a multiple of π.
    uses_fractions: bool = True
    # Whether the simplest good formula is chosen, and not the one with the best validation score.
    prefers_simple: bool = True
