"""One run of a module, in which every ATen operator runs on the examples and joins the graph."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from wavekiln.errors import ModelError, UnsupportedError, is_debugging
from wavekiln.frontends.torch import scalars
from wavekiln.frontends.torch.conditions import Conditions
from wavekiln.frontends.torch.heap import Heap, require_fresh
from wavekiln.frontends.torch.lowering import conformed, lower, map_arguments
from wavekiln.frontends.torch.numbers import SYMBOLIC, Number
from wavekiln.frontends.torch.registry import Operator, Site, find_operator
from wavekiln.frontends.torch.schemas import Schema, decomposition, schema_of
from wavekiln.frontends.torch.tensors import Proxy, Tracked, Value, numpy_dtype
from wavekiln.ir import Input, origin
from wavekiln.operators.complex import TracedComplex
from wavekiln.operators.random import derive_seed
from wavekiln.operators.traced import Number as WeakNumber
from wavekiln.operators.traced import Traced, apply
from wavekiln.symbolic import Bindings, Shape

aten = torch.ops.aten


def _strides(proxy: Proxy) -> Any:
    if not any(isinstance(size, torch.SymInt) for size in proxy.sizes):
        return proxy.tracked.example.stride()
    # Only strides in the usual order are the same at every length.
    return [math.prod(proxy.sizes[axis + 1 :]) for axis in range(len(proxy.sizes))]


def _is_contiguous(proxy: Proxy, memory_format: Any = torch.contiguous_format) -> bool:
    return proxy.tracked.example.is_contiguous(memory_format=memory_format)


# PyTorch asks a proxy for all of these through the dispatcher.
METADATA: dict[Any, Callable[..., Any]] = {
    aten.dim.default: lambda x: len(x.sizes),
    aten.sym_size.default: lambda x: x.sizes,
    aten.sym_size.int: lambda x, axis: x.sizes[axis],
    aten.size.default: lambda x: [int(size) for size in x.sizes],
    aten.sym_numel.default: lambda x: math.prod(x.sizes),
    aten.numel.default: lambda x: int(math.prod(x.sizes)),
    aten.sym_stride.default: _strides,
    aten.sym_stride.int: lambda x, axis: _strides(x)[axis],
    aten.stride.default: lambda x: [int(step) for step in _strides(x)],
    aten.sym_storage_offset.default: lambda x: x.tracked.example.storage_offset(),
    aten.storage_offset.default: lambda x: x.tracked.example.storage_offset(),
    aten.is_contiguous.default: _is_contiguous,
    aten.is_contiguous.memory_format: _is_contiguous,
    aten.sym_is_contiguous.default: _is_contiguous,
    aten.is_strides_like_format.default: lambda x, memory_format: False,
    aten.is_non_overlapping_and_dense.default: _is_contiguous,
}
# These take an integer from data as it is. Others have it measured, and get a dim.
TAKING_DATA = ("select", "scalar_tensor", "fill", "full_like", "masked_fill")
# These give a view if the operand's strides allow it.
VIEWS_OR_COPIES = ("reshape", "reshape_as", "flatten", "contiguous")


class TooCostly(BaseException):
    """The run has outgrown its budget. No `except Exception` may stop this."""


@dataclass
class Findings:
    unsupported: dict[str, list[str]] = field(default_factory=dict)  # the places of each reason
    is_random: bool = False


class Capture(TorchDispatchMode):
    """What no data or open size decides is simply computed, so any operator may make a constant."""

    supports_higher_order_operators = True

    def __init__(self, heap: Heap, conditions: Conditions, sizes: Bindings) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.heap, self.conditions, self.findings = heap, conditions, Findings()
        self.sizes = sizes  # These are the symbols' values in the examples.
        self._decomposing: list[Any] = []
        self._seeds = 0
        self.elements, self.most_elements = 0, math.inf  # that operators make for the examples
        self.shapes: set[Shape] = set()  # of all traced tensors

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Skipping it would first import it, which takes seconds.

    def __torch_dispatch__(
        self, function: Any, types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        if function in METADATA and isinstance(arguments[0], Proxy):
            arguments[0].is_touched = True
            return METADATA[function](*arguments)
        # The dispatcher hides the flags of lazy conjugates from a mode, but the examples have them.
        with (
            torch._C.DisableTorchFunction(),
            torch._C._SetExcludeDispatchKeyGuard(torch._C.DispatchKey.Conjugate, False),
            torch._C._SetExcludeDispatchKeyGuard(torch._C.DispatchKey.Negative, False),
        ):
            return self.call(function, arguments, keywords or {})

    def call(self, function: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        """The mode must be off, as it is while it handles an operator."""
        schema = schema_of(function)
        leaves: list[Any] = []
        map_arguments(leaves.append, [*arguments, *keywords.values()])
        tracked = [self.heap.track(x) for x in leaves if isinstance(x, torch.Tensor)]
        for operand in () if self.conditions.follows_example else tracked:
            require_fresh(operand)
        is_static = all(x.is_static for x in tracked) and not any(map(_is_symbolic, leaves))
        is_random = schema.is_random(arguments)
        self.findings.is_random |= is_random
        written = schema.written(arguments, keywords)
        if self.conditions.follows_example or (is_static and not is_random):
            return self._compute(function, arguments, keywords, tracked, written)
        if written and (functional := schema.functional):
            return self._write(schema, functional, arguments, keywords, written)
        has_complex = any(x.example.is_complex() for x in tracked) or any(
            isinstance(x, complex) or getattr(x, "is_complex", None) is True for x in leaves
        )
        if not written and (operator := find_operator(function, has_complex)):
            return self._lower(function, operator, schema.filled(arguments), keywords)
        if function not in self._decomposing and (parts := decomposition(function)):
            self._decomposing.append(function)
            try:
                with self:
                    result = parts(*arguments, **keywords)
            finally:
                self._decomposing.pop()
            if result is not NotImplemented:
                return result
        reason = f"{schema.name}{' on complex numbers' if has_complex else ''}"
        return self._skip(function, arguments, keywords, reason)

    @contextmanager
    def examples_only(self) -> Iterator[None]:
        """Within the block, operators take and give real tensors, and nothing is traced."""
        earlier, self.conditions.follows_example = self.conditions.follows_example, True
        try:
            yield
        finally:
            self.conditions.follows_example = earlier

    def proxy(self, value: Value, example: torch.Tensor) -> Proxy:
        self.shapes.add(value.shape)
        return Proxy(self.heap.new(example, value), value)

    def _on_examples(
        self, function: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]
    ) -> tuple[list[Any], Any]:
        examples = [map_arguments(self.heap.example, x) for x in arguments]
        named = {key: map_arguments(self.heap.example, x) for key, x in keywords.items()}
        result = function(*examples, **named)
        made = (x for x in _listed(result) if isinstance(x, torch.Tensor) and not x._is_view())
        self.elements += sum(x.numel() for x in made)
        if self.elements > self.most_elements:
            raise TooCostly
        return examples, result

    def _compute(
        self,
        function: Any,
        arguments: Sequence[Any],
        keywords: Mapping[str, Any],
        tracked: Sequence[Tracked],
        written: Sequence[torch.Tensor],
    ) -> Any:
        targets = [self.heap.writable(x) for x in written]
        for tensor in () if self.conditions.follows_example else written:
            self.heap.begin_write(tensor)
        examples, result = self._on_examples(function, arguments, keywords)
        plain = [x for x in arguments if isinstance(x, int | float | list) and not _holds_tensor(x)]
        key = hash((id(function), repr(plain), *((x.key, x.root.key) for x in tracked)))
        is_weight = any(x.root.is_weight for x in tracked) and not schema_of(function).is_factory
        for target in (x for x in targets if x.is_static):
            target.root.key, target.root.writes = key, target.root.writes + 1
            target.root.is_weight |= is_weight
        if written and result is not None:
            return written[0] if len(written) == 1 else tuple(written)
        if examples and result is examples[0]:
            return arguments[0]
        for place, example in enumerate(_listed(result)):
            if not isinstance(example, torch.Tensor):
                continue
            if schema_of(function).is_uninitialised and not example.is_quantized:
                example.zero_()
            own = self.heap.register(example, hash((key, place)))
            own.is_weight = is_weight
            self._link_view(own, function, arguments, keywords, place)
        return result

    def _lower(
        self,
        function: Any,
        operator: Operator,
        arguments: Sequence[Any],
        keywords: Mapping[str, Any],
    ) -> Any:
        examples, result = self._on_examples(function, arguments, keywords)
        is_by_chance = schema_of(function).name in VIEWS_OR_COPIES and (
            self.heap.track(arguments[0]).is_whole_by_chance
        )
        if is_by_chance:
            result = result.clone()
        elif examples and result is examples[0]:
            return arguments[0]
        place, name = str(self.conditions.locate()), schema_of(function).name
        site = Site(examples, result, self.conditions, self._next_seed, self.heap.read)
        try:
            with origin(place), self._naming(place, name):
                operand = partial(
                    self._operand, operator.promotion != "none" or name in TAKING_DATA
                )
                operands = [map_arguments(operand, x) for x in arguments]
                named = {key: map_arguments(operand, x) for key, x in keywords.items()}
                values = lower(operator, operands, named, site)
                if not isinstance(result, torch.Tensor | tuple | list):
                    is_traced = isinstance(values, Traced)
                    return self._number(arguments, result, values) if is_traced else values
                values = [values] if isinstance(result, torch.Tensor) else values
                pairs = zip(values, _listed(result), strict=True)
                values = [conformed(value, example, self.sizes) for value, example in pairs]
        except UnsupportedError as error:
            return self._skip(function, arguments, keywords, f"{name}: {error}")
        proxies = [self.proxy(*pair) for pair in zip(values, _listed(result), strict=True)]
        for number, proxy in enumerate(proxies):
            self._link_view(proxy.tracked, function, arguments, keywords, number)
        if is_by_chance:
            self.heap.may_alias(proxies[0], arguments[0])
        elif proxies and (parent := (own := proxies[0].tracked).parent):
            is_cut = name in ("slice", "narrow") and own.example.shape == parent.example.shape
            own.is_whole_by_chance = parent.is_whole_by_chance or (
                is_cut and values[0].shape != self.heap.value(parent).shape
            )
        if (
            name in scalars.NAMES
            and isinstance(result, torch.Tensor)
            and values[0].shape in ((), (1,))
        ):
            number_of = self.heap.number
            if scalar := scalars.scalar_result(name, arguments, keywords, result, number_of):
                proxies[0].tracked.number = (proxies[0].tracked.root.writes, scalar)
        return proxies[0] if isinstance(result, torch.Tensor) else type(result)(proxies)

    def _number(self, arguments: Sequence[Any], example: Any, value: Traced) -> Any:
        number = self.heap.number(arguments[0]) if len(arguments) == 1 else None
        if number is None or type(number.example) is not type(example):
            number = Number.of_data(example, value)
        return number.to_python()

    def _operand(self, takes_data: bool, argument: Any) -> Any:
        if isinstance(argument, torch.Tensor):
            return self.heap.read(argument)
        if not isinstance(argument, SYMBOLIC):
            return argument
        number = Number.of(argument)
        if number.is_constant():
            return number.example
        if number.is_int() and (number.form is not None or not takes_data):
            return number.dim()
        return WeakNumber(number.traced().value, type(number.example)(0))

    def _link_view(
        self,
        result: Tracked,
        function: Any,
        arguments: Sequence[Any],
        keywords: Mapping[str, Any],
        place: int,
    ) -> None:
        if not arguments or not isinstance(arguments[0], torch.Tensor):
            return
        parent, rest = self.heap.track(arguments[0]), list(arguments[1:])
        if result is parent or not _share_memory(result.example, parent.example):
            return

        def view(value: Value) -> Any:
            source = self.proxy(value, parent.example)
            return self.heap.read(_listed(self.call(function, [source, *rest], keywords))[place])

        result.as_view(parent, view)

    def _write(
        self,
        schema: Schema,
        functional: Any,
        arguments: Sequence[Any],
        keywords: Mapping[str, Any],
        written: Sequence[torch.Tensor],
    ) -> Any:
        others = {key: x for key, x in keywords.items() if key not in schema.outs}
        with self:
            results = _listed(functional(*arguments, **others))
        with origin(str(self.conditions.locate())):
            for target, result in zip(written, results, strict=True):
                if isinstance(target, Proxy) and schema.changes_shape:
                    target.become(self.heap.track(result), self.heap.read(result))
                elif schema.changes_shape:
                    return self._skip(schema.function, arguments, keywords, schema.name)
                else:
                    self.heap.write(target, result)
        return written[0] if len(written) == 1 else tuple(written)

    def _skip(
        self, function: Any, arguments: Sequence[Any], keywords: Mapping[str, Any], reason: str
    ) -> Any:
        """Notes an operator that cannot be imported and goes on, to find the others too."""
        self.findings.unsupported.setdefault(reason, []).append(str(self.conditions.locate()))
        for target in (written := schema_of(function).written(arguments, keywords)):
            self.heap.writable(target)
        _, result = self._on_examples(function, arguments, keywords)
        if written:
            return written[0]
        return (
            self._unknown(result)
            if not isinstance(result, tuple | list)
            else type(result)(map(self._unknown, result))
        )

    def _unknown(self, example: Any) -> Any:
        if not isinstance(example, torch.Tensor):
            return example
        value = apply(Input(numpy_dtype(example.dtype), tuple(example.shape)))
        return self.proxy(TracedComplex(value, value) if example.is_complex() else value, example)

    def _next_seed(self) -> int:
        self._seeds += 1
        return derive_seed(self._seeds)

    @contextmanager
    def _naming(self, place: str, name: str) -> Iterator[None]:
        try:
            yield
        except ModelError as error:
            raise ModelError(f"{place}: {name}: {error}") from error
        except (TypeError, ValueError, AttributeError, OverflowError) as error:
            # A function that expects a fixed number meets an open one in many ways.
            if is_debugging():
                raise
            raise UnsupportedError(f"these arguments are not supported ({error})") from error


@contextmanager
def paused() -> Iterator[None]:
    """Within the block, PyTorch works as usual, although a module is being traced."""
    with _disable_current_modes(), torch._C.DisableTorchFunction():
        yield


def _share_memory(first: torch.Tensor, second: torch.Tensor) -> bool:
    return bool(torch._C._is_alias_of(first, second))  # type: ignore[attr-defined]


def _is_symbolic(leaf: Any) -> bool:
    return isinstance(leaf, SYMBOLIC) and not leaf.node.is_constant()


def _holds_tensor(argument: Any) -> bool:
    return isinstance(argument, list) and any(isinstance(x, torch.Tensor) for x in argument)


def _listed(result: Any) -> Sequence[Any]:
    return result if isinstance(result, tuple | list) else [result]
