"""From a model file, module or function to a `Model`."""

from wavekiln.compiler.driver import compile

__all__ = ["compile"]
