"""The tables and figures of a limit's profile-likelihood fits."""

import math
from collections.abc import Iterator

import stats
from dcsr.tables.display import TextTable
from experiments.report.page import Report
from stats.analyses.channels import Mass
from stats.analyses.limits import LimitAnalysis
from stats.base.estimates import Estimate
from stats.profile_plots import MAX_PARAMETERS
from stats.profiling.results import GoodnessOfFit, ProfileFit
from stats.style import plain

METHODS = {
    "asymptotic": "Levels and limits come from the asymptotic formulae for the profile likelihood "
    "(arXiv:1007.1727), with pyhf's model fitted by Minuit.",
    "toys": "Levels and limits come from toys, which are drawn from pyhf's model as Minuit fits it "
    "with and without the signal. With few events, the asymptotic limits of `pyhf cls` are too "
    "strong.",
}


def at_mass(mass: Mass) -> str:
    return "" if mass is None else f" at mass {mass:g}"


def summary_tables(analysis: LimitAnalysis) -> list[TextTable]:
    if analysis.fit is None:
        return []
    return [_strength_table(analysis), *_parameter_tables(analysis.fit, analysis.mass)]


def notes(analysis: LimitAnalysis) -> Iterator[str]:
    """The flags of the fit that is shown in detail, and the masses at which other fits have any."""
    yield from analysis.notes
    if analysis.fit is None:
        return
    yield from analysis.fit.flags
    masses: dict[str, list[str]] = {}
    for mass, fit in analysis.fits.items():
        for flag in (flag for flag in fit.flags if mass != analysis.mass):
            masses.setdefault(flag, []).append(f"{mass:g}")
    for flag, each in masses.items():
        if flag not in analysis.fit.flags:
            yield f"At mass {', '.join(each)}: {flag}"


def results(analysis: LimitAnalysis) -> dict[str, object]:
    if not analysis.fits:
        return {}
    fits = [
        {"mass": mass, "systematic_error": fit.systematic_error, **vars(fit)}
        for mass, fit in analysis.fits.items()
    ]
    return {"method": analysis.method, "fits": fits}


def numbers(fit: ProfileFit) -> dict[str, Estimate]:
    """The figures that a study's comparisons and claims may name."""
    found = {"fitted_strength": fit.strength}
    found |= {f"pull.{name}": it for name, it in (fit.pulls | fit.normalisations).items()}
    if fit.goodness and math.isfinite(fit.goodness.p_value):
        found["goodness_of_fit"] = Estimate(fit.goodness.p_value, 0.0)
    return found


def add_fits(
    report: Report,
    analysis: LimitAnalysis,
    label: str,
    mass_label: str,
    further: list[float],
    templates: bool,
) -> None:
    """Add the fitted strengths, and the details at the chosen mass and at any `further` ones."""
    fit = analysis.fit
    assert fit is not None
    report.section("Fitted signal strength")
    if fit.goodness:
        goodness = _p_value(fit.goodness)
        report.finding(
            f"The fitted signal strength{at_mass(analysis.mass)} is {fit.strength}"
            + (f", and the goodness of that fit is p = {goodness}." if goodness else ".")
        )
    report.add(_strength_table(analysis))
    if len(fits := {mass: it for mass, it in analysis.fits.items() if mass is not None}) > 1:
        with report.figure("fitted strengths", f"The signal strength in {_source(fit)}.") as ax:
            stats.plot_fitted_strengths(fits, ax, label=mass_label)
    for mass in dict.fromkeys([analysis.mass, *further]):
        if mass in analysis.fits:
            ending = "" if mass == analysis.mass else at_mass(mass)
            if templates:
                _add_yields(report, analysis.fits[mass], mass, label, ending)
            _add_parameters(report, analysis.fits[mass], mass, ending)


def _add_yields(report: Report, fit: ProfileFit, mass: Mass, label: str, ending: str) -> None:
    report.section(f"Before and after the fit{at_mass(mass)}")
    for name in fit.prefit:
        where = f" in {name}" if len(fit.prefit) > 1 else ""
        caption = (
            f"The yields{where}, before and after the fit to {_source(fit)}. Before it, the band "
            "has no error from a free normalisation or from the signal strength."
        )
        with report.figure(f"fit {name}{ending}", caption, size=(13, 5.6), ncols=2) as axes:
            for ax, title, yields in zip(
                axes, ("Before", "After"), (fit.prefit, fit.postfit), strict=True
            ):
                stats.plot_fitted_yields(yields[name], ax, label=label)
                ax.set_title(plain(f"{title} the fit{where}"))
    report.add(_yield_table(fit))


def _add_parameters(report: Report, fit: ProfileFit, mass: Mass, ending: str) -> None:
    if not (fit.pulls or fit.normalisations):
        return
    report.section(f"Pulls and impacts{at_mass(mass)}")
    figures = [
        ("pulls", stats.plot_pulls, len(fit.pulls), "The nuisance parameters after the fit"),
        ("impacts", stats.plot_impacts, len(fit.impacts), "The impacts on the signal strength"),
    ]
    for name, plot, shown, caption in figures:
        if shown:
            cut = f", the first {MAX_PARAMETERS}" if shown > MAX_PARAMETERS else ""
            size = (7.5, 1.8 + 0.4 * min(shown, MAX_PARAMETERS))
            with report.figure(f"{name}{ending}", f"{caption}{cut}.", size=size) as ax:
                plot(fit, ax)
    report.add(*_parameter_tables(fit, mass))


def _source(fit: ProfileFit) -> str:
    return "the data" if fit.goodness else "the counts expected with the nominal signal"


def _p_value(goodness: GoodnessOfFit | None) -> str | None:
    return f"{goodness.p_value:.2g}" if goodness and goodness.degrees_of_freedom > 0 else None


def _rounded(value: float, sign: str = "") -> str | None:
    return f"{value:{sign}z.3g}" if math.isfinite(value) else None


def _strength_table(analysis: LimitAnalysis) -> TextTable:
    header = ["Mass", "Strength", "Statistical", "Simulation", "Systematic"]
    rows = []
    for mass, fit in analysis.fits.items():
        errors = fit.statistical_error, fit.simulation_error, fit.systematic_error
        row = [None if mass is None else f"{mass:g}", fit.strength, *map(_rounded, errors)]
        if goodness := fit.goodness:
            row += [f"{goodness.statistic:.1f} / {goodness.degrees_of_freedom}"]
            row += [_p_value(goodness), _p_value(fit.background_goodness)]
        rows.append(row)
    caption = f"The signal strength in {_source(fit)}, and the parts of its error"
    if fit.goodness:
        header += ["χ² / ndf", "p", "p, no signal"]
        caption += "; the goodness of fit against the saturated model"
    skip = analysis.mass is None
    return TextTable(header[skip:], [row[skip:] for row in rows], caption)


def _parameter_tables(fit: ProfileFit, mass: Mass) -> list[TextTable]:
    fitted, rows = fit.pulls | fit.normalisations, []
    for name in fit.impacts or fitted:
        shifts = vars(fit.impacts[name]).values() if fit.impacts else [math.nan] * 4
        label = f"{name} (free)" if name in fit.normalisations else name
        rows.append([label, fitted[name], *(_rounded(it, "+") for it in shifts)])
    header = ["Parameter", "Fitted", "Impact, +1σ", "−1σ", "Before the fit, +1σ", "−1σ"]
    caption = f"Pulls, free normalisations, and their impacts on the signal strength{at_mass(mass)}"
    return [TextTable(header, rows, caption)] if rows else []


def _yield_table(fit: ProfileFit) -> TextTable:
    names = list(dict.fromkeys(name for it in fit.prefit.values() for name in it.backgrounds))
    rows = [
        [region, title, yields.signal.sum()]
        + [yields.backgrounds[it].sum() if it in yields.backgrounds else None for it in names]
        + ([] if yields.observed is None else [f"{yields.observed.sum():.10g}"])
        for region in fit.prefit
        for title, yields in (("Before", fit.prefit[region]), ("After", fit.postfit[region]))
    ]
    header = ["Region", "Fit", "Signal", *names, *(["Observed"] if fit.goodness else [])]
    return TextTable(header, rows, "Yields before and after the fit")
