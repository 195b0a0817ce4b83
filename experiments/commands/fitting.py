"""How `dcsr limit` and `dcsr resolution` run their one stage."""

from dataclasses import asdict, replace

from experiments.analyses.likelihood.opening import named_runs, open_files
from experiments.analyses.likelihood.settings import TemplateFiles
from experiments.analyses.likelihood.templates import TemplateStage
from experiments.commands.flags import Given, flags_of
from experiments.commands.options import RunOptions
from experiments.commands.running import command_run
from experiments.samples.reading import Reading
from experiments.samples.roles import add_roles, say_roles
from experiments.store.layouts import Layout

WORKSPACE_KEYS = "workspaces", "every_workspace"


def run_fit(
    kind: type[TemplateStage],
    layout: Layout,
    title: str,
    files: TemplateFiles,
    given: Given,
    options: RunOptions,
    reading: Reading,
) -> None:
    settings = given.settings()
    recorded = given.values | options.model_dump(exclude={"scheduler"})
    recorded |= {it.identifier: getattr(files, it.path[0]) for it in flags_of(TemplateFiles)}
    # Without a folder to keep them in, there is no need to make the workspaces.
    unwritten = {key: False for key in WORKSPACE_KEYS if key in recorded and not options.out}
    with command_run(layout, options, title, recorded | asdict(reading)) as run:
        samples, keys = open_files(files, settings, reading)
        stage = given.build(kind, **keys, **unwritten)
        run.use(samples, named_runs(stage.add))
        run.inputs = replace(run.inputs, trusted=files.trust)
        roles = stage.roles(run.inputs)
        if roles:
            say_roles(roles)
        run.stage(layout.command, stage)
        add_roles(run.report, roles)
