"""Picks the frontend for a source. Each is imported only when it is needed."""

import importlib.util
import sys
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from wavekiln.compiler.kinds import (
    is_capture,
    is_chain,
    is_impulse_response,
    is_path,
    is_sound_model,
    is_tflite,
)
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


def import_network(source: Any, options: Options) -> Network:
    if options.request.stream:
        options = replace(options, request=replace(options.request, max_frames=options.max_frames))
    load = partial(import_usual_case, source, options)
    # Beside its time, a stream has fixed sizes.
    if options.request.stream or options.framing:
        return load()
    # A first import, with caches of one frame, shows which of them grow.
    network = import_cases(load)
    if not (growing := growing_axes(network, options.request.state)):
        return network
    request = replace(options.request, growing=growing, max_frames=options.max_frames)
    return import_usual_case(source, replace(options, request=request))


def import_usual_case(source: Any, options: Options) -> Network:
    """Without the code for rare sizes, such as an open dim of 1 that meets a longer one."""
    if is_chain(source):
        from wavekiln.compiler.chains import import_chain

        return import_chain(source, options, _import_stage)
    if options.matches_levels:
        raise InputError("matching levels needs a chain")
    network = _import_model(source, options)
    if options.sample_rate is None:
        return network
    if network.sample_rate not in (None, options.sample_rate):
        raise InputError(
            f"the model is made for {network.sample_rate:g} Hz, not {options.sample_rate:g}"
        )
    return replace(network, sample_rate=options.sample_rate)


def _import_stage(source: Any, options: Options) -> Network:
    """A chain's rate says nothing of the rate at which one of its captures was trained."""
    if not is_capture(source):
        return _import_model(source, options)
    network, customary_rate = _import_capture(Path(source), options)
    if network.sample_rate or not customary_rate:
        return network
    if options.sample_rate not in (None, customary_rate):
        warnings.warn(
            f"{source} states no rate, so the chain resamples to its format's usual "
            f"{customary_rate:g} Hz; if it was trained at another, add sample_rate to the file",
            stacklevel=1,
        )
    return replace(network, sample_rate=customary_rate)


def _import_model(source: Any, options: Options) -> Network:
    framing = options.framing
    try:
        return _import_framed(source, options, framing) if framing else _import(source, options)
    except ModelError as error:
        if len(options.request.stream) > 1 and TIME.name in str(error):
            error.args = (f"{error}; all streamed inputs must have the same number of frames",)
        raise


def _import_framed(source: Any, options: Options, framing: Framing) -> Network:
    if is_sound_model(source):
        raise InputError("a capture or an impulse response takes sound as it is, without framing")
    request = FrameRequest(**vars(options.request), framing=framing)
    network = _import(source, replace(options, request=request))
    return frame_network(network, carry_state(network, request.state, is_repeated=True), framing)


def _import(source: Any, options: Options) -> Network:
    is_file = is_path(source)
    if is_tflite(source):
        from wavekiln.frontends.tflite import import_tflite

        return _in_float32(import_tflite(Path(source), options.request))
    if options.request.signature is not None:
        raise InputError("only a TFLite file has signatures")
    if is_capture(source):
        network, customary_rate = _import_capture(Path(source), options)
        rate = network.sample_rate or options.sample_rate or customary_rate
        return replace(network, sample_rate=rate)
    if is_impulse_response(source):
        from wavekiln.frontends.impulse_response import import_impulse_response

        return import_impulse_response(Path(source), options.request, options.sample_rate)
    is_archive = is_file and Path(source).suffix.lower() == ".pt2"
    if is_archive or _is_instance(source, "torch.export", "ExportedProgram"):
        if importlib.util.find_spec("torch") is None:
            raise UnsupportedError(f"a .pt2 file needs PyTorch; {install_hint('torch')}")
        from wavekiln.frontends.torch import import_program

        return _in_float32(import_program(Path(source) if is_file else source, options.request))
    if is_file or _is_instance(source, "onnx", "ModelProto"):
        from wavekiln.frontends.onnx import import_onnx

        return _in_float32(import_onnx(Path(source) if is_file else source, options.request))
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


def _import_capture(path: Path, options: Options) -> tuple[Network, float | None]:
    """With the rate at which its format's players run a file that states none.

    The keys tell the format, since all are also passed around as .json.
    """
    from wavekiln.frontends.documents.reading import read_document

    document, request = read_document(path), options.request
    if document["in_shape"].is_given or document["layers"].is_given:
        from wavekiln.frontends.rtneural import import_rtneural

        if request != Request(values=request.values):
            raise InputError("an RTNeural model takes no shapes, inputs, outputs, stream or state")
        network, rate = import_rtneural(document, request.values), None
    elif document["model_data"].is_given:
        from wavekiln.frontends.guitarml import PLAYERS_RATE, import_guitarml

        if request != Request(values=request.values):
            raise InputError("a GuitarML model takes no shapes, inputs, outputs, stream or state")
        network, rate = import_guitarml(document, request.values), PLAYERS_RATE
    elif document["architecture"].is_given or path.suffix.lower() == ".nam":
        from wavekiln.frontends.nam import import_nam

        if request != Request():
            raise InputError(
                "a .nam model takes no shapes, values, inputs, outputs, stream or state"
            )
        network, rate = import_nam(document, options.size), CUSTOMARY_RATE
    else:
        raise ModelError(
            "the file is JSON, but has no architecture (.nam), layers (RTNeural) "
            "or model_data (GuitarML)"
        )
    return replace(network, has_swappable_weights=True), rate


def _is_instance(source: Any, module: str, kind: str) -> bool:
    return module in sys.modules and isinstance(source, getattr(sys.modules[module], kind))
