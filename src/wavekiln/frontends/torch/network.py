"""From a module and a request to a network."""

import io
import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from dataclasses import replace
from typing import Any

import torch

from wavekiln.errors import InputError, UnsupportedError
from wavekiln.frontends.request import Request
from wavekiln.frontends.torch.calls import Call, check_types, module_call
from wavekiln.frontends.torch.contents import Start
from wavekiln.frontends.torch.paths import Explorer, Path
from wavekiln.frontends.torch.runs import Run, Runner
from wavekiln.frontends.torch.search import example_sizes
from wavekiln.frontends.torch.stand_ins import StandIns
from wavekiln.frontends.torch.state import every_call, first_call
from wavekiln.ir import Graph, Network
from wavekiln.ir.interface import TIME
from wavekiln.symbolic import evaluate

# Both runs use PyTorch's own kernels, so only a fused form and its parts can differ.
AGREEMENT = {torch.float16: 2e-2}
USUAL_AGREEMENT = 1e-3


def import_torch(module: torch.nn.Module, example: tuple[Any, ...], request: Request) -> Network:
    with _evaluating(module):
        return import_call(module_call(module, example, request), request)


def import_call(call: Call, request: Request) -> Network:
    if request.inputs:
        raise InputError("a PyTorch model has no named tensors to cut it at; compile a submodule")
    check_types(call.examples)
    examples = {name: x.shape for name, x in call.examples.items()}
    shapes = request.input_shapes(call.declared, examples)
    sizes = example_sizes(shapes, examples)
    is_streamed = TIME in sizes
    with (
        _quiet(),
        _without_dynamo(),
        _without_causal_guess(),
        torch.random.fork_rng([]),
        StandIns() as stand_ins,
    ):
        runner = Runner(call, shapes, request.values, stand_ins, request.max_frames)

        def explore(start: Start) -> Path:
            while True:
                count = len(stand_ins.wanting_bools)
                path = Explorer(runner, start, is_streamed).explore(sizes)
                # Runs from before a change of this kind have other decisions than those after it.
                if count == len(stand_ins.wanting_bools):
                    return path

        plain = runner.plain_results()
        first = explore({})
        is_example = not request.values and all(
            [evaluate(dim, first.run.sizes) for dim in shape] == list(call.examples[name].shape)
            for name, shape in shapes.items()
        )
        if is_example and not plain.is_random:
            _check_agreement(plain, first.run)
        graph = every_call(first, explore) if request.is_called_repeatedly else first_call(first)
    return _selected(Network(graph, tuple(shapes), tuple(first.run.results)), request)


def _check_agreement(plain: Run, traced: Run) -> None:
    """Code that tells a proxy from a tensor would be compiled the wrong way."""
    for name in plain.examples | traced.examples:
        want, got = plain.examples.get(name), traced.examples.get(name)
        if want is None or got is None or want.shape != got.shape or not _are_close(got, want):
            raise UnsupportedError(
                f"the module gives another {name!r} when it is traced, so it cannot be compiled. "
                "It may test the types of tensors or sizes, draw random numbers without PyTorch, "
                "or keep state outside its attributes"
            )


def _are_close(got: torch.Tensor, want: torch.Tensor) -> bool:
    if not want.is_floating_point():
        return torch.equal(got, want)
    finite = want[want.isfinite()].abs()
    tolerance = AGREEMENT.get(want.dtype, USUAL_AGREEMENT) * (finite.max() if finite.numel() else 0)
    return torch.allclose(got, want, 0, float(tolerance), equal_nan=True)


def _selected(network: Network, request: Request) -> Network:
    if not request.outputs:
        return network
    names, graph = network.output_names, network.graph
    if unknown := [name for name in request.outputs if name not in names]:
        raise InputError(f"outputs names {unknown[0]!r}, but the outputs are {list(names)}")
    chosen = [graph.outputs[names.index(name)] for name in request.outputs]
    graph = Graph(graph.inputs, (*chosen, *graph.outputs[len(names) :]), graph.effects)
    return replace(network, graph=graph, output_names=tuple(request.outputs))


@contextmanager
def _evaluating(module: torch.nn.Module) -> Iterator[None]:
    modes = {part: part.training for part in module.modules() if hasattr(part, "training")}
    try:
        for part in modes:
            part.training = False
        yield
    finally:
        for part, mode in modes.items():
            part.training = mode


@contextmanager
def _quiet() -> Iterator[None]:
    """The module runs several times, and would repeat whatever it says."""
    level = logging.root.manager.disable
    logging.disable()
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
            yield
    finally:
        logging.disable(level)


@contextmanager
def _without_dynamo() -> Iterator[None]:
    """`scan` and `cond` call `torch.compile`, which would go on to compile the tracer."""
    with ExitStack() as stack:
        stack.callback(setattr, torch, "compile", torch.compile)
        torch.compile = lambda function=None, **options: function or (lambda x: x)  # type: ignore[assignment]
        # Functions that are already wrapped have imported Dynamo, which otherwise takes seconds.
        if "torch._dynamo" in sys.modules:
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        yield


@contextmanager
def _without_causal_guess() -> Iterator[None]:
    """PyTorch's transformers compare a whole mask with the causal one, only to pick a kernel."""
    layers: Any = torch.nn.modules.transformer
    with ExitStack() as stack:
        stack.callback(setattr, layers, "_detect_is_causal_mask", layers._detect_is_causal_mask)
        layers._detect_is_causal_mask = lambda mask, is_causal=None, size=None: is_causal is True
        yield
