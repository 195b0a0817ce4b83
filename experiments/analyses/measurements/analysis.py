"""A fit to measurements, and its report."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from dcsr.measurements.curves import Quadrature
from dcsr.measurements.fits import MeasurementFit, fit_measurements
from dcsr.tables.measurements import Measurements
from dcsr.tables.wording import Argument, ParameterError
from experiments.analyses.measurements.settings import MeasurementFitSettings
from experiments.report.labels import label_of
from experiments.report.page import Report
from stats.style import COLOURS

_LISTED_ALTERNATIVES = 8
_CONTENTS = {
    "counts": "Poisson counts",
    "totals": "totals with errors",
    "averages": "values with errors",
}


def fit_as_set(
    data: Measurements, settings: MeasurementFitSettings, seed: int, jobs: int
) -> MeasurementFit:
    data = data.within(*settings.range) if settings.range else data
    data = data.outside(*settings.blind) if settings.blind else data
    searching = settings.model_fields_set & {"time", "generations", "operators", "max_size"}
    for name in sorted(searching if settings.formula else ()):
        raise ParameterError(Argument(name), " is for a search, and not for ", Argument("formula"))
    options: dict[str, Any] = {name: getattr(settings, name) for name in searching - {"time"}}
    options |= {"max_time": settings.time, "random_state": seed, "n_jobs": jobs}
    return fit_measurements(data, settings.formula, settings.constants, **options)


def described(data: Measurements) -> str:
    """What was fitted, and how it was compared with the formula."""
    parts = [f"{len(data)} {_CONTENTS[data.contents]} against {', '.join(data.bins)}."]
    if data.binned:
        action = "averaged" if data.contents == "averages" else "integrated"
        parts.append(f"The formula is {action} over each bin.")
    if data.errors is not None:
        kind = "uncorrelated" if data.correlation is None else "correlated"
        parts.append(f"The errors are taken as {kind}.")
    elif np.mean(data.values < 5) > 0.2:
        parts.append("Many bins have under 5 events, so the p-value is only approximate.")
    return " ".join(parts)


def show(report: Report, fit: MeasurementFit) -> None:
    equation, goodness, constants = fit.summary()
    report.text(described(fit.data))
    report.finding(f"{equation}, with {goodness}.")
    report.formula(fit.formula.to_latex())
    alternatives = fit.alternatives
    cause = "constants, and the choice of its form" if len(alternatives) > 1 else "constants"
    caption = f"The fit, with a band of one standard deviation from its {cause}, and the pulls."
    grid = {"nrows": 2, "sharex": True, "height_ratios": (3, 1.2)}
    with report.figure("fit", caption, size=(7, 6.4), **grid) as (above, below):
        _draw(fit, above, below)
    report.section("Constants")
    report.add(constants)
    covariance, errors = fit.covariance, fit.constants["error"]
    correlations = covariance / np.outer(errors, errors)
    rows = [(name, *(f"{it:.4f}" for it in row)) for name, *row in correlations.itertuples()]
    report.table(["", *covariance], rows, "Their correlations. results.json has all digits.")
    if len(alternatives) > 1:
        report.section("Other formulas that describe the data")
        report.text("The band includes these by their weights. ndf does not count the search.")
        listed = alternatives[:_LISTED_ALTERNATIVES].itertuples(index=False)
        rows = [(f"{chi2:.1f}/{ndf}", f"{weight:.2f}", it) for chi2, ndf, weight, it in listed]
        report.table(["χ²/ndf", "Weight", "Formula"], rows)
    report.results |= {
        **{name: getattr(fit, name) for name in ("formula", "chi2", "ndf", "p_value", "pulls")},
        "constants": fit.constants.to_dict("index"),
        "covariance": covariance.to_numpy(),
        "expected": fit.expected,
        "band": fit.band()[1],
    }


def _draw(fit: MeasurementFit, above: Axes, below: Axes) -> None:
    """Against the variable, or against the number of the measurement if there are several."""
    data, band = fit.data, fit.band()[1]
    (name, bins), *others = data.bins.items()
    if others:
        bins = np.arange(len(data))[:, None] + [-0.5, 0.5]
    widths = np.ones(len(data)) if others else data.widths
    unit = (data.unit if others else data.formula_unit) or ""
    x, half = bins.mean(axis=1), np.ptp(bins, axis=1) / 2
    errors = _poisson_errors(data.values) if data.errors is None else data.errors
    points: dict[str, Any] = {"fmt": "o", "color": "black", "markersize": 3.5, "linewidth": 1}
    above.errorbar(x, data.values / widths, errors / widths, half, label="Measured", **points)
    shade: dict[str, Any] = {"color": COLOURS[0], "alpha": 0.3, "linewidth": 0}
    if others:
        above.bar(x, 2 * band, 1, fit.expected - band, label="±1σ", **shade)
    else:
        line = np.union1d(
            np.linspace(bins.min(), bins.max(), 300), Quadrature.across(data, 4).points[name]
        )
        values, spread = fit.band({name: line})
        above.plot(line, values, color=COLOURS[0], label="Formula")
        above.fill_between(line, values - spread, values + spread, label="±1σ", **shade)
    if half.any():
        above.hlines(fit.expected / widths, *bins.T, color=COLOURS[2], label="Formula in each bin")
    shown = fit.expected / widths
    if shown.min() > 0 and shown.max() > 50 * shown.min():
        above.set_yscale("log")
    if not others and bins.min() > 0 and bins.max() > 20 * bins.min():
        above.set_xscale("log")
    above.set_ylabel(label_of("Events" if data.errors is None else "Value", unit))
    above.legend()
    relative = band / (np.sqrt(fit.expected) if data.errors is None else errors.mean(axis=0))
    if half.any():
        below.bar(x, 2 * relative, 2 * half, -relative, **shade)
    else:
        order = np.argsort(x)
        below.fill_between(x[order], -relative[order], relative[order], **shade)
    below.axhline(0, color=COLOURS[0], linewidth=1)
    below.errorbar(x, fit.pulls, **points)
    if not half.any():
        # The style has no margins, which would cut the first and the last point in two.
        for ax in (above, below):
            ax.margins(x=0.02)
    reach = max(3, 1.15 * abs(fit.pulls).max())
    below.set(ylabel="Pull", ylim=(-reach, reach))
    below.set_xlabel("Measurement" if others else label_of(name, data.units[name] or ""))


def _poisson_errors(counts: Any) -> Any:
    from hist.intervals import poisson_interval

    return abs(poisson_interval(counts) - counts)
