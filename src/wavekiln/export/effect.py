"""What a host sees of a model of sound: a title, channels, a rate and parameters."""

import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from wavekiln.audio.levels import Gains
from wavekiln.bundle import Bundle, TensorInfo
from wavekiln.bundle.naming import check_name
from wavekiln.bundle.weights import is_intact
from wavekiln.errors import InputError, ModelError, UnsupportedError
from wavekiln.model import Model

MOST_CONTROLS = 256
# Hosts pass controls as float32, which holds every integer up to here.
LARGEST_SETTING = 1 << 24
GAIN_DECIBELS = 40  # each way

# Fixed gains for every size, or for each.
GainsBySize: TypeAlias = Gains | Mapping[float, Gains]


@dataclass(frozen=True)
class Knob:
    """The range of a knob input, its setting at the start, and what a host shows of it."""

    low: float
    high: float
    default: float
    label: str = ""  # by default the input's name
    unit: str = ""


@dataclass(frozen=True)
class Parameter:
    """What a host can set."""

    key: str  # lasts from one export to the next, whatever the label
    label: str
    kind: str  # real, integer or switch
    knob: Knob


@dataclass(frozen=True)
class Control(Parameter):
    """A parameter that is one element of a knob input."""

    tensor: TensorInfo
    element: int


@dataclass(frozen=True)
class Size:
    value: float
    gains: Gains

    @property
    def label(self) -> str:
        return f"{100 * self.value:g}%"


@dataclass(frozen=True)
class Effect:
    bundle: Bundle
    name: str
    title: str
    input_channels: int
    output_channels: int
    sample_rate: int  # 0 if the model does not say
    controls: tuple[Control, ...]
    sizes: tuple[Size, ...]  # ascending
    standard_parameters: tuple[Parameter, ...]  # in the order that c/model_parameters.h expects

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return self.controls + self.standard_parameters


def describe(
    model: Model | Bundle,
    name: str,
    title: str | None,
    knobs: Mapping[str, Knob] | None,
    gains: GainsBySize | None,
) -> Effect:
    check_name(name)
    bundle = model.bundle if isinstance(model, Model) else model
    manifest = bundle.manifest
    if manifest.channels is None:
        raise InputError(
            "a plug-in or a page needs a model that turns sound into sound, frame for frame; "
            "compile it with --stream, --stft or --context (in Python, stream= or framing=)"
        )
    if manifest.report.needs_allocation:
        raise UnsupportedError("the model has sizes without a bound, so it cannot run in real time")
    if operators := manifest.python_operators:
        raise UnsupportedError(
            f"a host cannot run the Python operator {operators[0]!r}; define it in C"
        )
    if not is_intact(bundle.weights):
        raise ModelError("the weights file is damaged")
    if manifest.threads > 1:
        raise UnsupportedError("a host's audio thread must not wait for others; use one thread")
    values = list(dict.fromkeys(x.size for x in manifest.variants)) or [1]
    if len(manifest.variants) > len(manifest.targets) * len(values):
        raise UnsupportedError("a host cannot choose among shapes; give one set of them")
    sizes = tuple(Size(x, _gains_at(x, gains or Gains())) for x in sorted(values))
    knobs = knobs or {}
    tensors = {x.name: x for x in manifest.inputs if x.time_axis is None}
    if unknown := [x for x in knobs if x not in tensors]:
        raise InputError(f"the model has no knob {unknown[0]!r}; it has {list(tensors) or 'none'}")
    if (count := sum(map(element_count, tensors.values()))) > MOST_CONTROLS:
        raise UnsupportedError(
            f"the knobs {list(tensors)} hold {count} numbers, and the most is {MOST_CONTROLS}; "
            "fix them with --value, or feed them with --state"
        )
    return Effect(
        bundle,
        name,
        printable(title or "").strip() or name,
        manifest.channels[0],
        manifest.channels[-1],
        round(manifest.sample_rate or 0),
        tuple(x for tensor in tensors.values() for x in _controls(tensor, knobs.get(tensor.name))),
        sizes,
        tuple(_standard_parameters(len(sizes), sorted(values).index(values[0]))),
    )


def _gains_at(size: float, gains: GainsBySize) -> Gains:
    if isinstance(gains, Gains):
        return gains
    return gains[min(gains, key=lambda other: abs(other - size))]


def _standard_parameters(size_count: int, first_size: int) -> Iterator[Parameter]:
    gain = Knob(-GAIN_DECIBELS, GAIN_DECIBELS, 0, unit="dB")
    yield Parameter("inputGain", "Input gain", "real", gain)
    yield Parameter("outputGain", "Output gain", "real", gain)
    yield Parameter("bypass", "Bypass", "switch", Knob(0, 1, 0))
    if size_count > 1:
        yield Parameter("size", "Size", "integer", Knob(0, size_count - 1, first_size))


def element_count(tensor: TensorInfo) -> int:
    count = 1
    for dim in tensor.shape:
        if not isinstance(dim, int) or not dim:
            raise UnsupportedError(
                f"the knob {tensor.name!r} has the shape {tensor.shape}; fix it with --shape"
            )
        count *= dim
    return count


def _controls(tensor: TensorInfo, knob: Knob | None) -> Iterator[Control]:
    dtype = np.dtype(tensor.dtype)
    if dtype == np.float16:
        raise UnsupportedError(f"the knob {tensor.name!r} is float16, which C has no type for")
    knob = knob or Knob(0, 1, 0.5 if dtype.kind == "f" else 0)
    _check_range(tensor.name, dtype, knob)
    kind = {"f": "real", "b": "switch"}.get(dtype.kind, "integer")
    count, label = element_count(tensor), printable(knob.label or tensor.name)
    knob = replace(knob, unit=printable(knob.unit))
    for element in range(count):
        own_label = label if count == 1 else f"{label} {element + 1}"
        yield Control(f"{tensor.name}[{element}]", own_label, kind, knob, tensor, element)


def _check_range(name: str, dtype: np.dtype[np.generic], knob: Knob) -> None:
    least, most = -LARGEST_SETTING, LARGEST_SETTING
    if dtype.kind == "b":
        least, most = 0, 1
    elif dtype.kind != "f":
        limits = np.iinfo(dtype.name)
        least, most = max(least, limits.min), min(most, limits.max)
    given = f"got low {knob.low:g}, high {knob.high:g} and default {knob.default:g}"
    if not least <= knob.low <= knob.default <= knob.high <= most or np.float32(
        knob.low
    ) == np.float32(knob.high):
        raise InputError(
            f"the knob {name!r} needs a range within {least} to {most} "
            f"that holds its default; {given}"
        )
    if dtype.kind != "f" and any(x % 1 for x in (knob.low, knob.high, knob.default)):
        raise InputError(f"the knob {name!r} takes whole numbers; {given}")


def printable(text: str) -> str:
    """Without control characters, and without the surrogates of an undecodable file name."""
    return "".join(" " if unicodedata.category(x) in ("Cc", "Cs") else x for x in text)
