"""The three modes of a block-sparse convolution."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from wavekiln.ir import Array, DType
from wavekiln.sparse.filters import Filters
from wavekiln.sparse.geometry import Sizes, Window
from wavekiln.sparse.kernels import Kernels, as_type
from wavekiln.sparse.modes import Modes


@dataclass(eq=False)
class CpuConvolution:
    filters: Filters
    window: Window
    dhw: Sizes
    mpq: Sizes
    padding: Sizes
    transposed: bool
    _kernels: Kernels = field(default_factory=Kernels, init=False)

    def fprop(self, weights: Array, x: Array) -> Array:
        return self._product(weights, x, self.transposed)

    def bprop(self, weights: Array, dy: Array) -> Array:
        return self._product(weights, dy, not self.transposed)

    def updat(self, dy: Array, x: Array, dtype: DType) -> Array:
        if not len(x):
            return np.zeros(self.filters.shape, dtype)
        modes = self._modes(is_adjoint=False)
        signals, tiles = (x, dy) if self.transposed else (dy, x), modes.tiling.tiles
        gradient = self._kernels.run(
            "weight gradient",
            lambda rows, columns, *tables: modes.weight_gradient(rows, columns, tables),
            [*signals, tiles.targets, tiles.sources, self._slots],
            {0: 0, 1: 0},
        )
        return as_type(gradient, dtype).reshape(self.filters.shape)

    def _modes(self, is_adjoint: bool) -> Modes:
        sizes = (self.mpq, self.dhw) if self.transposed else (self.dhw, self.mpq)
        margins = self.window.margins(*sizes, self.padding)
        return Modes(self.filters.tiling(is_adjoint), self.window, margins, is_gated=False)

    @cached_property
    def _slots(self) -> Array:
        return self.filters.tiling(False).tiles.slots(self.filters.layout.cell_count)

    def _product(self, weights: Array, signal: Array, is_adjoint: bool) -> Array:
        cells = weights.reshape(self.filters.cell_shape)
        modes = self._modes(is_adjoint)
        if not len(signal):
            space = self.mpq if is_adjoint == self.transposed else self.dhw
            return np.zeros((0, modes.tiling.target_count, *space), signal.dtype)
        tiles = modes.tiling.tiles
        result = self._kernels.run(
            ("product", is_adjoint),
            lambda cells, x, *tables: modes.product(cells, x, tables),
            [cells, signal, tiles.targets, tiles.sources, tiles.cells],
            {1: 0},
        )
        return as_type(result, signal.dtype)
