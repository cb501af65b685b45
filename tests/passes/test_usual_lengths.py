"""Open dims are tuned for a length at which the deepest layers still have work."""

from support.checks import assert_close
from support.onnx_models import noise, parse

import wavekiln as wk
from wavekiln.compiler.driver import scheduled
from wavekiln.compiler.options import checked_options
from wavekiln.schedule.program.buffers import TYPICAL_LENGTH, typical

WEIGHTS = {"w": noise(8, 1, 64), "v": noise(8, 8, 3)}
ENCODER = parse(
    "(float[1, 1, T] x) => (y) { h = Conv<strides = [64]>(x, w)  y = Conv<strides = [3]>(h, v) }",
    **WEIGHTS,
)


def test_the_last_layer_of_a_strided_encoder_gets_many_frames():
    entry, _ = scheduled(ENCODER, checked_options())
    assert typical(entry.outputs[0].shape[-1]) >= TYPICAL_LENGTH * 3 // 4


def test_any_other_length_still_runs():
    model = wk.compile(ENCODER)
    for length in (192, 1000, 70_000):
        x = noise(1, 1, length)
        frames = wk.ops.conv(x, WEIGHTS["w"], strides=64)
        assert_close(model(x), wk.ops.conv(frames, WEIGHTS["v"], strides=3), 1e-5)
