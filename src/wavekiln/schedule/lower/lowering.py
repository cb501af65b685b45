"""Turns a graph into steps. Views compose and elementwise work fuses on the way."""

from collections.abc import Sequence
from dataclasses import replace

from wavekiln import primitives
from wavekiln.ir import Graph, Node, Value
from wavekiln.primitives.known import uniform_constant
from wavekiln.schedule.lower import rules
from wavekiln.schedule.lower.builder import Lazy, StepBuilder
from wavekiln.schedule.lower.fusion import stored_values
from wavekiln.schedule.program.buffers import Buffer, Role
from wavekiln.schedule.program.formulas import (
    Access,
    Formula,
    Literal,
    accesses,
    map_accesses,
    reductions,
)
from wavekiln.schedule.program.steps import (
    Bind,
    Choice,
    Loop,
    Parallel,
    Program,
    Task,
    with_buffers,
)
from wavekiln.symbolic import Symbol, dim_max
from wavekiln.tensor import Pattern

# A formula is a tree, so each reader of a shared value multiplies its size.
LARGEST_SHARED = 32
# A formula keeps every temporary that it reads alive. This many may be, if memory is tight.
MOST_TEMPORARIES = 3


def lower(graph: Graph, states: int = 0, is_tight: bool = False) -> Program:
    """The last `states` outputs of the graph become its last inputs for the next run."""
    builder = StepBuilder()
    given, returned = len(graph.inputs) - states, len(graph.outputs) - states
    inputs = [Buffer(x.dtype, x.shape, Role.INPUT, is_dense=True) for x in graph.inputs[:given]]
    kept = [Buffer(x.dtype, x.shape, Role.STATE, is_mutable=True) for x in graph.inputs[given:]]
    arguments = [Lazy.of(Access.whole(x)) for x in inputs + kept]
    results = _Lowering(builder, is_tight).run(graph, arguments)
    builder.origin = ""
    outputs = [Buffer(x.dtype, x.shape, Role.OUTPUT, is_dense=True) for x in results[:returned]]
    for result, output in zip(results, outputs, strict=False):
        builder.copied(result, output)
    _update(builder, [Access.whole(state) for state in kept], results[returned:])
    program = Program(tuple(builder.steps), tuple(inputs), tuple(outputs))
    return with_buffers(program, {x: x.tied(axes) for x, axes in builder.ties.items()})


def lower_elementwise(graph: Graph, loads: Sequence[Access]) -> Formula:
    """A graph of single elements as one formula over `loads`, for a kernel without temporaries."""
    elements = {x.viewed(Pattern([], [])): x for x in loads}
    (result,) = _Lowering(_FusingBuilder(), False).run(graph, list(map(Lazy.of, elements)))
    return map_accesses(result.formula, elements.__getitem__)


class _FusingBuilder(StepBuilder):
    def computed(self, tensor: Lazy) -> Lazy:
        return tensor


def _update(builder: StepBuilder, carries: Sequence[Access], values: Sequence[Lazy]) -> None:
    """All new values are computed first, since each may read any old one."""
    fresh = [Lazy.of(builder.copied(value)) for value in values]
    for value, carry in zip(fresh, carries, strict=True):
        builder.store(value, carry)


def _is_large(formula: Formula) -> bool:
    """Its readers would end up in several kernels, or in one that lacks dots for several sums."""
    sums = reductions(formula)
    has_dots = any(part.product and part.product.is_of_bytes for part in sums)
    return formula.size > LARGEST_SHARED or 2 * len(sums) > rules.MOST_REDUCTIONS or has_dots


def _keeps_many_temporaries_alive(tensor: Lazy) -> bool:
    buffers = {access.buffer for access in accesses(tensor.formula)}
    return sum(x is not None and x.role is Role.TEMPORARY for x in buffers) > MOST_TEMPORARIES


class _Lowering:
    def __init__(self, builder: StepBuilder, is_tight: bool) -> None:
        self.builder, self.is_tight = builder, is_tight
        self.statics: dict[Value, Lazy] = {}

    def run(self, graph: Graph, arguments: Sequence[Lazy]) -> list[Lazy]:
        tensors = dict(zip(graph.inputs, arguments, strict=True))
        stored = stored_values(graph)
        for node in graph.nodes:
            if node.is_static:
                continue
            operands = [tensors.get(value) or self.static(value) for value in node.inputs]
            self.builder.origin = node.origin
            is_private = [len(graph.users[value]) == 1 for value in node.inputs]
            results = self.lower_node(node, operands, is_private)
            for value, result in zip(node.outputs, results, strict=True):
                is_stored = (
                    value in stored
                    or (len(graph.users[value]) > 1 and _is_large(result.formula))
                    or (self.is_tight and _keeps_many_temporaries_alive(result))
                )
                tensors[value] = self.builder.computed(result) if is_stored else result
        return [tensors.get(value) or self.static(value) for value in graph.outputs]

    def static(self, value: Value) -> Lazy:
        """A value that the compiler computes: a literal, or a view of the weights file."""
        if value not in self.statics:
            self.statics[value] = self.new_static(value)
        return self.statics[value]

    def new_static(self, value: Value) -> Lazy:
        if isinstance(value.primitive, primitives.Iota):
            return rules.lower_primitive(value.primitive, self.builder, [])
        if (number := uniform_constant(value)) is not None:
            return Lazy(Literal.of(number, value.dtype), value.shape)
        if isinstance(value.primitive, primitives.View) and (
            view := rules.view_of(
                value.primitive, self.static(value.node.inputs[0]), self.builder.ties
            )
        ):
            return view
        buffer = Buffer(value.dtype, value.shape, Role.WEIGHT, is_dense=True, weight=value)
        return Lazy.of(Access.whole(buffer))

    def lower_node(self, node: Node, operands: list[Lazy], is_private: list[bool]) -> list[Lazy]:
        match primitive := node.primitive:
            case primitives.Scan():
                return self.scan(primitive, operands)
            case primitives.Branch(is_repair=True):
                return self.repair(primitive, operands)
            case primitives.Branch():
                return self.branch(primitive, node.outputs, operands)
            case primitives.Fork():
                return self.fork(primitive, operands)
            case primitives.PackedCall():
                return rules.packed_call(primitive, self.builder, operands)
            case primitives.Measure(symbol):
                self.builder.steps.append(Bind(symbol, self.builder.in_memory(operands[0])))
                return []
            case primitives.Require(margin, problem):
                self.builder.check(margin, problem)
                return []
            case primitives.Elementwise() | primitives.Cast():
                result = rules.elementwise(node, self.builder, operands, is_private)
            case _:
                result = rules.lower_primitive(primitive, self.builder, operands)
        if result.is_leaf or not node.origin or node.origin in result.origins:
            return [result]
        return [replace(result, origins=(*result.origins, node.origin))]

    def scan(self, scan: primitives.Scan, operands: list[Lazy]) -> list[Lazy]:
        builder, index = self.builder, Symbol.fresh("step")
        initial, sequences, invariants = scan.split(tuple(map(builder.computed, operands)))
        carries = [builder.copied(x, Buffer(x.dtype, x.shape, is_mutable=True)) for x in initial]
        emitted = scan.body.outputs[scan.carries :]
        length = dim_max(scan.count, 0)
        stacks = [Access.whole(Buffer(x.dtype, (length, *x.shape))) for x in emitted]
        with builder.block() as body:
            frames = [x.viewed(lambda pattern: pattern.select(0, index.dim)) for x in sequences]
            results = self.run(scan.body, [*map(Lazy.of, carries), *frames, *invariants])
            for result, stack in zip(results[scan.carries :], stacks, strict=True):
                builder.store(result, stack.viewed(stack.pattern.select(0, index.dim)))
            _update(builder, carries, results[: scan.carries])
        condition = carries[0] if scan.trips else None
        builder.steps.append(Loop(index, scan.first, scan.count, tuple(body), condition))
        if scan.trips:
            builder.steps.append(Bind(scan.trips, index.dim))
            stacks = [x.viewed(x.pattern.stepped(0, 0, scan.trips.dim)) for x in stacks]
        return [Lazy.of(x) for x in carries + stacks]

    def branch(
        self, branch: primitives.Branch, outputs: Sequence[Value], operands: list[Lazy]
    ) -> list[Lazy]:
        builder = self.builder
        condition = builder.in_memory(operands[0])
        arguments = [builder.computed(operand) for operand in operands[1:]]
        joined = [Access.whole(Buffer(value.dtype, value.shape)) for value in outputs]
        sides = []
        for region in (branch.then, branch.otherwise):
            with builder.block() as steps:
                for result, whole in zip(self.run(region, arguments), joined, strict=True):
                    for dim, own in zip(whole.pattern.dims, result.shape, strict=True):
                        if not isinstance(dim, int) and dim.symbol in branch.open_dims:
                            steps.append(Bind(dim.symbol, own))
                    builder.store(result, whole.viewed(whole.pattern.broadcast(result.shape)))
            sides.append(tuple(steps))
        builder.steps.append(Choice(condition, sides[0], sides[1]))
        return [Lazy.of(whole) for whole in joined]

    def repair(self, branch: primitives.Branch, operands: list[Lazy]) -> list[Lazy]:
        """It works in place, so that it costs nothing unless it runs."""
        builder, (kept,), (is_sound, *arguments) = self.builder, branch.then.outputs, operands
        place = branch.then.inputs.index(kept)
        home = builder.copied(arguments[place], Buffer(kept.dtype, kept.shape, is_mutable=True))
        arguments[place], condition = Lazy.of(home), builder.in_memory(is_sound)
        with builder.block() as steps:
            results = self.run(branch.otherwise, list(map(builder.computed, arguments)))
            _update(builder, [home], results)
        builder.steps.append(Choice(condition, (), tuple(steps), is_repair=True))
        return [Lazy.of(home)]

    def fork(self, fork: primitives.Fork, operands: list[Lazy]) -> list[Lazy]:
        builder, tasks, results = self.builder, [], list[Lazy]()
        arguments = [builder.computed(operand) for operand in operands]
        for graph in fork.tasks():
            with builder.block() as steps:
                results += map(builder.computed, self.run(graph, arguments))
            tasks.append(Task(tuple(steps)))
        builder.steps.append(Parallel(tuple(tasks)))
        return results
