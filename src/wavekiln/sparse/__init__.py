"""Block-sparse operators, PyTorch layers over them, and pruning."""

import lazy_loader

# The names in __init__.pyi are imported on first use, since two of them need PyTorch, which is
# optional. Those two are not listed, so that `import *` and `help` work without it.
__getattr__, _, _names = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _names if name not in ("GradualPruner", "nn")]


def __dir__() -> list[str]:
    return __all__
