"""Keeps a loop's small buffers in locals, so that a recurrence never waits for memory.

Both passes take the body of a loop, as straight code on one type of float.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple, cast

from wavekiln.codegen.loops.form import (
    Assign,
    Block,
    Define,
    Expression,
    Local,
    Op,
    Scope,
    Statement,
    Store,
    Type,
    call,
    element,
    expressions_of,
    rewritten_value,
    size,
    statements,
)
from wavekiln.schedule.program.buffers import Buffer
from wavekiln.symbolic import product

Simple = Define | Assign | Store


class Promotion(NamedTuple):
    before: Block  # This loads the locals.
    body: Block
    after: Block  # This stores them.


def forward_stores(body: Block, lanes: int) -> Block:
    """A load of what an earlier store wrote takes that value, which is how a copy goes away."""
    # Each stored element has its place and its value here.
    stored: dict[Expression, tuple[Expression, Local]] = {}

    def forwarded(load: Expression) -> Expression:
        if load.op is not Op.LOAD or load.operands[0] not in stored:
            return load
        place, local = stored[load.operands[0]]
        is_alike = (place.type, place.detail) == (load.type, load.detail)
        return local.value if is_alike and _count(load, lanes) <= _count(place, lanes) else load

    def visit(statement: Simple) -> Block:
        value = rewritten_value(statement.value, forwarded)
        if not isinstance(statement, Store):
            return (statement._replace(value=value),)
        local, place = Local("kept", value.type, is_mutable=False), statement.place
        for key in [x for x, (other, _) in stored.items() if _may_overlap(other, place, lanes)]:
            del stored[key]
        stored[place.operands[0]] = place, local
        return Define(local, value), Store(place, local.value)

    return _replaced(body, visit)


def _replaced(block: Block, change: Callable[[Simple], Block]) -> Block:
    result: list[Statement] = []
    for statement in block:
        if isinstance(statement, Scope):
            result.append(Scope(_replaced(statement.body, change)))
        else:
            assert isinstance(statement, Simple)
            result += change(statement)
    return tuple(result)


def _count(place: Expression, lanes: int) -> int:
    """The elements that a load or a store covers."""
    if not place.type.is_vector:
        return 1
    return cast(int, place.operands[1].detail) if place.operands[1:] else lanes


def _may_overlap(first: Expression, second: Expression, lanes: int) -> bool:
    (buffer, start), (other, other_start) = (
        (x.operands[0].detail, x.operands[0].operands[0].detail) for x in (first, second)
    )
    if buffer is not other:
        return False
    distance = other_start - start
    is_plain = isinstance(distance, int) and first.detail == second.detail == 1
    return not is_plain or -_count(second, lanes) < distance < _count(first, lanes)


def promotable(body: Block, lanes: int) -> dict[Buffer, int]:
    """The buffers that the body fills and whose accesses all suit registers, with their count."""
    places = [x.place for x in statements(body) if isinstance(x, Store)]
    counts = {}
    for place in places:
        buffer, total = place.operands[0].detail, product(place.operands[0].detail.extents)
        # Another thread may own any part that the body does not write.
        starts = {_position(x) for x in places if x.operands[0].detail is buffer}
        if isinstance(total, int) and len(starts) * lanes >= total:
            counts[buffer] = -(-total // lanes)
    unsuited = {x.operands[0].detail for x in places if not _is_register(x, lanes, is_store=True)}
    for statement in statements(body):
        for value in expressions_of(statement)[-1:]:
            unsuited.update(_unsuited_reads(value, lanes))
    return {buffer: count for buffer, count in counts.items() if buffer not in unsuited}


def _unsuited_reads(value: Expression, lanes: int) -> Iterator[Buffer]:
    if value.op is Op.ELEMENT:
        yield value.detail
    elif value.op is Op.SPLAT and value.operands[0].op is Op.LOAD:
        if _position(value.operands[0]) is None:
            yield value.operands[0].operands[0].detail
    elif not (value.op is Op.LOAD and _is_register(value, lanes, is_store=False)):
        for operand in value.operands:
            yield from _unsuited_reads(operand, lanes)


def _position(place: Expression) -> int | None:
    (index,) = place.operands[0].operands
    return index.detail if index.op is Op.SIZE and isinstance(index.detail, int) else None


def _is_register(place: Expression, lanes: int, is_store: bool) -> bool:
    """Whether it starts a register. A store must also fill that, as far as the buffer reaches."""
    position, total = _position(place), product(place.operands[0].detail.extents)
    if position is None or not isinstance(total, int) or not 0 <= position < total:
        return False
    is_aligned = place.type.is_vector == (lanes > 1) and place.detail == 1 and not position % lanes
    return is_aligned and (not is_store or _count(place, lanes) == min(lanes, total - position))


def keep_in_locals(body: Block, buffers: Mapping[Buffer, int], lanes: int) -> Promotion:
    """`buffers` are `promotable`, and hold something before the loop and after it."""
    kind = Type(next(iter(buffers)).dtype, lanes > 1)
    held = {x: [Local("carry", kind) for _ in range(count)] for x, count in buffers.items()}

    def local_of(place: Expression) -> Local | None:
        registers = held.get(place.operands[0].detail)
        return registers[cast(int, _position(place)) // lanes] if registers else None

    def read(value: Expression) -> Expression:
        if value.op is Op.LOAD and value.type == kind and (local := local_of(value)):
            return local.value
        load = value.operands[0] if value.op is Op.SPLAT else value
        if load is not value and load.op is Op.LOAD and (local := local_of(load)):
            lane = size(cast(int, _position(load)) % lanes)
            return call("v_splat_lane", kind, local.value, lane)
        return value

    def visit(statement: Simple) -> Block:
        value = rewritten_value(statement.value, read)
        local = local_of(statement.place) if isinstance(statement, Store) else None
        return (Assign(local, value) if local else statement._replace(value=value),)

    homes = [
        (local, _home(buffer, number * lanes, kind, lanes))
        for buffer, registers in held.items()
        for number, local in enumerate(registers)
    ]
    # Clang would keep one kernel's broadcasts for the next, and spill them all to do so.
    barrier = [Assign(local, call("v_opaque", kind, local.value)) for local, _ in homes]
    return Promotion(
        tuple(Define(local, home) for local, home in homes),
        tuple(x for kernel in _replaced(body, visit) for x in (kernel, *barrier * kind.is_vector)),
        tuple(Store(home, local.value) for local, home in homes),
    )


def _home(buffer: Buffer, position: int, kind: Type, lanes: int) -> Expression:
    rest = cast(int, product(buffer.extents)) - position
    count = [size(rest)] * (rest < lanes)
    return Expression(Op.LOAD, kind, (element(buffer, size(position)), *count), 1)
