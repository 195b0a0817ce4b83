"""The kinds of stage: `kind = "mass-fit"` is the class `KIND` of the module `mass_fit`."""

import pkgutil
from importlib import import_module

from experiments.analyses.stage import Stage
from experiments.settings import unknown, usual_spelling


def kind_names() -> list[str]:
    modules = (module.name for module in pkgutil.iter_modules(__path__))
    return [name.replace("_", "-") for name in modules if not name.startswith("_")]


def kind_named(name: object) -> type[Stage]:
    module = usual_spelling(str(name))
    if module.replace("_", "-") not in kind_names():
        raise ValueError(unknown("kind", str(name), kind_names()))
    return import_module(f"{__name__}.{module}").KIND
