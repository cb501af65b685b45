import inspect
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from support.numpy_oracle import assert_same, random_array, random_shape

from wavekiln import ops

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

SPECIAL = [0, -0.0, 1, -1, 0.5, -2.5, 1000, 1e-3, 1e-40, 3e38, np.inf, -np.inf, np.nan]


def broadcasting_arrays(rng, dtypes):
    shape = random_shape(rng, rng.integers(5))
    tails = (shape[rng.integers(len(shape) + 1) * rng.integers(2) :] for _ in dtypes)
    shapes = [[1 if rng.random() < 0.2 else dim for dim in tail] for tail in tails]
    return [random_array(rng, *pair) for pair in zip(shapes, dtypes, strict=True)]


@pytest.mark.parametrize(
    "name, dtypes, ulps",
    [
        ("add", "f4 f4", 0),
        ("add", "? ?", 0),
        ("subtract", "u1 i2", 0),
        ("multiply", "f2 i1", 0),
        ("divide", "i4 i8", 0),
        ("floor_divide", "i1 i1", 0),
        ("mod", "f8 f4", 0),
        ("less", "i8 u8", 0),
        ("greater_equal", "f4 f4", 0),
        ("where", "? f4 i4", 0),
        ("clip", "i1 f8 f4", 0),
        ("floor", "i4", 0),
        ("tanh", "f4", 4),
        ("sinh", "i1", 1),
    ],
)
def test_values_dtypes_and_layouts(rng, forbid_compiler, name, dtypes, ulps):
    for _ in range(150):
        arrays = broadcasting_arrays(rng, dtypes.split())
        got, want = getattr(ops, name)(*arrays), np.asarray(getattr(np, name)(*arrays))
        assert_same(got, want, ulps)
        if got.size and min(got.shape, default=2) > 1:
            assert got.strides == want.strides
        forbid_compiler()


@pytest.mark.parametrize("name", ["arctan2", "hypot", "maximum", "power"])
def test_special_values(name):
    a = np.array(SPECIAL, np.float32)
    want = getattr(np, name)(a[:, None], a)
    np.testing.assert_allclose(getattr(ops, name)(a[:, None], a), want, rtol=5e-7, atol=1e-44)


def test_logarithms_are_exact_at_powers():
    assert_same(ops.log10(10.0 ** np.arange(20)), np.arange(20.0))


@pytest.mark.parametrize(
    "name, dtype, number",
    [
        ("add", "f4", 0.1),
        ("add", "f4", np.float64(0.1)),
        ("add", "i1", 100),
        ("less", "u1", -1),
        ("divide", "i1", 300),
    ],
)
def test_python_numbers_adapt_and_numpy_scalars_do_not(rng, name, dtype, number):
    a = random_array(rng, (50,), dtype)
    assert_same(getattr(ops, name)(a, number), getattr(np, name)(a, number))


def test_a_python_integer_must_fit():
    ops.add(np.zeros(2, np.int8), 127)
    with pytest.raises(OverflowError, match="int8"):
        ops.add(np.zeros(2, np.int8), 128)
    with pytest.raises(OverflowError, match="64 bits"):
        ops.add(np.zeros(2), 2**64)


@pytest.mark.parametrize(
    "dtype, bounds",
    [
        ("f8", [(0.1, 2.5), (3.0, 1.0), (np.nan, 1.0), (0.0, np.nan), (-np.inf, 1e300)]),
        ("f4", [(0.1, 2.5), (3.0, 1.0), (np.nan, 1.0), (0.0, np.nan), (-np.inf, 1e300)]),
        ("i1", [(-3, 4), (3, 1), (-300, 2), (0, 2**40)]),
        ("i8", [(0.5, 2.5)]),
        ("f4", [(None, None)]),
    ],
)
def test_a_new_bound_of_clip_starts_no_compiler(rng, forbid_compiler, dtype, bounds):
    a = random_array(rng, (7, 33), dtype)
    a[0, 0] = np.nan if a.dtype.kind == "f" else -128
    for pair in bounds:
        got = ops.clip(a, *pair)
        assert_same(got, np.clip(a, *pair))
        assert not np.shares_memory(got, a)
        forbid_compiler()


def test_out_may_overlap_the_inputs_in_any_way(rng):
    def view(memory, shape, strides, start):
        return as_strided(memory[start:], shape, [4 * stride for stride in strides])

    for _ in range(600):
        shape = (int(rng.integers(1, 4)), int(rng.choice([1, 3, 40, 300])))
        choices = [(shape[1], 1), (-shape[1], 1), (1, shape[0]), (shape[1], -1), (2 * shape[1], 2)]
        a, b, out = ((shape, choices[rng.integers(5)], rng.integers(900, 903)) for _ in range(3))
        memory = rng.normal(size=3000).astype(np.float32)
        want = memory.copy()
        view(want, *out)[...] = view(memory, *a) + view(memory, *b)
        target = view(memory, *out)
        assert ops.add(view(memory, *a), view(memory, *b), out=target) is target
        assert_same(memory, want)


def test_out_takes_a_result_of_the_same_kind(rng):
    a, out = random_array(rng, (3, 9), "f8"), random_array(rng, (3, 9), "f2")
    assert_same(ops.add(a, a, out), np.add(a, a).astype("f2"))


def test_results_too_large_for_the_cache(rng):
    a = rng.normal(size=4_300_001).astype(np.float32)
    memory = np.zeros(len(a) + 4, np.float32)
    ops.add(a, a[::-1].copy(), out=memory[3:-1])
    assert_same(memory, np.pad(a + a[::-1], (3, 1)))


def test_other_array_likes():
    swapped = np.arange(3, dtype=">f4")
    assert_same(ops.add(swapped, memoryview(np.ones(3, np.float32))), swapped + np.float32(1))
    assert_same(ops.divide(np.int32(3), [1, 2]), np.array([3, 1.5]))


def test_denormals_are_left_alone():
    tiny = np.full(20, 1e-40, np.float32)
    assert_same(ops.add(tiny, tiny), tiny + tiny)
    assert_same(ops.cumsum(tiny), np.cumsum(tiny))


def test_threads(rng):
    arrays = [random_array(rng, (300, 300), "f4") for _ in range(16)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda a: ops.cumsum(ops.add(a, a)), arrays))
    for a, result in zip(arrays, results, strict=True):
        assert_same(result, np.cumsum(a + a, dtype=np.float64).astype(np.float32))


A = np.zeros((2, 3), np.float32)


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda: ops.add(A), TypeError, r"expected the arguments \(a, b, out=None\), but 'b'"),
        (lambda: ops.add(A, A, A, A), TypeError, "got 4 arguments"),
        (lambda: ops.add(A, A, where=A), TypeError, "got the keyword 'where'"),
        (lambda: ops.add(A, A, a=A), TypeError, "got 'a' twice"),
        (lambda: ops.add(A, "1"), TypeError, "expected an array or a number for 'b', got string"),
        (lambda: ops.add(A, None), TypeError, "for 'b', got null"),
        (lambda: ops.add(A, object()), TypeError, "'b': expected a bool, integer, float"),
        (lambda: ops.add(A, 1j), TypeError, "complex128 is not supported"),
        (lambda: ops.invert(A), TypeError, "expected dtypes for which it is defined, got float32"),
        (lambda: ops.add(A, A.T), ValueError, r"broadcast \(a is \[2, 3\], b is \[3, 2\]\)"),
        (lambda: ops.add(A, A, A[0]), ValueError, "'out' to have the result's shape"),
        (lambda: ops.add(A, A, np.broadcast_to(A, A.shape)), ValueError, "writable"),
        (lambda: ops.add(A, A, A.astype(int)), TypeError, "can hold float32"),
        (lambda: ops.add(A, A, [0]), TypeError, "expected an array for 'out'"),
    ],
)
def test_errors_say_what_was_expected(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_operators_describe_themselves():
    assert str(inspect.signature(ops.clip)) == "(a, a_min=None, a_max=None, out=None)"
    assert ops.tile.__name__ == "tile" and "Repeats" in ops.tile.__doc__
