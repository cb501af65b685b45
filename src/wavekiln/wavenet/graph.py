"""The engine as a function for the compiler: a loop over frames, around one over their samples."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from wavekiln.compiler import compile
from wavekiln.ir import Array, origin
from wavekiln.model import Model
from wavekiln.operators.arithmetic import where
from wavekiln.operators.choosing import odds, pick
from wavekiln.operators.control import Tensors, fork, scan
from wavekiln.operators.delays import line_shape, with_delays
from wavekiln.operators.random import seed_at, uniform_at
from wavekiln.operators.reductions import reduce
from wavekiln.operators.shapes import concatenate, pad_axis, stack
from wavekiln.operators.sizes import iota
from wavekiln.operators.traced import Traced
from wavekiln.symbolic import Dim
from wavekiln.wavenet.design import Design
from wavekiln.wavenet.layers import Layers, Memory
from wavekiln.wavenet.strategies import Frame, Plan, run_layers


def compile_engine(design: Design, plan: Plan, **options: Any) -> Model:
    sizes, batch = design.sizes, design.batch
    frames, samples = range(1, design.chunk // design.repeat + 1), range(design.chunk + 1)
    shapes: dict[str, tuple[int | range, ...]] = {
        "cond": (frames, sizes.layers, batch, 2 * sizes.residual),
        "final": (frames, batch, sizes.skip),
        "selectors": (samples, batch),
        "forced": (batch, samples),
    }
    dtypes = (np.float32, np.float32, np.float32, np.int32)
    arrays = [_blank([1] * len(x), dtype) for x, dtype in zip(shapes.values(), dtypes, strict=True)]
    memories = [x for group in plan.groups(batch) for x in _blank_memory(design, group)]
    return compile(
        _Loops(design, plan).run,
        example=(*arrays, np.uint64(0), np.float32(1), np.int64(0), *memories),
        shapes=shapes,
        values={"final": arrays[1]} if design.variant == "vocoder" else {},
        state={"next_clock": "clock"} | {f"next{n}": f"memory{n}" for n in range(len(memories))},
        threads=plan.threads,
        **options,
    )


def _blank(shape: Sequence[Any], dtype: type) -> Array:
    return np.broadcast_to(np.zeros((), dtype), shape)


def _blank_memory(design: Design, group: slice) -> list[Array]:
    """A `Memory`, then the clock and the line that `with_delays` adds."""
    streams, sizes = group.stop - group.start, design.sizes
    return [
        _blank([streams], np.int64),
        _blank([streams], np.int64),
        _blank([sizes.layers, streams, 2 * sizes.residual], np.float32),
        _blank([], np.int64),
        _blank(line_shape((sizes.layers, streams, sizes.residual), design.tap_delays), np.float32),
    ]


class _Loops:
    def __init__(self, design: Design, plan: Plan) -> None:
        self.design, self.plan, self.layers = design, plan, Layers(design)

    def run(
        self,
        cond: Traced,
        final: Traced,
        selectors: Traced,
        forced: Traced,
        seed: Traced,
        temperature: Traced,
        clock: Traced,
        *memory: Traced,
    ) -> dict[str, Traced]:
        """Where `selectors` or `forced` is too short or negative, the engine draws or picks."""
        design, groups = self.design, self.plan.groups(self.design.batch)
        kept = len(memory) // len(groups)
        samples = cond.shape[0] * design.repeat
        times = clock + iota(samples)
        selectors, forced = _extended(selectors, samples), _extended(forced.T, samples)
        drawn = uniform_at(seed_at(seed, iota(design.batch)), times[:, None])
        selectors = where(temperature > 0, where(selectors < 0, drawn, selectors), 0)

        def generate(number: int, group: slice) -> list[Traced]:
            frames = [cond[:, :, group]]
            if design.variant == "translation":
                frames.append(final[:, group])
            steps = [selectors[:, group], forced[:, group]]
            return self._frames(memory[number * kept :][:kept], frames, steps, temperature)

        tasks = [partial(generate, *x) for x in enumerate(groups)]
        results = fork(*tasks) if len(tasks) > 1 else [tasks[0]()]
        codes, *records = zip(*(result[kept:] for result in results), strict=True)
        following = [x for result in results for x in result[:kept]]
        return {
            "codes": concatenate(codes, 1).T,
            **{name: concatenate(x, -2) for name, x in zip(design.record, records, strict=True)},
            "next_clock": clock + samples,
            **{f"next{number}": x for number, x in enumerate(following)},
        }

    def _frames(
        self, memory: Tensors, frames: Tensors, steps: Tensors, temperature: Traced
    ) -> list[Traced]:
        """The last memory, then what each step emits."""

        def one_frame(memory: Tensors, parts: Tensors) -> tuple[Tensors, Tensors]:
            frame = Frame(*parts[: len(frames)])
            step = with_delays(
                lambda memory, step: self._step(Memory(*memory), frame, temperature, *step),
                len(Memory._fields),
            )
            return scan(step, memory, parts[len(frames) :])

        count, repeat = frames[0].shape[0], self.design.repeat
        by_frame = [x.reshape(count, repeat, *x.shape[1:]) for x in steps]
        memory, emitted = scan(one_frame, memory, [*frames, *by_frame])
        return [*memory, *(x.reshape(count * repeat, *x.shape[2:]) for x in emitted)]

    def _step(
        self,
        memory: Memory,
        frame: Frame,
        temperature: Traced,
        selectors: Traced,
        forced: Traced,
    ) -> tuple[Tensors, Tensors]:
        chain, logits, taps = run_layers(self.plan, self.layers, memory, frame)
        with origin("sampling"):
            weights = odds(logits, temperature)
            picked = pick(weights, selectors)
            codes = where((forced < 0) | (picked < 0), picked, forced)
        records = {
            "logits": lambda: logits,
            "probabilities": lambda: weights / reduce("add", weights, -1, keepdims=True),
            "residuals": lambda: stack(chain.inputs),
            "skips": lambda: self.layers.running_skips(chain.inputs[0], chain.gates),
        }
        following = Memory(memory.current, codes - self.design.first_code, taps)
        return following, [codes.astype(np.int32), *(records[x]() for x in self.design.record)]


def _extended(rows: Traced, length: Dim) -> Traced:
    return pad_axis(rows, 0, 0, length - rows.shape[0], value=-1)
