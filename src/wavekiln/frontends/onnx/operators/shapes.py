"""Operators that rearrange, cut, join and pad."""

from collections.abc import Sequence

import numpy as np

from wavekiln.errors import ModelError
from wavekiln.frontends.onnx.registry import Site, constant_ints, operator
from wavekiln.operators import padding, shapes
from wavekiln.operators.arithmetic import minimum, where
from wavekiln.operators.dims import normalize_axes, normalize_axis, require, slice_range
from wavekiln.operators.indexing import gather, take
from wavekiln.operators.reductions import reduce
from wavekiln.operators.sizes import from_dims, has_signed_symbol, iota, measure, to_dims
from wavekiln.operators.traced import Traced, lift
from wavekiln.symbolic import Dim, bounds, ceil_divide, dim_max, is_at_least, product

PADDERS = {"edge": padding.pad_edge, "reflect": padding.pad_reflect, "wrap": padding.pad_wrap}


@operator("Reshape", since=5)
def reshape(x: Traced, shape: Traced, *, allowzero: int = 0) -> Traced:
    dims = list(to_dims(shape))
    for axis, dim in enumerate(() if allowzero else dims[: x.ndim]):
        own = x.shape[axis]
        if dim == 0:
            dims[axis] = own
        elif _may_be_negative(dim):
            dims[axis] = measure(where(lift(dim) == 0, own, dim), low=-1)
        elif not isinstance(dim, int) and dim != own:
            require(dim_max(dim - 1, -own), f"an open dim of a new shape for {x.shape} is zero")
    if any(map(_may_be_negative, dims)):
        rest = reduce("mul", abs(from_dims(dims)))
        dims = [
            measure(where(lift(dim) == -1, x.size // rest, dim), low=0)
            if _may_be_negative(dim)
            else dim
            for dim in dims
        ]
    return x.reshape(dims)


def _may_be_negative(dim: Dim) -> bool:
    """Whether only the run can tell if `dim` is a size or the wildcard -1."""
    return not isinstance(dim, int) and bounds(dim)[0] < 0 and has_signed_symbol(dim)


@operator("Flatten")
def flatten(x: Traced, *, axis: int = 1) -> Traced:
    if not -x.ndim <= axis <= x.ndim:
        raise ModelError(f"axis {axis} is out of range for rank {x.ndim}")
    return x.reshape((product(x.shape[:axis]), product(x.shape[axis:])))


@operator("Transpose")
def transpose(x: Traced, *, perm: tuple[int, ...] | None = None) -> Traced:
    return x.transpose(perm)


@operator("Squeeze")
def squeeze_by_attribute(x: Traced, *, axes: tuple[int, ...] = ()) -> Traced:
    if not axes:
        axes = tuple(axis for axis, dim in enumerate(x.shape) if dim == 1)
        for dim in x.shape:
            if not isinstance(dim, int):
                problem = "a Squeeze without axes met an open dim of 1; fix that dim in shapes"
                require(dim_max(dim - 2, -dim), problem)
    return shapes.squeeze(x, axes)


@operator("Squeeze", since=13)
def squeeze(x: Traced, axes: Traced | None = None) -> Traced:
    """`axes` must be constant. Without it, an open dim must not be 1 in a run."""
    return squeeze_by_attribute(x, axes=() if axes is None else constant_ints(axes, "axes"))


@operator("Unsqueeze")
def unsqueeze_by_attribute(x: Traced, *, axes: tuple[int, ...]) -> Traced:
    return shapes.expand_dims(x, axes)


@operator("Unsqueeze", since=13)
def unsqueeze(x: Traced, axes: Traced) -> Traced:
    """`axes` must be constant."""
    return shapes.expand_dims(x, constant_ints(axes, "axes"))


@operator("Expand")
def expand(x: Traced, shape: Traced) -> Traced:
    dims = to_dims(shape)
    x = x.reshape((1,) * (len(dims) - x.ndim) + x.shape)
    target = list(x.shape)
    for axis, dim in enumerate(dims, x.ndim - len(dims)):
        if x.shape[axis] == 1:
            target[axis] = dim
        elif dim not in (1, x.shape[axis]):
            x = _expanded_axis(x, axis, dim)
            target[axis] = x.shape[axis]
    return x.broadcast_to(target)


def _expanded_axis(x: Traced, axis: int, dim: Dim) -> Traced:
    """For two dims of which only the run can tell whether they are equal, or which is 1."""
    own = x.shape[axis]
    stays = isinstance(own, int) or is_at_least(own, 2)
    mismatch = (own - dim) * (dim - 1) * (1 if stays else own - 1)
    for margin in (mismatch, -mismatch):
        require(margin, f"cannot expand axis {axis} of the shape {x.shape} to {dim}")
    if stays:
        return x
    if isinstance(dim, int):
        length: Dim = dim
    elif is_at_least(own, 1) and is_at_least(dim, 1):
        length = dim_max(own, dim)
    else:
        length = measure(where(lift(own) == 1, dim, own), low=0)
    return take(x, minimum(iota(length), own - 1), axis)


@operator("Tile", since=6)
def tile(x: Traced, repeats: Traced) -> Traced:
    if repeats.shape != (x.ndim,):
        raise ModelError(f"the shape {x.shape} needs {x.ndim} counts of repeats")
    return shapes.tile(x, to_dims(repeats))


@operator("Concat", since=4)
def concat(*parts: Traced, axis: int) -> Traced:
    return shapes.concatenate(parts, axis)


@operator("Split", since=2)
def split_by_attribute(
    x: Traced, *, axis: int = 0, split: tuple[int, ...] = (), site: Site
) -> tuple[Traced, ...]:
    return _split(x, split or len(site.outputs), axis, site)


@operator("Split", since=13)
def split(
    x: Traced,
    lengths: Traced | None = None,
    *,
    axis: int = 0,
    num_outputs: int | None = None,
    site: Site,
) -> tuple[Traced, ...]:
    if lengths is not None and lengths.size != 0:
        return _split(x, to_dims(lengths), axis, site)
    if num_outputs is None:
        return _split(x, len(site.outputs), axis, site)
    if num_outputs != len(site.outputs):
        raise ModelError(f"num_outputs is {num_outputs}, but it has {len(site.outputs)} outputs")
    whole = x.shape[normalize_axis(axis, x.ndim)]
    leading = [ceil_divide(whole, num_outputs)] * (num_outputs - 1)
    return _split(x, [*leading, whole - sum(leading)], axis, site)


def _split(x: Traced, parts: int | Sequence[Dim], axis: int, site: Site) -> tuple[Traced, ...]:
    if not isinstance(parts, int) and len(parts) != len(site.outputs):
        raise ModelError(f"{len(parts)} lengths do not suit {len(site.outputs)} outputs")
    return tuple(shapes.split(x, parts, axis))


@operator("Slice")
def slice_by_attributes(
    x: Traced, *, starts: tuple[int, ...], ends: tuple[int, ...], axes: tuple[int, ...] = ()
) -> Traced:
    return _sliced(x, starts, ends, axes, ())


@operator("Slice", since=10)
def slice_by_inputs(
    x: Traced, starts: Traced, ends: Traced, axes: Traced | None = None, steps: Traced | None = None
) -> Traced:
    """`axes` and `steps` must be constant."""
    chosen = () if axes is None else constant_ints(axes, "axes")
    strides = () if steps is None else constant_ints(steps, "steps")
    return _sliced(x, to_dims(starts), to_dims(ends), chosen, strides)


def _sliced(
    x: Traced, starts: Sequence[Dim], ends: Sequence[Dim], axes: Sequence[int], steps: Sequence[int]
) -> Traced:
    axes, steps = axes or range(len(starts)), steps or [1] * len(starts)
    if not len(starts) == len(ends) == len(normalize_axes(axes, x.ndim)) == len(steps):
        raise ModelError("starts, ends, axes and steps differ in length")
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        if step < 0 and start != -1:  # unlike Python, ONNX moves an early start onto the axis
            start = dim_max(start, -x.shape[axis])
        x = x.narrow(axis, *slice_range(slice(start, end, step), x.shape[axis]))
    return x


@operator("Pad", since=2)
def pad_by_attributes(
    x: Traced, *, pads: tuple[int, ...], mode: str = "constant", value: float = 0.0
) -> Traced:
    return _padded(x, pads, range(x.ndim), mode, lift(value, x.dtype))


@operator("Pad", since=11)
def pad(
    x: Traced,
    pads: Traced,
    value: Traced | None = None,
    axes: Traced | None = None,
    *,
    mode: str = "constant",
) -> Traced:
    """`axes` must be constant. On an open dim, a fixed reflection must be shorter than the axis."""
    chosen = range(x.ndim) if axes is None else constant_ints(axes, "axes")
    fill = lift(0, x.dtype) if value is None or value.size == 0 else value.reshape(())
    return _padded(x, to_dims(pads), chosen, mode, fill)


def _padded(x: Traced, pads: Sequence[Dim], axes: Sequence[int], mode: str, fill: Traced) -> Traced:
    if mode != "constant" and mode not in PADDERS:
        raise ModelError(f"{mode!r} is not a mode of padding")
    if len(pads) != 2 * len(normalize_axes(axes, x.ndim)):
        raise ModelError(f"{len(axes)} axes need {2 * len(axes)} pads, not {len(pads)}")
    for axis, before, after in zip(axes, pads, pads[len(axes) :], strict=False):
        if mode == "constant":
            x = padding.pad_constant(x, axis % x.ndim, before, after, fill)
        else:
            x = PADDERS[mode](x, axis % x.ndim, before, after)
    return x


@operator("Trilu")
def trilu(x: Traced, k: Traced | None = None, *, upper: int = 1) -> Traced:
    return (shapes.triu if upper else shapes.tril)(x, 0 if k is None else k.reshape(()))


@operator("DepthToSpace")
def depth_to_space(x: Traced, *, blocksize: int, mode: str = "DCR") -> Traced:
    batch, depth, height, width = _checked_image(x, blocksize, mode)
    depth //= blocksize**2
    if mode == "DCR":
        x = x.reshape((batch, blocksize, blocksize, depth, height, width))
        x = x.transpose((0, 3, 4, 1, 5, 2))
    else:
        x = x.reshape((batch, depth, blocksize, blocksize, height, width))
        x = x.transpose((0, 1, 4, 2, 5, 3))
    return x.reshape((batch, depth, height * blocksize, width * blocksize))


@operator("SpaceToDepth")
def space_to_depth(x: Traced, *, blocksize: int, mode: str = "DCR") -> Traced:
    batch, depth, height, width = _checked_image(x, blocksize, mode)
    height, width = height // blocksize, width // blocksize
    x = x.reshape((batch, depth, height, blocksize, width, blocksize))
    x = x.transpose((0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4))
    return x.reshape((batch, depth * blocksize**2, height, width))


def _checked_image(x: Traced, blocksize: int, mode: str) -> Sequence[Dim]:
    if x.ndim != 4 or blocksize < 1 or mode not in ("DCR", "CRD"):
        raise ModelError(f"cannot move blocks of {blocksize} in the shape {x.shape} as {mode!r}")
    return x.shape


@operator("ReverseSequence")
def reverse_sequence(
    x: Traced, lengths: Traced, *, batch_axis: int = 1, time_axis: int = 0
) -> Traced:
    if {batch_axis, time_axis} != {0, 1}:
        raise ModelError("batch_axis and time_axis must be 0 and 1, in either order")
    batches, times = (shapes.positions(x.shape[:2], axis) for axis in (batch_axis, time_axis))
    ends = lengths.astype(np.int64).reshape(batches.shape)
    sources = where(times < ends, ends - 1 - times, times)
    return gather(x, [batches, sources] if time_axis else [sources, batches])
