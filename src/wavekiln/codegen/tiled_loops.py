"""The loops that cover one axis with tiles."""

from collections.abc import Iterator
from contextlib import nullcontext
from typing import NamedTuple, TypeAlias

from wavekiln.codegen.loops.builder import Builder
from wavekiln.codegen.loops.form import (
    INDEX,
    Assign,
    Define,
    Expression,
    Local,
    call,
    infix,
    size,
)
from wavekiln.symbolic import Dim

# The offset of each unit of a tile, and how many of its lanes are in use unless all are.
Places: TypeAlias = list[tuple[int, Expression | None]]
Tile: TypeAlias = tuple[Expression, Places]  # The expression is the tile's corner.


class Stretch(NamedTuple):
    """The part of an axis that an outer loop has reached."""

    first: Expression
    length: Expression | int


def counter(name: str) -> Local:
    return Local(name, INDEX, is_mutable=False, is_numbered=False)


def least(first: Expression, second: int) -> Expression:
    return call("index_min", INDEX, first, size(second))


def tiled_loop(
    code: Builder, name: str, length: Dim, unit: int, width: int, within: Stretch | None = None
) -> Iterator[Tile]:
    """Opens the loop over whole tiles, then what covers the rest; each yield is inside one."""
    rest, end = length % width, _whole(length, width)
    if end == size(width) and not within:
        yield size(0), _places(width, unit)
    elif end != size(0):
        index = counter(name)
        test = infix(index.value, "<", end)
        if within:
            test = infix(
                test, "&&", infix(index.value, "<", infix(within.first, "+", within.length))
            )
        with code.loop(index, within.first if within else size(0), test, width):
            yield index.value, _places(width, unit)
    if rest != 0 and within:
        with code.branch(infix(infix(within.first, "+", within.length), ">=", length)):
            yield from _rest(code, name, length, unit, width)
    elif rest != 0:
        yield from _rest(code, name, length, unit, width)


def overlapping_rows(
    code: Builder, name: str, length: Dim, rows: int, least_rest: int, within: Stretch | None
) -> Iterator[Tile]:
    """Like `tiled_loop`, but a rest of several rows takes one more tile, which ends at the last.

    That tile is whole from `least_rest` rows on, and else just high enough for any shorter rest.
    """
    end, index = code.variable("end", _whole(length, rows)), counter(name)
    is_long = infix(infix(length, "%", rows), ">=", least_rest)
    with code.branch(infix(is_long, "&&", infix(length, ">=", rows))):
        code.add(Assign(end, size(length)))
    first, last = within.first if within else size(0), end.value
    if within:
        last = call("index_min", INDEX, last, infix(within.first, "+", within.length))
    with code.loop(index, first, infix(index.value, "<", last), rows):
        corner = call("index_min", INDEX, index.value, infix(length, "-", rows))
        yield code.variable("row", corner, is_mutable=False).value, _places(rows, 1)
    is_last = within and infix(infix(within.first, "+", within.length), ">=", length)
    with code.branch(is_last) if is_last else nullcontext():
        if (few := least_rest - 1) > 1:
            left = infix(length, "-", end.value)  # Without a whole tile, it may be longer.
            suits = infix(infix(left, ">=", 2), "&&", infix(left, "<=", few))
            with code.branch(infix(suits, "&&", infix(length, ">=", few))):
                code.add(Assign(end, size(length)))
                yield size(length - few), _places(few, 1)
        with code.loop(index, end.value, infix(index.value, "<", length), 1):
            yield index.value, [(0, None)]


def _whole(length: Dim, width: int) -> Expression:
    """The positions that whole tiles cover."""
    rest = length % width
    return (
        size(length - rest)
        if isinstance(rest, int)
        else infix(length, "-", infix(length, "%", width))
    )


def _rest(code: Builder, name: str, length: Dim, unit: int, width: int) -> Iterator[Tile]:
    if isinstance(rest := length % width, int):
        yield _whole(length, width), _places(rest, unit)
        return
    index, lanes = counter(name), counter("lanes")
    with code.loop(index, _whole(length, width), infix(index.value, "<", length), unit):
        if unit > 1:
            code.add(Define(lanes, least(infix(length, "-", index.value), unit)))
        yield index.value, [(0, lanes.value if unit > 1 else None)]


def _places(count: int, unit: int) -> Places:
    return [(at, size(count - at) if count - at < unit else None) for at in range(0, count, unit)]
