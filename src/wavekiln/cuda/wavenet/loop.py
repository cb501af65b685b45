"""The sample loop's memory and launch, which a generator and a saved bundle share."""

import numpy as np

from wavekiln.cuda.device import Grid
from wavekiln.cuda.queues import Argument, Queue
from wavekiln.cuda.wavenet.packing import packed_weights
from wavekiln.cuda.wavenet.planning import KERNEL
from wavekiln.cuda.wavenet.teams import SIDE, Team

OUTPUTS = ("codes", "logits", "probabilities", "residuals", "skips")


class Loop:
    """A team's weights and state on the GPU."""

    def __init__(self, queue: Queue, team: Team, grid: Grid) -> None:
        self._team, self._grid, network = team, grid, team.network
        history = sum(network.dilations), network.batch, network.tiles("R") * SIDE
        self._state = queue.empty(history, np.float32), queue.empty((network.batch, 2), np.int32)
        mail_words = network.batch * team.blocks * team.mail_words if grid.is_cooperative else 0
        self._mail = queue.empty((mail_words,), np.int64)
        # Last, since an upload waits: from then on any stream may use all of this memory.
        self._weights = list(map(queue.dense, packed_weights(team)))

    def reset(self, queue: Queue) -> None:
        for array in self._state:
            queue.clear(array)

    def run(self, queue: Queue, *arguments: Argument) -> None:
        """The arguments are the fields of the kernel's `Generation`, up to `tiles`."""
        queue.clear(self._mail)
        own = *self._weights, *self._state, self._mail
        queue.launch(self._team.source, KERNEL, self._grid, *arguments, *own)
