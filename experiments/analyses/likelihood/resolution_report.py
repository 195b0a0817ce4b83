"""The result of a mass fit, with its tables, its figures and its part of results.json."""

from collections.abc import Container, Mapping
from dataclasses import dataclass
from string import ascii_lowercase

import numpy as np

import stats
from dcsr.tables.display import TextTable
from experiments.analyses.likelihood.limit_report import add_template_map
from experiments.report.page import Report
from stats.analyses.resolutions import MODES, ResolutionComparison, VariableStudy
from stats.display import with_error
from stats.mass.errors import MassErrors
from stats.mass.resolution_curve import ResolutionCurve


@dataclass(frozen=True)
class MassFits(ResolutionComparison):
    unit: str
    notes: list[str]


def summary(result: MassFits) -> list[str | TextTable]:
    model = next(iter(result.studies.values())).study.model
    totals = model.signal(model.signal.masses).sum(axis=1)
    expected = (
        f"Expected events: {totals.min():.4g} to {totals.max():.4g} signal, "
        f"{model.background.sum():.4g} background."
    )
    tables = (part for table in _summary_tables(result) for part in ("", table))
    return [expected, *result.notes, *tables, "", *_flag_legend(result)]


def _summary_tables(result: MassFits) -> list[TextTable]:
    studies, unit = result.studies, result.unit
    tables = [_resolution_table(result, mode) for mode in MODES]
    tables += [table for mode in MODES for table in _error_tables(result, mode)]
    if next(iter(studies.values())).observed is not None:
        rows = [
            [name, MODES[mode], *fit.cells().values()]
            for name, each in studies.items()
            for mode, fit in each.fits.items()
        ]
        fits = (fit for each in studies.values() for fit in each.fits.values())
        header = ["Variable", "Fit", *next(fits).cells()]
        tables.append(TextTable(header, rows, f"The mass in the data{_in(unit)}, and its errors"))
    return tables


def _means(result: MassFits, mode: str) -> dict[str, MassErrors]:
    """Each variable's errors, averaged over the true masses at which it has a resolution."""
    budgets = {name: each.errors[mode] for name, each in result.studies.items() if each.errors}
    return {name: it.mean for name, it in budgets.items() if it.mean}


def _error_table(title: str, errors: Mapping[str, MassErrors], caption: str) -> TextTable:
    sources = next(iter(errors.values())).systematic
    rows = [
        [name, it.statistical, *it.systematic.values(), it.systematic_total, it.total]
        for name, it in errors.items()
    ]
    return TextTable([title, "Statistical", *sources, "Systematic", "Total"], rows, caption)


def _error_tables(result: MassFits, mode: str) -> list[TextTable]:
    caption = f"{MODES[mode]}: errors on the mass{_in(result.unit)}, averaged over the true masses"
    means = _means(result, mode)
    if len({tuple(result.studies[name].errors[mode].by_mass) for name in means}) > 1:
        caption += " at which each variable has a resolution"
    return [_error_table("Variable", means, caption)] if means else []


def _flag_legend(result: MassFits) -> list[str]:
    """What the letters in the tables of resolutions stand for."""
    return [f"[{letter}] {flag}" for flag, letter in _flag_letters(result).items()]


def _flag_letters(result: MassFits) -> dict[str, str]:
    curves = (curve for mode in MODES for curve in result.curves(mode).values())
    flags = dict.fromkeys(flag for curve in curves for raised in curve.flags for flag in raised)
    return dict(zip(flags, ascii_lowercase, strict=False))


def _marked(curve: ResolutionCurve, letters: Mapping[str, str]) -> list[str]:
    """Each resolution with its error and the letters of its flags."""
    marks = ("".join(sorted(letters[flag] for flag in raised)) for raised in curve.flags)
    return [f"{text} [{it}]" if it else text for text, it in zip(curve.texts(), marks, strict=True)]


def add_resolution(report: Report, result: MassFits, checked: Container[str] | None) -> None:
    """Add the comparison, then the templates and checks of each variable, or of those `checked`."""
    studies, unit = result.studies, result.unit
    for note in result.notes:
        report.warning(note)
    first = next(iter(studies.values())).study
    report.table(
        ["Mass", *(f"{mass:g}" for mass in first.shape.mass)],
        [["Signal", *first.model.signal(first.shape.mass).sum(axis=1)]],
        f"Expected events, over a background of {first.model.background.sum():.4g}.",
    )
    _add_findings(report, result)
    report.section("Resolution")
    report.text(
        "The resolution is the median half-width of the likelihood parabola at −Δln L = ½, over "
        "the fit's response to the true mass. Templates and pseudo-data come from different "
        "halves of the simulation, so noise in the templates earns no resolution. A shape-only "
        "fit leaves the signal yield free; the other also uses how that yield changes with mass."
    )
    for mode, title in MODES.items():
        caption = f"{title}. Open markers: over 10% of the fits failed. Triangles: off the scale."
        with report.figure(f"resolution {mode}", caption) as ax:
            stats.plot_resolution(result.curves(mode), ax, unit=unit)
    if means := _means(result, "shape"):
        report.text(
            "A systematic error is how far the fitted mass moves when the data follow a variation "
            "and the templates do not. The total adds these to the resolution in quadrature, and "
            "leaves out the template error, which more simulation would remove."
        )
        caption = "Shape only: the errors by source, averaged over the true masses."
        with report.figure("errors", caption) as ax:
            stats.plot_mass_errors(means, ax, unit=unit)
    report.add(*_summary_tables(result))
    for line in _flag_legend(result):
        report.warning(line)
    for name, each in studies.items():
        if checked is None or name in checked:
            _add_variable(report, name, each, unit, _flag_letters(result))


def results(result: MassFits) -> dict[str, object]:
    return {
        "notes": result.notes,
        "variables": {name: _numbers(each) for name, each in result.studies.items()},
        "mass_unit": result.unit,
        "reference": next(iter(result.studies)),
        "ratios": {mode: result.ratios(mode) for mode in MODES},
    }


def _in(unit: str) -> str:
    return f" ({unit})" if unit else ""


def _figure(value: float, error: float) -> str:
    return with_error(value, error) if np.isfinite(value + error) else "none"


def _add_findings(report: Report, result: MassFits) -> None:
    studies, unit, ratios = result.studies, result.unit, result.ratios("shape")
    for name, each in studies.items():
        known = each.study.shape.resolution[np.isfinite(each.study.shape.resolution)]
        text = f"{name} gives no resolution from its shape"
        if known.size:
            span = " to ".join(dict.fromkeys(f"{end:.3g}" for end in (known.min(), known.max())))
            text = f"From its shape, {name} resolves the mass to {span} {unit}".strip()
        if name in ratios:
            ratio = with_error(ratios[name].mean, ratios[name].mean_error)
            text += f", on average {ratio} times the resolution of {next(iter(studies))}"
        if mean := _means(result, "shape").get(name):
            text += f". With the variations its mean total error is {mean.total} {unit}".rstrip()
        report.finding(f"{text}.")


def _resolution_table(result: MassFits, mode: str) -> TextTable:
    curves, ratios = result.curves(mode), result.ratios(mode)
    first = next(iter(curves))
    columns = (_marked(curve, _flag_letters(result)) for curve in curves.values())
    rows = [
        [f"{mass:g}", *cells] for mass, *cells in zip(curves[first].mass, *columns, strict=True)
    ]
    means = {
        "mean ratio": {n: with_error(r.mean, r.mean_error) for n, r in ratios.items()},
        "weighted": {
            n: with_error(r.weighted_mean, r.weighted_mean_error) for n, r in ratios.items()
        },
    }
    for title, cells in means.items() if ratios else ():
        rows.append([title, "1", *(cells.get(name, "none") for name in list(curves)[1:])])
    return TextTable(["Mass", *curves], rows, f"{MODES[mode]}: mass resolution{_in(result.unit)}")


def _add_variable(
    report: Report, name: str, each: VariableStudy, unit: str, letters: Mapping[str, str]
) -> None:
    report.section(name)
    fits = {MODES[mode]: fit for mode, fit in each.fits.items()}
    mass = each.fits["shape_and_rate"].mass
    source = "the expected data" if each.observed is None else "the data"
    caption = f"The signal's shapes; the templates at mass {mass:.4g}; the fit to {source}."
    with report.figure(f"templates {name}", caption, size=(14, 4.4), ncols=3) as axes:
        stats.plot_signal_shapes(each.study.model.signal, each.edges, axes[0], label=each.label)
        stats.plot_templates(
            each.channel(mass), axes[1], backgrounds=each.backgrounds, label=each.label
        )
        stats.plot_likelihood_scans(fits, axes[2], label=f"Mass [{unit}]" if unit else "Mass")
    add_template_map(report, each.channel(mass), name)
    header = ["Mass", "Resolution", "Asimov", "Fisher", "Spread", "Response", "Template error"]
    header += ["Bias", "Pull width", "Coverage", "Failed"]
    for mode, title in MODES.items():
        curve = getattr(each.study, mode)
        rows = [
            [
                f"{row.mass:g}",
                resolution,
                *(f"{v:.3g}" if np.isfinite(v) else "none" for v in (row.asimov, row.fisher)),
                f"{row.spread:.3g}" if np.isfinite(row.spread) else None,
                f"{row.response:.2f}",
                f"{row.template_error:.2g}" if np.isfinite(row.template_error) else None,
                _figure(row.bias, row.bias_error),
                *(f"{v:.2f}" if np.isfinite(v) else None for v in (row.pull_width, row.coverage)),
                f"{row.failed:.1%}",
            ]
            for row, resolution in zip(
                curve.table().itertuples(), _marked(curve, letters), strict=True
            )
        ]
        report.table(header, rows, f"{title}{_in(unit)}. A coverage of 0.68 is right.")
        if each.errors and (by_mass := each.errors[mode].by_mass):
            errors = {f"{mass:g}": it for mass, it in by_mass.items()}
            report.add(_error_table("Mass", errors, f"{title}: errors on the mass{_in(unit)}"))


def _numbers(each: VariableStudy) -> dict[str, object]:
    numbers: dict[str, object] = {mode: getattr(each.study, mode).table() for mode in MODES}
    numbers["edges"] = each.edges
    if each.plane:
        numbers["plane"] = each.plane
    if each.errors:
        numbers["errors"] = each.errors
    if each.observed is not None:
        fits = {mode: vars(fit) for mode, fit in each.fits.items()}
        kept = ("mass", "error", "template_error", "flags", *["systematics"] * bool(each.errors))
        numbers["observed"] = {mode: {key: fit[key] for key in kept} for mode, fit in fits.items()}
    return numbers
