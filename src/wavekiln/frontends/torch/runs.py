"""Runs a module once under the tracer, and leaves it as it was."""

from __future__ import annotations

import sys
import textwrap
import traceback
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import torch

from wavekiln import ir
from wavekiln.errors import Error, InputError, UnsupportedError
from wavekiln.frontends.torch import operators as operators
from wavekiln.frontends.torch.attributes import Snapshot
from wavekiln.frontends.torch.calls import Call, check_types, named_results
from wavekiln.frontends.torch.capture import Capture, Findings, TooCostly
from wavekiln.frontends.torch.conditions import (
    Conditions,
    Decision,
    Division,
    ExampleTooShort,
    Restart,
    current_conditions,
)
from wavekiln.frontends.torch.contents import Contents, Start, read_contents, set_contents
from wavekiln.frontends.torch.functions import Functions
from wavekiln.frontends.torch.heap import Heap
from wavekiln.frontends.torch.locations import OWN_FOLDER, TORCH_FOLDER, is_glue, locate
from wavekiln.frontends.torch.script import ScriptError, interpreting
from wavekiln.frontends.torch.stand_ins import StandIns
from wavekiln.frontends.torch.statics import Statics
from wavekiln.frontends.torch.tensors import numpy_dtype
from wavekiln.ir import Array, Input, Node, Trace
from wavekiln.ir.interface import TIME
from wavekiln.operators.traced import Traced, apply
from wavekiln.symbolic import Shape, Symbol, evaluate, is_at_least, product, substitute

LONGEST_REASON = 300  # PyTorch's messages run to pages.
LONGEST_EXAMPLE = 1 << 20  # A stream's example is lengthened up to this many frames.
LONGEST_UNMEASURED = 1 << 11  # Past this, the size of its tensors is worked out first.
MOST_RESTARTS = 1000
# Another way may need a far longer example. Its tensors may hold this many elements in all.
LEAST_BUDGET, MOST_GROWTH = 1 << 27, 8

Sizes = Mapping[Symbol, int]


@dataclass(frozen=True)
class Run:
    inputs: tuple[ir.Value, ...]
    results: dict[str, Traced]
    examples: dict[str, torch.Tensor]
    effects: tuple[Node, ...]
    decisions: tuple[Decision, ...]
    sizes: Sizes
    is_random: bool
    after: Contents  # what the call changed
    carried: dict[Any, list[ir.Value]] = field(default_factory=dict)  # the inputs of each leaf
    touched: frozenset[Any] = frozenset()
    writes_state: bool = False  # in place
    divisions: tuple[Division, ...] = ()


class Runner:
    """Makes the runs of one import. `shapes` has the inputs, and `values` the constants."""

    def __init__(
        self,
        call: Call,
        shapes: Mapping[str, Shape],
        values: Mapping[str, Array],
        stand_ins: StandIns,
        max_frames: int | None,
    ) -> None:
        self.call, self.shapes, self.stand_ins = call, shapes, stand_ins
        self.values = {
            name: torch.tensor(array).to(call.examples[name].dtype)
            for name, array in values.items()
        }
        layers = list(call.module.named_modules()) if call.module else []
        self._layers = {id(layer): path for path, layer in layers}
        self._script_attributes: dict[Any, Any] = {}
        self.snapshot = Snapshot(call.module, self._script_attributes)
        self._statics = Statics()
        self._to_copy: set[Hashable] = set()
        self._usual_elements = 0
        self._max_frames = max_frames
        self._traced_shapes: set[Shape] | None = None  # None until an example grows long
        self.lowered: set[Division] = set()  # See `Conditions`.

    def plain_results(self) -> Run:
        """What PyTorch gives for the example, with nothing traced."""
        try:
            return self._restarting((), None, {})
        except Error:
            raise
        except Exception as error:  # The user's code may raise anything.
            raise InputError(f"the module fails on the example: {_summary(error)}") from error

    def run(self, forced: Sequence[bool], sizes: Sizes, start: Start) -> Run:
        try:
            return self._restarting(forced, sizes, start)
        except Error:
            raise
        except TooCostly:
            raise UnsupportedError("another way would take too long to trace") from None
        except Exception as error:
            shapes = ", ".join(f"{name} {list(shape)}" for name, shape in self.shapes.items())
            kind = RejectionError if _is_deliberate(error) else UnsupportedError
            raise kind(f"the module cannot be traced for {shapes}: {_summary(error)}") from error

    def _restarting(self, forced: Sequence[bool], sizes: Sizes | None, start: Start) -> Run:
        for _ in range(MOST_RESTARTS):
            try:
                return self._attempt(forced, sizes, start)
            except ExampleTooShort as signal:
                assert sizes
                longer = {**sizes, TIME: 4 * sizes[TIME]}
                if sizes[TIME] > LONGEST_EXAMPLE or self._is_too_large(sizes, longer, start):
                    raise UnsupportedError(
                        f"{signal}: this limits the signal's length, so it cannot stream; "
                        "take that limit out, or keep below it with max_frames"
                    ) from None
                sizes = longer
            except Restart:
                pass
            except Error:
                raise
            except Exception as error:
                frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
                if sizes is None or not self.stand_ins.add_after(error, frames[1:]):
                    raise
        raise UnsupportedError("the module writes to other tensors in each call")

    def _is_too_large(self, sizes: Sizes, longer: Sizes, start: Start) -> bool:
        """Attention grows with the square of the length, so a short run must tell in advance."""
        if longer[TIME] > LONGEST_UNMEASURED and self._traced_shapes is None:
            self._traced_shapes = set()
            with suppress(Exception, Restart):  # The shapes up to a failure serve as well.
                self._attempt((), sizes, start, is_measuring=True)
        counts = (substitute(product(shape), longer) for shape in self._traced_shapes or ())
        return any(is_at_least(count, LEAST_BUDGET) for count in counts)

    def _attempt(
        self, forced: Sequence[bool], sizes: Sizes | None, start: Start, is_measuring: bool = False
    ) -> Run:
        """Runs the module once. Without `sizes`, it runs untraced on the example as it is."""
        self.stand_ins.outermost = sys._getframe()
        with Trace() as trace:
            conditions = Conditions(
                forced,
                partial(locate, sys._getframe(), self._layers),
                self.lowered,
                self._max_frames,
            )
            conditions.follows_example = sizes is None
            capture = Capture(Heap(self._statics, self._to_copy), conditions, sizes or {})
            if is_measuring:
                conditions.accepts_short_example, self._traced_shapes = True, capture.shapes
            if forced:
                capture.most_elements = max(LEAST_BUDGET, MOST_GROWTH * self._usual_elements)
            inputs, arguments = self._arguments(capture, sizes)
            token = current_conditions.set(conditions)
            try:
                carried = set_contents(start, capture)
                try:
                    result = self._call(capture, arguments)
                finally:
                    _refuse_unsupported(capture.findings)
                if not forced:
                    self._usual_elements = capture.elements
                if conditions.refusal:
                    raise conditions.refusal
                touched = frozenset(key for key, leaf in carried.items() if leaf.is_touched())
                tensors = named_results(result, self.call.examples)
                examples = {name: capture.heap.example(x) for name, x in tensors.items()}
                check_types(examples)
                is_plain = sizes is None
                results = {} if is_plain else {n: capture.heap.read(x) for n, x in tensors.items()}
                after = {} if is_plain else read_contents(self.snapshot, capture, start)
            finally:
                current_conditions.reset(token)
                self.snapshot.restore()
        return Run(
            inputs,
            results,
            examples,
            tuple(trace.effects),
            tuple(conditions.decisions),
            sizes or {},
            capture.findings.is_random,
            after,
            {key: leaf.inputs for key, leaf in carried.items()},
            touched,
            any(leaf.tracked and leaf.tracked.writes for leaf in carried.values()),
            tuple(conditions.divisions),
        )

    def _call(self, capture: Capture, arguments: Mapping[str, torch.Tensor]) -> Any:
        # Below autograd, composite operators such as `lstm` reach the dispatcher whole.
        with (
            torch.no_grad(),
            torch._C._AutoDispatchBelowADInplaceOrView(),
            nullcontext() if capture.conditions.follows_example else _exporting(),
            interpreting(capture, self._script_attributes),
            Functions(capture),
            capture,
        ):
            return self.call.function(arguments)

    def _arguments(
        self, capture: Capture, sizes: Sizes | None
    ) -> tuple[tuple[ir.Value, ...], dict[str, torch.Tensor]]:
        inputs, arguments = [], {}
        for name, example in self.call.examples.items():
            if name in self.values or sizes is None:
                arguments[name] = (example if sizes is None else self.values[name]).clone()
                capture.heap.register(arguments[name], hash(name))
                continue
            value = apply(Input(numpy_dtype(example.dtype), self.shapes[name]))
            inputs.append(value.value)
            shape = [evaluate(dim, sizes) for dim in value.shape]
            arguments[name] = capture.proxy(value, _resized(example, shape))
        return tuple(inputs), arguments


@contextmanager
def _exporting() -> Iterator[None]:
    """Authors ask these flags before they take a short cut that suits only some inputs."""
    compiler = torch.compiler
    earlier = compiler._is_compiling_flag, compiler._is_exporting_flag
    compiler._is_compiling_flag = compiler._is_exporting_flag = True
    try:
        yield
    finally:
        compiler._is_compiling_flag, compiler._is_exporting_flag = earlier


class RejectionError(UnsupportedError):
    """The module's own `raise` or `assert` rejects its input."""


def _is_deliberate(error: Exception) -> bool:
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    line = traceback.extract_tb(error.__traceback__)[-1].line or ""
    is_raised = line.startswith(("raise", "assert")) or isinstance(error, AssertionError)
    return isinstance(error, ScriptError) or (is_raised and not is_glue(frame))


def _resized(example: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
    """A copy that repeats the example's values as often as needed."""
    if not example.numel():
        return example.new_zeros(shape)
    for axis, (own, size) in enumerate(zip(example.shape, shape, strict=True)):
        example = example if own == size else example.index_select(axis, torch.arange(size) % own)
    return example.clone(memory_format=torch.contiguous_format)


def _refuse_unsupported(findings: Findings) -> None:
    if not findings.unsupported:
        return
    lines = []
    for reason, places in findings.unsupported.items():
        first, *others = dict.fromkeys(places)
        lines.append(f"  {first}{f' and {len(others)} more' if others else ''}: {reason}")
    raise UnsupportedError(
        "these operators are not supported; write them with others, or compute them outside the "
        "module:\n" + "\n".join(lines)
    )


def _summary(error: BaseException) -> str:
    """Shortens an error, and names the innermost line that is the user's."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [x for x in frames if not x.filename.startswith((TORCH_FOLDER, OWN_FOLDER))]
    place = f"{Path(own[-1].filename).name}:{own[-1].lineno}: " if own else ""
    return f"{place}{type(error).__name__}: {textwrap.shorten(str(error), LONGEST_REASON)}"
