"""The built-in model and clip. `examples/train_demo_model.py` makes the model."""

from pathlib import Path

from wavekiln.demo.strings import plucked_strings

MODEL = Path(__file__).with_name("overdrive.nam")

__all__ = ["MODEL", "plucked_strings"]
