"""ONNX Runtime's operators for weights of a few bits, with a scale for each block of them."""

import numpy as np

from wavekiln.errors import ModelError, UnsupportedError
from wavekiln.frontends.onnx.registry import MICROSOFT, constant_array, expect_default, operator
from wavekiln.frontends.onnx.tensors import NarrowCodes
from wavekiln.ir import Array
from wavekiln.operators.arithmetic import floor, where
from wavekiln.operators.dims import normalize_axis
from wavekiln.operators.indexing import take
from wavekiln.operators.products import linear
from wavekiln.operators.quantization import BYTE, centered, pack_codes, unpack_codes
from wavekiln.operators.shapes import merge_axes, moveaxis, pad_axis, stack
from wavekiln.operators.traced import Traced, constant

# What the sixteen codes of bitsandbytes stand for: a tiny float, and quantiles of a normal law.
_FP4 = np.array([0, 1 / 16, 8, 12, 4, 6, 2, 3]) / 12
_NF4 = [-1.0, -0.6961928, -0.52507305, -0.39491749, -0.28444138, -0.18477343, -0.09105004, 0.0,
        0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684,
        1.0]  # fmt: skip
CODEBOOKS = {0: np.array([*_FP4, *-_FP4], np.float32), 1: np.array(_NF4, np.float32)}


@operator("MatMulNBits", domain=MICROSOFT)
def matmul_n_bits(
    x: Traced,
    weight: Traced,
    scales: Traced,
    zero_points: Traced | None = None,
    groups: Traced | None = None,
    bias: Traced | None = None,
    *,
    k: int,
    n: int,
    block_size: int,
    accuracy_level: int = 0,
    bits: int = 4,
    weight_prepacked: int = 0,
) -> Traced:
    """2, 4 or 8 bits, without `g_idx`. It computes in float32, as any `accuracy_level` allows."""
    if groups is not None:
        raise UnsupportedError("the input 'g_idx' is not supported")
    expect_default("weight_prepacked", weight_prepacked)
    _check_blocks(bits, block_size)
    if accuracy_level not in range(5):
        raise UnsupportedError(f"the accuracy_level {accuracy_level} is not supported")
    blocks = -(-k // block_size)
    codes = constant(unpack_codes(_bytes(weight, "B").reshape(n, -1), bits))
    if zero_points is None:
        zero_points = constant(2 ** (bits - 1), BYTE)
    elif zero_points.dtype.kind != "f":
        unpacked = unpack_codes(_bytes(zero_points, "zero_points").reshape(n, -1), bits)
        zero_points = constant(unpacked[:, :blocks])
    offsets = zero_points.reshape((n, blocks, 1)) if zero_points.ndim else zero_points
    numbers = centered(codes.reshape((n, blocks, block_size)), offsets)
    matrix = merge_axes(numbers * scales.reshape((n, blocks, 1)), 1).narrow(1, 0, k)
    return linear(x, matrix, bias).astype(x.dtype)


@operator("MatMulBnb4", domain=MICROSOFT)
def matmul_bnb4(
    x: Traced,
    weight: Traced,
    absmax: Traced,
    *,
    k: int,
    n: int,
    block_size: int,
    quant_type: int,
    training_mode: int = 0,
    trans_b: int = 1,
) -> Traced:
    """Its weights are widened to float32 in the weights file."""
    expect_default("training_mode", training_mode)
    _check_blocks(4, block_size)
    if quant_type not in CODEBOOKS:
        raise UnsupportedError(f"the quant_type {quant_type} is not supported")
    pairs = unpack_codes(_bytes(weight, "B").reshape(-1, 1), 4)[:, ::-1]  # the high half is first
    numbers = constant(CODEBOOKS[quant_type][pairs.reshape(-1)]).with_dim(0, k * n + k * n % 2)
    numbers = pad_axis(numbers, 0, 0, -numbers.size % block_size).reshape((-1, block_size))
    scaled = numbers * absmax.reshape((numbers.shape[0], 1))
    matrix = scaled.reshape((-1,)).narrow(0, 0, n * k).reshape((n, k))
    return linear(x, matrix if trans_b else matrix.T).astype(x.dtype)


@operator("GatherBlockQuantized", domain=MICROSOFT)
def gather_block_quantized(
    table: Traced,
    indices: Traced,
    scales: Traced,
    zero_points: Traced | None = None,
    *,
    bits: int = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Traced:
    """Of integers of 2, 4 or 8 bits, with blocks along another axis than the indexed one."""
    indexed, blocked = (normalize_axis(axis, table.ndim) for axis in (gather_axis, quantize_axis))
    if indexed == blocked:
        raise UnsupportedError("blocks along the indexed axis are not supported")
    bits = table.bits if isinstance(table, NarrowCodes) else bits
    _check_blocks(bits, block_size)
    # Narrow types are centred on zero, and packed bytes on the middle of their range.
    is_shifted = isinstance(table, NarrowCodes) and table.dtype.kind == "i"
    middle = 2 ** (bits - 1) if is_shifted or not isinstance(table, NarrowCodes) else 0
    place = blocked if blocked < indexed else blocked + indices.ndim - 1
    is_inside = (indices >= -table.shape[indexed]) & (indices < table.shape[indexed])
    indices = where(is_inside, indices, 0)

    def unsigned(x: Traced, role: str) -> Array:
        if not isinstance(x, NarrowCodes):
            return unpack_codes(_bytes(x, role), bits)
        return constant_array(x, role).astype(BYTE) + BYTE.type(middle * is_shifted)

    def rows(x: Traced) -> Traced:
        return moveaxis(take(x, indices, indexed), place, -1)

    def packed_rows(codes: Array) -> Traced:
        packed = np.moveaxis(pack_codes(np.moveaxis(codes, blocked, -1), bits), -1, blocked)
        return _unpacked(rows(constant(packed)), bits)

    codes = unsigned(table, "data")
    length, blocks = codes.shape[blocked], -(-codes.shape[blocked] // block_size)
    numbers = packed_rows(codes)
    numbers = pad_axis(numbers, -1, 0, blocks * block_size - numbers.shape[-1])
    numbers = numbers.reshape((*numbers.shape[:-1], blocks, block_size))
    if zero_points is None:
        numbers = numbers - middle
    else:
        offsets = packed_rows(unsigned(zero_points, "zero_points")).narrow(-1, 0, blocks)
        numbers = numbers - offsets[..., None]
    y = numbers * rows(scales.with_dim(blocked, blocks))[..., None]
    y = moveaxis(merge_axes(y, y.ndim - 2).narrow(-1, 0, length), -1, place)
    is_inside = is_inside.reshape((*indices.shape, *[1] * (table.ndim - 1 - indexed)))
    return where(is_inside, y, 0).astype(scales.dtype)


def _unpacked(packed: Traced, bits: int) -> Traced:
    """`unpack_codes` at run time, as floats."""
    rest, codes = packed.astype(np.float32), []
    for _ in range(8 // bits - 1):
        higher = floor(rest * 2.0**-bits)
        codes.append(rest - higher * 2**bits)
        rest = higher
    return merge_axes(stack([*codes, rest], -1), packed.ndim - 1)


def _bytes(x: Traced, role: str) -> Array:
    if x.dtype != BYTE:
        raise ModelError(f"the input {role!r} cannot be a tensor of {x.dtype}")
    return constant_array(x, role)


def _check_blocks(bits: int, block_size: int) -> None:
    if bits not in (2, 4, 8):
        raise UnsupportedError(f"weights of {bits} bits are not supported")
    if block_size < 16 or block_size.bit_count() != 1:
        raise ModelError(f"a block cannot have {block_size} weights")
