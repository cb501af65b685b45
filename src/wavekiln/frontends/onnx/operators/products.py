"""Matrix products, Einsum and Det."""

from wavekiln.errors import ModelError
from wavekiln.frontends.onnx.registry import operator
from wavekiln.operators import determinant, products
from wavekiln.operators.einsum import einsum
from wavekiln.operators.shapes import moveaxis
from wavekiln.operators.traced import Traced

operator("MatMul")(products.matmul)


@operator("Gemm", since=7)
def gemm(
    a: Traced,
    b: Traced,
    c: Traced | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    trans_a: int = 0,
    trans_b: int = 0,
) -> Traced:
    if b.ndim != 2:
        raise ModelError(f"Gemm multiplies by a matrix, not by the shape {b.shape}")
    if trans_a and a.ndim > 1:
        a = moveaxis(a, -1, -2)
    y = _scaled(a @ (b.transpose() if trans_b else b), alpha)
    if c is not None and beta != 0:
        y = y + _scaled(c, beta).broadcast_to(y.shape)
    return y.astype(a.dtype)


@operator("Einsum", since=12)
def einstein_sum(*operands: Traced, equation: str) -> Traced:
    return einsum(equation, *operands)


@operator("Det", since=11)
def det(x: Traced) -> Traced:
    return determinant.det(x)


def _scaled(x: Traced, factor: float) -> Traced:
    if factor == 1:
        return x
    return x * (int(factor) if x.dtype.kind != "f" and factor.is_integer() else factor)
