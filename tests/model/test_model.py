import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from support.checks import assert_close
from support.traced_runs import noise

import wavekiln as wk
from wavekiln.operators.convolution import windows
from wavekiln.operators.indexing import flatnonzero, take
from wavekiln.operators.shapes import full
from wavekiln.operators.sizes import to_dims

A, B = noise(40, 300), noise(300, 50)


@pytest.fixture(scope="module")
def product():
    return wk.compile(lambda a, b: {"y": a @ b}, example=(A, B), shapes={"a": (None, 300)})


@pytest.mark.parametrize(
    "form",
    [np.asfortranarray, np.ndarray.tolist, torch.from_numpy, lambda a: a.astype(">f8"),
     lambda a: np.repeat(a, 2, 1)[:, ::2], lambda a: torch.tensor(a, requires_grad=True),
     lambda a: torch.tensor(-1j * a).conj().imag,
     lambda a: np.frombuffer(b"x" + a.tobytes(), np.float32, offset=1).reshape(a.shape)],
)  # fmt: skip
def test_any_form_of_array_is_taken(product, form):
    assert_close(product.run({"a": form(A), "b": B})["y"], A @ B)


def test_plain_feeds_are_not_checked_in_python(product, monkeypatch):
    stream = product.stream()
    monkeypatch.delattr("wavekiln.model.feeds.InputSlot.dense")
    for call in (product.run, stream.push):
        a = A[:7].copy()
        held = sys.getrefcount(a)
        assert_close(call({"b": B, "a": a})["y"], a @ B)
        assert sys.getrefcount(a) == held


def test_results_belong_to_the_caller(product):
    first = product(A, B)
    product(-A[:7], B)
    assert_close(first, A @ B)


@pytest.mark.parametrize(
    ("feeds", "words"),
    [
        ({"a": A}, "'b' is missing"),
        ({"a": A, "c": B}, "'b' is missing, and there is no input 'c'"),
        ({"a": A, "b": B, "c": B}, "there is no input 'c'"),
        ({"a": A, "b": B.reshape(50, 300)}, r"'b' needs the shape \[300, 50\]"),
        ({"a": A, "b": B.T}, r"'b' needs the shape \[300, 50\], not \[50, 300\]"),
        ({"a": A[0], "b": B}, "'a' needs the shape"),
        ({"a": A[:0], "b": B}, r"'a' is \[0, 300\]"),
        ({"a": A * 1j, "b": B}, "'a' needs the type float32"),
        ({"a": [[1], []], "b": B}, "'a' is not an array"),
        ([A, B], "expected a dict"),
    ],
)
def test_wrong_feeds_are_named(product, feeds, words):
    with pytest.raises(wk.InputError, match=words):
        product.run(feeds)
    with pytest.raises(wk.InputError, match=words):
        product.stream().push(feeds)


def test_threads_share_a_model(product):
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda rows: product(A[:rows], B), range(1, 41)))
    for rows, result in enumerate(results, 1):
        assert_close(result, A[:rows] @ B)


def test_a_model_pickles(product):
    assert_close(pickle.loads(pickle.dumps(product))(A, B), A @ B)


def test_process_needs_a_sound_model(product):
    with pytest.raises(wk.InputError, match="does not turn sound into sound"):
        product.stream().process(noise(8))


def test_indices_from_data_are_checked():
    model = wk.compile(lambda x, i: take(x, i, 0), example=(B, np.zeros(2, np.int64)))
    for bad in (300, -301, 2**62, -(2**63)):
        with pytest.raises(wk.InputError, match="index is out of range"):
            model(B, [0, bad])
    with pytest.raises(wk.InputError, match="needs the type int64"):
        model(B, [0.5, 1])
    assert_close(model(B, [-300, 299]), B[[0, 299]])


def test_sizes_from_data_get_memory_and_absurd_ones_an_error():
    def function(x, size):
        return flatnonzero(x > 0), full(to_dims(size), 1.5, np.float32)

    model = wk.compile(function, example=(A[0], np.ones(2, np.int64)))
    assert model.report.needs_allocation
    for x, size in [(A[0], [2, 3]), (-abs(A[0]), [0, 4]), (abs(A[0]), [300, 200])]:
        places, ones = model(x, size)
        assert_close(places, np.flatnonzero(x > 0))
        assert_close(ones, np.full(size, 1.5, np.float32))
    for size in ([-1, 3], [2**62, 2**62]):
        with pytest.raises(wk.Error):
            model(A[0], size)


def test_sizes_that_the_graph_cannot_take_are_an_error():
    shapes = {"x": (None,), "y": (None,)}
    model = wk.compile(lambda x, y: windows(x + y, 0, 5), example=(A[0], A[0]), shapes=shapes)
    assert model(A[0], A[0]).shape == (296, 5)
    for lengths in [(9, 8), (8, 9), (2, 2)]:
        with pytest.raises(wk.InputError, match="'x' is"):
            model(*(A[0, :length] for length in lengths))


def test_denormals_are_flushed_inside_only():
    tiny = np.full(8, 1e-39, np.float32)
    assert not wk.compile(lambda x: x * 2, example=(tiny,))(tiny).any()
    assert (tiny * 2).all()


def test_large_outputs_belong_to_the_caller_although_they_are_not_copied():
    def outer(x):
        square = x[:, None] * x
        return square, square, x.sum()

    x = noise(1500)
    model = wk.compile(outer, example=(x,))
    first, twin, total = model(x)
    row, address = first[3], first.ctypes.data
    twin[:] = np.nan
    assert not first.flags.owndata and total.flags.owndata
    del first, twin
    second = model(2 * x)[0]
    np.testing.assert_array_equal(row, x[3] * x)
    del row
    assert model(3 * x)[0].ctypes.data == address
    del model
    np.testing.assert_array_equal(second, 4 * np.outer(x, x))
