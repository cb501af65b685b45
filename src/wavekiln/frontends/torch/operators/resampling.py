"""Interpolation, and sampling on a grid."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from wavekiln.frontends.torch.numbers import Number
from wavekiln.frontends.torch.registry import Site, operator
from wavekiln.operators import resampling, sampling
from wavekiln.operators.arithmetic import floor
from wavekiln.operators.interpolation import Cubic, Kernel, Linear
from wavekiln.operators.sizes import iota
from wavekiln.operators.traced import Traced, lift
from wavekiln.symbolic import Dim, dim_max

CHECKED_OUTPUTS = 1 << 18
BORDERS: tuple[sampling.Border, ...] = ("zeros", "border", "reflection")

Scale = float | None


def _targets(
    x: Traced, size: Sequence[Dim] | None, scales: Sequence[Scale | list[float]], site: Site
) -> list[tuple[Dim, Scale]]:
    """The length and the scale that was given, for each axis after the channels."""
    given = scales[0] if scales and isinstance(scales[0], list) else scales
    factors = [*(f for f in given if not isinstance(f, list)), *[None] * x.ndim][: x.ndim - 2]
    if size is None:
        size = [
            Number(example, dim).sym_float().mul(Number.of(factor)).floor().dim()
            for example, dim, factor in zip(
                site.examples[0].shape[2:], x.shape[2:], factors, strict=True
            )
        ]
    return list(zip(size, factors, strict=True))


def _whole_factor(length: Dim, count: Dim, scale: Scale) -> int | None:
    factor = count // length
    is_whole = isinstance(factor, int) and factor * length == count and scale in (None, factor)
    return factor if is_whole and isinstance(factor, int) else None


def _step(length: Dim, count: Dim, scale: Scale, x: Traced) -> Traced:
    """PyTorch works out positions in the tensor's own precision, and its rounding shows."""
    dtype = np.float64 if x.dtype == np.float64 else np.float32
    return lift(1 / scale, dtype) if scale else lift(length, dtype) / lift(count, dtype)


def _repeats_evenly(factor: int, offset: float) -> bool:
    places = np.arange(CHECKED_OUTPUTS)
    rounded = np.floor((places.astype(np.float32) + np.float32(offset)) * np.float32(1 / factor))
    return bool(np.array_equal(rounded, places // factor))


def _register_nearest(name: str, offset: float) -> None:
    def nearest(x: Traced, size: Sequence[Dim] | None, *scales: Scale, site: Site) -> Traced:
        for axis, (count, scale) in enumerate(_targets(x, size, scales, site), 2):
            length = x.shape[axis]
            factor = 1 if count == length else _whole_factor(length, count, scale)
            if factor and _repeats_evenly(factor, offset):
                x = resampling.upsample_nearest(x, axis, [0] * factor)
            elif not offset and scale and (stride := 1 / scale) in (2, 4, 8, 16, 32, 64):
                x = x.narrow(axis, 0, count, int(stride))
            else:
                step = _step(length, count, scale, x)
                x = resampling.resize_nearest(
                    x, axis, floor((iota(count).astype(step.dtype) + offset) * step)
                )
        return x

    operator(*(f"{name}{rank}d" for rank in (1, 2, 3)))(nearest)


def _register_smooth(names: Sequence[str], kernel: Kernel, is_antialiased: bool) -> None:
    def smooth(
        x: Traced, size: Sequence[Dim] | None, aligns_corners: bool, *scales: Scale, site: Site
    ) -> Traced:
        for axis, (count, scale) in enumerate(_targets(x, size, scales, site), 2):
            length = x.shape[axis]
            factor = _whole_factor(length, count, scale)
            if count == length and (isinstance(kernel, Linear) or factor):
                continue
            if factor and not aligns_corners and not is_antialiased:
                offsets = [(phase + 0.5) / factor - 0.5 for phase in range(factor)]
                x = resampling.upsample(x, axis, offsets, kernel)
                continue
            if aligns_corners:
                fraction: tuple[Dim, Dim] = (length - 1, dim_max(count - 1, 1))
                step = _step(*fraction, None, x)
            else:
                step = _step(length, count, scale, x)
                ratio = Fraction(scale or 1).limit_denominator(1 << 20)
                fraction = (ratio.denominator, ratio.numerator) if scale else (length, count)
            places = iota(count).astype(step.dtype)
            is_centred = is_antialiased or not aligns_corners
            positions = (places + 0.5) * step - 0.5 if is_centred else places * step
            stretch = (dim_max(*fraction), fraction[1]) if is_antialiased else (1, 1)
            x = resampling.resize(
                x,
                axis,
                positions.astype(np.float64),
                kernel,
                stretch=stretch,
                excludes_outside=is_antialiased,
            )
        return x

    operator(*names, promotion="result")(smooth)


_register_nearest("upsample_nearest", 0.0)
_register_nearest("_upsample_nearest_exact", 0.5)
_register_smooth(
    ("upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d"), Linear(), False
)
_register_smooth(("upsample_bicubic2d",), Cubic(), False)
_register_smooth(("_upsample_bilinear2d_aa",), Linear(), True)
_register_smooth(("_upsample_bicubic2d_aa",), Cubic(-0.5), True)


@operator("grid_sampler", "grid_sampler_2d", "grid_sampler_3d")
def grid_sample(x: Traced, grid: Traced, mode: int, border: int, aligns_corners: bool) -> Traced:
    kernel = (Linear(), None, Cubic())[mode]
    return sampling.grid_sample(x, grid, kernel, BORDERS[border], aligns_corners)


@operator("affine_grid_generator")
def affine_grid(theta: Traced, size: Sequence[Dim], aligns_corners: bool) -> Traced:
    return sampling.affine_grid(theta, size[2:], aligns_corners)
