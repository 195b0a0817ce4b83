"""HepMC 2 and 3 text files: the final particles, and the B hadrons that tag jets."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyhepmc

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
from observables.formats.generation import CrossSection, Generation, all_stated, in_femtobarns
from observables.formats.source import Chunk, FileError
from observables.formats.text import blocks, opened
from observables.physics.particles import is_weak_b_hadron

FINAL = 1
MAX_EVENT_CHARACTERS = 200_000_000
# What generators call the nominal weight; the library numbers those that have no name.
NOMINAL_WEIGHTS = ("weight", "nominal", "default", "0", "")
# The library splits a line at each single blank, reads what it can of a number, and takes any
# unit that it does not know for GeV, all without a word.
MISREAD_LINE = re.compile(r"\n([ \t]+\S|P(?!(?>(?: [-+.\deEinaf]++)+)[ \t]*\n)|U(?! [GM]EV [CM]M))")


class HepMCSource(GeneratedSource):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        # A broken event is reported once, by `events`.
        pyhepmc.Setup.print_errors = pyhepmc.Setup.print_warnings = False
        pyhepmc.Setup.debug_level = 0
        with opened(path) as file:
            self.format = "HepMC2" if "IO_GenEvent" in file.read(1 << 16) else "HepMC3"
            if file.newlines == "\r":  # type: ignore[attr-defined]
                raise FileError(f"{self.path} ends its lines with CR alone; save it with LF")
        first = next(self.parsed(), None)
        weights = [Column("weight"), Column("weight_variations", jagged=True)]
        self.describe(
            [
                Column("event", kind="integer"),
                *(weights if first is not None and len(first.weights) else []),
                *list_columns("particle", CARTESIAN, "pdgid"),
                *list_columns("bhadron", CARTESIAN, "pdgid"),
            ]
        )
        self.generator_weight = "weight" if "weight" in self.columns else None

    def parsed(self) -> Iterator[Any]:
        """The library's events, each after a check of its text."""
        # Each event states the estimate so far, so a job's last event has the best one.
        jobs: list[CrossSection | None] = []
        in_job = 0
        with opened(self.path, "rb") as file:
            events = iter(pyhepmc.open(file, format=self.format))
            for number, text in enumerate(self.texts(), 1):
                self.check(number, text)
                # The library stops at a broken event as it does at the end of the file.
                if (event := next(events, None)) is None:
                    raise FileError(f"{self.path} is truncated or damaged in its event {number}")
                in_job += 1
                if in_job == 1:
                    jobs.append(None)
                jobs[-1] = stated_cross_section(event, in_job) or jobs[-1]
                # Files joined with `cat` have a listing for each job.
                in_job = 0 if "START_EVENT_LISTING" in text else in_job
                yield event
        self.generation = Generation(self.generator_weight, all_stated(jobs))

    def texts(self) -> Iterator[str]:
        """Each event's lines, from after its E to the next event."""
        pieces: list[str] = []
        size = 0
        for block in blocks(self.path):
            continued, *started = f"\n{block}".split("\nE ")
            if pieces:
                pieces.append(continued[1:])
                size += len(continued)
            if size > MAX_EVENT_CHARACTERS:
                raise FileError(
                    f"{self.path} has an event of over {MAX_EVENT_CHARACTERS:,} characters"
                )
            for start in started:
                if pieces:
                    yield "".join(pieces).removesuffix("\n") + "\n"
                pieces, size = [start], 0
        if pieces:
            yield "".join(pieces)

    def check(self, number: int, text: str) -> None:
        """Refuse what the library would misread, or complain of on standard output."""
        announced = re.match(r"\S+ \S+ (\d+)", text) if self.format == "HepMC3" else None
        miscounted = announced is not None and text.count("\nP ") != int(announced[1])
        if miscounted or not text.rstrip(" \t").endswith(("\n", "END_EVENT_LISTING")):
            raise FileError(f"{self.path} is truncated or damaged in its event {number}")
        if misread := MISREAD_LINE.search(text):
            line = text[misread.start(1) :].partition("\n")[0]
            raise FileError(f"{self.path}, event {number}: {line[:80]!r} is no line of HepMC")

    def events(self, names: list[str]) -> Iterator[tuple[Any, ...]]:
        varied = any(name.startswith("weight_") for name in names)
        for event in self.parsed():
            particles = event.numpy.particles
            scale = 1e-3 if event.momentum_unit == pyhepmc.Units.MEV else 1.0
            momenta = [scale * getattr(particles, part) for part in CARTESIAN]
            rows = np.column_stack([*momenta, particles.pid, particles.status])
            kept = (particles.status == FINAL) | is_weak_b_hadron(particles.pid)
            weights = list(event.weights)
            ids = event.run_info.weight_names if varied and event.run_info else []
            nominal = nominal_weight(event, weights)
            yield rows[kept], event.event_number, nominal, weights, by_column(ids, weights)

    def assemble(self, rows: Lists, *others: tuple[Any, ...]) -> Chunk:
        *momentum, code, status = rows.values.T
        parts = {**dict(zip(CARTESIAN, momentum, strict=True)), "pdgid": code.astype(np.int32)}
        # Without hadronisation, the b quarks are final and stand for the hadrons.
        tags = is_weak_b_hadron(code) | (abs(code) == 5)
        return {
            "event": np.array(others[0]),
            "weight": np.array(others[1]),
            "weight_variations": from_arrays(others[2]),
            **collection("particle", rows, status == FINAL, parts),
            **collection("bhadron", rows, tags, parts),
        }


def nominal_position(event: Any) -> int:
    """The position of the nominal weight. HepMC 2 files often sort their weights by name."""
    names = [name.lower() for name in event.run_info.weight_names] if event.run_info else []
    return next((names.index(name) for name in NOMINAL_WEIGHTS if name in names), 0)


def nominal_weight(event: Any, weights: list[float]) -> float:
    position = nominal_position(event)
    return weights[position] if position < len(weights) else np.nan


def stated_cross_section(event: Any, events: int) -> CrossSection | None:
    """The nominal weight's cross section. A record may hold one for each weight, or one for all."""
    if (record := event.cross_section) is None:
        return None
    for position in (nominal_position(event), 0):
        with suppress(IndexError, RuntimeError):
            if stated := in_femtobarns(record.xsec(position), record.xsec_err(position), events):
                return stated
    return None
