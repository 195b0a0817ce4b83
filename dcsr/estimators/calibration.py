"""A straight line in a learned formula, such as the log-odds that a discriminant stands for."""

from dcsr.formulas.formula import Formula
from dcsr.formulas.trees import Constant, Leaf, Nodes, apply
from dcsr.tables import operators as ops


def line_in(formula: Formula, nodes: Nodes, slope: float, offset: float, title: str) -> Formula:
    """The formula called `title`, in which `formula`, whose tree is `nodes`, stands by its name."""
    name = formula.name
    while name in formula.inputs or name in formula.definitions:
        name += "_"
    leaf = Leaf(name, nodes[0].ret, definition=nodes)
    scaled = apply(ops.MUL, [Constant(float(f"{slope:.6g}"), leaf.ret**-1)], [leaf])
    shift: Nodes = [Constant(float(f"{abs(offset):.6g}"))]
    return Formula.from_tree(apply(ops.SUB if offset < 0 else ops.ADD, scaled, shift), title)
