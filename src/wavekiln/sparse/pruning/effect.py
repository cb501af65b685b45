"""What pruning does to a compiled model's results and speed."""

import math
from dataclasses import dataclass

import numpy as np

from wavekiln.bundle import Report
from wavekiln.ir import Array
from wavekiln.model import Model
from wavekiln.model.feeds import Feeds
from wavekiln.model.native import Engine
from wavekiln.model.noise import noise_feeds, signal_length
from wavekiln.model.timing import time_calls

ROUNDS = 5  # the models take turns, so that a change in the machine's load meets both


@dataclass(frozen=True)
class Effect:
    # By output: the difference's RMS over the dense result's. None where there is no such number.
    errors: dict[str, float | None]
    dense_seconds: float  # per call, or per block of a stream
    sparse_seconds: float
    dense_report: Report
    sparse_report: Report

    @property
    def speedup(self) -> float:
        return self.dense_seconds / self.sparse_seconds


def compare(
    dense: Model, sparse: Model, feeds: Feeds | None = None, seconds: float = 1.0
) -> Effect:
    """Runs both on `feeds`, by default noise, and times them for about `seconds` in all."""
    manifest = dense.bundle.manifest
    if feeds is None:
        feeds = noise_feeds(manifest, signal_length(manifest) if manifest.block else None)
    before, after = dense.run(feeds), sparse.run(feeds)
    contenders = [(Engine(model.bundle), model.bundle.manifest) for model in (dense, sparse)]
    medians = [
        [time_calls(*contender, feeds, seconds / 2 / ROUNDS).median for contender in contenders]
        for _ in range(ROUNDS)
    ]
    dense_seconds, sparse_seconds = np.min(medians, 0).tolist()
    errors = {name: _relative_error(after[name], before[name]) for name in before}
    return Effect(errors, dense_seconds, sparse_seconds, dense.report, sparse.report)


def _relative_error(got: Array, want: Array) -> float | None:
    if got.shape != want.shape:
        return None
    want = want.astype(np.float64)
    with np.errstate(all="ignore"):
        difference = np.linalg.norm(got - want)
        error = float(difference / np.linalg.norm(want)) if difference else 0.0
    return error if math.isfinite(error) else None
