"""A run of a bundle as a list of calls, so that it can be repeated on any processor."""

import itertools
from collections.abc import Iterator, Sequence
from typing import TypeAlias

import numpy as np

from wavekiln.bundle import Manifest
from wavekiln.errors import InputError
from wavekiln.ir import Array
from wavekiln.model.feeds import Feeds, InputSlot, check_names

Tensors: TypeAlias = dict[str, Array]


def checked_feeds(manifest: Manifest, feeds: Feeds) -> Tensors:
    """Dense arrays of the model's types, in the order of its inputs."""
    slots = [InputSlot(info) for info in manifest.inputs]
    check_names(feeds, slots)
    return {slot.name: slot.dense(feeds[slot.name]) for slot in slots}


def frame_count(manifest: Manifest, feeds: Tensors) -> int:
    lengths = {feeds[x.name].shape[x.time_axis] for x in manifest.inputs if x.time_axis is not None}
    if len(lengths) > 1:
        raise InputError("the streamed inputs differ in length")
    return int(lengths.pop())


def frames_of(manifest: Manifest, feeds: Tensors, start: int, end: int) -> Tensors:
    """Inputs without a time axis stay whole."""
    return {
        x.name: feeds[x.name]
        if x.time_axis is None
        else feeds[x.name].take(range(start, end), x.time_axis)
        for x in manifest.inputs
    }


def split_into_calls(manifest: Manifest, feeds: Tensors) -> list[Tensors]:
    """A stream gets uneven pieces, among them an empty one, one frame and a full block."""
    if manifest.block is None:
        return [feeds]
    edges = _uneven_edges(frame_count(manifest, feeds), manifest.block)
    return [frames_of(manifest, feeds, *span) for span in itertools.pairwise(edges)]


def join_results(manifest: Manifest, results: Sequence[Tensors]) -> Tensors:
    """Undoes `split_into_calls`."""
    if manifest.block is None:
        return results[0]
    return {
        x.name: np.concatenate([result[x.name] for result in results], x.time_axis)
        for x in manifest.outputs
    }


def _uneven_edges(length: int, block: int) -> Iterator[int]:
    random = np.random.default_rng(length)
    drawn = (int(random.integers(1, block + 1)) for _ in itertools.count())
    edge = 0
    yield edge
    for size in itertools.chain((0, 1, block), drawn):
        yield (edge := min(edge + size, length))
        if edge == length:
            return
