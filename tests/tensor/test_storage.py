"""Lazy allocation, zeroing, release and foreign memory."""

import numpy as np
import pytest

import wavekiln as wk
from wavekiln.tensor import Meta, Pattern, Storage, Tensor, from_array


def dense(dims, dtype="float32"):
    return Meta(Pattern.dense(dims), dtype)


def test_only_data_access_allocates():
    tensor = Tensor(dense([4, 6]), "normalized")
    view = tensor.transpose(0, 1).slice(0, 1, 5).unsqueeze(0).squeeze(0).select(1, 2)
    view.waive_zeroing()
    assert view.overlaps(tensor) and tensor.is_whole and not view.is_whole and view.writable
    assert "allocated=False" in repr(view) and view.shape == (4,)
    assert tensor.storage.nbytes == 96 and not tensor.storage.allocated
    view.numpy()[:] = [1, 2, 3, 4]
    assert tensor.storage.allocated and tensor.storage.address % 64 == 0
    assert tensor.numpy()[2, 1:5].tolist() == [1, 2, 3, 4]


def test_reshape_permute_and_broadcast_share_memory():
    array = np.arange(24.0).reshape(4, 6)
    view = from_array(array).reshape([2, 2, 6]).permute([-1, 0, 1]).broadcast_to([3, 6, 2, 2])
    array += 1
    assert (view.numpy() == array.reshape(2, 2, 6).transpose(2, 0, 1)).all()
    assert not view.writable and not view.numpy().flags.writeable


def test_waived_elements_alone_stay_unzeroed(monkeypatch):
    monkeypatch.setattr(np, "empty", lambda size, dtype: np.full(size, 7, dtype))
    tensor = Tensor(dense([4, 6], "int16"), "normalized", zeroed=True)
    tensor.slice(0, 1, 3).slice(1, 0, 6, 2).waive_zeroing()
    tensor.select(1, 5).waive_zeroing()
    wanted = np.zeros((4, 6))
    wanted[1:3, ::2] = wanted[:, 5] = 0x0707
    assert (tensor.numpy() == wanted).all()
    assert not Tensor(dense([9]), "normalized", zeroed=True).numpy().any()


def test_release_leaves_zeros_and_spares_exported_arrays():
    tensor = Tensor(dense([5]), "normalized")
    exported = tensor.numpy()
    exported[:] = 3
    tensor.storage.release()
    assert not tensor.storage.allocated and tensor.storage.size == 5
    assert tensor.numpy().tolist() == [0] * 5 and exported.tolist() == [3] * 5


@pytest.mark.parametrize("export", [np.asarray, np.from_dlpack, memoryview])
def test_the_callback_runs_once_after_the_last_user(export):
    memory, calls = bytearray(b"abcd"), []
    storage = Storage.wrap(memory, lambda: calls.append("released"))
    with pytest.raises(wk.InputError, match="release callback"):
        storage.release()
    exported = export(Tensor(dense([4], "uint8"), storage))
    del storage
    exported[0] = ord("z")
    assert memory == b"zbcd" and not calls
    del exported
    assert calls == ["released"]


def test_foreign_memory_without_a_callback_is_let_go_untouched():
    array = np.arange(4, dtype=np.float32)
    tensor = Tensor(dense([4]), Storage.from_address(array.ctypes.data, 4, "float32"))
    assert tensor.numpy().tolist() == [0, 1, 2, 3]
    tensor.storage.release()
    assert not tensor.numpy().any() and array.tolist() == [0, 1, 2, 3]


def test_overlap_is_about_bytes():
    array = np.zeros(8, np.float32)
    even, odd = from_array(array[::2]), from_array(array[1::2])
    assert not even.overlaps(odd) and even.overlaps(from_array(array[6:]))
    assert odd.overlaps(from_array(array.view(np.float64)[:1]))
    assert not Tensor(dense([3])).overlaps(Tensor(dense([3])))
    storage = Storage(16)
    wide = Tensor(Meta(Pattern([], [], 1), "float64"), storage)
    narrow = Tensor(dense([4]), storage)
    assert [wide.overlaps(narrow.select(0, i)) for i in range(4)] == [False, False, True, True]


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: Meta([2, 3], "float32"), "needs a Pattern"),
        (lambda: dense([2], "object"), "float or complex"),
        (lambda: dense([2], "float33"), "float or complex"),
        (lambda: dense([2], None), "float or complex"),
        (lambda: dense([2**40, 2**40]), "64 bits"),
        (lambda: dense([1] * 65), "at most 64 axes"),
        (lambda: Meta(Pattern([], []), "float32", "tpu"), "'cpu', 'cuda'"),
        (lambda: Storage(4, device="cuda"), "on the device 'cpu'"),
        (lambda: Storage(0), "positive"),
        (lambda: Storage.wrap(np.zeros(4)[::2]), "contiguous"),
        (lambda: Storage.wrap(b"ab", "free"), "function"),
        (lambda: Storage.from_address(0, 4), "null"),
        (lambda: Tensor(Pattern([], []), "normalized"), "needs a Meta"),
        (lambda: Tensor(dense([2]), np.zeros(2)), "policy must be"),
        (lambda: Tensor(dense([2]), Storage(8), zeroed=True), "needs a policy"),
        (lambda: Tensor(dense([2]), Storage(7)), "holds 1 elements"),
        (lambda: Tensor(Meta(Pattern([4], [-1], 2), "uint8"), Storage(9)), "from -1 to 2"),
        (lambda: Tensor(Meta(Pattern([], []), "uint8", "cuda"), Storage(1)), "meta on 'cpu'"),
        (lambda: Tensor(dense([2**60])).numpy(), "no memory"),
        (lambda: Tensor(dense([2, 3])).permute([0, 0]), "each of the 2 axes"),
        (lambda: Tensor(dense([2, 3])).transpose(0, 1).reshape([6]), "needs a copy"),
        (lambda: Tensor(dense([2])).overlaps(np.zeros(2)), "expected a Tensor"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(wk.Error, match=message):
        call()
