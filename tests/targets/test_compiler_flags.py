"""Bundles give the same sound under the flags that other people's projects use."""

from functools import cache

import numpy as np
import pytest
from support import emulation
from support.traced_runs import noise, run_traced

import wavekiln as wk
from wavekiln.codegen.targets import TARGETS
from wavekiln.diagnostics.emulation import run_emulated_bundle
from wavekiln.model import Model
from wavekiln.operators import arithmetic as maths
from wavekiln.operators.activations import sigmoid
from wavekiln.operators.normalization import softmax
from wavekiln.operators.quantization import centered
from wavekiln.operators.reductions import cumsum, logcumsumexp, reduce
from wavekiln.operators.traced import constant

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

GCC_FOR_ARM = "aarch64-linux-gnu-gcc"
CLANG_FOR_ARM = "clang --target=aarch64-linux-gnu -ffreestanding"
GCC_FOR_HELIUM = "arm-none-eabi-gcc -mcpu=cortex-m55 -mfloat-abi=hard -ffreestanding"
GCC_FOR_CORTEX = "arm-none-eabi-gcc -mcpu=cortex-m7 -mfloat-abi=hard -ffreestanding"
CLANG_FOR_CORTEX = "clang --target=thumbv7em-none-eabihf -mcpu=cortex-m7 -ffreestanding"


def delicate(x, broken):
    """Whatever rounds by adding, or passes through infinity or NaN."""
    masked = maths.where(x[:, None] > x[:8], x[:, None], -np.inf)
    shares = softmax(masked)
    return (
        *(function(x) for function in (maths.exp, maths.expm1, maths.tanh, sigmoid, maths.floor)),
        *(function(3 * x) for function in (maths.sin, maths.tan, maths.rint)),
        *(function(x * x) for function in (maths.log, maths.log1p, maths.sqrt)),
        10 ** (x / 2),
        x % 0.375,
        maths.exp(x.astype(np.float64)),
        (x - 3).max(),
        maths.where(maths.isnan(shares), 0, shares),
        maths.isnan(broken),
        maths.isinf(broken),
        maths.isfinite(broken),
        maths.maximum(broken, x[:25]),
        maths.exp(broken),
    )


def with_totals(x, broken, steps):
    return *delicate(x, broken), cumsum(steps, 0), logcumsumexp(steps, 0), reduce("add", steps)


@cache
def case(target):
    """The bundle, its inputs and the right outputs."""
    x, broken = 2 * noise(99).clip(-1, 1), np.float32([np.nan, np.inf, -np.inf, 1, 0] * 5)
    feeds = {"x": x, "broken": broken, "steps": np.full(100_000, 0.1, np.float32)}
    exact = feeds["steps"].astype(np.float64)
    want = run_traced(delicate, x, broken)
    want += [exact.cumsum(), np.logaddexp.accumulate(exact), exact.sum()]
    example = tuple(feeds.values())
    model = wk.compile(with_totals, example=example, target=target, code_size=False)
    return model.bundle, feeds, want


def built_and_run(bundle, feeds, command, monkeypatch):
    """`command` compiles the bundle's files. Its first word may be "zig", for the usual one."""
    target = TARGETS[bundle.manifest.target]
    program, *flags = [*command.split(), "-Wall", "-Wextra", "-Werror"]
    if not emulation.needs_emulator(target):
        flags += emulation.host_flags(target)
        monkeypatch.setenv("CC", emulation.require(program))
        monkeypatch.setattr("wavekiln.toolchain.compilers.COMPILE_FLAGS", (*flags, "-fPIC"))
        monkeypatch.setattr("wavekiln.model.native.runs_here", lambda target: True)
        return Model(bundle).run(feeds)
    usual, _ = emulation.require_emulator(target)
    start = usual.compile_command if program == "zig" else [emulation.require(program)]
    flags += [flag for flag in usual.compile_command if flag.startswith("-D")]
    compiler = usual._replace(compile_command=(*start, *flags, "-fno-stack-protector"))
    monkeypatch.setattr("wavekiln.toolchain.cross.cross_compiler", lambda _: compiler)
    return run_emulated_bundle(bundle, feeds)


@pytest.mark.parametrize(
    ("target", "command"),
    [
        ("avx2", "gcc -Ofast"),
        ("portable", "clang -O2 -ffast-math"),
        *(
            pytest.param(*pair, marks=pytest.mark.slow)
            for pair in [
                ("portable", "gcc -O2 -ffast-math"),
                ("portable", "gcc -O2 -funsafe-math-optimizations"),
                ("avx2", "clang -O3 -ffast-math"),
                ("avx512", "gcc -Ofast"),
                ("neon", f"{GCC_FOR_ARM} -Ofast"),
                ("neon", f"{CLANG_FOR_ARM} -O3 -ffast-math"),
                ("neon", "zig -ffast-math"),
                ("cortex-m7", f"{CLANG_FOR_CORTEX} -O3 -ffast-math"),
                ("cortex-m7", "zig -ffast-math"),
                ("cortex-m55", "zig -ffast-math"),
                ("cortex-m55", f"{GCC_FOR_HELIUM} -O2"),
                ("wasm", "zig -ffast-math"),
            ]
        ),
    ],
)
def test_fast_math_changes_nothing(target, command, monkeypatch):
    bundle, feeds, want = case(target)
    results = built_and_run(bundle, feeds, command, monkeypatch)
    for (name, got), expected in zip(results.items(), want, strict=True):
        np.testing.assert_allclose(got, expected, rtol=5e-6, atol=1e-7, err_msg=name)


@pytest.mark.parametrize(
    "command",
    [
        f"{GCC_FOR_ARM} -O2 -mcpu=cortex-a76",
        *(
            pytest.param(f"{compiler} -O2 {flag}", marks=pytest.mark.slow)
            for compiler in (GCC_FOR_ARM, CLANG_FOR_ARM)
            for flag in ("", "-march=armv8.4-a", "-mcpu=cortex-a53")
        ),
    ],
)
def test_the_dot_product_builds_for_any_arm_processor(command, monkeypatch):
    x, matrix = ((40 * noise(*shape)).astype(np.int8) for shape in [(5, 32), (32, 24)])

    def product(x):
        return centered(x, None, np.int32) @ centered(constant(matrix), None, np.int32)

    bundle = wk.compile(product, example=(x,), target="neon-dot").bundle
    assert any("i_dot" in text for text in bundle.sources.values())
    got = built_and_run(bundle, {"x": x}, command, monkeypatch)["output"]
    np.testing.assert_array_equal(got, x.astype(np.int32) @ matrix)


@pytest.mark.slow
@pytest.mark.parametrize(
    "command", [f"{GCC_FOR_CORTEX} -O2", f"{GCC_FOR_CORTEX} -O0", f"{CLANG_FOR_CORTEX} -Os"]
)
def test_runs_of_floats_reach_their_named_registers(command, monkeypatch):
    x, matrix = noise(66, 4), noise(4, 2)

    def product(x):
        return x @ constant(matrix)

    bundle = wk.compile(product, example=(x,), target="cortex-m7", code_size=False).bundle
    assert any("vldmia" in text for text in bundle.sources.values())
    got = built_and_run(bundle, {"x": x}, command, monkeypatch)["output"]
    np.testing.assert_allclose(got, x @ matrix, atol=1e-5)
