"""Modules that torch.ao has quantised.

A quantised tensor is traced as the numbers that it stands for, and each such result is rounded
onto its grid. The scheduler knows that form, and multiplies the bytes.
"""

from typing import Any

import numpy as np
import torch

from wavekiln.errors import UnsupportedError
from wavekiln.frontends.torch.operators.convolution import convolution
from wavekiln.frontends.torch.registry import OPERATORS, Site, operator
from wavekiln.ir import DType
from wavekiln.operators.activations import relu
from wavekiln.operators.arithmetic import clip, maximum, minimum, rint, where
from wavekiln.operators.products import linear
from wavekiln.operators.quantization import centered, saturate
from wavekiln.operators.reductions import reduce
from wavekiln.operators.traced import Traced, constant, lift, parameter

CODES: dict[torch.dtype, DType] = {
    torch.quint8: np.dtype("u1"),
    torch.qint8: np.dtype("i1"),
    torch.qint32: np.dtype("i4"),
}


def _grid(example: torch.Tensor) -> tuple[Traced, Traced | None]:
    """The scale, and the zero point unless that is 0."""
    if example.qscheme() in (torch.per_tensor_affine, torch.per_tensor_symmetric):
        scale, zero = np.array(example.q_scale()), np.array(example.q_zero_point())
    else:
        shape = [-1 if axis == example.q_per_channel_axis() else 1 for axis in range(example.ndim)]
        scale = example.q_per_channel_scales().numpy().reshape(shape)
        zero = example.q_per_channel_zero_points().numpy().reshape(shape)
    zero_point = constant(zero, CODES[example.dtype]) if zero.any() else None
    return parameter(scale.astype(np.float32)), zero_point


def dequantized(example: torch.Tensor, codes: Traced) -> Traced:
    scale, zero = _grid(example)
    return centered(codes, zero) * scale


def _codes(x: Traced, example: torch.Tensor) -> Traced:
    scale, zero = _grid(example)
    return saturate(x / scale, CODES[example.dtype], zero)


def on_grid(x: Traced, example: torch.Tensor) -> Traced:
    return dequantized(example, _codes(x, example))


@operator("quantize_per_tensor", "quantize_per_channel", "dequantize")
def convert(x: Traced, *grid: Any) -> Traced:
    """The scale and the zero point must be fixed."""
    if any(isinstance(v, Traced) and not v.value.node.is_static for v in grid):
        raise UnsupportedError("the scale and the zero point must be fixed")
    return x


@operator("int_repr")
def int_repr(x: Traced, *, site: Site) -> Traced:
    return _codes(x, site.examples[0])


@operator("q_scale", "q_zero_point")
def grid_number(x: Traced, *, site: Site) -> Any:
    return site.result


@operator("fake_quantize_per_tensor_affine")
def fake_quantize(x: Traced, step: Any, offset: Any, low: int, high: int) -> Traced:
    scale, zero = lift(step, np.float32), lift(offset, np.float32)
    return (clip(rint(x * (1 / scale)) + zero, low, high) - zero) * scale


@operator("fake_quantize_per_channel_affine")
def fake_quantize_channels(
    x: Traced, scale: Traced, zero: Traced, axis: int, *limits: int
) -> Traced:
    shape = (-1, *[1] * (x.ndim - 1 - axis % x.ndim))
    return fake_quantize(x, scale.reshape(shape), zero.reshape(shape), *limits)


def _weights(pair: Any, site: Site) -> tuple[Traced, Traced | None]:
    weight, bias = pair
    return site.lift(weight), None if bias is None else site.lift(bias)


def _dense(x: Traced, packed: Any, *grid: Any, site: Site) -> Traced:
    return linear(x, *_weights(torch.ops.quantized.linear_unpack(packed), site))


def _convolved(x: Traced, packed: Any, *grid: Any, site: Site) -> Traced:
    weight, bias = _weights(packed.unpack(), site)
    geometry = [packed.stride(), packed.padding(), packed.dilation(), packed.output_padding()]
    if x.ndim == 3:  # It is stored with a first spatial axis of 1.
        weight, geometry = weight[:, :, 0], [values[1:] for values in geometry]
    strides, padding, dilations, extra = geometry
    options = (strides, padding, dilations, packed.transpose(), extra, packed.groups())
    return convolution(x, weight, bias, *options, site=site)


def _dynamic(x: Traced, packed: Any, is_narrow: bool = False, *, site: Site) -> Traced:
    """The input gets the grid that spans its own range and zero."""
    steps = 127 if is_narrow else 255
    low, high = minimum(reduce("min", x), 0), maximum(reduce("max", x), 0)
    scale = where(high == low, 0.1, (high - low) / steps)
    zero = clip(rint(-low / scale), 0, steps).astype(np.uint8)
    return _dense(
        centered(saturate(x / scale, np.dtype("u1"), zero), zero) * scale, packed, site=site
    )


def _half(x: Traced, packed: Any, *, site: Site) -> Traced:
    return linear(x, *_weights(torch.ops.quantized.linear_unpack_fp16(packed), site))


def _like(name: str, count: int) -> Any:
    """The float operator on the first `count` arguments. The others give the result's grid."""

    def function(*arguments: Any, site: Site) -> Any:
        found = OPERATORS[name]
        return found.function(
            *arguments[:count], **({"site": site} if "site" in found.keywords else {})
        )

    return function


def _rectified(function: Any) -> Any:
    return lambda *arguments, site: relu(function(*arguments, site=site))


_LAYERS = {
    "linear": _dense,
    **{f"conv{kind}{rank}d": _convolved for kind in ("", "_transpose") for rank in (1, 2, 3)},
    **{name: _like(name, 2) for name in ("add", "mul", "cat", "matmul")},
    **{f"{name}_scalar": _like(name, 2) for name in ("add", "mul")},
}
for _name, _function in _LAYERS.items():
    operator(f"quantized::{_name}")(_function)
    operator(f"quantized::{_name}_relu")(_rectified(_function))
for _name in ("hardswish", "sigmoid"):
    operator(f"quantized::{_name}")(_like(_name, 1))
operator("quantized::linear_dynamic")(_dynamic)
operator("quantized::linear_relu_dynamic")(_rectified(_dynamic))
operator("quantized::linear_dynamic_fp16")(_half)
operator("quantized::softmax")(_like("softmax", 2))


@operator("quantized::leaky_relu")
def leaky_relu(x: Traced, slope: float, *rest: Any) -> Traced:
    return where(x < 0, x * slope, x)


def _register_norm(name: str, place_of_epsilon: int) -> None:
    def norm(*arguments: Any) -> Any:
        return OPERATORS[name].function(*arguments[: place_of_epsilon + 1], False)

    operator(f"quantized::{name}")(norm)


_register_norm("layer_norm", 4)
_register_norm("group_norm", 4)


@operator("quantized::batch_norm1d", "quantized::batch_norm2d", "quantized::batch_norm3d")
def batch_norm(x: Traced, *arguments: Any) -> Any:
    return OPERATORS["batch_norm"].function(x, *arguments[:4], False, 0, arguments[4], False)
