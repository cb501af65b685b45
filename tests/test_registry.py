from concurrent.futures import ThreadPoolExecutor
from types import ModuleType

import numpy as np
import pytest

from wavekiln import registry


@pytest.fixture(autouse=True)
def remove_test_names():
    yield
    for name in registry.names():
        if name.startswith("test."):
            registry.remove(name)


def test_a_name_is_registered_once_unless_overridden():
    registry.register("test.f", abs)
    earlier = registry.get("test.f")
    with pytest.raises(ValueError, match="already registered"):
        registry.register("test.f", str)
    registry.register("test.f", str, override=True)
    assert (earlier(-1), registry.get("test.f")(-1)) == (1, "-1")


def test_unknown_names():
    registry.register("test.clip", abs)
    assert registry.get("test.clap", allow_missing=True) is None
    with pytest.raises(ValueError, match=r"did you mean 'test\.clip'"):
        registry.get("test.clap")
    assert [registry.remove("test.clip"), registry.remove("test.clip")] == [True, False]


@pytest.mark.parametrize("name", ["", ".a", "a.", "a..b", "a\0"])
def test_malformed_names_are_refused(name):
    with pytest.raises(ValueError, match="dotted name"):
        registry.register(name, abs)


def test_only_callables_are_registered():
    with pytest.raises(TypeError, match="expected a callable, got NoneType"):
        registry.register("test.f", None)


def test_a_function_can_return_its_own_argument():
    registry.register("test.f", lambda a, out: np.negative(a, out=out))
    out = np.zeros(2)
    assert registry.get("test.f")(np.ones(2), out) is out
    assert out.tolist() == [-1, -1]


def test_binding_takes_direct_children_as_they_are_now():
    for name in ("test.ops.f", "test.ops.deep.g", "test.opsx.h"):
        registry.register(name, abs)
    module = ModuleType("ops")
    registry.bind("test.ops", module)
    registry.remove("test.ops.f")
    assert [name for name in vars(module) if not name.startswith("_")] == ["f"]
    assert module.f(-2) == 2


def test_a_finaliser_may_use_the_registry():
    class Tidy:
        def __call__(self):
            pass

        def __del__(self):
            registry.remove("test.other")

    registry.register("test.other", abs)
    registry.register("test.f", Tidy())
    registry.register("test.f", abs, override=True)
    assert "test.other" not in registry.names()


def test_threads_share_the_table():
    names = [f"test.f{index:03}" for index in range(200)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: registry.register(name, abs), names))
    assert [name for name in registry.names() if name.startswith("test.")] == names
