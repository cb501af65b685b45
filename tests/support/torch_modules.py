"""Small PyTorch modules, and their imported graphs held against PyTorch itself."""

import copy

import numpy as np
import torch
from torch import nn
from torch.utils import _pytree as pytree

from wavekiln.frontends.request import Request
from wavekiln.frontends.torch import import_program, import_torch
from wavekiln.ir.verifier import verify
from wavekiln.passes.call_counts import at_call
from wavekiln.primitives.reference import run_reference


class Net(nn.Module):
    """`function(self, x)`, with layers and buffers as attributes."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            if isinstance(part, torch.Tensor) and not isinstance(part, nn.Parameter):
                self.register_buffer(name, part)
            else:
                setattr(self, name, part)
        self.eval()

    def forward(self, x, *others):
        return self.function(self, x, *others)


def of(function):
    return Net(lambda net, *arguments: function(*arguments))


def randn(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed + sum(shape)))


def imported(source, *example, **request):
    request = Request(**request)
    is_module = isinstance(source, nn.Module)
    network = (
        import_torch(source, example, request) if is_module else import_program(source, request)
    )
    verify(network.graph, "import")
    return network


def caller(network):
    """A function that makes one call after another, and carries the graph's state."""
    graph, count = at_call(network.graph, 0), len(network.output_names)
    state = [np.zeros(x.shape, x.dtype) for x in graph.inputs[len(network.input_names) :]]

    def call(*tensors):
        results = run_reference(graph, [*(x.numpy() for x in tensors), *state])
        state[:] = results[count:]
        return results[:count]

    return call


def assert_as_eager(got, module, *tensors, tolerance=2e-5):
    with torch.no_grad():
        results = pytree.tree_leaves(module(*(x.clone() for x in tensors)))
    wanted = [x.numpy() for x in results if isinstance(x, torch.Tensor)]
    assert [(x.shape, x.dtype) for x in got] == [(x.shape, x.dtype) for x in wanted]
    for own, want in zip(got, wanted, strict=True):
        peak = np.abs(want[np.isfinite(want)].astype(float)).max(initial=1e-3)
        np.testing.assert_allclose(own, want, rtol=0, atol=tolerance * peak)


def check(module, example, *others, **request):
    """Each of `others` is a tuple of other inputs, for a first call."""
    network = imported(module, *example, **request)
    for tensors in others or [example]:
        assert_as_eager(caller(network)(*tensors), module, *tensors)
    return network


def check_lengths(module, shape, lengths, axis=-1, name="x"):
    """With `axis` open. `shape` is the example's."""

    def sized(length):
        return tuple(length if place == axis % len(shape) else n for place, n in enumerate(shape))

    others = [(randn(*sized(length), seed=1),) for length in lengths]
    return check(module, (randn(*shape),), *others, shapes={name: sized(None)})


def check_calls(module, shape, lengths=None, name="x", twin=None):
    """Successive calls, against those of a copy. With `lengths`, the last axis is open."""
    twin = twin or copy.deepcopy(module)
    shapes = {name: (*shape[:-1], None)} if lengths else {}
    network = imported(module, randn(*shape), shapes=shapes)
    call = caller(network)
    for seed, length in enumerate(lengths or [shape[-1]] * 5):
        x = randn(*shape[:-1], length, seed=seed)
        assert_as_eager(call(x), twin, x)
    return network


def primitives_of(network):
    return {type(node.primitive).__name__ for node in network.graph.all_nodes()}
