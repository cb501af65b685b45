import numpy as np
import pytest
import torch
from support.traced_runs import noise, run_traced

from wavekiln.errors import ModelError
from wavekiln.operators.attention import scaled_dot_product_attention

ALLOWED = (noise(5, 7) > 0) & (np.arange(5) != 2)[:, None]  # The third query sees nothing.
ADDED = np.where(ALLOWED, noise(2, 4, 5, 7), -np.inf).astype(np.float32)


@pytest.mark.parametrize(
    ("key_heads", "value_heads", "masks", "options"),
    [
        (4, 4, [], {}),
        (4, 4, [], {"is_causal": True, "scale": 0.3}),
        (4, 4, [ALLOWED], {}),
        (2, 2, [ADDED], {"enable_gqa": True}),
        (2, 1, [], {"enable_gqa": True, "is_causal": True}),
    ],
)
def test_attention_means_what_it_does_in_pytorch(key_heads, value_heads, masks, options):
    arrays = [noise(2, 4, 5, 8), noise(2, key_heads, 7, 8), noise(2, value_heads, 7, 3), *masks]
    expected = torch.nn.functional.scaled_dot_product_attention(
        *map(torch.from_numpy, arrays), **options
    )
    result = run_traced(lambda *x: scaled_dot_product_attention(*x, **options), *arrays)
    np.testing.assert_allclose(result, expected, atol=1e-5)


def test_heads_that_form_no_groups_are_refused():
    arrays = noise(4, 5, 8), noise(3, 5, 8), noise(3, 5, 8)
    with pytest.raises(ModelError, match="3 heads"):
        run_traced(lambda *x: scaled_dot_product_attention(*x, enable_gqa=True), *arrays)
