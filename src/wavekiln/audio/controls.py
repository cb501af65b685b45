"""A sound model with a gain on each side, and its knobs set."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from wavekiln.audio.levels import Gains
from wavekiln.errors import InputError
from wavekiln.sound_files.formats import Samples

if TYPE_CHECKING:
    from wavekiln.model import Model, Stream


class Controlled:
    """Another thread may set `gains` or `turn` a knob; streams follow with their next call."""

    def __init__(
        self, model: "Model", gains: Gains | None = None, knobs: Mapping[str, Any] | None = None
    ) -> None:
        if model.channels is None:
            raise InputError(f"the model does not turn sound into sound; {_advice(model)}")
        self.model, self.sample_rate, self.channels = model, model.sample_rate, model.channels
        self._knob_infos = {n: info for n, info in model.inputs.items() if info.time_axis is None}
        self.gains = gains or Gains()
        self.knobs: Mapping[str, Any] = {}
        for name, value in (knobs or {}).items():
            self.turn(name, value)
        if unset := [name for name in self._knob_infos if name not in self.knobs]:
            raise InputError(
                f"the knobs {unset} have no value; set each, as in --knob {unset[0]}=0.5, "
                "or fix it with --value; a cache needs --state instead"
            )

    def turn(self, name: str, value: Any) -> None:
        """One number sets every element of the knob."""
        from wavekiln.model.feeds import InputSlot, as_array

        if not (info := self._knob_infos.get(name)):
            known = ", ".join(map(repr, self._knob_infos)) or "none"
            raise InputError(f"there is no knob {name!r}; the model has {known}")
        array, shape = as_array(name, value), [int(dim) for dim in info.shape]
        if array.size in (1, np.prod(shape)):
            array = np.resize(array, shape)
        array = InputSlot(info).dense(array)
        if not np.isfinite(array).all():
            raise InputError(f"the knob {name!r} must be finite, not {value}")
        self.knobs = {**self.knobs, name: array}  # a new dict, since a stream may be reading

    def stream(self) -> "_ControlledStream":
        return _ControlledStream(self, self.model.stream())


class _ControlledStream:
    def __init__(self, owner: Controlled, stream: "Stream") -> None:
        self._owner, self._stream, self.latency = owner, stream, stream.latency

    def process(self, samples: Samples, /) -> Samples:
        gains, knobs = self._owner.gains, self._owner.knobs
        samples = _amplified(samples, gains.input)
        result = self._stream.process(samples, knobs) if knobs else self._stream.process(samples)
        return _amplified(result, gains.output)


def _advice(model: "Model") -> str:
    if not model.bundle.manifest.block:
        return "give it --stream, --stft or --context, or run it on an .npz"
    if len(model.outputs) > 1:
        return (
            f"it has the outputs {', '.join(model.outputs)}: feed each cache back with "
            "--state OUT=IN, or pick the sound with --output"
        )
    return "that takes one streamed input, and a frame out for each frame in; run it on an .npz"


def _amplified(samples: Samples, decibels: float) -> Samples:
    return samples * np.float32(10 ** (decibels / 20)) if decibels else samples
