"""Views, and operators that join, repeat and pad."""

from collections.abc import Sequence
from typing import Any

from wavekiln.errors import UnsupportedError
from wavekiln.frontends.torch.conditions import Conditions
from wavekiln.frontends.torch.registry import Site, fixed, operator
from wavekiln.operators import shapes
from wavekiln.operators.convolution import windows
from wavekiln.operators.dims import (
    ENDLESS,
    is_endless,
    is_unclamped,
    normalize_axes,
    normalize_axis,
    outgrows,
)
from wavekiln.operators.indexing import gather, take
from wavekiln.operators.padding import pad_constant, pad_edge, pad_wrap
from wavekiln.operators.shapes import concatenate, expand_dims, merge_axes, moveaxis, pad_axis
from wavekiln.operators.sizes import iota
from wavekiln.operators.traced import Operand, Traced, lift
from wavekiln.symbolic import Dim, bounds, ceil_divide, dim_max, dim_min, product


def axis_of(dim: int, x: Traced) -> int:
    """PyTorch lets a scalar have the axes 0 and -1."""
    return normalize_axis(dim, max(x.ndim, 1))


@operator("view", "reshape", "_unsafe_view", "view_copy", "_reshape_copy", is_linear=True)
def reshape(x: Traced, shape: Sequence[Dim]) -> Traced:
    if not isinstance(shape, list):
        raise UnsupportedError("a view with another element type is not supported")
    return x.reshape(shape)


@operator("view_as", "reshape_as", is_linear=True)
def reshape_as(x: Traced, other: Traced) -> Traced:
    return x.reshape(other.shape)


@operator("flatten", is_linear=True)
def flatten(x: Traced, first: int, last: int) -> Traced:
    first, end = axis_of(first, x), axis_of(last, x) + 1
    return x.reshape((*x.shape[:first], product(x.shape[first:end]), *x.shape[end:]))


@operator("unflatten", is_linear=True)
def unflatten(x: Traced, dim: int, sizes: Sequence[Dim]) -> Traced:
    axis, known = axis_of(dim, x), product(size for size in sizes if size != -1)
    sizes = [x.shape[axis] // known if size == -1 else size for size in sizes]
    return x.reshape((*x.shape[:axis], *sizes, *x.shape[axis + 1 :]))


@operator("unsqueeze", is_linear=True)
def unsqueeze(x: Traced, dim: int) -> Traced:
    return expand_dims(x, dim)


@operator("squeeze", is_linear=True)
def squeeze(x: Traced, dims: int | Sequence[int] | None = None, *, site: Site) -> Traced:
    """Whether an open axis is 1 is a condition on lengths."""

    def is_one(axis: int) -> bool:
        length = x.shape[axis]
        margin = dim_min(length - 1, 1 - length)
        return site.conditions.decide(margin, site.examples[0].shape[axis] == 1)

    return shapes.squeeze(x, list(filter(is_one, normalize_axes(dims, x.ndim)))) if x.ndim else x


@operator("permute", is_linear=True)
def permute(x: Traced, order: Sequence[int]) -> Traced:
    return x.transpose(order) if order else x


@operator("transpose", is_linear=True)
def transpose(x: Traced, first: int, second: int) -> Traced:
    return x.swapaxes(first, second) if x.ndim else x


@operator("t", is_linear=True)
def transpose_matrix(x: Traced) -> Traced:
    return x.T


@operator("expand", "broadcast_to", is_linear=True)
def expand(x: Traced, shape: Sequence[Dim]) -> Traced:
    return x.broadcast_to([x.shape[n - len(shape)] if d == -1 else d for n, d in enumerate(shape)])


@operator("expand_as", is_linear=True)
def expand_as(x: Traced, other: Traced) -> Traced:
    return x.broadcast_to(other.shape)


@operator("slice", is_linear=True)
def sliced(
    x: Traced, dim: int, start: Dim | None, end: Dim | None, step: Dim, *, site: Site
) -> Traced:
    """The step must be fixed."""
    (stride,), length, conditions = fixed([step], "a slice's step"), x.shape[dim], site.conditions
    if start is not None and end is not None and is_unclamped(start, end, length, stride):
        return x.narrow(dim, start, ceil_divide(end - start, stride), stride)
    first = 0 if start is None else _clamped(start, site.examples[2], length, conditions)
    last = length if end is None else _clamped(end, site.examples[3], length, conditions)
    count = ceil_divide(_larger(last - first, 0, conditions), min(stride, ENDLESS))
    return x.narrow(dim, first, count, 1 if bounds(count)[1] <= 1 else stride)


def _clamped(index: Dim, example: int, length: Dim, conditions: Conditions) -> Dim:
    if is_endless(index):
        return length
    if conditions.decide(index, example >= 0):
        return index if outgrows(index, length) else -_larger(-index, -length, conditions)
    if isinstance(length, int):
        conditions.rely_on(-index - length)
    return 0 if is_endless(-index) else _larger(index + length, 0, conditions)


def _larger(first: Dim, second: Dim, conditions: Conditions) -> Dim:
    if conditions.knows(first - second):
        return first
    return second if conditions.knows(second - first) else dim_max(first, second)


def _position(index: Dim, example: int, length: Dim, conditions: Conditions) -> Dim:
    return index if conditions.decide(index, example >= 0) else index + length


@operator("select", is_linear=True)
def select(x: Traced, dim: int, index: Dim | Traced, *, site: Site) -> Traced:
    if isinstance(index, Traced):
        return take(x, index, dim)
    at = _position(index, site.examples[2], x.shape[dim], site.conditions)
    return shapes.squeeze(x.narrow(dim, at, 1), dim)


@operator("narrow.default", "narrow_copy", is_linear=True)
def narrow(x: Traced, dim: int, start: Dim, length: Dim, *, site: Site) -> Traced:
    return x.narrow(dim, _position(start, site.examples[2], x.shape[dim], site.conditions), length)


@operator("split_with_sizes", "unsafe_split_with_sizes", "split.sizes", is_linear=True)
def split_with_sizes(x: Traced, sizes: Sequence[Dim], dim: int) -> list[Traced]:
    return shapes.split(x, sizes, dim)


@operator("split.Tensor", "unsafe_split", is_linear=True)
def split(x: Traced, size: Dim, dim: int, *, site: Site) -> list[Traced]:
    """The number of parts must be the example's."""
    count, length = len(site.result), x.shape[dim]
    if isinstance(size, int) and bounds(length)[1] > 8 * count * size:
        raise UnsupportedError(f"the number of parts follows the open size {length}; use unfold")
    last = length - size * (count - 1)
    if length != 0:
        site.conditions.require(
            dim_min(last - 1, size - last),
            f"the input must split into {count} parts, as the example does",
        )
    return shapes.split(x, [*[size] * (count - 1), last], dim)


@operator("chunk", "unsafe_chunk", is_linear=True)
def chunk(x: Traced, count: int, dim: int, *, site: Site) -> list[Traced]:
    return split(x, ceil_divide(x.shape[dim], count), dim, site=site)


@operator("unbind", is_linear=True)
def unbind(x: Traced, dim: int) -> list[Traced]:
    """The axis must be fixed."""
    (count,) = fixed([x.shape[dim]], "an axis that Python loops over")
    return [shapes.squeeze(x.narrow(dim, at, 1), dim) for at in range(count)]


@operator("cat", is_linear=True)
def cat(parts: Sequence[Traced], dim: int, *, site: Site) -> Traced:
    # An empty vector joins tensors of any rank.
    kept = [part for part in parts if part.shape != (0,)] or parts[:1]
    return concatenate([part.astype(site.dtype) for part in kept], dim if kept[0].ndim > 1 else 0)


@operator("stack", is_linear=True)
def stack(parts: Sequence[Traced], dim: int, *, site: Site) -> Traced:
    return shapes.stack([part.astype(site.dtype) for part in parts], dim)


@operator("repeat", "tile", is_linear=True)
def repeat(x: Traced, counts: Sequence[Dim]) -> Traced:
    return shapes.tile(x, counts)


@operator("repeat_interleave.self_int", is_linear=True)
def repeat_each(x: Traced, count: Dim, dim: int | None, *, output_size: Any = None) -> Traced:
    x, axis = (x.reshape((-1,)), 0) if dim is None else (x, normalize_axis(dim, x.ndim))
    shape = (*x.shape[: axis + 1], count, *x.shape[axis + 1 :])
    return merge_axes(expand_dims(x, axis + 1).broadcast_to(shape), axis)


@operator("flip", is_linear=True)
def flip(x: Traced, dims: Sequence[int]) -> Traced:
    for dim in dims if x.ndim else ():
        x = shapes.flip(x, dim)
    return x


@operator("roll", is_linear=True)
def roll(x: Traced, shifts: Sequence[Dim], dims: Sequence[int], *, site: Site) -> Traced:
    if not dims:
        return roll(x.reshape((x.size,)), shifts, [0], site=site).reshape(x.shape)
    for shift, dim in zip(shifts, dims, strict=True):
        if (length := x.shape[dim]) != 0:
            knows = site.conditions.knows
            moved = next(
                (s for s in (shift, shift + length) if knows(s) and knows(length - s)), None
            )
            if moved is None:
                x = take(x, (iota(length) - shift) % length, dim)
            else:
                x = concatenate(shapes.split(x, [length - moved, moved], dim)[::-1], dim)
    return x


@operator("unfold", "unfold_copy", is_linear=True)
def unfold(x: Traced, dim: int, size: int, step: int, *, site: Site) -> Traced:
    if not x.ndim:
        return x.broadcast_to((size,))
    site.conditions.require(x.shape[dim] - size, f"the input is shorter than a window of {size}")
    return windows(x, normalize_axis(dim, x.ndim), size, step)


@operator("diagonal", is_linear=True)
def diagonal(x: Traced, offset: int, first: int, second: int) -> Traced:
    axes = [normalize_axis(axis, x.ndim) for axis in (first, second)]
    x = x.transpose([*axes, *(axis for axis in range(x.ndim) if axis not in axes)])
    row, column = max(-offset, 0), max(offset, 0)
    places = iota(dim_max(dim_min(x.shape[0] - row, x.shape[1] - column), 0))
    return moveaxis(gather(x, [places + row, places + column]), 0, -1)


@operator("triu", is_linear=True)
def triu(x: Traced, diagonal: Dim) -> Traced:
    return shapes.triu(x, diagonal)


@operator("tril", is_linear=True)
def tril(x: Traced, diagonal: Dim) -> Traced:
    return shapes.tril(x, diagonal)


@operator("as_strided", "as_strided_copy", is_linear=True)
def as_strided(
    x: Traced, sizes: Sequence[Dim], strides: Sequence[Dim], offset: Dim | None, *, site: Site
) -> Traced:
    """The operand must be contiguous, and the view must stay inside it."""
    example, flat = site.examples[0], x.reshape((x.size,))
    if not example.is_contiguous() or (offset is not None and example.storage_offset()):
        raise UnsupportedError("its operand must be contiguous")
    start = offset or 0
    # Frames that slide along the last axis are windows, which can stream.
    leading = [product(x.shape[axis + 1 :]) for axis in range(x.ndim - 1)]
    if (tuple(sizes[:-2]), list(strides[:-2]), start) == (x.shape[:-1], leading, 0) and sizes[1:]:
        (count, taps), (step, dilation) = sizes[-2:], strides[-2:]
        if isinstance(taps, int) and isinstance(step, int) and dilation == 1 and step > 0:
            return windows(x, x.ndim - 1, taps, step).narrow(-2, 0, count)
    places = lift(start, "i8")
    for axis, stride in enumerate(strides):
        places = places + shapes.positions(sizes, axis) * stride
    return take(flat, places, 0)


@operator("pad", is_linear=True)
def pad(
    x: Traced, amounts: Sequence[Dim], mode: str, value: "Operand | None" = None, *, site: Site
) -> Traced:
    for place, (before, after) in enumerate(zip(amounts[::2], amounts[1::2], strict=True)):
        axis = x.ndim - 1 - place
        if (before, after) == (0, 0):
            continue
        if mode == "constant":
            fill = lift(0 if value is None else value).astype(x.dtype)
            x = pad_constant(x, axis, before, after, fill)
        elif mode == "reflect":
            for amount in (before, after):
                problem = "the input must be longer than its padding by reflection"
                site.conditions.require(x.shape[axis] - 1 - amount, problem)
            x = pad_axis(x, axis, before, after, "reflect")
        elif mode == "replicate":
            is_filled = site.conditions.knows(x.shape[axis] - 1)
            x = (
                pad_axis(x, axis, before, after, "edge")
                if is_filled
                else pad_edge(x, axis, before, after)
            )
        else:
            x = pad_wrap(x, axis, before, after)
    return x


@operator("constant_pad_nd", is_linear=True)
def constant_pad(x: Traced, amounts: Sequence[Dim], value: Operand, *, site: Site) -> Traced:
    return pad(x, amounts, "constant", value, site=site)


@operator(*(f"reflection_pad{rank}d" for rank in (1, 2, 3)), is_linear=True)
def reflection_pad(x: Traced, amounts: Sequence[Dim], *, site: Site) -> Traced:
    return pad(x, amounts, "reflect", site=site)


@operator(*(f"replication_pad{rank}d" for rank in (1, 2, 3)), is_linear=True)
def replication_pad(x: Traced, amounts: Sequence[Dim], *, site: Site) -> Traced:
    return pad(x, amounts, "replicate", site=site)


@operator("diff", is_linear=True)
def diff(x: Traced, n: int, dim: int, before: Traced | None, after: Traced | None) -> Traced:
    x = concatenate([part for part in (before, x, after) if part is not None], dim) if n else x
    for _ in range(n):
        count = dim_max(x.shape[dim] - 1, 0)
        later, earlier = x.narrow(dim, 1, count), x.narrow(dim, 0, count)
        x = later != earlier if x.dtype.kind == "b" else later - earlier
    return x
