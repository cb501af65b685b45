"""What convolutions and dense layers share: their sums in float, in integers, or in a mixture."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import numpy as np

from wavekiln.errors import ModelError, UnsupportedError
from wavekiln.frontends.tflite.codes import check_symmetric, check_types, nearest
from wavekiln.frontends.tflite.tensors import Grid, Tensor
from wavekiln.ir import Array, Parameter
from wavekiln.operators.arithmetic import clip, maximum, minimum, where
from wavekiln.operators.products import linear
from wavekiln.operators.quantization import centered
from wavekiln.operators.reductions import reduce
from wavekiln.operators.traced import Traced, constant, parameter

# Of a 16-bit code and a byte, so many products fit 32 bits.
MOST_NARROW_TERMS = 511

Product = Callable[[Traced, Traced, Traced | None], Traced]


@dataclass(frozen=True)
class WeightedSum:
    """`product` takes data, weights and any bias, and gives sums that have their channels last."""

    weights: Tensor
    bias: Tensor | None
    product: Product = linear
    channel_axis: int = 0  # of the weights

    def __post_init__(self) -> None:
        name, leaf = self.weights.declaration.name, self.weights.data.value.primitive
        if not isinstance(self.weights.data.size, int):
            raise UnsupportedError(f"its weights {name!r} need a fixed shape")
        if isinstance(leaf, Parameter) and np.isnan(leaf.array.min()):
            raise ModelError(f"its weights {name!r} hold NaN")
        if self.bias and self.bias.data.size != self.weights.shape[self.channel_axis]:
            raise ModelError(f"a bias of the shape {self.bias.shape} does not fit its channels")

    @property
    def terms(self) -> int:
        shape = cast(tuple[int, ...], self.weights.shape)
        return math.prod(shape) // shape[self.channel_axis]

    def real(self, x: Traced, is_asymmetric: bool = False) -> Traced:
        """For 8-bit weights, each item of the batch is quantised over its own range."""
        if x.dtype != np.float32 or self.weights.dtype not in (np.float32, np.int8):
            raise UnsupportedError(f"it mixes {x.dtype} with weights of {self.weights.dtype}")
        if self.weights.is_real:
            total = self.product(x, self.weights.data, None)
        else:
            steps, scale = _asymmetric(x) if is_asymmetric else _symmetric(x)
            scales = parameter(self.weights.channel_scales(self.channel_axis).reshape(-1))
            sums = self.product(steps, self.weights.data.astype(np.int32), None)
            total = sums.astype(np.float32) * (scale * scales)
        if self.bias and self.bias.dtype != np.float32:
            raise UnsupportedError(f"it mixes float32 with a bias of {self.bias.dtype}")
        return total + self.bias.data.reshape(-1) if self.bias else total

    def sums(self, x: Tensor) -> Traced:
        """Of codes, in steps of the data's scale times the weights'."""
        if self.weights.dtype != (np.uint8 if x.dtype == np.uint8 else np.int8) or not x.is_coded:
            raise UnsupportedError(f"it mixes {x.dtype} with weights of {self.weights.dtype}")
        if self.bias and self.bias.dtype not in (np.int32, np.int64):
            raise UnsupportedError(f"it mixes {x.dtype} with a bias of {self.bias.dtype}")
        check_symmetric(x)
        is_wide = x.dtype == np.int16
        dtype = np.int64 if is_wide and self.terms > MOST_NARROW_TERMS else np.int32
        bias = self.bias.data.reshape(-1) if self.bias else None
        return self.product(x.centered(dtype), self.weights.centered(dtype), bias)

    def factors(self, x: Grid, result: Grid) -> Array:
        """From the steps of the sums to those of the result."""
        check_types(x, result)
        check_symmetric(result)
        scales = self.weights.channel_scales(self.channel_axis).astype(np.float64)
        return np.asarray(x.scale * scales / result.scale)


def _symmetric(x: Traced) -> tuple[Traced, Traced]:
    peak = reduce("max", abs(x), range(1, x.ndim), keepdims=True)
    steps = nearest(x * (127 / where(peak == 0, 1, peak)))
    return clip(steps, -127, 127).astype(np.int8).astype(np.int32), peak / 127


def _asymmetric(x: Traced) -> tuple[Traced, Traced]:
    low = minimum(reduce("min", x, range(1, x.ndim), keepdims=True), 0)
    high = maximum(reduce("max", x, range(1, x.ndim), keepdims=True), 0)
    scale = where(high == low, constant(1, np.float32), (high - low) / 255)
    zero = clip(nearest(-128 - low / scale), -128, 127).astype(np.int8)
    codes = clip(nearest(zero.astype(np.float32) + x * (1 / scale)), -128, 127).astype(np.int8)
    return centered(codes, zero, np.int32), scale
