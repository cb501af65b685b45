"""The back end of `wk.wavenet.WaveNet`: one launch for each chunk."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from wavekiln.cuda.arrays import DeviceArray, on_gpu
from wavekiln.cuda.device import HostArray, gpu_index
from wavekiln.cuda.opening import open_device
from wavekiln.cuda.queues import Queue, bits_of
from wavekiln.cuda.wavenet.loop import OUTPUTS, Loop
from wavekiln.cuda.wavenet.planning import plan
from wavekiln.cuda.wavenet.teams import Network

INPUTS = ("cond", "final", "selectors", "forced")


class Generator:
    def __init__(
        self,
        weights: Mapping[str, HostArray],
        *,
        dilations: tuple[int, ...],
        variant: str,
        embed_tanh: bool,
        first_code: int,
        batch: int,
        repeat: int,
        precision: str,
        strategy: str,
        record: tuple[str, ...],
        device: str = "cuda",
    ) -> None:
        is_translation = variant == "translation"
        network = Network(
            weights,
            dilations,
            is_translation,
            embed_tanh,
            first_code,
            batch,
            repeat,
            precision,
            record,
        )
        self._device = open_device(gpu_index(device) or 0)
        self.team, self.grid = plan(network, strategy, self._device)
        self.strategy = self.team.strategy
        self._loop = Loop(Queue(self._device), self.team, self.grid)
        self._position = 0

    def push(self, feeds: Mapping[str, Any]) -> dict[str, HostArray]:
        """Returns once the chunk is done, so the next one may come on any stream."""
        network, queue = self.team.network, Queue(self._device, *feeds.values())
        samples = feeds["cond"].shape[0] * network.repeat
        inputs = [_input(queue, name, feeds.get(name)) for name in INPUTS]
        results = {name: self._output(queue, name, samples) for name in ("codes", *network.record)}
        if not self._position:
            self._loop.reset(queue)
        seed = np.asarray(feeds["seed"], np.uint64).view(np.int64).item()
        scalars = samples, self._position, seed, bits_of(feeds["temperature"])
        self._loop.run(queue, *scalars, *inputs, *map(results.get, OUTPUTS))
        self._position += samples
        return {name: array.numpy() for name, array in results.items()}

    def reset(self) -> None:
        self._position = 0

    def save(self, folder: str | os.PathLike[str], name: str) -> None:
        from wavekiln.cuda.wavenet.saving import save_wavenet

        save_wavenet(self._device, self.team, self.grid, folder, name)

    def _output(self, queue: Queue, name: str, samples: int) -> DeviceArray:
        sizes, batch = self.team.network.sizes, self.team.network.batch
        if name == "codes":
            return queue.empty((batch, samples), np.int32)
        if name in ("logits", "probabilities"):
            return queue.empty((samples, batch, sizes["A"]), np.float32)
        width = sizes["R" if name == "residuals" else "S"]
        return queue.empty((samples, sizes["L"], batch, width), np.float32)


def _input(queue: Queue, name: str, given: Any) -> DeviceArray | None:
    if given is None or 0 in given.shape:
        return None
    array = queue.borrow(name, given) if on_gpu(given) else given
    return queue.dense(array, np.int32 if name == "forced" else np.float32)
