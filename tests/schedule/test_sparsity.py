import numpy as np
import pytest
from support import nam_models
from support.checks import assert_close, assert_matches_reference
from support.traced_runs import noise

import wavekiln as wk
from wavekiln.operators.arithmetic import tanh
from wavekiln.operators.convolution import conv
from wavekiln.operators.recurrent import gru
from wavekiln.operators.traced import parameter
from wavekiln.operators.transposed_convolution import conv_transpose


def pruned(shape, block, zeros=0.85, seed=0):
    """Blocks span the first two axes; ragged ones at the edges are cut short."""
    grid = [-(-dim // side) for dim, side in zip(shape, block, strict=False)]
    keep = np.kron(np.random.default_rng(seed).random(grid) >= zeros, np.ones(block, bool))
    keep = keep[: shape[0], : shape[1]].reshape(*shape[:2], *[1] * (len(shape) - 2))
    return parameter(noise(*shape, seed=seed) * keep / 4)


def recurrent(x):
    weights = pruned((192, 64), (8, 4)), pruned((192, 64), (8, 4), seed=1)
    return gru(x, *weights, *[parameter(noise(192))] * 2, parameter(noise(1, 64)))[0]


LAYERS = {
    "vector": (lambda x: tanh(x @ pruned((128, 96), (4, 16)) + 1), (128,)),
    "single inputs": (lambda x: x @ pruned((67, 128), (1, 16), 0.9), (3, 67)),
    "ragged outputs": (lambda x: pruned((67, 64), (4, 4)) @ x, (64, 45)),
    "convolution": (lambda x: conv(x, pruned((64, 48, 3), (4, 4)), pads=[(1, 1)]), (2, 48, 50)),
    "strided image": (
        lambda x: conv(x, pruned((64, 32, 3, 2), (16, 2)), strides=[2, 2]),
        (1, 32, 9, 9),
    ),
    "groups": (lambda x: conv(x, pruned((96, 32, 2), (8, 4)), groups=2), (1, 64, 30)),
    "transposed": (
        lambda x: conv_transpose(x, pruned((48, 64, 4), (4, 8)), strides=[2]),
        (1, 48, 20),
    ),
    "all zero": (lambda x: x @ pruned((64, 64), (4, 4), 1) + x, (5, 64)),
    "recurrent": (recurrent, (7, 1, 64)),
}


@pytest.mark.parametrize("target", ["native", "portable"])
@pytest.mark.parametrize("name", LAYERS)
def test_zero_blocks_are_skipped(name, target):
    function, shape = LAYERS[name]
    layers = assert_matches_reference(function, noise(*shape), target=target).report.sparse_layers
    assert layers
    assert all(layer.is_used and layer.density < 0.35 for layer in layers)


def test_only_non_zero_blocks_are_stored_unless_that_is_turned_off():
    def layer(x):
        return x @ pruned((256, 256), (4, 16), 0.9)

    sparse, dense = (
        assert_matches_reference(layer, noise(256), sparse=x).report for x in (True, False)
    )
    assert sparse.weight_bytes < dense.weight_bytes / 7
    assert dense.sparse_layers == ()


def test_the_dense_kernel_stays_where_it_is_faster():
    def scattered(x):
        return x @ pruned((64, 256), (1, 1), 0.6)

    assert not any(
        x.is_used for x in assert_matches_reference(scattered, noise(64)).report.sparse_layers
    )


def test_other_zero_blocks_get_other_code():
    for seed in range(2):
        assert_matches_reference(lambda x, n=seed: x @ pruned((64, 64), (4, 16), seed=n), noise(64))


def test_a_sparse_model_streams():
    def layers(x):
        for seed in range(2):
            weight = pruned((32, 32, 3), (4, 4), 0.8, seed)
            x = x + tanh(conv(x, weight, parameter(noise(32)), dilations=[3], pads=[(6, 0)]))
        return x

    x = noise(1, 32, 300)
    model = wk.compile(layers, example=(x,), stream={"x": 2})
    assert [layer.is_used for layer in model.report.sparse_layers] == [True, True]
    assert_close(model(x), wk.compile(layers, example=(x,), sparse=False)(x))


def test_a_capture_stays_dense_unless_asked(tmp_path):
    document = nam_models.wavenet((32,), dilations=(2,))
    document["weights"][32 : 32 + 28 * 32 * 3] = [0.0] * (28 * 32 * 3)
    path = nam_models.write(document, tmp_path / "amp.nam")
    dense, sparse = wk.compile(path), wk.compile(path, sparse=True)
    assert not dense.report.sparse_layers
    assert sparse.report.sparse_layers[0].is_used
    assert_close(sparse(noise(200)), dense(noise(200)))
