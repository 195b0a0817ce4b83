"""Template models as HistFactory workspaces, for pyhf's general profile likelihoods."""

from typing import Any

from stats.templates.model import Channel, Normalisation, TemplateModel
from stats.templates.nuisances import Nuisances, nuisances_of
from stats.templates.regions import SIGNAL, ProfileModel, Region

Json = dict[str, Any]
STRENGTH = "mu"
MAX_STRENGTH = 10.0
MAX_NORMALISATION = 100.0


def to_histfactory(model: TemplateModel | ProfileModel) -> Json:
    """A workspace for `pyhf.Workspace` or `json.dump`, with the signal strength `mu` of interest.

    Normalisations become `normsys` modifiers and the signal's simulation errors a `staterror`. The
    background's become a `shapesys`, whose Poisson constraint is the one that −2 ln Q uses here.
    A model without data gets the background as its observation.

    A `ProfileModel` keeps each background as a sample, and they share one `staterror`. A variation
    becomes a `normsys` and a `histosys` of one name, and a free normalisation a `normfactor`.
    """
    if isinstance(model, ProfileModel):
        if model.free_variations:
            raise ValueError("a HistFactory workspace cannot hold a variation without a constraint")
        return profile_workspace(model, nuisances_of(model))
    return _workspace(model, [_samples(model, channel) for channel in model.channels], [])


def free_parameter(background: str) -> str:
    """The name of the factor on a free background."""
    return f"{STRENGTH}_{background}"


def profile_workspace(model: ProfileModel, nuisances: Nuisances) -> Json:
    normalisations = _named(model)
    free = [free_parameter(name) for name in model.free_backgrounds]
    varied = {name for effects in nuisances.effects.values() for name in effects}
    for name in varied & {STRENGTH, *free, *normalisations}:
        raise ValueError(f"the fit already has a parameter {name!r}; rename that variation")

    def sample(region: Region, process: str) -> Json:
        channel, template = region.channel, region.processes[process]
        side = "signal" if process == SIGNAL else "background"
        modifiers = [
            _rate(name, 1 + each.size, 1 / (1 + each.size))
            for name, each in normalisations.items()
            if each.covers(channel, side)
        ]
        for name, effect in nuisances.effects[channel.full_name, process].items():
            if effect.rates:
                modifiers.append(_rate(name, *effect.rates))
            if effect.shapes:
                shapes = {
                    "hi_data": effect.shapes[0].tolist(),
                    "lo_data": effect.shapes[1].tolist(),
                }
                modifiers.append({"name": name, "type": "histosys", "data": shapes})
        if process == SIGNAL or process in model.free:
            factor = STRENGTH if process == SIGNAL else free_parameter(process)
            modifiers.append({"name": factor, "type": "normfactor", "data": None})
        # The signal has its own, since its share of a bin's error changes with its strength.
        if getattr(channel, f"{side}_errors").any():
            # pyhf cuts the name of such a modifier at a slash.
            name = f"{side}_simulation_{channel.full_name}".replace("/", "∕")
            modifiers.append({"name": name, "type": "staterror", "data": template.errors.tolist()})
        return {"name": process, "data": template.yields.tolist(), "modifiers": modifiers}

    samples = [[sample(region, name) for name in region.processes] for region in model.regions]
    bounds = [{"name": name, "bounds": [[0.0, MAX_NORMALISATION]]} for name in free]
    return _workspace(model.nominal, samples, bounds)


def _named(model: ProfileModel) -> dict[str, Normalisation]:
    """The normalisations, by the names under which their pulls are shown."""
    named: dict[str, Normalisation] = {}
    for each in model.normalisations:
        name = f"{'overall' if each.on == 'both' else each.on} normalisation"
        name += f" in {', '.join(each.channels)}" if each.channels else ""
        if each.size:
            named[f"{name} {len(named) + 1}" if name in named else name] = each
    return named


def _rate(name: str, high: float, low: float) -> Json:
    return {"name": name, "type": "normsys", "data": {"hi": high, "lo": low}}


def _workspace(model: TemplateModel, samples: list[list[Json]], parameters: list[Json]) -> Json:
    total_signal, total_background = model.signal.sum(), model.background.sum()
    # pyhf's fits stop at the bounds, so a weak signal needs room beyond the usual 10.
    reach = 10 * (3 + total_background**0.5) / total_signal if total_signal > 0 else 0
    strength = {"name": STRENGTH, "bounds": [[0.0, max(MAX_STRENGTH, float(reach))]]}
    config = {"poi": STRENGTH, "parameters": [strength, *parameters]}
    return {
        "channels": [
            {"name": channel.full_name, "samples": own}
            for channel, own in zip(model.channels, samples, strict=True)
        ],
        "observations": [
            {
                "name": each.full_name,
                "data": (each.background if each.observed is None else each.observed).tolist(),
            }
            for each in model.channels
        ],
        "measurements": [{"name": "dcsr", "config": config}],
        "version": "1.0.0",
    }


def _samples(model: TemplateModel, channel: Channel) -> list[Json]:
    modifiers: dict[str, list[Json]] = {
        sample: [
            _rate(f"norm_{each.on}_{number}", 1 + each.size, 1 / (1 + each.size))
            for number, each in enumerate(model.normalisations)
            if each.covers(channel, sample)
        ]
        for sample in ("signal", "background")
    }
    modifiers["signal"].append({"name": STRENGTH, "type": "normfactor", "data": None})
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
