"""Strided patterns, the one algebra of views, and the tensors that put them on memory."""

import lazy_loader

# The names in __init__.pyi are imported on first use, since patterns need neither NumPy nor the
# native bridge.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
