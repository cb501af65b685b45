"""A block-sparse matrix product, which runs as a convolution of one tap along the batch."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from wavekiln.ir import Array, DType
from wavekiln.operators.traced import Traced
from wavekiln.sparse.geometry import Window
from wavekiln.sparse.kernels import Kernels, as_type
from wavekiln.sparse.layout import Layout
from wavekiln.sparse.modes import Modes
from wavekiln.sparse.tiles import Tiles, Tiling

ONE_TAP = Window((1,), (1,), (1,))


@dataclass(eq=False)
class CpuMatMul:
    layout: Layout
    weight_shape: tuple[int, int, int]  # blocks, inputs, outputs
    feature_axis: int
    _tilings: dict[bool, Tiling] = field(default_factory=dict, init=False)
    _kernels: Kernels = field(default_factory=Kernels, init=False)

    def fprop(self, weights: Array, x: Array, gate: Array | None) -> Array:
        return self._product(weights, x, gate, is_adjoint=True)

    def bprop(self, weights: Array, dy: Array, gate: Array | None) -> Array:
        return self._product(weights, dy, gate, is_adjoint=False)

    def updat(self, dy: Array, x: Array, dtype: DType, gate: Array | None) -> Array:
        modes, tiles, gates = self._plan(False, gate, x)
        if not x.size:
            return np.zeros(self.weight_shape, dtype)

        def gradient(rows: Traced, columns: Traced, *rest: Traced) -> Traced:
            signals = self._along_batch(rows), self._along_batch(columns)
            return _gated(modes.weight_gradient(*signals, rest[:3]), *rest[3:])

        slots = tiles.slots(self.weight_shape[0]) if gates else self._slots
        result = self._kernels.run(
            "weight gradient",
            gradient,
            [x, dy, tiles.targets, tiles.sources, slots, *gates],
            dict.fromkeys((0, 1), self._batch_axis) | dict.fromkeys((2, 3) if gates else (), 0),
        )
        return as_type(result, dtype).reshape(self.weight_shape)

    def tiling(self, is_adjoint: bool) -> Tiling:
        if is_adjoint not in self._tilings:
            self._tilings[is_adjoint] = Tiling(self.layout, 1, is_adjoint)
        return self._tilings[is_adjoint]

    @property
    def _batch_axis(self) -> int:
        return 1 - self.feature_axis

    @cached_property
    def _slots(self) -> Array:
        return self.tiling(False).tiles.slots(self.weight_shape[0])

    def _plan(
        self, is_adjoint: bool, gate: Array | None, signal: Array
    ) -> tuple[Modes, Tiles, list[Array]]:
        tiling = self.tiling(is_adjoint)
        modes = Modes(
            tiling, ONE_TAP, [(0, 0)], is_gated=gate is not None, run=self.weight_shape[1]
        )
        if gate is None:
            return modes, tiling.tiles, []
        # A list of Python floats must not turn the whole product into float64.
        gate = as_type(gate, np.result_type(signal, np.float32))
        return modes, tiling.tiles_with(gate != 0), [gate]

    def _along_batch(self, x: Traced) -> Traced:
        return (x.T if self.feature_axis else x)[None]

    def _product(
        self, weights: Array, signal: Array, gate: Array | None, is_adjoint: bool
    ) -> Array:
        cells = weights.reshape(*self.weight_shape, 1)
        modes, tiles, gates = self._plan(is_adjoint, gate, signal)
        if not signal.size:
            empty = np.zeros((modes.tiling.target_count, 0), signal.dtype)
            return empty.T if self.feature_axis else empty

        def product(weights: Traced, x: Traced, *rest: Traced) -> Traced:
            y = modes.product(_gated(weights, *rest[3:]), self._along_batch(x[0]), rest[:3])[0]
            return y.T if self.feature_axis else y

        # One item runs best with vectors along the outputs, so it has a kernel of its own. For
        # more, the leading axis keeps the compiler from taking the batch to be mostly one.
        open_axes = {1: 1 + self._batch_axis} if signal.shape[self._batch_axis] > 1 else {}
        result = self._kernels.run(
            ("product", is_adjoint),
            product,
            [cells, signal[None], tiles.targets, tiles.sources, tiles.cells, *gates],
            open_axes | dict.fromkeys((2, 3, 4) if gates else (), 0),
        )
        return as_type(result, signal.dtype)


def _gated(cells: Traced, gate: Traced | None = None) -> Traced:
    return cells if gate is None else cells * gate[:, None, None, None]
