import ctypes.util
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import cuda_emulator

import wavekiln as wk

HERE = Path(__file__).parent
OPEN = "import wavekiln as wk; wk.sparse.BlockSparseMatMul([[1]], device='cuda')"


def python(*arguments, **settings):
    path = os.pathsep.join([str(HERE.parent), str(Path(wk.__file__).parents[1])])
    settings = os.environ | settings | {"PYTHONPATH": path}
    return subprocess.run(
        [sys.executable, *arguments], env=settings, capture_output=True, text=True
    )


@pytest.fixture
def emulated_driver(emulator, tmp_path):
    pytest.importorskip("cuda.bindings")
    flags = (
        f"-I{cuda_emulator.cuda_headers()}",
        f"-Wl,-soname,libcuda.so.1,{cuda_emulator.scheduler_library()}",
    )
    library = cuda_emulator.build((HERE / "emulator/driver.cpp").read_text(), *flags)
    (tmp_path / "libcuda.so.1").symlink_to(library)
    return {"LD_LIBRARY_PATH": str(tmp_path)}


@pytest.mark.slow
def test_the_calls_to_the_driver_and_the_bundles(emulated_driver):
    result = python(HERE / "through_driver.py", "--emulated", **emulated_driver)
    assert result.returncode == 0, result.stderr


def test_the_bundles_on_a_gpu(real_gpu):
    result = python(HERE / "through_driver.py")
    assert result.returncode == 0, result.stderr


@pytest.mark.slow
def test_a_driver_without_a_gpu(emulated_driver):
    problem = python("-c", OPEN, NO_DEVICE="1", **emulated_driver).stderr.splitlines()[-1]
    assert "ToolchainError: device='cuda' needs an NVIDIA GPU" in problem
    assert "CUDA_ERROR_NO_DEVICE" in problem


@pytest.mark.slow
def test_an_old_driver(emulated_driver):
    problem = python("-c", OPEN, OLD_DRIVER="1", **emulated_driver).stderr.splitlines()[-1]
    assert "supports CUDA 12.4" in problem and "release 580" in problem


@pytest.mark.skipif(bool(ctypes.util.find_library("cuda")), reason="this machine has a driver")
def test_no_driver():
    pytest.importorskip("cuda.bindings")
    with pytest.raises(wk.ToolchainError, match="needs an NVIDIA GPU and its driver"):
        wk.sparse.BlockSparseMatMul([[1]], device="cuda")


def test_no_package(monkeypatch):
    monkeypatch.setitem(sys.modules, "cuda.bindings", None)
    monkeypatch.delitem(sys.modules, "wavekiln.cuda.driver", raising=False)
    with pytest.raises(wk.ToolchainError, match=r"pip install '\.\[cuda\]'"):
        wk.sparse.EdgeBias(3, 4, device="cuda:7")


def test_only_an_operator_on_a_gpu_saves_itself(tmp_path):
    with pytest.raises(wk.UnsupportedError, match="device='cuda'"):
        wk.sparse.BlockSparseMatMul([[1]]).save(tmp_path, batch=1)


def test_the_check_for_a_gpu_needs_neither_the_bridge_nor_the_other_dependencies():
    absent = "wavekiln.runtime._bridge", "soundfile", "soxr", "platformdirs", "typer", "rich"
    program = f"import sys; sys.modules.update(dict.fromkeys({absent})); import wavekiln as wk; "
    result = python("-c", program + "wk.wavenet.WaveNet, wk.sparse.BlockSparseConv")
    assert result.returncode == 0, result.stderr
