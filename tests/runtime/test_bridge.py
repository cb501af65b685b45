import array
import ctypes
import shutil
import threading
import weakref
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from wavekiln import errors, registry, runtime
from wavekiln.runtime._bridge import Device, Library
from wavekiln.toolchain.build import build_library


@pytest.fixture(scope="module")
def library_path():
    header = Path(runtime.__file__).with_name("include") / "wk_packed.h"
    source = Path(__file__).with_name("bridge_functions.c")
    return build_library({path.name: path.read_text() for path in (header, source)})


@pytest.fixture(scope="module")
def c(library_path):
    return Library(library_path).function


@pytest.fixture
def name():
    yield "test.bridge"
    registry.remove("test.bridge")


class OnlyDLPack:
    def __init__(self, source):
        self.source = source

    def __dlpack__(self, **options):
        return self.source.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.source.__dlpack_device__()


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        (None, "null"),
        (-(2**63), "int"),
        (2**63, "uint64"),
        (2**64 - 1, "uint64"),
        (True, "bool"),
        (0.1, "float"),
        (np.dtype("float16"), "dtype"),
        (Device(2, 1), "device"),
        ("größe", "string"),
        (b"a\0b", "bytes"),
        ((), "container"),
        ([1, (2.5, "x"), {"k": [None], 3: b""}], "container"),
        (list(range(5000)), "container"),
    ],
)
def test_every_kind_makes_the_round_trip(c, value, kind):
    result = c("echo")(value)
    assert (c("kind")(value), type(result), result) == (kind, type(value), value)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (np.int8(-3), -3),
        (np.uint64(2**63), 2**63),
        (np.True_, True),
        (np.float32(0.5), 0.5),
        (Fraction(1, 4), 0.25),
        (np.int16, np.dtype("int16")),
        (ctypes.c_void_p(), None),
    ],
)
def test_other_spellings_are_normalised(c, value, expected):
    result = c("echo")(value)
    assert (type(result), result) == (type(expected), expected)


def test_readers_convert(c):
    assert c("read_float")(3) == 3.0
    assert c("read_float")(2**63) == 2.0**63
    assert c("read_bool")(2) is True
    assert c("read_int32")(-(2**31)) == -(2**31)
    assert c("read_uint")(2**64 - 1) == 2**64 - 1
    assert c("read_optional_pointer")(None) is None
    assert c("read_optional_pointer")(ctypes.c_void_p(64)).value == 64


@pytest.mark.parametrize(
    ("function", "args", "error", "message"),
    [
        ("read_int", [1.0], TypeError, "argument 0: expected int, got float"),
        ("read_int", [], TypeError, "expected int, got too few values"),
        ("read_int", [2**63], OverflowError, "expected int64"),
        ("read_int32", [2**31], OverflowError, "expected int32, got 2147483648"),
        ("read_uint", [-1], OverflowError, "expected uint64"),
        ("read_tensor", [None], TypeError, "expected tensor, got null"),
        ("echo", [1, 2], TypeError, "expected 1 argument, got 2"),
        ("echo", [2**64], OverflowError, "64 bits"),
        ("echo", [-(2**63) - 1], OverflowError, "64 bits"),
        ("echo", [object()], TypeError, "got object"),
        ("echo", [1j], TypeError, "got complex"),
        ("echo", [np.complex64(1j)], TypeError, "complex64"),
        ("echo", [np.datetime64("2020")], TypeError, "datetime64"),
        ("echo", [np.array(["a"])], TypeError, "dtype, got <U1"),
        ("echo", [np.array([None])], TypeError, "dtype, got object"),
        ("echo", [np.floating], TypeError, "dtype"),
        ("echo", ["a\0"], ValueError, "null character"),
        ("pick", [5], ValueError, "argument 5 of 1"),
        ("cyclic", [], ValueError, "cyclic"),
        ("fail_with", [1, "why"], errors.Error, "^why$"),
        ("fail_with", [2, "100%s"], errors.InputError, "^100%s$"),
        ("fail_with", [3, "é" * 600], errors.ModelError, "^ééé"),
        ("fail_with", [7, "why"], MemoryError, "why"),
        ("fail_with", [-4, ""], errors.Error, "status -4"),
        ("forward", ["no.such.name"], ValueError, "not registered"),
    ],
)
def test_failures_say_what_was_expected(c, function, args, error, message):
    with pytest.raises(error, match=message):
        c(function)(*args)


def test_keywords_are_refused(c):
    with pytest.raises(TypeError, match="positional"):
        c("echo")(value=1)


def test_unbounded_containers_are_refused(c):
    cycle, wide = [], (0,) * 1000
    cycle.append({"again": cycle})
    with pytest.raises(ValueError, match="cyclic"):
        c("echo")(cycle)
    with pytest.raises(ValueError, match="pass an array"):
        c("echo")(((wide,) * 1000,) * 1000)


@pytest.mark.parametrize("dtype", "?bBhHiIlLqQefdFD")
def test_arrays_of_any_strides_pass_in_place_and_return_as_copies(c, dtype):
    whole = np.arange(24).reshape(2, 3, 4).astype(dtype)
    broadcast = np.broadcast_to(whole[0, 0], (2, 4))
    for view in (whole, whole.T, whole[::-1, 1:, ::-2], whole[1, 1, 1, ...], broadcast):
        assert c("address")(view) == view.ctypes.data
        result = c("echo")(view)
        np.testing.assert_array_equal(result, view, strict=True)
        assert result.flags.c_contiguous and result.flags.owndata and result.flags.writeable
    assert c("echo")(whole[:, :0]).shape == (2, 0, 4)


def test_dlpack_and_buffers_pass_in_place(c):
    source = np.arange(6, dtype=np.float32)[::2]
    assert c("address")(OnlyDLPack(source)) == source.ctypes.data
    out = array.array("f", [0, 0, 0])
    assert c("scale")(2, OnlyDLPack(source), out) is out
    assert list(out) == [0, 4, 8]


@pytest.mark.parametrize(
    "layout",
    [
        np.zeros(3, np.dtype("f4").newbyteorder()),
        np.zeros(13, np.uint8)[1:].view(np.float32),
        np.zeros(3, "f4,u1")["f0"],
        np.zeros(3, "c8,f4")["f0"],
    ],
)
def test_awkward_layouts_are_read_correctly_and_never_written(c, layout):
    layout[:] = [1, 2, 3]
    assert c("echo")(layout).tolist() == [1, 2, 3]
    with pytest.raises(ValueError, match="argument 2: expected a writable tensor"):
        c("scale")(1, np.ones(3, np.float32), layout)


def test_read_only_arrays_are_not_written(c):
    frozen = np.frombuffer(bytes(4), np.float32)
    with pytest.raises(ValueError, match="writable"):
        c("scale")(1, frozen, frozen)


def test_bound_arguments_come_first_and_stay_alive(c):
    source, out = np.ones(2, np.float32), np.zeros(2, np.float32)
    alive = weakref.ref(source)
    bound = c("scale").bind(3).bind(source)
    assert c("pick").bind(source)(0) is source
    del source
    assert bound(out) is out
    assert out.tolist() == [3, 3]
    del bound
    assert alive() is None


def test_borrowed_results_are_copied(c):
    (first, empty), (second, _) = c("borrowed")(), c("borrowed")()
    assert (first.shape, empty.shape) == ((2, 3), (0,))
    assert second[0, 0] == first[0, 0] + 1


def test_owned_results_are_released_once_after_their_last_use(c):
    before = c("release_count")()
    view = c("owned")(4)[1:]
    assert c("release_count")() == before
    del view
    assert c("release_count")() == before + 1
    with pytest.raises(TypeError):
        c("owned")("four")
    assert c("release_count")() == before + 2


def test_a_library_lasts_as_long_as_anything_from_it(library_path, tmp_path, name):
    def function(symbol):
        return Library(shutil.copy(library_path, tmp_path / f"{symbol}.so")).function(symbol)

    result = function("owned")(4)
    function("install")(name)
    assert result.tolist() == [0] * 4
    assert registry.get(name)() == "from C"


def test_missing_libraries_and_symbols(c, tmp_path):
    with pytest.raises(errors.ToolchainError, match=r"absent\.so"):
        Library(tmp_path / "absent.so")
    with pytest.raises(errors.ToolchainError, match="no function 'absent'"):
        c("absent")


def test_other_threads_run_once_the_gil_is_released(c):
    flags = np.zeros(2, np.int8)

    def answer():
        while not flags[0]:
            pass
        flags[1] = 1

    thread = threading.Thread(target=answer, daemon=True)
    thread.start()
    assert c("handshake")(flags) is True
    thread.join()


def test_c_edits_and_lists_the_registry(c, name):
    c("install")(name)
    with pytest.raises(ValueError, match="already registered"):
        c("install")(name)
    assert c("length_of_names")() == len("".join(registry.names()).encode())
    assert [c("uninstall")(name), c("uninstall")(name)] == [True, False]


def test_c_calls_python(c, name):
    registry.register(name, lambda values, options: float(values.sum()) * options["gain"])
    assert c("forward")(name, np.arange(4), {"gain": 2}) == 12


def test_c_calls_a_bound_function(c, name):
    registry.register(name, c("scale").bind(2))
    out = np.ones(1, np.float32)
    assert c("forward")(name, out, out) is out
    assert out[0] == 2


def test_python_may_write_to_and_keep_a_tensor_of_c(c, name):
    kept = []

    def square(out, source):
        kept.append(source)
        return np.square(source, out=out)

    registry.register(name, square)
    assert c("lend")(name) == 9
    assert kept[0].tolist() == [3]


def test_an_exception_in_a_callback_comes_back_as_itself(c, name):
    failure = KeyboardInterrupt()

    def fail():
        raise failure

    registry.register(name, fail)
    with pytest.raises(KeyboardInterrupt) as caught:
        c("forward")(name)
    assert caught.value is failure


def test_endless_recursion_is_an_error(c, name):
    registry.register(name, c("recurse"))
    with pytest.raises(errors.Error, match="too deeply"):
        c("recurse")(name)
    registry.register(name, lambda: c("forward")(name), override=True)
    with pytest.raises(RecursionError):
        c("forward")(name)
