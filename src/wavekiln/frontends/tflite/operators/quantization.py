"""Conversions between types and grids."""

import numpy as np

from wavekiln.errors import ModelError, UnsupportedError
from wavekiln.frontends.tflite.codes import coded, nearest, recoded
from wavekiln.frontends.tflite.registry import operator
from wavekiln.frontends.tflite.tensors import CODES, Grid, Tensor
from wavekiln.operators.quantization import centered
from wavekiln.operators.traced import Traced, constant, parameter


@operator("QUANTIZE", (*CODES, "int32"))
def quantize(x: Tensor, *, result: Grid) -> Traced:
    """The result has one scale."""
    if x.dtype == np.float32 and result.is_coded:
        return coded(nearest(x.data / result.scale), result)
    if not x.is_coded and x.dtype != np.int32:
        raise UnsupportedError(f"it cannot turn {x.dtype} into {result.dtype}")
    return recoded(x.centered(), x.scale / result.scale, result)


@operator("DEQUANTIZE", (*CODES, "int4", "float16"), typed_input=0)
def dequantize(x: Tensor) -> Traced:
    if x.is_real:
        return x.data.astype(np.float32)
    if x.scales.size == 1:
        return x.centered(np.float32) * x.scale
    axis, zeros = x.declaration.channel_axis, x.declaration.zero_points
    shape = (-1, *[1] * (x.data.ndim - 1 - axis))
    if zeros.size not in (1, x.scales.size):
        raise ModelError(f"the zero points of {x.declaration.name!r} do not fit its channels")
    steps = centered(x.data, constant(zeros.reshape(shape)) if zeros.any() else None)
    return steps * parameter(x.channel_scales(axis).reshape(shape))


@operator("CAST")
def cast(x: Tensor, *, in_data_type: int = 0, out_data_type: int = 0, result: Grid) -> Traced:
    return x.data.astype(result.dtype)
