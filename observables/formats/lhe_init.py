"""The <init> block of an LHE file, and the cross section that it gives the events.

IDWTUP says what the weights mean (Boos et al., hep-ph/0109068). With ±1 and ±4 their mean is the
cross section in pb. With ±2 and ±3 they are only relative, and the block states the cross section.
"""

import math
import re
from dataclasses import dataclass

from observables.formats.generation import CrossSection, in_femtobarns

INIT_TAG = r"<init(?:\s[^<>]*)?>"
# With this MadGraph setting, the mean weight is not the cross section, whatever IDWTUP says.
NOT_AVERAGED = re.compile(r"(?mi:^[ \t]*(?:sum|unity)[ \t]*=[ \t]*event_norm\b)")


def with_e_exponents(numbers: str) -> str:
    """Fortran writes the exponent of a double with a D, which Python cannot read."""
    return numbers.replace("D", "E").replace("d", "e")


@dataclass(frozen=True)
class Init:
    """`strategy` is IDWTUP. The cross section and its error are in pb, for all processes."""

    strategy: int
    processes: int
    cross_section: float
    error: float
    is_averaged: bool

    @classmethod
    def parse(cls, header: str) -> "Init | None":
        """From a file's text up to the end of the block; None if the block cannot be read."""
        *above, block = re.split(INIT_TAG, header)
        fields = with_e_exponents(block).split()
        try:
            strategy, processes = int(fields[8]), int(fields[9])
            values = [float(fields[10 + 4 * it]) for it in range(processes)]
            errors = [float(fields[11 + 4 * it]) for it in range(processes)]
        except (IndexError, ValueError):
            return None
        is_averaged = abs(strategy) in (1, 4) and not any(map(NOT_AVERAGED.search, above))
        return cls(strategy, processes, sum(values), math.hypot(*errors), is_averaged)


@dataclass
class Job:
    """The events below one <init> block. The events of an <eventgroup> count as one."""

    init: Init | None = None
    events: int = 0
    total: float = 0.0
    squares: float = 0.0

    def add(self, weight: float) -> None:
        self.events += 1
        self.total += weight
        self.squares += weight * weight

    def cross_section(self) -> CrossSection | None:
        init = self.init
        # With ±1 and ±2 each process has a normalisation of its own, so no one factor would do.
        if init is None or abs(init.strategy) not in ((1, 2, 3, 4), (3, 4))[init.processes > 1]:
            return None
        stated = in_femtobarns(init.cross_section, init.error, self.events)
        if not init.is_averaged:
            return stated
        if (
            stated
            and self.events > 2
            and math.isclose(self.total, init.cross_section, rel_tol=0.01)
        ):
            # The weights sum to the cross section, which contradicts IDWTUP.
            return None
        mean = self.total / self.events
        if not 0 < mean < math.inf:
            return None
        # A few events may all have one sign, so their spread is taken about the stated value.
        centre = min(init.cross_section, mean) if stated else mean
        spread = math.sqrt(max(self.squares / self.events - centre**2, 0) / self.events)
        return CrossSection(
            1000 * mean, max(1000 * spread, stated.error if stated else 0), self.events
        )
