"""The names of N-subjettiness, energy correlators and soft drop, such as `tau21` or `d2_beta20`."""

import re

from observables.library.jet_choice import decimal
from observables.library.menu import Property

SUBJETTINESS = "Thaler and Van Tilburg, arXiv:1011.2268"
CORRELATORS = "Larkoski, Salam and Thaler, arXiv:1305.0007"
D2 = "Larkoski, Moult and Neill, arXiv:1409.6298"
SOFT_DROP = "Larkoski, Marzani, Soyez and Thaler, arXiv:1402.2657"

# The symbol, description and source of each quantity, by its field in `Correlators`.
OF_CORRELATORS = {
    "ecf2": ("e_2", "two-point energy correlator", CORRELATORS),
    "ecf3": ("e_3", "three-point energy correlator", CORRELATORS),
    "c2": ("C_2", "energy correlator ratio C2", CORRELATORS),
    "d2": ("D_2", "energy correlator ratio D2", D2),
}
# The unit, symbol and description of each quantity, by its field in `Groomed`.
OF_SOFT_DROP = {
    "msd": ("GeV", r"m_\mathrm{SD}", "soft-drop mass"),
    "zg": ("", "z_g", "soft-drop momentum fraction"),
    "rg": ("", "R_g", "soft-drop radius"),
}
_KEY = r"([a-z]+\d*)(?:_z(0[0-4]\d{0,2}))?(?:_beta(\d{2,4}))?"


def shape_named(key: str) -> Property | None:
    """The function of a `Profile` that a key such as `tau32` or `msd_z005` describes, if any."""
    if (match := re.fullmatch(_KEY, key)) is None:
        return None
    base, z_cut, beta = match.groups()
    if base in OF_SOFT_DROP:
        return _groomed(base, decimal(z_cut or "01"), decimal(beta or "00"))
    exponent = decimal(beta or "10")
    if z_cut or exponent == 0:
        return None
    return _correlator(base, exponent) if base in OF_CORRELATORS else _tau(base, exponent)


def _groomed(base: str, z_cut: float, beta: float) -> Property:
    unit, symbol, description = OF_SOFT_DROP[base]
    settings = rf"\ (z_\mathrm{{cut}} = {z_cut:g},\ \beta = {beta:g})"
    return Property(
        unit,
        f"{symbol}^{{#}}{'' if (z_cut, beta) == (0.1, 0) else settings}",
        f"{description} (z_cut = {z_cut:g}, β = {beta:g})",
        lambda jets: getattr(jets.soft_drop(z_cut, beta), base),
        SOFT_DROP,
    )


def _correlator(base: str, beta: float) -> Property:
    symbol, description, source = OF_CORRELATORS[base]
    return Property(
        "",
        _label(symbol, beta),
        f"{description} (β = {beta:g})",
        lambda jets: getattr(jets.correlators(beta), base),
        source,
    )


def _tau(base: str, beta: float) -> Property | None:
    match = re.fullmatch(r"tau([1-9])([1-9])?", base)
    if match is None or (match[2] and match[2] >= match[1]):
        return None
    upper, lower = int(match[1]), int(match[2] or 0)
    what = f"N-subjettiness ratio τ{upper}/τ{lower}" if lower else f"{upper}-subjettiness"
    return Property(
        "",
        _label(rf"\tau_{{{base.removeprefix('tau')}}}", beta),
        f"{what} (exclusive kT axes, β = {beta:g})",
        lambda jets: jets.tau_ratio(upper, lower, beta) if lower else jets.tau(upper, beta),
        SUBJETTINESS,
    )


def _label(symbol: str, beta: float) -> str:
    return f"{symbol}^{{#}}" + ("" if beta == 1 else rf"\ (\beta = {beta:g})")
