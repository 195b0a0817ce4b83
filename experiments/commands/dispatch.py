"""The list of commands."""

from importlib.metadata import version

from cyclopts import App, Parameter

# Help text stands here so that `dcsr --help` imports no command.
COMMANDS = {
    "demo": "Learn a Higgs mass variable from the bundled sample.",
    "evolve": "Learn a formula from event files.",
    "fit": "Fit a formula to a histogram or to values with errors.",
    "export": "Print a learned formula as SymPy, LaTeX, Python or C++.",
    "apply": "Add a learned formula or a BDT score to events.",
    "inspect": "Show a file's events, columns, units and anything suspicious.",
    "compute": "Write a table of columns and observables.",
    "catalogue": "List the built-in observables.",
    "generate": "Simulate events with Pythia 8.",
    "bdt": "Rank variables and train a selection.",
    "resolution": "Measure how well variables resolve a mass.",
    "limit": "Set CLs limits.",
    "study": "Run a whole analysis from a study file.",
    "bench": "Measure speed and accuracy.",
}

app = App(
    name="dcsr",
    help="Dimensionally constrained symbolic regression for particle physics.",
    version=lambda: version("dcsr"),
    default_parameter=Parameter(negative_iterable=()),
    suppress_keyboard_interrupt=False,
    result_action="return_value",
)
for position, (name, summary) in enumerate(COMMANDS.items()):
    app.command(f"experiments.commands.{name}:{name}", name=name, help=summary, sort_key=position)
