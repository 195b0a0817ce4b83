"""Where the classes and functions that stored files name are now.

Pickles and skops files name each one by its module. When such a name moves, add a row here.
A name that leaves a module which still exists must instead stay importable from that module.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

# Each key is a name as release 0.3.0 stored it, and so never changes.
MOVED = {
    "dcsr.custom_operators.restore_operator": "dcsr.formulas.custom_operators.restore_operator",
    "dcsr.operators.built_in": "dcsr.tables.operators.built_in",
    "dcsr.operators.power": "dcsr.tables.operators.power",
    "dcsr.trees.Leaf": "dcsr.formulas.trees.Leaf",
    "dcsr.trees.Loss": "dcsr.formulas.trees.Loss",
    "dcsr.trees.Tree": "dcsr.formulas.trees.Tree",
    "dcsr.trees.call": "dcsr.formulas.trees.call",
    "dcsr.trees.restored_constant": "dcsr.formulas.trees.restored_constant",
    "dcsr.units.Dimension": "dcsr.tables.dimensions.Dimension",
    "stats.boosting.BoostedTrees": "stats.classifiers.boosting.BoostedTrees",
    "stats.discriminants.BinnedLikelihood": "stats.classifiers.discriminants.BinnedLikelihood",
    "stats.discriminants.Fisher": "stats.classifiers.discriminants.Fisher",
    "stats.forest.Forest": "stats.classifiers.forest.Forest",
    "stats.selection.Selection": "stats.classifiers.selection.Selection",
    # Release 0.4.0 added this class to saved selections, which name it as they name a Forest.
    "stats.forest.BinnedBooster": "stats.classifiers.forest.BinnedBooster",
}


class _FormerModule(ModuleType):
    """Stands in for a module that has gone, and imports nothing until a name is asked for."""

    def __getattr__(self, name: str) -> Any:
        if present := MOVED.get(f"{self.__name__}.{name}"):
            module, _, attribute = present.rpartition(".")
            return getattr(import_module(module), attribute)
        raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")


def register_former_modules(package: str) -> None:
    """Let pickle and skops import the modules of this package that stored files name."""
    for name in MOVED:
        module = name.rpartition(".")[0]
        if module.startswith(f"{package}."):
            sys.modules.setdefault(module, _FormerModule(module))
