"""Draws offline networks from the operators that stream. Tensors are [1, channels, time, ...]."""

import types
from fractions import Fraction

import numpy as np
from streaming.forms import FORMS

from wavekiln.operators import arithmetic, pooling, recurrent, resampling, shapes
from wavekiln.operators.convolution import conv
from wavekiln.operators.interpolation import Linear
from wavekiln.operators.reductions import cumsum, reduce
from wavekiln.operators.sizes import iota
from wavekiln.operators.traced import parameter
from wavekiln.operators.transposed_convolution import conv_transpose
from wavekiln.passes.streaming.lengths import growth
from wavekiln.symbolic import dim_min

LONGEST_HOP = 12
FASTEST = 6


class Chain:
    """The same seed draws the same network.

    Without `waits`, it has none of the things that docs/streaming.md says add latency: edge or
    reflect padding beyond one layer's lookahead, phases that need unequal inputs, and `FORMS`.
    """

    def __init__(self, *seed, waits=True):
        self.waits = waits
        self.rng = np.random.default_rng(seed)
        self.steps = []

    def draw(self, x, count, forks=True):
        kinds = [
            self.convolve, self.convolve, self.transposed, self.pool, self.pad, self.pad,
            self.crop, self.fold, self.unfold, self.upsample, self.running_sum, self.recur,
            self.pointwise, self.banded,
        ]  # fmt: skip
        for _ in range(count):
            if self.waits and x.ndim == 3 and self.number(0, 4) < 2:
                step = types.MethodType(self.pick(FORMS), self)
            else:
                step = self.pick(kinds + [self.fork] * 3 * forks)
            self.steps.append(step.__name__)
            x = step(x)
        return x

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def number(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def weights(self, *shape):
        scale = np.prod(shape[1:]) ** -0.5
        return parameter((self.rng.standard_normal(shape) * scale).astype(np.float32))

    def divisor(self, x):
        rate = growth(x.shape[2]) * LONGEST_HOP
        return self.pick([n for n in (1, 1, 2, 3, 4) if rate % n == 0])

    def multiplier(self, x):
        return self.pick([n for n in (1, 2, 2, 3, 4) if growth(x.shape[2]) * n <= FASTEST])

    def window(self, x, stride):
        """Taps, strides, dilations and pads. Any axis after time keeps its size."""
        taps, dilation = self.number(1, 4), self.pick([1, 1, 2, 3, 7])
        reach = (taps - 1) * dilation
        ends = [(0, 0), (reach, 0), (reach // 2, reach - reach // 2)]
        ends.append((self.number(0, reach), self.number(0, reach)))
        side, rank = self.number(0, 1), x.ndim - 2
        return (
            [taps, 2 * side + 1][:rank],
            [stride, 1][:rank],
            [dilation, 1][:rank],
            [self.pick(ends), (side, side)][:rank],
        )

    def convolve(self, x):
        taps, strides, dilations, pads = self.window(x, self.divisor(x))
        mode = self.pick(["constant", "constant", "edge", "reflect"])
        if mode != "constant" and (self.waits or 2 * pads[0][0] <= (taps[0] - 1) * dilations[0]):
            x, pads[0] = shapes.pad_axis(x, 2, *pads[0], mode), (0, 0)
        groups = self.pick([1, 1, x.shape[1]])
        outputs = groups * (self.pick([1, 2, 3, 9]) if groups == 1 else 1)
        weight, bias = self.weights(outputs, x.shape[1] // groups, *taps), self.weights(outputs)
        return conv(x, weight, bias, strides=strides, dilations=dilations, pads=pads, groups=groups)

    def transposed(self, x):
        taps, strides, dilations, crops = self.window(x, self.multiplier(x))
        if not self.waits and strides[0] > 1:
            taps[0], dilations[0], crops[0] = taps[0] * strides[0], 1, (taps[0] - 1, taps[0] // 2)
        crops[0] = (crops[0][0], crops[0][1] - self.number(0, strides[0] - 1))
        groups = self.pick([1, 1, x.shape[1]])
        outputs = self.number(1, 3) if groups == 1 else 1
        weight, bias = self.weights(x.shape[1], outputs, *taps), self.weights(outputs * groups)
        return conv_transpose(
            x, weight, bias, strides=strides, dilations=dilations, crops=crops, groups=groups
        )

    def pool(self, x):
        taps, strides, _, pads = self.window(x, self.divisor(x))
        pads[0] = tuple(min(end, taps[0] - 1) for end in pads[0])
        pool = pooling.Pool(taps, strides, [1] * len(taps), pads, self.pick([False, True]))
        if self.number(0, 1):
            return pooling.max_pool(x, pool)
        return pooling.average_pool(x, pool, self.pick([False, True]))

    def pad(self, x):
        before, after = self.pick([0, 1, 2, 5]), self.pick([0, 1, 3, 6])
        mode = self.pick(["constant", "edge", "reflect"])
        before *= self.waits or mode == "constant"
        return shapes.pad_axis(x, 2, before, after, mode, self.pick([0, 0.5]))

    def crop(self, x):
        return x[:, :, self.number(0, 4) : self.pick([None, -1, -3]) : self.divisor(x)]

    def fold(self, x):
        """Splits time into groups, after cropping or padding to whole ones, and mixes each."""
        group, length = self.divisor(x), x.shape[2]
        extra = self.pick([-(length % group), -length % group])
        x = shapes.pad_axis(x, 2, 0, extra, self.pick(["constant", "edge", "reflect"]))
        x = x.reshape((*x.shape[:2], (length + extra) // group, group, *x.shape[3:]))
        return reduce("add", x * self.weights(group).reshape((group, *[1] * (x.ndim - 4))), 3)

    def unfold(self, x):
        """Merges a new axis into time."""
        count = self.multiplier(x)
        shape = (count, *[1] * (x.ndim - 3))
        phases = shapes.expand_dims(x, 3) + self.weights(count).reshape(shape)
        return phases.reshape((*x.shape[:2], x.shape[2] * count, *x.shape[3:]))

    def upsample(self, x):
        count = self.multiplier(x)
        if self.number(0, 1) or not self.waits:
            return resampling.upsample_nearest(x, 2, [0] * count)
        return resampling.upsample(x, 2, (np.arange(count) + 0.5) / count - 0.5, Linear())

    def running_sum(self, x):
        return cumsum(arithmetic.tanh(x) * 0.1, 2)

    def recur(self, x, axis=2):
        order = [axis, *(a for a in range(x.ndim) if a not in (axis, 1)), 1]
        moved = x.transpose(order)
        batch, units = moved.shape[2] if x.ndim == 4 else 1, self.number(1, 3)
        sequence = moved.reshape((moved.shape[0], batch, x.shape[1]))
        gates = self.pick([1, 3, 4])
        layer = (self.weights(gates * units, x.shape[1]), self.weights(gates * units, units) * 0.5)
        first = self.pick([self.weights(1, units), shapes.full((1, units), 0, np.float32)])
        extra = {1: [first], 3: [self.weights(gates * units), first], 4: [first, first]}[gates]
        y = {1: recurrent.rnn, 3: recurrent.gru, 4: recurrent.lstm}[gates](
            sequence,
            *layer,
            self.weights(gates * units),
            *extra,
            reverse=axis != 2 and self.pick([False, True]),
        )[0]
        return y.reshape((*moved.shape[:-1], units)).transpose(np.argsort(order).tolist())

    def pointwise(self, x):
        if self.number(0, 2):
            return arithmetic.tanh(x + 0.3)
        beat = (iota(x.shape[2]) % 5).astype(np.float32)
        return x + beat.reshape((x.shape[2], *[1] * (x.ndim - 3))) * 0.1

    def banded(self, x):
        """Works along a frequency axis, which it adds and removes if there is none."""
        if x.ndim == 4:
            return self.recur(x, 3)
        bands = shapes.expand_dims(x, 3) * self.weights(3) + self.weights(3)
        return reduce("add", self.draw(bands, 2, forks=False), 3)

    def fork(self, x):
        rate = growth(x.shape[2])
        first, second = (self.draw(x, self.number(0, 2), forks=False) for _ in range(2))
        return self.join(first, second, rate)

    def join(self, first, second, rate):
        first, second = (resampled(y, rate) for y in (first, second))
        length = dim_min(first.shape[2], second.shape[2])
        first, second = (y.narrow(2, 0, length) for y in (first, second))
        if self.number(0, 1) and first.shape[1] + second.shape[1] < 8:
            return shapes.concatenate([first, second], 1)
        return first + reduce("add", second, 1, keepdims=True) * 0.5


def resampled(x, rate):
    factor = Fraction(rate) / growth(x.shape[2])
    return resampling.upsample_nearest(x, 2, [0] * factor.numerator)[:, :, :: factor.denominator]


def network(seed, outputs=6, waits=True):
    """Independent chains from two signals, of which a knob scales the first."""

    def function(a, b, gain):
        a, results = a * gain, {}
        for place in range(outputs):
            chain = Chain(seed, place, waits=waits)
            flat = reduce("add", b, 3)
            x = chain.pick([a, a, b, chain.join(a, flat, 1)])
            y = chain.draw(x, chain.number(1, 4))
            results[f"{place}: {' '.join(chain.steps)}"] = y
        return results

    return function


def effect(seed, channels):
    """Sound in, sound out: [time, channels] to [time, any]."""

    def function(sound):
        y = resampled(Chain(seed).draw(sound.transpose()[None], 4), 1)
        return y[0].transpose()

    return function, (np.zeros((1, channels), np.float32),)
