"""What the scheduler makes of typical graphs. The random graphs check that it is right."""

import itertools

import numpy as np
import pytest
from support.checks import assert_matches_reference
from support.schedules import kernels, scheduled, weights
from support.traced_runs import noise, trace

from wavekiln.errors import UnsupportedError
from wavekiln.operators import control, shapes
from wavekiln.operators.activations import relu, silu
from wavekiln.operators.arithmetic import sigmoid, tanh
from wavekiln.operators.convolution import conv
from wavekiln.operators.recurrent import gru
from wavekiln.passes.simplify import simplify
from wavekiln.schedule.lower.lowering import lower
from wavekiln.schedule.memory.labelling import cheapest_labels
from wavekiln.schedule.program.formulas import reductions


def gated_layer(x):
    a, b = shapes.split(conv(x, weights(32, 16, 3), weights(32)), 2, 1)
    return tanh(a) * sigmoid(b) + x[:, :, 2:]


@pytest.mark.parametrize(
    ("function", "count"),
    [
        (lambda x: x.transpose([2, 0, 1])[::2].reshape([-1, 4, 4]), 1),
        (lambda x: silu(conv(x, weights(8, 16, 3), weights(8))), 1),
        (gated_layer, 1),
        (lambda x: shapes.concatenate([y := tanh(x), -y], 1), 2),
        (lambda x: control.scan(lambda c, f: ([tanh(c[0] + f[0])], []), [x[0, 0]], [x[0]])[0], 2),
    ],
)
def test_views_and_joins_cost_no_kernel(function, count):
    assert len(kernels(function, noise(1, 16, 40))) == count


@pytest.mark.parametrize("target", ["avx512", "avx2", "neon"])
@pytest.mark.parametrize(("channels", "frames", "vector_length"), [(3, 64, 64), (128, 1, 128)])
def test_the_vector_axis_follows_the_shape(target, channels, frames, vector_length):
    def layer(x):
        return conv(x, weights(channels, 5, 3))

    (kernel,) = kernels(layer, noise(1, 5, frames + 2), target=target)
    assert kernel.dims[kernel.tiling.vector_axis] == vector_length


def test_a_chain_of_strided_layers_reads_and_writes_contiguous_vectors():
    def chain(x):
        for _ in range(3):
            x = relu(conv(x, weights(64, 1, 3, 3), strides=[2, 2], groups=64))
            x = conv(x, weights(64, 64, 1, 1))
        return x

    for kernel in kernels(lambda x: chain(conv(x, weights(64, 3, 1, 1))), noise(1, 3, 31, 31))[:-1]:
        for access in (kernel.store, *kernel.reads()):
            assert (access.tile_strides or access.pattern.strides)[kernel.tiling.vector_axis] in (
                0,
                1,
            )


def test_the_arena_does_not_grow_with_depth():
    def chain(x):
        for _ in range(30):
            x = tanh(x @ weights(64, 64))
        return x

    assert scheduled(chain, noise(32, 64)).memory.arena_bytes <= 2 * 32 * 64 * 4 + 64


def test_long_chains_of_shared_values_stay_small():
    def chain(x):
        for _ in range(40):
            x = tanh(x * x + x)
        return x

    assert len(assert_matches_reference(chain, noise(50), tolerance=1e-4).report.kernels) <= 20


def test_a_loop_s_temporaries_keep_clear_of_the_frames_it_has_stacked():
    def step(carries, frames):
        state = carries[0] * tanh(frames[0])[:, None] + 1
        return [state], [frames[0] @ state]

    def loop(x):
        return control.scan(step, [weights(8, 8)], [x])[1]

    assert_matches_reference(loop, noise(5, 8))


def test_small_code_serves_layers_of_any_size():
    def network(x):
        for inputs, outputs in itertools.pairwise((16, 32, 48, 64, 96, 35, 19, 16)):
            x = relu(conv(x, weights(outputs, inputs, 3), weights(outputs)))
        return x

    def functions(optimize):
        options = {"optimize": optimize, "target": "portable"}
        model = assert_matches_reference(network, noise(1, 16, 33), **options)
        return len({kernel.function for kernel in model.report.kernels})

    assert functions("size") <= 4 < 7 <= functions("speed")


def test_an_absurd_amount_of_memory_is_refused():
    with pytest.raises(UnsupportedError, match="GiB"):
        scheduled(lambda x: x.broadcast_to((2**20, 2**20)), noise(1))


@pytest.mark.parametrize("target", ["wasm", "cortex-m7"])
def test_32_bit_addresses_lower_the_limit(target):
    with pytest.raises(UnsupportedError, match="needs 4 GiB; the limit is 2 GiB"):
        scheduled(lambda x: x.broadcast_to((2**15, 2**15)), noise(1), target=target)


@pytest.mark.parametrize("seed", range(10))
def test_labelling_is_exact_on_chains(seed):
    rng = np.random.default_rng(seed)
    costs = rng.random((6, 3)).tolist()
    pairs = {(n, n + 1): rng.random((3, 3)).tolist() for n in range(5)}

    def total(labels):
        own = sum(cost[label] for cost, label in zip(costs, labels, strict=True))
        return own + sum(table[labels[a]][labels[b]] for (a, b), table in pairs.items())

    assert total(cheapest_labels(costs, pairs)) == min(
        map(total, itertools.product(range(3), repeat=6))
    )


@pytest.mark.parametrize("taps, stride", [(9, 1), (31, 1), (16, 2), (75, 1)])
def test_the_rows_of_a_long_depthwise_filter_share_their_loads(taps, stride):
    def layer(x):
        filters = weights(32, 1, taps)
        y = conv(x.transpose([0, 2, 1]), filters, groups=32, strides=[stride])
        return y.transpose([0, 2, 1])

    x = noise(1, 150, 32)
    assert [kernel.tiling.slide for kernel in kernels(layer, x)] == [stride]
    assert_matches_reference(layer, x)


def test_a_lone_step_of_a_gru_computes_each_sum_once():
    def function(x, hidden):
        return gru(x, weights(48, 8), weights(48, 16), weights(48), None, hidden)[1]

    graph = simplify(trace(function, noise(1, 1, 8), noise(1, 16)))
    assert sum(len(reductions(step.value)) for step in lower(graph).steps) == 6
