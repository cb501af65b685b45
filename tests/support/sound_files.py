"""A stand-in for a model of sound, and sound files as bytes."""

import io
import struct

import numpy as np
import soundfile


class Delay:
    """A model that mixes channels by `gain`, a number or a matrix, and is late by `latency`."""

    def __init__(self, latency=0, gain=1.0, sample_rate=None):
        self.latency, self.gain, self.sample_rate = latency, np.float32(gain), sample_rate
        self.channels = self.gain.shape or (1, 1)
        self.frames = 0

    def stream(self):
        return DelayStream(self)


class DelayStream:
    def __init__(self, model):
        self.model, self.latency = model, model.latency
        self.held = np.zeros((model.latency, model.channels[0]), np.float32)

    def process(self, samples):
        inputs, outputs = self.model.channels
        assert samples.dtype == np.float32
        assert samples.shape[1:] == ((inputs,) if inputs > 1 else ())
        self.model.frames += len(samples)
        joined = np.concatenate([self.held, samples.reshape(-1, inputs)])
        late, self.held = np.split(joined, [len(samples)])
        result = np.dot(late, self.model.gain)
        return result if outputs > 1 else result[:, 0]


def hiss(*shape):
    """Within full scale, so that nothing clips."""
    return np.random.default_rng(0).uniform(-0.9, 0.9, shape).astype(np.float32)


def encoded(samples, container, subtype=None, rate=48000, **options):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, subtype, format=container, **options)
    return bytearray(file.getvalue())


def chunk(name, content):
    return name + struct.pack("<I", len(content)) + content + bytes(len(content) % 2)
