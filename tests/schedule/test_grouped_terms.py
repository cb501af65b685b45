"""A layer with few outputs fills its vectors with several terms of each sum."""

import numpy as np
import pytest
from support.checks import assert_close
from support.schedules import kernels, weights
from support.targets import assert_right_on, runner
from support.traced_runs import noise

from wavekiln.operators.arithmetic import sigmoid
from wavekiln.operators.convolution import conv
from wavekiln.operators.recurrent import gru
from wavekiln.operators.traced import parameter

X86 = ["avx2", pytest.param("avx512", marks=pytest.mark.slow)]


def blocks(inputs, outputs, side):
    """Some outputs keep no block, some an odd number, and some an even one."""
    kept = np.random.default_rng(0).random((inputs // side, outputs // side)) < 0.1
    kept[:, 3] = False
    return parameter(noise(inputs, outputs) * np.kron(kept, np.ones((side, side), np.float32)))


def layers(x):
    image = x.reshape((1, 13, 16, 16)).transpose((0, 3, 1, 2))
    return (
        x @ weights(256, 4) + weights(4),
        sigmoid(x @ weights(256, 3) + x[:, 6:134] @ weights(128, 3)) * x[:, :3],
        x[:, 1:255] @ weights(254, 2),
        x[:1] @ blocks(256, 128, 4) + weights(128),
        x[:1] @ blocks(256, 128, 2),
        conv(image, weights(4, 16, 3, 3), strides=[2, 2]).transpose((0, 2, 3, 1)),
    )


def groups(function, *arrays, **options):
    return [kernel.tiling.group for kernel in kernels(function, *arrays, **options)]


@pytest.mark.parametrize("target", X86)
def test_grouped_sums_are_right(target, monkeypatch):
    x = noise(13, 256)
    assert sum(group > 1 for group in groups(layers, x, target=target, sparse=True)) >= 5
    assert_right_on(target, monkeypatch, layers, [(x,)], 1e-5)


@pytest.mark.parametrize("target", X86)
def test_an_infinity_reaches_only_its_own_row(target, monkeypatch):
    x, matrix = noise(13, 256), noise(256, 3)
    x[5, -1], x[7, 0] = np.inf, np.nan
    run = runner(lambda x: x @ parameter(matrix), target, monkeypatch, example=(x,))
    (got,), want = run({"x": x}).values(), x @ matrix
    np.testing.assert_array_equal(got[[5, 7]], want[[5, 7]])
    assert_close(np.delete(got, [5, 7], 0), np.delete(want, [5, 7], 0), 1e-5)


def test_terms_stay_single_where_groups_do_not_suit():
    def recurrent(x):
        return gru(x, weights(12, 3), weights(12, 4), None, None, weights(1, 4))[0]

    assert groups(lambda x: x @ weights(256, 4), noise(13, 256)) == [2]
    assert groups(lambda x: x @ weights(256, 4), noise(13, 256), is_small=True) == [1]
    assert groups(lambda x: x @ weights(255, 4), noise(13, 255)) == [1]
    assert groups(lambda x: x[:, ::2] @ weights(128, 4), noise(13, 256)) == [1]
    assert set(groups(recurrent, noise(9, 1, 3))) == {1}
