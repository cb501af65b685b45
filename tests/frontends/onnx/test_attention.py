"""Operators that come from their schemas' function bodies, with open batches and lengths."""

import numpy as np
import pytest
from support.node_oracle import check_node
from support.traced_runs import noise


@pytest.mark.parametrize("is_causal", [0, 1])
def test_attention_with_grouped_heads(is_causal):
    operands = noise(3, 5, 16), noise(3, 5, 8), noise(3, 5, 8, seed=1)
    options = {"q_num_heads": 4, "kv_num_heads": 2, "is_causal": is_causal}
    check_node("Attention", *operands, opset=23, fed=3, open_axes=(0, 1), **options)


@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotary_embedding(interleaved):
    operands = noise(3, 2, 5, 8), noise(9, 4), noise(9, 4, seed=1), np.arange(15).reshape(3, 5) % 9
    options = {"interleaved": interleaved, "open_axes": (0, 2)}
    check_node("RotaryEmbedding", *operands, opset=23, fed=4, **options)
