"""`wavekiln bench`."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated

from wavekiln.cli import units
from wavekiln.cli.arguments import (
    AsJson,
    InputsFile,
    KernelCount,
    Length,
    ModelOrBundle,
    amount_option,
)
from wavekiln.cli.model_flags import ModelFlags, model_command
from wavekiln.cli.opening import blaming_inputs, build, open_bundle
from wavekiln.cli.tables import node_list, note_omitted_kernels, print_table
from wavekiln.cli.text import say, say_json

if TYPE_CHECKING:
    from wavekiln.model.timing import KernelTime, Timing


@model_command
def bench(
    model: ModelOrBundle,
    flags: ModelFlags,
    inputs: InputsFile = None,
    length: Length = None,
    seconds: Annotated[float, amount_option("--seconds", "SECONDS", "How long to measure.")] = 1.0,
    kernels: KernelCount = 10,
    as_json: AsJson = False,
) -> None:
    """Time a model's calls and its kernels.

    Kernels are timed in a second build, which --kernels 0 skips.
    """
    from wavekiln.cli.array_files import read_feeds
    from wavekiln.diagnostics.inspection import multiply_adds_at
    from wavekiln.model.noise import noise_feeds
    from wavekiln.model.timing import time_calls, time_kernels

    bundle = open_bundle(model, flags)
    manifest = bundle.manifest
    length = None if manifest.block else length
    feeds = read_feeds(inputs, manifest) if inputs else noise_feeds(manifest, length)
    engine = build(bundle)
    with blaming_inputs(inputs):
        timing = time_calls(engine, manifest, feeds, seconds)
    shapes = {name: list(array.shape) for name, array in feeds.items()}
    if timing.multiply_adds is None and not manifest.block and not model.is_dir():
        work = multiply_adds_at(flags.source(model), flags.options().each()[0], shapes)
        timing = dataclasses.replace(timing, multiply_adds=work)
    kernel_times = []
    if kernels and not model.is_dir():
        profiled = open_bundle(model, flags, is_profiled=True)
        kernel_times = time_kernels(build(profiled), profiled.manifest, feeds, seconds / 2)

    if as_json:
        listed = [vars(x.kernel) | {"seconds": x.seconds, "share": x.share} for x in kernel_times]
        rate = {"multiply_adds_per_second": timing.multiply_adds_per_second}
        say_json({"shapes": shapes, **vars(timing), **rate, "kernels": listed})
    else:
        print_table(_summary_rows(shapes, timing))
        _print_kernels(kernel_times, kernels)


def _summary_rows(shapes: dict[str, list[int]], timing: "Timing") -> Iterator[tuple[str, str]]:
    yield "Target", timing.target
    if frames := timing.frames_per_call:
        yield "Measured", f"{timing.calls:,} blocks of {units.count(frames, 'frame')}"
    else:
        yield "Measured", f"{timing.calls:,} calls"
        yield "Inputs", ", ".join(f"{name} {shape}" for name, shape in shapes.items())
    yield "Median", units.duration(timing.median)
    yield "99th percentile", units.duration(timing.percentile_99)
    yield "Worst", units.duration(timing.worst)
    if timing.real_time_factor:
        yield "Speed", units.times_real_time(timing.real_time_factor)
    if timing.multiply_adds_per_second:
        yield "Multiply-adds", f"{units.large(timing.multiply_adds_per_second)} per second"


def _print_kernels(times: Sequence["KernelTime"], most: int) -> None:
    if shown := times[:most]:
        rows = (
            (
                units.duration(x.seconds),
                f"{x.share:.1%}",
                x.kernel.function,
                node_list(x.kernel.nodes),
            )
            for x in shown
        )
        say()
        print_table(rows, ("Time", "Share", "Kernel", "Source nodes"), numeric=(0, 1))
        note_omitted_kernels(len(times), len(shown))
