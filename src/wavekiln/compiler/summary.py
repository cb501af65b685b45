"""Fills in a bundle's manifest."""

from typing import cast

from wavekiln.bundle import KernelReport, Manifest, Report, SparseLayer, TensorInfo
from wavekiln.codegen.sources import Sources
from wavekiln.codegen.targets import Target
from wavekiln.codegen.variants import VariantTable
from wavekiln.ir import Graph, Node, Value
from wavekiln.ir.graph import regions_of
from wavekiln.ir.interface import Entry, Port
from wavekiln.primitives import Archive, Contract, History, PackedCall, Scan
from wavekiln.schedule.program.steps import Kernel, all_steps
from wavekiln.schedule.stages import Schedule
from wavekiln.symbolic import Dim, Expression, dim_max, product, substitute


def summarise(entry: Entry, schedule: Schedule, sources: Sources, target: Target) -> Manifest:
    clock, memory, sound = entry.clock, schedule.memory, entry.sound_ports
    count = substitute(
        _multiply_adds(entry.graph), {clock.hops: int(clock.hops.high)} if clock else {}
    )
    kernels = (step for step in all_steps(schedule.program.steps) if isinstance(step, Kernel))
    report = Report(
        multiply_adds=count if isinstance(count, int) else None,
        weight_bytes=memory.weight_bytes,
        state_bytes=memory.state_bytes,
        arena_bytes=memory.arena_bytes,
        instance_bytes=VariantTable.alone(sources, target).instance_bytes,
        live_bytes=memory.live_bytes,
        needs_allocation=bool(memory.slots),
        kernels=tuple(
            KernelReport(name, kernel.origins, _describe_tile(kernel))
            for name, kernel in zip(sources.kernel_names, kernels, strict=True)
        ),
        sparse_layers=tuple(
            SparseLayer(x.origins, x.block, x.density, x.is_used)
            for x in schedule.program.zero_blocks
        ),
    )
    return Manifest(
        target.name,
        tuple(map(_tensor_info, entry.inputs)),
        tuple(map(_tensor_info, entry.outputs)),
        report,
        has_state=bool(clock or entry.states),
        hop=clock.hop if clock else None,
        block=clock.block if clock else None,
        lead=clock.lead if clock else 0,
        receptive_field=_receptive_field(entry),
        sample_rate=entry.sample_rate,
        channels=tuple(cast(int, port.channels) for port in sound) if sound else None,
        python_operators=_python_operators(entry.graph),
    )


def _receptive_field(entry: Entry) -> int | None:
    """The longest way through the histories of a sound model that has no other state."""
    if not entry.clock or not entry.sound_ports or entry.states:
        return None
    hops: dict[Value, int] = {}
    for node in entry.graph.nodes:
        reach = max((hops.get(x, 0) for x in node.inputs), default=0)
        if isinstance(node.primitive, Archive):
            return None
        if isinstance(node.primitive, History):
            reach += -(-node.primitive.keep // node.primitive.rate)
        hops |= dict.fromkeys(node.outputs, reach)
    # A sample can reach the whole of its hop, and `process` is late by the wait for one to fill.
    hop = entry.clock.hop
    return hops.get(entry.graph.outputs[0], 0) * hop + 2 * (hop - 1)


def _python_operators(graph: Graph) -> tuple[str, ...]:
    primitives = (node.primitive for node in graph.all_nodes())
    used = (x.implementation for x in primitives if isinstance(x, PackedCall))
    return tuple(dict.fromkeys(x.name for x in used if x.source is None))


def node_multiply_adds(node: Node) -> Dim:
    primitive = node.primitive
    if isinstance(primitive, Contract) and not node.is_static:
        return product(primitive.extents(node.inputs[0].shape, node.inputs[1].shape).values())
    most: Dim = 0
    for region in regions_of(primitive).values():
        most = dim_max(most, _multiply_adds(region))
    return most * (primitive.count if isinstance(primitive, Scan) else 1)


def _multiply_adds(graph: Graph) -> Dim:
    total: Dim = 0
    for node in graph.nodes:
        total += node_multiply_adds(node)
    return total


def _tensor_info(port: Port) -> TensorInfo:
    shape = [_describe_dim(dim) if isinstance(dim, Expression) else dim for dim in port.shape]
    if not (timing := port.timing):
        return TensorInfo(port.name, port.dtype.name, tuple(shape))
    shape[timing.axis] = "time"
    return TensorInfo(
        port.name, port.dtype.name, tuple(shape), timing.axis, timing.rate, timing.delay
    )


def _describe_dim(dim: Expression) -> str:
    symbol = dim.symbol
    is_bounded = symbol and symbol.high < float("inf")
    return (
        f"{symbol} ({symbol.low:.0f} to {symbol.high:.0f})" if symbol and is_bounded else str(dim)
    )


def _describe_tile(kernel: Kernel) -> str:
    tiling, dims = kernel.tiling, f"over [{', '.join(map(str, kernel.dims))}]"
    if matrix := tiling.matrix:
        return f"{matrix.job.name.lower().replace('_', ' ')} {matrix.format.name} tiles {dims}"
    unit = f"vectors of {tiling.lanes}" if tiling.lanes > 1 else "numbers"
    return f"{tiling.rows} x {tiling.vectors} {unit} {dims}"
