"""Runs every kernel and both kinds of bundle through libcuda.so.1, in a process of its own.

This is also what compute-sanitizer watches. With --emulated, the library is emulator/driver.cpp.
"""

import ctypes
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from support import cuda_emulator
from support.traced_runs import noise
from support.wavenet_oracle import assert_picked, random_weights, true_values

import wavekiln as wk
from wavekiln.cuda import nvrtc
from wavekiln.cuda.device import EVERY_STREAM
from wavekiln.cuda.opening import open_device
from wavekiln.cuda.queues import Queue

BCK = [([0], [0]), ([0, 1], [0, 1])]
FILTERS = [1, 0, -1, 0, 1, 0, 1, 0, 0, 0, 0, 1, 0, 2, 0]
X, Y = [[[1, 2, 3, 4], [5, 6, 7, 8]]], [[[-1, 5, 7, 14], [12, 15, 18, 16]]]
DX, DF = [[[2, 2, 2, 1], [3, 3, 3, 2]]], [6, 10, 9, *[6, 10, 9, 18, 26, 21] * 2]
INVALID_VALUE = 1


class Bundle:
    """Built as a user would, and called from here."""

    def __init__(self, save):
        with tempfile.TemporaryDirectory() as folder:
            save(folder, "net")
            flags = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC"]
            include = f"-I{cuda_emulator.cuda_headers()}"
            subprocess.run(["cc", *flags, include, "net.c", "-o", "net.so"], cwd=folder, check=True)
            self.library = ctypes.CDLL(f"{folder}/net.so")
            weights = Path(folder, "net.weights").read_bytes()
        self.instance, size = ctypes.c_void_p(), ctypes.c_size_t(len(weights))
        damaged = weights[:100] + bytes([weights[100] ^ 1]) + weights[101:]
        assert self.library.net_open(ctypes.byref(self.instance), damaged, size) == INVALID_VALUE
        assert self.library.net_open(ctypes.byref(self.instance), weights, size) == 0

    def call(self, name, *arguments):
        words = [ctypes.c_uint64(x.address) if hasattr(x, "address") else x for x in arguments]
        return self.library[f"net_{name}"](self.instance, *words, None)


def check_wavenet(queue, strategy):
    weights, cond = random_weights("vocoder", 5, 24, 40, 200), noise(6, 5, 2, 48)
    selectors = np.random.default_rng(0).random((6, 2), np.float32)
    net = wk.wavenet.WaveNet(weights, max_dilation=2, batch=2, strategy=strategy, device="cuda")
    codes = net.generate(cond, selectors=selectors)
    truth = true_values(weights, codes, cond, max_dilation=2)
    assert_picked(codes, truth["probabilities"], selectors)

    net.reset()
    seeded, bundle = net.generate(cond, seed=7, temperature=0.5), Bundle(net.save)
    settings = None, None, None, ctypes.c_uint64(7), ctypes.c_float(0.5)
    for _ in range(2):
        for part in (slice(0, 3), slice(3, 6)):
            given, result = queue.dense(cond[part]), queue.empty((2, 3), np.int32)
            assert bundle.call("generate", 3, given, *settings, result) == 0
            np.testing.assert_array_equal(result.numpy(), seeded[:, part])
        assert bundle.call("reset") == 0
    assert bundle.call("generate", 0, given, *settings, result) == INVALID_VALUE
    bundle.call("close")


def check_convolution(queue, dtype):
    conv = wk.sparse.BlockSparseConv(BCK, 3, 4, device="cuda")
    bundle = Bundle(lambda *place: conv.save(*place, batch=1, dtype=dtype))
    filters, x, dy = (np.array(x, dtype) for x in (FILTERS, X, np.ones((1, 2, 4))))
    for mode, *operands, want in (
        ("fprop", filters, x, Y),
        ("bprop", filters, dy, DX),
        ("updat", dy, x, DF),
    ):
        assert getattr(conv, mode)(*operands).tolist() == want
        result, given = queue.empty(np.shape(want), dtype), list(map(queue.dense, operands))
        assert bundle.call(mode, *given, result) == 0
        assert result.numpy().tolist() == want
    bundle.call("close")
    assert conv.l2_normalize(filters)[:3] == pytest.approx([0.5**0.5, 0, -(0.5**0.5)], 1e-3)
    assert conv.edge_bias().bprop(dy, x, np.ones((2, 2)))[1].tolist() == [[1, 4], [5, 8]]


def main(is_emulated):
    if is_emulated:
        nvrtc.cached_cubin = lambda source, _: bytes(cuda_emulator.kernel_library(source))
    library = ctypes.CDLL("libcuda.so.1", ctypes.RTLD_GLOBAL)
    queue, context = Queue(open_device(0)), ctypes.c_void_p()
    queue.device.order(1, 2)
    queue.device.synchronize(EVERY_STREAM)
    with pytest.raises(wk.Error, match="no GPU 'cuda:99'"):
        open_device(99)
    if is_emulated:
        with pytest.raises(wk.Error, match="CUDA_ERROR_OUT_OF_MEMORY"):
            queue.empty((1 << 50,), np.uint8)
    assert library.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert library.cuCtxPushCurrent_v2(context) == 0
    for strategy in ("persistent", "dual", *["single", "manyblock"] * (not is_emulated)):
        check_wavenet(queue, strategy)
    for dtype in ("f2", *["f4"] * (not is_emulated)):
        check_convolution(queue, dtype)


if __name__ == "__main__":
    main("--emulated" in sys.argv)
