"""Every kernel through NVIDIA's own compiler, which needs no GPU."""

import importlib
import re

import numpy as np
import pytest
from sparse.dense_twin import RAGGED
from support.cuda_emulator import A100, H100
from support.tools import missing_tool
from support.wavenet_oracle import random_weights

import wavekiln as wk
from wavekiln.cuda import nvrtc
from wavekiln.sparse import BlockSparseConv, BlockSparseMatMul, EdgeBias
from wavekiln.wavenet import WaveNet


@pytest.fixture(autouse=True)
def compiler():
    try:
        importlib.import_module("cuda.core")
    except ImportError:
        missing_tool("the cuda-core package is not installed")


SQUARE = [(range(32), range(32))]


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def assert_no_spills(source, limits):
    code, report = nvrtc.compile_cubin(source, limits.architecture)
    usage = re.findall(r"(\d+) bytes (?:stack frame|spill stores|spill loads)", report)
    assert code.startswith(b"\x7fELF")
    assert set(usage) == {"0"}, report


@pytest.mark.parametrize(
    "limits, strategy, precision, sizes, options",
    [
        (H100, "persistent", "f32", (20, 64, 128, 256), {}),
        slow(A100, "persistent", "f32", (20, 64, 128, 256), {}),
        slow(H100, "persistent", "f16", (20, 64, 256, 256), {"batch": 300}),
        slow(A100, "persistent", "f16", (8, 32, 128, 512), {"record": "skips"}),
        slow(H100, "persistent", "f32", (6, 128, 256, 1024), {}),
        slow(A100, "persistent", "f32", (40, 128, 128, 256), {"variant": "translation"}),
        *(
            slow(limits, strategy, precision, sizes, {})
            for strategy in ("single", "dual", "manyblock")
            for limits, precision, sizes in (
                (A100, "f32", (20, 64, 128, 256)),
                (H100, "f16", (6, 128, 256, 256)),
            )
        ),
    ],
)
def test_wavenet(emulator, limits, strategy, precision, sizes, options):
    emulator.limits = limits
    weights = random_weights(options.get("variant", "vocoder"), *sizes)
    options = options | {"strategy": strategy, "precision": precision}
    net = WaveNet(weights, max_dilation=16, device="cuda", **options)
    assert_no_spills(net._backend.team.source, limits)


def convolve(bck, dtype, **options):
    conv = BlockSparseConv(bck, (3, 3), (6, 6), device="cuda", **options)
    y = conv.fprop(
        np.ones(conv.filter_shape, dtype), np.ones((1, conv.input_channels, 6, 6), dtype)
    )
    conv.updat(y, np.ones((1, conv.input_channels, 6, 6), dtype))


def multiply(side, dtype):
    product = BlockSparseMatMul([[1]], side, device="cuda")
    product.fprop(np.ones((1, side, side), dtype), np.ones((side, 1), dtype), gate=[2])


def correct():
    BlockSparseMatMul([[1]], 2, device="cuda").l2_normalize(np.ones((1, 2, 2), "f2"))
    EdgeBias(3, 4, device="cuda").fprop(np.ones((1, 1, 4)), np.ones((1, 2)), np.ones((1, 2)))


@pytest.mark.slow
@pytest.mark.parametrize("limits", [A100, H100], ids=["sm_80", "sm_90"])
@pytest.mark.parametrize(
    "use",
    [
        lambda: convolve(SQUARE, "f2"),
        lambda: convolve(SQUARE, "f4"),
        lambda: convolve(SQUARE, "f8"),
        lambda: convolve(RAGGED, "f2", strides=2, transposed=True),
        lambda: multiply(32, "f2"),
        correct,
    ],
)
def test_block_sparse(emulator, limits, use):
    sources = set()
    emulator.launch = lambda kernel, *_: sources.add(kernel[0])
    use()
    assert sources
    for source in sources:
        assert_no_spills(source, limits)


def test_machine_code_is_cached(monkeypatch):
    source = 'extern "C" __global__ void nothing() {}'
    code = nvrtc.cached_cubin(source, 80)
    assert nvrtc.cached_cubin(source, 90) != code
    monkeypatch.delattr(nvrtc, "compile_cubin")
    assert nvrtc.cached_cubin(source, 80) == code


def test_an_architecture_that_the_compiler_lacks():
    with pytest.raises(wk.ToolchainError, match="CUDA's compiler failed"):
        nvrtc.cached_cubin("", 999)
