"""The compiler's stages, from an imported network to C and a recipe for its weights."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from wavekiln.bundle.header import common_sources
from wavekiln.codegen.processors import build_condition
from wavekiln.codegen.sources import format_loops, write_sources
from wavekiln.codegen.variants import VariantSources, VariantTable
from wavekiln.compiler.combining import combined_manifest
from wavekiln.compiler.jobs import Job, large_constants
from wavekiln.compiler.limits import check_memory
from wavekiln.compiler.options import Options
from wavekiln.compiler.recipe import Architecture, WeightPool
from wavekiln.compiler.summary import summarise
from wavekiln.errors import InputError
from wavekiln.ir import Network, Parameter
from wavekiln.ir.interface import Entry
from wavekiln.ir.printer import format_graph
from wavekiln.ir.verifier import verify
from wavekiln.passes.bands import narrow_bands
from wavekiln.passes.call_counts import at_call
from wavekiln.passes.simplify import simplify
from wavekiln.passes.state import carry_state
from wavekiln.passes.streaming import convert_to_stream, with_length_checks
from wavekiln.passes.usual_lengths import with_usual_lengths
from wavekiln.primitives import Archive
from wavekiln.schedule.program.printer import format_program
from wavekiln.schedule.stages import Schedule, programs, schedule, with_algorithms


def graph_stages(network: Network, options: Options) -> Iterator[tuple[str, Entry]]:
    """The graph after each pass, by the pass's name."""
    yield "import", carry_state(network, {})
    state = {} if options.framing else options.request.state
    is_repeated = bool(state) or network.keeps_state
    is_streamed = bool(options.request.stream) or network.time_axis is not None
    if is_streamed:
        network = replace(network, graph=with_length_checks(network.graph))
    network = replace(
        network, graph=simplify(network.graph if is_repeated else at_call(network.graph, 0))
    )
    entry = carry_state(network, state)
    yield "simplify", entry
    if is_streamed:
        yield "stream", convert_to_stream(network, options.block, options.max_frames)
        return
    if options.max_frames and not any(isinstance(x.primitive, Archive) for x in entry.graph.nodes):
        raise InputError("max_frames needs stream, or state with a cache that grows")
    if (narrowed := narrow_bands(entry.graph)) is not entry.graph:
        yield "bands", (entry := replace(entry, graph=narrowed))
    if (lengthened := with_usual_lengths(entry)) is not entry:
        yield "lengths", lengthened


def printed_stages(network: Network, options: Options) -> Iterator[tuple[str, Callable[[], str]]]:
    """Every stage by its name, with a function that prints its result."""
    machine, settings = options.target.machine, options.settings
    for name, entry in graph_stages(network, options):
        yield name, partial(format_graph, entry.graph)
    graph, states = with_algorithms(entry.graph, machine, entry.states, settings)
    yield "algorithms", partial(format_graph, graph)
    for name, program in programs(graph, machine, states, settings):
        yield name, partial(format_program, program)
    yield "loops", partial(format_loops, program, options.target)


def schedule_network(network: Network, options: Options) -> tuple[Entry, Schedule]:
    for name, entry in graph_stages(network, options):
        verify(entry.graph, name, entry.given_symbols)
    return entry, schedule(entry.graph, options.target.machine, entry.states, options.settings)


def generate(jobs: Sequence[Job], numbers: Mapping[Parameter, int]) -> Architecture:
    """One variant per job, over one pool of weights."""
    pool = WeightPool(numbers, large_constants(jobs))
    has_targets = len({options.target for _, options in jobs}) > 1
    variants, manifests = [], []
    for number, (network, options) in enumerate(jobs):
        target = options.target
        entry, scheduled = schedule_network(network, options)
        check_memory(entry.graph, scheduled)
        weights = {x: pool.offset(x.weight) for x in scheduled.memory.weights if x.weight}
        scheduled = replace(scheduled, memory=replace(scheduled.memory, weights=weights))
        tag = f"v{number}_" if len(jobs) > 1 else ""
        condition = build_condition(target) if has_targets else "1"
        sources = write_sources(entry, scheduled, target, options.is_profiled, tag, condition)
        variants.append(VariantSources(sources, target, options.size))
        summary = summarise(entry, scheduled, sources, target)
        manifests.append(replace(summary, threads=options.threads))
    table = VariantTable(variants, pool.size, any(x.has_state for x in manifests))
    manifest = combined_manifest(manifests, table)
    files = table.files() | common_sources(manifest)
    return Architecture(manifest, files, pool.recipe(table.architecture))
