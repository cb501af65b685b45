"""The sizes, strides and padding along a convolution's spatial axes."""

import numbers
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from wavekiln.errors import InputError

PerAxis: TypeAlias = int | Sequence[int]
Sizes: TypeAlias = tuple[int, ...]
MOST_AXES = 3


@dataclass(frozen=True)
class Window:
    """A filter's size and how it moves."""

    taps: Sizes
    strides: Sizes
    dilations: Sizes

    @staticmethod
    def read(trs: PerAxis, strides: PerAxis, dilations: PerAxis, least_rank: int = 1) -> "Window":
        rank = max(rank_of(trs), least_rank)
        if rank > MOST_AXES:
            raise InputError(f"a convolution has 1 to {MOST_AXES} spatial axes, not {rank}")
        return Window(
            per_axis("trs", trs, rank),
            per_axis("strides", strides, rank),
            per_axis("dilations", dilations, rank),
        )

    @property
    def rank(self) -> int:
        return len(self.taps)

    @property
    def spans(self) -> Sizes:
        return tuple((s - 1) * d + 1 for s, d in zip(self.taps, self.dilations, strict=True))

    def padding(self, given: str | PerAxis) -> Sizes:
        if not isinstance(given, str):
            return per_axis("padding", given, self.rank, least=0)
        if given.upper() not in ("SAME", "VALID"):
            raise InputError(f"padding must be 'SAME', 'VALID' or numbers, not {given!r}")
        return tuple(span // 2 * (given.upper() == "SAME") for span in self.spans)

    def output_size(self, dhw: Sizes, padding: Sizes, transposed: bool) -> Sizes:
        axes = zip(dhw, padding, self.taps, self.spans, self.strides, strict=True)
        sizes = tuple(
            length * stride + taps - 2 * pad - taps % 2
            if transposed
            else (length + 2 * pad - span) // stride + 1
            for length, pad, taps, span, stride in axes
        )
        if min(sizes) < 1:
            raise InputError(
                f"an input of {dhw} with the padding {padding} leaves a filter that spans "
                f"{self.spans} no output"
            )
        return sizes

    def margins(self, read: Sizes, positions: Sizes, padding: Sizes) -> list[tuple[int, int]]:
        """How far windows at `positions` reach past each end of an input of the size `read`."""
        axes = zip(read, positions, padding, self.spans, self.strides, strict=True)
        return [
            (pad, (count - 1) * stride + span - pad - length)
            for length, count, pad, span, stride in axes
        ]


def rank_of(given: PerAxis) -> int:
    return len(given) if hasattr(given, "__len__") else 1


def per_axis(name: str, given: PerAxis, rank: int, least: int = 1) -> Sizes:
    """One number serves every axis, and a short list describes the last axes."""
    values = list(given) if isinstance(given, Iterable) else [given] * rank
    are_integers = all(isinstance(x, numbers.Integral) and int(x) >= least for x in values)
    if not are_integers or not 0 < len(values) <= rank:
        raise InputError(f"{name} must be up to {rank} integers from {least} up, not {given!r}")
    return (least,) * (rank - len(values)) + tuple(map(int, values))
