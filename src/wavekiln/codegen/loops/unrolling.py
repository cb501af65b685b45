"""Writes out loops with fixed ends, so that every address in them is known."""

from collections.abc import Iterator

from wavekiln.codegen.loops.form import (
    Assign,
    Block,
    Define,
    Expression,
    For,
    Local,
    Op,
    Scope,
    Statement,
    Store,
    index_sum,
    rewritten,
    size,
    statements,
)


def unroll(block: Block) -> Block:
    def unrolled(statement: Statement) -> Iterator[Statement]:
        if isinstance(statement, Scope):
            yield Scope(unroll(statement.body))
        elif isinstance(statement, For) and (positions := _positions(statement)):
            for position in positions:
                yield Scope(unroll(_at(statement, position)))
        else:
            yield statement

    return tuple(new for statement in block for new in unrolled(statement))


def _positions(loop: For) -> range | None:
    counter, end = loop.test.operands
    if loop.test.detail != "<" or counter != loop.counter.value or not isinstance(loop.step, int):
        return None
    ends = [x.detail for x in (loop.first, end) if x.op is Op.SIZE and isinstance(x.detail, int)]
    return range(ends[0], ends[1], loop.step) if len(ends) == 2 else None


def _at(loop: For, position: int) -> Block:
    """One pass, with locals of its own."""
    defined = (x.local for x in statements(loop.body) if isinstance(x, Define))
    fresh = {x: Local(x.stem, x.type, x.is_mutable) for x in defined}

    def settled(value: Expression) -> Expression:
        if value.op is Op.LOCAL:
            local = value.detail
            return size(position) if local is loop.counter else fresh.get(local, local).value
        if value.op is Op.SUM:
            strides, fixed = value.detail
            return index_sum(list(zip(value.operands, strides, strict=True)), fixed)
        return value

    def renamed(block: Block) -> Iterator[Statement]:
        for statement in block:
            if isinstance(statement, Define | Assign):
                yield statement._replace(local=fresh.get(statement.local, statement.local))
            elif isinstance(statement, Scope | For):
                yield statement._replace(body=tuple(renamed(statement.body)))
            else:
                yield statement

    return tuple(renamed(rewritten(loop.body, settled)))


def is_straight(block: Block) -> bool:
    return all(isinstance(x, Define | Assign | Store | Scope) for x in statements(block))
