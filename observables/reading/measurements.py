"""`read_measurements`: ROOT histograms, HEPData tables and plain tables as `Measurements`."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from dcsr.tables.arrays import Floats
from dcsr.tables.dimensions import UnitSystem
from dcsr.tables.files import note_input
from dcsr.tables.measurements import Contents, Measurements
from dcsr.tables.units import Unit, conversion
from dcsr.tables.wording import Argument, ParameterError
from observables.base.names import listing
from observables.formats.hepdata import Column, HepTable, is_hepdata, read_hepdata
from observables.formats.histograms import read_histograms
from observables.formats.source import FileError
from observables.reading.events import read


def read_measurements(
    path: str | PathLike[str],
    *,
    target: str | None = None,
    variables: Sequence[str] = (),
    errors: Sequence[str] = (),
    correlated: Sequence[str] = (),
    covariance: str | PathLike[str] | None = None,
    correlation: str | PathLike[str] | None = None,
    contents: Contents | None = None,
    units: Mapping[str, str] | None = None,
    target_unit: str | None = None,
) -> Measurements:
    """Read what `dcsr.fit_measurements` fits.

    Parameters
    ----------
    path
        A histogram, as `file.root:name`; a HEPData table, as YAML or CSV; or any other table.
    target
        The column of values. In a HEPData table with several, its name or its number from 1.
    variables
        A plain table's columns that the values depend on, with `m=low,high` for a variable in bins.
        For a histogram or a HEPData table, the names to give its variables.
    errors
        A plain table's column of errors, or its two columns (down, up). For a HEPData table, the
        labels of the errors to add in quadrature; by default all, or none beside a `covariance`.
    correlated
        The labels of a HEPData table's errors that move all values together.
    covariance, correlation
        A file with that matrix, as a HEPData table or as rows of numbers.
    contents
        As for `Measurements.of`. It is needed where the file does not say what its bins hold.
    units, target_unit
        The units of the variables and of the values, where the file does not state them.
    """
    variables, errors, correlated = (
        [each] if isinstance(each, str) else list(each) for each in (variables, errors, correlated)
    )
    file, _, name = (str(path), "", "") if Path(path).exists() else str(path).rpartition(":")
    if not Path(file).is_file():
        raise FileError(f"there is no file {file or path}")
    given: dict[str, Any] = {"contents": contents, "units": dict(units or {}), "unit": target_unit}
    matrices = {"covariance": covariance, "correlation": correlation}
    if is_hepdata(Path(file)):
        table = read_hepdata(Path(file))
        return _of_hepdata(table, target, variables, errors, correlated, matrices, **given)
    if correlated:
        raise ParameterError(Argument("correlated"), " is for HEPData tables")
    if Path(file).suffix == ".root" and target is None:
        for key in (key for key, it in {"errors": errors, **matrices}.items() if it):
            raise ParameterError(Argument(key), " cannot go with a histogram, which has its errors")
        return _of_histogram(Path(file), name, variables, **given)
    return _of_table(file, name, target, variables, errors, matrices, **given)


def _of_histogram(
    file: Path, name: str, variables: list[str], units: dict[str, str], **given: Any
) -> Measurements:
    histograms = read_histograms(file, name.rpartition("/")[0])
    if not name and len(histograms) == 1:
        (name,) = histograms
    elif (name := name.rpartition("/")[2]) not in histograms:
        raise FileError(f"name a histogram as {file}:NAME; there are {listing(list(histograms))}")
    if histograms[name].storage_type.__name__ != "Weight" and given["contents"] != "counts":
        raise ParameterError(
            f"{name!r} has no stored errors; if it holds counts, pass ",
            Argument("contents", "counts"),
        )
    data = Measurements.of_histogram(histograms[name], **given)
    names = _names(variables, list(data.bins))
    stated = _units(dict(zip(names, data.units.values(), strict=True)), units)
    return replace(data, bins=dict(zip(names, data.bins.values(), strict=True)), units=stated)


def _of_table(
    file: str,
    tree: str,
    target: str | None,
    variables: list[str],
    errors: list[str],
    matrices: dict[str, Any],
    units: dict[str, str],
    unit: Unit,
    contents: Contents | None,
) -> Measurements:
    if target is None or not variables or len(errors) > 2:
        raise ParameterError(
            "a table needs the columns of its ",
            *(Argument("target"), " and its ", Argument("variables"), ", and at most two of "),
            Argument("errors"),
        )
    ends = {
        it.partition("=")[0].strip(): [end.strip() for end in it.rpartition("=")[2].split(",")]
        for it in variables
    }
    names = list(dict.fromkeys([target, *errors, *(end for it in ends.values() for end in it)]))
    # A measurement has an error instead of a weight.
    table = read(file, tree=tree or None, weight="1").table(names)
    stated = table.attrs.get("units", {})

    def alike(columns: list[str], first: str) -> Floats:
        factors = [conversion(it, stated.get(it), stated.get(first)) for it in columns]
        return np.squeeze(table[columns].to_numpy(float) * factors)

    at = {name: alike(columns, columns[0]) for name, columns in ends.items()}
    return Measurements.of(
        table[target],
        at,
        alike(errors, target).T if errors else None,
        contents=contents,
        units=_units({name: stated.get(columns[0]) for name, columns in ends.items()}, units),
        unit=_unit(target, stated.get(target), unit),
        **{key: it and _matrix(Path(it), len(table)) for key, it in matrices.items()},
    )


def _of_hepdata(
    table: HepTable,
    target: str | None,
    variables: list[str],
    errors: list[str],
    correlated: list[str],
    matrices: dict[str, Any],
    units: dict[str, str],
    unit: Unit,
    contents: Contents | None,
) -> Measurements:
    column = _chosen(table.dependent, target)
    names = _names(variables, [it.name for it in table.independent])
    bins = dict(zip(names, (it.values for it in table.independent), strict=True))
    stated = _units(dict(zip(names, (it.unit for it in table.independent), strict=True)), units)
    unit = _unit(column.name, column.unit, unit)
    kept = np.isfinite(np.column_stack([column.values, *bins.values()])).all(axis=1)
    if not kept.all():
        message = f"{np.sum(~kept)} rows are left out, since they have no value or an open bin"
        warnings.warn(message, stacklevel=3)
    bins = {name: each[kept] for name, each in bins.items()}
    sides = correlation = None
    if contents != "counts" and (column.errors or matrices["covariance"]):
        sides, correlation = _combined_errors(column, errors, correlated, matrices, kept)
        contents = contents or _stated_contents(bins, stated, unit)
    return Measurements.of(
        column.values[kept],
        bins,
        sides,
        correlation=correlation,
        contents=contents,
        units=stated,
        unit=unit,
    )


def _chosen(columns: list[Column], target: str | None) -> Column:
    numbered = {str(number): it for number, it in enumerate(columns, 1)}
    found = [it for number, it in numbered.items() if target in (None, number, it.name)]
    if len(found) != 1:
        choices = listing([f"{number} ({it.name})" for number, it in numbered.items()])
        raise ParameterError("choose the values to fit with ", Argument("target"), f": {choices}")
    return found[0]


def _combined_errors(
    column: Column, chosen: list[str], correlated: list[str], matrices: dict[str, Any], kept: Any
) -> tuple[Floats, Floats | None]:
    """The errors (down, up) of the kept rows, and their correlations if they have any."""
    for label in (it for it in (*chosen, *correlated) if it not in column.errors):
        raise ValueError(f"there is no error {label!r} among {listing(list(column.errors))}")
    labels = dict.fromkeys(
        [*(chosen or ([] if matrices["covariance"] else column.errors)), *correlated]
    )
    if not chosen and len(labels) > 1 and any("tot" in it.lower() for it in labels):
        raise ParameterError(
            f"one of the errors {listing(list(labels))} may be the total of others; name those to "
            "add in ",
            Argument("errors"),
        )
    squares, apart, shared = np.zeros((2, len(kept))), np.zeros(len(kept)), 0.0
    for label in labels:
        shifts = column.errors[label]
        own = np.array([shifts.min(axis=0).clip(max=0), shifts.max(axis=0).clip(min=0)])
        squares += own**2
        if label in correlated:
            signed = np.ptp(own, axis=0) / 2 * np.sign(shifts[0] - shifts[1])
            shared += np.outer(signed, signed)
        else:
            apart += (np.ptp(own, axis=0) / 2) ** 2
    covariance = np.diag(apart) + shared
    if matrices["correlation"]:
        between = _matrix(Path(matrices["correlation"]), len(kept))
        # Some tables give correlations in percent.
        if not any(np.allclose(between.diagonal(), one) for one in (1, 100)):
            raise ValueError("the correlation must have ones on its diagonal")
        covariance = between / between[0, 0] * np.sqrt(np.outer(apart, apart)) + shared
    if matrices["covariance"]:
        more = _matrix(Path(matrices["covariance"]), len(kept))
        covariance, squares = covariance + more, squares + more.diagonal()
    covariance, sides = covariance[np.ix_(kept, kept)], np.sqrt(squares[:, kept].clip(0))
    if not (correlated or any(matrices.values())) or covariance.diagonal().min() <= 0:
        return sides, None
    return sides, covariance / np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))


def _stated_contents(
    bins: dict[str, Floats], units: dict[str, Unit], unit: Unit
) -> Contents | None:
    """Averages, if the values are per unit of each variable whose bins differ in width."""
    system = UnitSystem()
    uneven = [k for k, it in bins.items() if not np.allclose(np.diff(it), np.diff(it)[0], atol=0)]
    needed = [system.resolve(units[name])[0].powers for name in uneven]
    own = dict(system.resolve(unit)[0].powers)
    is_density = all(
        it and all(own.get(base, 0) * power < 0 for base, power in it) for it in needed
    )
    return "averages" if is_density else None


def _matrix(path: Path, count: int) -> Floats:
    """A HEPData table has a row for each element, and its two variables say which that is."""
    if not path.is_file():
        raise FileError(f"there is no file {path}")
    if is_hepdata(path):
        table = read_hepdata(path)
        if len(table.independent) != 2 or len(table.dependent) != 1:
            raise FileError(
                f"{path} is no matrix, which has two independent variables and one more"
            )
        places = [_places(it.values) for it in table.independent]
        matrix = np.full((max(it.max() for it in places) + 1,) * 2, np.nan)
        matrix[places[1], places[0]] = matrix[places[0], places[1]] = table.dependent[0].values
    else:
        note_input(path)
        try:
            matrix = np.loadtxt(path.read_text("utf-8-sig").replace(",", " ").splitlines(), ndmin=2)
        except ValueError as error:
            raise FileError(f"{path} is not a matrix of numbers: {error}") from None
    if matrix.shape != (count, count):
        raise FileError(f"{path} must be {count} by {count} like the table, not {matrix.shape}")
    return matrix


def _places(bins: Floats) -> Any:
    """Each bin's number, in the order in which they first appear, as in the table of values."""
    numbers: dict[tuple[float, ...], int] = {}
    return np.array([numbers.setdefault(tuple(each), len(numbers)) for each in bins])


def _names(given: list[str], own: list[str]) -> list[str]:
    names = given or own
    if len(set(names)) != len(own) or len(names) != len(own):
        raise ParameterError(Argument("variables"), f" needs one name for each of {listing(own)}")
    return names


def _unit(name: str, stated: Unit, given: Unit) -> Unit:
    if conversion(name, stated, given) != 1:
        raise ValueError(f"{name!r} is in {stated} by its file, not in {given}")
    return stated if given is None else given


def _units(stated: dict[str, Unit], given: dict[str, str]) -> dict[str, Unit]:
    for name in given.keys() - stated.keys():
        raise ParameterError(Argument("units"), f": {name!r} is none of {listing(list(stated))}")
    return {name: _unit(name, unit, given.get(name)) for name, unit in stated.items()}
