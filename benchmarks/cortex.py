"""Memory and instructions per sample on Cortex-M, counted under QEMU. They are not cycles.

python -m benchmarks.cortex [--size SIZE] MODEL.nam ...
"""

import argparse
import struct
from pathlib import Path

from benchmarks.measuring import print_header, print_row
from wavekiln.compiler.driver import make_bundle
from wavekiln.compiler.options import checked_options
from wavekiln.toolchain.cross import run_emulated
from wavekiln.toolchain.footprint import measure_footprint


def row(path: Path, size: float, target: str) -> list[str]:
    bundle = make_bundle(path, checked_options(target=target, size=size))
    report, block = bundle.manifest.report, bundle.manifest.block
    footprint = measure_footprint(bundle.sources, target)
    counter = {"count.c": Path(__file__).with_suffix(".c").read_text()}
    reply = run_emulated(bundle.sources | counter, target, bytes(bundle.weights))
    known_instructions, known_ticks, ticks, worst_ticks, frames, stack = struct.unpack("<6I", reply)
    per_tick = known_instructions / known_ticks
    assert footprint and block and report.multiply_adds
    numbers = (
        report.instance_bytes + footprint.static_bytes + stack,
        stack,
        footprint.code_bytes,
        len(bundle.weights),
        report.multiply_adds / block,
        per_tick * ticks / frames,
        per_tick * worst_ticks / block,
    )
    return [path.stem, target, *(f"{number:,.0f}" for number in numbers)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--size", type=float, default=1.0, help="of a slimmable model")
    arguments = parser.parse_args()
    memory = ("RAM", "Of it, stack", "Code", "Weights")
    print_header("Model", "Target", *memory, "Multiply-adds", "Instructions", "In the worst block")
    for path in arguments.models:
        for target in ("cortex-m7", "cortex-m4"):
            print_row(row(path, arguments.size, target))


if __name__ == "__main__":
    main()
