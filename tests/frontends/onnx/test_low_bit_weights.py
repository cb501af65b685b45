import ml_dtypes
import numpy as np
import pytest
from support.node_oracle import NodeModel, check_node, integers
from support.traced_runs import noise

from wavekiln.errors import UnsupportedError


def narrow(dtype, *shape):
    limits = ml_dtypes.iinfo(dtype)
    return np.random.default_rng(shape).integers(limits.min, limits.max + 1, shape).astype(dtype)


@pytest.mark.parametrize(
    ("bits", "zeros"),
    [*((bits, zeros) for bits in (2, 4, 8) for zeros in (None, "packed")), (4, "floats")],
)
@pytest.mark.parametrize("k", [96, 70])
def test_products(bits, zeros, k):
    zeros = {None: None, "packed": integers(5, -(-3 * bits // 8)), "floats": 7 + noise(5, 3)}[zeros]
    operands = (
        noise(2, 3, k),
        integers(5, 3, 4 * bits),
        noise(5, 3) / 2**bits,
        zeros,
        None,
        noise(5),
    )
    check_node("com.microsoft.MatMulNBits", *operands, K=k, N=5, bits=bits, block_size=32)


@pytest.mark.parametrize("quant_type", [0, 1])
def test_codebooks(quant_type):
    operands = noise(3, 21), integers(53), noise(7)
    check_node(
        "com.microsoft.MatMulBnb4", *operands, K=21, N=5, block_size=16, quant_type=quant_type
    )


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize("has_zeros", [False, True])
def test_narrow_types(dtype, has_zeros):
    indices, kind = np.int64([[4, 0, -1], [2, 2, 1]]), "com.microsoft.GatherBlockQuantized"
    zeros = narrow(dtype, 5, 3) if has_zeros else None
    table, scales = narrow(dtype, 5, 41), noise(5, 3)
    check_node(kind, table, indices, scales, zeros, block_size=16, fed=0)
    check_node("DequantizeLinear", table, scales, zeros, block_size=16, fed=0)
    zeros = None if zeros is None else zeros.T
    options = {"block_size": 16, "gather_axis": 1, "quantize_axis": 0, "fed": 0}
    check_node(kind, table.T, indices, scales.T, zeros, **options)


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("has_zeros", [False, True])
def test_tables_of_packed_bytes(bits, has_zeros):
    zeros = integers(5, -(-3 * bits // 8)) if has_zeros else None
    operands = integers(5, 6 * bits), np.int32([4, 0, 5, -2, -6]), noise(5, 3), zeros
    check_node("com.microsoft.GatherBlockQuantized", *operands, bits=bits, block_size=16, fed=0)


def test_narrow_types_are_never_taken_for_bytes():
    with pytest.raises(UnsupportedError, match="type int4 is not supported"):
        NodeModel("QuantizeLinear", noise(4), np.float32(0.1), narrow(ml_dtypes.int4)).graph()


@pytest.mark.parametrize("options", [{"weight_prepacked": 1}, {"bits": 3}, {"accuracy_level": 5}])
def test_other_forms_are_refused(options):
    operands = noise(3, 16), integers(5, 1, 8), noise(5, 1)
    with pytest.raises(UnsupportedError, match=next(iter(options))):
        NodeModel("com.microsoft.MatMulNBits", *operands, K=16, N=5, block_size=16, **options).run()
