"""Small models of sound, with every kind of knob and with awkward names."""

import functools
import tempfile
from pathlib import Path

import numpy as np
from support import nam_models
from support.onnx_models import noise, parse

import wavekiln as wk
from wavekiln.audio.levels import Gains
from wavekiln.export import Knob

TITLE = 'Plexi "69" \\ </script><img src=x onerror=alert(1)> */ ??/ ${x} é音'
DRIVE = 'drive" ] ; <b>*/\\'
KNOBS = {DRIVE: Knob(0, 10, 2, "Drive", "°🔥"), "latency": Knob(-3, 3, 1)}
# In the order of the controls: the drive, two trims, an integer and a switch.
SETTINGS = [3.5, 0.25, 0.75, -2, 1]
DEFAULTS = [2, 0.5, 0.5, 1, 0]
LABELS = ["Drive", "trim 1", "trim 2", "latency", "invert"]
# Events for a host: a frame, a label and a value.
TURNED = [(0, label, value) for label, value in zip(LABELS, SETTINGS, strict=True)]
RESTLESS = {
    "pedal": [(100, "Drive", 9), (700, "invert", 1), (900, "Bypass", 1), (901, "latency", 3)],
    "amplifier": [(100, "Size", 0), (700, "Input gain", 9), (800, "Size", 1), (900, "Bypass", 1)],
}
SIZE_GAINS = {0: Gains(6, -6), 1: Gains(0, 20)}

_PEDAL = """(float[1, 2, n] x, float drive, float[2, 1] trim, int64 latency, bool invert)
    => (float[1, 2, n] y) {
    driven = Mul(x, drive)
    filtered = Conv<pads = [3, 3]>(driven, w)
    bent = Tanh(filtered)
    trimmed = Mul(bent, trim)
    steps = Cast<to = 1>(latency)
    louder = Mul(trimmed, steps)
    inverted = Neg(louder)
    y = Where(invert, inverted, louder)
}"""


def pedal(**options):
    """Stereo at 48 kHz, and late by 3 frames."""
    model = parse(_PEDAL, w=0.3 * noise(2, 2, 7))
    model.graph.input[1].name = model.graph.node[0].input[1] = DRIVE
    return wk.compile(model, stream={"x": 2}, sample_rate=48000, **options)


def played(sound, settings):
    """What Python makes of `sound` through the pedal."""
    drive, left, right, steps, invert = settings
    trim = np.float32([[left], [right]])
    knobs = {DRIVE: np.float32(drive), "trim": trim, "latency": steps, "invert": bool(invert)}
    return pedal().stream().process(sound, knobs)


def stereo(frames):
    return 0.1 * noise(frames, 2)


@functools.cache
def amplifier(**options):
    """Mono, in two sizes."""
    sizes = (nam_models.convnet(n, seed=n, dilations=(1, 100)) for n in (2, 4))
    with tempfile.TemporaryDirectory() as folder:
        nam_models.write(nam_models.container(*sizes), path := Path(folder, "amplifier.nam"))
        return wk.compile(path, size=[1, 0], **options)


def amplified(sound, size):
    """What Python makes of each channel of `sound` through the amplifier and its gains."""
    before, after = (10 ** (x / 20) for x in vars(SIZE_GAINS[size]).values())
    return after * np.stack([amplifier().stream(size).process(before * x) for x in sound.T], 1)
