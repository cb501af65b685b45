"""Transposed convolution and overlap-add. Both gather each output, so they stream as windows do."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from wavekiln.errors import ModelError
from wavekiln.operators.convolution import fixed_taps, per_axis, windows
from wavekiln.operators.products import contract
from wavekiln.operators.shapes import concatenate, expand_dims, flip, pad_axis
from wavekiln.operators.traced import Traced
from wavekiln.symbolic import Dim, ceil_divide


@dataclass(frozen=True)
class _Phases:
    """One axis of a transposed convolution as `count` ordinary ones, whose results interleave.

    Phase r has the kernel's taps r, r + `count` and so on. Its result at position u belongs to
    the output at `gap` * (u * `count` + r * `dilation`); what lies in the gaps is zero.
    """

    count: int
    taps: int
    dilation: int
    gap: int
    complete: int  # So many phases have all their taps.

    @staticmethod
    def of(taps: int, stride: int, dilation: int) -> "_Phases":
        gap = math.gcd(stride, dilation)
        count = stride // gap
        return _Phases(count, -(-taps // count), dilation // gap, gap, taps % count or count)

    @property
    def lag(self) -> int:
        """How many positions the last phase lands behind the first."""
        return (self.count - 1) * self.dilation // self.count

    def split_kernel(self, weight: Traced, axis: int) -> Traced:
        """`axis` becomes two: the taps in the order of a window's, and the phases."""
        weight = pad_axis(weight, axis, 0, self.taps * self.count - weight.shape[axis])
        shape = (*weight.shape[:axis], self.taps, self.count, *weight.shape[axis + 1 :])
        return flip(weight.reshape(shape), axis)

    def runs(self) -> list[tuple[slice, slice]]:
        """Phases and their taps. The later phases may lack the first, which is then skipped."""
        if self.complete == self.count:
            return [(slice(None), slice(None))]
        return [(slice(self.complete), slice(None)), (slice(self.complete, None), slice(1, None))]

    def interleave(self, y: Traced, axis: int) -> Traced:
        """Turns the phases, which follow the positions on `axis`, into one stride of outputs."""
        if self.lag == 0 and self.gap == 1:
            return y
        parts = []
        for phase in sorted(range(self.count), key=lambda r: r * self.dilation % self.count):
            start = self.lag - phase * self.dilation // self.count
            part = y.narrow(axis + 1, phase, 1).narrow(axis, start, y.shape[axis] - self.lag)
            parts.append(pad_axis(part, axis + 1, 0, self.gap - 1))
        return concatenate(parts, axis + 1)


def conv_transpose(
    x: Traced,
    weight: Traced,
    bias: Traced | None = None,
    *,
    strides: Sequence[int] | None = None,
    dilations: Sequence[int] | None = None,
    crops: Sequence[tuple[Dim, Dim]] | None = None,
    groups: int = 1,
) -> Traced:
    """`x` is [batch, channels, ...] and `weight` [channels, outputs per group, taps...].

    `crops` come off both ends of each axis of the full result; negative ones extend it.
    """
    taps = fixed_taps(x, weight, groups)
    channels, outputs = weight.shape[:2]
    rank = len(taps)
    strides, dilations, crops = per_axis(rank, strides, dilations, crops)
    plans = list(map(_Phases.of, taps, strides, dilations))

    x = x.with_dim(1, channels)
    weight = weight.reshape((groups, channels // groups, outputs, *taps))
    lengths = []
    for axis, (plan, stride, (before, after)) in enumerate(zip(plans, strides, crops, strict=True)):
        length = x.shape[2 + axis]
        end = (length - 1) * stride + (taps[axis] - 1) * dilations[axis] + 1 - after
        lengths.append(end - before)
        # Only the positions that reach the cropped result are computed.
        history = (plan.taps - 1) * plan.dilation + plan.lag
        x = pad_axis(x, 2 + axis, history - before // stride, ceil_divide(end, stride) - length)
        weight = plan.split_kernel(weight, 3 + 2 * axis)
    for axis, plan in enumerate(plans):
        x = windows(x, 2 + axis, plan.taps, 1, plan.dilation)
    x = x.reshape((x.shape[0], groups, channels // groups, *x.shape[2:]))
    y = _phase_sums(x, weight, plans)
    for axis, plan in enumerate(plans):
        y = plan.interleave(y, 3 + 2 * axis)
    if bias is not None:
        y = y + bias.reshape((groups, outputs, *[1] * (2 * rank)))
    space = [places * stride for places, stride in zip(y.shape[3::2], strides, strict=True)]
    y = y.reshape((y.shape[0], groups * outputs, *space))
    for axis, (before, _) in enumerate(crops):
        y = y.narrow(2 + axis, before % strides[axis], lengths[axis])
    return y


def _phase_sums(x: Traced, weight: Traced, plans: Sequence[_Phases], axis: int = 0) -> Traced:
    """Gives [batch, group, output, place, phase, ...], in runs of phases from `axis` on."""
    rank = len(plans)
    if axis < rank:
        before, after = (slice(None),) * (3 + 2 * axis), (slice(None),) * (rank - 1 - axis)
        parts = [
            _phase_sums(x[..., taps, *after], weight[*before, taps, phases], plans, axis + 1)
            for phases, taps in plans[axis].runs()
        ]
        return concatenate(parts, 4 + 2 * axis)

    def labels(*kinds: str) -> list[str]:
        return [f"{kind} {axis}" for axis in range(rank) for kind in kinds]

    return contract(
        x,
        ["batch", "group", "input", *labels("place"), *labels("tap")],
        weight,
        ["group", "input", "output", *labels("tap", "phase")],
        ["batch", "group", "output", *labels("place", "phase")],
    )


def overlap_add(frames: Traced, hop: int, dilation: int = 1) -> Traced:
    """Sums [..., count, size], each frame `hop` after the last, into one signal.

    Neighbours within a frame land `dilation` apart.
    """
    if frames.ndim < 2 or not isinstance(frames.shape[-1], int) or min(hop, dilation) < 1:
        raise ModelError(f"cannot add frames of the shape {frames.shape} at a hop of {hop}")
    *leading, count, _ = frames.shape
    size = frames.shape[-1]
    span = (size - 1) * dilation + 1
    parts = -(-span // hop)
    frames = pad_axis(expand_dims(frames, -1), -1, 0, dilation - 1)
    frames = frames.reshape((*leading, count, size * dilation))
    frames = pad_axis(frames, -1, 0, parts * hop - size * dilation)
    frames = pad_axis(frames, -2, parts - 1, parts - 1)
    hops = count + parts - 1
    first, *others = (
        frames.narrow(-2, parts - 1 - part, hops).narrow(-1, part * hop, hop)
        for part in range(parts)
    )
    signal = sum(others, first).reshape((*leading, hops * hop))
    return signal.narrow(-1, 0, (count - 1) * hop + span)
