"""`Stream`: one independent state of a model."""

import numbers
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray

from wavekiln.bundle import Manifest
from wavekiln.errors import InputError
from wavekiln.ir import Array
from wavekiln.model.feeds import Feeds, InputSlot, as_array, check_names, with_shapes
from wavekiln.model.native import Instance

FLOAT32 = np.dtype(np.float32)


class Stream:
    """Use it from one thread at a time."""

    def __init__(self, manifest: Manifest, instance: Instance) -> None:
        self._manifest, self._instance = manifest, instance
        self._slots = [InputSlot(info) for info in manifest.inputs]
        self._forms = tuple(slot.form for slot in self._slots)
        self._names = tuple(info.name for info in manifest.outputs)
        self._knobs: dict[str, Array] = {}  # the instance borrows them
        self._is_mono = manifest.channels == (1, 1)
        self._process = instance.function("process", *(manifest.channels or (1, 1)))
        self._process_block: Callable[[Array], Array | None] = instance.function("process_block")

    @property
    def latency(self) -> int:
        """The frames by which `process` is late."""
        self._require_sound()
        return self._manifest.sound_latency

    @property
    def variant(self) -> int:
        """The place of the active one in `Model.variants`."""
        return int(self._instance.function("active_variant")()) if self._manifest.variants else 0

    def select_size(self, size: float) -> None:
        """Picks the nearest of the sizes that were compiled. A change restarts the signal."""
        if len({variant.size for variant in self._manifest.variants}) < 2:
            raise InputError("the model has one size; compile it with a list of sizes")
        if not isinstance(size, numbers.Real) or not 0 <= float(size) <= 1:
            raise InputError(f"size must be a number from 0 to 1, not {size!r}")
        self._instance.function("select_size")(float(size))

    def push(self, feeds: Feeds) -> dict[str, Array]:
        """Takes pieces of any length, and returns the output frames that are final so far.

        An input without a time axis keeps its value until it is given again.
        """
        if self._manifest.block is None:
            try:
                named = self._instance.run.call_with_feeds(feeds, self._forms, self._names)
            except InputError as error:
                given = [feeds[slot.name] for slot in self._slots]
                raise with_shapes(error, self._slots, given) from None
            if named is not None:
                return named
        check_names(feeds, self._slots, list(self._knobs))
        arrays = [
            slot.dense(feeds[slot.name]) if slot.name in feeds else None for slot in self._slots
        ]
        try:
            if self._manifest.block is None:
                return dict(zip(self._names, self._instance.run(*arrays), strict=True))
            return self._joined([self._instance.run(*piece) for piece in self._blocks(arrays)])
        except InputError as error:
            raise with_shapes(error, self._slots, arrays) from None

    def flush(self) -> dict[str, Array]:
        """Ends the signal and returns the frames that were held back."""
        if self._manifest.block is None:
            return {}
        pieces = [self._instance.flush(*self._knob_arguments())]
        while any(array.size for array in pieces[-1]):
            pieces.append(self._instance.flush())
        return self._joined(pieces)

    def process(self, samples: Any, knobs: Feeds | None = None) -> Array:
        """Sound in, sound out: as many frames as went in, late by `latency`."""
        # Python caches neither `np.ndarray` nor a call of an attribute that is no method.
        if type(samples) is ndarray and samples.dtype is FLOAT32 and knobs is None:
            process_block = self._process_block
            if self._is_mono and (result := process_block(samples)) is not None:
                return result
        return self._process_any(as_array("samples", samples), knobs or {})

    def reset(self) -> None:
        """Back to the start of a signal."""
        self._instance.reset()

    def close(self) -> None:
        """Ends the stream's threads and frees its buffers now, not when it is collected."""
        self._instance.close()

    def _process_any(self, samples: Array, knobs: Feeds) -> Array:
        inputs, outputs = self._require_sound()
        if samples.dtype.kind != "f":
            raise InputError(f"samples must be floats between -1 and 1, not {samples.dtype}")
        if samples.shape[1:] != (inputs,) and (samples.ndim, inputs) != (1, 1):
            raise InputError(
                f"samples must have the shape [frames, {inputs}], not {list(samples.shape)}"
            )
        slots = [slot for slot in self._slots if slot.info.time_axis is None]
        check_names(knobs, slots, list(self._knobs))
        self._knobs |= {
            slot.name: slot.dense(knobs[slot.name]).copy() for slot in slots if slot.name in knobs
        }
        is_flat = samples.ndim == 1 and outputs == 1
        result = np.empty(len(samples) if is_flat else (len(samples), outputs), FLOAT32)
        self._process(np.ascontiguousarray(samples, FLOAT32), result, *self._knob_arguments())
        return result

    def _require_sound(self) -> tuple[int, ...]:
        if self._manifest.channels is None:
            raise InputError(
                "this model does not turn sound into sound, frame for frame; use push(), "
                "or compile it with stream= or framing="
            )
        return self._manifest.channels

    def _knob_arguments(self) -> list[Array | None]:
        return [self._knobs.get(slot.name) for slot in self._slots]

    def _blocks(self, arrays: list[Array | None]) -> list[list[Array | None]]:
        """The arguments of each run."""
        given = [(slot, x) for slot, x in zip(self._slots, arrays, strict=True) if x is not None]
        signals = {
            slot.name: (x, slot.info.time_axis)
            for slot, x in given
            if slot.info.time_axis is not None
        }
        lengths = {array.shape[axis] for array, axis in signals.values()}
        if len(lengths) > 1:
            raise InputError("the streamed inputs differ in length")
        self._knobs |= {slot.name: x.copy() for slot, x in given if slot.name not in signals}
        block = self._manifest.block or 1

        def piece(name: str, start: int) -> Array | None:
            if name not in signals:
                return self._knobs[name]
            array, axis = signals[name]
            return np.ascontiguousarray(array[(*[slice(None)] * axis, slice(start, start + block))])

        return [
            [piece(slot.name, start) for slot in self._slots]
            for start in range(0, lengths.pop() or 1, block)
        ]

    def _joined(self, pieces: list[tuple[Array, ...]]) -> dict[str, Array]:
        if len(pieces) == 1:
            return dict(zip(self._names, pieces[0], strict=True))
        parts = zip(self._manifest.outputs, zip(*pieces, strict=True), strict=True)
        return {info.name: np.concatenate(arrays, info.time_axis) for info, arrays in parts}
