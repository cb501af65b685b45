"""A convolution that joins only the channels that its blocks list."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from wavekiln.errors import InputError
from wavekiln.ir import Array
from wavekiln.sparse.edge_bias import EdgeBias
from wavekiln.sparse.filters import Filters
from wavekiln.sparse.geometry import PerAxis, Window, per_axis, rank_of
from wavekiln.sparse.kernels import Kernels, as_type, check_device, float_type, floats
from wavekiln.sparse.layout import Bck
from wavekiln.sparse.modes import Modes
from wavekiln.sparse.normalization import EPSILON


class BlockSparseConv:
    """`bck` lists each block's input and output channels. docs/sparsity.md has the rest.

    `trs`, `dhw` and `mpq` are the sizes of the filter, the input and the output. A layer
    that meets several sizes passes its `Filters` as `bck`, so that they are tiled once.
    """

    def __init__(
        self,
        bck: Bck | Filters,
        trs: PerAxis,
        dhw: PerAxis,
        *,
        strides: PerAxis = 1,
        dilations: PerAxis = 1,
        padding: str | PerAxis = "SAME",
        mpq: PerAxis | None = None,
        transposed: bool = False,
        device: str = "cpu",
    ) -> None:
        check_device(device)
        self.window = window = Window.read(trs, strides, dilations, rank_of(dhw))
        self.dhw, self.padding = per_axis("dhw", dhw, window.rank), window.padding(padding)
        self.mpq = (
            window.output_size(self.dhw, self.padding, transposed)
            if mpq is None
            else per_axis("mpq", mpq, window.rank)
        )
        self.transposed = bool(transposed)
        self._filters = bck if isinstance(bck, Filters) else Filters(bck, window.taps, transposed)
        self.input_channels = self._filters.input_count
        self.output_channels = self._filters.output_count
        self.filter_shape = self._filters.shape
        self._kernels = Kernels()

    @property
    def operations(self) -> int:
        """Of one mode on one batch item, counting a multiply-add as two."""
        return 2 * self._filters.size * math.prod(self.dhw if self.transposed else self.mpq)

    def fprop(self, filters: Any, x: Any) -> Array:
        """[N, C, *dhw] to [N, K, *mpq], in the dtype of `x`."""
        return self._product(filters, self._input(x), self.transposed)

    def bprop(self, filters: Any, dy: Any) -> Array:
        """The input's gradient, in the dtype of `dy`."""
        return self._product(filters, self._output(dy), not self.transposed)

    def updat(self, dy: Any, x: Any, dtype: DTypeLike | None = None) -> Array:
        """The filters' gradient, by default in the wider of the two dtypes."""
        dy, x = self._output(dy), self._input(x)
        dtype = np.result_type(dy, x) if dtype is None else float_type(dtype)
        if len(dy) != len(x):
            raise InputError(f"dy has a batch of {len(dy)}, but x has one of {len(x)}")
        if not len(x):
            return np.zeros(self.filter_shape, dtype)
        modes = self._modes(is_adjoint=False)
        signals, tiles = (x, dy) if self.transposed else (dy, x), modes.tiling.tiles
        gradient = self._kernels.run(
            "weight gradient",
            lambda rows, columns, *tables: modes.weight_gradient(rows, columns, tables),
            [*signals, tiles.targets, tiles.sources, self._slots],
            {0: 0, 1: 0},
        )
        return as_type(gradient, dtype).reshape(self.filter_shape)

    def l2_normalize(self, filters: Any, gain: Any = None, epsilon: float = EPSILON) -> Array:
        """Scales each output of each block to the length 1, or to its `gain`."""
        return self._filters.l2_normalize(filters, gain, epsilon)

    def l2_normalize_grad(
        self, gradient: Any, filters: Any, gain: Any = None, epsilon: float = EPSILON
    ) -> tuple[Array, Array | None]:
        """From the gradient of `l2_normalize`'s result, those of `filters` and `gain`."""
        return self._filters.l2_normalize_grad(gradient, filters, gain, epsilon)

    def split_filters(self, filters: Any) -> list[Array]:
        """One array for each block."""
        return self._filters.split(filters)

    def join_filters(self, blocks: Sequence[Any]) -> Array:
        return self._filters.join(blocks)

    def edge_bias(self) -> EdgeBias:
        """The correction for those outputs of this convolution that see its padding."""
        return EdgeBias(
            self.window.taps,
            self.dhw,
            strides=self.window.strides,
            dilations=self.window.dilations,
            padding=self.padding,
            mpq=self.mpq,
            transposed=self.transposed,
        )

    def _input(self, x: Any) -> Array:
        return floats("x", x, ["N", self.input_channels, *self.dhw])

    def _output(self, dy: Any) -> Array:
        return floats("dy", dy, ["N", self.output_channels, *self.mpq])

    def _modes(self, is_adjoint: bool) -> Modes:
        sizes = (self.mpq, self.dhw) if self.transposed else (self.dhw, self.mpq)
        margins = self.window.margins(*sizes, self.padding)
        return Modes(self._filters.tiling(is_adjoint), self.window, margins, is_gated=False)

    @cached_property
    def _slots(self) -> Array:
        return self._filters.tiling(False).tiles.slots(self._filters.layout.cell_count)

    def _product(self, filters: Any, signal: Array, is_adjoint: bool) -> Array:
        cells = self._filters.checked(filters).reshape(self._filters.cell_shape)
        modes = self._modes(is_adjoint)
        if not len(signal):
            space = self.mpq if is_adjoint == self.transposed else self.dhw
            return np.zeros((0, modes.tiling.target_count, *space), signal.dtype)
        tiles = modes.tiling.tiles
        result = self._kernels.run(
            ("product", is_adjoint),
            lambda weights, x, *tables: modes.product(weights, x, tables),
            [cells, signal, tiles.targets, tiles.sources, tiles.cells],
            {1: 0},
        )
        return as_type(result, signal.dtype)
