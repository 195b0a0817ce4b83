"""Les Houches event files, at parton level: each final quark or gluon is a jet.

No XML parser reads them (Alwall et al., hep-ph/0609017): generators copy their run cards into the
header unescaped, and files joined with `cat` have several roots.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from dcsr.tables.lists import Lists
from observables.base.names import CARTESIAN
from observables.expressions.columns import Column
from observables.formats.generated import (
    GeneratedSource,
    by_column,
    collection,
    from_arrays,
    list_columns,
)
from observables.formats.generation import Generation, all_stated
from observables.formats.lhe_init import INIT_TAG, NOT_AVERAGED, Init, Job, with_e_exponents
from observables.formats.source import Chunk, FileError
from observables.formats.text import blocks
from observables.physics.particles import INVISIBLE

MOMENTUM = (*CARTESIAN, "m")
SPECIES = {"lepton": (11, 13), "photon": (22,), "jet": (1, 2, 3, 4, 5, 21), "bjet": (5,)}
EVENT_CELLS, PARTICLE_CELLS = 6, 13
# The cells of a particle's line that hold its momentum, mass, code and status.
KEPT_CELLS = [6, 7, 8, 9, 10, 0, 1]
MAX_EVENT_CHARACTERS = 10_000_000
BLOCK_CHARACTERS = 1 << 20
END = "</LesHouchesEvents"
GROUP, GROUP_END = "<eventgroup", "</eventgroup>"
# A comment or an event matches to the end of the block if it goes on in the next.
# Its group is atomic and not possessive, which Python before 3.11.5 matches wrongly.
PART = re.compile(
    rf"<!--.*?(?:-->|\Z)|<event(?=[\s>])(?>(?:[^<]++|<(?!/event>))*)(?:</event>|\Z)|</event>|{END}"
    rf"|{INIT_TAG}[^<]*|{GROUP}(?=[\s>])|{GROUP_END}|{NOT_AVERAGED.pattern}",
    re.DOTALL,
)
COMMENT = re.compile(r"<!--.*?(?:-->|\Z)|#[^\n<]*", re.DOTALL)
NESTED_EVENT = re.compile(r"<event[\s>]")
NAMED_WEIGHT = re.compile(r"<wgt\b[^<>]*>([^<]*)")
WEIGHT_ID = re.compile(r"""<wgt\b[^<>]*?\bid\s*=\s*(?:"([^"<>]*)"|'([^'<>]*)')""")
LISTED_WEIGHTS = re.compile(r"<weights\b[^<>]*>([^<]*)")


class LheSource(GeneratedSource):
    format = "LHE"
    generator_weight = "weight"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        collections = (*SPECIES, "particle", "resonance", "bhadron")
        self.describe(
            [
                Column("weight"),
                Column("weight_variations", jagged=True),
                Column("process", "", "integer"),
                *(Column(name, "GeV") for name in ("scale", "met_x", "met_y")),
                *(it for name in collections for it in list_columns(name, MOMENTUM, "pdgid")),
            ]
        )

    def events(self, names: list[str]) -> Iterator[tuple[Any, ...]]:
        varied = any(name.startswith("weight_") for name in names)
        number, is_ended = 0, False
        # Files joined with `cat` have a header and an <init> block for each generator job.
        jobs, header = [Job()], ""
        group: list[float] | None = None
        for part in self.parts():
            if part == END:
                is_ended, header = True, ""
            elif part == GROUP:
                group = []
            elif part == GROUP_END:
                jobs[-1].add(sum(group or ()))
                group = None
            elif part.startswith("<init"):
                is_ended = False
                jobs.append(Job(Init.parse(f"{header}\n{part}")))
            elif not part.startswith("<"):
                header = part
            else:
                number, is_ended = number + 1, False
                try:
                    event = parsed(part, varied)
                except ValueError as error:
                    raise FileError(f"{self.path}, event {number}: {str(error)[:100]}") from None
                (jobs[-1].add if group is None else group.append)(event[1][0])
                yield event
        if not is_ended:
            raise FileError(f"{self.path} is truncated after its event {number}: it has no {END}>")
        stated = all_stated([job.cross_section() for job in jobs if job.events])
        self.generation = Generation("weight", stated)

    def parts(self) -> Iterator[str]:
        """The text of each event, and the tags and settings that say what its weight means."""
        rest = ""
        for block in blocks(self.path, BLOCK_CHARACTERS):
            if len(rest) > MAX_EVENT_CHARACTERS:
                raise FileError(
                    f"{self.path} has an event or a comment that does not end "
                    f"within {MAX_EVENT_CHARACTERS:,} characters"
                )
            text, rest = rest + block, ""
            for found in PART.finditer(text):
                part = found[0]
                if found.end() == len(text) and not part.endswith(("-->", "</event>", END)):
                    rest = part
                elif part.startswith("<!--"):
                    # Older versions of MadGraph put their run card in a comment.
                    yield from NOT_AVERAGED.findall(part)
                else:
                    yield part
        if rest:
            raise FileError(f"{self.path} is truncated inside an event or a comment")

    def assemble(self, rows: Lists, *others: tuple[Any, ...]) -> Chunk:
        weight, process, scale = np.array(others[0]).T
        *momentum, code, status = rows.values.T
        parts = {**dict(zip(MOMENTUM, momentum, strict=True)), "pdgid": code.astype(np.int32)}
        final, species = status == 1, abs(code)
        chunk: Chunk = {"weight": weight, "process": process.astype(np.int64), "scale": scale}
        chunk["weight_variations"] = from_arrays(others[1])
        unseen = final & np.isin(species, INVISIBLE)
        for name, part in (("met_x", "px"), ("met_y", "py")):
            chunk[name] = np.bincount(rows.owners, parts[part] * unseen, len(rows))
        kept = {name: final & np.isin(species, codes) for name, codes in SPECIES.items()}
        kept |= {"particle": final, "resonance": status == 2, "bhadron": kept["bjet"]}
        for name, keep in kept.items():
            chunk |= collection(name, rows, keep, parts)
        return chunk


def parsed(event: str, varied: bool) -> tuple[Any, ...]:
    """An event's particles; its weight, process and scale; and if `varied`, its other weights.

    Those come as a list, and then by their columns.
    """
    inside = COMMENT.sub("", event.partition(">")[2])
    if not inside or NESTED_EVENT.search(inside):
        raise ValueError("its <event> or </event> tag is missing")
    lines = with_e_exponents(inside.partition("<")[0]).split("\n")
    first, *others = [cells for line in lines if (cells := line.split())] or [[]]
    if len(first) < EVENT_CELLS:
        raise ValueError(f"its first line has {len(first)} numbers, not {EVENT_CELLS}")
    count, process, weight, scale = map(float, first[:4])
    # Generators may add shorter lines of their own below the particles.
    particles = [cells[:PARTICLE_CELLS] for cells in others if len(cells) >= PARTICLE_CELLS]
    if len(particles) != count:
        raise ValueError(f"{len(particles)} whole particles, where its first line says {count:g}")
    rows = np.array(particles, float).reshape(-1, PARTICLE_CELLS)[:, KEPT_CELLS]
    weights = (NAMED_WEIGHT.findall(inside) or LISTED_WEIGHTS.findall(inside)) if varied else []
    values = np.array(with_e_exponents(" ".join(weights)).split(), float)
    ids = list(map("".join, WEIGHT_ID.findall(inside))) if varied else []
    named = by_column(ids, values) if len(ids) == len(values) else {}
    return rows, (weight, process, scale), values, named
