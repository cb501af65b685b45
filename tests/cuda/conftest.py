"""These tests run on the emulator, or with WAVEKILN_TEST_GPU=1 on the first GPU."""

import os
from importlib.util import find_spec

import pytest
from support.cuda_emulator import Emulator, ForeignArray

from wavekiln.cuda import opening

ON_GPU = os.environ.get("WAVEKILN_TEST_GPU") == "1"


@pytest.fixture
def emulator(monkeypatch):
    if ON_GPU:
        pytest.skip("this looks inside the emulator")
    emulator = Emulator()
    monkeypatch.setattr(opening, "_connect", lambda index: emulator)
    return emulator


@pytest.fixture
def gpu(request):
    return opening.open_device(0) if ON_GPU else request.getfixturevalue("emulator")


@pytest.fixture
def real_gpu():
    if not ON_GPU:
        pytest.skip("needs a GPU; tools/check_gpu.py runs it")
    return opening.open_device(0)


@pytest.fixture
def processor():
    if not find_spec("wavekiln.runtime._bridge"):
        pytest.skip("the processor's back end needs the built bridge")


@pytest.fixture
def to_gpu(gpu):
    """Makes another library's array on the GPU, with the same strides."""
    if not ON_GPU:
        return ForeignArray
    import torch

    def moved(array):
        strides = [stride // array.itemsize for stride in array.strides]
        tensor = torch.from_numpy(array.copy())
        return torch.empty_strided(array.shape, strides, dtype=tensor.dtype, device="cuda").copy_(
            tensor
        )

    return moved
