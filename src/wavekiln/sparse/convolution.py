"""A convolution that joins only the channels that its blocks list."""

import math
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from wavekiln.cuda.queues import Queue
from wavekiln.cuda.sparse.places import Axis
from wavekiln.cuda.sparse.products import Products
from wavekiln.cuda.sparse.saving import save_products
from wavekiln.errors import InputError
from wavekiln.ir import Array
from wavekiln.sparse.backends import ProductBackend, Result
from wavekiln.sparse.cpu.convolution import CpuConvolution
from wavekiln.sparse.devices import Operator
from wavekiln.sparse.edge_bias import EdgeBias
from wavekiln.sparse.filters import Filters
from wavekiln.sparse.geometry import PerAxis, Window, per_axis, rank_of
from wavekiln.sparse.gpu import GpuProducts
from wavekiln.sparse.kernels import float_type, floats
from wavekiln.sparse.layout import Bck, swapped_if
from wavekiln.sparse.normalization import EPSILON, Normalizer


class BlockSparseConv(Operator[ProductBackend]):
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
        super().__init__(device)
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
        self._cpu = CpuConvolution(
            self._filters, window, self.dhw, self.mpq, self.padding, self.transposed
        )

    @property
    def operations(self) -> int:
        """Of one mode on one batch item, counting a multiply-add as two."""
        return 2 * self._filters.size * math.prod(self.dhw if self.transposed else self.mpq)

    def fprop(self, filters: Any, x: Any) -> Result:
        """[N, C, *dhw] to [N, K, *mpq], in the dtype of `x`."""
        backend, (filters, x) = self._backend_for(filters=filters, x=x)
        x, filters = self._input(x), self._filters.checked(filters)
        return backend.fprop(filters, x)

    def bprop(self, filters: Any, dy: Any) -> Result:
        """The input's gradient, in the dtype of `dy`."""
        backend, (filters, dy) = self._backend_for(filters=filters, dy=dy)
        dy, filters = self._output(dy), self._filters.checked(filters)
        return backend.bprop(filters, dy)

    def updat(self, dy: Any, x: Any, dtype: DTypeLike | None = None) -> Result:
        """The filters' gradient, by default in the wider of the two dtypes."""
        backend, (dy, x) = self._backend_for(dy=dy, x=x)
        dy, x = self._output(dy), self._input(x)
        dtype = np.result_type(dy.dtype, x.dtype) if dtype is None else float_type(dtype)
        if len(dy) != len(x):
            raise InputError(f"dy has a batch of {len(dy)}, but x has one of {len(x)}")
        return backend.updat(dy, x, dtype)

    def l2_normalize(self, filters: Any, gain: Any = None, epsilon: float = EPSILON) -> Result:
        """Scales each output of each block to the length 1, or to its `gain`."""
        return self._normalizer(gain).forward(filters, gain, epsilon, self._checked_filters)

    def l2_normalize_grad(
        self, gradient: Any, filters: Any, gain: Any = None, epsilon: float = EPSILON
    ) -> tuple[Result, Result | None]:
        """From the gradient of `l2_normalize`'s result, those of `filters` and `gain`."""
        return self._normalizer(gain).backward(
            gradient, filters, gain, epsilon, self._checked_filters
        )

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
            device=self.device,
        )

    def save(
        self,
        folder: str | os.PathLike[str],
        name: str = "model",
        *,
        batch: int,
        dtype: DTypeLike = np.float16,
    ) -> None:
        """Writes the three modes as a C bundle for this GPU. docs/cuda.md describes it."""
        device, products = self._saving_queue().device, self._new_products()
        shapes = (self.input_channels, *self.dhw), (self.output_channels, *self.mpq)
        save_products(device, products, batch, shapes, float_type(dtype), folder, name)

    def _gpu_backend(self, queue: Queue) -> ProductBackend:
        return GpuProducts(queue, self._tables.get(queue, self._new_products))

    def _new_products(self) -> Products:
        layout, window = self._filters.layout, self.window
        sizes = swapped_if(self.transposed, self.dhw, self.mpq)
        axes = list(map(Axis, *sizes, window.taps, window.strides, window.dilations, self.padding))
        counts = layout.row_count, layout.column_count
        return Products(
            layout.rows, layout.columns, counts, self.filter_shape, axes, self.transposed
        )

    def _normalizer(self, gain: Any) -> Normalizer:
        if gain is not None:
            self._filters.check_takes_gain()
        return self._filters.normalizer.to(self.device)

    def _checked_filters(self, given: Any, name: str) -> Array:
        return self._filters.checked(given, "filters" if name == "weights" else name)

    def _input(self, x: Any) -> Array:
        return floats("x", x, ["N", self.input_channels, *self.dhw])

    def _output(self, dy: Any) -> Array:
        return floats("dy", dy, ["N", self.output_channels, *self.mpq])
