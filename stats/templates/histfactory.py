"""Template models as HistFactory workspaces, for pyhf's general profile likelihoods."""

from typing import Any

from stats.templates.model import Channel, TemplateModel

Json = dict[str, Any]
MAX_STRENGTH = 10.0


def to_histfactory(model: TemplateModel) -> Json:
    """A workspace for `pyhf.Workspace` or `json.dump`, with the signal strength `mu` of interest.

    Normalisations become `normsys` modifiers and the signal's simulation errors a `staterror`. The
    background's become a `shapesys`, whose Poisson constraint is the one that −2 ln Q uses here.
    A model without data gets the background as its observation.
    """
    total_signal, total_background = model.signal.sum(), model.background.sum()
    # pyhf's fits stop at the bounds, so a weak signal needs room beyond the usual 10.
    reach = 10 * (3 + total_background**0.5) / total_signal if total_signal > 0 else 0
    strength = {"name": "mu", "bounds": [[0.0, max(MAX_STRENGTH, float(reach))]]}
    return {
        "channels": [
            {"name": channel.full_name, "samples": _samples(model, channel)}
            for channel in model.channels
        ],
        "observations": [
            {
                "name": each.full_name,
                "data": (each.background if each.observed is None else each.observed).tolist(),
            }
            for each in model.channels
        ],
        "measurements": [{"name": "dcsr", "config": {"poi": "mu", "parameters": [strength]}}],
        "version": "1.0.0",
    }


def _samples(model: TemplateModel, channel: Channel) -> list[Json]:
    modifiers: dict[str, list[Json]] = {
        sample: [
            {
                "name": f"norm_{each.on}_{number}",
                "type": "normsys",
                "data": {"hi": 1 + each.size, "lo": 1 / (1 + each.size)},
            }
            for number, each in enumerate(model.normalisations)
            if each.covers(channel, sample)
        ]
        for sample in ("signal", "background")
    }
    modifiers["signal"].append({"name": "mu", "type": "normfactor", "data": None})
    for sample, prefix, kind, errors in (
        ("signal", "signal_simulation", "staterror", channel.signal_errors),
        ("background", "simulation", "shapesys", channel.background_errors),
    ):
        if errors.any():
            name = f"{prefix}_{channel.full_name}"
            modifiers[sample].append({"name": name, "type": kind, "data": errors.tolist()})
    return [
        {"name": sample, "data": yields.tolist(), "modifiers": modifiers[sample]}
        for sample, yields in (("signal", channel.signal), ("background", channel.background))
    ]
