"""The C functions of kernels and of recurrences, and the passes that their loops go through."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from wavekiln.codegen import syntax
from wavekiln.codegen.kernels import kernel_loops
from wavekiln.codegen.loops import spelling
from wavekiln.codegen.loops.form import FAULT, Block
from wavekiln.codegen.loops.holding import hold_shared_factors
from wavekiln.codegen.loops.instructions import choose_instructions
from wavekiln.codegen.loops.printer import c_lines
from wavekiln.codegen.loops.runs import load_in_runs
from wavekiln.codegen.loops.sharing import share_subexpressions
from wavekiln.codegen.loops.verifier import verify_loops
from wavekiln.codegen.matrices import matrix_loops
from wavekiln.codegen.routines import Routine
from wavekiln.schedule.program.buffers import Buffer
from wavekiln.symbolic import Symbol

PASSES: Mapping[str, Callable[[Block], Block]] = {
    "instructions": choose_instructions,
    "sharing": share_subexpressions,
    "holding": hold_shared_factors,
}


@dataclass(frozen=True)
class Function:
    pointers: Mapping[Buffer, str]
    written: frozenset[Buffer | None]
    sizes: Mapping[Symbol, str]  # Each size has a C type.
    loops: Block
    can_fault: bool = False  # If so, it returns nonzero for a bad index.
    run_registers: int = 0  # So many registers take loads in runs.

    def signature(self, name: str) -> str:
        pointers = [
            f"{'const ' * (x not in self.written)}{spelling.stored_type(x.dtype)} *{own}"
            for x, own in self.pointers.items()
        ]
        sizes = [f"{kind} {symbol}" for symbol, kind in self.sizes.items()]
        return f"{'int' if self.can_fault else 'void'} {name}({', '.join(pointers + sizes)})"

    @cached_property
    def body(self) -> Sequence[str]:
        loops = self.loops
        for run in PASSES.values():
            loops = run(loops)
        if self.run_registers:
            loops = load_in_runs(loops, self.run_registers)
        verify_loops(loops, "loops")
        lines = c_lines(loops, self.pointers)
        names = syntax.identifiers("\n".join(lines))
        arguments = [*self.pointers.values(), *map(str, self.sizes)]
        unused = [f"(void){x};" for x in arguments if x not in names]
        if self.can_fault:
            return [f"int {FAULT.stem} = 0;", *unused, *lines, f"return {FAULT.stem};"]
        return unused + lines

    def definition(self, qualifiers: str, name: str) -> str:
        return syntax.function(f"{qualifiers} {self.signature(name)}", self.body)


def kernel_function(routine: Routine) -> Function:
    written = routine.kernel.store.buffer
    names = {x: "out" if x is written else f"in{n}" for n, x in enumerate(routine.pointers)}
    sizes = {x: "int64_t" if x in routine.positions else "ptrdiff_t" for x in routine.sizes}
    loops = (matrix_loops if routine.kernel.tiling.matrix else kernel_loops)(routine.kernel)
    registers = routine.kernel.tiling.run_registers
    return Function(names, frozenset([written]), sizes, loops, routine.can_fault, registers)
