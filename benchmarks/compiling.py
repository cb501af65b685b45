"""How long `wk.compile` takes in a new process, after NumPy is imported, and its peak of memory.

python -m benchmarks.compiling
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import onnx
from onnx import helper, numpy_helper

from benchmarks.measuring import print_header, print_row
from tests.support import nam_models

_SCRIPT = """
import pathlib, resource, sys, time, numpy
start = time.perf_counter()
import wavekiln
wavekiln.compile(sys.argv[1]).stream()
seconds = time.perf_counter() - start
own = pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
print(seconds, max(int(own), resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss) // 1024)
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: int  # of the largest process


def compile_in_new_process(path: Path) -> Cost:
    seconds, megabytes = subprocess.check_output([sys.executable, "-c", _SCRIPT, path]).split()
    return Cost(float(seconds), int(megabytes))


@contextmanager
def empty_cache() -> Iterator[None]:
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.dict(os.environ, WAVEKILN_CACHE=folder),
    ):
        yield


def residual_stack(layers: int, path: Path) -> Path:
    rng, nodes, weights = np.random.default_rng(0), [], []
    for n in range(layers):
        weights.append(numpy_helper.from_array(rng.random((16, 16, 3), np.float32), f"w{n}"))
        nodes += [
            helper.make_node("Conv", [f"x{n}", f"w{n}"], [f"c{n}"], pads=[1, 1]),
            helper.make_node("Tanh", [f"c{n}"], [f"t{n}"]),
            helper.make_node("Add", [f"x{n}", f"t{n}"], [f"x{n + 1}"]),
        ]
    first, last = (
        helper.make_tensor_value_info(f"x{n}", onnx.TensorProto.FLOAT, [1, 16, "T"])
        for n in (0, layers)
    )
    onnx.save(helper.make_model(helper.make_graph(nodes, "stack", [first], [last], weights)), path)
    return path


def wide_stack(layers: int, channels: int, path: Path) -> Path:
    rng, shape = np.random.default_rng(0), (channels, channels, 3, 3)
    weights = [
        numpy_helper.from_array(rng.random(shape, np.float32), f"w{n}") for n in range(layers)
    ]
    nodes = []
    for n in range(layers):
        nodes += [
            helper.make_node("Conv", [f"x{n}", f"w{n}"], [f"c{n}"], pads=[1] * 4),
            helper.make_node("Relu", [f"c{n}"], [f"x{n + 1}"]),
        ]
    first, last = (
        helper.make_tensor_value_info(f"x{n}", onnx.TensorProto.FLOAT, [1, channels, 28, 28])
        for n in (0, layers)
    )
    onnx.save(helper.make_model(helper.make_graph(nodes, "stack", [first], [last], weights)), path)
    return path


def print_memory(folder: Path) -> None:
    print_header("3 x 3 convolutions", "Weights, MiB", "Cold, MiB", "From the cache, MiB")
    for layers, channels in ((22, 512), (5, 1072), (1, 2400)):
        path = wide_stack(layers, channels, folder / "wide.onnx")
        with empty_cache():
            peaks = [str(compile_in_new_process(path).megabytes) for _ in range(2)]
        print_row([f"{layers} of {channels:,} channels", str(path.stat().st_size >> 20), *peaks])


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        amps = [nam_models.write(nam_models.standard(n), folder / f"{n}.nam") for n in range(2)]
        print_header("What", "Seconds")
        with empty_cache():
            titles = ("A1 standard, cold", "Another capture like it", "The same file again")
            for title, path in zip(titles, (*amps, amps[0]), strict=True):
                print_row([title, f"{compile_in_new_process(path).seconds:.2f}"])
        for layers in (100, 1000):
            with empty_cache():
                cost = compile_in_new_process(residual_stack(layers, folder / "stack.onnx"))
            print_row([f"{layers:,} residual layers, cold", f"{cost.seconds:.2f}"])
        print_memory(folder)


if __name__ == "__main__":
    main()
