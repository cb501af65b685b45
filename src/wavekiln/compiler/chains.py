"""Joins models of sound into one network, with a resampler wherever the rate changes."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from wavekiln.compiler.inlining import inlined
from wavekiln.compiler.kinds import is_capture, is_chain, is_impulse_response, is_path
from wavekiln.compiler.levels import matching_gains
from wavekiln.compiler.options import Options
from wavekiln.errors import InputError, ModelError, UnsupportedError, naming_the_file
from wavekiln.frontends.documents import limits
from wavekiln.frontends.documents.knobs import fixed_knobs
from wavekiln.frontends.request import Request
from wavekiln.frontends.trace import argument_names
from wavekiln.ir import Array, Graph, Input, Network, Trace, Value, origin
from wavekiln.ir.interface import TIME
from wavekiln.model import Model
from wavekiln.operators.rates import resample_delayed
from wavekiln.operators.shapes import concatenate, moveaxis, pad_axis
from wavekiln.operators.traced import Traced, apply, parameter
from wavekiln.passes.streaming.lengths import extremes, growth, time_axes
from wavekiln.symbolic import product, with_dim

Importer: TypeAlias = Callable[[Any, Options], Network]


@dataclass(frozen=True)
class _Stage:
    """A model with one streamed input and one output, each of one frame per sample."""

    number: int
    source: Any
    network: Network

    @property
    def sound(self) -> tuple[str, Value]:
        (found,) = (x for x in self._inputs.items() if time_axes(x[1].shape))
        return found

    @property
    def knobs(self) -> dict[str, Value]:
        return {name: x for name, x in self._inputs.items() if not time_axes(x.shape)}

    @property
    def channels(self) -> int:
        return _channels(self.sound[1])

    @property
    def label(self) -> str:
        return f"stage {self.number}: "

    @property
    def _inputs(self) -> dict[str, Value]:
        return dict(zip(self.network.input_names, self.network.graph.inputs, strict=True))


def import_chain(sources: Sequence[Any], options: Options, load: Importer) -> Network:
    """Sound is [time] for one channel, else [time, channels]. `load` imports one model."""
    stages, values = _imported_stages(sources, options, load)
    rate = options.sample_rate or _own_rate(stages)
    names = _knob_names(stages)
    gains = matching_gains(sources, options.size) if options.matches_levels else {}
    with Trace() as trace:
        channels = stages[0].channels
        shape = (TIME.dim,) if channels == 1 else (TIME.dim, channels)
        sound = apply(Input(np.dtype(np.float32), shape))
        fixed = fixed_knobs(values, names.values())
        free: dict[str, Traced] = {}
        x, current_rate, delay = sound.reshape((TIME.dim, channels)), rate, 0
        for stage in stages:
            with _naming(stage.number, stage.source), origin(f"{stage.label}input"):
                if is_impulse_response(stage.source):
                    request = Request(shapes={"input": (None, _channels(x.value))})
                    own = replace(options, request=request, framing=None, sample_rate=rate)
                    stage = replace(stage, network=load(stage.source, own))
                knobs = {}
                for own_name, value in stage.knobs.items():
                    if (name := names[stage.number, own_name]) in fixed:
                        knobs[own_name] = fixed[name].reshape(()).broadcast_to(value.shape)
                    else:
                        knobs[own_name] = free[name] = apply(Input(value.dtype, value.shape))
                if stage.number in gains:
                    x = x * parameter(np.full((1, 1), gains[stage.number], np.float32))
                own_rate = stage.network.sample_rate or rate
                x, delay = _resampled(x, current_rate, own_rate, delay)
                x, current_rate = _played(stage, x, knobs), own_rate
        with origin("output"):
            x = _resampled(x, current_rate, rate, delay)[0].narrow(0, 0, TIME.dim)
            x = x.reshape((TIME.dim,)) if x.shape[1] == 1 else x
    graph = Graph(tuple(x.value for x in (sound, *free.values())), (x.value,), tuple(trace.effects))
    return Network(
        graph,
        ("input", *free),
        ("output",),
        rate,
        time_axis=0,
        is_self_contained=all(x.network.is_self_contained for x in stages),
        has_swappable_weights=all(x.network.has_swappable_weights for x in stages),
        unsized_origins=tuple(x.label for x in stages if not is_capture(x.source)),
    )


def _imported_stages(
    sources: Sequence[Any], options: Options, load: Importer
) -> tuple[list[_Stage], Mapping[str, Array]]:
    """The stages, and the values that fix their knobs. Other values have gone into the imports."""
    if not sources:
        raise InputError("a chain needs at least one model")
    limits.check_limit("the chain has", len(sources), "models", limits.MODELS)
    networks: dict[int, Network] = {}
    plain = replace(options, request=Request(), framing=None)
    for number, source in enumerate(sources, 1):
        with _naming(number, source):
            if is_chain(source):
                raise InputError("it is a list itself; give a chain as one flat list")
            if isinstance(source, Model):
                raise InputError("it is compiled already; give what it was compiled from")
            if is_capture(source) or is_impulse_response(source):
                networks[number] = load(source, plain)
    others = {n: source for n, source in enumerate(sources, 1) if n not in networks}
    request, values = options.request, options.request.values
    if not others and (options.framing or request != Request(values=values)):
        raise InputError(
            "captures and impulse responses take no shapes, inputs, outputs, stream, state "
            "or framing in a chain"
        )
    if others:
        knobs = {name for network in networks.values() for name in network.input_names[1:]}
        numbered = tuple(_numbered(number, "") for number in range(1, len(sources) + 1))
        values = {n: x for n, x in values.items() if n in knobs or n.startswith(numbered)}
        rest = {name: x for name, x in request.values.items() if name not in values}
        options = replace(options, request=replace(request, values=rest))
    for number, source in others.items():
        with _naming(number, source):
            networks[number] = load(source, _with_defaults(source, options))
            _check_takes_sound(networks[number])
    return [_Stage(n, source, networks[n]) for n, source in enumerate(sources, 1)], values


def _with_defaults(source: Any, options: Options) -> Options:
    """A function of one argument takes mono sound, unless the options describe it."""
    is_module = hasattr(source, "state_dict")
    if not callable(source) or is_module or options.example is not None:
        return options
    (name,) = argument_names(source, 1)
    example = (np.zeros(1, np.float32),)
    return replace(options, request=Request(stream={name: 0}), framing=None, example=example)


def _check_takes_sound(network: Network) -> None:
    streamed = [x for x in network.graph.inputs if time_axes(x.shape)]
    if not streamed:
        raise InputError("in a chain it needs stream or framing, to say how it takes sound")
    ports = (*streamed, *network.graph.outputs)
    if len(streamed) > 1 or len(ports) != 2:
        raise InputError(
            "a model in a chain has one streamed input and one output, "
            f"but this one takes {list(network.input_names)} and gives {list(network.output_names)}"
        )
    for port in ports:
        lengths = [port.shape[axis] for axis in time_axes(port.shape)]
        if port.dtype.kind != "f" or len(lengths) != 1 or growth(lengths[0]) != 1:
            raise InputError("it does not give a frame of sound for each frame that it takes")


def _own_rate(stages: Sequence[_Stage]) -> float | None:
    """An impulse response suits any rate, so its own counts only where no other model has one."""
    models = [x for x in stages if not is_impulse_response(x.source)]
    rated = next((x for x in (*models, *stages) if x.network.sample_rate), None)
    if rated and rated not in models and any(is_path(x.source) for x in models):
        warnings.warn(
            f"no model states its rate, so the chain runs at the {rated.network.sample_rate:g} Hz "
            f"of {rated.source}; give the sample rate if it was trained at another",
            stacklevel=1,
        )
    return rated.network.sample_rate if rated else None


def _knob_names(stages: Sequence[_Stage]) -> dict[tuple[int, str], str]:
    """A knob keeps its name, unless another of the chain's tensors has it too."""
    uses = Counter(["input", "output", *(name for stage in stages for name in stage.knobs)])
    names = {
        (stage.number, name): name if uses[name] == 1 else _numbered(stage.number, name)
        for stage in stages
        for name in stage.knobs
    }
    for name, count in Counter(names.values()).items():
        if count > 1:
            raise InputError(f"two knobs of the chain would be called {name!r}; rename one")
    return names


def _numbered(number: int, name: str) -> str:
    return f"stage{number}_{name}"


def _resampled(x: Traced, old: float | None, new: float | None, delay: int) -> tuple[Traced, int]:
    if old is None or new is None or old == new:
        return x, delay
    with origin(f"resampling from {old:g} to {new:g} Hz"):
        return resample_delayed(x, old, new, 0, delay)


def _played(stage: _Stage, x: Traced, knobs: Mapping[str, Traced]) -> Traced:
    """Takes and returns [time, channels]."""
    (name, port), (result,) = stage.sound, stage.network.graph.outputs
    frames, channels = x.shape[0], _channels(x.value)
    if channels != stage.channels and (stage.channels, _channels(result)) == (1, 1):
        return concatenate([_played(stage, x[:, n : n + 1], knobs) for n in range(channels)], 1)
    if channels not in (1, stage.channels):
        raise InputError(f"it takes {stage.channels} channel(s), but gets {channels}")
    (axis,), (result_axis,) = time_axes(port.shape), time_axes(result.shape)
    # What a model drops for want of padding is its past, as it is when the model runs alone.
    least, most = map(int, extremes(TIME.dim - result.shape[result_axis]))
    lead = max(least, 0)
    x = pad_axis(x.broadcast_to((frames, stage.channels)), 0, lead, max(most - lead, 0))
    x = x.reshape((x.shape[0], *port.shape[:axis], *port.shape[axis + 1 :]))
    given = {name: moveaxis(x, 0, axis), **knobs}
    arguments = {each: given[each] for each in stage.network.input_names}
    (y,) = inlined(stage.network, arguments, x.shape[0], stage.label)
    y = moveaxis(y, result_axis, 0).narrow(0, 0, frames)
    return y.reshape((frames, _channels(result))).astype(np.float32)


def _channels(value: Value) -> int:
    channels = product(with_dim(value.shape, time_axes(value.shape)[0], 1))
    if not isinstance(channels, int):
        raise InputError(f"sound needs fixed sizes beside time, not {value.shape}")
    return channels


@contextmanager
def _naming(number: int, source: Any) -> Iterator[None]:
    try:
        with naming_the_file(source):
            yield
    except (ModelError, UnsupportedError, InputError) as error:
        if not is_path(source):
            error.args = (f"stage {number} of the chain: {error}",)
        raise
