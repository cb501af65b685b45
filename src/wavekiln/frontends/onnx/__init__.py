"""The ONNX frontend."""

from wavekiln.frontends.onnx import operators
from wavekiln.frontends.onnx.network import import_onnx

__all__ = ["import_onnx", "operators"]
