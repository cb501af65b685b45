"""Interprets TorchScript in Python, since PyTorch's own interpreter takes only plain sizes."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, MutableMapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.utils import _pytree as pytree

from wavekiln.errors import UnsupportedError
from wavekiln.frontends.torch import control
from wavekiln.frontends.torch.capture import Capture
from wavekiln.frontends.torch.locations import TORCH_FOLDER, Location, stored_location
from wavekiln.frontends.torch.numbers import SYMBOLIC
from wavekiln.frontends.torch.script_builtins import Rows, call_operator

MOST_UNROLLED = 64
ENDLESS = 2**63 - 1  # This is the count that TorchScript gives a `while` loop.
NUMERIC = ("TensorType", "IntType", "FloatType", "BoolType")
_CALLABLES: tuple[Any, ...] = (torch._C.ScriptFunction, torch._C.ScriptMethod)

Node = Any
Values = MutableMapping[int, Any]


@contextmanager
def interpreting(capture: Capture, attributes: dict[Any, Any]) -> Iterator[None]:
    """Within the block, this thread's calls of TorchScript come here. It writes to `attributes`."""
    originals = {kind: kind.__call__ for kind in _CALLABLES}

    def call(callee: Any, *arguments: Any, **keywords: Any) -> Any:
        if (interpreter := _current.get()) is None or _is_native(callee):
            return originals[type(callee)](callee, *arguments, **keywords)
        return interpreter.call(callee, arguments, keywords)

    token = _current.set(_Interpreter(capture, attributes))
    try:
        for kind in originals:
            kind.__call__ = call
        yield
    finally:
        for kind, original in originals.items():
            kind.__call__ = original
        _current.reset(token)


class ScriptError(Exception):
    """The script's own `raise` or `assert`."""


@dataclass(frozen=True)
class _Interpreter:
    capture: Capture
    attributes: dict[Any, Any]

    def call(self, callee: Any, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
        given = [callee.owner, *arguments] if hasattr(callee, "owner") else list(arguments)
        given += [
            keywords.get(x.name, x.default_value) for x in callee.schema.arguments[len(given) :]
        ]
        (result,) = self._block(callee.inlined_graph, [_own(x) for x in given], {})
        return _plain(result)

    def _block(self, block: Any, arguments: Sequence[Any], values: Values) -> list[Any]:
        values.update(zip((x.unique() for x in block.inputs()), arguments, strict=True))
        for node in block.nodes():
            operands = [values[x.unique()] for x in node.inputs()]
            token = stored_location.set(_location(node) or stored_location.get())
            try:
                results = self._node(node, operands, values)
            finally:
                stored_location.reset(token)
            values.update(zip((x.unique() for x in node.outputs()), results, strict=False))
        return [values[x.unique()] for x in block.outputs()]

    def _node(self, node: Node, operands: list[Any], values: Values) -> Sequence[Any]:
        match node.kind():
            case "prim::Constant":
                is_function = node.output().type().kind() == "FunctionType"
                return [None if is_function else _own(node.output().toIValue())]
            case "prim::If":
                return self._choose(node, operands[0], values)
            case "prim::Loop":
                return self._loop(node, operands, values)
            case "prim::GetAttr":
                return [self._attribute(operands[0], node.s("name"))]
            case "prim::SetAttr":
                self.attributes[hash(operands[0]), node.s("name")] = operands[1]
                return []
            case "prim::TupleUnpack" | "prim::ListUnpack":
                return operands[0].items() if isinstance(operands[0], Rows) else operands[0]
            case "prim::ConstantChunk":
                return operands[0].chunk(node.i("chunks"), node.i("dim"))  # type: ignore[no-any-return]
            case "prim::RaiseException":
                raise ScriptError(operands[0])
        result = call_operator(node, operands)
        return result if node.outputsSize() > 1 else [result]

    def _attribute(self, owner: Any, name: str) -> Any:
        if (key := (hash(owner), name)) not in self.attributes:
            if not isinstance(value := owner.getattr(name), list):
                return value
            self.attributes[key] = value  # The script may append to it.
        return self.attributes[key]

    def _choose(self, node: Node, test: Any, values: Values) -> Sequence[Any]:
        then, otherwise = node.blocks()
        is_by_data = isinstance(test, SYMBOLIC) and test.node.form is None
        if is_by_data and _is_pure(node) and all(map(_is_numeric, node.outputs())):
            sides = [partial(self._block, block, [], values) for block in (then, otherwise)]
            results: Sequence[Any] = control.cond(self.capture, test, sides[0], sides[1], ())
            return results
        raises = [
            any(x.kind() == "prim::RaiseException" for x in block.nodes())
            for block in node.blocks()
        ]
        is_true = (
            test.node.expect_true() if isinstance(test, SYMBOLIC) and any(raises) else bool(test)
        )
        return self._block(then if is_true else otherwise, [], values)

    def _loop(self, node: Node, operands: list[Any], values: Values) -> Sequence[Any]:
        (body,), (count, goes_on, *carried) = node.blocks(), operands
        is_traceable = not self.capture.conditions.follows_example and all(
            _holds_numbers(first.type()) or _is_same_object(first, last)
            for first, last in _carries(body)
        )
        for done in itertools.count():
            is_open = isinstance(count, SYMBOLIC) or isinstance(goes_on, SYMBOLIC)
            is_long = not done and isinstance(count, int) and MOST_UNROLLED < count < ENDLESS
            if is_traceable and (is_open or (is_long and goes_on)):
                try:
                    return self._scan(body, done, count, goes_on, carried, values)
                except UnsupportedError:
                    if is_open:
                        raise
                    self.capture.conditions.refusal = None
            if not goes_on or done >= int(count):
                break
            goes_on, *carried = self._block(body, [done, *carried], values)
        return carried

    def _scan(
        self, body: Any, done: int, count: Any, goes_on: Any, carried: list[Any], values: Values
    ) -> Sequence[Any]:
        """Lists that the body appends to become the loop's stacked results."""
        lists = list({id(x): x for x in values.values() if isinstance(x, Rows)}.values())
        grown: list[Rows] = []
        # What is only changed in place stays the tensor or list that others may refer to.
        places = [n for n, pair in enumerate(_carries(body)) if not _is_same_object(*pair)]
        initial, layout = pytree.tree_flatten([carried[place] for place in places])

        def among_all(carries: Sequence[Any]) -> list[Any]:
            changed = dict(zip(places, pytree.tree_unflatten(carries, layout), strict=True))
            return [changed.get(place, x) for place, x in enumerate(carried)]

        def step(position: Any, *carries: Any) -> tuple[Any, Sequence[Any], Sequence[Any]]:
            attributes = dict(self.attributes)
            for rows in lists:
                rows.appended = []
            try:
                arguments = [position + done, *among_all(carries)]
                again, *following = self._block(body, arguments, dict(values))
                grown[:] = [rows for rows in lists if rows.appended]
                frames = [torch.stack(rows.appended or []) for rows in grown]
            finally:
                for rows in lists:
                    rows.appended = None
            if any(value is not attributes.get(key) for key, value in self.attributes.items()):
                raise UnsupportedError(
                    f"{self.capture.conditions.locate()}: a loop sets an attribute"
                )
            return again, pytree.tree_leaves([following[place] for place in places]), frames

        left = None if isinstance(count, int) and count == ENDLESS else count - done
        is_counted = goes_on is True and next(body.outputs()).node().kind() == "prim::Constant"
        last, stacks = control.loop(
            self.capture, step, left, None if is_counted else goes_on, initial
        )
        for rows, stack in zip(grown, stacks, strict=True):
            rows.extend_by(stack.flatten(0, 1))
        return among_all(last)


def _carries(body: Any) -> list[tuple[Any, Any]]:
    """Each carry before and after a step."""
    return list(zip(body.inputs(), body.outputs(), strict=True))[1:]


def _is_same_object(first: Any, last: Any) -> bool:
    while last.unique() != first.unique() and _is_in_place(last.node()):
        last = next(last.node().inputs())
    return bool(last.unique() == first.unique())


def _is_in_place(node: Node) -> bool:
    return bool(node.kind().endswith("_") and not node.kind().endswith("__"))


def _is_native(callee: Any) -> bool:
    """Classes written in C++, such as packed weights, have methods without a graph."""
    owner = str(callee.schema.arguments[0].type) if hasattr(callee, "owner") else ""
    return owner.startswith("__torch__.torch.classes.")


def _own(value: Any) -> Any:
    is_rows = isinstance(value, list) and bool(value) and isinstance(value[0], torch.Tensor)
    return Rows(value) if is_rows else list(value) if isinstance(value, list) else value


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(_plain, value))
    return value.items() if isinstance(value, Rows) else value


def _is_numeric(value: Any) -> bool:
    return value.type().kind() in NUMERIC


def _holds_numbers(kind: Any) -> bool:
    if kind.kind() == "TupleType":
        return all(map(_holds_numbers, kind.elements()))
    return kind.kind() in NUMERIC


def _is_pure(node: Node) -> bool:
    inner = (x for block in node.blocks() for x in block.nodes())
    effects = ("prim::RaiseException", "prim::SetAttr", "aten::append", "aten::_set_item")
    return node.kind() not in effects and not _is_in_place(node) and all(map(_is_pure, inner))


def _location(node: Node) -> Location | None:
    found = re.search(
        r'File "([^"]*)", line (\d+)|^(\S+)\((\d+)\): ', node.sourceRange(), re.MULTILINE
    )
    if not found or (file := found[1] or found[3] or TORCH_FOLDER).startswith(TORCH_FOLDER):
        return None
    return Location(f"{Path(file).name}:{found[2] or found[4]}")


_current: ContextVar[_Interpreter | None] = ContextVar("interpreter", default=None)
