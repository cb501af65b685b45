"""A web page: a WebAssembly module, its AudioWorklet and a player."""

import dataclasses
import io
import json
import os
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

import soundfile  # type: ignore[import-untyped]

from wavekiln.bundle import Bundle
from wavekiln.bundle.naming import NEUTRAL_NAME
from wavekiln.demo.strings import plucked_strings
from wavekiln.errors import UnsupportedError
from wavekiln.export.effect import Effect, GainsBySize, Knob, Parameter, describe
from wavekiln.export.glue import glue_sources, write_folder
from wavekiln.model import Model
from wavekiln.toolchain.build import build
from wavekiln.toolchain.cross import cross_compiler

MOST_CHANNELS = 32  # of a Web Audio node
CLIP_RATE = 48000


def write_web(
    model: Model | Bundle,
    folder: str | os.PathLike[str],
    name: str = NEUTRAL_NAME,
    *,
    title: str | None = None,
    knobs: Mapping[str, Knob] | None = None,
    gains: GainsBySize | None = None,
) -> Effect:
    """Builds a page of a model that was compiled with `target="wasm"`."""
    effect = describe(model, name, title, knobs, gains)
    if others := sorted(set(effect.bundle.manifest.targets) - {"wasm", "portable"}):
        raise UnsupportedError(f"a page needs the target 'wasm', not {others[0]!r}")
    if max(effect.input_channels, effect.output_channels) > MOST_CHANNELS:
        raise UnsupportedError(f"Web Audio carries at most {MOST_CHANNELS} channels")
    # The node's bypass takes any share of the dry sound.
    standard = (
        dataclasses.replace(x, kind="real") if x.key == "bypass" else x
        for x in effect.standard_parameters
    )
    effect = dataclasses.replace(effect, standard_parameters=tuple(standard))
    glue = glue_sources(effect, ("model_web.c",), {})
    page = {x.name: x.read_bytes() for x in files("wavekiln.export").joinpath("page").iterdir()}
    products = {
        f"{name}.wasm": _module(effect.bundle.sources | glue),
        f"{name}.clip.wav": _clip(),
        "description.js": _description(effect).encode(),
    }
    write_folder(effect, Path(folder), glue, page | products)
    return effect


def _module(sources: Mapping[str, str]) -> bytes:
    compiler = cross_compiler("wasm32")
    compiler = compiler._replace(
        compile_command=(*compiler.compile_command, "-mbulk-memory"),
        link_command=(*compiler.link_command, "--no-entry", "--strip-all"),
    )
    with TemporaryDirectory(prefix="wavekiln-") as folder:
        build(compiler, sources, module := Path(folder, "module.wasm"))
        return module.read_bytes()


def _clip() -> bytes:
    file = io.BytesIO()
    soundfile.write(file, plucked_strings(sample_rate=CLIP_RATE), CLIP_RATE, "PCM_16", format="WAV")
    return file.getvalue()


def _parameter(name: str, parameter: Parameter) -> dict[str, object]:
    knob = parameter.knob
    numbers = {"low": float(knob.low), "high": float(knob.high), "default": float(knob.default)}
    names = {"parameter": name, "label": parameter.label, "unit": knob.unit}
    return {**names, "kind": parameter.kind, **numbers}


def _description(effect: Effect) -> str:
    """The only file of the page that holds the model's text, all of it in JSON's ASCII strings."""
    facts = {
        "name": effect.name,
        "title": effect.title,
        "sampleRate": effect.sample_rate,
        "inputChannels": effect.input_channels,
        "outputChannels": effect.output_channels,
        "latency": effect.bundle.manifest.sound_latency,
        "tail": effect.bundle.manifest.receptive_field,
        "controls": [_parameter(f"control{n}", x) for n, x in enumerate(effect.controls)],
        "standardControls": [_parameter(x.key, x) for x in effect.standard_parameters],
        "sizes": [x.label for x in effect.sizes],
    }
    # So that the file can also be pasted into a script element.
    literal = json.dumps(facts, indent=2).replace("<", r"\u003c")
    return f"""export const description = {literal};

// Its address tells this model from others in the same audio context.
description.processor = import.meta.url;
"""
