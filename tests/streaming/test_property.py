"""Random networks, streamed in random pieces, equal their offline graphs.

`WAVEKILN_STREAM_SEEDS=100:400` draws other networks, and more of them.
"""

import bisect
import itertools
import os

import numpy as np
import pytest
from streaming.chains import effect, network
from streaming.driving import (
    assert_all_close,
    assert_close,
    joined,
    offline,
    poisoned_stream,
    splits,
)

import wavekiln as wk
from wavekiln.compiler.options import checked_options
from wavekiln.compiler.sources import import_network
from wavekiln.passes.streaming import convert_to_stream

SEEDS = range(*map(int, os.environ.get("WAVEKILN_STREAM_SEEDS", "0:6").split(":")))
BLOCKS = [1, 2, 5, 16, 64]


def signals(rng, length):
    return {
        "a": rng.standard_normal((1, 2, length), np.float32),
        "b": rng.standard_normal((1, 2, length, 3), np.float32),
        "gain": np.ones((), np.float32),
    }


OPTIONS = {"example": tuple(signals(np.random.default_rng(0), 1).values())}
OPTIONS["stream"] = {"a": 2, "b": 2}


def shortest_length(reference):
    def fits(length):
        try:
            results = reference(signals(np.random.default_rng(0), length), needs_windows=True)
        except (wk.InputError, ValueError):  # NumPy's, for a patch that does not fit
            return False
        return all(np.isfinite(x).all() for x in results.values())  # no pool of padding alone

    longest = next(4**power for power in range(7) if fits(4**power))
    return bisect.bisect_left(range(longest), True, key=fits)


def push_turning_the_knob(model, stream, rng, feeds):
    """Returns the outputs, and the gain of the call that completed each frame's hop."""
    length, hop = feeds["a"].shape[2], model.bundle.manifest.hop
    gains, pieces = np.empty(length, np.float32), []
    for start, end in splits(rng, length, int(rng.choice([1, 7, 150]))):
        gains[start - start % hop :] = gain = np.float32(rng.uniform(0.5, 1.5))
        piece = {name: feeds[name][:, :, start:end] for name in "ab"}
        pieces.append(stream.push(piece | {"gain": gain}))
        for name, info in model.outputs.items():
            given = sum(piece[name].shape[2] for piece in pieces)
            assert given == max(end // hop * info.rate - model.latency[name], 0), name
    return joined(model, [*pieces, stream.flush()]), gains


@pytest.mark.parametrize("seed", SEEDS)
def test_pieces_equal_the_offline_result(seed):
    rng, reference = np.random.default_rng(seed), offline(network(seed), **OPTIONS)
    block = BLOCKS[seed % len(BLOCKS)]
    model = wk.compile(network(seed), **OPTIONS, block=block)
    stream, shortest = poisoned_stream(model), shortest_length(reference)
    for extra in (0, 150 + 6 * block + seed % 12, 1, 2, int(rng.integers(3, 40))):
        feeds = signals(rng, shortest + extra)
        got, gains = push_turning_the_knob(model, stream, rng, feeds)
        assert_all_close(got, reference(feeds | {"a": feeds["a"] * gains}))
        stream.reset()


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_process_is_the_offline_result_delayed(seed):
    rng, channels = np.random.default_rng(seed), 1 + seed // 2 % 2
    function, example = effect(seed, channels)
    options = {"example": example, "stream": {"sound": 0}}
    model = wk.compile(function, **options, block=BLOCKS[seed % len(BLOCKS)])
    stream = poisoned_stream(model)
    sound, reference = (
        rng.standard_normal((600, channels), np.float32),
        offline(function, **options),
    )
    lead = max(min(n - len(reference({"sound": sound[:n]})["output"]) for n in range(552, 600)), 0)
    assert stream.latency == model.latency["output"] - lead + model.bundle.manifest.hop - 1
    want = reference({"sound": np.pad(sound, ((lead, 0), (0, 0)))})["output"]
    for longest in (1, 9, 200):
        got = [stream.process(sound[start:end]) for start, end in splits(rng, 600, longest)]
        assert_close(np.concatenate(got), np.pad(want, ((stream.latency, 0), (0, 0)))[:600])
        stream.reset()


@pytest.mark.parametrize("seed", SEEDS)
def test_latency_is_the_least_possible_at_any_block(seed):
    """A frame cannot come out while later input, or the end of the signal, may change it."""
    function, rng = network(seed, waits=False), np.random.default_rng(seed)
    imported = import_network(function, checked_options(**OPTIONS))
    entry, other = (convert_to_stream(imported, block) for block in (1, 100))
    assert [x.timing for x in entry.outputs] == [x.timing for x in other.outputs]

    reference, hop = offline(function, **OPTIONS), entry.clock.hop
    hops = 8 + max(port.timing.delay // port.timing.rate for port in entry.outputs)
    hops += shortest_length(reference) // hop
    feeds = signals(rng, 2 * hops * hop)
    feeds["a"][:, :, hops * hop :] = feeds["b"][:, :, hops * hop :] = np.nan
    continued = reference(feeds)
    ended = reference(feeds | {name: feeds[name][:, :, : hops * hop] for name in "ab"})
    for port in entry.outputs:
        pairs = zip(*(np.moveaxis(x[port.name], 2, 0) for x in (continued, ended)), strict=False)
        final = len(list(itertools.takewhile(lambda pair: np.allclose(*pair, atol=1e-6), pairs)))
        assert port.timing.delay == max(hops * port.timing.rate - final, 0), port.name
