"""The loops that cover one axis with tiles."""

from collections.abc import Iterator
from typing import TypeAlias

from wavekiln.codegen import syntax
from wavekiln.symbolic import Dim

# The offset of each unit of a tile, and how many of its lanes are in use unless all are.
Places: TypeAlias = list[tuple[int, str | None]]
Tile: TypeAlias = tuple[int | str, Places]  # its corner: a number, or C


def tiled_loop(
    code: syntax.Code,
    index: str,
    length: Dim,
    unit: int,
    width: int,
    strip: int = 0,
    first: str = "strip",
) -> Iterator[Tile]:
    """Opens the loop over whole tiles, then what covers the rest; each yield is inside one.

    With `strip`, they cover that many positions from the variable `first`.
    """
    rest, count = length % width, syntax.dim(length, str)
    whole = length - rest if isinstance(rest, int) else f"{count} - {count} % {width}"
    end = whole if isinstance(whole, str) else syntax.dim(whole, str)
    if whole == width and not strip:
        yield 0, _places(width, unit)
    elif whole != 0:
        start, inside = (first, f" && {index} < {first} + {strip}") if strip else ("0", "")
        head = f"for (ptrdiff_t {index} = {start}; {index} < {end}{inside}; {index} += {width})"
        with code.block(head):
            yield index, _places(width, unit)
    if rest != 0 and strip:
        with code.block(f"if ({first} + {strip} >= {count})"):
            yield from _rest(code, index, length, unit, width)
    elif rest != 0:
        yield from _rest(code, index, length, unit, width)


def _rest(code: syntax.Code, index: str, length: Dim, unit: int, width: int) -> Iterator[Tile]:
    if isinstance(rest := length % width, int):
        whole = length - rest
        yield whole if isinstance(whole, int) else syntax.dim(whole, str), _places(rest, unit)
        return
    count = syntax.dim(length, str)
    start = f"{count} - {count} % {width}"
    with code.block(f"for (ptrdiff_t {index} = {start}; {index} < {count}; {index} += {unit})"):
        if unit > 1:
            code.add(f"const ptrdiff_t lanes = (ptrdiff_t)i64_min({count} - {index}, {unit});")
        yield index, [(0, "lanes" if unit > 1 else None)]


def _places(size: int, unit: int) -> Places:
    return [(at, str(size - at) if size - at < unit else None) for at in range(0, size, unit)]
