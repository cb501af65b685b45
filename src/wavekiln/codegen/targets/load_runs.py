"""Arm's `vldm` fills consecutive registers, which C can ask for only by naming them."""

from wavekiln.codegen.loops.runs import run_function
from wavekiln.schedule.tile.load_runs import LONGEST_RUN, SHORTEST_RUN


def run_definitions(registers: int) -> dict[str, str]:
    return {
        run_function(first, count): _definition(first, count)
        for first in range(registers)
        for count in range(SHORTEST_RUN, min(LONGEST_RUN, registers - first) + 1)
    }


def _definition(first: int, count: int) -> str:
    names = [f"s{first + n}" for n in range(count)]

    def each(form: str) -> str:
        return ", ".join(form.format(name=name, n=n) for n, name in enumerate(names))

    registers, outputs = each('{name} __asm__("{name}")'), each('"=t"({name})')
    # An M7 moves pairs, and holds a `vldm` back after a multiply-add. An odd float uses that wait.
    in_list = count - (count % 2 if first == 0 else 0)
    odd = f"vldr {names[-1]}, [%[p], #{4 * in_list}]\\n\\t" if in_list < count else ""
    return f"""\
WK_INLINE void {run_function(first, count)}(const float *p, {each("float *to{n}")}) {{
#if WK_GNU && defined(__arm__) && defined(__ARM_FP)
    typedef struct {{ float at[{count}]; }} run;
    register float {registers};
    __asm__("{odd}vldmia %[p], {{{names[0]}-{names[in_list - 1]}}}"
            : {outputs}
            : [p] "r"(p), "m"(*(const run *)p));
    {each("*to{n} = {name}")};
#else
    {each("*to{n} = p[{n}]")};
#endif
}}"""
