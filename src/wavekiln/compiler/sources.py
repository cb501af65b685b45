"""Picks the frontend for a source. Each is imported only when it is needed."""

import importlib.util
import math
import os
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from wavekiln.compiler.options import Options
from wavekiln.errors import InputError, ModelError, UnsupportedError, install_hint
from wavekiln.frontends.documents.limits import CUSTOMARY_RATE
from wavekiln.frontends.framing import FrameRequest, Framing, frame_network
from wavekiln.frontends.request import Request
from wavekiln.ir import Network
from wavekiln.ir.interface import TIME
from wavekiln.passes.cases import import_cases
from wavekiln.passes.state import carry_state, growing_axes
from wavekiln.passes.widening import widen_halves

CAPTURE_SUFFIXES = (".nam", ".aidax", ".json")


def import_network(source: Any, options: Options) -> Network:
    load = partial(import_usual_case, source, options)
    # Beside its time, a stream has fixed sizes.
    if options.request.stream or options.framing:
        return load()
    # A first import, with caches of one frame, shows which of them grow.
    network = import_cases(load)
    if not (growing := growing_axes(network, options.request.state)):
        return network
    request = replace(options.request, growing=growing, most_cached=options.max_frames or math.inf)
    return import_usual_case(source, replace(options, request=request))


def import_usual_case(source: Any, options: Options) -> Network:
    """Without the code for rare sizes, such as an open dim of 1 that meets a longer one."""
    framing = options.framing
    try:
        network = _import_framed(source, options, framing) if framing else _import(source, options)
    except ModelError as error:
        if len(options.request.stream) > 1 and TIME.name in str(error):
            error.args = (f"{error}; all streamed inputs must have the same number of frames",)
        raise
    if options.sample_rate is None:
        return network
    if network.sample_rate not in (None, options.sample_rate):
        raise InputError(
            f"the model is made for {network.sample_rate:g} Hz, not {options.sample_rate:g}"
        )
    return replace(network, sample_rate=options.sample_rate)


def is_sound_model(source: Any) -> bool:
    """Whether the format itself says that the model takes a signal."""
    return isinstance(source, str | os.PathLike) and _is_capture(Path(source))


def _import_framed(source: Any, options: Options, framing: Framing) -> Network:
    if is_sound_model(source):
        raise InputError("a .nam or RTNeural model takes sound as it is, without framing")
    request = FrameRequest(**vars(options.request), framing=framing)
    network = _import(source, replace(options, request=request))
    return frame_network(network, carry_state(network, request.state, is_repeated=True), framing)


def _import(source: Any, options: Options) -> Network:
    is_path = isinstance(source, str | os.PathLike)
    if is_path and _is_tflite(Path(source)):
        from wavekiln.frontends.tflite import import_tflite

        return _in_float32(import_tflite(Path(source), options.request))
    if options.request.signature is not None:
        raise InputError("only a TFLite file has signatures")
    if is_sound_model(source):
        return _import_capture(Path(source), options)
    is_archive = is_path and Path(source).suffix.lower() == ".pt2"
    if is_archive or _is_instance(source, "torch.export", "ExportedProgram"):
        if importlib.util.find_spec("torch") is None:
            raise UnsupportedError(f"a .pt2 file needs PyTorch; {install_hint('torch')}")
        from wavekiln.frontends.torch import import_program

        return _in_float32(import_program(Path(source) if is_path else source, options.request))
    if is_path or _is_instance(source, "onnx", "ModelProto"):
        from wavekiln.frontends.onnx import import_onnx

        return _in_float32(import_onnx(Path(source) if is_path else source, options.request))
    if not callable(source):
        kind = type(source).__name__
        raise InputError(
            f"expected a path, an ONNX model, a PyTorch model or a function, not {kind}"
        )
    if options.example is None:
        raise InputError("a module or function needs example=(arguments,)")
    if _is_instance(source, "torch.nn", "Module"):
        from wavekiln.frontends.torch import import_torch

        return _in_float32(import_torch(source, options.example, options.request))
    from wavekiln.frontends.trace import import_function

    return import_function(source, options.example, options.request)


def _in_float32(network: Network) -> Network:
    return replace(network, graph=widen_halves(network.graph))


def _import_capture(path: Path, options: Options) -> Network:
    """The keys tell the format, since both are also passed around as .json."""
    from wavekiln.frontends.documents.reading import read_document

    document, request = read_document(path), options.request
    if document["in_shape"].is_given or document["layers"].is_given:
        from wavekiln.frontends.rtneural import import_rtneural

        if request != Request(values=request.values):
            raise InputError("an RTNeural model takes no shapes, inputs, outputs, stream or state")
        network = import_rtneural(document, request.values)
        rate = network.sample_rate
    elif document["architecture"].is_given or path.suffix.lower() == ".nam":
        from wavekiln.frontends.nam import import_nam

        if request != Request():
            raise InputError(
                "a .nam model takes no shapes, values, inputs, outputs, stream or state"
            )
        network = import_nam(document, options.size)
        rate = network.sample_rate or options.sample_rate or CUSTOMARY_RATE
    else:
        raise ModelError(
            "the file is JSON, but has neither a .nam model's architecture nor RTNeural's layers"
        )
    return replace(network, sample_rate=rate, has_swappable_weights=True)


def _is_capture(path: Path) -> bool:
    """By the suffix, or else by the first character, which no ONNX file shares with JSON."""
    if path.suffix.lower() in (*CAPTURE_SUFFIXES, ".onnx", ".tflite"):
        return path.suffix.lower() in CAPTURE_SUFFIXES
    return _opening(path).lstrip(b"\xef\xbb\xbf\xfe\xff\0 \t\r\n").startswith(b"{")


def _is_tflite(path: Path) -> bool:
    return path.suffix.lower() == ".tflite" or _opening(path)[4:8] == b"TFL3"


def _opening(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(64)
    except OSError as error:
        raise ModelError(f"cannot read the file: {error.strerror}") from None


def _is_instance(source: Any, module: str, kind: str) -> bool:
    return module in sys.modules and isinstance(source, getattr(sys.modules[module], kind))
