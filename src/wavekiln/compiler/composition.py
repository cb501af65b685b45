"""`function`: a model as a step of a traced function."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from wavekiln.compiler.inlining import inlined
from wavekiln.compiler.kinds import is_sound_model
from wavekiln.compiler.options import checked_options
from wavekiln.compiler.sources import import_usual_case
from wavekiln.errors import InputError, naming_the_file
from wavekiln.frontends.framing import Framing
from wavekiln.frontends.request import DeclaredDim, Request
from wavekiln.ir import Network, current_trace
from wavekiln.ir.interface import TIME
from wavekiln.operators.traced import Traced, lift
from wavekiln.symbolic import Dim, Shape


def function(
    source: Any,
    *,
    shapes: Mapping[str, Sequence[int]] | None = None,
    values: Mapping[str, Any] | None = None,
    inputs: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    signature: str | None = None,
    example: tuple[Any, ...] | None = None,
    state: Mapping[str, str] | None = None,
    framing: Framing | None = None,
    sample_rate: float | None = None,
    size: float = 1.0,
) -> Callable[..., Any]:
    """What `compile` would import from `source`, to be called inside a function being compiled.

    The result takes the model's inputs by position or by name, and their shapes fill in its open
    dims. One output comes back bare, several as a tuple.
    """
    if state and not framing:
        raise InputError("state needs framing here; without it, pass the caches as arguments")
    options = checked_options(
        shapes=shapes,
        values=values,
        inputs=inputs,
        outputs=outputs,
        signature=signature,
        example=example,
        state=state,
        framing=framing,
        sample_rate=sample_rate,
        size=size,
    )
    if options.variants:
        raise InputError("a function has no variants: give one size and one dict of shapes")

    def call(*positional: Any, **named: Any) -> Traced | tuple[Traced, ...]:
        if not any(isinstance(x, Traced) for x in (*positional, *named.values())):
            raise InputError("call this inside a function that you compile, on its arguments")
        arguments = _Arguments(tuple(map(lift, positional)), {n: lift(x) for n, x in named.items()})
        with naming_the_file(source):
            request = options.request
            if not framing and not is_sound_model(source):
                request = _CallRequest(**vars(request), arguments=arguments)
            network = import_usual_case(source, replace(options, request=request))
            given = arguments.by_name(network.input_names)
            results = inlined(network, given, _signal_length(network, given))
            if network.sample_rate and given:
                _check_rate(network.sample_rate, given[network.input_names[0]].value.type.size)
        return results[0] if len(results) == 1 else results

    return call


def _check_rate(rate: float, samples: Dim) -> None:
    """A function that resamples between two models changes the count of samples."""
    expected = current_trace().sample_rates.setdefault(samples, rate)
    if rate != expected:
        raise InputError(
            f"the model is made for {rate:g} Hz, but an earlier one takes as many samples "
            f"at {expected:g} Hz; resample between them"
        )


@dataclass(frozen=True, eq=False)
class _Arguments:
    positional: tuple[Traced, ...]
    named: Mapping[str, Traced]

    def by_name(self, names: Sequence[str]) -> dict[str, Traced]:
        count = len(self.positional)
        if count > len(names) or set(self.named) != set(names[count:]):
            raise InputError(
                f"the model takes {list(names)}, but got {count} by position "
                f"and {list(self.named)} by name"
            )
        given = {**dict(zip(names, self.positional, strict=False)), **self.named}
        return {name: given[name] for name in names}


@dataclass(frozen=True, kw_only=True)
class _CallRequest(Request):
    arguments: _Arguments

    @property
    def is_called_repeatedly(self) -> bool:
        return False

    @property
    def gives_every_shape(self) -> bool:
        return True

    def input_shapes(
        self,
        declared: Mapping[str, Sequence[DeclaredDim] | None],
        examples: Mapping[str, Sequence[int]] | None = None,
    ) -> dict[str, Shape]:
        given = self.arguments.by_name([name for name in declared if name not in self.values])
        shapes = {name: x.shape for name, x in given.items()}
        # Only for its checks, in which a symbolic dim counts as open.
        fixed = {n: [x if isinstance(x, int) else None for x in dims] for n, dims in shapes.items()}
        Request(fixed, self.values).input_shapes(declared)
        return shapes


def _signal_length(network: Network, arguments: Mapping[str, Traced]) -> Dim:
    """A model of sound is imported for a signal of any length."""
    given = zip(arguments.values(), network.graph.inputs, strict=True)
    lengths = [x.shape[0] for x, own in given if x.ndim and own.shape[:1] == (TIME.dim,)]
    return lengths[0] if network.time_axis is not None and lengths else TIME.dim
