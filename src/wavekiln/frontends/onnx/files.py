"""Opening a model file, and saying what it is when it is none."""

from pathlib import Path

import onnx

from wavekiln.errors import ModelError

# What people get in place of a model, by its first bytes.
IMPOSTORS = {
    b"version https://git-lfs": "a Git LFS pointer, not the model; fetch it with `git lfs pull`",
    b"<": "a web page, not a model; download the raw file instead",
    b"pk\x03\x04": "a ZIP archive or a PyTorch checkpoint, not an ONNX model",
    b"\x1f\x8b": "a gzip archive; unpack it first",
}


def read_model(path: Path) -> onnx.ModelProto:
    """Without its external data."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise ModelError(f"cannot read the file: {error.strerror}") from None
    if not content:
        raise ModelError("the file is empty")
    opening = content[:256].removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    for signature, description in IMPOSTORS.items():
        if opening.startswith(signature):
            raise ModelError(f"the file is {description}")
    model = onnx.ModelProto()
    try:
        model.ParseFromString(content)
    except Exception:  # each of protobuf's back ends has its own errors
        raise ModelError("the file is truncated, damaged or not an ONNX model") from None
    return model
