"""Runs a model over a sound file, in constant memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

import numpy as np

from wavekiln.audio.chain import Chain, SoundModel
from wavekiln.errors import InputError
from wavekiln.files import protecting
from wavekiln.sound_files.encoding import Encoding
from wavekiln.sound_files.formats import Samples, closest_format, with_room
from wavekiln.sound_files.reading import open_sound
from wavekiln.sound_files.writing import write_blocks

BLOCK_SAMPLES = 1 << 15  # over all channels, at the higher of the two rates
TAIL_FRAMES = 256
LARGEST_RATE_RATIO = 1000


@dataclass(frozen=True)
class Rendered:
    frames: int
    rate: int
    seconds: float  # spent in the model
    clipped: int  # samples
    is_widened: bool  # to floating point, since integers would have clipped
    left_out: tuple[str, ...]  # the metadata that the output's container cannot hold


class Listener(Protocol):
    """Hears the sound on its way. Blocks are [frames, channels]."""

    def start(self, rate: int) -> None: ...

    def hear_input(self, block: Samples) -> None: ...

    def hear_output(self, block: Samples) -> None: ...


def render_file(
    model: SoundModel,
    source: Path,
    destination: Path,
    progress: Callable[[int, int], None] | None = None,
    listener: Listener | None = None,
    *,
    clip: bool = False,
) -> Rendered:
    """The output keeps the source's rate, sample format, length, timing and metadata.

    A model with a mono input runs once per channel. `progress` gets the frames done and their
    total. Sound past full scale is written as floating point or refused, unless `clip` is set.
    """
    source, destination = Path(source), Path(destination)
    with protecting(), open_sound(source) as sound:
        rate, inputs, total = sound.rate, sound.channels, sound.frames
        outputs = _output_channels(model, source, inputs)
        chosen = closest_format(destination, sound.format)
        with_room(destination, chosen, total * outputs)  # A refusal should not wait for the model.
        metadata = sound.metadata
        if outputs != inputs:
            chunks = tuple(x for x in metadata.chunks if x.name not in (b"chna", b"CHAN"))
            metadata = replace(metadata, channel_mask=None, chunks=chunks)
        block_frames = _block_frames(model, source, rate, inputs)
        chain = Chain(model, rate, inputs, outputs, refuses_nan=True)
        done = 0
        if listener:
            listener.start(rate)

        def source_blocks() -> Iterator[Samples]:
            for block in sound.blocks(block_frames):
                if listener:
                    listener.hear_input(block)
                yield block

        def rendered_blocks() -> Iterator[Samples]:
            nonlocal done
            for block in _same_length(chain, source_blocks()):
                if listener:
                    listener.hear_output(block)
                yield block
                done += len(block)
                if progress:
                    progress(done, max(done, total))

        encoding = Encoding(chosen, rate, outputs, metadata)
        written = write_blocks(destination, rendered_blocks(), encoding, clip=clip)
    return Rendered(done, rate, chain.model_seconds, **vars(written))


def _same_length(chain: Chain, blocks: Iterator[Samples]) -> Iterator[Samples]:
    """Silence after the last block pushes out what the resamplers and the model hold back."""
    owed = channels = 0
    for block in blocks:
        result = chain.process(block)
        owed, channels = owed + len(block) - len(result), block.shape[1]
        yield result
    while owed > 0:
        result = chain.process(np.zeros((TAIL_FRAMES, channels), np.float32))[:owed]
        owed -= len(result)
        yield result


def _output_channels(model: SoundModel, source: Path, channels: int) -> int:
    if model.channels is None:
        raise InputError(
            f"cannot run {source}: the model does not take sound in and give sound out"
        )
    inputs, outputs = model.channels
    if inputs == 1 and outputs in (1, channels):
        return channels
    if channels != inputs:
        raise InputError(f"{source} has {channels} channel(s), but the model takes {inputs}")
    return outputs


def _block_frames(model: SoundModel, source: Path, rate: int, channels: int) -> int:
    ratio = (model.sample_rate or rate) / rate
    if max(ratio, 1 / ratio) > LARGEST_RATE_RATIO:
        raise InputError(
            f"cannot resample {source} from {rate} Hz to the model's {model.sample_rate:g} Hz"
        )
    return max(1, int(BLOCK_SAMPLES / channels / max(ratio, 1)))
