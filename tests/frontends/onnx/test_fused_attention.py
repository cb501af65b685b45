import numpy as np
import pytest
from support.node_oracle import NodeModel, check_node, integers
from support.traced_runs import noise

import wavekiln as wk

FLAGS = np.int32([[1, 1, 1, 1, 1], [0, 0, 1, 1, 0]])
MASKS = [None, np.int32([5, 3]), FLAGS, np.int32(noise(2, 5, 5) > -0.5)]


@pytest.mark.parametrize("mask", [*MASKS, np.int32([5, 4, 0, 2])])
@pytest.mark.parametrize("unidirectional", [0, 1])
def test_attention(mask, unidirectional):
    operands = noise(2, 5, 6), noise(6, 28) / 2, noise(28), mask, None, noise(1, 2, 5, 5)
    options = {"num_heads": 2, "qkv_hidden_sizes": [8, 8, 12], "unidirectional": unidirectional}
    check_node("com.microsoft.Attention", *operands, mask_filter_value=-3.0, **options)


@pytest.mark.parametrize("new", [1, 2])
def test_attention_with_a_past(new):
    past, options = noise(2, 2, 2, 5 - new, 4), {"num_heads": 2, "unidirectional": 1, "outputs": 2}
    operands = noise(2, new, 6), noise(6, 24) / 2, noise(24), FLAGS | 1, past
    check_node("com.microsoft.Attention", *operands, scale=0.3, **options)
    weights, scales = integers(6, 24, dtype=np.int8) >> 1, (np.float32(0.01), noise(24) / 99)
    operands = integers(2, new, 6), weights, noise(24), *scales, np.int32([5, 4]), np.uint8(120)
    check_node("com.microsoft.QAttention", *operands, np.zeros(24, np.int8), past, **options)


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize("unidirectional", [0, 1])
def test_multi_head_attention(mask, unidirectional):
    operands = noise(2, 5, 8), noise(2, 5, 8, seed=1), noise(2, 5, 6), noise(22), mask
    options = {"num_heads": 2, "unidirectional": unidirectional, "mask_filter_value": -3.0}
    check_node("com.microsoft.MultiHeadAttention", *operands, noise(2, 1, 5, 5), **options)


def test_multi_head_attention_with_caches():
    kind, new = "com.microsoft.MultiHeadAttention", [noise(3, 2, 8, seed=n) for n in range(3)]
    past = noise(3, 2, 5, 4), noise(3, 2, 5, 4, seed=1)
    options = {"num_heads": 2, "fed": 3, "open_axes": [1]}
    check_node(kind, *new, noise(24), None, None, *past, unidirectional=1, outputs=3, **options)
    check_node(kind, new[0], *past, noise(24), num_heads=2)
    check_node(kind, new[0], noise(3, 7, 8), noise(3, 7, 8, seed=1), **options)


def grouped(new, past, *more, is_packed=False, length=None, **options):
    parts = [noise(1, new, 16 * heads, seed=n) for n, heads in enumerate((4, 2, 2))]
    parts = [np.concatenate(parts, -1), None, None] if is_packed else parts
    caches = noise(1, 2, past, 16), noise(1, 2, past, 16, seed=1)
    length = length or new + past
    operands = *parts, *caches, np.int32([length - 1]), np.int32(length), *more
    options |= {"num_heads": 4, "kv_num_heads": 2, "outputs": 3, "fed": 7}
    return NodeModel("com.microsoft.GroupQueryAttention", *operands, **options)


@pytest.mark.parametrize(("new", "past"), [(5, 0), (1, 6), (3, 4)])
def test_grouped_heads(new, past):
    tables = noise(9, 8), noise(9, 8, seed=1)
    grouped(new, past, scale=0.1).check()
    grouped(new, past, causal=0).check()
    grouped(new, past, local_window_size=3, is_packed=True).check()
    grouped(new, past, None, None, None, noise(1, 4, new, new + past)).check()
    grouped(new, past, *tables, do_rotary=1).check()
    grouped(new, past, *tables, do_rotary=1, rotary_interleaved=1).check()
    grouped(new, past, *tables, 2 + np.arange(new)[None], do_rotary=1).check()


def test_a_past_with_spare_room_fails_the_run():
    node = grouped(1, 6, length=4)
    with pytest.raises(wk.InputError, match="whole past"):
        node.run()


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("positions", [np.int64([2]), np.int64([[0, 3, 1], [8, 2, 2]])])
def test_rotary_embedding(interleaved, positions):
    kind, operands = "com.microsoft.RotaryEmbedding", (positions, noise(9, 4), noise(9, 4, seed=1))
    options = {"interleaved": interleaved, "fed": 2}
    check_node(kind, noise(2, 3, 16), *operands, **options)
    check_node(kind, noise(2, 5, 3, 8), *operands, **options)
    check_node(kind, noise(2, 3, 24), *operands, num_heads=2, rotary_embedding_dim=8, **options)


@pytest.mark.parametrize(
    "options", [{"softcap": 30.0}, {"smooth_softmax": 1}, {"k_quant_type": "PER_TENSOR"}]
)
def test_other_forms_are_refused(options):
    with pytest.raises(wk.UnsupportedError, match=next(iter(options))):
        grouped(1, 2, **options).graph()
