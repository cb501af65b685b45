"""Operators that rearrange, join and pad. Codes move as they are."""

import numpy as np

from wavekiln.errors import ModelError, UnsupportedError
from wavekiln.frontends.tflite.codes import check_types
from wavekiln.frontends.tflite.registry import Site, operator
from wavekiln.frontends.tflite.tensors import Grid, Tensor
from wavekiln.operators import padding, shapes
from wavekiln.operators.arithmetic import maximum
from wavekiln.operators.dims import normalize_axis, require
from wavekiln.operators.sizes import from_dims, iota, to_dim, to_dims
from wavekiln.operators.traced import Traced, constant
from wavekiln.symbolic import Dim, ceil_divide, dim_max, product


@operator("RESHAPE")
def reshape(x: Tensor, shape: Tensor | None = None, *, new_shape: tuple[int, ...] = ()) -> Traced:
    if shape and shape.data.ndim == 1 and shape.dtype == np.int32:
        return x.data.reshape(to_dims(shape.data))
    # Old files write a scalar's shape as [0].
    return x.data.reshape(() if new_shape == (0,) else new_shape)


@operator("SQUEEZE")
def squeeze(x: Tensor, *, squeeze_dims: tuple[int, ...] = ()) -> Traced:
    if not squeeze_dims and not isinstance(x.data.size, int):
        raise UnsupportedError("without a list of axes, it needs a fixed shape")
    ones = [axis for axis, dim in enumerate(x.shape) if dim == 1]
    return shapes.squeeze(x.data, {normalize_axis(a, x.data.ndim) for a in squeeze_dims or ones})


@operator("EXPAND_DIMS")
def expand_dims(x: Tensor, axis: Tensor) -> Traced:
    return shapes.expand_dims(x.data, axis.ints()[0])


@operator("TRANSPOSE")
def transpose(x: Tensor, order: Tensor) -> Traced:
    return x.data.transpose(order.ints())


@operator("REVERSE_V2")
def reverse(x: Tensor, axes: Tensor) -> Traced:
    y = x.data
    for axis in axes.ints():
        y = shapes.flip(y, axis)
    return y


@operator("CONCATENATION")
def concatenation(*parts: Tensor, axis: int = 0, result: Grid) -> Traced:
    """Quantised parts have the scale and zero point of the result."""
    check_types(*parts, result)
    is_scaled = result.dtype in (np.int8, np.uint8) and result.declaration.scales.size
    if is_scaled and any((x.scale, x.zero) != (result.scale, result.zero) for x in parts):
        raise UnsupportedError("its parts must have the scale and zero point of the result")
    return shapes.concatenate([x.data for x in parts], axis)


@operator("PACK")
def pack(*parts: Tensor, values_count: int = 0, axis: int = 0) -> Traced:
    check_types(*parts)
    return shapes.stack([x.data for x in parts], axis)


@operator("UNPACK")
def unpack(x: Tensor, *, num: int = 0, axis: int = 0, site: Site) -> list[Traced]:
    return [shapes.squeeze(y, axis) for y in shapes.split(x.data, [1] * len(site.results), axis)]


@operator("SPLIT")
def split(axis: Tensor, x: Tensor, *, num_splits: int = 0, site: Site) -> list[Traced]:
    return shapes.split(x.data, len(site.results), axis.ints()[0])


@operator("SPLIT_V")
def split_v(x: Tensor, sizes: Tensor, axis: Tensor, *, num_splits: int = 0) -> list[Traced]:
    (along,), lengths = axis.ints(), to_dims(sizes.data)
    rest = x.shape[along] - sum(length for length in lengths if length != -1)
    return shapes.split(x.data, [rest if length == -1 else length for length in lengths], along)


def _pairs(amounts: Tensor, axes: int) -> list[tuple[Dim, Dim]]:
    if amounts.shape != (axes, 2):
        raise ModelError(f"amounts of the shape {amounts.shape} do not suit {axes} axes")
    dims = to_dims(amounts.data.reshape(-1))
    for dim in dims:
        require(dim, "an amount of padding or cropping is negative")
    return list(zip(dims[::2], dims[1::2], strict=True))


def _zero(result: Grid) -> Traced:
    return constant(result.zero if result.is_coded else 0, result.dtype)


@operator("PAD")
@operator("PADV2")
def pad(x: Tensor, amounts: Tensor, fill: Tensor | None = None, *, result: Grid) -> Traced:
    y, value = x.data, fill.data.reshape(()) if fill else _zero(result)
    check_types(x, fill or result)
    for axis, (before, after) in enumerate(_pairs(amounts, y.ndim)):
        y = padding.pad_constant(y, axis, before, after, value)
    return y


@operator("MIRROR_PAD")
def mirror_pad(x: Tensor, amounts: Tensor, *, mode: int = 0) -> Traced:
    y, extend = x.data, {0: padding.pad_reflect, 1: padding.pad_symmetric}[mode]
    for axis, (before, after) in enumerate(_pairs(amounts, y.ndim)):
        y = y if before == after == 0 else extend(y, axis, before, after)
    return y


@operator("TILE")
def tile(x: Tensor, counts: Tensor) -> Traced:
    return shapes.tile(x.data, to_dims(counts.data))


@operator("BROADCAST_TO")
def broadcast_to(x: Tensor, shape: Tensor) -> Traced:
    return x.data.broadcast_to(to_dims(shape.data))


@operator("BROADCAST_ARGS")
def broadcast_args(a: Tensor, b: Tensor) -> Traced:
    rank = dim_max(a.data.size, b.data.size)
    return maximum(*(shapes.pad_axis(x.data, 0, rank - x.data.size, 0, value=1) for x in (a, b)))


@operator("SHAPE")
def shape_of(x: Tensor, *, out_type: int = 0, result: Grid) -> Traced:
    return from_dims(x.shape).astype(result.dtype)


@operator("RANK")
def rank_of(x: Tensor) -> Traced:
    return constant(x.data.ndim, np.int32)


@operator("FILL")
def fill(shape: Tensor, value: Tensor) -> Traced:
    return value.data.reshape(()).broadcast_to(to_dims(shape.data))


@operator("ZEROS_LIKE", ["float32", "int32", "int64"])
def zeros_like(x: Tensor) -> Traced:
    return shapes.full(x.shape, 0, x.dtype)


@operator("RANGE", ["int32", "int64"])
def arange(start: Tensor, limit: Tensor, delta: Tensor) -> Traced:
    first, last, (step,) = to_dim(start.data), to_dim(limit.data), delta.ints()
    count = ceil_divide(last - first if step > 0 else first - last, abs(step))
    return (iota(count) * step + first).astype(start.dtype)


@operator("SPACE_TO_DEPTH")
def space_to_depth(x: Tensor, *, block_size: int) -> Traced:
    (batch, height, width, depth), n = x.shape, block_size
    blocks = x.data.reshape(batch, height // n, n, width // n, n, depth)
    return blocks.transpose(0, 1, 3, 2, 4, 5).reshape(batch, height // n, width // n, n * n * depth)


@operator("DEPTH_TO_SPACE")
def depth_to_space(x: Tensor, *, block_size: int) -> Traced:
    (batch, height, width, depth), n = x.shape, block_size
    blocks = x.data.reshape(batch, height, width, n, n, depth // (n * n))
    return blocks.transpose(0, 1, 3, 2, 4, 5).reshape(batch, height * n, width * n, -1)


@operator("SPACE_TO_BATCH_ND")
def space_to_batch(x: Tensor, block: Tensor, amounts: Tensor, *, result: Grid) -> Traced:
    y, sizes = x.data, block.ints()
    for axis, (before, after) in enumerate(_pairs(amounts, len(sizes)), 1):
        y = padding.pad_constant(y, axis, before, after, _zero(result))
    for axis, size in reversed(list(enumerate(sizes, 1))):
        y = y.reshape(*y.shape[:axis], y.shape[axis] // size, size, *y.shape[axis + 1 :])
        y = shapes.merge_axes(shapes.moveaxis(y, axis + 1, 0), 0)
    return y


@operator("BATCH_TO_SPACE_ND")
def batch_to_space(x: Tensor, block: Tensor, crops: Tensor) -> Traced:
    y, sizes = x.data, block.ints()
    require(-(x.shape[0] % product(sizes)), "the blocks do not divide the batch")
    for axis, (size, ends) in enumerate(zip(sizes, _pairs(crops, len(sizes)), strict=True), 1):
        y = y.reshape(size, y.shape[0] // size, *y.shape[1:])
        y = shapes.merge_axes(shapes.moveaxis(y, 0, axis + 1), axis)
        y = y.narrow(axis, ends[0], y.shape[axis] - sum(ends))
    return y
