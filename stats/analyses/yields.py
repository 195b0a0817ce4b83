"""One channel's significances and fitted yields, by the methods of Chien et al."""

from dataclasses import dataclass, replace

from stats.analyses.channels import ChannelEvents, Mass
from stats.base.estimates import Estimate
from stats.templates.model import Channel
from stats.yields.fit import YieldFit, binned_significances, cross_section_significance, fit_channel


@dataclass(frozen=True)
class YieldSummary:
    """The expected and observed significances, and the fit. `flags` say why a figure is None."""

    cross_section_significance: Estimate | None = None
    fit_significance: Estimate | None = None
    observed_significance: float | None = None
    fit: YieldFit | None = None
    flags: tuple[str, ...] = ()


def summarise_yields(
    channel: Channel, events: ChannelEvents | None, mass: Mass, seed: int
) -> YieldSummary:
    """A singular fit is flagged instead of refused, because it takes nothing from the limits."""
    summary = YieldSummary()
    # At an interpolated mass there are templates, but no events.
    simulated = events is not None and (mass is None or mass in events.samples.signal.masses)
    try:
        search = events.search(mass) if events and simulated else None
        expected = search.significances(seed) if search else binned_significances(channel)
        summary = YieldSummary(expected.cross_section, expected.fit)
        if channel.observed is not None:
            seen = cross_section_significance(channel.signal, channel.background, channel.observed)
            summary = replace(summary, observed_significance=seen)
        if expected.fit is None:
            raise ValueError(
                "the fit is singular: one bin cannot fix two yields, nor can equal shapes"
            )
        if channel.observed is None:
            return summary
        observed = events.observed if events else None
        fit = search.fit(observed) if search and observed is not None else fit_channel(channel)
    except ValueError as error:
        return replace(summary, flags=(str(error),))
    return replace(summary, fit=fit, flags=tuple(fit.flags))
