"""Dense layers and matrix products."""

import numpy as np

from wavekiln.errors import UnsupportedError
from wavekiln.frontends.tflite.codes import activated, check_symmetric, check_types, coded, recoded
from wavekiln.frontends.tflite.registry import QUANTIZED, SIGNED, operator
from wavekiln.frontends.tflite.tensors import Grid, Tensor
from wavekiln.frontends.tflite.weighted_sums import WeightedSum
from wavekiln.operators.fixed_point import LARGEST_ROUNDED, rescale_wide, round_product
from wavekiln.operators.rescaling import rescale_once
from wavekiln.operators.shapes import moveaxis
from wavekiln.operators.traced import Traced


@operator("FULLY_CONNECTED", QUANTIZED)
def fully_connected(
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    *,
    fused_activation_function: int = 0,
    keep_num_dims: bool = False,
    asymmetric_quantize_inputs: bool = False,
    quantized_bias_type: int = 0,  # The bias says the same.
    result: Grid,
) -> Traced:
    layer, (outputs, inputs) = WeightedSum(weights, bias), weights.shape
    rows = Tensor(x.declaration, x.data.reshape(-1, inputs))
    if x.is_real:
        y = activated(layer.real(rows.data, asymmetric_quantize_inputs), fused_activation_function)
    else:
        sums, factors = layer.sums(rows), layer.factors(x, result)
        if sums.dtype == np.int64 and factors.min() * LARGEST_ROUNDED < 2**16:
            largest_bias = np.abs(bias.constant().astype(float)).max() if bias else 0
            if layer.terms * 2**22 + largest_bias >= LARGEST_ROUNDED:
                raise UnsupportedError("its sums could need more than 36 bits")
        if result.dtype == np.int16:
            y = coded(round_product(sums, factors), result, fused_activation_function)
        else:
            y = recoded(sums, factors, result, fused_activation_function, rescale_once)
    return y.reshape(*x.shape[:-1], outputs) if keep_num_dims else y


@operator("BATCH_MATMUL", SIGNED)
def batch_matmul(
    a: Tensor,
    b: Tensor,
    *,
    adj_x: bool = False,
    adj_y: bool = False,
    asymmetric_quantize_inputs: bool = False,
    result: Grid,
) -> Traced:
    """Both operands have the type of the result."""

    def product(left: Traced, right: Traced) -> Traced:
        left = moveaxis(left, -1, -2) if adj_x else left
        return left @ (moveaxis(right, -1, -2) if adj_y else right)

    check_types(a, b, result)
    if result.is_real:
        return product(a.data, b.data)
    check_symmetric(a, b, result)
    factor = a.scale * b.scale / result.scale
    if a.dtype == np.int8:
        return recoded(product(a.centered(), b.centered()), factor, result)
    return coded(rescale_wide(product(a.centered(np.int64), b.centered(np.int64)), factor), result)
