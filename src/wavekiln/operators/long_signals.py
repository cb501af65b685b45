"""A stream's signal counts as long, which settles tests such as `time > 4` at compile time.

A signal that ends too early for such a test must then fail, and not get a long signal's result.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import cast

import numpy as np

from wavekiln.ir import Depends, Node, Value, origin
from wavekiln.ir.graph import ancestors
from wavekiln.ir.interface import TIME
from wavekiln.primitives import Elementwise, Require
from wavekiln.primitives.elements import Elements, broadcast_place
from wavekiln.symbolic import Dim, Expression, is_at_least, substitute, symbols_in

TOO_SHORT = "the signal is too short for this model"
MOST_ELEMENTS = 64
# By how much the second operand must exceed the first, or the first the second, for one outcome.
GAPS = {"le": (0, 1), "lt": (1, 0), "eq": (1, 1), "min": (0, 0), "max": (0, 0)}


def for_any_signal(margin: Dim) -> Dim:
    return substitute(margin, {TIME: replace(TIME, low=1).dim})


def holds_up_to(margin: Dim, max_frames: int | None) -> bool:
    """Whether `margin` is at least zero for every signal within this limit."""
    if max_frames is None:
        return False
    return is_at_least(substitute(margin, {TIME: replace(TIME, low=1, high=max_frames).dim}), 0)


def rely_on_length(margin: Dim) -> None:
    """If only a long signal makes `margin` at least zero, a shorter one fails at its end."""
    if is_at_least(margin, 0) and not is_at_least(for_any_signal(margin), 0):
        Require(margin, TOO_SHORT).apply()


def rely_on_comparisons(values: Iterable[Value]) -> None:
    """For each comparison of lengths on which these values depend."""
    elements = Elements()
    for node in ancestors((x.node for x in values), lambda x: bool(x.depends & Depends.SIZES)):
        if _compares_sizes(node):
            with origin(node.origin):
                _rely_on_outcomes(node, elements)


def _compares_sizes(node: Node) -> bool:
    if not isinstance(node.primitive, Elementwise) or node.primitive.function not in GAPS:
        return False
    size = node.outputs[0].type.size
    return node.depends == Depends.SIZES and isinstance(size, int) and size <= MOST_ELEMENTS


def _rely_on_outcomes(node: Node, elements: Elements) -> None:
    rise, fall = GAPS[cast(Elementwise, node.primitive).function]
    for place in np.ndindex(cast(tuple[int, ...], node.outputs[0].shape)):
        first, second = (elements.at(x, broadcast_place(place, x.shape)) for x in node.inputs)
        if not isinstance(first, int | Expression) or not isinstance(second, int | Expression):
            continue
        if set(symbols_in(second - first)) == {TIME}:
            rely_on_length(second - first - rise)
            rely_on_length(first - second - fall)
