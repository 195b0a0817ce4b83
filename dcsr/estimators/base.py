"""What the regressor, the classifier and the transformer share."""

import secrets
import time
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from random import Random
from types import MappingProxyType
from typing import Any, cast

import numpy as np
import pandas as pd
from joblib import cpu_count, effective_n_jobs
from numba.core.event import install_timer
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils import assert_all_finite
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data
from threadpoolctl import ThreadpoolController

from dcsr.estimators import tables
from dcsr.estimators.identity import identity_of
from dcsr.estimators.shortening import KEPT_GAIN, shortest_of_front
from dcsr.estimators.tables import FitData, Units
from dcsr.estimators.variations import layered
from dcsr.formulas.formula import Formula
from dcsr.formulas.trees import evaluate
from dcsr.notebook import FormulaTable, equation_html, roles_html
from dcsr.objectives.base import BoundObjective
from dcsr.objectives.objective import Objective
from dcsr.parallel.cluster import active_cluster
from dcsr.parallel.cluster_workers import ClusterWorkers
from dcsr.parallel.processes import Processes, suits_processes
from dcsr.search.checkpoint import Checkpoint
from dcsr.search.constraints.form import Form
from dcsr.search.constraints.shape import ShapeOptions
from dcsr.search.history import Row
from dcsr.search.island_model import WorkerPool
from dcsr.search.layout import chosen_layout
from dcsr.search.problem import Problem
from dcsr.search.running import Outcome, Progress, Settings, load_kernels, run_search
from dcsr.search.tuning import Tuning
from dcsr.search.vectors import Vectors
from dcsr.search.vocabulary import MAX_LEAVES, PROBE_EVENTS, Vocabulary, VocabularyOptions
from dcsr.tables.arrays import Floats, Table, bare, unit_of
from dcsr.tables.categories import categories_of, codes_of, holds_text
from dcsr.tables.columns import (
    column_of,
    finite,
    measured,
    measured_lists,
    stored_column,
    values_of,
)
from dcsr.tables.dimensions import Dimension
from dcsr.tables.fields import Over, chosen_lists, fields_of, require_aligned
from dcsr.tables.frames import frame_of
from dcsr.tables.jagged import flattened, is_jagged
from dcsr.tables.lists import Values, totals
from dcsr.tables.operators import Operator, operator_set
from dcsr.tables.roles import GROUPING, role_table, with_role
from dcsr.tables.wording import Argument, ParameterError

_LIMITS: dict[str, tuple[Any, float, float]] = {
    "max_size": (Integral, 1, 200),
    "population_size": (Integral, 4, 100_000),
    "islands": (Integral, 1, 1000),
    "generations": (Integral, 1, np.inf),
    "max_time": (Real, 1e-3, np.inf),
    "validation_fraction": (Real, 0, 0.9),
    "repetition": (Integral, 1, np.inf),
}


@dataclass(kw_only=True, eq=False, repr=False)
class SymbolicSearch(BaseEstimator):
    """The parameters of every search.

    Parameters
    ----------
    units : mapping, sequence or False
        A unit for each column name or pattern, beside those in `X.attrs["units"]`. With no
        units, or False, it is ordinary symbolic regression.
    inputs : sequence of str
        The columns to learn from. By default all that have no other role; see `roles_`.
    over : str, sequence of str or mapping
        Lists of objects that formulas may sum over: "Jet" for the columns `Jet_pt`, `Jet_eta` and
        so on, which hold a list for each event. `{"Jet": ["pt", "eta", "phi"]}` chooses the fields.
        By default they are all but truth, indices and codes such as `pdgId`.
    irc_safe : bool
        Allow only infrared- and collinear-safe sums over those lists.
    genuine : sequence of float
        Values such as -999 that are measured, and no placeholders for missing ones.
    vectors : mapping
        Each object's columns (px, py, pz, E) or (x, y). Its invariants replace them.
    constants : mapping
        Named quantities that formulas may use: `{"m_W": "80.4 GeV"}`.
    blocks : mapping
        Named formulas of the inputs, each of which the search uses as one leaf.
    start : sequence of str or Formula
        Formulas to start from.
    symmetric : sequence of groups
        Objects whose exchange must leave the formula unchanged: `[("l1", "l2"), ("b1", "b2")]`.
        Formulas may then take the sum, min or max of any branch over those exchanges.
    parity : "even" or "odd"
        Whether the formula must stay the same or change its sign under the mirror φ → −φ.
    input_parity : mapping
        "even" or "odd" for each name or pattern of inputs that take both signs and belong to no
        vector: `{"dphi_jj": "odd", "*_score": "even"}`. Only `parity` needs it.
    forbid : sequence of str
        Inputs or invariants that no formula may contain, as names or patterns: `["m_l1l2"]`. Any
        leaf or branch that orders the events in nearly the same way is forbidden with them.
    operators : str or sequence
        Names or signs of built-in operators, and results of `define_operator`. By default all.
    max_size : int
        The most nodes in a formula, each counted by its cost.
    costs : mapping
        What an operator, a "constant" or an "input" counts as, in place of 1: `{"sin": 3}`.
    nesting : mapping
        How often an operator may be nested within another: `{"sin": {"sin": 0, "exp": 1}}`.
    argument_sizes : mapping
        The largest size of an operator's arguments, or of each: `{"exp": 5, "/": (None, 3)}`.
    max_depth : int
        The most nodes on a path from a formula's outermost operator to an input or a constant.
    population_size, islands : int
        The number of trees kept, and of the populations that they are divided into. By default
        there are four. A search that `max_time` alone ends adds one of the same size for each
        further core, up to sixteen; `islands_` and `population_size_` then say what it had.
    generations : int
        Stop after this many. 100 if neither this nor `max_time` is given.
    max_time : float
        Return after about this many seconds.
    validation_fraction : float
        The share of events kept from training, to choose the formula on.
    n_jobs : int
        Cores; -1 uses every one. The result does not depend on it. Within `on_cluster`, any
        number but 1 sends the islands to the cluster.
    random_state : int
        With `generations`, it fixes the result.
    repetition : int
        Each number gives an independent search on the seed's training and validation events.
    checkpoint : path
        A file in which the search is saved every few seconds.
    warm_start : bool
        Go on from that file, if it exists, or else from the last fit. `generations` and
        `max_time` include what is spent already. Other data or settings are refused.
    name : str
        What the formula is called.
    callback : callable
        Called with a `Progress` after each generation; a true result stops the search.
    tuning : dcsr.search.tuning.Tuning
        Other settings for the search's own parts, for studying what each of them adds.

    Attributes
    ----------
    roles_ : DataFrame
        Each column's role, such as input or weight, and the reason for it.
    forbidden_ : dict
        Each input or invariant that `forbid` took out, with the forbidden quantity that it is.
    """

    units: Units = None
    inputs: Sequence[str] | None = None
    over: Over = None
    irc_safe: bool = False
    genuine: Sequence[float] = ()
    vectors: Vectors | None = None
    constants: Mapping[str, str | float] | None = None
    blocks: Mapping[str, str | Formula] | None = None
    start: Sequence[str | Formula] | str | Formula = ()
    symmetric: Sequence[Sequence[str]] = ()
    parity: str | None = None
    input_parity: Mapping[str, str] | None = None
    forbid: Sequence[str] | str = ()
    operators: str | Sequence[str | Operator] | None = None
    max_size: int = 40
    costs: Mapping[str, int] | None = None
    nesting: Mapping[str, Mapping[str, int]] | None = None
    argument_sizes: Mapping[str, int | Sequence[int | None]] | None = None
    max_depth: int | None = None
    population_size: int = 256
    islands: int | None = None
    generations: int | None = None
    max_time: float | None = None
    validation_fraction: float = 0.2
    n_jobs: int | None = -1
    random_state: Any = None
    repetition: int = 1
    checkpoint: str | PathLike[str] | None = None
    warm_start: bool = False
    name: str = "learned"
    callback: Callable[[Progress], object] | None = None
    tuning: Tuning | None = None

    # The last fit's checkpoint, as it would stand in a file.
    _reached = b""
    # The column that the last fit took its weights from, if it was given none.
    _weight_column = None
    # The columns of the lists that the last fit summed over.
    _list_columns = cast(tuple[str, ...], ())
    # The categories of its inputs that hold text.
    _categories = cast(Mapping[str, tuple[str, ...]], MappingProxyType({}))

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Release 0.3.0 recorded no roles, so of its fits only the inputs are known."""
        if "inputs_" in state and "_roles" not in state:
            state = state | {"_roles": dict.fromkeys(state["inputs_"], ("input", "as fitted"))}
        super().__setstate__(state)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.non_deterministic = self.max_time is not None
        return tags

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        """A notebook shows what was found above scikit-learn's view of the parameters."""
        bundle: dict[str, str] = super()._repr_mimebundle_(**options)
        if found := self._findings_html():
            bundle["text/html"] = found + roles_html(self._roles) + bundle.get("text/html", "")
        return bundle

    def _findings_html(self) -> str:
        if not hasattr(self, "formula_"):
            return ""
        return equation_html(self.formula_) + FormulaTable(self.front_)._repr_html_()

    def _check_parameters(self) -> None:
        for name, (kind, least, most) in _LIMITS.items():
            value = getattr(self, name)
            if value is None and name in ("islands", "generations", "max_time"):
                continue
            if not (isinstance(value, kind) and least <= value <= most):
                number = "a whole number" if kind is Integral else "a number"
                limit = f"from {least} to {most}" if most < np.inf else f"of at least {least}"
                raise ValueError(f"{name} must be {number} {limit}, not {value!r}")
        if not isinstance(self.name, str) or not self.name:
            raise ValueError(f"name must be text, not {self.name!r}")
        if not isinstance(self.tuning, Tuning | None):
            raise ValueError(f"tuning must be a dcsr.search.tuning.Tuning, not {self.tuning!r}")
        self._form()
        self._shape()
        if not chosen_lists(self.over) and self.irc_safe:
            needs = " restricts sums over lists, so name a list with "
            raise ParameterError(Argument("irc_safe"), needs, Argument("over"))

    def _form(self) -> Form:
        limits = self.costs, self.nesting, self.argument_sizes, self.max_depth
        return Form(operator_set(self.operators), *limits)

    def _shape(self) -> ShapeOptions:
        return ShapeOptions()

    def _begin(self, X: Table, y: Any) -> tuple[pd.DataFrame, float]:
        """Check the parameters and fix the seed. Returns the table, and when the clock starts."""
        self._check_parameters()
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        saved = None if isinstance(self.random_state, Integral) else self._saved()
        self.seed_ = saved.identity.seed if saved else seed_of(self.random_state)
        return self._table(X, reset=True), time.perf_counter()

    def _saved(self) -> Checkpoint | None:
        if self.checkpoint is not None and (path := Path(self.checkpoint)).exists():
            if not self.warm_start:
                raise FileExistsError(
                    f"the checkpoint {path} exists; pass warm_start=True to go on from it, "
                    "or delete it"
                )
            return Checkpoint.load(path)
        if self.warm_start and self._reached:
            return Checkpoint.from_bytes(self._reached, "the earlier search")
        return None

    def _checkpoint(self, sample: FitData, **derived: Any) -> Checkpoint:
        """The one to go on from, or an empty one. `sample` has the events as they were given."""
        identity, saved = identity_of(self, sample, **derived), self._saved()
        path = None if self.checkpoint is None else Path(self.checkpoint)
        if saved and (differences := identity.differences(saved.identity)):
            source = path if path and path.exists() else "the earlier search"
            more = f"; and {len(differences) - 5} more" * (len(differences) > 5)
            raise ValueError(f"cannot resume from {source}: {'; '.join(differences[:5])}{more}")
        return Checkpoint(identity, saved.searches if saved else [], path)

    def _table(self, X: Table, reset: bool) -> pd.DataFrame:
        """Named columns as they are; an array's by position, as x0, x1, … if it has no names."""
        if isinstance(X := flattened(X), Mapping) and not issparse(X):
            X = frame_of(X)
        is_named = isinstance(X, pd.DataFrame) and all(isinstance(name, str) for name in X.columns)
        if is_named and reset:
            if X.empty:
                raise ValueError(
                    f"the table is empty: it has {len(X)} events and {X.shape[1]} columns"
                )
            self.n_features_in_, self.feature_names_in_ = X.shape[1], X.columns.to_numpy(object)
        if is_named and hasattr(self, "feature_names_in_"):
            return tables.with_shared_attrs(X)
        if self.over:
            example = f"{next(iter(chosen_lists(self.over)))}_pt"
            needs = f" needs a table with named columns, as in {{{example!r}: values}}"
            raise ParameterError(Argument("over"), needs)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "X (does not have valid|has) feature names")
            whole = not self.__sklearn_tags__().input_tags.allow_nan or "allow-nan"
            array = validate_data(
                self, bare(X), reset=reset, dtype=np.float64, ensure_all_finite=whole
            )
        default = [f"x{index}" for index in range(array.shape[1])]
        table = pd.DataFrame(array, columns=getattr(self, "feature_names_in_", default), copy=False)
        if (unit := unit_of(X)) is not None:
            table.attrs["units"] = dict.fromkeys(table, unit)
        return table

    def _assign_roles(
        self,
        table: pd.DataFrame,
        y: Any,
        sample_weight: Any,
        has_classes: bool,
        side: Collection[str] = (),
    ) -> tuple[list[str], Floats]:
        """Sets `roles_`. Returns the inputs and the event weights."""
        # An array's columns have no names, so nothing sets one of them apart.
        is_named = hasattr(self, "feature_names_in_")
        answers = tables.columns_of_target(y, table, has_classes) if is_named else {}
        roles, weights = tables.column_roles(
            table,
            self.inputs,
            self.units,
            answers,
            sample_weight,
            has_classes,
            is_named,
            [*side, *self._grouping_columns()],
            self.over,
        )
        for name in self._grouping_columns():
            if name in answers:
                raise ValueError(f"{name!r} holds y, so constants cannot differ by it")
            stored_column(table, name, "the table")
            roles[name] = GROUPING
        # As plain tuples, which a saved selection can hold.
        self._roles: dict[str, tuple[str, str]] = {
            name: (role.kind, role.reason) for name, role in roles.items()
        }
        own = with_role(roles, "weight") if sample_weight is None else []
        self._weight_column = own[0] if own else None
        names = with_role(roles, "input")
        self._list_columns = (
            tuple(it for it in names if is_jagged(table.get(it))) if self.over else ()
        )
        if len(names) > MAX_LEAVES:
            raise ValueError(
                f"the search has {len(names)} inputs, and the limit is {MAX_LEAVES}; "
                "choose some with inputs=[...]"
            )
        return names, weights

    def _grouping_columns(self) -> list[str]:
        """The columns whose values are categories with constants of their own, even as numbers."""
        return []

    def _columns_of_y(self) -> list[str]:
        return [name for name, (kind, _) in self._roles.items() if kind in ("target", "label")]

    def _leave_out(self, names: Iterable[str], reason: str) -> None:
        self._roles |= dict.fromkeys(names, ("unused", reason))

    @property
    def roles_(self) -> pd.DataFrame:
        return role_table(self._roles)

    def short_formula(self, keep: float = KEPT_GAIN) -> Formula:
        """The shortest formula of `front_` that keeps nearly all of the gain of `formula_`.

        The gain is over the best formula of up to three nodes, on the validation events. For a
        classifier it is in the `metric`, and for a regressor in the logarithm of the loss. The
        result is called NAME_short, and is the chosen formula if no shorter one will do.

        Parameters
        ----------
        keep : float
            The share of the gain to keep.
        """
        check_is_fitted(self, "front_")
        place = shortest_of_front(self.front_, getattr(self, "_metric", None), keep)
        return self.front_["formula"].iloc[place].renamed(f"{self.name}_short")

    def leaves(self, X: Table) -> pd.DataFrame:
        """What formulas are built from, as columns with units, for another learner to compare with.

        They are the inputs, with each vector's invariants in place of its components, and the
        constants and blocks. Whatever `forbid` rules out is absent.

        Parameters
        ----------
        X : table
            Events with the inputs of the fit. A missing value gives missing leaves.
        """
        check_is_fitted(self, "inputs_")
        table = self._table(X, reset=False)
        columns: dict[str, Any] = {
            name: codes_of(table, name, self._categories[name], True)
            if name in self._categories
            else values_of(table, name, unit)
            for name, unit in self.inputs_.items()
        }
        complete = np.flatnonzero(np.isfinite(list(map(totals, columns.values()))).all(axis=0))
        if not len(complete):
            raise ValueError("no event of X has all of the inputs")
        # The vocabulary judges the leaves on its first events, so those should span the table.
        probe = np.random.default_rng(0).permutation(complete)[:PROBE_EVENTS]
        vectors = {k: v for k, v in (self.vectors or {}).items() if set(v) <= columns.keys()}
        unused = np.ones(len(probe))
        sample = FitData({name: values[probe] for name, values in columns.items()}, unused, unused)
        vocabulary = copy(self).set_params(vectors=vectors, start=())._vocabulary(sample)
        leaves = vocabulary.leaves + [it for it in vocabulary.rare if it not in vocabulary.altered]
        result = pd.DataFrame({it.name: evaluate([it], columns, len(table)) for it in leaves})
        has_units = any(unit is not None for unit in self.inputs_.values())
        units = {it.name: str(it.ret) if it.ret.powers else "" for it in leaves if has_units}
        result.index, result.attrs["units"] = table.index, units
        return result

    def _scoring_weights(self, X: Table, given: Any) -> Any:
        """`score` weighs events as `fit` did."""
        if given is None and self._weight_column is not None:
            return self._table(X, reset=False).get(self._weight_column)
        return None if np.isscalar(given) else given

    def _sample(
        self, table: pd.DataFrame, names: Sequence[str], target: Floats, weight: Floats
    ) -> FitData:
        """Sets `inputs_`: the columns learned from, with their units."""
        for name in set(names).difference(table):
            column_of(table, name)
        tables.check_whole_numbers(table, names)
        self._categories = {
            it: categories_of(table[it], it) for it in names if holds_text(table[it])
        }
        grouping = self._grouping_columns()
        self._categories |= {it: categories_of(table[it].astype("category"), it) for it in grouping}
        units = tables.input_units(table, [it for it in names if it not in grouping], self.units)
        self.inputs_ = {it: units.get(it, "") if units else None for it in names}
        return FitData(self._columns(table), target, weight, event=tables.repeated_events(table))

    def _columns(self, table: pd.DataFrame, what: str = "the table") -> dict[str, Any]:
        columns: dict[str, Any] = {
            it: self._measured(table, it, unit, what) for it, unit in self.inputs_.items()
        }
        for name, fields in self._fields().items():
            require_aligned({f"{name}_{it}": columns[f"{name}_{it}"] for it in fields})
        return columns

    def _measured(
        self,
        table: Table,
        name: str,
        unit: str | None,
        what: str = "the table",
        only_nines: bool = False,
    ) -> Values:
        if name in self._categories:
            codes = codes_of(table, name, self._categories[name], True, what)
            return finite(codes, f"column {name!r}")
        read = measured_lists if name in self._list_columns else measured
        return read(table, name, unit, self.genuine, what, only_nines)

    def _fields(self) -> dict[str, tuple[str, ...]]:
        """The fields of each list that are among the inputs."""
        lists, columns = (
            chosen_lists(self.over),
            [it for it in self._list_columns if it in self.inputs_],
        )
        fields = {name: tuple(fields_of(name, columns, lists)) for name in lists}
        return {name: own for name, own in fields.items() if own}

    def _variable(self, table: pd.DataFrame, variable: Any, what: str) -> Floats:
        """A column or an observable that the loss needs beside the inputs."""
        if callable(variable):
            return finite(variable(table), what, len(table))
        return measured(table, variable, self.inputs_.get(variable), self.genuine)

    def _side_columns(self, table: pd.DataFrame, objective: Objective) -> dict[str, Floats]:
        what = f"the table for {type(objective).__name__}"
        units = objective._side_units().items()
        return {name: measured(table, name, unit, self.genuine, what) for name, unit in units}

    def _vocabulary(self, sample: FitData, target_unit: str | None = None) -> Vocabulary:
        starts = [self.start] if isinstance(self.start, str | Formula) else self.start
        options = VocabularyOptions(
            self.vectors or {},
            self.constants or {},
            self.blocks or {},
            starts,
            self.symmetric,
            self.name,
            self.forbid or (),
            over=self._fields(),
            safe=bool(self.irc_safe),
            parity=self.parity,
            input_parity=self.input_parity or {},
            categories=self._categories,
            form=self._form(),
            shape=self._shape(),
        )
        operators = operator_set(self.operators)
        columns = layered(sample, sample.columns)
        return Vocabulary(columns, self.inputs_, target_unit, operators, options)

    def _problem(
        self,
        vocabulary: Vocabulary,
        objective: BoundObjective,
        target: Dimension | None,
        scales: bool = False,
    ) -> Problem:
        settings = self.max_size, self.validation_fraction, self.tuning or Tuning(), scales
        return Problem(vocabulary, objective, target, *settings)

    def _search(
        self, build: Callable[[], Problem], start: float, checkpoint: Checkpoint, number: int = 0
    ) -> tuple[Problem, Outcome]:
        before = time.perf_counter()
        load_kernels(self.n_jobs)
        start += time.perf_counter() - before
        threads = effective_n_jobs(self.n_jobs)
        cluster = active_cluster() if threads > 1 else None
        rng = Random(self.seed_ if self.repetition == 1 else f"{self.seed_} {self.repetition}")
        # BLAS sums in an order that depends on its number of threads.
        with ThreadpoolController().limit(limits=1, user_api="blas"):
            # Compiling a user's loss or operator does not count towards `max_time`.
            compiling: list[float] = []
            with install_timer("numba:compiler_lock", compiling.append):
                problem = build()
            start += sum(compiling)
            self.forbidden_ = problem.vocabulary.barred
            has_processes = not cluster and threads > 1 and suits_processes(problem)
            layout = chosen_layout(
                self.islands,
                int(self.population_size),
                cores=threads if has_processes else 1,
                seconds=0 if self.generations else self.max_time or 0,
                saved=checkpoint.searches[number : number + 1],
            )
            settings = Settings(
                layout,
                self.generations,
                self.max_time,
                min(threads, cpu_count()) if cluster else threads,
                self.callback,
                checkpoint,
                number,
            )
            worker_pool: WorkerPool | None = None
            if cluster:
                worker_pool = ClusterWorkers(problem, layout, cluster)
            elif has_processes:
                worker_pool = Processes(problem, layout, threads)
            try:
                outcome = run_search(problem, settings, rng, start, worker_pool)
            finally:
                self._reached = checkpoint.to_bytes() if checkpoint.searches else b""
        if outcome.interrupted:
            warnings.warn("the search was interrupted, and keeps its best so far", stacklevel=3)
        return problem, outcome

    def _keep(self, problem: Problem, outcome: Outcome, unit: str | None, **more: Any) -> None:
        """Set the fitted attributes. `more` are further columns of the front."""
        figure = problem.objective.figure
        formulas = [Formula.from_tree(each.shown, self.name, unit) for each in outcome.front]
        chosen = [each is outcome.chosen for each in outcome.front]
        costs = [problem.cost(each.shown) for each in outcome.front]
        self.front_ = FormulaTable(
            {
                "size": [formula.size for formula in formulas],
                **({"cost": costs} if problem.vocabulary.form.costs else {}),
                "loss": [figure(each.loss) for each in outcome.front],
                "validation_loss": [figure(each.validation_loss) for each in outcome.front],
                **more,
                **pd.DataFrame([each.breakdown for each in outcome.front]).to_dict("list"),
                "chosen": chosen,
                "formula": formulas,
            }
        )
        was_whole = self.warm_start and not getattr(self, "interrupted_", True)
        if was_whole and getattr(self, "generations_", None) == outcome.generations:
            warnings.warn(
                "the search had ended already; unless its fit is exact, raise generations or "
                "max_time to go on",
                stacklevel=3,
            )
        self.formula_ = formulas[chosen.index(True)]
        self.history_ = pd.DataFrame(outcome.history, columns=Row._fields)
        self.generations_, self.interrupted_ = outcome.generations, outcome.interrupted
        self.islands_, self.population_size_ = outcome.layout

    def _values(self, X: Table) -> Floats:
        check_is_fitted(self, "formula_")
        table = self._table(X, reset=False)
        for name in self.formula_.inputs:
            self._measured(table, name, None, only_nines=True)
        return self.formula_(table)

    def _labels(self, y: Any, length: int) -> Floats:
        """1 for signal, which is the later of the two `classes_`, and 0 for background."""
        y = column_or_1d(bare(y), warn=True)
        assert_all_finite(y, input_name="y")
        check_classification_targets(y)
        self.classes_, is_signal = np.unique(y, return_inverse=True)
        if len(self.classes_) > 2:
            raise ValueError(
                f"Only binary classification is supported. y has {len(self.classes_)} classes."
            )
        return finite(is_signal, "y", length)


def balanced(sample: FitData) -> FitData:
    """With the same total weight in each class."""
    totals = np.bincount(sample.target.astype(int), sample.weight, minlength=2)
    if not (totals > 0).all():
        raise ValueError("both signal and background are needed, but only one class has any weight")
    return replace(sample, weight=sample.weight / totals[sample.target.astype(int)])


def seed_of(random_state: Any) -> int:
    if random_state is None:
        return secrets.randbits(31)
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int(random_state.random() * 2**31)
    if isinstance(random_state, Integral) and int(random_state) >= 0:
        return int(random_state)
    raise ValueError(f"random_state must be a whole number of at least 0, not {random_state!r}")
