"""The operators that are not elementwise. After its first shape, none may start the compiler."""

import numpy as np
import pytest
from support.numpy_oracle import assert_same, random_array, random_shape

from wavekiln import ops

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def check(name, *arguments, ulps=0):
    """Where NumPy refuses, the operator must refuse alike."""
    try:
        want = getattr(np.fft if "fft" in name else np, name)(*arguments)
    except (ValueError, IndexError) as error:
        is_bad_index = isinstance(error, IndexError) and np.size(arguments[0])
        with pytest.raises(IndexError if is_bad_index else ValueError):
            getattr(ops, name)(*arguments)
    else:
        assert_same(getattr(ops, name)(*arguments), want, ulps)


def sizes(rng, *shape):
    return rng.integers(0, 5, shape).tolist()


@pytest.mark.parametrize(
    "name, dtype, rank, draw, ulps",
    [
        ("sum", "i1", 3, lambda rng: [(0, -1)], 0),
        ("sum", "?", 0, lambda rng: [], 0),
        ("mean", "f4", 2, lambda rng: [1], 4),
        ("std", "u1", 2, lambda rng: [0], 8),
        ("max", "f4", 3, lambda rng: [1], 0),
        ("argmin", "i4", 2, lambda rng: [], 0),
        ("cumsum", "f8", 3, lambda rng: [1], 0),
        ("sort", "f2", 2, lambda rng: [0], 0),
        ("tile", "f4", 2, lambda rng: [sizes(rng, 3)], 0),
        ("tile", "i2", 2, lambda rng: [sizes(rng)], 0),
        ("repeat", "?", 2, lambda rng: [sizes(rng), 1], 0),
        ("reshape", "f4", 3, lambda rng: [(-1, 1 + sizes(rng))], 0),
        ("flip", "f4", 2, lambda rng: [], 0),
        ("broadcast_to", "f4", 1, lambda rng: [sizes(rng, 2)], 0),
        ("pad", "f4", 2, lambda rng: [sizes(rng, 2, 2)], 0),
        ("pad", "i4", 1, lambda rng: [sizes(rng, 2), "reflect"], 0),
        ("pad", "i4", 1, lambda rng: [sizes(rng), "symmetric"], 0),
        ("pad", "i4", 1, lambda rng: [sizes(rng), "edge"], 0),
        ("take", "f4", 1, lambda rng: [rng.integers(-4, 4, (2, 3)), 0], 0),
        ("fft", "c16", 2, lambda rng: [], 16),
        ("irfft", "c8", 2, lambda rng: [int(rng.integers(1, 70)), 0], 8),
    ],
)
def test_one_array(rng, forbid_compiler, name, dtype, rank, draw, ulps):
    for _ in range(80):
        a = random_array(rng, random_shape(rng, rank), dtype)
        if a.size or name != "irfft":  # NumPy returns junk for an empty spectrum
            check(name, a, *draw(rng), ulps=ulps)
            forbid_compiler()


def test_matmul(rng, forbid_compiler):
    for _ in range(200):
        batch, rows, inner, columns, other = random_shape(rng, 5)
        a = random_array(rng, (rng.choice([batch, 1]), rows, inner), "f4")
        b = random_array(
            rng, (rng.choice([batch, 1, other]), rng.choice([inner, other]), columns), "f4"
        )
        check("matmul", a, b, ulps=16)
        forbid_compiler()


def test_concatenate(rng, forbid_compiler):
    for _ in range(100):
        rows, other, *widths = random_shape(rng, 4)
        a = random_array(rng, (rows, widths[0]), "i1")
        b = random_array(rng, (rng.choice([rows, rows, other]), widths[1]), "f4")
        check("concatenate", [a, b], 1)
        forbid_compiler()


def test_a_long_sum_keeps_its_digits():
    a = np.full((1, 3_000_000), 0.1, np.float32)
    assert_same(ops.mean(a, 1), a[:, 0])


def test_an_empty_result_takes_no_steps():
    empty = ops.tile(np.zeros((2, 0), np.float32), (2**15, 2**15, 2**30))
    assert empty.shape == (2**15, 2**16, 0)


def test_large_results_own_their_memory():
    a = np.arange(6, dtype=np.float32).reshape(2, 3)
    first, second = ops.tile(a, (2, 100, 100)), ops.tile(-a, (2, 100, 100))
    second += 1
    assert_same(first, np.tile(a, (2, 100, 100)))


def test_layers_against_torch(rng, forbid_compiler):
    torch = pytest.importorskip("torch")
    layers = torch.nn.functional
    for batch, channels, outputs, length in [(2, 4, 6, 23), (1, 2, 2, 5), (3, 6, 10, 40)]:
        x = random_array(rng, (batch, channels, length), "f4").copy()
        weight = random_array(rng, (outputs, channels // 2, 3), "f4").copy()
        bias = random_array(rng, (outputs,), "f4").copy()
        tx, tweight, tbias = map(torch.tensor, (x, weight, bias))
        y = layers.conv1d(tx, tweight, tbias, 2, 1, 2, 2)
        for got, want in [
            (ops.conv(x, weight, bias, 2, 1, 2, 2), y),
            (
                ops.conv_transpose(y, weight, strides=2, padding=1, groups=2),
                layers.conv_transpose1d(y, tweight, stride=2, padding=1, groups=2),
            ),
            (ops.max_pool(x, 3, 2, 1), layers.max_pool1d(tx, 3, 2, 1)),
            (ops.average_pool(x, 2, padding=1), layers.avg_pool1d(tx, 2, None, 1, False, False)),
            (ops.softmax(x, 1), layers.softmax(tx, 1)),
            (ops.layer_norm(x), layers.layer_norm(tx, (length,))),
            (ops.gelu(x), layers.gelu(tx)),
            (ops.leaky_relu(x, 1 / length), layers.leaky_relu(tx, 1 / length)),
        ]:
            assert_same(got, want.numpy(), ulps=8)
        forbid_compiler()


A = np.zeros((2, 3), np.float32)


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda: ops.tile(A, (2, -1)), ValueError, "expected a size of at least 0, got -1"),
        (lambda: ops.tile(A, 1.0), TypeError, "expected integers for 'reps', got float"),
        (lambda: ops.tile(A, [[2]]), TypeError, "flat sequence"),
        (lambda: ops.tile(A, 2**40), ValueError, "expected sizes below"),
        (lambda: ops.tile(A, [2**30] * 3), MemoryError, "not enough memory"),
        (lambda: ops.tile(A, [1] * 9), ValueError, "at most 8 axes"),
        (lambda: ops.sum(A, 2), ValueError, "axis 2 is out of range"),
        (lambda: ops.sum(A, 0.5), TypeError, "expected int for 'axis'"),
        (lambda: ops.sum(A + 1j), TypeError, "expected real numbers"),
        (lambda: ops.take(A, A), TypeError, "expected integers as indices"),
        (lambda: ops.pad(A, 1, "mean"), ValueError, "expected the mode constant, edge"),
        (lambda: ops.concatenate([]), ValueError, "at least one array"),
        (lambda: ops.concatenate(3), TypeError, "expected a sequence of arrays"),
    ],
)
def test_errors_say_what_was_expected(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_pending_sign_of_pytorch_is_not_dropped():
    negated = pytest.importorskip("torch").tensor([1 + 2j]).conj().imag
    for operator in (ops.sum, ops.negative):
        with pytest.raises(ValueError, match="resolve_neg"):
            operator(negated)
    assert ops.sum(negated.resolve_neg()) == -2
