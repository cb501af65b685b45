import numpy as np
import pytest
from support.traced_runs import noise, run_traced, trace

from wavekiln.errors import ModelError
from wavekiln.operators.einsum import einsum

CASES = {
    "ij,jk": [(2, 3), (3, 4)],
    "ba": [(2, 3)],
    "aB": [(2, 3)],
    "ii": [(3, 3)],
    "iji->ji": [(3, 2, 3)],
    "...ii -> ...i": [(2, 3, 3)],
    "i,j->ji": [(2,), (3,)],
    "ij,kl->": [(2, 3), (4, 5)],
    ",i": [(), (3,)],
    "...ij,...jk": [(5, 1, 2, 3), (4, 3, 2)],
    "bi,oij,bj->bo": [(2, 3), (4, 3, 5), (2, 5)],
    "ij,ij->i": [(2, 3), (2, 1)],
}


@pytest.mark.parametrize("equation", CASES)
def test_matches_numpy(equation):
    operands = [noise(*shape, seed=seed) for seed, shape in enumerate(CASES[equation])]
    y = run_traced(
        lambda *x: einsum(equation, *x), *operands, open_axes=range(operands[0].ndim)[:1]
    )
    np.testing.assert_allclose(y, np.einsum(equation, *operands), atol=1e-5, strict=True)


@pytest.mark.parametrize("equation", ["i", "ijk", "ij,jk", "ij->k", "ij->ii", "i1", "ii"])
def test_refuses_a_wrong_equation(equation):
    with pytest.raises(ModelError):
        trace(lambda x: einsum(equation, x), noise(2, 3))
