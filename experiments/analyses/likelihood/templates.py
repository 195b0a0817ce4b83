"""What the stages that fit templates share: the checks of their samples, and their reading."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from pydantic import model_validator

from dcsr.tables.roles import Role, Roles
from dcsr.tables.wording import Argument, ParameterError
from experiments.analyses.compatibility import (
    check_target,
    require_blind,
    require_distinct,
    require_same_measure,
    require_yields,
)
from experiments.analyses.inputs import StageInputs
from experiments.analyses.likelihood.events import (
    LoadedEvents,
    load_events,
    load_histograms,
    load_yields,
    with_normalisations,
    yield_roles,
)
from experiments.analyses.likelihood.opening import named_runs
from experiments.analyses.likelihood.settings import USUAL_TARGET, TemplateSettings
from experiments.analyses.likelihood.smooth import SmoothBackground
from experiments.analyses.stage import Stage
from experiments.samples.naming import Place
from experiments.samples.roles import choose_inputs
from experiments.store.caching import file_digest
from experiments.store.learned import result_files
from experiments.store.output import write_json
from experiments.store.runs import load_formula
from stats.analyses.channels import Channels
from stats.templates.histfactory import to_histfactory
from stats.templates.histograms import Bins
from stats.templates.model import TemplateModel
from stats.templates.regions import ProfileModel

# The settings that say how events become templates, and so cannot go with ready-made yields.
EVENT_KEYS = (
    *(
        key
        for key in TemplateSettings.model_fields
        if key not in ("yield_table", "histograms", "vary")
    ),
    *("variables", "combine", "window", "channel", "experiment", "control_regions", "control_bins"),
)


class TemplateStage(Stage, TemplateSettings):
    @model_validator(mode="after")
    def _consistent_samples(self) -> Self:
        if self.yield_table is not None:
            self.refuse_beside("yield_table", (*EVENT_KEYS, "histograms"))
        signals = self.signal
        if self.histograms is not None:
            self.refuse_beside("histograms", (it for it in EVENT_KEYS if it != "signal_masses"))
            signals = self.histograms.signal
            if len(signals) > 1 and len(set(self.signal_masses)) != len(signals):
                raise ParameterError(
                    "several signal histograms need a different mass each in ",
                    Argument("signal_masses"),
                )
        if self.bins is not None and self.edges:
            raise ParameterError("give ", Argument("bins"), " or ", Argument("edges"), ", not both")
        has_target = self.target and "target" in self.model_fields_set
        if self.signal_masses and (has_target or len(self.signal_masses) != len(signals)):
            raise ParameterError(
                Argument("signal_masses"),
                " takes one mass for each signal, and no ",
                Argument("target"),
            )
        if self.background_events is not None and not self.background:
            raise ParameterError(Argument("background_events"), " needs ", Argument("background"))
        return self

    def refuse_beside(self, source: str, keys: Iterable[str]) -> None:
        """Refuse any of `keys` that is set, because `source` takes the place of the events."""
        fields = type(self).model_fields
        for key in keys:
            if key in fields and getattr(self, key) not in (None, fields[key].default):
                raise ParameterError(
                    Argument(key),
                    " is for samples of events, and cannot go with ",
                    Argument(source),
                )

    def located(self, folder: Path) -> Self:
        if self.histograms is None:
            return self
        file = str(folder / Path(self.histograms.file).expanduser())
        return self.model_copy(
            update={"histograms": self.histograms.model_copy(update={"file": file})}
        )

    def identity(self) -> Any:
        if self.histograms is None:
            return super().identity()
        return super().identity(), file_digest(Path(Place.of(self.histograms.file).path))

    @property
    def is_binned(self) -> bool:
        """Whether the templates come ready-made, as a table of yields or as histograms."""
        return self.yield_table is not None or self.histograms is not None

    @property
    def smooth_background(self) -> SmoothBackground | None:
        return None

    def binned(self, inputs: StageInputs, test_masses: Sequence[float] = ()) -> Channels:
        if self.histograms is None:
            table = inputs.samples[str(self.yield_table)].outline
            return with_normalisations(load_yields(table, test_masses), self.vary)
        channels = load_histograms(
            self.histograms, self.signal_masses, test_masses, self.smooth_background
        )
        return with_normalisations(channels, self.vary, self.histograms.signal)

    @abstractmethod
    def columns(self, inputs: StageInputs) -> list[str]:
        """The variables of all templates, with patterns spelled out."""

    @property
    def splitting_columns(self) -> list[str]:
        """The columns whose values split the events into channels."""
        return []

    @property
    def region_cuts(self) -> list[str]:
        """The cuts that put events in control regions, which are read as columns."""
        return []

    @property
    def binning(self) -> Bins | None:
        return self.edges or self.bins

    def mass_column(self, inputs: StageInputs) -> str | None:
        """The column of the signal's generated mass, if it has one."""
        if self.signal_masses:
            return None
        # Only this very name is the generated mass. A reconstructed m_H is an ordinary variable.
        is_usual = all(USUAL_TARGET in inputs.samples[it].outline.columns for it in self.signal)
        is_usual = is_usual and USUAL_TARGET not in self.columns(inputs)
        return self.target or (USUAL_TARGET if is_usual else None)

    def require_masses(self, inputs: StageInputs) -> None:
        if not (self.signal_masses or self.mass_column(inputs)):
            raise ParameterError(
                f"the signal has no column {USUAL_TARGET}; name its generated mass with ",
                Argument("target"),
                " or ",
                Argument("signal_masses"),
            )

    def check(self, inputs: StageInputs) -> None:
        if self.histograms is not None:
            self.binned(inputs)
        if not self.signal:
            return
        for name in self.data:
            if not inputs.samples[name].observed:
                raise ValueError(f"data: the sample {name!r} needs observed = true")
        for name in set(self.signal) & set(self.background):
            raise ValueError(f"the sample {name!r} is both signal and background")
        for name in named_runs(self.add):
            if any(name in sample.outline.columns for sample in inputs.samples.values()):
                raise ValueError(f"the run {name!r} has the name of a column; rename its folder")
        require_distinct(inputs, [*self.signal, *self.background])
        require_distinct(inputs, self.data)
        # Where a number of events sets the yield, only the weights' ratios count.
        sides = (self.signal, self.signal_events), (self.background, self.background_events)
        require_yields(inputs, [name for names, events in sides if not events for name in names])
        for names, _ in sides:
            require_same_measure(inputs, names)
        require_blind(self, inputs, self.data)
        if target := self.mass_column(inputs):
            check_target(inputs, self.signal, target)

    def roles(self, inputs: StageInputs) -> Roles:
        """What each column of the samples is taken for."""
        if self.histograms is not None:
            return {}
        if self.yield_table is not None:
            return yield_roles(inputs.samples[self.yield_table].outline)
        uses = dict.fromkeys(
            self.splitting_columns, Role("label", "splits the events into channels")
        )
        if target := self.mass_column(inputs):
            uses[target] = Role("target", "the generated mass")
        simulated = [inputs.samples[name] for name in (*self.signal, *self.background)]
        plain = [name for name in self.columns(inputs) if name not in inputs.learned]
        roles = choose_inputs(simulated, plain, uses=uses, offered=plain, has_classes=True)
        return roles | dict.fromkeys(inputs.learned, Role("input", "a run's result"))

    def events(self, inputs: StageInputs) -> LoadedEvents:
        columns, target = self.columns(inputs), self.mass_column(inputs)
        loaded = load_events(
            self, inputs, columns, target, [*self.splitting_columns, *self.region_cuts]
        )
        unrecorded = [
            f"{name} has no record of its training events; these must be other ones."
            for name, run in named_runs(self.add).items()
            if result_files(run)[0].suffix != ".skops" and load_formula(run).training_events is None
        ]
        return replace(loaded, notes=[*unrecorded, *loaded.notes])

    def command_results(self, result: Any) -> dict[str, Any]:
        return self.details(result)


def write_workspaces(
    inputs: StageInputs, models: Mapping[str, TemplateModel | ProfileModel]
) -> None:
    """Write each model as workspaces/NAME.json in the stage's folder."""
    for name, model in models.items():
        write_json(inputs.folder / "workspaces" / f"{name}.json", to_histfactory(model))
