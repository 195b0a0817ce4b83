"""The tables and the report of `dcsr resolution`."""

from collections.abc import Container, Mapping

import numpy as np
from boltons.strutils import slugify

import stats
from experiments.likelihood.presentation import Table
from experiments.likelihood.resolution_analysis import MODES, VariableStudy
from experiments.report import Report, with_error
from stats.mass_fit import MassFit
from stats.model import TemplateModel
from stats.resolution_curve import ResolutionCurve, ResolutionRatio

Studies = Mapping[str, VariableStudy]


def summary_tables(studies: Studies, unit: str) -> list[Table]:
    tables = [_resolution_table(studies, mode, unit) for mode in MODES]
    if next(iter(studies.values())).observed is not None:
        rows = [
            [name, MODES[mode], *_measured(fit), "; ".join(fit.flags)]
            for name, each in studies.items()
            for mode, fit in each.fits.items()
        ]
        header = ["Variable", "Fit", "Mass", "From the data", "From the templates", "Flags"]
        tables.append(Table(header, rows, f"The mass in the data{_in(unit)}, and its errors"))
    return tables


def flag_lines(studies: Studies) -> list[str]:
    """Each flag once for each variable and fit, with the masses that raise it."""
    lines = []
    for mode, title in MODES.items():
        for name, curve in _curves(studies, mode).items():
            for flag in dict.fromkeys(flag for flags in curve.flags for flag in flags):
                raised = np.array([flag in flags for flags in curve.flags])
                runs = np.flatnonzero(np.diff(np.r_[False, raised, False])).reshape(-1, 2)
                masses = ", ".join(
                    f"{curve.mass[a]:g}" + (f"–{curve.mass[b - 1]:g}" if b - a > 1 else "")
                    for a, b in runs
                )
                lines.append(f"{name}, {title.lower()}, at {masses}: {flag}")
    return lines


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
    for name, each in studies.items():
        if checked is None or name in checked:
            _add_variable(report, name, each, unit)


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


def _measured(fit: MassFit) -> list[str | None]:
    if np.isinf(fit.error):
        return ["none", None, None]
    errors = fit.error, fit.template_error
    return [with_error(fit.mass, np.hypot(*errors)), *(f"{error:.2g}" for error in errors)]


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
    rows = [
        [f"{mass:g}", *(_figure(c.resolution[row], c.error[row]) for c in curves.values())]
        for row, mass in enumerate(curves[first].mass)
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


def _add_variable(report: Report, name: str, each: VariableStudy, unit: str) -> None:
    report.section(name)
    for line in flag_lines({name: each}):
        report.warning(line)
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
    header = ["Mass", "Resolution", "Asimov", "Fisher", "Spread", "Response", "Bias"]
    header += ["Pull width", "Coverage", "Failed"]
    for mode, title in MODES.items():
        rows = [
            [
                f"{row.mass:g}",
                _figure(row.resolution, row.error),
                *(f"{v:.3g}" if np.isfinite(v) else "none" for v in (row.asimov, row.fisher)),
                f"{row.spread:.3g}" if np.isfinite(row.spread) else None,
                f"{row.response:.2f}",
                _figure(row.bias, row.bias_error),
                *(f"{v:.2f}" if np.isfinite(v) else None for v in (row.pull_width, row.coverage)),
                f"{row.failed:.1%}",
            ]
            for row in getattr(each.study, mode).table().itertuples()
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
