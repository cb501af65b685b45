"""Draws functions that mix every primitive, in ways that no real model would."""

import numpy as np

from wavekiln.operators import arithmetic, control, indexing, reductions, shapes, sorting
from wavekiln.operators.convolution import conv, windows
from wavekiln.operators.products import contract
from wavekiln.operators.sizes import iota
from wavekiln.operators.traced import apply, constant, parameter
from wavekiln.primitives import Overwrite
from wavekiln.symbolic import is_at_least

WIDTHS = (1, 2, 3, 4, 5, 6, 8, 12, 16, 17, 21, 33)
SHORTEST_OPEN = 3
LARGEST = 6000


def draw(seed, steps=24):
    """A function, the `shapes` to compile it with, and a few sets of arguments."""
    rng = np.random.default_rng(seed)
    wanted = [[int(rng.choice(WIDTHS)) for _ in range(rng.integers(1, 4))] for _ in range(2)]
    axis = int(rng.integers(len(wanted[0])))
    wanted[0][axis] = [wanted[0][axis], range(SHORTEST_OPEN, 41), None][seed % 3]

    def arguments(length):
        sizes = [[dim if isinstance(dim, int) else length for dim in shape] for shape in wanted]
        return tuple(rng.standard_normal(size).astype(np.float32) for size in sizes)

    def function(a, b):
        return _Drawing(seed, [a, b]).run(steps)

    return (
        function,
        {"a": wanted[0], "b": wanted[1]},
        [arguments(n) for n in (37, SHORTEST_OPEN, 16)],
    )


class _Drawing:
    def __init__(self, seed, inputs):
        self.rng, self.pool, self.read = np.random.default_rng([seed, 1]), list(inputs), set()

    def run(self, steps):
        moves = [getattr(self, name) for name in dir(self) if name.startswith("move_")]
        while len(self.pool) < steps:
            x = self.pool[-1] if self.rng.random() < 0.6 else self.pick(self.pool)
            result = self.pick(moves)(x) if x.ndim else x[None]
            if result is not None and result.ndim <= 5 and self.estimate(result) <= LARGEST:
                self.read.add(id(x))
                self.pool.append(result)
        return [x for x in self.pool if id(x) not in self.read or self.rng.random() < 0.1]

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def axis(self, x):
        return int(self.rng.integers(x.ndim))

    def fixed_axis(self, x, least=1):
        axes = [a for a, dim in enumerate(x.shape) if isinstance(dim, int) and dim >= least]
        return self.pick(axes) if axes else None

    def estimate(self, x):
        return np.prod([dim if isinstance(dim, int) else 40 for dim in x.shape])

    def weights(self, *shape, fan_in=1):
        return parameter((self.rng.standard_normal(shape) / fan_in**0.5).astype(np.float32))

    def partner(self, x):
        """Something that broadcasts against x."""
        alike = [y for y in self.pool if y.shape == x.shape]
        if self.rng.random() < 0.6:
            return self.pick(alike or [x])
        return self.weights(
            *(d if isinstance(d, int) and self.rng.random() < 0.6 else 1 for d in x.shape)
        )

    def move_unary(self, x):
        f = arithmetic
        return self.pick([
            f.tanh, f.sigmoid, f.erf, f.sin, f.cos, f.arctan, abs, lambda x: -x,
            lambda x: f.exp(-x * x), lambda x: f.log(1 + x * x), lambda x: f.sqrt(1 + x * x),
            lambda x: f.clip(x, -0.5, 0.75), lambda x: x * f.sigmoid(x),
        ])(x)  # fmt: skip

    def move_binary(self, x):
        y, f = self.partner(x), arithmetic
        return self.pick([
            lambda: x + y, lambda: x - y, lambda: f.tanh(x) * y, lambda: x / (1 + y * y),
            lambda: f.maximum(x, y), lambda: f.where((x < y) & ~(y == 7), x, y),
        ])()  # fmt: skip

    def move_through_other_types(self, x):
        axis = self.axis(x)
        places = iota(x.shape[axis]).reshape([-1 if a == axis else 1 for a in range(x.ndim)])
        return self.pick([
            lambda: arithmetic.where(places % 3 == 1, x, -x),
            lambda: x + (places.astype(np.int8) // 2).astype(np.float32) / 20,
            lambda: arithmetic.tanh(x.astype(np.float64) * 1.5).astype(np.float32),
        ])()  # fmt: skip

    def move_transpose(self, x):
        return x.transpose(self.rng.permutation(x.ndim).tolist())

    def move_merge_axes(self, x):
        axis = self.axis(x)
        return x.reshape((*x.shape[:axis], -1, *x.shape[axis + 2 :]))

    def move_split_axis(self, x):
        if (axis := self.fixed_axis(x)) is None:
            return None
        factor = self.pick([n for n in range(1, 9) if x.shape[axis] % n == 0])
        return x.reshape((*x.shape[:axis], factor, -1, *x.shape[axis + 1 :]))

    def move_slice(self, x):
        axis = self.axis(x)
        parts = [
            slice(None, None, -1),
            slice(None, None, 2),
            slice(-1, None),
            slice(None, None, -3),
        ]
        parts += [slice(1, None), slice(-1)] * is_at_least(x.shape[axis], 2)
        return x[(*[slice(None)] * axis, self.pick(parts))]

    def move_gate(self, x):
        axis = self.fixed_axis(x, least=2)
        if axis is None:
            return None
        half = x.shape[axis] // 2
        return arithmetic.tanh(x.narrow(axis, 0, half)) * arithmetic.sigmoid(
            x.narrow(axis, half, half)
        )

    def move_broadcast(self, x):
        axis = self.axis(x)
        return shapes.expand_dims(x, axis).broadcast_to((*x.shape[:axis], 3, *x.shape[axis:]))

    def move_concatenate(self, x):
        parts = [x, self.partner(x).broadcast_to(x.shape), x * 2][: self.rng.integers(2, 4)]
        return shapes.concatenate(parts, self.axis(x))

    def move_pad(self, x):
        axis, (before, after) = self.axis(x), self.rng.integers(0, 3, 2).tolist()
        modes = ["constant", "edge", *["reflect"] * is_at_least(x.shape[axis], 3)]
        return shapes.pad_axis(x, axis, before, after, self.pick(modes), 0.25)

    def move_overwrite(self, x):
        if (axis := self.fixed_axis(x, least=2)) is None:
            return None
        patch = x.narrow(axis, 0, x.shape[axis] // 2) * 3
        return apply(Overwrite(tuple(int(a == axis) for a in range(x.ndim))), x, patch)

    def move_reduce(self, x):
        axes = {self.axis(x), self.axis(x)}
        function = self.pick(["mean", "max", "min", "mul"])
        if function == "mean":
            result = reductions.mean(x * x, axes, keepdims=True)
        else:
            terms = 1 + arithmetic.tanh(x) / 500 if function == "mul" else x
            result = reductions.reduce(function, terms, axes, keepdims=True)
        return self.pick([result, x - result, shapes.squeeze(result, axes)])

    def move_pool(self, x):
        axis = self.axis(x)
        taps = windows(
            shapes.pad_axis(x, axis, 2, 2), axis, 3, self.pick([1, 2, 3]), self.pick([1, 2])
        )
        return reductions.reduce(self.pick(["add", "max"]), taps, -1)

    def move_linear(self, x):
        if (axis := self.fixed_axis(x)) is None:
            return None
        inputs, outputs, labels = x.shape[axis], self.pick(WIDTHS), list(range(x.ndim))
        result = [label for label in labels if label != axis]
        y = contract(
            x, labels, self.weights(outputs, inputs, fan_in=inputs), ["out", axis], [*result, "out"]
        )
        return y + self.weights(outputs)

    def move_product_of_values(self, x):
        axis, labels = self.axis(x), list(range(x.ndim))
        other = self.axis(x)
        renamed = ["other" if label == other != axis else label for label in labels]
        result = [label for label in dict.fromkeys(labels + renamed) if label != axis]
        y = self.partner(x).broadcast_to(x.shape)
        return contract(arithmetic.tanh(x), labels, y, renamed, result) / x.shape[axis]

    def move_convolve(self, x):
        if x.ndim not in (2, 3) or not isinstance(channels := x.shape[0], int):
            return None
        groups = self.pick([n for n in (1, 1, 2, 3, channels) if channels % n == 0])
        outputs, rank = groups * self.pick(WIDTHS[: 3 if groups > 3 else None]), x.ndim - 1
        taps, strides, dilations = (self.rng.integers(1, most, rank).tolist() for most in (4, 3, 3))
        weight = self.weights(outputs, channels // groups, *taps, fan_in=channels // groups * 2)
        pads = [(size * gap, self.pick([0, 1])) for size, gap in zip(taps, dilations, strict=True)]
        options = {"strides": strides, "dilations": dilations, "pads": pads, "groups": groups}
        return conv(x[None], weight, self.weights(outputs), **options)[0]

    def move_take_and_put(self, x):
        if (length := x.shape[0]) != 1 and self.rng.random() < 0.5:
            return indexing.take(x, (iota(5) * 3) % length - 1, 0)
        places = constant([0, -1, 0])
        return indexing.scatter(
            x, [places], indexing.take(x, places, 0) / 2, self.pick(["add", "max"])
        )

    def move_sort(self, x):
        axis = self.axis(x)
        return indexing.take_along_axis(x, sorting.argsort(x, axis), axis)

    def move_scan(self, x):
        x = shapes.moveaxis(x, self.axis(x), 0)
        start = shapes.full(x.shape[1:], 0.5, np.float32)
        is_mixed = x.ndim > 1 and isinstance(x.shape[-1], int)
        matrix = self.weights(*[x.shape[-1]] * 2, fan_in=4 * x.shape[-1]) if is_mixed else None

        def step(carries, frames):
            newer, older = carries
            fresh = arithmetic.tanh(
                frames[0] + (newer @ matrix if is_mixed else newer / 2) - older / 4
            )
            peak = reductions.reduce("max", abs(fresh))
            return [fresh, newer], [self.pick([fresh, newer, older + fresh, newer * peak])]

        carries, (stacked,) = control.scan(step, [start, x[0]], [x])
        return self.pick([stacked, stacked + carries[1], carries[0]])

    def move_branch(self, x):
        first = self.pool[0][(0,) * self.pool[0].ndim]
        return control.branch(
            first > 0, lambda: [self.move_unary(x)], lambda: [self.move_binary(x)]
        )[0]
