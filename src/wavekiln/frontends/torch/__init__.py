"""PyTorch modules and exported programs, from ATen's operators straight to Wavekiln's.

A module is called on proxies. Each carries a real example, on which PyTorch itself settles types
and aliasing, and a traced value, whose dims stand behind the sizes that the module sees.

This package imports PyTorch, so others import it only once they hold a module or a program.
"""

from wavekiln.frontends.torch.network import import_torch
from wavekiln.frontends.torch.programs import import_program

__all__ = ["import_program", "import_torch"]
