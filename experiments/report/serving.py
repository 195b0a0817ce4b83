"""The program of a process that renders figures for a command."""

import pickle
import sys
import warnings
from contextlib import suppress

from dcsr import own_process


def serve() -> None:
    """Answer each pickled figure on the input with its files, or with None if anything is amiss."""
    own_process.prepare()
    questions, answers, sys.stdout = sys.stdin.buffer, sys.stdout.buffer, sys.stderr
    from matplotlib.figure import Figure

    from experiments.report.rendering import render
    from stats.style import hep_style

    # While the command is still starting, this loads the fonts and builds the maths parser.
    with hep_style():
        rehearsal = Figure()
        rehearsal.text(0, 0, "1 $x^2$")
    render(rehearsal)

    while True:
        packed, rendered = pickle.load(questions), None
        with suppress(Exception), warnings.catch_warnings(record=True) as warned:
            rendered = render(pickle.loads(packed))
        pickle.dump(None if warned else rendered, answers)
        answers.flush()
