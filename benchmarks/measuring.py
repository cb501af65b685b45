"""Timing that survives a noisy machine, and the core's own limit to set it against."""

import ctypes
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from pathlib import Path

from wavekiln.codegen.prelude import prelude
from wavekiln.codegen.targets import find_target

Work = Callable[[], object]

CHAINS = 12
_PEAK_LOOP = f"""
WK_KERNEL float multiply_add(long count, float seed) {{
    vfloat sums[{CHAINS}], factor = v_splat(seed);
    WK_UNROLL for (int i = 0; i < {CHAINS}; i++) sums[i] = v_splat(seed * (float)i);
    for (; count > 0; count -= {CHAINS} * WK_LANES) {{
        WK_UNROLL for (int i = 0; i < {CHAINS}; i++) sums[i] = v_fma(sums[i], factor, factor);
    }}
    WK_UNROLL for (int i = 1; i < {CHAINS}; i++) sums[0] = v_add(sums[0], sums[i]);
    return v_reduce_add(sums[0]);
}}
"""


def race(contenders: Mapping[str, Work], rounds: int = 9) -> dict[str, float]:
    """Seconds per call. They take turns and keep their best, as other load only adds time."""
    best = dict.fromkeys(contenders, float("inf"))
    for _ in range(rounds):
        for name, work in contenders.items():
            calls, start = 0, time.perf_counter()
            while (elapsed := time.perf_counter() - start) < 0.02:
                work()
                calls += 1
            best[name] = min(best[name], elapsed / calls)
    return best


def at_peak(multiply_adds: int) -> Work:
    """That many multiply-adds and nothing else."""
    loop = _peak_library().multiply_add
    return lambda: loop(ctypes.c_long(multiply_adds), ctypes.c_float(0.5))


@cache
def _peak_library() -> ctypes.CDLL:
    source = prelude(find_target("native"), _PEAK_LOOP) + _PEAK_LOOP
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "peak.so")
        command = ["cc", "-O2", "-shared", "-fPIC", "-xc", "-", "-o", str(library)]
        subprocess.run(command, input=source, text=True, check=True)
        return ctypes.CDLL(str(library))


def onnx_runtime(model: Path | bytes, feeds: Mapping[str, object]) -> Work:
    """One run on one thread."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return lambda: session.run(None, feeds)


def print_header(*titles: str) -> None:
    print_row(titles)
    print("|---" * len(titles) + "|")


def print_row(cells: Iterable[object]) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
