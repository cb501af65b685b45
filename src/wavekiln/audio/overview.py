"""The envelope and the spectrogram of a sound of any length, in a fixed amount of memory."""

import math
from typing import TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from wavekiln.sound_files.formats import Samples

Table: TypeAlias = NDArray[np.float64]

MOST_COLUMNS = 2048
WINDOW_SECONDS, WINDOW_SIZES = 0.08, (64, 4096)
HOPS_PER_WINDOW = 4


class Overview:
    """All channels together: their extremes, and their mean power."""

    def __init__(self, rate: int) -> None:
        self.rate = rate
        self._size = int(np.clip(2 ** round(math.log2(rate * WINDOW_SECONDS)), *WINDOW_SIZES))
        self._hop = self._size // HOPS_PER_WINDOW
        window = np.hanning(self._size + 1)[:-1]
        self._window = (2 * window / window.sum()).astype(np.float32)  # a full-scale sine gives 1
        self._peaks = _Columns(np.maximum, -np.inf, 2)
        self._powers = _Columns(np.add, 0, self._size // 2 + 1)
        self._unread: Samples | None = None

    @property
    def seconds(self) -> float:
        return self._peaks.rows / self.rate

    def add(self, block: Samples) -> None:
        """Takes [frames, channels]."""
        block = np.nan_to_num(block, posinf=0, neginf=0)
        self._peaks.add(np.column_stack([-block.min(axis=1), block.max(axis=1)]))
        self._analyse(block)

    def finish(self) -> None:
        """Silence completes the last windows."""
        if self._unread is not None and self._peaks.rows:
            self._analyse(np.zeros((self._size // 2, self._unread.shape[1]), np.float32))

    def envelope(self) -> tuple[Table, Table, Table]:
        """The start of each column in seconds, and its lowest and highest sample."""
        peaks = self._peaks.filled()
        return self._peaks.edges()[:-1] / self.rate, -peaks[:, 0], peaks[:, 1]

    def spectrogram(self) -> tuple[Table, Table, Table]:
        """The edges of the columns in seconds, the bins in hertz, and [columns, bins] of power."""
        edges = self._powers.edges()
        hertz = np.arange(self._size // 2 + 1, dtype=np.float64) * self.rate / self._size
        powers = self._powers.filled() / np.diff(edges)[:, None]
        return (edges - 0.5) * self._hop / self.rate, hertz, powers

    def _analyse(self, block: Samples) -> None:
        if self._unread is None:  # the first window is centred on the first frame
            self._unread = np.zeros((self._size // 2, block.shape[1]), np.float32)
        self._unread = np.concatenate([self._unread, block])
        if len(self._unread) >= self._size:
            windows = sliding_window_view(self._unread, self._size, axis=0)[:: self._hop]
            sizes = np.abs(np.fft.rfft(windows * self._window))
            self._powers.add(np.square(sizes, dtype=np.float64).mean(axis=1))
            self._unread = self._unread[len(windows) * self._hop :]


class _Columns:
    """Combines each `span` rows into a column. When the columns run out, neighbours merge."""

    def __init__(self, combine: np.ufunc, empty: float, width: int) -> None:
        self._combine, self._empty = combine, empty
        self._table = np.full((MOST_COLUMNS, width), empty, np.float64)
        self.rows, self._span = 0, 1

    def add(self, rows: NDArray[np.floating]) -> None:
        if not len(rows):
            return
        while self.rows + len(rows) > self._span * MOST_COLUMNS:
            self._table[: MOST_COLUMNS // 2] = self._combine(self._table[::2], self._table[1::2])
            self._table[MOST_COLUMNS // 2 :] = self._empty
            self._span *= 2
        first, end = self.rows // self._span, -(-(self.rows + len(rows)) // self._span)
        starts = np.maximum(np.arange(first, end) * self._span - self.rows, 0)
        columns = self._table[first:end]
        self._combine(columns, self._combine.reduceat(rows, starts), out=columns)
        self.rows += len(rows)

    def filled(self) -> Table:
        return self._table[: -(-self.rows // self._span)]

    def edges(self) -> Table:
        """The row at which each column starts, and the end."""
        return np.append(np.arange(0, self.rows, self._span, dtype=np.float64), self.rows)
