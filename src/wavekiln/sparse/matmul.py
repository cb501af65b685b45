"""A matrix product over square blocks."""

import os
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from wavekiln.cuda.queues import Queue
from wavekiln.cuda.sparse.products import Products
from wavekiln.cuda.sparse.saving import save_products
from wavekiln.errors import InputError
from wavekiln.ir import Array
from wavekiln.model.feeds import as_array, describe
from wavekiln.sparse.backends import GatedProductBackend, Result
from wavekiln.sparse.cpu.matmul import CpuMatMul
from wavekiln.sparse.devices import Operator
from wavekiln.sparse.gpu import GpuProducts
from wavekiln.sparse.kernels import float_type, floats
from wavekiln.sparse.layout import Layout
from wavekiln.sparse.normalization import EPSILON, Normalizer
from wavekiln.sparse.tiles import Tiling


class BlockSparseMatMul(Operator[GatedProductBackend]):
    """`layout` is a 0/1 matrix [input blocks, output blocks]. docs/sparsity.md has the rest.

    Activations are [features, batch], or [batch, features] if `feature_axis` is 1.
    """

    def __init__(
        self, layout: Any, block_size: int = 32, feature_axis: int = 0, *, device: str = "cpu"
    ) -> None:
        super().__init__(device)
        if not isinstance(block_size, int | np.integer) or block_size < 1:
            raise InputError(f"block_size must be a positive integer, not {block_size!r}")
        if feature_axis not in (0, 1):
            raise InputError(f"feature_axis must be 0 or 1, not {feature_axis!r}")
        mask, side = _checked_mask(layout), int(block_size)
        self.block_size, self.feature_axis = side, feature_axis
        self.coordinates: Array = _in_morton_order(
            np.argwhere(mask)
        )  # each block's (input, output)
        self.input_features, self.output_features = (count * side for count in mask.shape)
        self.weight_shape = (len(self.coordinates), side, side)
        inputs, outputs = self.coordinates.T[:, :, None] * side + np.arange(side)
        self._layout = Layout(
            list(inputs), list(outputs), self.input_features, self.output_features
        )
        self.normalizer = Normalizer(outputs, side, self.output_features)
        self._cpu: CpuMatMul = CpuMatMul(self._layout, self.weight_shape, feature_axis)

    def block_coord(self, block: int) -> tuple[int, int]:
        """The block's place in the layout."""
        row, column = self.coordinates[block].tolist()
        return row, column

    def fprop(self, weights: Any, x: Any, gate: Any = None) -> Result:
        """The product, in the dtype of `x`. A `gate` scales each block; a zero skips it."""
        backend, (weights, x, gate) = self._backend_for(weights=weights, x=x, gate=gate)
        x = self._signal("x", x, self.input_features)
        return backend.fprop(self._weights(weights), x, self._gate(gate))

    def bprop(self, weights: Any, dy: Any, gate: Any = None) -> Result:
        """The input's gradient, in the dtype of `dy`."""
        backend, (weights, dy, gate) = self._backend_for(weights=weights, dy=dy, gate=gate)
        dy = self._signal("dy", dy, self.output_features)
        return backend.bprop(self._weights(weights), dy, self._gate(gate))

    def updat(self, dy: Any, x: Any, gate: Any = None, dtype: DTypeLike | None = None) -> Result:
        """The weights' gradient, by default in the wider of the two dtypes."""
        backend, (dy, x, gate) = self._backend_for(dy=dy, x=x, gate=gate)
        dy = self._signal("dy", dy, self.output_features)
        x = self._signal("x", x, self.input_features)
        dtype, axis = (
            np.result_type(dy.dtype, x.dtype) if dtype is None else float_type(dtype),
            self._batch_axis,
        )
        if dy.shape[axis] != x.shape[axis]:
            raise InputError(
                f"dy has a batch of {dy.shape[axis]}, but x has one of {x.shape[axis]}"
            )
        return backend.updat(dy, x, dtype, self._gate(gate))

    def l2_normalize(self, weights: Any, gain: Any = None, epsilon: float = EPSILON) -> Result:
        """Scales each output feature, over all its blocks, to the length 1 or to its `gain`."""
        return self.normalizer.to(self.device).forward(weights, gain, epsilon, self._weights)

    def l2_normalize_grad(
        self, gradient: Any, weights: Any, gain: Any = None, epsilon: float = EPSILON
    ) -> tuple[Result, Result | None]:
        """From the gradient of `l2_normalize`'s result, those of `weights` and `gain`."""
        normalizer = self.normalizer.to(self.device)
        return normalizer.backward(gradient, weights, gain, epsilon, self._weights)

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
        shapes = (self.input_features,), (self.output_features,)
        save_products(device, products, batch, shapes, float_type(dtype), folder, name)

    def tiling(self, is_adjoint: bool) -> Tiling:
        """Blocks are [input, output], so the forward product is the adjoint one."""
        return self._cpu.tiling(is_adjoint)

    @property
    def _batch_axis(self) -> int:
        return 1 - self.feature_axis

    def _gpu_backend(self, queue: Queue) -> GatedProductBackend:
        return GpuProducts(queue, self._tables.get(queue, self._new_products))

    def _new_products(self) -> Products:
        blocks = (
            self._layout.rows,
            self._layout.columns,
            (self.input_features, self.output_features),
        )
        return Products(*blocks, self.weight_shape, [], True, self._batch_axis)

    def _gate(self, given: Any) -> Array | None:
        return None if given is None else floats("gate", given, [len(self.coordinates)])

    def _signal(self, name: str, given: Any, features: int) -> Array:
        return floats(name, given, ["N", features] if self.feature_axis else [features, "N"])

    def _weights(self, given: Any, name: str = "weights") -> Array:
        array, (count, side, _) = floats(name, given), self.weight_shape
        if array.shape not in (self.weight_shape, (count * side * side,)):
            block = min(array.size // side**2, count - 1)
            raise InputError(
                f"{name} must be flat or {describe(self.weight_shape)}, not {describe(array.shape)}"
                + f": block {block}, at {self.block_coord(block)}, "
                + ("is incomplete" if array.size < count * side**2 else "is the last")
            )
        return array


def _checked_mask(layout: Any) -> Array:
    mask = as_array("layout", layout)
    if mask.ndim != 2 or mask.dtype.kind not in "biuf":
        raise InputError("the layout must be a matrix of 0 and 1, [input blocks, output blocks]")
    for row, column in np.argwhere((mask != 0) & (mask != 1)):
        raise InputError(
            f"block ({row}, {column}) of the layout is {mask[row, column]}, not 0 or 1"
        )
    if not mask.any():
        raise InputError("the layout has no block")
    return mask


def _in_morton_order(coordinates: Array) -> Array:
    """The input's bits take the even places of the code."""
    bits = range(int(coordinates.max()).bit_length())
    codes = np.zeros(len(coordinates), np.int64)
    for bit in bits:
        codes |= ((coordinates >> bit & 1) @ [1, 2]) << 2 * bit
    return coordinates[np.argsort(codes)]
