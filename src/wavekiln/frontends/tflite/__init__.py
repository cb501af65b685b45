"""The TFLite frontend."""

from wavekiln.frontends.tflite import operators
from wavekiln.frontends.tflite.network import import_tflite

__all__ = ["import_tflite", "operators"]
