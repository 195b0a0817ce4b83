"""`dcsr export`."""

from pathlib import Path
from typing import Literal

from experiments.store.output import output_file, write_bytes


def export(
    run: Path,
    /,
    *,
    to: Literal["sympy", "latex", "python", "cpp", "text", "json"] = "sympy",
    expand: bool | None = None,
    size: int | None = None,
    out: Path | None = None,
    overwrite: bool = False,
) -> None:
    """Print a learned formula as SymPy, LaTeX, Python or C++.

    Parameters
    ----------
    run
        The folder of a `dcsr evolve` run, or a formula's file.
    to
        The language; json is a formula file, which `dcsr apply` and --add take.
    expand
        Write invariants and named constants out in raw columns. SymPy does so by default.
    size
        Take the front's largest formula of at most this many nodes, instead of the chosen one.
    out
        A file to write, instead of printing.
    overwrite
        Replace that file if it exists.
    """
    with output_file(out, overwrite):
        text = _text(run, to, expand, size)
        if out is None:
            print(text, end="")
        else:
            write_bytes(out, text.encode())


def _text(run: Path, to: str, expand: bool | None, size: int | None) -> str:
    import json

    from experiments.store.runs import load_formula, load_front

    if size is None:
        formula = load_formula(run)
    else:
        front = load_front(run)
        if not (small := [each for each in front if each.size <= size]):
            raise ValueError(
                f"--size {size} is below the front's smallest formula, of {front[0].size}"
            )
        formula = small[-1]
    if expand or (expand is None and to == "sympy"):
        formula = formula.expand()
    if to == "sympy":
        from dcsr.formulas.symbolic import sympy_text

        text = sympy_text(formula.to_sympy(expand is not False))
    elif to == "json":
        text = json.dumps(formula.to_dict(), indent=2)
    else:
        text = str(formula) if to == "text" else getattr(formula, f"to_{to}")()
    return text.rstrip("\n") + "\n"
