"""Draws loops and caches whose updates tempt the scheduler to work in place."""

import numpy as np

from wavekiln.operators import control, indexing, reductions, shapes
from wavekiln.operators.arithmetic import tanh
from wavekiln.operators.traced import apply, constant, parameter
from wavekiln.primitives import Overwrite


def draw_update(seed):
    """A function from a list of square matrices to `count` new ones, and the matrices' side."""
    side = int(np.random.default_rng(seed).choice([2, 4, 9, 16]))

    def update(matrices, count):
        return _Updates(seed, side).results(matrices, count, depth=2)

    return update, side


class _Updates:
    def __init__(self, seed, side):
        self.rng, self.side = np.random.default_rng([seed, 2]), side

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def results(self, given, count, depth):
        pool = list(given)
        for _ in range(self.rng.integers(2, 8)):
            pool.append(self.step(self.pick(pool[-2:]), self.pick(pool), pool, depth))
        return [self.pick(pool[-3:] if self.rng.random() < 0.7 else pool) for _ in range(count)]

    def step(self, a, b, pool, depth):
        side, half = self.side, self.side // 2
        weight = (self.rng.standard_normal((side, side)) / side).astype(np.float32)
        moves = [
            lambda: tanh(a + b),
            lambda: a / 2 - b.transpose() / 2,
            lambda: tanh(a @ b / side) + a / 2,
            lambda: a @ parameter(weight) + a / 2,
            lambda: a * tanh(reductions.mean(b, 1, keepdims=True)),
            lambda: a.transpose(),
            lambda: a[::-1],
            lambda: shapes.concatenate([a[1:], tanh(b[:1])]),
            lambda: shapes.concatenate([b[:, half:], a[:, :half]], 1),
            lambda: apply(Overwrite((half, 0)), a, tanh(b[:half])),
            lambda: apply(Overwrite((0, 0)), a, a[:, -1:]),
            lambda: indexing.scatter(a, [constant([1, 0, 1])], b[0] / 3, "add"),
        ]
        nested = [lambda: self.loop(a, b, pool, depth - 1), lambda: self.branch(pool, depth - 1)]
        return self.pick(moves + nested * depth)()

    def loop(self, a, b, pool, depth):
        def body(carries, frames):
            given = [self.pick(pool), frames[0].broadcast_to(a.shape), *carries]
            first, second, emitted = self.results(given, 3, depth)
            return [tanh(first), second * self.pick([1, 0.5])], [emitted[self.pick([0, -1])]]

        carries, stacks = control.scan(body, [a, b], [self.pick(pool)])
        return self.pick([*carries, *stacks, *stacks])

    def branch(self, pool, depth):
        condition = parameter(self.rng.standard_normal(1).astype(np.float32)) > 0
        sides = [lambda: self.results(pool, 2, depth)] * 2
        return self.pick(control.branch(condition, *sides))
