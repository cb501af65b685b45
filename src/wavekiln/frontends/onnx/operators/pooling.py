"""Pooling over windows and over whole channels."""

from collections.abc import Sequence

from wavekiln.errors import ModelError, UnsupportedError
from wavekiln.frontends.onnx.registry import Site, operator
from wavekiln.frontends.onnx.windowing import Ints, paired_pads, window_pads
from wavekiln.operators import pooling
from wavekiln.operators.convolution import per_axis
from wavekiln.operators.precision import widened
from wavekiln.operators.reductions import mean, reduce
from wavekiln.operators.sizes import to_dims
from wavekiln.operators.traced import Traced


@operator("MaxPool")
def max_pool(
    x: Traced,
    *,
    kernel_shape: Sequence[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints = None,
    pads: Ints = None,
    storage_order: int = 0,
    strides: Ints = None,
    site: Site,
) -> Traced | tuple[Traced, Traced]:
    pool = _pool(x, kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
    y = pooling.max_pool(x, pool)
    if not any(site.outputs[1:]):
        return y
    return y, pooling.max_pool_indices(x, pool, bool(storage_order))


@operator("AveragePool")
def average_pool(
    x: Traced,
    *,
    kernel_shape: Sequence[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Traced:
    """Dilated windows cannot have both `ceil_mode` and `count_include_pad`."""
    pool = _pool(x, kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
    if pool.rounds_up and count_include_pad and max(pool.dilations) > 1:
        # Without dilation PyTorch and ONNX Runtime agree that it does not.
        raise UnsupportedError(
            "ONNX and ONNX Runtime disagree on whether count_include_pad counts what "
            "ceil_mode adds to dilated windows"
        )
    return pooling.average_pool(x, pool, bool(count_include_pad))


@operator("LpPool", since=2)
def lp_pool(
    x: Traced,
    *,
    kernel_shape: Sequence[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints = None,
    p: int = 2,
    pads: Ints = None,
    strides: Ints = None,
) -> Traced:
    pool = _pool(x, kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
    return pooling.lp_pool(x, pool, p)


@operator("GlobalMaxPool")
def global_max_pool(x: Traced) -> Traced:
    return reduce("max", x, range(2, x.ndim), keepdims=True)


@operator("GlobalAveragePool")
def global_average_pool(x: Traced) -> Traced:
    return mean(widened(x), range(2, x.ndim), keepdims=True).astype(x.dtype)


@operator("GlobalLpPool", since=2)
def global_lp_pool(x: Traced, *, p: int = 2) -> Traced:
    return pooling.lp_norm(x, p, range(2, x.ndim), keepdims=True)


@operator("MaxUnpool", since=9)
def max_unpool(
    x: Traced,
    indices: Traced,
    output_shape: Traced | None = None,
    *,
    kernel_shape: Sequence[int],
    pads: Ints = None,
    strides: Ints = None,
) -> Traced:
    rank = len(kernel_shape)
    if x.ndim != rank + 2:
        raise ModelError(f"cannot unpool the shape {x.shape} over {rank} axes")
    if output_shape is not None:
        return pooling.max_unpool(x, indices, to_dims(output_shape))
    strides, _, padding = per_axis(rank, strides, None, paired_pads(pads, rank))
    space = (
        (length - 1) * stride + taps - sum(ends)
        for length, stride, taps, ends in zip(
            x.shape[2:], strides, kernel_shape, padding, strict=True
        )
    )
    return pooling.max_unpool(x, indices, (*x.shape[:2], *space))


def _pool(
    x: Traced,
    taps: Sequence[int],
    strides: Ints,
    dilations: Ints,
    pads: Ints,
    auto_pad: str,
    ceil_mode: int,
) -> pooling.Pool:
    padding = window_pads(x.shape[2:], taps, strides, dilations, pads, auto_pad)
    rounds_up = bool(ceil_mode) and auto_pad in ("", "NOTSET")  # auto_pad fixes the size itself
    return pooling.Pool(taps, *per_axis(len(taps), strides, dilations, padding), rounds_up)
