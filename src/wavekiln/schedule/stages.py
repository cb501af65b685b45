"""The stages of scheduling, by name and in order."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from wavekiln.ir import Graph
from wavekiln.schedule.algorithms import choose_algorithms
from wavekiln.schedule.cost.matrix_plans import without_matrix_unit
from wavekiln.schedule.lower.lowering import lower
from wavekiln.schedule.lower.placement import place_producers
from wavekiln.schedule.machine import Machine
from wavekiln.schedule.matrix_unit import USUAL_BITS
from wavekiln.schedule.memory.layout import choose_innermost_axes, lay_out
from wavekiln.schedule.memory.plan import MemoryPlan, plan_memory
from wavekiln.schedule.program.steps import Form, Program
from wavekiln.schedule.program.verifier import verify_program
from wavekiln.schedule.settings import Settings
from wavekiln.schedule.tile.matrices import use_matrix_unit
from wavekiln.schedule.tile.matrix_sums import recast_sums
from wavekiln.schedule.tile.parallel import share_work
from wavekiln.schedule.tile.strips import cut_into_strips
from wavekiln.schedule.tile.tiling import tile_kernels
from wavekiln.schedule.weights.narrowing import has_half_matrices, narrow_weights
from wavekiln.schedule.weights.packing import pack_weights
from wavekiln.schedule.weights.sharing import arrange_for_sharing
from wavekiln.schedule.weights.sparsity import skip_zero_blocks


@dataclass(frozen=True)
class Schedule:
    program: Program
    memory: MemoryPlan


@dataclass(frozen=True)
class Stage:
    name: str
    takes: Form
    gives: Form
    run: Callable[[Program, Machine, Settings], Program]


def _sparse(program: Program, machine: Machine, settings: Settings) -> Program:
    return skip_zero_blocks(program, machine) if settings.sparse else program


def _stored(program: Program, machine: Machine, settings: Settings) -> Program:
    program = narrow_weights(program, settings.half_weights)
    return arrange_for_sharing(program) if settings.shares_weights else program


def _tiled(program: Program, machine: Machine, settings: Settings) -> Program:
    return pack_weights(tile_kernels(program, without_matrix_unit(machine), settings))


def _threaded(program: Program, machine: Machine, settings: Settings) -> Program:
    return share_work(program, machine, settings.threads)


STAGES = (
    Stage("place", Form.LOWERED, Form.LOWERED, lambda x, *_: place_producers(x)),
    Stage("sparse", Form.LOWERED, Form.LOWERED, _sparse),
    Stage("weights", Form.LOWERED, Form.STORED, _stored),
    Stage("sums", Form.STORED, Form.STORED, lambda x, machine, _: recast_sums(x, machine)),
    Stage(
        "axes", Form.STORED, Form.STORED, lambda x, machine, _: choose_innermost_axes(x, machine)
    ),
    Stage("strips", Form.STORED, Form.STORED, lambda x, machine, _: cut_into_strips(x, machine)),
    Stage("layout", Form.STORED, Form.LAID_OUT, lambda x, machine, _: lay_out(x, machine)),
    Stage("matrices", Form.LAID_OUT, Form.LAID_OUT, use_matrix_unit),
    Stage("tile", Form.LAID_OUT, Form.TILED, _tiled),
    Stage("threads", Form.TILED, Form.TILED, _threaded),
)


def schedule(
    graph: Graph, machine: Machine, states: int = 0, settings: Settings | None = None
) -> Schedule:
    settings = settings or Settings()
    graph, states = with_algorithms(graph, machine, states, settings)
    for _, program in programs(graph, machine, states, settings):
        last = program
    return Schedule(last, plan_memory(last, _is_tight(machine, settings), machine.pointer_bits))


def with_algorithms(
    graph: Graph, machine: Machine, states: int, settings: Settings
) -> tuple[Graph, int]:
    """The faster graph, and its number of states."""
    has_halves = settings.half_weights or has_half_matrices(graph)
    faster = choose_algorithms(graph, machine, replace(settings, half_weights=has_halves))
    return faster, states + len(faster.inputs) - len(graph.inputs)


def programs(
    graph: Graph,
    machine: Machine,
    states: int,
    settings: Settings,
    stages: Sequence[Stage] = STAGES,
) -> Iterator[tuple[str, Program]]:
    """The verified program after each stage, by the stage's name."""
    machine = _as_allowed(machine, settings)
    program = lower(graph, states, _is_tight(machine, settings))
    verify_program(program, "lower")
    yield "lower", program
    for stage in stages:
        if program.form is not stage.takes:
            raise AssertionError(
                f"the stage {stage.name} cannot take a {program.form.name} program"
            )
        result = replace(stage.run(program, machine, settings), form=stage.gives)
        if result.steps is not program.steps:
            verify_program(result, stage.name)
        program = result
        yield stage.name, program


def _as_allowed(machine: Machine, settings: Settings) -> Machine:
    """Small code takes only plain tiles, and exact maths none of a matrix unit's coarse formats."""
    if settings.is_small:
        return replace(without_matrix_unit(machine), groups=())
    if not machine.matrix_unit or settings.is_math_fast:
        return machine
    return replace(machine, matrix_unit=machine.matrix_unit.keeping(USUAL_BITS))


def _is_tight(machine: Machine, settings: Settings) -> bool:
    return settings.is_small or machine.has_little_memory
