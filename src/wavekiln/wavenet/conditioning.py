"""From frames of features to what the engine adds in each layer, a short chunk at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from wavekiln.compiler import compile
from wavekiln.errors import InputError
from wavekiln.ir import Array
from wavekiln.model.feeds import as_array
from wavekiln.operators.products import contract
from wavekiln.operators.traced import Traced, parameter
from wavekiln.operators.transposed_convolution import conv_transpose
from wavekiln.wavenet.arrays import checked_integer
from wavekiln.wavenet.checkpoints import Checkpoint
from wavekiln.wavenet.engine import LONGEST

CHUNK_SAMPLES = 1024  # over all streams; each takes 2RL floats in the vocoder variant


class Conditioning(NamedTuple):
    cond: Array  # [frames, L, B, 2R]
    final: Array | None  # [frames, B, S]


class Conditioner:
    """The compiled upsampler and projections of a checkpoint. It carries on from call to call."""

    def __init__(self, checkpoint: Checkpoint, batch: int = 1) -> None:
        self.checkpoint, self.batch = checkpoint, checked_integer("batch", batch, 1, LONGEST)
        stride, upsample = checkpoint.stride, checkpoint.upsample
        self.chunk_frames = max(1, CHUNK_SAMPLES // (stride * self.batch))
        # The earlier frames whose windows reach into the present one.
        self._lookback = (upsample.weight.shape[2] - 1) // stride if upsample else 0
        self.reset()
        lengths = range(self._lookback + 1, self._lookback + self.chunk_frames + 1)
        shape = (self.batch, checkpoint.features)
        self.model = compile(
            self._project,
            example=(np.zeros((*shape, lengths[0]), np.float32),),
            shapes={"features": (*shape, lengths)},
        )

    def reset(self) -> None:
        self._past = np.zeros((self.batch, self.checkpoint.features, self._lookback), np.float32)

    def chunks(self, features: ArrayLike) -> Iterator[Conditioning]:
        """`features` is [B, C, frames], or [C, frames] for one stream."""
        frames = checked_features(features, self.batch, self.checkpoint.features)
        for start in range(0, frames.shape[2], self.chunk_frames):
            chunk = frames[..., start : start + self.chunk_frames]
            joined = np.concatenate([self._past, chunk], 2, dtype=np.float32)
            self._past = joined[..., chunk.shape[2] :]
            results = self.model.run({"features": joined})
            yield Conditioning(results["cond"], results.get("final"))

    def _project(self, features: Traced) -> dict[str, Traced]:
        checkpoint = self.checkpoint
        if checkpoint.upsample:
            weight, bias = map(parameter, checkpoint.upsample)
            stride, window = checkpoint.stride, weight.shape[2]
            crops = [(self._lookback * stride, window - stride)]
            features = conv_transpose(features, weight, bias, strides=[stride], crops=crops)
        weight, bias = map(parameter, checkpoint.cond)
        results = {"cond": contract(features, "bct", weight, "ljc", "tlbj") + bias[:, None]}
        if checkpoint.final:
            weight, bias = map(parameter, checkpoint.final)
            results["final"] = contract(features, "bct", weight, "sc", "tbs") + bias
        return results


def checked_features(features: ArrayLike, batch: int, bands: int) -> Array:
    """Returns the features as [batch, bands, frames], without a copy."""
    array = as_array("features", features)
    batched = array[None] if array.ndim == 2 else array
    if batched.ndim != 3 or batched.shape[:2] != (batch, bands):
        wanted = f"{batch}, " * (array.ndim != 2 or batch > 1) + f"{bands}, frames"
        raise InputError(f"features has the shape {list(array.shape)}, but must be [{wanted}]")
    if array.dtype.kind not in "fiu":
        raise InputError(f"features must be real numbers, not {array.dtype}")
    # The extremes show a NaN too, and need no array of flags.
    if array.size and not np.abs([array.min(), array.max()]).max() <= np.finfo(np.float32).max:
        raise InputError("features holds NaN or infinity")
    return batched
