"""The stages of scheduling, in order."""

from dataclasses import dataclass, replace

from wavekiln.ir import Graph
from wavekiln.schedule.algorithms import choose_algorithms
from wavekiln.schedule.buffers import Buffer
from wavekiln.schedule.costs import Machine
from wavekiln.schedule.layout import Layout, choose_innermost_axes, lay_out
from wavekiln.schedule.lowering import lower
from wavekiln.schedule.memory import MemoryPlan, plan_memory
from wavekiln.schedule.narrowing import has_half_matrices, narrow_weights
from wavekiln.schedule.packing import Packer
from wavekiln.schedule.parallel import share_work
from wavekiln.schedule.placement import place_producers
from wavekiln.schedule.settings import Settings
from wavekiln.schedule.sharing import arrange_for_sharing
from wavekiln.schedule.sparsity import Finding, skip_zero_blocks
from wavekiln.schedule.steps import Kernel, Program, Step, map_steps
from wavekiln.schedule.strips import cut_into_strips
from wavekiln.schedule.tiling import tile


@dataclass(frozen=True)
class Schedule:
    program: Program
    layouts: dict[Buffer, Layout]
    memory: MemoryPlan
    zero_blocks: list[Finding]


def schedule(
    graph: Graph, machine: Machine, states: int = 0, settings: Settings | None = None
) -> Schedule:
    settings = settings or Settings()
    is_tight = settings.is_small or machine.has_little_memory
    has_halves = settings.half_weights or has_half_matrices(graph)
    graph = choose_algorithms(graph, machine, replace(settings, half_weights=has_halves))
    program = place_producers(lower(graph, states, is_tight))
    program, findings = skip_zero_blocks(program, machine) if settings.sparse else (program, [])
    program = narrow_weights(program, settings.half_weights) if has_halves else program
    program = arrange_for_sharing(program) if settings.shares_weights else program
    choose_innermost_axes(program, machine)
    program, layouts = lay_out(cut_into_strips(program, machine))
    packer = Packer()

    def tiled(step: Step) -> Step:
        if not isinstance(step, Kernel):
            return step
        return packer.pack(tile(step, machine, settings.is_small))

    program = replace(program, steps=map_steps(program.steps, tiled))
    program = share_work(program, layouts, machine, settings.threads)
    memory = plan_memory(program, layouts, is_tight, machine.pointer_bits)
    return Schedule(program, layouts, memory, findings)
