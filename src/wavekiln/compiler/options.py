"""The arguments of `compile`, checked once."""

import itertools
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from wavekiln.codegen.targets import TARGETS, Target, find_target, host_identity, runs_here
from wavekiln.errors import InputError
from wavekiln.frontends.framing import Framing
from wavekiln.frontends.request import DimRequest, Request
from wavekiln.schedule.settings import Settings
from wavekiln.schedule.tuning import Tuning

LARGEST_BLOCK = 1 << 20
MOST_THREADS = 256
MOST_VARIANTS = 256

Shapes: TypeAlias = Mapping[str, Sequence[DimRequest]]


class Choice(NamedTuple):
    target: Target
    size: float
    shapes: dict[str, tuple[DimRequest, ...]]


@dataclass(frozen=True)
class Options:
    request: Request = field(default_factory=Request)
    example: tuple[Any, ...] | None = None
    block: int | None = None
    sample_rate: float | None = None
    size: float = 1.0
    target: Target = field(default_factory=lambda: find_target("native"))
    is_profiled: bool = False  # the C reports the end of each kernel to a hook
    framing: Framing | None = None
    sparse: bool | None = None  # None: unless it is a capture, whose weights get swapped
    weights: str = "f32"
    threads: int = 1
    optimize: str = "speed"
    math: str = "exact"
    tuned_for: str | None = None  # the computer on which schedules are to be timed
    tuning: Tuning = ()  # what that has found
    max_ram: int | None = None
    max_frames: int | None = None
    code_size: bool | None = None  # None: for microcontrollers, if their compiler is installed
    matches_levels: bool = False  # between the captures of a chain
    # A combined model has a variant for each of these, and the fields above are the first one's.
    variants: tuple[Choice, ...] = ()
    shares_weights: bool = False

    def each(self) -> list["Options"]:
        """Returns the options of each variant on its own."""
        return [
            replace(
                self,
                target=target,
                size=size,
                request=replace(self.request, shapes=shapes),
                variants=(),
            )
            for target, size, shapes in self.variants
        ] or [self]

    @property
    def settings(self) -> Settings:
        is_small = self.optimize == "size"
        return Settings(
            bool(self.sparse),
            self.weights == "f16",
            self.threads,
            is_small,
            shares_weights=self.shares_weights,
            is_math_fast=self.math == "fast",
            tuning=self.tuning,
        )

    def key(self) -> str:
        """Equal for options that give the same bundle from the same file."""
        values = {n: (x.dtype.str, x.shape, x.tobytes()) for n, x in self.request.values.items()}
        request = {"request": vars(self.request) | {"values": values}}
        return repr(vars(self) | request | {"max_ram": None, "code_size": None})


def checked_options(
    *,
    shapes: Shapes | Sequence[Shapes] | None = None,
    values: Mapping[str, Any] | None = None,
    inputs: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    signature: str | None = None,
    example: tuple[Any, ...] | None = None,
    stream: Mapping[str, int] | None = None,
    block: int | None = None,
    max_frames: int | None = None,
    state: Mapping[str, str] | None = None,
    framing: Framing | None = None,
    sample_rate: float | None = None,
    size: float | Sequence[float] = 1.0,
    match_levels: bool = False,
    target: str | Sequence[str] = "native",
    sparse: bool | None = None,
    threads: int = 1,
    weights: str = "f32",
    optimize: str = "speed",
    math: str = "exact",
    tune: bool = False,
    max_ram: int | None = None,
    code_size: bool | None = None,
    profile: bool = False,
) -> Options:
    variants = _variants(target, size, shapes)
    first = variants[0]
    if tune and not any(runs_here(x.target) for x in variants):
        raise InputError(f"tune needs a target that this processor runs, not {first.target.name}")
    if stream and state:
        raise InputError("give stream for an offline model or state for one with caches, not both")
    if framing is not None and not isinstance(framing, Framing):
        raise InputError(f"framing must be a wk.Stft or a wk.Context, not {framing!r}")
    if stream and framing:
        raise InputError("give stream for an offline model or framing for one frame's, not both")
    if framing and block is None:
        block = framing.hop
    if example is not None and not isinstance(example, tuple | list):
        raise InputError("example must be a tuple of arguments, such as (x,)")
    if not isinstance(signature, str | None):
        raise InputError(f"signature must be a name, not {signature!r}")
    request = Request(
        shapes=first.shapes,
        values={name: _value(name, value) for name, value in _mapping("values", values).items()},
        inputs=_names("inputs", inputs),
        outputs=_names("outputs", outputs),
        signature=signature,
        stream={
            name: _integer("a time axis", x, -8, 7)
            for name, x in _mapping("stream", stream).items()
        },
        state=_mapping("state", state),
    )
    return Options(
        request,
        None if example is None else tuple(example),
        None if block is None else _integer("block", block, 1, LARGEST_BLOCK),
        None if sample_rate is None else _real("sample_rate", sample_rate, 1, 1e7),
        first.size,
        first.target,
        is_profiled=bool(profile),
        framing=framing,
        sparse=None if sparse is None else bool(sparse),
        weights=_choice("weights", weights, ("f32", "f16")),
        threads=_integer("threads", threads, 1, MOST_THREADS),
        optimize=_choice("optimize", optimize, ("speed", "size")),
        math=_choice("math", math, ("exact", "fast")),
        tuned_for=host_identity() if tune else None,
        max_ram=None if max_ram is None else _integer("max_ram", max_ram, 1, 1 << 62),
        max_frames=None if max_frames is None else _integer("max_frames", max_frames, 1, 1 << 40),
        code_size=None if code_size is None else bool(code_size),
        matches_levels=bool(match_levels),
        variants=tuple(variants) if len(variants) > 1 else (),
        shares_weights=sum(x.size == first.size for x in variants) > 1,
    )


def _variants(target: Any, size: Any, shapes: Any) -> list[Choice]:
    """In the order of a bundle's table. Whatever is listed twice counts once."""
    chosen = [
        x if isinstance(x, Target) else find_target(str(x)) for x in _listed("target", target)
    ]
    sizes = dict.fromkeys(_real("size", x, 0, 1) for x in _listed("size", size))
    shape_sets: list[dict[str, tuple[DimRequest, ...]]] = []
    for given in _listed("shapes", shapes):
        checked = {name: _shape(name, x) for name, x in _mapping("shapes", given).items()}
        shape_sets += [checked] * (checked not in shape_sets)
    targets = [chosen[chosen.index(x)] for x in TARGETS.values() if x in chosen]
    if (count := len(targets) * len(sizes) * len(shape_sets)) > MOST_VARIANTS:
        raise InputError(f"these lists make {count} variants; the limit is {MOST_VARIANTS}")
    return [Choice(*x) for x in itertools.product(targets, sizes, shape_sets)]


def _listed(argument: str, given: Any) -> Sequence[Any]:
    if not isinstance(given, list | tuple):
        return [given]
    if not given and argument != "shapes":
        raise InputError(f"{argument} is an empty list")
    return given or [None]


def _choice(argument: str, given: str, choices: Sequence[str]) -> str:
    if not isinstance(given, str) or given not in choices:
        raise InputError(f"{argument} must be {' or '.join(map(repr, choices))}, not {given!r}")
    return given


def _mapping(argument: str, given: Mapping[str, Any] | None) -> dict[str, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise InputError(f"{argument} must be a dict by tensor name, not {given!r}")
    return dict(given or {})


def _names(argument: str, given: Sequence[str] | None) -> tuple[str, ...] | None:
    if given is None:
        return None
    if not isinstance(given, list | tuple) or not all(isinstance(name, str) for name in given):
        raise InputError(f"{argument} must be a list of tensor names, not {given!r}")
    return tuple(given)


def _shape(name: str, shape: Sequence[DimRequest]) -> tuple[DimRequest, ...]:
    if not isinstance(shape, tuple | list):
        raise InputError(f"the shape of {name!r} must be a tuple, not {shape!r}")
    for dim in shape:
        if isinstance(dim, range) and (not dim or min(dim[0], dim[-1]) < 0):
            raise InputError(f"the shape of {name!r} has {dim}, which is empty or negative")
    return tuple(
        dim
        if dim is None or isinstance(dim, range)
        else _integer(f"a dim of {name!r}", dim, 0, 2**31 - 2)
        for dim in shape
    )


def _value(name: str, value: Any) -> np.ndarray[Any, Any]:
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise InputError(f"the value of {name!r} is not an array: {error}") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"the value of {name!r} must be numbers, not {value!r}")
    return array


def _integer(what: str, given: Any, low: int, high: int) -> int:
    if not isinstance(given, numbers.Integral) or not low <= int(given) <= high:
        raise InputError(f"{what} must be an integer from {low} to {high}, not {given!r}")
    return int(given)


def _real(what: str, given: Any, low: float, high: float) -> float:
    if not isinstance(given, numbers.Real) or not low <= float(given) <= high:
        raise InputError(f"{what} must be a number from {low:g} to {high:g}, not {given!r}")
    return float(given)
