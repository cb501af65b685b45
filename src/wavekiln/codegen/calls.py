"""Writes the function that takes a program's steps: kernel calls, loops, branches and checks."""

from collections.abc import Iterator, Mapping, Sequence

from wavekiln.codegen import syntax
from wavekiln.codegen.custom import CustomCalls
from wavekiln.codegen.loops import spelling
from wavekiln.codegen.recurrences import Recurrence
from wavekiln.codegen.routines import Call, Routine
from wavekiln.codegen.sorting import sort_name
from wavekiln.schedule.program.buffers import Buffer, Role
from wavekiln.schedule.program.formulas import Access
from wavekiln.schedule.program.steps import (
    Bind,
    Check,
    Choice,
    Invoke,
    Kernel,
    Loop,
    MaskHistory,
    Parallel,
    SortRows,
    Step,
    all_steps,
    own_accesses,
)
from wavekiln.schedule.stages import Schedule
from wavekiln.symbolic import Dim, Expression, Symbol, bounds, product
from wavekiln.tensor import Pattern

STEPS_PER_FUNCTION = 80  # C compilers are slow on long functions
LARGEST_SIZE = 2**40  # A measured size saturates here, so that arithmetic on it cannot overflow.

_LOCALS = {
    "weights": "const unsigned char *const weights = run->weights;",
    "memory": "unsigned char *const memory = run->memory;",
    "arena": "unsigned char *const arena = run->arena;",
    "size": "int64_t *const size = run->sizes;",
}


class CallWriter:
    def __init__(
        self,
        schedule: Schedule,
        calls: Sequence[Call],
        names: Mapping[Routine, str],
        recurrences: Mapping[Loop, tuple[str, Recurrence]],
        given: Sequence[Symbol],
        is_profiled: bool,
    ) -> None:
        """`calls` has each kernel outside the `recurrences`. The runtime binds `given`."""
        self.program, self.plan = schedule.program, schedule.memory
        self.calls, self.names, self.is_profiled = enumerate(calls), names, is_profiled
        self._recurrences = {id(loop): found for loop, found in recurrences.items()}
        self.size_slots = {symbol: place for place, symbol in enumerate(given)}
        self._counters: dict[Symbol, str] = {}
        self._ring_numbers = {buffer: place for place, buffer in enumerate(self.plan.rings)}
        self._reserved: set[Buffer] = set()
        # These are the counters of the loops that enclose the current line.
        self._open_loops: list[str] = []
        self._forks: list[str] = []  # Each fork has a C function.
        self._is_in_task, self._last_kernel = False, 0
        self.code = syntax.Code()
        self.custom = CustomCalls(self.program.steps)

    def functions(self, ranks: Sequence[Dim], output_ends: Sequence[Dim]) -> Iterator[str]:
        """`output_ends` are the stream positions at which the outputs end."""
        steps, parts = self.program.steps, list[str]()
        if any(isinstance(step, Parallel) for step in all_steps(steps)):
            yield '#include "model_threads.h"'
        for start in range(0, len(steps), STEPS_PER_FUNCTION):
            known = len(self._forks)
            self._write_steps(steps[start : start + STEPS_PER_FUNCTION])
            yield from self._forks[known:]
            parts.append(f"run_part{len(parts)}")
            yield self._function(f"static WK_KERNEL wk_status {parts[-1]}(wk_run *run)")
        for part in parts:
            self.code.add(f"WK_TRY({part}(run));")
        for place, buffer in enumerate(self.program.outputs):
            self._reserve(buffer)
            self.code.add(f"run->outputs[{place}].data = {self._pointer(Access.whole(buffer))};")
            rank = self._dim(ranks[place])
            self.code.add(f"run->outputs[{place}].shape.rank = (int32_t)({rank});")
            for axis, dim in enumerate(buffer.shape):
                self.code.add(f"run->outputs[{place}].shape.dims[{axis}] = {self._dim(dim)};")
        for place, end in enumerate(output_ends):
            self.code.add(f"run->outputs[{place}].end = {self._dim(end)};")
        yield self._function("static wk_status run_all(wk_run *run)")

    def _function(self, head: str) -> str:
        body, self.code = self.code, syntax.Code()
        used = syntax.identifiers(str(body))
        locals_ = [line for name, line in _LOCALS.items() if name in used]
        return syntax.function(head, [*(locals_ or ["(void)run;"]), *body.lines, "return WK_OK;"])

    def _write_steps(self, steps: Sequence[Step]) -> None:
        for step in steps:
            self._reserve_for(step)
            self._write_step(step)

    def _reserve_for(self, step: Step) -> None:
        for access, _ in own_accesses(step):
            if access.buffer:
                self._reserve(access.buffer)

    def _write_step(self, step: Step) -> None:
        match step:
            case Kernel():
                self._write_call(step)
            case SortRows(keys, indices, is_descending):
                *rows, length = keys.pattern.dims
                arguments = [
                    self._pointer(indices),
                    self._pointer(keys),
                    self._dim(product(rows)),
                    self._dim(length),
                    self._dim(indices.pattern.dims[-1]),
                    str(int(is_descending)),
                ]
                self.code.add(f"{sort_name(keys.dtype)}({', '.join(arguments)});")
            case Invoke():
                self.custom.write(step, self.code, self._pointer, self._dim)
            case Bind(symbol, Access() as source):
                self._write_measurement(symbol, source)
            case Bind(symbol, int() | Expression() as source) if self._is_in_task:
                name = self._new_counter(symbol, "size")
                self.code.add(f"const int64_t {name} = {self._dim(source)};")
            case Bind(symbol, int() | Expression() as source):
                self.code.add(f"{self._symbol(symbol)} = {self._dim(source)};")
            case Check(margin, problem):
                self._fail_if(f"{self._dim(margin)} < 0", "WK_INVALID_SHAPE", problem)
            case MaskHistory(Access(Buffer() as buffer)):
                self._write_mask(buffer)
            case Loop() if id(step) in self._recurrences:
                self._write_recurrence(*self._recurrences[id(step)])
            case Loop():
                self._write_loop(step)
            case Choice(condition, then, otherwise):
                self._write_block(f"if (*{self._pointer(condition)})", then)
                self._write_block("else", otherwise)
            case Parallel():
                self._write_fork(step)

    def _write_call(self, kernel: Kernel) -> None:
        number, call = next(self.calls)
        arguments = [*map(self._pointer, call.pointers), *map(self._dim, call.sizes)]
        text = f"{self.names[call.routine]}({', '.join(arguments)})"
        origin = ", ".join(kernel.origins)
        # Outer loops can be very long although an inner one is empty.
        guard = " && ".join(f"{self._dim(x)} > 0" for x in kernel.dims[1:] if bounds(x)[0] < 1)
        if guard:
            text = f"{guard} && {text}" if call.routine.can_fault else f"if ({guard}) {text}"
        if call.routine.can_fault:
            problem = f"{origin}: an index is out of range".removeprefix(": ")
            self._fail_if(text, "WK_OUT_OF_RANGE", problem)
        else:
            self.code.add(f"{text}; {syntax.comment(origin)}" if origin else f"{text};")
        self._last_kernel = number
        self._mark()

    def _write_mask(self, buffer: Buffer) -> None:
        """Only frames near the signal's ends need the call, which costs a small model much."""
        assert buffer.history and buffer.history.padding
        padding, rate = buffer.history.padding, buffer.history.rate
        last_needed = padding.start + padding.before * (padding.mode == "reflect")
        position, end = "run->sizes[WK_POSITION]", self._dim(padding.end)
        is_early = f"{position} * {rate} <= {last_needed}"
        is_late = f"({position} + run->sizes[WK_HOPS]) * {rate} > {end}"
        call = f"model_wk_mask_history(run, {self._ring_numbers[buffer]}, {end})"
        self.code.add(f"if ({is_early} || {is_late}) {call};")

    def _write_recurrence(self, name: str, recurrence: Recurrence) -> None:
        starts = [Access(buffer, Pattern((), ())) for buffer in recurrence.function.pointers]
        for buffer in recurrence.function.pointers:
            self._reserve(buffer)
        arguments = [*map(self._pointer, starts), *map(self._dim, recurrence.sizes)]
        self.code.add(
            f"{name}({', '.join(arguments)}); {syntax.comment(', '.join(recurrence.origins))}"
        )

    def _mark(self) -> None:
        """A fork's time goes to its last kernel."""
        if self.is_profiled and not self._is_in_task:
            self.code.add(f"wk_mark(run, {self._last_kernel});")

    def _write_fork(self, fork: Parallel) -> None:
        for step in all_steps(fork.tasks):
            self._reserve_for(step)  # The host's allocator stays on the host's thread.
        counters, outer, was_in_task = self._open_loops, self.code, self._is_in_task
        self.code, self._is_in_task = syntax.Code(), True
        for place, counter in enumerate(counters):
            self.code.add(f"const int64_t {counter} = steps[{place}];")
        self.code.add(", ".join(f"(void){name}" for name in ("steps", *counters)) + ";")
        for number, task in enumerate(fork.tasks):
            self._write_block(f"if (task == {number})", task.body)
        name, parameters = (
            f"fork{len(self._forks)}",
            "wk_run *run, const int64_t *steps, int32_t task",
        )
        self._forks.append(self._function(f"static WK_KERNEL wk_status {name}({parameters})"))
        self.code, self._is_in_task = outer, was_in_task
        steps = f"((const int64_t[]){{{', '.join(counters)}}})" if counters else "NULL"
        self.code.add(f"WK_TRY(model_wk_fork(run, {name}, {steps}, {len(fork.tasks)}));")
        self._mark()

    def _write_measurement(self, symbol: Symbol, source: Access) -> None:
        name = self._symbol(symbol)
        at_most = f"i64_min(*{self._pointer(source)}, {LARGEST_SIZE})"
        self.code.add(f"{name} = i64_max({at_most}, -{LARGEST_SIZE});")
        limits = [
            f"{name} {side} {int(end)}"
            for side, end in (("<", symbol.low), (">", symbol.high))
            if abs(end) < LARGEST_SIZE
        ]
        if limits:
            problem = "a size computed from the inputs is out of range"
            self._fail_if(" || ".join(limits), "WK_OUT_OF_RANGE", problem)

    def _write_loop(self, loop: Loop) -> None:
        declaration, also = "", ""
        if loop.condition:
            also = f" && *{self._pointer(loop.condition)}"
        else:
            declaration = "int64_t "
            self._new_counter(loop.index, "step")
        index, first, count = self._symbol(loop.index), self._dim(loop.first), self._dim(loop.count)
        head = f"for ({declaration}{index} = {first}; {index} < {count}{also}; {index}++)"
        outer = self._open_loops
        self._open_loops = outer if loop.condition else [*outer, index]
        self._write_block(head, loop.body)
        self._open_loops = outer

    def _new_counter(self, symbol: Symbol, stem: str) -> str:
        """A local variable, of which each task has its own."""
        return self._counters.setdefault(symbol, f"{stem}{len(self._counters)}")

    def _write_block(self, head: str, steps: Sequence[Step]) -> None:
        reserved = set(self._reserved)
        with self.code.block(head):
            self._write_steps(steps)
        self._reserved = reserved  # The block may not have run.

    def _fail_if(self, condition: str, status: str, problem: str) -> None:
        self.code.add(
            f"if ({condition}) return wk_stop(run, {status}, {syntax.string(problem[:400])});"
        )

    def _reserve(self, buffer: Buffer) -> None:
        if buffer in self.plan.slots and buffer not in self._reserved:
            self._reserved.add(buffer)
            extents = map(self._dim, buffer.extents)
            size = " * ".join([f"{buffer.dtype.itemsize}.0", *extents])
            action = "extend" if buffer.role is Role.STATE else "reserve"
            self.code.add(f"WK_TRY(model_wk_{action}(run, {self.plan.slots[buffer]}, {size}));")

    def _pointer(self, access: Access) -> str:
        buffer, plan = access.buffer, self.plan
        assert buffer
        const = "const " * (buffer.role in (Role.INPUT, Role.WEIGHT))
        if buffer.role is Role.INPUT:
            base = f"run->inputs[{self.program.inputs.index(buffer)}]"
        elif buffer.role is Role.WEIGHT:
            base = f"(weights + {plan.weights[buffer]})"
        elif buffer.role is Role.HISTORY:
            cursor = f"run->cursors[{self._ring_numbers[buffer]}]"
            base = f"(memory + {plan.rings[buffer].offset} + {cursor})"
        elif buffer in plan.slots:
            base = f"run->slots[{plan.slots[buffer]}].data"
        elif buffer.role is Role.STATE:
            base = f"(memory + {plan.offsets[buffer]})"
        else:
            base = f"(arena + {plan.offsets[buffer]})"
        start = f"({const}{spelling.stored_type(buffer.dtype)} *){base}"
        offset = access.pattern.offset
        return start if offset == 0 else f"({start} + {self._dim(offset)})"

    def _dim(self, dim: Dim) -> str:
        return syntax.dim(dim, self._symbol)

    def _symbol(self, symbol: Symbol) -> str:
        if symbol in self._counters:
            return self._counters[symbol]
        return f"size[{self.size_slots.setdefault(symbol, len(self.size_slots))}]"
