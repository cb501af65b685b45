"""Opening a model file, and saying what it is when it is none."""

from pathlib import Path

import onnx

from wavekiln.errors import ModelError
from wavekiln.impostors import impostor


def read_model(path: Path) -> onnx.ModelProto:
    """Parses an ONNX file, without loading its external data."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise ModelError(f"cannot read the file: {error.strerror}") from None
    if description := impostor(content):
        raise ModelError(f"the file is {description}")
    model = onnx.ModelProto()
    try:
        model.ParseFromString(content)
    except Exception:  # each of protobuf's back ends has its own errors
        raise ModelError("the file is truncated, damaged or not an ONNX model") from None
    return model
