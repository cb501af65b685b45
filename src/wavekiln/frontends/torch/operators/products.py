"""Matrix products and attention."""

from collections.abc import Sequence

from wavekiln.errors import UnsupportedError
from wavekiln.frontends.torch.operators.reductions import vector_norm
from wavekiln.frontends.torch.registry import operator
from wavekiln.operators import products
from wavekiln.operators.attention import scaled_dot_product_attention
from wavekiln.operators.determinant import det
from wavekiln.operators.einsum import einsum
from wavekiln.operators.precision import widened
from wavekiln.operators.traced import Traced


@operator("matmul", "mm", "bmm", "mv", "dot", "vdot", promotion="result")
def matmul(a: Traced, b: Traced) -> Traced:
    return products.matmul(a, b)


@operator("linear", promotion="result")
def linear(x: Traced, weight: Traced, bias: Traced | None) -> Traced:
    if weight.ndim == 2:
        return products.linear(x, weight, bias)
    return x @ weight if bias is None else x @ weight + bias


@operator("addmm", "addmv", "baddbmm", promotion="result")
def add_product(term: Traced, a: Traced, b: Traced, *, beta: float = 1, alpha: float = 1) -> Traced:
    return _added(a @ b, term, beta, alpha)


@operator("addbmm", promotion="result")
def add_products(
    term: Traced, a: Traced, b: Traced, *, beta: float = 1, alpha: float = 1
) -> Traced:
    return _added(products.contract(a, "bik", b, "bkj", "ij"), term, beta, alpha)


def _added(product: Traced, term: Traced, beta: float, alpha: float) -> Traced:
    # With a beta of zero, even NaN in the term is ignored.
    return product * alpha if beta == 0 else product * alpha + term * beta


@operator("einsum")
def summed(equation: str, operands: Sequence[Traced], *, path: object = None) -> Traced:
    is_half = operands[0].dtype == "float16"
    return einsum(equation, *(widened(x) if is_half else x for x in operands))


@operator("bilinear", promotion="result")
def bilinear(a: Traced, b: Traced, weight: Traced, bias: Traced | None) -> Traced:
    result = einsum("...i,oij,...j->...o", a, weight, b)
    return result if bias is None else result + bias


@operator("linalg_det", promotion="result")
def linalg_det(x: Traced) -> Traced:
    return det(x)


@operator("cdist", "_cdist_forward", promotion="result")
def cdist(a: Traced, b: Traced, order: float, mode: int | None) -> Traced:
    differences = a[..., :, None, :] - b[..., None, :, :]
    return vector_norm(differences, order, -1)


@operator("scaled_dot_product_attention")
def attention(
    query: Traced,
    key: Traced,
    value: Traced,
    mask: Traced | None,
    dropout: float,
    is_causal: bool,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Traced:
    """Without dropout."""
    if dropout:
        raise UnsupportedError("dropout_p must be 0, as it usually is in evaluation mode")
    return scaled_dot_product_attention(query, key, value, mask, is_causal, scale, enable_gqa)
