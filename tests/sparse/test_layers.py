import copy

import numpy as np
import pytest
import torch
from sparse.dense_twin import RAGGED, assert_near, uniform

import wavekiln as wk
from wavekiln.sparse import EdgeBias, nn


def chain(is_normalized):
    torch.manual_seed(0)
    options = {"normalize": is_normalized, "gain": is_normalized}
    layers = torch.nn.Sequential(
        nn.BlockSparseConv(RAGGED, 3, strides=2, transposed=True, normalize=is_normalized),
        nn.EdgeBias(EdgeBias(3, 6), 5),
        nn.BlockSparseLinear([[1, 0, 1], [0, 0, 1], [1, 0, 1]], 2, **options),
    )
    for parameter in layers.parameters():
        torch.nn.init.uniform_(parameter, -1, 1)
    return layers


def test_gradients_match_finite_differences():
    layers = chain(is_normalized=True).double()
    parameters = dict(layers.named_parameters())

    def run(x, *values):
        return torch.func.functional_call(layers, dict(zip(parameters, values, strict=True)), x)

    x = torch.tensor(uniform(2, 7, 3, dtype="float64"), requires_grad=True)
    assert torch.autograd.gradcheck(run, (x, *parameters.values()))


def test_compiled_layers_agree():
    layers, x = chain(is_normalized=True), uniform(2, 7, 3)
    want = copy.deepcopy(layers).double()(torch.tensor(x).double())
    assert_near(wk.compile(layers, example=(torch.tensor(x),))(x), want)


def test_a_compiled_layer_stays_sparse_and_streams():
    groups = np.random.default_rng(0).permutation(256).reshape(32, 8)
    bck = [(groups[(3 * k + j) % 32], groups[k]) for k in range(32) for j in (0, 5)]
    layer, x = nn.BlockSparseConv(bck, 3, dilations=2), uniform(1, 256, 20)
    model = wk.compile(layer, example=(torch.tensor(x),), stream={"x": 2}, block=8)
    assert_near(model(x), layer(torch.tensor(x)))
    assert model.report.multiply_adds == 8 * layer.weight.numel()
    assert model.report.weight_bytes < 1.5 * layer.weight.nbytes


def test_bad_arguments():
    with pytest.raises(wk.InputError, match="normalize=True"):
        nn.BlockSparseLinear([[1]], gain=True)
    with pytest.raises(wk.InputError, match="share output channel"):
        nn.BlockSparseConv(RAGGED, 3, normalize=True, gain=True)
    with pytest.raises(wk.InputError, match=r"1 axes after \[N, C\], not 2"):
        nn.BlockSparseConv(RAGGED, 3)(torch.zeros(1, 7, 4, 4))
    with pytest.raises(wk.UnsupportedError, match="not on 'meta'"):
        nn.BlockSparseConv(RAGGED, 3)(torch.zeros(1, 7, 4, device="meta"))
