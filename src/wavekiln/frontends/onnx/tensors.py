"""Stored tensors as arrays, whether they lie in the model or in files beside it."""

import math
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import onnx

from wavekiln.errors import ModelError, UnsupportedError
from wavekiln.files import protect
from wavekiln.frontends.limits import check_shape
from wavekiln.frontends.onnx.limits import check_densified
from wavekiln.frontends.onnx.registry import Item, element_type
from wavekiln.ir import Array, DType, Parameter
from wavekiln.operators.quantization import unpack_codes
from wavekiln.operators.traced import Traced, constant, parameter

WEIGHTED_OPERATORS = (
    *("Add", "Conv", "ConvTranspose", "Einsum", "Gemm", "GRU", "LSTM", "MatMul", "Mul", "PRelu"),
    *("RNN", "BatchNormalization", "GroupNormalization", "InstanceNormalization"),
    *("LayerNormalization", "RMSNormalization", "Attention", "BiasGelu", "FastGelu", "FusedConv"),
    *("FusedGemm", "FusedMatMul", "EmbedLayerNormalization", "SimplifiedLayerNormalization"),
    *("SkipLayerNormalization", "SkipSimplifiedLayerNormalization", "MatMulNBits"),
)
# The integers that are narrower than a byte: their bits, and the type that they are read as.
NARROW_TYPES: dict[int, tuple[int, DType]] = {
    onnx.TensorProto.INT4: (4, np.dtype(np.int8)),
    onnx.TensorProto.UINT4: (4, np.dtype(np.uint8)),
    onnx.TensorProto.INT2: (2, np.dtype(np.int8)),
    onnx.TensorProto.UINT2: (2, np.dtype(np.uint8)),
}


class NarrowCodes(Traced):
    """Stored integers of fewer than eight bits, each widened to a byte."""

    def __init__(self, codes: Array, bits: int) -> None:
        super().__init__(constant(codes).value)
        self.bits = bits


def check_narrow_codes(operator: str | None, items: Iterable[Item]) -> None:
    """Any other operator would saturate, wrap or return them as the bytes that stand in."""
    is_dequantised = operator in ("DequantizeLinear", "GatherBlockQuantized")
    for item in items:
        if isinstance(item, NarrowCodes) and not is_dequantised:
            raise UnsupportedError(
                f"the element type {item.dtype.name[:-1]}{item.bits} is not supported, "
                "except in stored weights that are dequantised"
            )


def stored(array: Array, is_initializer: bool = False) -> Traced:
    """Floats are taken for trained weights, except for a lone number."""
    is_weight = array.dtype.kind == "f" and (array.ndim > 0 if is_initializer else array.size > 1)
    return parameter(array) if is_weight else constant(array)


def check_weights(operator: str, inputs: Mapping[str, Item]) -> None:
    """Training that has diverged leaves NaN. Elsewhere, or alone, it may be meant as a marker."""
    for name, item in inputs.items() if operator in WEIGHTED_OPERATORS else ():
        leaf = item.value.primitive if isinstance(item, Traced) else None
        if isinstance(leaf, Parameter) and leaf.array.size > 1 and np.isnan(leaf.array.min()):
            raise ModelError(f"its weights {name!r} hold NaN")


class TensorReader:
    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self.has_read_files = False

    def initializer(self, tensor: onnx.TensorProto | onnx.SparseTensorProto) -> Traced:
        if isinstance(tensor, onnx.SparseTensorProto) or tensor.data_type not in NARROW_TYPES:
            return stored(self.read(tensor), is_initializer=True)
        shape, (bits, dtype) = tuple(tensor.dims), NARROW_TYPES[tensor.data_type]
        check_shape(shape)
        size = -(-math.prod(shape) * bits // 8)
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            content = self._external_bytes(tensor, size)
        else:
            content = tensor.raw_data or np.array(tensor.int32_data).astype(np.uint8).tobytes()
        codes = unpack_codes(_from_bytes(tensor.name, content, dtype, (size,)), bits)
        return NarrowCodes(codes[: math.prod(shape)].reshape(shape), bits)

    def read(self, tensor: onnx.TensorProto | onnx.SparseTensorProto) -> Array:
        shape = tuple(tensor.dims)
        check_shape(shape)
        if isinstance(tensor, onnx.SparseTensorProto):
            return self._densified(tensor, shape)
        dtype = element_type(tensor.data_type)
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            content = self._external_bytes(tensor, math.prod(shape) * dtype.itemsize)
            return _from_bytes(tensor.name, content, dtype, shape)
        if tensor.HasField("raw_data"):
            return _from_bytes(tensor.name, tensor.raw_data, dtype, shape)
        try:
            return onnx.numpy_helper.to_array(tensor)
        except ValueError:
            raise ModelError(f"the data of {tensor.name!r} do not fit its shape {shape}") from None

    def _densified(self, tensor: onnx.SparseTensorProto, shape: tuple[int, ...]) -> Array:
        values, indices = self.read(tensor.values), self.read(tensor.indices)
        check_densified(tensor.values.name, math.prod(shape) * values.itemsize)
        try:
            dense = np.zeros(shape, values.dtype)
            dense.flat[np.ravel_multi_index(indices.T, shape) if indices.ndim > 1 else indices] = (
                values.reshape(len(indices))
            )
        except (ValueError, IndexError, TypeError):
            raise ModelError(f"the sparse tensor {tensor.values.name!r} is malformed") from None
        return dense

    def _external_bytes(self, tensor: onnx.TensorProto, size: int) -> bytes:
        fields = {entry.key: entry.value for entry in tensor.external_data}
        location = fields.get("location", "")
        subject = f"the external data of {tensor.name!r}, {location!r},"
        if self.folder is None:
            raise ModelError(f"{subject} are not loaded; pass the model's path instead")
        try:
            offset, length = int(fields.get("offset", 0)), int(fields.get("length", size))
            path = (self.folder / location).resolve()
            is_plain = not Path(location).is_absolute() and ".." not in Path(location).parts
            if not is_plain or not path.is_relative_to(self.folder.resolve()):
                raise ModelError(f"{subject} must lie inside the model's own folder")
            if not path.is_file():
                raise ModelError(f"{subject} are missing")
            if length != size or not 0 <= offset <= path.stat().st_size - size:
                raise ModelError(f"{subject} do not hold {size} bytes at offset {offset}")
            self.has_read_files = True
            protect(path)
            with path.open("rb") as file:
                file.seek(offset)
                content: bytes = file.read(size)
            return content
        except (OSError, ValueError, RuntimeError) as error:
            raise ModelError(f"{subject} cannot be read: {error}") from None


def _from_bytes(name: str, content: bytes, dtype: DType, shape: tuple[int, ...]) -> Array:
    size = math.prod(shape) * dtype.itemsize
    if len(content) != size:
        raise ModelError(f"{name!r} holds {len(content)} bytes, but its shape {shape} takes {size}")
    layout = np.dtype(np.uint8) if dtype.kind == "b" else dtype.newbyteorder("<")
    return np.frombuffer(content, layout).astype(dtype, copy=False).reshape(shape)
