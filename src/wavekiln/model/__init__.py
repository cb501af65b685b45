"""Compiled models, as Python calls them."""

from wavekiln.model.model import Model, load
from wavekiln.model.stream import Stream

__all__ = ["Model", "Stream", "load"]
