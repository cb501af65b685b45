"""Sums over pairs of frames, such as attention, of which a mask leaves only near ones."""

from wavekiln.passes.bands.offline import narrow_bands
from wavekiln.passes.bands.pairs import Leaf, MixesPairsError, PairSum
from wavekiln.passes.bands.proof import Band, proven_band
from wavekiln.passes.bands.shifts import without_shifts

__all__ = [
    "Band",
    "Leaf",
    "MixesPairsError",
    "PairSum",
    "narrow_bands",
    "proven_band",
    "without_shifts",
]
