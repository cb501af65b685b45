"""Plays a sound card's input through a model to its output."""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from wavekiln.audio.chain import SoundModel
from wavekiln.audio.devices import Device, portaudio, quiet_libraries
from wavekiln.audio.player import Player
from wavekiln.errors import Error, InputError
from wavekiln.sound_files.formats import Samples


@dataclass(frozen=True)
class Wiring:
    input: Device
    output: Device
    input_channel: int  # the first that the model gets, counted from 1
    rate: int | None  # None is the model's, if both devices can run at that
    buffer: int  # frames


class Live:
    """A mono model is heard on the first two outputs."""

    def __init__(self, model: SoundModel, wiring: Wiring, seconds: float | None = None) -> None:
        assert model.channels
        self._library, self._wiring = portaudio(), wiring
        inputs, outputs = model.channels
        self._channels = (
            wiring.input_channel - 1 + inputs,
            min(2, wiring.output.outputs) if outputs == 1 else outputs,
        )
        for device, side, has, needs in (
            (wiring.input, "input", wiring.input.inputs, self._channels[0]),
            (wiring.output, "output", wiring.output.outputs, self._channels[1]),
        ):
            if needs > has:
                raise InputError(f"{device.name} has {has} {side}(s), but {needs} are needed")
        self.player = Player(model, wiring.rate or self._best_rate(model), wiring.buffer)
        self.card_latency = 0.0  # in seconds, in and out, as the driver reports it
        self.ended = threading.Event()
        self._last_frame = float("inf") if seconds is None else seconds * self.player.rate
        self._failure: Exception | None = None

    @contextmanager
    def playing(self) -> Iterator[None]:
        """Sound runs on PortAudio's thread, until the block is left or `ended` is set."""
        gc.freeze()  # a full collection would outlast a buffer
        try:
            stream = self._started()
            try:
                yield
                was_lost = self.ended.is_set() and self.player.tally.frames < self._last_frame
            finally:
                with quiet_libraries():
                    stream.close()
        finally:
            gc.unfreeze()
        if self._failure:
            raise self._failure
        if was_lost:
            raise Error("the sound card stopped; was it unplugged?")

    def _started(self) -> Any:
        wiring, rate = self._wiring, self.player.rate
        try:
            with quiet_libraries():
                stream = self._library.Stream(
                    samplerate=rate,
                    blocksize=wiring.buffer,
                    device=(wiring.input.number, wiring.output.number),
                    channels=self._channels,
                    dtype="float32",
                    latency=2 * wiring.buffer / rate,
                    callback=self._on_buffer,
                    finished_callback=self.ended.set,
                )
                self.card_latency = sum(stream.latency)
                stream.start()
        except self._library.PortAudioError as error:
            raise Error(
                f"cannot play from {wiring.input.name} to {wiring.output.name} at {rate} Hz: "
                f"{error}; is another program using the card?"
            ) from error
        return stream

    def _on_buffer(
        self, heard: Samples, played: Samples, frames: int, clock: Any, status: Any
    ) -> None:
        try:
            self.player.fill(heard[:, self._wiring.input_channel - 1 :], played, bool(status))
        except Exception as error:
            self._failure = error
            played[:] = 0
            raise self._library.CallbackAbort from None
        if self.player.tally.frames >= self._last_frame:
            raise self._library.CallbackStop

    def _best_rate(self, model: SoundModel) -> int:
        wiring, library = self._wiring, self._library
        if model.sample_rate:
            rate, (inputs, outputs) = round(model.sample_rate), self._channels
            try:
                with quiet_libraries():
                    library.check_input_settings(wiring.input.number, inputs, samplerate=rate)
                    library.check_output_settings(wiring.output.number, outputs, samplerate=rate)
                return rate
            except library.PortAudioError:
                pass
        return round(wiring.output.rate)
