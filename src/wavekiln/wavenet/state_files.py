"""State dicts in safetensors and PyTorch files. No code in a file ever runs."""

import json
import os
import pickle
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from wavekiln.errors import ModelError, UnsupportedError, install_hint
from wavekiln.files import replace_file
from wavekiln.ir import Array

SETTINGS_KEY = "wavekiln.wavenet"
WRAPPERS = ("decoder_state", "state_dict", "model")
PREFIXES = (*(f"{name}." for name in WRAPPERS), "module.")  # the last is DataParallel's
FLOATS = {"F16": "<f2", "F32": "<f4", "F64": "<f8"}
SAFE_PYTORCH = "2.6"  # before it, `weights_only` could be made to run code
HOW_TO_CONVERT = (
    "it holds pickled Python objects, such as a whole module, which could run code when loaded. "
    "If you trust it, convert it where its classes can be imported:\n"
    "    saved = torch.load(FILE, map_location='cpu', weights_only=False)\n"
    "    module = saved['model'] if isinstance(saved, dict) else saved\n"
    "    torch.save(module.state_dict(), 'state.pt')"
)


def read_state(path: Path) -> tuple[Mapping[str, Any], dict[str, Any]]:
    """The file's content, and the settings that `write_state` stored with it."""
    try:
        with path.open("rb") as file:
            start = file.read(9)
    except (OSError, ValueError) as error:
        raise ModelError(f"cannot read it: {getattr(error, 'strerror', error)}") from None
    if start[8:] == b"{":
        return _read_safetensors(path)
    if start.startswith((b"PK", b"\x80")):
        return _read_pytorch(path), {}
    raise ModelError("it is neither a safetensors nor a PyTorch file" if start else "it is empty")


def write_state(
    path: str | os.PathLike[str], state: Mapping[str, Any], settings: Mapping[str, Any]
) -> None:
    metadata = {SETTINGS_KEY: json.dumps(settings, default=float)}
    content = safetensors.numpy.save(float_arrays(state), metadata)
    with replace_file(path) as temporary:
        temporary.write_bytes(content)


def float_arrays(state: Mapping[str, Any]) -> dict[str, Array]:
    """Float32 copies under the module's own names, whatever a training script wrapped them in."""
    inner = next((state[key] for key in WRAPPERS if isinstance(state.get(key), Mapping)), state)
    tensors = {str(name): tensor for name, tensor in inner.items()}
    for prefix in PREFIXES:
        inside = {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}
        tensors = inside or tensors
    return {name: _float_array(name, tensor) for name, tensor in tensors.items()}


def _float_array(name: str, tensor: Any) -> Array:
    try:
        if hasattr(tensor, "detach") and tensor.is_floating_point():
            tensor = tensor.detach().cpu().float()
        array = np.asarray(tensor)
    except (TypeError, ValueError, RuntimeError) as error:
        raise ModelError(f"{name!r} is not a plain tensor: {error}") from None
    if array.dtype.kind != "f":
        raise ModelError(f"{name!r} is not a tensor of floats, so this is no WaveNet's state dict")
    with np.errstate(over="ignore"):
        return array.astype(np.float32, order="C")


def _read_safetensors(path: Path) -> tuple[dict[str, Array], dict[str, Any]]:
    try:
        content = path.read_bytes()
        entries = safetensors.deserialize(content)  # type: ignore[no-untyped-call]
        tensors = {name: _decoded(name, entry) for name, entry in entries}
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        settings = dict(json.loads((header.get("__metadata__") or {}).get(SETTINGS_KEY, "{}")))
    except (safetensors.SafetensorError, OSError, ValueError, TypeError, RecursionError) as error:
        raise ModelError(f"it is a damaged safetensors file ({error})") from None
    return tensors, settings


def _decoded(name: str, tensor: Mapping[str, Any]) -> Array:
    kind, data, shape = tensor["dtype"], tensor["data"], tensor["shape"]
    if kind == "BF16":  # NumPy lacks it, but it is the upper half of a float32
        return (np.frombuffer(data, "<u2").astype(np.uint32) << 16).view(np.float32).reshape(shape)
    if kind not in FLOATS:
        raise ModelError(f"{name!r} is {kind}, but weights must be BF16, F16, F32 or F64")
    return np.frombuffer(data, FLOATS[kind]).reshape(shape)


def _read_pytorch(path: Path) -> Mapping[str, Any]:
    advice = f"convert the file to safetensors, or, {install_hint('torch')}"
    try:
        import torch
    except ImportError:
        raise UnsupportedError(f"reading a PyTorch file needs PyTorch: {advice}") from None
    if torch.__version__ < SAFE_PYTORCH:  # it compares as a version, not as text
        raise UnsupportedError(f"PyTorch {torch.__version__} cannot read it safely: {advice}")
    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            content = torch.load(file, map_location="cpu", weights_only=True)
    except Exception as error:  # the archive's and the pickle's parsers raise a dozen kinds
        if isinstance(error, pickle.UnpicklingError) and "GLOBAL" in str(error):
            raise ModelError(HOW_TO_CONVERT) from None
        cause = str(error).partition(". ")[0].partition("\n")[0] or type(error).__name__
        raise ModelError(f"it is damaged, or holds no plain state dict ({cause})") from None
    if not isinstance(content, Mapping):
        raise ModelError(f"it holds a {type(content).__name__}, not a state dict")
    return content
