"""Picks the frontend for a source. Each is imported only when it is needed."""

import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from wavekiln.compiler.options import Options
from wavekiln.errors import InputError, ModelError
from wavekiln.frontends.framing import FrameRequest, Framing, frame_network
from wavekiln.frontends.request import Request
from wavekiln.ir import Network
from wavekiln.ir.interface import TIME
from wavekiln.passes.state import carry_state


def import_network(source: Any, options: Options) -> Network:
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
    return isinstance(source, str | os.PathLike) and _is_nam(Path(source))


def _import_framed(source: Any, options: Options, framing: Framing) -> Network:
    if is_sound_model(source):
        raise InputError("a .nam model takes sound as it is, without framing")
    request = FrameRequest(**vars(options.request), framing=framing)
    network = _import(source, replace(options, request=request))
    return frame_network(network, carry_state(network, request.state), framing)


def _import(source: Any, options: Options) -> Network:
    is_path = isinstance(source, str | os.PathLike)
    if is_sound_model(source):
        return _import_nam(Path(source), options)
    if is_path or _is_instance(source, "onnx", "ModelProto"):
        from wavekiln.frontends.onnx import import_onnx

        return import_onnx(Path(source) if is_path else source, options.request)
    if not callable(source):
        kind = type(source).__name__
        raise InputError(
            f"expected a path, an ONNX model, a PyTorch module or a function, not {kind}"
        )
    if options.example is None:
        raise InputError("a module or function needs example=(arguments,)")
    if _is_instance(source, "torch.nn", "Module"):
        from wavekiln.frontends.torch import import_torch

        return import_torch(source, options.example, options.request)
    from wavekiln.frontends.trace import import_function

    return import_function(source, options.example, options.request)


def _import_nam(path: Path, options: Options) -> Network:
    from wavekiln.frontends.nam import import_nam

    if options.request != Request():
        raise InputError("a .nam model takes no shapes, values, inputs, outputs, stream or state")
    network = import_nam(path, options.size)
    rate = network.sample_rate or options.sample_rate or 48_000.0
    return replace(network, sample_rate=rate, has_swappable_weights=True)


def _is_nam(path: Path) -> bool:
    """By the suffix, or else by the first character, which no ONNX file shares with JSON."""
    if path.suffix.lower() in (".nam", ".onnx"):
        return path.suffix.lower() == ".nam"
    try:
        with path.open("rb") as file:
            return file.read(64).lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{")
    except OSError as error:
        raise ModelError(error.strerror) from None


def _is_instance(source: Any, module: str, kind: str) -> bool:
    return module in sys.modules and isinstance(source, getattr(sys.modules[module], kind))
