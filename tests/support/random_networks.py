"""Draws small networks."""

import math

import numpy as np

from wavekiln.operators import arithmetic, control, shapes
from wavekiln.operators.convolution import conv
from wavekiln.operators.normalization import softmax
from wavekiln.operators.products import linear
from wavekiln.operators.quantization import centered, saturate
from wavekiln.operators.traced import constant, parameter
from wavekiln.operators.transposed_convolution import conv_transpose

CHANNELS = (1, 2, 3, 4, 6, 8, 12, 17, 24, 40)
LENGTHS = {1: (5, 24, 49, 100), 2: (1, 4, 7, 13), 3: (2, 3, 5)}  # by the number of spatial axes
LARGEST = 30000


def draw(seed, is_quantised, layers=4):
    """A function, the `shapes` to compile it with, and a few sets of arguments."""
    rng = np.random.default_rng(seed)
    rank = int(rng.choice([1, 1, 2, 2, 3]))
    choices = [(1, 1, 2, 3), CHANNELS, *[LENGTHS[rank]] * rank]
    wanted = [int(rng.choice(dims)) for dims in choices]
    axis = rng.choice([0, *range(2, 2 + rank)])
    wanted[axis] = [wanted[axis], range(41), None][seed % 3]

    def arguments(length):
        return (_signal(rng, [dim if isinstance(dim, int) else length for dim in wanted]),)

    def function(x):
        return (_Quantised if is_quantised else _Floats)(seed).run(x, layers)

    lengths = [(0,), (11, 1, 0, 40), (11, 1, 2, 24)][seed % 3]
    return function, {"x": wanted}, [arguments(n) for n in lengths]


def draw_stream(seed, is_quantised, layers=4):
    """A function that can stream along axis 2, and a signal for it."""
    rng = np.random.default_rng(seed)
    shape = [rng.choice([1, 2]), rng.choice(CHANNELS), 150, *[7] * (seed % 3 == 0)]

    def function(x):
        return (_Quantised if is_quantised else _Floats)(seed, is_local=True).run(x, layers)

    return function, _signal(rng, shape)


def _signal(rng, shape):
    return np.rint(rng.standard_normal(shape, np.float32) * 64) / 64


def _size(x):
    return math.prod(dim if isinstance(dim, int) else 40 for dim in x.shape)


class _Network:
    def __init__(self, seed, is_local=False):
        self.rng, self.is_local = np.random.default_rng([seed, 2]), is_local

    def run(self, x, count):
        kinds = ("layer_",) if self.is_local else ("layer_", "global_")
        layers = [getattr(self, name) for name in dir(self) if name.startswith(kinds)]
        results = [x]
        while len(results) <= count:
            y = self.pick([*layers, self.layer_convolution])(results[-1])
            if _size(y) <= max(LARGEST, _size(x)):
                results.append(y)
        return [results[-1], *(y for y in results[1:-1] if self.rng.random() < 0.2)]

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def filters(self, x):
        """The shape of some weights, and options under which no length is too short."""
        channels, rank = x.shape[1], x.ndim - 2
        groups = self.pick([n for n in (1, 1, 1, 2, channels) if channels % n == 0])
        outputs = groups * self.pick(CHANNELS[: 2 if groups > 2 else None])
        taps = [self.pick([1, 1, 2, 3, 3, 3, 4, 5, 7][: 11 - 2 * rank]) for _ in range(rank)]
        strides, dilations = ([self.pick([1, 1, 1, 2, 3]) for _ in taps] for _ in range(2))
        spans = [(size - 1) * gap for size, gap in zip(taps, dilations, strict=True)]
        pads = [self.pick([(span, 0), (span // 2, span - span // 2)]) for span in spans]
        options = {"strides": strides, "dilations": dilations, "pads": pads, "groups": groups}
        return (outputs, channels // groups, *taps), options

    def along_channels(self, function, x):
        return shapes.moveaxis(function(shapes.moveaxis(x, 1, -1)), -1, 1)


class _Floats(_Network):
    """Weights have few bits, so that half precision holds them. Some have blocks of zeros."""

    def weights(self, *shape):
        steps = self.rng.standard_normal(shape) * 256 / math.prod(shape[1:]) ** 0.5
        if len(shape) > 1 and self.rng.random() < 0.2:
            kept = self.rng.random(shape) < 0.15
            steps *= kept.repeat(16, 0)[: shape[0]]
        return parameter((np.rint(steps) / 256).astype(np.float32))

    def layer_convolution(self, x):
        shape, options = self.filters(x)
        if isinstance(x.shape[-1], int) and x.shape[-1] > 2 and self.rng.random() < 0.3:
            x = shapes.pad_axis(x, -1, 2, 1, "reflect")
        y = conv(x, self.weights(*shape), self.pick([None, self.weights(shape[0])]), **options)
        return self.pick([y, y, arithmetic.maximum(y, 0), arithmetic.tanh(y / 3)])

    def layer_transposed_convolution(self, x):
        taps, strides = [1] * (x.ndim - 2), [1] * (x.ndim - 2)
        strides[-1], taps[-1] = self.pick([(1, 3), (2, 4), (2, 6), (3, 7)])
        crops = [(size - step, 0) for size, step in zip(taps, strides, strict=True)]
        filters = self.weights(x.shape[1], self.pick(CHANNELS), *taps)
        return conv_transpose(x, filters, strides=strides, crops=crops)

    def layer_linear(self, x):
        outputs = self.pick(CHANNELS)
        matrix, bias = self.weights(outputs, x.shape[1]), self.weights(outputs)
        return self.along_channels(lambda y: linear(y, matrix, bias), x)

    def layer_sum_of_products(self, x):
        channels, ones = x.shape[1], [1] * (x.ndim - 3)
        total = self.pick([x, self.weights(channels, 1, *ones)])
        for taps in self.rng.integers(1, 4, self.pick([1, 2, 3])).tolist():
            filters, pads = self.weights(channels, channels, taps, *ones), [(taps - 1, 0)]
            y = conv(x, filters, self.weights(channels), pads=pads + [(0, 0)] * len(ones))
            total = y + total if self.rng.random() < 0.5 else total + y
        return total / 2

    def global_attention(self, x):
        def attend(y):
            keys = arithmetic.tanh(shapes.moveaxis(y, -1, -2))
            return softmax(y @ keys / math.sqrt(3 + y.shape[-1])) @ y

        return self.along_channels(attend, x)

    def layer_normalisation(self, x):
        y = x - x.mean(1, keepdims=True)
        return y / arithmetic.sqrt((y * y).mean(1, keepdims=True) + 0.1)

    def global_region(self, x):
        if self.rng.random() < 0.5:
            sides = (lambda: [self.layer_sum_of_products(x)], lambda: [self.global_attention(x)])
            return control.branch(x.sum() > 0.001, *sides)[0]

        def step(carries, frames):
            y = self.layer_sum_of_products(carries[0])
            return [arithmetic.tanh(self.global_attention(y))], []

        return control.scan(step, [x], [], 2)[0][0]


class _Quantised(_Network):
    """Scales are powers of two and sums are short, so that every result is exact."""

    def known(self, array):
        return self.pick([constant, parameter])(np.asarray(array))

    def codes(self, dtype, *shape):
        limits = np.iinfo(dtype)
        return self.rng.integers(limits.min, limits.max + 1, shape).astype(dtype)

    def zero(self, dtype, *shape):
        middle = np.full(shape, np.iinfo(dtype).min + 128)
        offsets = self.pick([0, 1]) * self.rng.integers(-9, 9, shape)
        return self.known((middle + offsets).astype(dtype))

    def product(self, x, shape, multiply):
        """`shape` starts with the outputs, and those are axis 1 of the product."""
        data_type, weight_type = (self.pick([np.dtype(np.int8), np.dtype(np.uint8)]) for _ in "xw")
        zero = self.pick([self.zero(data_type), constant(self.codes(data_type))])
        if self.rng.random() < 0.2 and not self.is_local:  # as in dynamic quantisation
            zero = saturate(x.sum() * 0 + 77, data_type)
        each = self.pick([(), (shape[0], *[1] * (len(shape) - 1))])
        offsets = self.pick([self.zero(weight_type, *each), None])
        scales = 2.0 ** -(self.rng.integers(7, 9, each) + math.prod(shape[1:]).bit_length() // 2)
        working = self.pick([np.float32, np.int32])
        data = centered(saturate(x / 2**-5, data_type, zero), zero, working)
        weights = centered(parameter(self.codes(weight_type, *shape)), offsets, working)
        scales = self.known(np.asarray(scales, np.float32))
        if working is np.float32:
            y = multiply(data * 2**-5, weights * scales)
        else:
            y = multiply(data, weights).astype(np.float32)
            y = y * (scales.reshape((-1, *[1] * (y.ndim - 2))) * 2**-5)
        bias = self.known(self.codes(np.int8, shape[0], *[1] * (y.ndim - 2)) / np.float32(64))
        y = self.pick([y, y + bias])
        return self.pick([y, y, arithmetic.maximum(y, 0), y.clip(-1, 6), y.clip(-9, 9) + bias])

    def layer_convolution(self, x):
        shape, options = self.filters(x)
        reflects = isinstance(x.shape[-1], int) and x.shape[-1] > 2 and self.rng.random() < 0.3

        def convolved(data, weights):
            data = shapes.pad_axis(data, -1, 2, 1, "reflect") if reflects else data
            return conv(data, weights, **options)

        return self.product(x, shape, convolved)

    def layer_transposed_convolution(self, x):
        ones = [1] * (x.ndim - 3)

        def convolved(data, weights):
            crops = [*[(0, 0)] * len(ones), (2, 0)]
            weights = shapes.moveaxis(weights, 0, 1)
            return conv_transpose(data, weights, strides=[*ones, 2], crops=crops)

        return self.product(x, (self.pick(CHANNELS), x.shape[1], *ones, 4), convolved)

    def layer_linear(self, x):
        def multiplied(data, weights):
            return self.along_channels(lambda y: y @ weights.T, data)

        return self.product(x, (self.pick(CHANNELS), x.shape[1]), multiplied)
