"""A gain and a bias for each way in which a window can hang over the input's edge."""

from typing import Any

import numpy as np

from wavekiln.cuda.queues import Queue
from wavekiln.cuda.sparse.corrections import Edges
from wavekiln.ir import Array
from wavekiln.sparse.backends import EdgeBiasBackend, Result
from wavekiln.sparse.cpu.edge_bias import CpuEdgeBias
from wavekiln.sparse.devices import Operator
from wavekiln.sparse.geometry import PerAxis, Sizes, Window, per_axis, rank_of
from wavekiln.sparse.gpu import GpuEdgeBias
from wavekiln.sparse.kernels import floats


class EdgeBias(Operator[EdgeBiasBackend]):
    """Follows a convolution with these arguments, dense or sparse. "SAME" is TensorFlow's here.

    Data is [N, K, *mpq] and parameters are [K, groups]; with `channels_last`, K comes last in both.
    """

    def __init__(
        self,
        trs: PerAxis,
        dhw: PerAxis,
        *,
        strides: PerAxis = 1,
        dilations: PerAxis = 1,
        padding: str | PerAxis = "SAME",
        mpq: PerAxis | None = None,
        transposed: bool = False,
        channels_last: bool = False,
        device: str = "cpu",
    ) -> None:
        super().__init__(device)
        window = Window.read(trs, strides, dilations, rank_of(dhw))
        sizes, pads = per_axis("dhw", dhw, window.rank), window.padding(padding)
        is_same = isinstance(padding, str) and padding.upper() == "SAME"
        if mpq is not None:
            self.mpq = per_axis("mpq", mpq, window.rank)
        elif is_same:
            axes = zip(sizes, window.strides, strict=True)
            self.mpq = tuple(n * step if transposed else -(-n // step) for n, step in axes)
        else:
            self.mpq = window.output_size(sizes, pads, transposed)
        if is_same:
            pads = _same_padding(window, *((self.mpq, sizes) if transposed else (sizes, self.mpq)))
        self.channels_last = channels_last
        self.group_of = _groups(window, sizes, self.mpq, pads, transposed)  # -1 in the interior
        self.groups = int(self.group_of.max()) + 1
        self._cpu = CpuEdgeBias(self.group_of, self.groups, channels_last)

    def fprop(self, x: Any, gain: Any, bias: Any) -> Result:
        """Returns `x` with its edges corrected, in the dtype of `x`."""
        backend, (x, gain, bias) = self._backend_for(x=x, gain=gain, bias=bias)
        x = self._signal("x", x)
        gain, bias = self._parameter("gain", gain, x), self._parameter("bias", bias, x)
        return backend.fprop(x, gain, bias)

    def bprop(self, dy: Any, x: Any, gain: Any) -> tuple[Result, Result, Result]:
        """The gradients of `x`, in the dtype of `dy`, and of gain and bias, in that of `gain`."""
        backend, (dy, x, gain) = self._backend_for(dy=dy, x=x, gain=gain)
        x = self._signal("x", x)
        dy, gain = floats("dy", dy, x.shape), self._parameter("gain", gain, x)
        return backend.bprop(dy, x, gain)

    def _gpu_backend(self, queue: Queue) -> EdgeBiasBackend:
        edges = self._tables.get(queue, lambda: Edges(queue, self.group_of, self.channels_last))
        return GpuEdgeBias(queue, edges)

    def _signal(self, name: str, given: Any) -> Array:
        shape: list[int | str] = ["N", *self.mpq]
        shape.insert(len(shape) if self.channels_last else 1, "K")
        return floats(name, given, shape)

    def _parameter(self, name: str, given: Any, x: Array) -> Array:
        shape = (self.groups, x.shape[-1]) if self.channels_last else (x.shape[1], self.groups)
        return floats(name, given, shape)


def _same_padding(window: Window, read: Sizes, positions: Sizes) -> Sizes:
    axes = zip(read, positions, window.taps, window.strides, strict=True)
    return tuple(max((count - 1) * step + taps - n, 0) // 2 for n, count, taps, step in axes)


def _groups(window: Window, dhw: Sizes, mpq: Sizes, padding: Sizes, transposed: bool) -> Array:
    """Each output position's group. Positions that agree on each axis are looked at once."""
    kinds, kind_of = [], []
    for axis, (taps, stride) in enumerate(zip(window.taps, window.strides, strict=True)):
        places = np.arange(mpq[axis])[:, None]
        offsets = np.arange(taps) * window.dilations[axis] - padding[axis]
        read, between = (
            np.divmod(places - offsets, stride) if transposed else (places * stride + offsets, 0)
        )
        is_outside = ((read < 0) | (read >= dhw[axis])) & (between == 0)
        own, inverse = np.unique(is_outside, axis=0, return_inverse=True)
        kinds.append(own)
        kind_of.append(inverse.ravel())
    outside = kinds[0]
    for own in kinds[1:]:
        either = outside[:, None, :, None] | own[None, :, None, :]
        outside = either.reshape(len(outside) * len(own), -1)
    sets, set_of_kind = np.unique(outside, axis=0, return_inverse=True)
    set_of = set_of_kind.reshape([len(own) for own in kinds])[np.ix_(*kind_of)]
    order = np.argsort(np.unique(set_of, return_index=True)[1])
    edges = order[np.any(sets[order], axis=1)]
    numbers = np.full(len(sets), -1)
    numbers[edges] = np.arange(len(edges))
    return np.asarray(numbers[set_of])
