"""DLPack and the buffer protocol, in both directions and without copies."""

import array
import io

import numpy as np
import pytest

import wavekiln as wk
from wavekiln.tensor import Meta, Pattern, Storage, Tensor, from_array

VIEWS = {
    "dense": lambda x: x,
    "transposed": lambda x: x.T,
    "backwards": lambda x: x[::-1, 1:, ::-2],
    "scalar": lambda x: x[1, 2, 3, ...],
    "empty": lambda x: x[::-1, :0],
    "broadcast": lambda x: np.broadcast_to(x[0, :, :1], (2, 3, 5)),
    "windows": lambda x: np.lib.stride_tricks.sliding_window_view(x, 2, axis=-1),
}
EXPORTS = [np.asarray, np.from_dlpack, lambda tensor: np.asarray(memoryview(tensor))]


class OnlyDLPack:
    def __init__(self, source):
        self.__dlpack__, self.__dlpack_device__ = source.__dlpack__, source.__dlpack_device__


@pytest.mark.parametrize("offer", [np.asarray, OnlyDLPack, memoryview])
@pytest.mark.parametrize("view", VIEWS)
def test_round_trips(view, offer):
    for dtype in ["bool", "int8", "uint64", "float16", "float32", "complex128"]:
        source = VIEWS[view](np.arange(24).reshape(2, 3, 4).astype(dtype))
        tensor = from_array(offer(source))
        for export in EXPORTS:
            result = export(tensor)
            np.testing.assert_array_equal(result, source, strict=True)
            assert result.flags.writeable == source.flags.writeable == tensor.writable
            assert source.size == 0 or result.ctypes.data == source.ctypes.data


def test_an_import_spans_only_its_elements_and_keeps_them_alive():
    tensor = from_array(np.arange(100.0)[50:10:-10])
    assert (tensor.pattern, tensor.storage.size) == (Pattern([4], [-10], 30), 31)
    assert tensor.numpy().tolist() == [50, 40, 30, 20] and from_array(tensor) is tensor


def test_an_empty_pattern_fits_any_storage():
    tensor = Tensor(Meta(Pattern([0, 5], [9, -7], 1000), "float64"), Storage(1))
    assert [export(tensor).shape for export in EXPORTS] == [(0, 5)] * 3


def test_buffers_of_the_standard_library():
    samples = array.array("h", [1, 2, 3])
    tensor = from_array(samples)
    io.BytesIO(array.array("h", [7, 8, 9])).readinto(tensor)
    assert samples.tolist() == [7, 8, 9] and bytes(tensor) == samples.tobytes()
    assert memoryview(tensor.slice(0, 2, -1, -1)).tolist() == [9, 8, 7]


def test_read_only_memory_stays_so():
    tensor = from_array(b"abc")
    assert memoryview(tensor).readonly
    with pytest.raises(ValueError, match="WRITEABLE"):
        tensor.numpy().flags.writeable = True
    with pytest.raises(BufferError, match="readonly"):
        tensor.__dlpack__()  # without a version, DLPack has no such flag


def test_copies_on_request():
    tensor = from_array(np.ones(3))
    for copy in (np.array(tensor), np.from_dlpack(tensor, copy=True), tensor.__array__("int8")):
        assert copy.tolist() == [1, 1, 1] and not np.shares_memory(copy, tensor.numpy())


def test_pytorch():
    torch = pytest.importorskip("torch")
    source = torch.arange(12.0).reshape(3, 4)
    tensor = from_array(source.T[1:])
    torch.from_dlpack(tensor.select(0, 0))[:] = -1
    tensor.numpy()[2] = -3
    assert source[1].tolist() == [4, -1, 6, -3]
    assert torch.from_dlpack(from_array(torch.zeros(0, 3))).shape == (0, 3)
    with pytest.raises(wk.InputError, match="strides of 0 or more"):
        torch.from_dlpack(tensor.slice(0, 2, -1, -1))
    with pytest.raises(wk.InputError, match="resolve_neg"):
        from_array(torch.tensor([1 + 2j]).conj().imag)
    for unshareable in (torch.ones(2, requires_grad=True), torch.ones(2, dtype=torch.bfloat16)):
        with pytest.raises(wk.InputError, match="can share CPU memory"):
            from_array(unshareable)


@pytest.mark.parametrize(
    "source, message",
    [
        ([1, 2], "got list"),
        (np.zeros(2, np.dtype("f4").newbyteorder()), "native byte order"),
        (np.zeros(2, "f4,u1")["f0"], "whole elements"),
        (np.array(["a"]), "float or complex"),
    ],
)
def test_what_cannot_be_shared(source, message):
    with pytest.raises(wk.InputError, match=message):
        from_array(source)
