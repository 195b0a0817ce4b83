"""What a stage works on: samples, the variables and results of earlier stages, and its folder."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dcsr.tables.roles import with_role
from experiments.analyses.stage import Stage
from experiments.samples.roles import choose_inputs
from experiments.samples.rows import Rows, load
from experiments.samples.sample import EventSample
from experiments.samples.varied import VariedRows, load_varied
from experiments.settings import unknown


@dataclass(frozen=True)
class StageInputs:
    """While a study is checked, `results` is empty and nothing may be read or written."""

    name: str
    seed: int
    jobs: int
    samples: Mapping[str, EventSample]
    stages: Mapping[str, Stage]
    """The earlier stages."""
    learned: Mapping[str, Path]
    """The run folder of each variable that they give."""
    results: Mapping[str, Any]
    folder: Path
    """For the stage's files, which are copied to the output."""
    work: Path
    """For checkpoints. It outlives an interruption."""
    trusted: Sequence[str] = ()
    """Classes in the files of learned selections that skops does not know to be safe."""

    @property
    def genuine(self) -> tuple[float, ...]:
        """What some sample declares measured, and an estimator would take for a placeholder."""
        options = (sample.outline.options for sample in self.samples.values())
        return tuple(sorted({value for each in options for value in each.genuine}))

    def expand(self, sample: str, names: Iterable[str]) -> list[str]:
        """Checked names, with patterns and catalogue groups spelled out."""
        expanded = []
        for name in names:
            try:
                expanded += [name] if name in self.learned else self.samples[sample].expand(name)
            except ValueError as error:
                if "did you mean" in (hint := unknown("learned variable", name, self.learned)):
                    raise ValueError(f"{hint} Otherwise, {error}") from error
                raise
        return list(dict.fromkeys(expanded))

    def inputs(self, samples: Sequence[str], names: Sequence[str]) -> list[str]:
        """The inputs that names stand for. A column with another role must be named in full."""
        own, offered = [self.samples[name] for name in samples], self.expand(samples[0], names)
        roles = choose_inputs(own, names, offered=offered, has_classes=True)
        return [str(name) for name in with_role(roles, "input") if name in offered]

    def read(
        self, samples: str | Sequence[str], names: Iterable[str], fields: Sequence[str] = ()
    ) -> Rows:
        """The named columns of the samples in turn, after their cuts, in GeV and radians.

        `fields` are further columns that hold lists.
        """
        own = self._distinct(samples)
        names = [*self.expand(own[0].name, names), *fields]
        rows = load(own, names, self.learned, trusted=self.trusted)
        return replace(rows, table=rows.table[names])

    def read_varied(
        self,
        samples: str | Sequence[str],
        names: Iterable[str],
        vary: Sequence[str],
        only_seen: bool = False,
        fields: Sequence[str] = (),
    ) -> VariedRows:
        """As `read`, but with the events under each of the variations in `vary` too."""
        own = self._distinct(samples)
        names = [*self.expand(own[0].name, names), *fields]
        return load_varied(
            own,
            names,
            self.learned,
            vary=vary,
            known=self.samples,
            trusted=self.trusted,
            only_seen=only_seen,
        )

    def _distinct(self, names: str | Sequence[str]) -> list[EventSample]:
        names = [names] if isinstance(names, str) else names
        if len(set(names)) < len(names):
            raise ValueError("a sample is named twice, so its events would count twice")
        return [self.samples[name] for name in names]
