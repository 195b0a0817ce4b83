"""The result of a limit stage, with its tables, its figures and its part of results.json."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import stats
from dcsr.tables.display import TextTable
from experiments.analyses.likelihood import profile_report
from experiments.analyses.likelihood.profile_report import at_mass
from experiments.report.labels import panels
from experiments.report.page import Report
from stats.analyses.channels import Channels
from stats.analyses.limits import COMBINED, LimitAnalysis
from stats.limits.candidates import candidate_weights
from stats.limits.confidence import HypothesisTest, Levels
from stats.limits.scans import Limit, Scan, mass_reach
from stats.style import plain

REACH_SIGMAS = (2, 3)


@dataclass(frozen=True)
class Limits:
    analysis: LimitAnalysis
    channels: Channels
    mass_unit: str
    tests: dict[float, HypothesisTest]
    """The tests at the further masses whose distributions are shown."""

    @property
    def mass_scans(self) -> dict[str, Scan]:
        """The scan of everything combined and those of the parts, if there are several masses."""
        combined = self.analysis.mass_scan
        return {COMBINED: combined, **self.analysis.part_scans} if combined else {}


def summary_tables(result: Limits, with_yields: bool) -> list[TextTable]:
    analysis = result.analysis
    tables = [_levels_table(analysis), _strength_table(analysis)]
    if analysis.mass_scan is not None:
        tables += [_scan_table(analysis.mass_scan), _mass_limit_table(analysis.mass_scan)]
    if analysis.part_scans:
        tables.append(_parts_table(result))
    tables += profile_report.summary_tables(analysis)
    return [*tables, _yield_table(analysis)] if with_yields and analysis.yields else tables


def notes(result: Limits, with_yields: bool = True) -> list[str]:
    """The notes on the events and templates, and the flags of the yield fits and the limits."""
    analysis, lines = (
        result.analysis,
        [*result.channels.notes, *profile_report.notes(result.analysis)],
    )
    for name, summary in analysis.yields.items() if with_yields else ():
        title = f"Yield fit of {name}" if len(analysis.yields) > 1 else "Yield fit"
        lines += [f"{title}: {flag}" for flag in summary.flags]
    for mass, scan in analysis.strengths.items():
        flags = dict.fromkeys(limit.flag for limit in scan.limits.values() if limit.flag)
        lines += [f"Signal strength{at_mass(mass)}: {flag}" for flag in flags]
    return lines


def add_templates(report: Report, result: Limits) -> None:
    channels = result.analysis.model.channels
    report.section(f"Templates{at_mass(result.analysis.mass)}")
    for channel in channels:
        where = f" in {channel.full_name}" if len(channels) > 1 else ""
        caption = f"The signal, stacked on the background{where}."
        with report.figure(f"templates {channel.full_name}", caption) as ax:
            parts = result.channels.backgrounds.get(channel.full_name)
            stats.plot_templates(channel, ax, backgrounds=parts, label=result.channels.label)
        add_template_map(report, channel, channel.full_name)


def add_template_map(report: Report, channel: stats.Channel, name: str) -> None:
    if channel.plane:
        caption = "The edges of those bins, with their numbers. The outer ones hold the overflow."
        with report.figure(f"template map {name}", caption) as ax:
            stats.plot_template_map(channel, ax)


def add_limits(report: Report, analysis: LimitAnalysis, mass_unit: str) -> None:
    at = at_mass(analysis.mass)
    report.section(f"Confidence levels{at}")
    _add_method(report, analysis)
    for finding in _findings(analysis):
        report.finding(finding)
    report.add(_levels_table(analysis))
    combined = analysis.tests[COMBINED]
    source = "Exact sums over all outcomes." if combined.exact else "From pseudo-experiments."
    if not analysis.fits:
        with report.figure("distributions", f"The distributions of −2 ln Q. {source}") as ax:
            stats.plot_distributions(combined, ax)
    with report.figure("cls against strength", f"CLs against the signal strength{at}.") as ax:
        stats.plot_cls(analysis.strength, ax, label="Signal strength")
    if analysis.mass_scan is not None:
        _add_mass_scan(report, analysis, analysis.mass_scan, mass_unit)
    report.add(_strength_table(analysis))
    if analysis.candidates is not None and len(analysis.candidates):
        _add_candidates(report, analysis, mass_unit)


def _add_method(report: Report, analysis: LimitAnalysis) -> None:
    if analysis.fits:
        report.text(profile_report.METHODS[analysis.method])
        return
    report.formula(r"-2\ln Q = 2s - 2\sum_i N_i \ln\left(1 + \frac{s_i}{b_i}\right)")
    model = analysis.model
    if model.background_errors.any() or any(each.size for each in model.normalisations):
        report.text(
            "That is the statistic for exact yields. Here each bin's background is fitted within "
            "its error under each hypothesis, as are the normalisations unless profiling is off."
        )


def add_yields(report: Report, analysis: LimitAnalysis) -> None:
    report.section(f"Yields{at_mass(analysis.mass)}")
    report.add(_yield_table(analysis))


def add_distributions(report: Report, tests: Mapping[float, HypothesisTest], caption: str) -> None:
    with panels(report, "distributions by mass", caption, len(tests)) as axes:
        for ax, (mass, test) in zip(axes, tests.items(), strict=True):
            stats.plot_distributions(test, ax).set_title(f"Test mass {mass:g}")


def add_parts(report: Report, result: Limits, groups: Sequence[str]) -> None:
    report.section("By experiment and channel")
    report.add(_parts_table(result))
    analysis, label = result.analysis, mass_label(result.mass_unit)
    families = {
        "experiment": [it.experiment for it in analysis.model.channels],
        "channel": [it.name for it in analysis.model.channels],
        "group": groups,
    }
    plots = {"−2 ln Q": stats.plot_likelihood_ratio, "1 − CL_b": stats.plot_p_values}
    for (family, members), (what, plot) in product(families.items(), plots.items()):
        if scans := {name: scan for name, scan in analysis.part_scans.items() if name in members}:
            title = f"{what} by {family}"
            with panels(report, title, f"{title}.", len(scans)) as axes:
                for ax, (name, scan) in zip(axes, scans.items(), strict=True):
                    plot(scan, ax, label=label)
                    ax.get_legend().set_title(plain(name), {"weight": "bold"})


def results(analysis: LimitAnalysis) -> dict[str, object]:
    scan = analysis.mass_scan
    return {
        "mass": analysis.mass,
        "levels": {name: _test_numbers(test) for name, test in analysis.tests.items()},
        "strength_limits": [
            {"mass": mass, "observed": each.observed_limit, "expected": each.expected_limits}
            for mass, each in analysis.strengths.items()
        ],
        "mass_scan": scan
        and {
            "masses": scan.points,
            "levels": [_test_numbers(test) for test in scan.tests],
            "observed_limit": scan.observed_limit,
            "expected_limits": scan.expected_limits,
        },
        "candidates": analysis.candidates,
        "yields": analysis.yields,
        "channels": analysis.model.channels,
        "parts": {
            name: {"observed": each.observed, "expected": each.expected[2]}
            for name, each in analysis.part_scans.items()
        },
    } | profile_report.results(analysis)


def _findings(analysis: LimitAnalysis) -> Iterator[str]:
    scan, at = analysis.strength, at_mass(analysis.mass)
    level, limits = f"{100 * scan.confidence:g}%", scan.limits
    kinds = [kind for kind in ("Observed", "Expected") if kind in limits]
    values = ", ".join(f"{kind.lower()} {limits[kind]}" for kind in kinds)
    method = ", by the asymptotic formulae" if analysis.method == "asymptotic" else ""
    yield f"The {level} upper limit on the signal strength{at}{method}: {values}."
    if seen := analysis.tests[COMBINED].observed:
        yield f"The local significance of the data{at} is {seen.text('significance')}σ, one-sided."
    if analysis.mass_scan is not None:
        limits = analysis.mass_scan.limits
        values = "; ".join(f"{kind.lower()} {_excluded(limits[kind]) or 'none'}" for kind in kinds)
        yield f"Masses excluded at {level} confidence: {values}."


def _excluded(limit: Limit) -> str:
    return ", ".join(f"{low:.5g}–{high:.5g}" for low, high in limit.excluded)


def mass_label(unit: str) -> str:
    return f"Test mass [{unit}]" if unit else "Test mass"


def _add_mass_scan(report: Report, analysis: LimitAnalysis, scan: Scan, unit: str) -> None:
    report.section("Against the test mass")
    report.add(_mass_limit_table(scan))
    for name, caption, plot in [
        ("likelihood ratio", "−2 ln Q against the test mass.", stats.plot_likelihood_ratio),
        ("cls against mass", "CLs. Masses below the line are excluded.", stats.plot_cls),
        ("p-values", "Local p-values. Triangles are upper bounds.", stats.plot_p_values),
    ]:
        with report.figure(name, caption) as ax:
            plot(scan, ax, label=mass_label(unit))
    strengths = {mass: each for mass, each in analysis.strengths.items() if mass is not None}
    if len(strengths) > 1:
        with report.figure("strength limits", "Upper limits on the signal strength.") as ax:
            stats.plot_strength_limits(strengths, ax, label=mass_label(unit))
    report.add(_scan_table(scan))


def _add_candidates(report: Report, analysis: LimitAnalysis, unit: str) -> None:
    report.section("Candidates")
    candidates = analysis.candidates
    assert candidates is not None
    shown = candidates.drop(columns="bin").rename(columns={"label": "bin", "weight": "ln(1 + s/b)"})
    shown = shown.drop(columns=[] if shown["experiment"].any() else "experiment")
    rows = [[rank, *row] for rank, row in enumerate(shown.itertuples(index=False), start=1)]
    report.table(
        ["Rank", *shown], rows, f"The candidates of highest weight{at_mass(analysis.mass)}."
    )
    if analysis.mass_scan is not None:
        models = {mass: model for mass, model in analysis.models.items() if mass is not None}
        with report.figure("spaghetti", "Their weights at other test masses.") as ax:
            weights = candidate_weights(models, candidates)
            stats.plot_spaghetti(weights, ax, label=mass_label(unit))


def _test_numbers(test: HypothesisTest) -> dict[str, object]:
    def numbers(levels: Levels | None) -> dict[str, object] | None:
        derived = ("significance", "two_sided_significance")
        if levels is None:
            return None
        return vars(levels) | {name: getattr(levels, name) for name in derived}

    return {
        "observed": numbers(test.observed),
        "expected": [numbers(levels) for levels in test.expected],
        "expected_with_signal": numbers(test.expected_with_signal),
        "injected": numbers(test.injected),
        "exact": test.exact,
    }


def _levels_table(analysis: LimitAnalysis) -> TextTable:
    combined, *_ = analysis.tests.values()
    rows = combined.outcomes
    for name, test in list(analysis.tests.items())[1:]:
        kind = "observed" if test.observed else "expected, background"
        rows[f"{name}, {kind}"] = test.observed or test.expected[2]
    cells = [[name, *levels.cells().values()] for name, levels in rows.items()]
    header = ["", *combined.expected_with_signal.cells()]
    return TextTable(header, cells, f"Confidence levels{at_mass(analysis.mass)}")


def _strength_table(analysis: LimitAnalysis) -> TextTable:
    scan = analysis.strength
    rows = [
        [None if mass is None else f"{mass:g}", *map(str, each.limits.values())]
        for mass, each in analysis.strengths.items()
    ]
    caption = f"{100 * scan.confidence:g}% upper limits on the signal strength"
    skip = analysis.mass is None
    return TextTable(["Mass", *scan.limits][skip:], [row[skip:] for row in rows], caption)


def _mass_limit_table(scan: Scan) -> TextTable:
    rows = [[name, str(limit), _excluded(limit), limit.flag] for name, limit in scan.limits.items()]
    caption = f"Masses excluded at {100 * scan.confidence:g}% confidence"
    return TextTable(["", "Lower limit", "Excluded", "Flag"], rows, caption)


def _parts_table(result: Limits) -> TextTable:
    rows = [
        [name, scan.expected_limits[2], scan.observed_limit]
        + [mass_reach(scan, sigmas) for sigmas in REACH_SIGMAS]
        for name, scan in result.mass_scans.items()
    ]
    header = ["", "Expected mass limit", "Observed", *(f"{it}σ reach" for it in REACH_SIGMAS)]
    caption = "Up to the reach, a signal's median significance is that high, one-sided."
    return TextTable(header, rows, caption)


def _scan_table(scan: Scan) -> TextTable:
    header, rows = ["Mass", "Expected CLs", "Expected σ with signal"], []
    for mass, test in zip(scan.points, scan.tests, strict=True):
        row = [
            f"{mass:g}",
            test.expected[2].text("cls"),
            test.expected_with_signal.text("significance"),
        ]
        if seen := test.observed:
            row += [f"{seen.minus_2_ln_q:.4g}", seen.text("cls"), seen.text("p_value")]
        rows.append(row)
    header += ["Observed −2 ln Q", "CLs", "p-value"] if scan.observed else []
    return TextTable(header, rows, "Levels against the test mass")


def _yield_table(analysis: LimitAnalysis) -> TextTable:
    header, rows = ["Channel", "Signal", "Background", "σ, b known", "σ, b fitted"], []
    model = analysis.model
    for channel, each in zip(model.channels, analysis.yields.values(), strict=True):
        row = [channel.full_name, channel.signal.sum(), channel.background.sum()]
        row += [each.cross_section_significance, each.fit_significance]
        if channel.observed is not None:
            row += [f"{channel.observed.sum():.10g}", each.observed_significance]
            row += each.fit.yields.values() if each.fit else [None, None]
        rows.append(row)
    if model.observed is not None:
        header += ["Observed", "Observed σ", "Fitted signal", "Fitted background"]
    title = f"Expected yields and significances{at_mass(analysis.mass)}"
    return TextTable(header, rows, f"{title} (Gaussian approximation, for exact templates)")
