"""The tables and the report of `dcsr resolution`."""

from collections.abc import Container, Mapping
from string import ascii_lowercase

import numpy as np
from boltons.strutils import slugify

import stats
from experiments.analyses.likelihood.presentation import Table
from experiments.analyses.likelihood.resolution_analysis import MODES, VariableStudy
from experiments.report.page import Report
from stats.display import with_error
from stats.mass.resolution_curve import ResolutionCurve, ResolutionRatio
from stats.templates.model import TemplateModel

Studies = Mapping[str, VariableStudy]


def summary_tables(studies: Studies, unit: str) -> list[Table]:
    tables = [_resolution_table(studies, mode, unit) for mode in MODES]
    if next(iter(studies.values())).observed is not None:
        rows = [
            [name, MODES[mode], *fit.cells().values()]
            for name, each in studies.items()
            for mode, fit in each.fits.items()
        ]
        header = ["Variable", "Fit", "Mass", "From the data", "From the templates", "Flags"]
        tables.append(Table(header, rows, f"The mass in the data{_in(unit)}, and its errors"))
    return tables


def flag_legend(studies: Studies) -> list[str]:
    """What the letters in the tables of resolutions stand for."""
    return [f"[{letter}] {flag}" for flag, letter in _flag_letters(studies).items()]


def _flag_letters(studies: Studies) -> dict[str, str]:
    curves = (curve for mode in MODES for curve in _curves(studies, mode).values())
    flags = dict.fromkeys(flag for curve in curves for raised in curve.flags for flag in raised)
    return dict(zip(flags, ascii_lowercase, strict=False))


def _marked(curve: ResolutionCurve, letters: Mapping[str, str]) -> list[str]:
    """Each resolution with its error and the letters of its flags."""
    marks = ("".join(sorted(letters[flag] for flag in raised)) for raised in curve.flags)
    return [f"{text} [{it}]" if it else text for text, it in zip(curve.texts(), marks, strict=True)]


def workspaces(studies: Studies) -> dict[str, TemplateModel]:
    return {
        f"{number}-{slugify(name, delim='-')[:60]}-mass-{mass:g}": model.at(mass, each.observed)
        for number, (name, each) in enumerate(studies.items(), start=1)
        for model in [each.study.model]
        for mass in model.signal.masses
    }


def add_resolution(
    report: Report, studies: Studies, unit: str, checked: Container[str] | None = None
) -> None:
    """Add the comparison, then the templates and checks of each variable, or of those `checked`."""
    report.section("Resolution")
    report.text(
        "The resolution is the median half-width of the likelihood parabola at −Δln L = ½, over "
        "the fit's response to the true mass. Templates and pseudo-data come from different "
        "halves of the simulation, so noise in the templates earns no resolution. A shape-only "
        "fit leaves the signal yield free; the other also uses how that yield changes with mass."
    )
    for mode, title in MODES.items():
        caption = f"{title}. Open markers: over 10% of the fits failed."
        with report.figure(f"resolution {mode}", caption) as ax:
            stats.plot_resolution(_curves(studies, mode), ax, unit=unit)
    for table in summary_tables(studies, unit):
        report.table(**vars(table))
    for line in flag_legend(studies):
        report.warning(line)
    for name, each in studies.items():
        if checked is None or name in checked:
            _add_variable(report, name, each, unit, _flag_letters(studies))


def resolution_results(studies: Studies, unit: str) -> dict[str, object]:
    return {
        "variables": {name: _numbers(each) for name, each in studies.items()},
        "mass_unit": unit,
        "reference": next(iter(studies)),
        "ratios": {mode: ratios_to_first(studies, mode) for mode in MODES},
    }


def _curves(studies: Studies, mode: str) -> dict[str, ResolutionCurve]:
    return {name: getattr(each.study, mode) for name, each in studies.items()}


def ratios_to_first(studies: Studies, mode: str) -> dict[str, ResolutionRatio]:
    (_, reference), *others = _curves(studies, mode).items()
    return {
        name: curve.ratio(reference)
        for name, curve in others
        if np.isfinite(curve.resolution + reference.resolution).any()
    }


def _in(unit: str) -> str:
    return f" ({unit})" if unit else ""


def _figure(value: float, error: float) -> str:
    return with_error(value, error) if np.isfinite(value + error) else "none"


def add_findings(report: Report, studies: Studies, unit: str) -> None:
    ratios = ratios_to_first(studies, "shape")
    for name, each in studies.items():
        known = each.study.shape.resolution[np.isfinite(each.study.shape.resolution)]
        text = f"{name} gives no resolution from its shape"
        if known.size:
            span = " to ".join(dict.fromkeys(f"{end:.3g}" for end in (known.min(), known.max())))
            text = f"From its shape, {name} resolves the mass to {span} {unit}".strip()
        if name in ratios:
            ratio = with_error(ratios[name].mean, ratios[name].mean_error)
            text += f", on average {ratio} times the resolution of {next(iter(studies))}"
        report.finding(f"{text}.")


def _resolution_table(studies: Studies, mode: str, unit: str) -> Table:
    curves, ratios = _curves(studies, mode), ratios_to_first(studies, mode)
    first = next(iter(curves))
    columns = (_marked(curve, _flag_letters(studies)) for curve in curves.values())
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
    return Table(["Mass", *curves], rows, f"{MODES[mode]}: mass resolution{_in(unit)}")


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


def _numbers(each: VariableStudy) -> dict[str, object]:
    numbers: dict[str, object] = {mode: getattr(each.study, mode).table() for mode in MODES}
    numbers["edges"] = each.edges
    if each.observed is not None:
        fits = {mode: vars(fit) for mode, fit in each.fits.items()}
        kept = ("mass", "error", "template_error", "flags")
        numbers["observed"] = {mode: {key: fit[key] for key in kept} for mode, fit in fits.items()}
    return numbers
