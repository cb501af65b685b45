"""The dtype in which an operator with several rounding steps works."""

import numpy as np

from wavekiln.operators.traced import Traced


def widened(x: Traced) -> Traced:
    """As float32, or as float64 if that would lose digits."""
    return x.astype(np.result_type(x.dtype, np.float32))
