"""Memory and instructions on Cortex-M, counted under QEMU. They are not cycles.

python -m benchmarks.cortex [--size SIZE] [--target TARGET ...] [--kernels] MODEL ...

A model of sound is counted per sample, and any other per call on random bytes.
"""

import argparse
import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.measuring import print_header, print_row
from wavekiln.compiler.driver import make_bundle
from wavekiln.compiler.options import checked_options
from wavekiln.toolchain.cross import run_emulated
from wavekiln.toolchain.footprint import measure_footprint

TARGETS = ("cortex-m4", "cortex-m7", "cortex-m33", "cortex-m55")
RESULT = struct.Struct("<6I")


def rows(path: Path, size: float, target: str, by_kernel: bool) -> Iterator[list[str]]:
    options = checked_options(target=target, size=size, profile=by_kernel, code_size=False)
    bundle, is_sound = make_bundle(path, options), path.suffix == ".nam"
    report, frames = bundle.manifest.report, bundle.manifest.block if is_sound else 1
    counter = f"#define IS_SOUND {is_sound:d}\n#define PROFILE {by_kernel:d}\n"
    counter += Path(__file__).with_suffix(".c").read_text()
    reply = run_emulated(bundle.sources | {"count.c": counter}, target, bytes(bundle.weights))
    instructions, known_ticks, ticks, worst_ticks, calls, stack = RESULT.unpack_from(reply)
    assert frames and report.multiply_adds
    per_tick = instructions / known_ticks / frames
    if by_kernel:
        counts = np.frombuffer(reply, "<u8", offset=RESULT.size) * per_tick / calls
        for kernel, count in zip(report.kernels, counts, strict=True):
            yield [path.stem, target, kernel.function, kernel.tile, f"{count:,.0f}"]
        return
    footprint = measure_footprint(bundle.sources, target)
    assert footprint
    numbers = (
        report.instance_bytes + footprint.static_bytes + stack,
        stack,
        footprint.code_bytes,
        len(bundle.weights),
        report.multiply_adds / frames,
        per_tick * ticks / calls,
        per_tick * worst_ticks,
    )
    yield [path.stem, target, *(f"{number:,.0f}" for number in numbers)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--size", type=float, default=1.0, help="of a slimmable model")
    parser.add_argument("--target", action="append", choices=TARGETS)
    parser.add_argument("--kernels", action="store_true", help="count each kernel")
    arguments = parser.parse_args()
    if arguments.kernels:
        print_header("Model", "Target", "Kernel", "Tile", "Instructions")
    else:
        memory = ("RAM", "Of it, stack", "Code", "Weights")
        print_header("Model", "Target", *memory, "Multiply-adds", "Instructions", "At worst")
    for path in arguments.models:
        for target in arguments.target or TARGETS:
            for row in rows(path, arguments.size, target, arguments.kernels):
                print_row(row)


if __name__ == "__main__":
    main()
