"""Sees what a call changes in a module's attributes, and puts everything back."""

import copy
import enum
import logging
import types
from collections import deque
from collections.abc import Iterator, MutableMapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from wavekiln.frontends.torch.numbers import SYMBOLIC

ABSENT: Any = object()
MOST_OBJECTS = 200_000
# What these hold belongs to the program at large, not to the module.
_SHARED = (type, types.ModuleType, types.FunctionType, logging.Logger, enum.Enum, torch.Tensor)
_MUTABLE = (list, deque, set)


class _Members(MutableMapping[str, Any]):
    """The attributes of an object that has `__slots__`."""

    def __init__(self, owner: Any) -> None:
        members = (pair for kind in type(owner).__mro__ for pair in vars(kind).items())
        self._owner = owner
        self._names = [name for name, x in members if isinstance(x, types.MemberDescriptorType)]

    def __getitem__(self, name: str) -> Any:
        if (value := getattr(self._owner, name, ABSENT)) is ABSENT:
            raise KeyError(name)
        return value

    def __setitem__(self, name: str, value: Any) -> None:
        object.__setattr__(self._owner, name, value)

    def __delitem__(self, name: str) -> None:
        object.__delattr__(self._owner, name)

    def __iter__(self) -> Iterator[str]:
        return (name for name in self._names if hasattr(self._owner, name))

    def __len__(self) -> int:
        return sum(1 for _ in self)


@dataclass(frozen=True)
class Slot:
    """One entry of a dict, or the whole content of a list, a deque, a set or an array."""

    identity: int
    key: Any
    container: Any = field(compare=False)

    def get(self) -> Any:
        if isinstance(self.container, np.ndarray):
            return self.container.copy()
        is_dict = isinstance(self.container, dict | _Members)
        return self.container.get(self.key, ABSENT) if is_dict else list(self.container)

    def set(self, value: Any) -> None:
        if not isinstance(self.container, dict | _Members):
            _refill(self.container, value)
        elif value is ABSENT:
            self.container.pop(self.key, None)
        else:
            self.container[self.key] = value


class Snapshot:
    """Of every dict, list and object that can be reached from the roots."""

    def __init__(self, *roots: Any) -> None:
        self._saved: dict[int, tuple[Any, Any]] = {}
        self._objects: dict[int, Any] = {}
        pending = list(roots)
        while pending and len(self._objects) < MOST_OBJECTS:
            item = pending.pop()
            if isinstance(item, (*_SHARED, str, int, float)) or id(item) in self._objects:
                continue
            self._objects[id(item)] = item
            if isinstance(item, dict | _Members):
                self._saved[id(item)] = item, dict(item)
                pending += item.values()
                if isinstance(item, _Members):
                    continue
            elif isinstance(item, np.ndarray) and item.flags.writeable:
                self._saved[id(item)] = item, item.copy()
            elif isinstance(item, (*_MUTABLE, tuple)):
                pending += item
                if not isinstance(item, tuple):
                    self._saved[id(item)] = item, list(item)
            if isinstance(members := getattr(item, "__dict__", None), dict):
                pending.append(members)
            if getattr(type(item), "__slots__", None):
                pending.append(_Members(item))

    def before(self, slot: Slot) -> Any:
        _, saved = self._saved[slot.identity]
        return saved.get(slot.key, ABSENT) if isinstance(saved, dict) else saved

    def changed(self) -> Iterator[Slot]:
        for identity, (container, saved) in self._saved.items():
            if isinstance(saved, dict):
                for key in {**saved, **container} if saved or container else ():
                    if container.get(key, ABSENT) is not saved.get(key, ABSENT):
                        yield Slot(identity, key, container)
            elif isinstance(saved, np.ndarray):
                if container.tobytes() != saved.tobytes():
                    yield Slot(identity, None, container)
            elif list(map(id, container)) != list(map(id, saved)):
                yield Slot(identity, None, container)

    def restore(self) -> None:
        for identity in {slot.identity for slot in self.changed()}:
            _refill(*self._saved[identity])

    def flatten(self, value: Any) -> tuple["Form", list[Any]]:
        """Takes apart what a call has made. Older objects are watched, and stay whole."""
        is_old = id(value) in self._objects and not isinstance(value, tuple)
        keys: Sequence[Any]
        if is_old or isinstance(value, (*_SHARED, *SYMBOLIC, torch.nn.Module)):
            return Form(None, ()), [value]
        if isinstance(value, dict):
            keys, items = tuple(value), list(value.values())
        elif isinstance(value, list | tuple | deque):
            keys, items = range(len(value)), list(value)
        elif isinstance(members := getattr(value, "__dict__", None), dict) and not callable(value):
            keys, items = tuple(members), list(members.values())
        else:
            return Form(None, ()), [value]
        parts = [self.flatten(item) for item in items]
        form = Form(type(value), tuple(zip(keys, (form for form, _ in parts), strict=True)), value)
        return form, [leaf for _, leaves in parts for leaf in leaves]


@dataclass(frozen=True)
class Form:
    """How leaves are nested. A leaf itself has no `kind`."""

    kind: type | None
    parts: tuple[tuple[Any, "Form"], ...]
    model: Any = field(default=None, compare=False)

    def filled(self, leaves: Iterator[Any]) -> Any:
        if self.kind is None:
            return next(leaves)
        items = {key: form.filled(leaves) for key, form in self.parts}
        if isinstance(self.model, tuple):
            return getattr(self.kind, "_make", self.kind)(list(items.values()))
        result = copy.copy(self.model)
        if isinstance(result, list | deque):
            _refill(result, list(items.values()))
        else:
            (result if isinstance(result, dict) else vars(result)).update(items)
        return result


def _refill(container: Any, content: Any) -> None:
    if isinstance(container, np.ndarray):
        container[...] = content
        return
    container.clear()
    is_keyed = isinstance(container, dict | set | _Members)
    (container.update if is_keyed else container.extend)(content)
