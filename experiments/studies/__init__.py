"""Whole analyses from TOML files: `run_study("lep-higgs", "out")`."""

# ruff: noqa: E402
from experiments.commands.shadowing import require_own

require_own("observables", "stats")

from experiments.studies.loading import Study, built_in, load_study
from experiments.studies.running import check_study, run_study

__all__ = ["Study", "built_in", "check_study", "load_study", "run_study"]
