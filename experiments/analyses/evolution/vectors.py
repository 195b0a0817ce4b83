"""The objects among the inputs of a search, which it sees through their invariants."""

from dcsr.search.vectors import MAX_VECTORS
from dcsr.search.vocabulary import MAX_LEAVES
from dcsr.tables.wording import Argument
from observables.base.names import find_vectors, group_components, split_component
from observables.reading.events import Events


def recognised_vectors(events: Events, inputs: list[str]) -> dict[str, tuple[str, ...]]:
    """The objects whose columns are inputs, in Cartesian components whichever are stored."""
    vectors = named_as_in_cuts(events, find_vectors(inputs))
    taken = {column for components in vectors.values() for column in components}
    for name, components in events.vectors.items():
        for parts in (components, components[:2]):
            stored = {column for part in parts for column in events.stored_behind(part)}
            if name not in vectors and stored <= set(inputs) - taken:
                vectors[name] = parts
    strays = group_components(with_vectors(events, inputs, vectors)).values()
    taken = {column for components in vectors.values() for column in components}
    if any("phi" in group and taken.isdisjoint(group.values()) for group in strays):
        # An object that is no vector has an azimuth, which means something only beside the others'.
        return {}
    if len(vectors) > MAX_VECTORS:
        raise ValueError(
            f"the inputs hold {len(vectors)} objects, and the limit is {MAX_VECTORS}; "
            f"choose some with {Argument('inputs')} or {Argument('components')}, or pass "
            f"{Argument('vectors', False)}"
        )
    return vectors


def named_as_in_cuts(
    events: Events, vectors: dict[str, tuple[str, ...]]
) -> dict[str, tuple[str, ...]]:
    """The vectors under the names that cuts know them by.

    After `--map l1=2`, for example, the invariant `pt_l1` must not be made of `px1` and `py1`.
    """
    if not events.options.mapping:
        return vectors
    standard = {name: set(events.stored_behind(x)) for name, (x, *_) in events.vectors.items()}
    named = {}
    for name, parts in vectors.items():
        stored = set(events.stored_behind(parts[0]))
        if standard.get(name, stored) != stored:
            owner, _ = split_component(parts[0]) or ("", "")
            name = next((it for it in standard if standard[it] == stored), owner or parts[0])
        named[name] = parts
    return named


def with_vectors(
    events: Events, inputs: list[str], vectors: dict[str, tuple[str, ...]]
) -> list[str]:
    """The inputs with the vectors' components, less their azimuths, which a rotation changes."""
    components = [column for parts in vectors.values() for column in parts]
    stored = [column for part in components for column in events.stored_behind(part)]
    azimuths = {(parts[0], "phi") for parts in map(split_component, stored) if parts}
    kept = [name for name in inputs if split_component(name) not in azimuths]
    # Every search's inputs pass through here before any event is read.
    if len(kept) > MAX_LEAVES:
        raise ValueError(
            f"a formula search takes at most {MAX_LEAVES:,} inputs, and there are {len(kept):,}; "
            f"choose some with {Argument('inputs')} or {Argument('exclude')}"
        )
    return list(dict.fromkeys([*kept, *components]))
