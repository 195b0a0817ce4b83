"""The user's Pythia commands, from a card or given singly."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

MOST_CARD_BYTES = 1_000_000
NAME_AND_VALUE = re.compile(r"(\w+:[^\s=]+)(?:\s+force(?=\s*=))?[\s=]*(.*)", re.IGNORECASE)
# Pythia skips such a line as a comment, though it is rarely meant as one.
DISGUISED = re.compile(r"""["'“”‘’„−-]\w+:\S+\s*=""")

WHOLE = r"[+-]?\d+"
NUMBER = r"[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?"
SWITCH = "on|off|true|false|yes|no|ok|[01]"
# Words may follow a value as a comment, but no more digits and no unit that Pythia would ignore.
COMMENT = r"(?:[!#].*|\s+(?![\s\d,%]|(?:[kmt]ev|c?m|[pn]?s)\b).*)?"
# Pythia reads a value up to the first character that does not fit, and a wrong word as off or 0.
FORMS = {
    "on or off": SWITCH,
    "on, off or a number from 0 to 3": f"{SWITCH}|[23]",
    "a whole number in plain digits": WHOLE,
    "a number with a decimal point, in GeV or mm": NUMBER,
    "numbers with spaces between them": rf"{NUMBER}(?:\s+{NUMBER})*",
}
ON_OFF, DECAY_MODE, COUNT, REAL, SEVERAL = FORMS
PARTICLE_PROPERTIES = {
    ON_OFF: r"is\w+|do\w+|maydecay|taucalc|varwidth",
    DECAY_MODE: "onmode",
    COUNT: r"\w+type|memode",
    REAL: "m0|mwidth|mmin|mmax|tau0|bratio|rescalebr",
    SEVERAL: r"o\w+if\w+|products|onechannel|addchannel",
}


def card_commands(path: Path) -> dict[int, str]:
    """A card's commands by line number. As in Pythia, other lines and /* blocks */ are comments."""
    if path.stat().st_size > MOST_CARD_BYTES:
        raise ValueError(f"{path} is too large for a Pythia card; an LHE file's name ends in .lhe")
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    lines = enumerate(map(str.strip, text.split("\n")), 1)
    commands = {}
    for number, line in lines:
        if line.startswith("/*") and "*/" not in line:
            if not any(later.startswith("*/") for _, later in lines):
                raise ValueError(f"{path}, line {number}: no later line starts with */")
        elif line[:1].isalnum() or DISGUISED.match(line):
            parts = [re.split("[!#]", line, maxsplit=1)[0]]
            # A list in braces may run over several lines.
            while "{" in parts[0] and "}" not in parts[-1]:
                if (following := next(lines, None)) is None:
                    raise ValueError(f"{path}, line {number}: the list has no closing brace")
                parts.append(following[1])
            command = " ".join("".join(" ".join(parts).partition("}")[:2]).split())
            if not NAME_AND_VALUE.fullmatch(command):
                raise ValueError(
                    f"{path} is not a Pythia card: line {number}, {command[:40]!r}, is no command "
                    "of the form Group:name = value"
                )
            commands[number] = command
    if not commands:
        raise ValueError(f"{path} holds no Pythia commands in UTF-8 text")
    return commands


def require_read_as_meant(command: str, settings: Any) -> None:
    """Refuse a value that Pythia, whose `settings` these are, would silently misread."""
    if (found := NAME_AND_VALUE.fullmatch(" ".join(command.split()))) is None:
        raise ValueError(f"{command[:60]!r} is no command of the form Group:name = value")
    name, value = found[1].replace("::", ":"), found[2]
    form = _form_of(name, settings)
    if form and not re.fullmatch(f"(?:{FORMS[form]}){COMMENT}", value, re.IGNORECASE | re.ASCII):
        raise ValueError(f"Pythia would misread {command[:60]!r}: {name} takes {form}")
    if name.lower() == "slha:file" and value.lower() != "void" and not named_files([command]):
        raise ValueError(f"no file {value}; in a Pythia command, paths start at the current folder")


def _form_of(name: str, settings: Any) -> str | None:
    if name[0].isdigit():
        own = name.rpartition(":")[2].lower()
        return next(
            (it for it, names in PARTICLE_PROPERTIES.items() if re.fullmatch(names, own)), None
        )
    tests = {ON_OFF: settings.isFlag, COUNT: settings.isMode, REAL: settings.isParm}
    return next((form for form, is_such in tests.items() if is_such(name)), None)


def named_files(commands: Sequence[str]) -> list[Path]:
    """The files that commands make Pythia read, such as an SLHA spectrum or a PDF grid."""
    values = (re.split(r"[\s=]+", command.strip(), maxsplit=1)[-1] for command in commands)
    paths = (value.removeprefix("LHAGrid1:") for value in values)
    return [Path(path) for path in paths if os.path.isfile(path)]  # noqa: PTH113 (Path raises on a long value)


def setting(commands: Sequence[str], name: str) -> str | None:
    """The last value that the commands give to a setting."""
    pattern = re.compile(rf"\s*{re.escape(name).replace(':', '::?')}[\s=]+(\S+)", re.IGNORECASE)
    values = [found[1] for command in commands if (found := pattern.match(command))]
    return values[-1] if values else None


def is_off(commands: Sequence[str], name: str) -> bool:
    """Whether the last value that the commands give to a switch turns it off."""
    return bool(re.match("off|false|no|0", setting(commands, name) or "", re.IGNORECASE))
