"""The few operations of which every model is made, each with its shape rule and reference."""

from wavekiln.primitives.calling import PackedCall
from wavekiln.primitives.control import Branch, Fork, Scan
from wavekiln.primitives.elementwise import Cast, Elementwise
from wavekiln.primitives.history import Archive, History, Padding
from wavekiln.primitives.indexing import Gather, Scatter, Sort
from wavekiln.primitives.joining import Concat, Overwrite, Pad, PadMode
from wavekiln.primitives.reduction import Contract, Reduce
from wavekiln.primitives.sizes import Iota, Measure, Require, Sizes
from wavekiln.primitives.views import Broadcast, Reshape, Slice, Transpose, View, Window

__all__ = [
    "Archive",
    "Branch",
    "Broadcast",
    "Cast",
    "Concat",
    "Contract",
    "Elementwise",
    "Fork",
    "Gather",
    "History",
    "Iota",
    "Measure",
    "Overwrite",
    "PackedCall",
    "Pad",
    "PadMode",
    "Padding",
    "Reduce",
    "Require",
    "Reshape",
    "Scan",
    "Scatter",
    "Sizes",
    "Slice",
    "Sort",
    "Transpose",
    "View",
    "Window",
]
