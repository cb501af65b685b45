"""How the work of a step, and the streams of a batch, are shared between threads.

`persistent` has the same graph as `single`: given threads, the compiler cuts each large product
by rows, and each thread always takes the same rows.
"""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from wavekiln.errors import InputError
from wavekiln.operators.control import fork
from wavekiln.operators.delays import fork_with_delays
from wavekiln.operators.traced import Traced
from wavekiln.primitives.control import MOST_TASKS
from wavekiln.toolchain.build import usable_cores
from wavekiln.wavenet.arrays import checked_integer
from wavekiln.wavenet.design import Design
from wavekiln.wavenet.layers import Chain, Layers, Memory

SHARING_STRATEGIES = ("dual", "persistent", "manyblock")
STRATEGIES = ("auto", "single", *SHARING_STRATEGIES)
DUAL_STAGES = 4
USUAL_MOST_THREADS = 8
LEAST_SHARED_WORK = 150_000  # multiply-adds per step; with fewer, the joins cost more than is won
LEAST_STREAMS = 4  # per thread; fewer would leave it waiting for weights


@dataclass(frozen=True)
class Plan:
    strategy: str
    threads: int

    def groups(self, batch: int) -> list[slice]:
        """The streams that step together."""
        parts = _even_parts(batch, self.threads if self.strategy == "manyblock" else 1)
        return [slice(part.start, part.stop) for part in parts]


class Frame(NamedTuple):
    """The conditioning of a step."""

    cond: Traced
    final: Traced | None = None


class Outcome(NamedTuple):
    chain: Chain
    logits: Traced
    taps: Traced


def make_plan(design: Design, strategy: str, threads: int | None) -> Plan:
    """`threads` is the most to use; by default, the cores that this process may run on."""
    threads = _most_threads(threads, 1 if strategy == "auto" else 2)
    strategy = _best_strategy(design, threads) if strategy == "auto" else strategy
    if strategy == "dual" and threads < 2:
        raise InputError("the strategy 'dual' needs two threads")
    most = {"single": 1, "dual": 2, "persistent": threads, "manyblock": design.batch}[strategy]
    return Plan(strategy, min(threads, most))


def possible_plans(design: Design, threads: int | None) -> list[Plan]:
    """The plan on one thread, and each one that uses more."""
    threads = _most_threads(threads, 1)
    shared = [make_plan(design, x, threads) for x in SHARING_STRATEGIES if threads > 1]
    return [Plan("single", 1), *(plan for plan in shared if plan.threads > 1)]


def _most_threads(given: int | None, least: int) -> int:
    usual = max(min(usable_cores(), USUAL_MOST_THREADS), least)
    return checked_integer("threads", usual if given is None else given, 1, MOST_TASKS)


def _best_strategy(design: Design, threads: int) -> str:
    is_small = design.multiply_adds < LEAST_SHARED_WORK
    if threads == 1 or (is_small and design.batch == 1):
        return "single"
    if is_small or design.batch >= LEAST_STREAMS * threads:
        return "manyblock"
    return "dual" if threads == 2 or design.sizes.residual < 128 else "persistent"


def run_layers(plan: Plan, layers: Layers, memory: Memory, frame: Frame) -> Outcome:
    run = _staggered if plan.strategy == "dual" else _in_order
    return run(layers, layers.embed(memory), memory, frame)


def _in_order(layers: Layers, x: Traced, memory: Memory, frame: Frame) -> Outcome:
    chain = layers.chain(layers.all, x, frame.cond, memory.taps)
    skip = layers.add_skips(layers.start_skip(x), layers.all, chain.gates)
    logits = layers.head(skip, frame.final)
    return Outcome(chain, logits, layers.next_taps(chain.inputs))


def _staggered(layers: Layers, x: Traced, memory: Memory, frame: Frame) -> Outcome:
    """The second thread sums the skips one stage behind the chain, and then runs the head.

    Meanwhile the first computes the next step's taps, which do not wait for the new code.
    """
    stages = _even_parts(len(layers.all), DUAL_STAGES)
    inputs, gates, output = layers.chain(stages[0], x, frame.cond, memory.taps)
    skip: Traced | None = None

    def advance(stage: range) -> list[Traced]:
        chain = layers.chain(stage, output, frame.cond, memory.taps)
        return [*chain.inputs, *chain.gates, chain.output]

    def add_skips(stage: range) -> list[Traced]:
        earlier = layers.start_skip(x) if skip is None else skip
        return [layers.add_skips(earlier, stage, gates[stage.start : stage.stop])]

    for behind, stage in pairwise(stages):
        (*made, output), (skip,) = fork(partial(advance, stage), partial(add_skips, behind))
        inputs, gates = inputs + made[: len(stage)], gates + made[len(stage) :]
    (taps,), (logits,) = fork_with_delays(
        lambda: [layers.next_taps(inputs)],
        lambda: [layers.head(add_skips(stages[-1])[0], frame.final)],
    )
    return Outcome(Chain(inputs, gates, output), logits, taps)


def _even_parts(length: int, most: int) -> list[range]:
    count = min(length, most)
    return [range(length * n // count, length * (n + 1) // count) for n in range(count)]
