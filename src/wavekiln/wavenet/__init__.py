"""Autoregressive WaveNet: sound made sample by sample, with the whole loop in compiled code.

The modules for training are in `wavekiln.wavenet.nn`, which needs PyTorch.
"""

import lazy_loader

# The names in __init__.pyi are imported on first use, so that the engine needs no library for
# sound files.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
