"""Variables' names on figures."""

from observables.catalogue import catalogue
from stats.style import plain


def label_of(name: str, unit: str = "") -> str:
    """A built-in observable's symbol, or else the name as plain text, with any unit."""
    built_in = name in catalogue and catalogue[name].source != "user"
    text = f"${catalogue[name].label}$" if built_in else plain(name)
    return f"{text} [{plain(unit)}]" if unit else text
