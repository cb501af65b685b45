"""`Vocoder`: a checkpoint's conditioning path, the engine and mu-law, from features to sound."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from wavekiln.errors import InputError
from wavekiln.files import protecting
from wavekiln.sound_files.encoding import Encoding
from wavekiln.sound_files.formats import Format, Samples, closest_format
from wavekiln.sound_files.metadata import Metadata
from wavekiln.sound_files.writing import write_blocks
from wavekiln.wavenet.checkpoints import Checkpoint, load_checkpoint
from wavekiln.wavenet.conditioning import Conditioner, checked_features
from wavekiln.wavenet.engine import WaveNet
from wavekiln.wavenet.mel import LogMel
from wavekiln.wavenet.mu_law import mu_law_decode
from wavekiln.wavenet.sounds import mono_blocks, stated_samples

USUAL_RATE = 16_000


class Vocoder:
    """Takes a `Checkpoint`, or whatever `load_checkpoint` needs no more arguments for.

    `mel` replaces the checkpoint's own, and `options` go to `WaveNet`.
    """

    def __init__(
        self, source: Any, *, mel: LogMel | None = None, batch: int = 1, **options: Any
    ) -> None:
        checkpoint = source if isinstance(source, Checkpoint) else load_checkpoint(source)
        self.checkpoint, self.mel = checkpoint, mel or checkpoint.mel
        needed = (checkpoint.features, checkpoint.stride)
        if self.mel and (self.mel.bands, self.mel.hop) != needed:
            raise InputError(
                f"the model takes {needed[0]} bands at a hop of {needed[1]}, "
                f"not {self.mel.bands} at {self.mel.hop}"
            )
        self.sample_rate = self.mel.sample_rate if self.mel else USUAL_RATE
        self.conditioner = Conditioner(checkpoint, batch)
        self.engine = WaveNet(
            checkpoint.weights,
            max_dilation=checkpoint.max_dilation,
            variant=checkpoint.variant,
            batch=batch,
            repeat=checkpoint.repeat,
            **options,
        )

    def generate(self, features: ArrayLike, **sampling: Any) -> Samples:
        """[B, C, frames] to [B, frames * stride], or both without B. History carries on."""
        empty = np.empty((self.engine.batch, 0), np.float32)
        sound = np.concatenate([empty, *self.blocks([features], **sampling)], 1)
        return sound[0] if np.ndim(features) == 2 else sound

    def blocks(
        self,
        pieces: Iterable[ArrayLike],
        *,
        seed: int | None = None,
        temperature: float = 1.0,
        greedy: bool = False,
    ) -> Iterator[Samples]:
        """Short blocks of [B, samples] for features that come in pieces, in constant memory."""
        for features in pieces:
            for cond, final in self.conditioner.chunks(features):
                codes = self.engine.generate(
                    cond, final=final, seed=seed, temperature=temperature, greedy=greedy
                )
                yield mu_law_decode(codes, self.checkpoint.variant, self.checkpoint.classes)

    def render(
        self,
        source: str | os.PathLike[str] | ArrayLike,
        destination: str | os.PathLike[str],
        progress: Callable[[int, int], None] | None = None,
        **sampling: Any,
    ) -> int:
        """Starts afresh, and writes a 16-bit sound file for features or for another sound file.

        `progress` gets the samples done and their total. Returns the number of samples.
        """
        if self.engine.batch != 1:
            raise InputError("a sound file is rendered with batch=1")
        self.reset()
        if isinstance(source, str | os.PathLike):
            total = stated_samples(Path(source), self.sample_rate)
            blocks = self._resynthesised(Path(source), sampling)
        else:
            total = (
                checked_features(source, 1, self.checkpoint.features).shape[2]
                * self.checkpoint.stride
            )
            blocks = self.blocks([source], **sampling)
        done = 0

        def counted() -> Iterator[Samples]:
            nonlocal done
            for block in blocks:
                yield block.T
                done += block.size
                if progress and done:
                    progress(done, max(done, total))

        chosen = closest_format(Path(destination), Format("WAV", "PCM_16"))
        with protecting(source):
            encoding = Encoding(chosen, self.sample_rate, 1, Metadata())
            write_blocks(Path(destination), counted(), encoding)
        return done

    def reset(self) -> None:
        self.engine.reset()
        self.conditioner.reset()

    def close(self) -> None:
        self.engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _resynthesised(self, path: Path, sampling: dict[str, Any]) -> Iterator[Samples]:
        """As long as the file, although its last frame reaches further."""
        if self.mel is None:
            raise InputError("the checkpoint does not say how to analyse sound; give mel=LogMel()")
        mel, owed = self.mel, 0

        def sound() -> Iterator[Samples]:
            nonlocal owed
            for block in mono_blocks(path, mel.sample_rate):
                owed += len(block)
                yield block

        # With a hop over half the window, generation can overtake reading.
        ahead = np.empty((1, 0), np.float32)
        for block in self.blocks(mel.blocks(sound()), **sampling):
            ready, ahead = np.hsplit(np.hstack([ahead, block]), [owed])
            owed -= ready.size
            yield ready
        yield ahead[:, :owed]
