"""The imported network of each variant, and which of their parameters are the same."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from wavekiln.compiler.kinds import is_capture, stages_of
from wavekiln.compiler.options import Options
from wavekiln.compiler.sources import import_network
from wavekiln.errors import InputError
from wavekiln.ir import Array, Constant, Graph, Network, Parameter
from wavekiln.ir.printer import format_graph
from wavekiln.toolchain.cache import digest

LARGE_CONSTANT = 1 << 16  # elements


class Job(NamedTuple):
    network: Network
    options: Options

    @staticmethod
    def of(network: Network, options: Options) -> "Job":
        """Makes a job whose options say for certain whether to look for zero blocks."""
        may_skip = not network.has_swappable_weights if options.sparse is None else options.sparse
        is_sparse = may_skip and any(map(_is_pruned, parameter_origins(network.graph)))
        return Job(network, replace(options, sparse=is_sparse))


def import_jobs(source: Any, options: Options) -> list[Job]:
    variants = options.each()
    if len({x.size for x in variants}) > 1 and not any(map(is_capture, stages_of(source))):
        raise InputError("only a slimmable .nam model has sizes")
    networks: list[Network] = []
    for variant in (x for x in variants if x.target == options.target):
        network = import_network(source, variant)
        # Neighbouring sizes often pick the same model.
        twins = (x for x in networks if variant.size != options.size and _are_twins(x, network))
        networks.append(next(twins, network))
    return [Job.of(networks[n % len(networks)], variant) for n, variant in enumerate(variants)]


def parameter_origins(graph: Graph) -> dict[Parameter, str]:
    """Maps each parameter to its source node's name, in order of use."""
    origins: dict[Parameter, str] = {}
    for node in graph.all_nodes():
        if isinstance(node.primitive, Parameter):
            origins.setdefault(node.primitive, node.origin)
    return origins


def pooled_parameters(jobs: Sequence[Job]) -> tuple[list[Parameter], dict[Parameter, int]]:
    """The distinct parameters, and the number among them of each that a job has.

    Each import makes its own, so they are matched by their place in the source. Values never
    make a match, since other weights must give the same pool; they only veto a false one.
    """
    pool: list[Parameter] = []
    numbers: dict[Parameter, int] = {}
    places: dict[Hashable, int] = {}
    lists = _WeightLists() if len({options.size for _, options in jobs}) > 1 else None
    for network, options in jobs:
        namesakes: Counter[Hashable] = Counter()
        for parameter, origin in parameter_origins(network.graph).items():
            size = None if origin.startswith(network.unsized_origins) else options.size
            name = (size, origin, parameter.array.dtype, parameter.array.shape)
            namesakes[name] += 1
            if parameter in numbers:
                continue
            place = (lists and lists.place(parameter.array)) or (name, namesakes[name])
            number = places.setdefault(place, len(pool))
            if number == len(pool) or not _are_equal(pool[number], parameter):
                number = len(pool)
                pool.append(parameter)
            numbers[parameter] = number
    return pool, numbers


def large_constants(jobs: Sequence[Job]) -> list[Constant]:
    """Such as quantised weights. A cached recipe refers to these by their place in this list."""
    leaves = (node.primitive for network, _ in jobs for node in network.graph.all_nodes())
    return [x for x in leaves if isinstance(x, Constant) and x.array.size >= LARGE_CONSTANT]


class _WeightLists:
    """Sizes may be other models with the same names, so they match by the file's flat lists."""

    def __init__(self) -> None:
        self._digests: dict[int, str] = {}

    def place(self, array: Array) -> Hashable:
        """None unless the array is a view of a longer list."""
        whole = array.base
        if not isinstance(whole, np.ndarray) or whole.size <= array.size:
            return None
        if id(whole) not in self._digests:
            self._digests[id(whole)] = digest(whole.tobytes())
        start = array.ctypes.data - whole.ctypes.data
        return self._digests[id(whole)], start, array.dtype, array.shape, array.strides


def _are_equal(a: Parameter, b: Parameter) -> bool:
    return a.array is b.array or a.array.tobytes() == b.array.tobytes()


def _are_twins(a: Network, b: Network) -> bool:
    parameters = parameter_origins(a.graph), parameter_origins(b.graph)
    return format_graph(a.graph) == format_graph(b.graph) and all(map(_are_equal, *parameters))


def _is_pruned(parameter: Parameter) -> bool:
    array = parameter.array
    zeros = array.size - int(np.count_nonzero(array))
    return array.ndim > 1 and zeros >= max(array.size // 8, 32)
