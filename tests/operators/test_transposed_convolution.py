import itertools

import numpy as np
import pytest
from support.traced_runs import noise, primitive_names, run_traced, trace

from wavekiln.operators.traced import parameter
from wavekiln.operators.transposed_convolution import conv_transpose, overlap_add


def scattered(x, weight, bias, stride, dilation, before, after):
    """Each input adds its copy of the kernel to the output."""
    margin, length = 16, (x.shape[2] - 1) * stride + (weight.shape[2] - 1) * dilation + 1
    y = np.zeros((len(x), weight.shape[1], length + 2 * margin))
    for place, tap in itertools.product(range(x.shape[2]), range(weight.shape[2])):
        y[..., margin + place * stride + tap * dilation] += x[..., place] @ weight[..., tap]
    return y[..., margin + before : margin + length - after] + bias[:, None]


@pytest.mark.parametrize("stride", [1, 2, 3, 4, 6])
@pytest.mark.parametrize("dilation", [1, 2, 3, 4])
def test_matches_scattering(stride, dilation):
    x, bias = noise(2, 3, 9), noise(4)
    crops = [(0, 0), (1, -2), (5, 3), (-3, 1)]
    for taps, crop, open_axes in itertools.product([1, 2, 5], crops, [(), (0, 2)]):
        weight = noise(3, 4, taps)

        def layer(x, weight, bias, crop=crop):
            options = {"strides": [stride], "dilations": [dilation], "crops": [crop]}
            return conv_transpose(x, weight, bias, **options)

        y = run_traced(layer, x, weight, bias, open_axes=open_axes)
        np.testing.assert_allclose(
            y, scattered(x, weight, bias, stride, dilation, *crop), atol=1e-5
        )


def test_a_large_dilation_adds_no_taps():
    weight = parameter(noise(2, 2, 4))
    graph = trace(lambda x: conv_transpose(x, weight, strides=[2], dilations=[101]), noise(1, 2, 9))
    windows = [node.primitive for node in graph.nodes if hasattr(node.primitive, "taps")]
    assert [window.taps for window in windows] == [2]
    assert not primitive_names(graph) & {"Gather", "Scatter"}


@pytest.mark.parametrize(("size", "hop", "dilation"), [(8, 4, 1), (7, 3, 1), (2, 5, 1), (3, 2, 3)])
def test_overlap_add(size, hop, dilation):
    frames, span = noise(2, 6, size), (size - 1) * dilation + 1
    expected = np.zeros((2, 5 * hop + span))
    for place in range(6):
        expected[:, place * hop : place * hop + span : dilation] += frames[:, place]
    y = run_traced(lambda x: overlap_add(x, hop, dilation), frames, open_axes=(0, 1))
    np.testing.assert_allclose(y, expected, atol=1e-6)


@pytest.mark.parametrize("taps, stride", [(3, 2), (5, 3), (2, 4)])
def test_an_infinity_reaches_only_the_outputs_under_its_kernel(taps, stride):
    x, weight, bias = noise(1, 3, 9), noise(3, 4, taps), noise(4)
    x[0, 1, 4] = np.inf
    got = run_traced(lambda *arrays: conv_transpose(*arrays, strides=[stride]), x, weight, bias)
    np.testing.assert_allclose(got, scattered(x, weight, bias, stride, 1, 0, 0), atol=1e-5)
