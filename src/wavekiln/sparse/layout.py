"""Which channels each block joins."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias, TypeVar

import numpy as np

from wavekiln.errors import InputError
from wavekiln.ir import Array

Bck: TypeAlias = Iterable[tuple[Iterable[int], Iterable[int]]]
Side = TypeVar("Side")


@dataclass(frozen=True, eq=False)
class Layout:
    """Block b has weights [len(rows[b]), len(columns[b]), taps]; the lists hold channel numbers."""

    rows: Sequence[Array]
    columns: Sequence[Array]
    row_count: int
    column_count: int

    @cached_property
    def sizes(self) -> Array:
        """Each block's counts of rows and columns, as [blocks, 2]."""
        return np.array([list(map(len, self.rows)), list(map(len, self.columns))], np.int64).T

    @cached_property
    def starts(self) -> Array:
        """How many pairs of channels come before each block, and after the last."""
        return np.concatenate([[0], self.sizes.prod(1).cumsum()])

    @cached_property
    def is_uniform(self) -> bool:
        return bool((self.sizes == self.sizes[0]).all())

    @property
    def cell(self) -> tuple[int, int]:
        """The unit in which weights are addressed: a block if all are alike, else one pair."""
        height, width = self.sizes[0].tolist() if self.is_uniform else (1, 1)
        return height, width

    @property
    def cell_count(self) -> int:
        return len(self.rows) if self.is_uniform else int(self.starts[-1])


def read_bck(bck: Bck, transposed: bool) -> Layout:
    if not isinstance(bck, Iterable):
        raise InputError(f"a layout is a list of (inputs, outputs), not {bck!r}")
    inputs, outputs = [], []
    for number, block in enumerate(bck):
        try:
            own_inputs, own_outputs = map(list, block)
        except (TypeError, ValueError):
            raise InputError(f"block {number} must be two lists: (inputs, outputs)") from None
        inputs.append(_channels(number, "input", own_inputs))
        outputs.append(_channels(number, "output", own_outputs))
    if not inputs:
        raise InputError("the layout has no block")
    counts = _count("output", outputs), _count("input", inputs)
    return Layout(*swapped_if(transposed, outputs, inputs), *swapped_if(transposed, *counts))


def swapped_if(condition: bool, first: Side, second: Side) -> tuple[Side, Side]:
    return (second, first) if condition else (first, second)


def _channels(number: int, side: str, given: list[Any]) -> Array:
    if not given:
        raise InputError(f"block {number} has no {side} channel")
    try:
        channels = np.asarray(given)
    except ValueError:  # nested lists of several lengths
        channels = np.asarray(None)
    if channels.ndim != 1 or channels.dtype.kind not in "iu":
        raise InputError(f"the {side} channels of block {number} must be integers")
    ordered = np.sort(channels.astype(np.int64))
    if ordered[0] < 0:
        raise InputError(f"block {number} has the negative {side} channel {ordered[0]}")
    if (repeats := ordered[1:][ordered[1:] == ordered[:-1]]).size:
        raise InputError(f"block {number} lists {side} channel {repeats[0]} twice")
    return channels.astype(np.int64)


def _count(side: str, lists: Sequence[Array]) -> int:
    used = np.unique(np.concatenate(lists))
    if used[-1] >= len(used):
        gap = int(np.argmax(used != np.arange(len(used))))
        number = next(n for n, channels in enumerate(lists) if used[gap] in channels)
        raise InputError(
            f"block {number} has {side} channel {used[gap]}, but no block has {side} channel {gap}"
        )
    return len(used)
