"""A command's run, which is a study of one stage, or of a few, on samples that flags name."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from dcsr.tables.display import as_text
from experiments.analyses.inputs import StageInputs
from experiments.analyses.stage import Stage
from experiments.commands.options import RunOptions
from experiments.report.page import Report
from experiments.report.variations import show_variations
from experiments.samples.options import vary_of, vary_of_samples
from experiments.samples.sample import EventSample
from experiments.samples.varied import require_known_samples
from experiments.store.layouts import Layout
from experiments.store.output import write_bytes
from experiments.store.run_folder import RunFolder, run_folder


@dataclass
class CommandRun:
    """`folder` is None if the command was given no --out, and so writes nothing."""

    folder: RunFolder | None
    report: Report
    inputs: StageInputs
    results: dict[str, Any] = field(default_factory=dict)

    def use(
        self, samples: Sequence[EventSample], learned: Mapping[str, Path] | None = None
    ) -> None:
        """Give the stages their samples, and the run folders of learned variables by name."""
        by_name = {sample.name: sample for sample in samples}
        self.inputs = replace(self.inputs, samples=by_name, learned=learned or {})

    def stage(self, name: str, stage: Stage, **changes: Any) -> Any:
        """Check, compute and show a stage, with any `changes` to its inputs. Return its result."""
        inputs = replace(self.inputs, name=name, results=self.results, **changes)
        vary = vary_of(stage)
        require_known_samples(vary_of_samples(stage), inputs.samples)
        stage.check(inputs)
        result = self.results[name] = stage.compute(inputs)
        self.inputs = replace(self.inputs, stages={**self.inputs.stages, name: stage})
        if summary := stage.summary(result):
            print(as_text(summary), flush=True)
        if self.folder:
            stage.show(self.report, result)
            if vary and "vary" not in self.report.results:
                show_variations(self.report, vary)
                self.report.results["vary"] = vary
            self.report.results |= stage.command_results(result)
        return result


@contextmanager
def command_run(
    layout: Layout,
    options: RunOptions,
    title: str,
    settings: Mapping[str, object],
    *,
    held: AbstractContextManager[RunFolder] | None = None,
    writes_at_once: bool = False,
) -> Iterator[CommandRun]:
    """Hold the run folder and the scheduler while the stages run, and then write the report.

    Parameters
    ----------
    layout
        The names that the command uses in its folder.
    options
        The folder, the seed and where to work.
    title, settings
        For the report.
    held
        Takes the place of `run_folder`, for a command with its own rules on resuming.
    writes_at_once
        Let the stages write straight into the run folder. Otherwise their files go there only when
        all have finished, so that a run which fails leaves an earlier run's results whole.
    """
    out = options.out
    with ExitStack() as stack:
        if out and not held:
            held = run_folder(out, layout, overwrite=options.overwrite)
        folder = stack.enter_context(held) if held else None
        scratch = Path(stack.enter_context(TemporaryDirectory(prefix="dcsr-")))
        place = out if out and writes_at_once else scratch
        inputs = StageInputs("", options.seed, options.jobs, {}, {}, {}, {}, place, out or scratch)
        run = CommandRun(folder, Report(title, kind=layout.command, settings=settings), inputs)
        with options.on_scheduler():
            yield run
        if folder:
            run.report.rendered_figures()
            for file in sorted(it for it in scratch.rglob("*") if it.is_file()):
                write_bytes(folder.path / file.relative_to(scratch), file.read_bytes())
            print(f"Report: {run.report.write(folder.path, folder.is_foreign)}")
