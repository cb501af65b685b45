"""Runs small C loops over NumPy arrays, to test the prelude on every target."""

from dataclasses import dataclass

import numpy as np
import pytest
from support.emulation import STRICT_FLAGS, SYSTEM_DECLARATIONS, build_program, run

from wavekiln.codegen.prelude import prelude
from wavekiln.codegen.targets import TARGETS

_SANITISE = ["-O1", "-fsanitize=undefined,float-cast-overflow", "-fsanitize-trap=all"]

BUILDS = {
    "avx512": ("avx512", "clang", []),
    "avx2": ("avx2", "gcc", []),
    "neon": ("neon", "cc", []),
    "wasm": ("wasm", "cc", []),
    "cortex-m4": ("cortex-m4", "cc", []),
    "cortex-m55": ("cortex-m55", "cc", []),
    "portable": ("portable", "gcc", ["-DWK_GNU=0"]),
    "avx2-sanitised": ("avx2", "clang", _SANITISE),
}
"""Target, compiler and extra flags, by test id."""

BUILD_PARAMETERS = [
    pytest.param(name, marks=[pytest.mark.slow] * (name in ("wasm", "cortex-m4", "cortex-m55")))
    for name in BUILDS
]

_C_TYPES = {np.float32: "float", np.float64: "double", np.float16: "uint16_t"}
_CAPACITY = 1 << 17
_WIDEST_VECTOR = 16


@dataclass(frozen=True)
class Probe:
    """Statements that fill `out` from the arrays `a`, `b` and `c`, all of length `count`."""

    statements: str
    takes: type = np.float32
    gives: type = np.float32


def vector_probe(expression):
    """Applies an expression in the vectors x, y and z."""
    return Probe(f"""for (ptrdiff_t i = 0; i < count; i += WK_LANES) {{
        vfloat x = v_load(a + i), y = v_load(b + i), z = v_load(c + i);
        (void)x, (void)y, (void)z, v_store(out + i, {expression});
    }}""")


def scalar_probe(function, arity, takes, gives=None):
    call = f"{function}({', '.join(f'{array}[i]' for array in 'abc'[:arity])})"
    return Probe(f"for (ptrdiff_t i = 0; i < count; i++) out[i] = {call};", takes, gives or takes)


def probe_source(target, probes):
    """A program that reads a probe's number and inputs, and writes its output."""
    functions = []
    for index, probe in enumerate(probes.values()):
        takes, gives = _C_TYPES[probe.takes], _C_TYPES[probe.gives]
        functions.append(f"""
            WK_KERNEL void probe_{index}(void **arrays, ptrdiff_t count) {{
                {takes} *a = arrays[0], *b = arrays[1], *c = arrays[2];
                {gives} *out = arrays[3];
                (void)a, (void)b, (void)c, (void)count;
                {probe.statements}
            }}""")
    table = ", ".join(f"probe_{index}" for index in range(len(probes)))
    code = f"""{"".join(functions)}
        int main(void) {{
            static double space[4][{_CAPACITY}];
            void *arrays[] = {{space[0], space[1], space[2], space[3]}};
            static void (*const table[])(void **, ptrdiff_t) = {{{table}}};
            struct {{ int32_t probe, count, input_bytes, output_bytes; }} job;
            read_input(&job, sizeof job);
            for (int k = 0; k < 3; k++) read_input(arrays[k], (size_t)job.input_bytes);
            table[job.probe](arrays, job.count);
            write_output(arrays[3], (size_t)job.output_bytes);
            return 0;
        }}
    """
    return prelude(target, code) + SYSTEM_DECLARATIONS + code + "\n"


class ProbeProgram:
    """Named probes, built for one entry of BUILDS."""

    def __init__(self, build, probes, folder):
        name, compiler, flags = BUILDS[build]
        self.target = TARGETS[name]
        self._probes = probes
        source = folder / "probes.c"
        source.write_text(probe_source(self.target, probes))
        self._command = build_program(self.target, [source], folder, STRICT_FLAGS + flags, compiler)

    def takes(self, *arrays):
        """Where vectors can hold all of these. Helium's always flush subnormal numbers."""
        sizes = np.abs(arrays)
        is_subnormal = ((sizes > 0) & (sizes < np.finfo(np.float32).tiny)).any(0)
        return ~(is_subnormal & (self.target.name == "cortex-m55"))

    def __call__(self, name, *inputs):
        probe, length = self._probes[name], len(inputs[0])
        count = length + -length % _WIDEST_VECTOR
        assert count <= _CAPACITY
        arrays = np.zeros((3, count), probe.takes)
        arrays[: len(inputs), :length] = inputs
        output_bytes = count * np.dtype(probe.gives).itemsize
        job = np.int32([list(self._probes).index(name), count, arrays[0].nbytes, output_bytes])
        output = run(self._command, job.tobytes() + arrays.tobytes())
        return np.frombuffer(output, probe.gives)[:length]


def special_values(dtype):
    limits = np.finfo(dtype)
    whole = 2.0**limits.nmant
    sizes = [0, limits.smallest_subnormal, limits.tiny, 0.25, 0.5, 1, 1.5, 2, 2.5, 3]
    sizes += [whole - 0.5, whole + 1, limits.max, np.inf]
    return np.array([*sizes, *(-dtype(size) for size in sizes), np.nan], dtype)


def random_bits(dtype, count, seed=0):
    """Numbers of every sign and magnitude."""
    values = np.frombuffer(np.random.default_rng(seed).bytes(count * dtype().itemsize), dtype)
    return values[np.isfinite(values)]


def operand_pairs(dtype):
    """Every pair of special values, then ordinary pairs, then wild ones."""
    special = np.reshape(np.meshgrid(special_values(dtype), special_values(dtype)), (2, -1))
    ordinary = np.random.default_rng(1).normal(0, 10, (2, 2000)).astype(dtype)
    return np.hstack([special, ordinary, random_bits(dtype, 2100)[:2000].reshape(2, -1)])


def assert_identical(actual, expected):
    """Equal, with NaN in the same places and the same signs of zero."""
    np.testing.assert_array_equal(actual, expected)
    zero = expected == 0
    np.testing.assert_array_equal(np.signbit(actual[zero]), np.signbit(expected[zero]))
