"""The tensors of one run: which are the user's, which alias each other, and what they hold."""

from collections.abc import Hashable
from typing import Any

import torch

from wavekiln.errors import UnsupportedError
from wavekiln.frontends.torch.conditions import Restart, current_conditions
from wavekiln.frontends.torch.numbers import SYMBOLIC, Number, example_of
from wavekiln.frontends.torch.statics import Statics
from wavekiln.frontends.torch.tensors import Proxy, Tracked, Value, map_parts, numpy_dtype
from wavekiln.frontends.torch.writes import written_through
from wavekiln.ir import current_trace
from wavekiln.operators.complex import TracedComplex

# A buffer up to this size is copied when it is first read, which spares a restart if it is written.
LARGEST_COPIED = 1 << 18


class OutsideWriteError(UnsupportedError):
    def __init__(self, root: Tracked) -> None:
        super().__init__("a branch writes to a tensor from outside it; return the new value")
        self.root = root


class Heap:
    """`to_copy` outlasts the run. It names the user's tensors that the module is known to write."""

    def __init__(self, statics: Statics, to_copy: set[Hashable]) -> None:
        self._statics, self._to_copy = statics, to_copy
        self._own: dict[int, Tracked] = {}  # by the id of a real tensor that this run made
        self.users: dict[Hashable, tuple[torch.Tensor, Tracked]] = {}  # by their place in memory
        self._trace = current_trace()

    def new(self, example: torch.Tensor, value: Value) -> Tracked:
        tracked = Tracked(example, value)
        tracked.region, tracked.heap = current_trace(), self
        return tracked

    def register(self, example: torch.Tensor, key: int) -> Tracked:
        """For a real tensor that an operator has just made."""
        if id(example) not in self._own:
            self._own[id(example)] = tracked = Tracked(example, key=key)
            tracked.region, tracked.heap = current_trace(), self
        return self._own[id(example)]

    def track(self, tensor: torch.Tensor) -> Tracked:
        if isinstance(tensor, Proxy):
            tensor.is_touched = True
            if tensor.tracked.heap is not self:
                raise UnsupportedError(
                    "the module keeps a tensor from one call to the next outside its attributes, "
                    "as in a global or a cache; keep it in an attribute"
                )
            return tensor.tracked
        if (tracked := self._own.get(id(tensor))) is not None:
            return tracked
        if (place := place_of(tensor)) not in self.users:
            self.users[place] = tensor, self._adopted(tensor, place)
        return self.users[place][1]

    def inherit(self, earlier: Tracked) -> None:
        """What an earlier call made and kept, such as a table, stays the same parameter."""
        tracked = self.track(earlier.example)
        if earlier.root is earlier:
            tracked.key, tracked.is_weight = earlier.key, earlier.is_weight

    def example(self, argument: Any) -> Any:
        is_tensor = isinstance(argument, torch.Tensor)
        return self.track(argument).example if is_tensor else example_of(argument)

    def read(self, tensor: torch.Tensor) -> Any:
        return self.value(require_fresh(self.track(tensor)))

    def may_alias(self, first: Any, second: Any) -> None:
        """Whether these share memory depends on a length or on data. Numbers are passed over."""
        if isinstance(first, torch.Tensor) and isinstance(second, torch.Tensor):
            one, other = (self.track(x).root for x in (first, second))
            for root in {other, *other.possible_aliases} - {one, *one.possible_aliases}:
                one.possible_aliases.append(root)
                root.possible_aliases.append(one)

    def original(self, tensor: torch.Tensor) -> Tracked:
        """One of the user's tensors, without what this run wrote to it."""
        return self._adopted(tensor, place_of(tensor))

    def number(self, argument: Any) -> Number | None:
        """A number, or the one element of a tensor if that is known by a formula."""
        if not isinstance(argument, torch.Tensor):
            return Number.of(argument) if isinstance(argument, (*SYMBOLIC, int, float)) else None
        tracked = self.track(argument)
        if tracked.is_static and tracked.example.numel() == 1 and not tracked.example.is_complex():
            return Number.of(tracked.example.item())
        writes, number = tracked.number or (None, None)
        return number if writes == tracked.root.writes else None

    def writable(self, tensor: torch.Tensor) -> Tracked:
        tracked = self.track(tensor)
        if tracked.root.is_users:
            self._to_copy.update(x for x, (_, own) in self.users.items() if own is tracked.root)
            raise Restart
        return tracked

    def begin_write(self, tensor: torch.Tensor) -> None:
        if (root := self.track(tensor).root).region is not current_trace():
            raise OutsideWriteError(root)
        for alias in root.possible_aliases:
            alias.is_stale = True

    def write(self, tensor: torch.Tensor, source: torch.Tensor) -> None:
        tracked, number = self.writable(tensor), self.number(source)
        self.begin_write(tensor)
        value, example, old = self.read(source), self.example(source), self.value(tracked)
        if example.shape != tracked.example.shape and not tracked.example.numel():
            raise UnsupportedError("an out= tensor must already have the result's shape")
        if isinstance(old, TracedComplex):
            value = TracedComplex.of(value)
        dtype = numpy_dtype(tracked.example.dtype)
        self._store(tracked, map_parts(lambda x: x.astype(dtype).broadcast_to(old.shape), value))
        tracked.example.copy_(example)
        if number and example.dtype == tracked.example.dtype and old.shape in ((), (1,)):
            tracked.number = (tracked.root.writes, number)

    def written_places(self) -> set[Hashable]:
        """The places in memory of the user's tensors that this run wrote to."""
        written = {place for place, (_, own) in self.users.items() if require_fresh(own).writes}
        storages = [place[0] for place in self.users if isinstance(place, tuple)]
        if any(storages.count(place[0]) > 1 for place in written if isinstance(place, tuple)):
            raise UnsupportedError(
                "the module writes to a tensor that shares its memory with another; clone one"
            )
        return written

    def _adopted(self, tensor: torch.Tensor, place: Hashable) -> Tracked:
        is_small = not isinstance(tensor, torch.nn.Parameter) and tensor.numel() <= LARGEST_COPIED
        is_copied = is_small or place in self._to_copy
        example = tensor.detach()
        tracked = Tracked(example.cpu().clone() if is_copied else example.cpu(), key=hash(place))
        tracked.is_users = not is_copied
        # A single float may be a Python number that PyTorch has wrapped.
        tracked.is_weight = tensor.numel() > 1 or isinstance(tensor, torch.nn.Parameter)
        tracked.region, tracked.heap = self._trace, self
        return tracked

    def value(self, tracked: Tracked) -> Value:
        if tracked.own is not None:
            return tracked.own
        if not tracked.cached or tracked.cached[0] != tracked.root.writes:
            if tracked.is_static or not tracked.parent or not tracked.view:
                value = self._statics.lift(tracked)
            else:
                value = tracked.view(self.value(tracked.parent))
            tracked.cached = (tracked.root.writes, value)
        return tracked.cached[1]

    def _store(self, tracked: Tracked, value: Value) -> None:
        if tracked.parent and tracked.view:
            whole = written_through(tracked.view, self.value(tracked.parent), value)
            self._store(tracked.parent, whole)
            tracked.cached = (tracked.root.writes, value)
        else:
            tracked.own, tracked.writes = value, tracked.writes + 1


def require_fresh(tracked: Tracked) -> Tracked:
    if tracked.root.is_stale:
        conditions = current_conditions.get()
        raise UnsupportedError(
            f"{conditions.locate() if conditions else 'forward'}: this tensor shares its memory "
            "with one that was written in place, but only for some lengths or data; "
            "clone() that one before the write"
        )
    return tracked


def place_of(tensor: torch.Tensor) -> Hashable:
    """A key for the memory that a tensor views, which is equal for its `data`."""
    if tensor.layout != torch.strided or not tensor.numel():
        return id(tensor)
    geometry = (tensor.storage_offset(), tuple(tensor.shape), tensor.stride(), tensor.dtype)
    return (tensor.untyped_storage().data_ptr(), *geometry, tensor.is_conj(), tensor.is_neg())
