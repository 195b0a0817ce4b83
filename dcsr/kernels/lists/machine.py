"""A register machine that runs a program over lists; `instructions` describes its memory.

Loops run to the end of their last vector. What they leave beyond a value's end is never used.
"""

from typing import Any, NamedTuple

import numpy as np

from dcsr.kernels.compiling import allocating, call_address, helper, inlined, kernel, pointer
from dcsr.kernels.lists import functions
from dcsr.kernels.lists import instructions as op
from dcsr.kernels.lists.instructions import CODE, EVENT, NUMBER, OBJECT, SCOPE, A, B
from dcsr.kernels.lists.scheduling import LOOP_END, OUT, ROW, schedule
from dcsr.kernels.lists.vectors import (
    BYTES,
    filled,
    lesser,
    load,
    prefetch,
    product,
    product_plus,
    spliced,
    store,
)
from dcsr.kernels.loops import keyed_loops
from dcsr.kernels.machine import aligned

# The bytes of a register in use, at which a handful of registers stay in the first cache.
_REGISTER = 8192
# With pairs, groups are smaller, so that each pass over the running totals adds several turns.
_PAIRED_REGISTER = 2048
# Events are sorted by length in windows of this many, whose outputs stay in the second cache.
_WINDOW = 4096
# Lists longer than this fill many vectors alone, and need no sorting.
_SORTED_LENGTHS = 512
# Below this length, a loop over one list's objects costs more to start than to run.
_SHORT_LIST = 12
_SIN, _COS = op.CODES["sin"], op.CODES["cos"]

_elementwise = helper(
    keyed_loops("elementwise", ["a", "b"], op.EXPRESSIONS, sized=True, **functions.CALLABLE)
)


class _Group(NamedTuple):
    """`events` lists of `objects` objects each. The other numbers are in bytes.

    `shift` is the distance between an event's successive objects. A value for each object has the
    `size`, and so has one turn of a value for each pair, which begins a `row` after the last.
    """

    objects: int
    events: int
    shift: int
    size: int
    row: int


@inlined
def _whole_vectors(size: int) -> int:
    return (size + BYTES - 1) & -BYTES


@inlined
def _fill(out: int, size: int, number: float, like: Any) -> None:
    for k in range(0, size, BYTES):
        store(out + k, filled(number, like))


@inlined
def _copy(out: int, a: int, size: int, like: Any) -> None:
    for k in range(0, size, BYTES):
        store(out + k, load(a + k, like))


@inlined
def _start(how: int) -> float:
    return np.inf if how == op.LEAST else 0.0


@inlined
def _with_term(how: int, total: Any, a: Any, b: Any) -> Any:
    return lesser(total, product(a, b)) if how == op.LEAST else product_plus(a, b, total)


@inlined
def _weight(how: int, turn: int, group: Any) -> float:
    """Half a full turn meets each of its pairs from both ends."""
    return 0.5 if how == op.TOTAL and 2 * turn == group.objects else 1.0


@inlined
def _reduce(how: int, out: int, a: int, b: int, group: Any, like: Any) -> None:
    for k in range(0, group.shift, BYTES):
        total = filled(_start(how), like)
        for i in range(group.objects):
            place = k + i * group.shift
            total = _with_term(how, total, load(a + place, like), load(b + place, like))
        store(out + k, total)


@inlined
def _forward(how: int, out: int, a: int, b: int, group: Any, turns: Any, like: Any) -> None:
    first, count = turns
    last = count - 1
    weight = filled(_weight(how, first + last, group), like)
    a += first * group.shift
    for k in range(0, group.size, BYTES):
        total = filled(_start(how), like) if first == 1 else load(out + k, like)
        for t in range(last):
            factor = load(a + k + t * group.shift, like)
            total = _with_term(how, total, factor, load(b + k + t * group.row, like))
        factor = product(weight, load(a + k + last * group.shift, like))
        store(out + k, _with_term(how, total, factor, load(b + k + last * group.row, like)))


@inlined
def _backward(how: int, out: int, a: int, b: int, group: Any, turns: Any, like: Any) -> None:
    """Terms go to their second objects. Those beyond the list's end are wrapped round at last."""
    first, count = turns
    size, last = group.size, group.row - BYTES
    if first == 1:
        _fill(out, 2 * size, _start(how), like)
    for t in range(count):
        weight = filled(_weight(how, first + t, group), like)
        totals, terms = out + (first + t) * group.shift, b + t * group.row
        for k in range(0, size, BYTES):
            old, factor = load(totals + k, like), product(weight, load(a + k, like))
            new = _with_term(how, old, factor, load(terms + k, like))
            store(totals + k, spliced((size - k) // like.itemsize, new, old) if k == last else new)
    if first + count > group.objects // 2:
        for k in range(0, size, BYTES):
            wrapped = load(out + size + k, like)
            store(out + k, _with_term(how, load(out + k, like), filled(1, like), wrapped))


@helper
def _separations(out: int, eta: int, phi: int, shift: int, count: int, like: Any) -> None:
    result, eta_i, phi_i = pointer(out, like), pointer(eta, like), pointer(phi, like)
    eta_j, phi_j = pointer(eta + shift, like), pointer(phi + shift, like)
    for k in range(count):
        deta, dphi = eta_i[k] - eta_j[k], functions.wrap(phi_i[k] - phi_j[k])
        result[k] = deta * deta + dphi * dphi


@helper
def _mend_large_angles(code: int, result: Any, angles: Any, count: int) -> None:
    large = 0
    for k in range(count):
        large += abs(angles[k]) > functions.LARGEST_ANGLE
    for k in range(count if large else 0):
        if abs(angles[k]) > functions.LARGEST_ANGLE:
            result[k] = np.sin(angles[k]) if code == _SIN else np.cos(angles[k])


@helper
def _load_objects(out: int, column: int, starts: Any, group: Any, like: Any) -> None:
    events, item = group.events, like.itemsize
    # Whatever lay beyond the end might be subnormal, and slow down all arithmetic on it.
    store(out + group.size, filled(1, like))
    if group.objects < _SHORT_LIST:
        firsts = pointer(np.int64(starts.ctypes.data), starts)
        for i in range(group.objects):
            source, target = pointer(column + i * item, like), pointer(out + i * group.shift, like)
            for event in range(events):
                target[event] = source[firsts[event]]
        return
    for event in range(events):
        # The lists of a group lie far apart, so the processor cannot foresee the reads.
        ahead = column + starts[min(event + 4, len(starts) - 1)] * item
        for k in range(0, min(group.objects * item + BYTES, _REGISTER), BYTES):
            prefetch(ahead + k)
        source = pointer(column + starts[event] * item, like)
        target = pointer(out + event * item, like)
        for i in range(group.objects):
            target[i * events] = source[i]


@helper
def _run_group(
    steps: Any, graph: Any, addresses: Any, group: Any, members: Any, output: Any
) -> None:
    """`members` has each list's first row, its event, and its column in the output."""
    like, item = output, output.itemsize
    starts, events, columns = members
    last_turn, most_turns = group.objects // 2, max(1, _REGISTER // group.row)
    step = loop_start = 0
    turn = 1
    while step < len(steps):
        own = steps[step]
        if own[LOOP_END] and not last_turn:
            step = own[LOOP_END]
            continue
        if own[LOOP_END] != steps[loop_start, LOOP_END]:
            loop_start = step
        code, scope, out, a, b = own[CODE], own[SCOPE], own[OUT], own[A], own[B]
        number = graph[own[ROW], NUMBER]
        turns = min(most_turns, last_turn + 1 - turn)
        size = group.shift if scope == EVENT else group.row * (1 if scope == OBJECT else turns)
        result, first, second = pointer(out, like), pointer(a, like), pointer(b, like)
        if code >= op.ELEMENTWISE:
            count = _whole_vectors(size) // item
            _elementwise(code, result, first, second, like.dtype.type(number), count)
            if item == 8 and code in (_SIN, _COS):
                _mend_large_angles(code, result, first, count)
        elif code == op.FORWARD:
            _forward(int(number), out, a, b, group, (turn, turns), like)
        elif code == op.BACKWARD:
            _backward(int(number), out, a, b, group, (turn, turns), like)
        elif code == op.REDUCE:
            _reduce(int(number), out, a, b, group, like)
        elif code in (op.OWN, op.OTHER):
            shift = group.shift if code == op.OTHER else 0
            for t in range(turns):
                _copy(out + t * group.row, a + (turn + t) * shift, group.row, like)
        elif code == op.SEPARATION:
            for t in range(turns):
                shift = (turn + t) * group.shift
                _separations(out + t * group.row, a, b, shift, group.row // item, like)
        elif code == op.TWICE:
            _copy(out, a, size, like)
            _copy(out + group.size, a, size, like)
        elif code == op.REPEATED:
            for i in range(group.objects):
                _copy(out + i * group.shift, a, group.shift, like)
        elif code in (op.CONSTANT, op.LENGTH):
            _fill(out, size, group.objects if code == op.LENGTH else number, like)
        elif code == op.COPY and group.objects < number:
            _fill(out, size, 0, like)
        elif code == op.COPY:
            _copy(out, a, size, like)
        elif code == op.CALL:
            for k in range(size // item):
                arguments = (np.float64(first[k]), np.float64(second[k]))
                result[k] = call_address(addresses[int(number)], arguments)
        elif code == op.LOAD and scope == OBJECT:
            _load_objects(out, addresses[int(number)], starts, group, like)
        elif code == op.LOAD:
            column = pointer(addresses[int(number)], like)
            for event in range(group.events):
                result[event] = column[events[event]]
        elif scope == EVENT:
            row = output[int(number)]
            for event in range(group.events):
                row[np.uint64(columns[event])] = first[event]
        else:
            for event in range(group.events):
                for i in range(group.objects):
                    output[int(number), starts[event] + i] = first[i * group.events + event]
        step += 1
        if step == own[LOOP_END]:
            step, turn = (loop_start, turn + turns) if turn + turns <= last_turn else (step, 1)


@allocating
def _sorted_by_length(offsets: Any, events: Any, first: int, last: int) -> Any:
    """The lengths, first rows, events and positions of `events[first:last]`."""
    places = np.zeros(_SORTED_LENGTHS + 2, np.int64)
    for position in range(first, last):
        length = offsets[events[position] + 1] - offsets[events[position]]
        places[min(length, _SORTED_LENGTHS) + 1] += 1
    for length in range(1, len(places)):
        places[length] += places[length - 1]
    table = np.empty((4, last - first), np.int64)
    for position in range(first, last):
        event = events[position]
        length = offsets[event + 1] - offsets[event]
        place = places[min(length, _SORTED_LENGTHS)]
        places[min(length, _SORTED_LENGTHS)] = place + 1
        table[0, place], table[1, place] = length, offsets[event]
        table[2, place], table[3, place] = event, position
    return table


@kernel
def run(graph: Any, addresses: Any, offsets: Any, events: Any, longest: int, output: Any) -> None:
    """Run the instructions `graph` on the lists of these `events`, of at most `longest` objects.

    A STORE for each event writes to the event's position in `events`, and one for each object to
    the object's row. Nothing is written for an empty list.
    """
    item = output.itemsize
    steps, count = schedule(graph)
    # An odd number of cache lines keeps the registers from competing for the same places there.
    stride = (2 * _whole_vectors(max(_REGISTER, longest * item)) + 2 * BYTES) | BYTES
    registers = aligned(count * stride // item, output)
    target = _REGISTER
    for step in range(len(steps)):
        target = _PAIRED_REGISTER if steps[step, LOOP_END] else target
        for column in (A, B, OUT):
            steps[step, column] = np.int64(registers.ctypes.data) + steps[step, column] * stride
    for window in range(0, len(events), _WINDOW):
        table = _sorted_by_length(offsets, events, window, min(window + _WINDOW, len(events)))
        lengths, first = table[0], 0
        while first < len(lengths):
            objects, last = lengths[first], first + 1
            limit = min(len(lengths), first + target // max(objects * item, 1))
            while last < limit and lengths[last] == objects:
                last += 1
            if objects:
                shift = (last - first) * item
                size = objects * shift
                group = _Group(objects, last - first, shift, size, _whole_vectors(size))
                members = (table[1][first:], table[2][first:], table[3][first:])
                _run_group(steps, graph, addresses, group, members, output)
            first = last
    # The steps hold only its address, so without this numba would free it before they run.
    registers[0] = 0
