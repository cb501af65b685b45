"""Long convolutions by partitioned Fourier transforms, offline and in streams.

A filter's lags are cut into segments. The first and last few stay direct, and the others are
multiplied as spectra of blocks. A transform mixes all frames of a block, so a segment lies far
enough from both ends that each of those frames is within the filter of each output that it
reaches. There is then no latency, and neither NaN nor rounding errors leave an output's window.
"""

from wavekiln.schedule.algorithms.long_filters.rewriting import partition_long_filters

__all__ = ["partition_long_filters"]
