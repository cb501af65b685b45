"""The files that every bundle has: the runtime, and the header that users include."""

from importlib.resources import files

from wavekiln.bundle.manifest import Manifest, TensorInfo
from wavekiln.codegen.syntax import comment


def common_sources(manifest: Manifest) -> dict[str, str]:
    runtime = files("wavekiln.runtime").joinpath("bundle").iterdir()
    return {file.name: file.read_text("utf-8") for file in runtime} | {"model.h": _header(manifest)}


def _header(manifest: Manifest) -> str:
    constants = {"SIZE": (manifest.report.instance_bytes, "bytes per instance")}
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
        comment(f"A model compiled by Wavekiln for the target {manifest.target}."),
        "#ifndef MODEL_H",
        "#define MODEL_H",
        "",
        '#include "model_interface.h"',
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
