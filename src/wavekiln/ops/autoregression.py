"""What a model needs to feed on its own output: a loop, random numbers and a choice."""

from collections.abc import Callable
from typing import Any

import numpy as np

from wavekiln.errors import InputError
from wavekiln.operators.arithmetic import where
from wavekiln.operators.choosing import odds, pick
from wavekiln.operators.control import Tensors
from wavekiln.operators.delays import scan_with_delays
from wavekiln.operators.random import uniform_at
from wavekiln.operators.traced import Traced, lift


def scan(step: Callable[[Any, Any], tuple[Any, Any]], carry: Any, frames: Any) -> tuple[Any, Any]:
    """Loops `step(carry, frame) -> (carry, result)` over the first axis of `frames`.

    Returns the last carry and the stacked results. Each of them is a tensor or a tuple of tensors.
    """
    _require_traced("scan", *_items(carry), *_items(frames))
    sequences = _tensors(frames)
    if not sequences or not all(sequence.ndim for sequence in sequences):
        raise InputError("scan: the frames need an axis to loop over")
    last_result: Any = None

    def flat_step(carries: Tensors, parts: Tensors) -> tuple[Tensors, Tensors]:
        nonlocal last_result
        returned = step(_like(carry, carries), _like(frames, parts))
        if not isinstance(returned, tuple | list) or len(returned) != 2:
            raise InputError("scan: the step must return a pair, (carry, result)")
        following, last_result = _tensors(returned[0]), returned[1]
        if len(following) != len(carries):
            raise InputError(f"scan: the step turns {len(carries)} carries into {len(following)}")
        return following, _tensors(last_result)

    carries, stacks = scan_with_delays(flat_step, _tensors(carry), sequences)
    return _like(carry, carries), _like(last_result, stacks)


def sample(logits: Any, selectors: Any, temperature: Any = 1.0) -> Traced:
    """The first class on the last axis whose cumulative probability is above the selector.

    A temperature of 0 takes the likeliest class. Logits with NaN give -1.
    """
    _require_traced("sample", logits, selectors, temperature)
    scores, draws, heat = (lift(x, np.float32) for x in (logits, selectors, temperature))
    if not scores.ndim or heat.ndim:
        raise InputError("sample: the logits need an axis, and the temperature must be one number")
    *rest, classes = scores.shape
    draws = where(heat > 0, draws, 0).broadcast_to(rest).reshape(-1)
    return pick(odds(scores.reshape(draws.size, classes), heat), draws).reshape(rest)


def random_uniform(seed: Traced, position: Traced) -> Traced:
    """A float32 in [0, 1) that depends on two integers alone."""
    if not {seed.dtype.kind, position.dtype.kind} <= set("iu"):
        raise TypeError(f"expected integers, got {seed.dtype} and {position.dtype}")
    return uniform_at(Traced(seed.value).astype(np.uint64), Traced(position.value))


def _require_traced(name: str, *arguments: Any) -> None:
    if not any(isinstance(argument, Traced) for argument in arguments):
        raise InputError(f"{name}: call it inside a function that you compile, on traced values")


def _items(given: Any) -> list[Any]:
    return [] if given is None else list(given) if isinstance(given, tuple | list) else [given]


def _tensors(given: Any) -> list[Traced]:
    return [lift(item) for item in _items(given)]


def _like(model: Any, tensors: Tensors) -> Any:
    return (
        None if model is None else tuple(tensors) if isinstance(model, tuple | list) else tensors[0]
    )
