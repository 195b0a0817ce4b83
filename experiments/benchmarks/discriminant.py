"""One formula as a discriminant on the HiggsML files, beside logistic regression and a BDT."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import stats
from dcsr import SymbolicClassifier
from dcsr.search.running import load_kernels
from experiments.benchmarks.base.hww_trials import QUICK_BUDGET
from experiments.benchmarks.base.measurement import Measurement, Setup, timed


def higgs_events(setup: Setup) -> tuple[pd.DataFrame, np.ndarray, dict[str, str]]:
    """The columns that every event has, which events are signal, and the columns' units."""
    files = [setup.file(f"public/train_sml_{name}.csv") for name in ("sig", "bg")]
    events = pd.concat([pd.read_csv(file, na_values=[-999]) for file in files], ignore_index=True)
    inputs = list(events.filter(regex="^(DER|PRI)_").dropna(axis="columns"))
    units = {name: "" if re.search("eta|phi|deltar|ratio|num", name) else "GeV" for name in inputs}
    return events[inputs], events["Label"].to_numpy() == "s", units


def measure(setup: Setup) -> Iterator[Measurement]:
    table, is_signal, units = higgs_events(setup)
    budget = QUICK_BUDGET if setup.quick else {"max_time": 60}
    models = {
        "Logistic regression": make_pipeline(StandardScaler(), LogisticRegression()),
        "BDT": stats.BoostedTrees(),
        "One formula": SymbolicClassifier(units=units, random_state=0, **budget),
    }
    load_kernels()
    for name, model in models.items():
        _, seconds = timed(model.fit, table[::2], is_signal[::2])
        note = f"{seconds:.1f} s"
        score, truth = model.decision_function(table[1::2]), is_signal[1::2]
        area = stats.auc(score[truth], score[~truth])
        goal = None
        if isinstance(model, SymbolicClassifier):
            goal, note = 0.85, f"{note}, {model.formula_.size} nodes: {model.formula_}"
        name = f"{name}, {len(units)} columns, held-out AUC"
        yield Measurement(name, area.value, error=area.error, at_least=goal, note=note)
