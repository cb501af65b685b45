"""What the architectures share. Signals are [1, channels, time], and all end at the same frame."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from wavekiln.errors import ModelError
from wavekiln.frontends.documents import limits
from wavekiln.frontends.documents.fields import Field
from wavekiln.frontends.nam.weights import Weights
from wavekiln.ir import Array
from wavekiln.operators.convolution import conv
from wavekiln.operators.shapes import pad_axis
from wavekiln.operators.traced import Traced, parameter
from wavekiln.symbolic import Dim

CHANNELS, FRAMES = 1, 2


@dataclass(frozen=True)
class Ports:
    """How a model meets its signals."""

    inputs: int
    outputs: int
    lookback: int  # frames by which the output is shorter than the input
    prewarm: int  # frames of silence that the player feeds first


class Model(Protocol):
    @property
    def ports(self) -> Ports: ...

    def __call__(self, x: Traced) -> Traced: ...


@dataclass(frozen=True)
class Conv:
    """With the oldest tap first. Its result is shorter by `lookback`, unless it `is_padded`."""

    weight: Array
    bias: Array | None
    dilation: int = 1
    groups: int = 1
    is_padded: bool = False

    @property
    def inputs(self) -> int:
        return int(self.weight.shape[1]) * self.groups

    @property
    def outputs(self) -> int:
        return len(self.weight)

    @property
    def lookback(self) -> int:
        return (int(self.weight.shape[2]) - 1) * self.dilation

    def leading(self, inputs: int, outputs: int) -> Conv:
        bias = None if self.bias is None else self.bias[:outputs]
        return replace(self, weight=self.weight[:outputs, :inputs], bias=bias)

    def __call__(self, x: Traced) -> Traced:
        weight = parameter(np.ascontiguousarray(self.weight))
        bias = None if self.bias is None else parameter(self.bias)
        pads = [(self.lookback if self.is_padded else 0, 0)]
        return conv(x, weight, bias, dilations=[self.dilation], pads=pads, groups=self.groups)


def read_conv(
    weights: Weights,
    inputs: int,
    outputs: int,
    *,
    taps: int = 1,
    dilation: int = 1,
    groups: Field | None = None,
    bias: bool = True,
) -> Conv:
    count = 1
    if groups is not None:
        count = groups.otherwise(1).width()
        if inputs % count or outputs % count:
            raise ModelError(
                f"{groups.path} is {count}, which does not divide "
                f"both {inputs} inputs and {outputs} outputs"
            )
    weight = weights.take(outputs, inputs // count, taps)
    return Conv(
        weight, weights.take(outputs) if bias else None, dilation, count, weights.are_padded
    )


def total_lookback(config: Field, convs: Sequence[Conv]) -> int:
    """Of convolutions in series, provided that their histories are within the limits."""
    subject = f"the dilations and kernel sizes of {config.path} need"
    lookback = sum(each.lookback for each in convs)
    limits.check_history(subject, lookback, sum(each.lookback * each.inputs for each in convs))
    return lookback


def last_frames(x: Traced, count: Dim) -> Traced:
    return x.narrow(FRAMES, x.shape[FRAMES] - count, count)


def aligned(x: Traced, shorter: Traced) -> Traced:
    return last_frames(x, shorter.shape[FRAMES])


def with_channels(x: Traced, count: Dim) -> Traced:
    """The first channels, followed by silent ones if there are too few."""
    return pad_axis(x, CHANNELS, 0, count - x.shape[CHANNELS])
