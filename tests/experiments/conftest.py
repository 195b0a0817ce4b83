from pathlib import Path

import pytest

from experiments.analyses.inputs import StageInputs
from experiments.analyses.likelihood.opening import named_runs, open_files
from experiments.analyses.likelihood.resolution import MassFit
from experiments.analyses.likelihood.settings import TemplateFiles
from experiments.samples.reading import Reading
from experiments.settings import FROM_FLAGS


@pytest.fixture
def template_events():
    """The `stats.EventSamples` that `dcsr limit` and `dcsr resolution` make of some files."""

    def load(variables, reading=None, add=(), **options):
        texts = {
            key: [*map(str, it)] if isinstance(it, list) else it for key, it in options.items()
        }
        settings = {"add": list(add), "variables": variables, "target": None}
        unnamed = MassFit.model_construct(**settings)
        samples, keys = open_files(TemplateFiles(**texts), unnamed, reading or Reading())
        by_name = {sample.name: sample for sample in samples}
        inputs = StageInputs("", 0, 1, by_name, {}, named_runs(add), {}, Path(), Path())
        return MassFit.model_validate(settings | keys, context=FROM_FLAGS).events(inputs).samples

    return load
