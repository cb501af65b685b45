"""What the operators ask of the processor or of a GPU. The arguments have been checked."""

from typing import Any, Protocol, TypeAlias

from wavekiln.ir import Array, DType

# A NumPy array, or a `DeviceArray` if an operand was on the GPU.
Result: TypeAlias = Any


class ProductBackend(Protocol):
    """The three modes of a matrix product or a convolution."""

    def fprop(self, weights: Array, x: Array) -> Result: ...

    def bprop(self, weights: Array, dy: Array) -> Result: ...

    def updat(self, dy: Array, x: Array, dtype: DType) -> Result: ...


class GatedProductBackend(Protocol):
    """The same modes, with a factor for each block."""

    def fprop(self, weights: Array, x: Array, gate: Array | None) -> Result: ...

    def bprop(self, weights: Array, dy: Array, gate: Array | None) -> Result: ...

    def updat(self, dy: Array, x: Array, dtype: DType, gate: Array | None) -> Result: ...


class EdgeBiasBackend(Protocol):
    def fprop(self, x: Array, gain: Array, bias: Array) -> Result: ...

    def bprop(self, dy: Array, x: Array, gain: Array) -> tuple[Result, Result, Result]: ...


class NormalizerBackend(Protocol):
    def forward(self, weights: Array, gain: Array | None, epsilon: float) -> Result: ...

    def backward(
        self, gradient: Array, weights: Array, gain: Array | None, epsilon: float
    ) -> tuple[Result, Result | None]: ...
