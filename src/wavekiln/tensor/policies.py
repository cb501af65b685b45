"""How a new tensor's strides follow from an existing pattern."""

from collections.abc import Callable, Iterable
from typing import Literal, TypeAlias

from wavekiln.errors import InputError
from wavekiln.tensor.concrete import Concrete
from wavekiln.tensor.reachability import has_repeats

Policy: TypeAlias = Literal["keep_order", "normalized", "copy_strides"]


def apply_policy(pattern: Concrete, policy: Policy) -> Concrete:
    if not isinstance(policy, str) or policy not in _POLICIES:
        expected = ", ".join(map(repr, _POLICIES))
        raise InputError(f"a stride policy must be one of {expected}, got {policy!r}")
    return _POLICIES[policy](pattern)


def _normalized(pattern: Concrete) -> Concrete:
    return _packed(pattern.dims, reversed(range(len(pattern.dims))))


def _keep_order(pattern: Concrete) -> Concrete:
    if pattern.is_empty:
        return _normalized(pattern)
    last_to_first = reversed(range(len(pattern.dims)))  # so that ties end up row-major
    return _packed(pattern.dims, sorted(last_to_first, key=lambda a: abs(pattern.strides[a])))


def _copy_strides(pattern: Concrete) -> Concrete:
    if has_repeats(pattern):
        raise InputError(
            f"'copy_strides' needs each element addressed once, but dims {pattern.dims} with "
            f"strides {pattern.strides} repeat some; use 'keep_order' or 'normalized'"
        )
    return pattern._replace(offset=pattern.offset - pattern.lowest)


def _packed(dims: tuple[int, ...], inside_out: Iterable[int]) -> Concrete:
    strides, extent = [0] * len(dims), 1
    for axis in inside_out:
        strides[axis], extent = extent, extent * dims[axis]
    return Concrete(dims, tuple(strides), 0)


_POLICIES: dict[Policy, Callable[[Concrete], Concrete]] = {
    "keep_order": _keep_order,
    "normalized": _normalized,
    "copy_strides": _copy_strides,
}
