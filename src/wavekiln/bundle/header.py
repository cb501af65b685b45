"""The files that every bundle has: the runtime, and the header that users include."""

from importlib.resources import files

from wavekiln.bundle.manifest import Manifest, TensorInfo
from wavekiln.bundle.weights import ALIGNMENT, HEADER
from wavekiln.codegen.syntax import comment
from wavekiln.codegen.targets import TARGETS


def common_sources(manifest: Manifest) -> dict[str, str]:
    """Only the parts of the runtime that the model needs."""
    parts = ["interface.h", "hosted.h", "floats.h", "denormals.h", "program.h"]
    parts += ["runtime.c", "tensors.c", "monitor.c"]
    parts += ["stream.c", "history.c"] if manifest.block else ["offline.c"]
    if len(manifest.targets) > 1 or TARGETS[manifest.target].matrix_unit:
        parts.append("processor.h")
    if manifest.threads > 1:
        parts += ["threads.h", "threads.c"]
    runtime = files("wavekiln.runtime").joinpath("bundle")
    sources = {f"model_{x}": runtime.joinpath(f"model_{x}").read_text("utf-8") for x in parts}
    return sources | {"model.h": _header(manifest)}


def _memory_constants(manifest: Manifest) -> dict[str, tuple[int, str]]:
    report = manifest.report
    weights = HEADER.size + report.weight_bytes
    own = report.instance_bytes - report.arena_bytes
    constants = {
        "SIZE": (report.instance_bytes, "bytes per instance: all its RAM but the stack"),
        "OWN_BYTES": (own + ALIGNMENT, "per instance, where the arena is shared"),
        "ARENA_BYTES": (report.arena_bytes + ALIGNMENT, "of a shared arena"),
        "WEIGHTS_BYTES": (weights, "of the weights file"),
        "KERNEL_COUNT": (manifest.most_kernels, "counters in a profile"),
    }
    if report.code_bytes is not None:
        constants |= {
            "CODE_BYTES": (report.code_bytes, f"with {report.code_compiler}"),
            "FLASH_BYTES": (report.code_bytes + weights, "code and weights"),
        }
    return constants


def _header(manifest: Manifest) -> str:
    constants = _memory_constants(manifest)
    if manifest.threads > 1:
        constants["THREADS"] = (manifest.threads, "that the kernels are divided for")
    if manifest.block:
        constants["BLOCK"] = (manifest.block, "the most frames that one run takes")
    if manifest.channels:
        constants |= {
            "LATENCY": (manifest.sound_latency, "frames by which process is late"),
            "SAMPLE_RATE": (round(manifest.sample_rate or 0), "in Hz; 0 if the model does not say"),
            "CHANNELS": (manifest.channels[0], "of the input"),
            "OUTPUT_CHANNELS": (manifest.channels[1], "of the output"),
        }
    lines = [
        comment(f"A model compiled by Wavekiln for {', '.join(manifest.targets)}."),
        "#ifndef MODEL_H",
        "#define MODEL_H",
        "",
        '#include "model_interface.h"',
        *['#include "model_threads.h"'] * (manifest.threads > 1),
        "",
        *(_describe("input", tensor) for tensor in manifest.inputs),
        *(_describe("output", tensor) for tensor in manifest.outputs),
        "",
        *(
            f"#define MODEL_{name} {value} {comment(why)}"
            for name, (value, why) in constants.items()
        ),
        "",
        "#endif",
    ]
    return "\n".join(lines) + "\n"


def _describe(role: str, tensor: TensorInfo) -> str:
    shape = ", ".join(str(dim).replace("*", " x ") for dim in tensor.shape)
    return comment(f"{role} {tensor.name}: {tensor.dtype} ({shape})")
