"""The matrix unit's kernels. Without AMX they run on the software tiles of `support/c`."""

import subprocess
from dataclasses import replace

import numpy as np
import pytest
from support import emulation
from support.checks import assert_close, imported
from support.random_networks import draw, draw_stream
from support.schedules import kernels, scheduled, weights
from support.targets import assert_right_on, runner
from support.traced_runs import noise

import wavekiln as wk
from wavekiln.codegen.targets import TARGETS, find_target, own_architecture_targets, runs_here
from wavekiln.operators.arithmetic import tanh
from wavekiln.operators.convolution import conv
from wavekiln.operators.normalization import softmax
from wavekiln.operators.quantization import centered
from wavekiln.operators.traced import constant, parameter
from wavekiln.primitives.reference import run_reference
from wavekiln.schedule.machine import Processor
from wavekiln.schedule.program.steps import Kernel, Loop, all_steps
from wavekiln.schedule.program.tiles import MatrixJob

AMX = TARGETS["amx"]
LARGEST = np.finfo(np.float32).max

pytestmark = pytest.mark.skipif(
    "avx2" not in own_architecture_targets(), reason="the system's compilers build for another chip"
)


def eager(bits=0, **processor):
    """A target whose unit is so cheap that it takes every product that it can."""
    free = dict.fromkeys(("multiply_latency", "load_cycles", "store_cycles", "start_cycles"), 0)
    formats = (replace(x, packing_cycles=0.01, strided_vectors=0) for x in AMX.matrix_unit.formats)
    unit = replace(AMX.matrix_unit, multiply_cycles=1e-3, formats=tuple(formats), **free)
    core = Processor(call_cycles=0, outer_bandwidth=1e9, scatter_cycles_per_lane=0, **processor)
    return replace(AMX, matrix_unit=unit.keeping(bits), processor=core)


def formats(function, *arrays, **settings):
    """The format of each product on the unit."""
    tilings = (x.tiling.matrix for x in kernels(function, *arrays, target="amx", **settings))
    return [x.format.name for x in tilings if x and x.job is MatrixJob.MULTIPLY]


def on_tiles(function, example, products, monkeypatch, target=None, **options):
    """A function from arguments to results, in which so many products use the unit."""
    run = runner(function, target or eager(), monkeypatch, example=example, **options)
    model = run.__self__
    assert sum(x.tile.startswith("multiply") for x in model.report.kernels) >= products
    return lambda *arguments: list(run(dict(zip(model.inputs, arguments, strict=True))).values())


def codes(dtype, *shape):
    limits = np.iinfo(dtype)
    wide = np.random.default_rng(shape).integers(limits.min - 100, limits.max + 100, shape)
    return wide.clip(limits.min, limits.max).astype(dtype)


def byte_product(x, outputs=48):
    matrix = centered(parameter(codes(np.int8, x.shape[-1], outputs)), None, np.int32)
    return centered(x, constant(np.uint8(3)), np.int32) @ matrix


def attention(q, k, v):
    return softmax(q @ k.transpose([0, 2, 1]) / 8) @ v


# What is chosen


def test_cost_gives_the_unit_large_products_and_not_small_ones():
    def layer(x):
        return x @ weights(x.shape[1], 384)

    assert formats(layer, noise(128, 384)) == ["split"]
    assert formats(layer, noise(128, 384), is_math_fast=True) == ["rounded"]
    assert formats(lambda x: byte_product(x, 384), codes(np.uint8, 128, 384)) == ["bytes"]
    assert formats(layer, noise(2, 384)) == formats(layer, noise(128, 3)) == []
    assert formats(layer, noise(128, 384), is_small=True) == []
    assert formats(layer, noise(128, 384), half_weights=True) == []


def test_early_layers_of_a_deep_network_keep_all_bits():
    def layers(x):
        for _ in range(50):
            x = tanh(x @ weights(256, 256))
        return x

    assert formats(layers, noise(128, 256)) == ["whole"] * 2 + ["split"] * 48


def test_short_fixed_transforms_keep_float32():
    assert formats(lambda x: x @ constant(noise(64, 64)), noise(999, 64)) == []
    assert formats(lambda x: x @ constant(noise(384, 64)), noise(999, 384)) == ["split"]


def test_windows_are_packed_once_and_an_image_is_one_run_of_rows():
    def layers(x):
        for _ in range(3):
            x = conv(x, weights(128, 128, 3, 3), pads=[(1, 1)] * 2)
        return x

    found = [x for x in kernels(layers, noise(1, 128, 7, 7), target="amx") if x.tiling.matrix]
    assert [x.dims for x in found[::2]] == [(9, 9, 128)] * 3
    assert [x.tiling.matrix.joined for x in found[1::2]] == [2] * 3


@pytest.mark.slow
def test_windows_over_few_channels_become_rows(monkeypatch):
    def stem(x):
        return conv(x, weights(64, 3, 7, 7), strides=[2, 2]).max(3)

    case = (noise(1, 3, 99, 99),)
    found = kernels(stem, *case, target="amx", is_math_fast=True)
    assert next(x.dims[-1] for x in found if x.tiling.matrix) == 3 * 7 * 7
    assert_right_on(AMX, monkeypatch, stem, [case], 1e-2, math="fast")


def test_a_long_input_is_packed_in_panels():
    plan = scheduled(lambda x: x @ weights(256, 256), noise(20_000, 256), target="amx").memory
    assert 0 < plan.arena_bytes - 20_000 * 256 * 4 < AMX.machine.second_cache / 2


def test_keys_and_values_are_packed_once_for_all_strips():
    steps = scheduled(attention, *[noise(1, 1500, 64)] * 3, target="amx").program.steps

    def jobs(block):
        return [x.tiling.matrix.job for x in block if isinstance(x, Kernel) and x.tiling.matrix]

    (loop,) = (step for step in all_steps(steps) if isinstance(step, Loop))
    assert jobs(steps) == [MatrixJob.PACK_RIGHT] * 2
    assert jobs(loop.body) == [MatrixJob.PACK_LEFT, MatrixJob.MULTIPLY] * 2


def test_it_is_never_chosen_unasked(monkeypatch):
    monkeypatch.setattr("wavekiln.codegen.targets.runs_here", lambda target: True)
    assert find_target("native").name == "avx512-vnni"
    assert "amx" not in own_architecture_targets()


# Results


def test_products_and_convolutions_are_within_1e_5(monkeypatch):
    def layers(x, image):
        filters, gates = weights(37, 40, 3, 2), weights(37, 40, 1, 1)
        pads = [(2, 2), (1, 0)]
        return (
            x @ weights(70, 49) + weights(49),
            conv(image, filters, dilations=[2, 1], pads=pads) * conv(image, gates),
            conv(image, weights(34, 20, 3, 3), strides=[2, 1], groups=2),
        )

    case = (noise(45, 70), noise(2, 40, 7, 9))
    run = on_tiles(layers, case, 4, monkeypatch, eager(least_task_cycles=1), threads=2)
    graph = imported(layers, example=case).graph
    for got, want in zip(run(*case), run_reference(graph, case), strict=True):
        assert_close(got, want, 1e-5)


def test_both_operands_may_be_data_of_any_size_and_order(monkeypatch):
    def products(a, b, c, d):
        return a @ b, c.T @ d.T

    def case(rows, depth, columns):
        a, b = noise(rows, depth), noise(depth, columns, seed=1)
        return a, b, a.T.copy(), b.T.copy()

    wide, tall = (None, range(300_001)), (range(300_001), None)
    shapes = {"a": wide, "b": tall, "c": tall, "d": wide}
    run = on_tiles(products, case(40, 50, 60), 2, monkeypatch, shapes=shapes)
    for sizes in [(1, 1, 1), (16, 32, 16), (33, 17, 47), (700, 65, 3), (5, 0, 5)]:
        a, b, *_ = arguments = case(*sizes)
        for got in run(*arguments):
            assert_close(got, (a.astype(float) @ b).astype(np.float32), 1e-5)
    # Equal terms round alike, so plain sums would drift.
    a, b = np.full((2, 300_000), 0.1, np.float32), np.ones((300_000, 2), np.float32)
    for got in run(a, b, a.T.copy(), b.T.copy()):
        np.testing.assert_allclose(got, 30_000, rtol=1e-5)


def extremes():
    """Each row of the data and each column of the weights has a magnitude or a flaw of its own."""
    scales = np.float32([1, 1e-36, 1e-30, 1e-18, 1e12, 1e25, 1e30, 1e36, *[1] * 12])
    x, w = ((1 + abs(noise(20, 40, seed=n))) * scales[:, None] / 8 for n in (1, 2))
    odd_nan = np.uint32([0x7F800001, 0xFFFFFFFF]).view(np.float32)
    for both, column in ((x, 3), (w, 36)):
        both[8:12, column] = np.inf, -np.inf, *odd_nan
        both[12, :2] = np.inf, -np.inf
        both[13:16] = 0
        both[14, 7], both[15, 7] = LARGEST, 0.25
    return x, w.T.copy()


@pytest.mark.parametrize(("bits", "tolerance"), [(24, 1e-5), (16, 1e-5), (8, 1e-2)])
def test_every_magnitude_infinity_and_nan_is_as_in_float32(bits, tolerance, monkeypatch):
    x, w = extremes()

    def products(x, y):
        return x @ parameter(w), x @ y

    run = on_tiles(
        products, (x, w), 2, monkeypatch, eager(bits), math="fast" if bits < 16 else "exact"
    )
    with np.errstate(all="ignore"):
        want = (x.astype(float)[:, :, None] * w).sum(1).astype(np.float32)
    assert np.isnan(want).any() and np.isposinf(want).any() and np.isneginf(want).any()
    assert want[14, 15] == LARGEST / 4 and 0 < want[1, 0] < 1e-35 and 0.1 < want[1, 7] < 10
    for got in run(x, w):
        np.testing.assert_allclose(got, want, rtol=tolerance, atol=np.finfo(np.float32).tiny)
        assert_close(got[16:, 16:], want[16:, 16:], 4 * 0.5**bits)
    # A flaw in one row changes no bit of another.
    clean = np.where(np.isfinite(x).all(1, keepdims=True), x, 1)
    np.testing.assert_array_equal(run(clean, w)[0][16:], run(x, w)[0][16:])


def test_bytes_are_exact(monkeypatch):
    def products(x, image):
        filters = centered(parameter(codes(np.int8, 19, 70, 3)), None, np.int32)
        signal = centered(image, constant(np.int8(-7)), np.int32)
        return byte_product(x), byte_product(x.T, 17), conv(signal, filters, pads=[(2, 1)])

    case = (codes(np.uint8, 37, 130), codes(np.int8, 2, 70, 21))
    graph = imported(products, example=case).graph
    results = on_tiles(products, case, 3, monkeypatch)(*case)
    for got, want in zip(results, run_reference(graph, case), strict=True):
        assert_close(got, want)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1, 4, 5, 14])
def test_a_random_network_is_right(seed, monkeypatch):
    is_quantised = seed % 2 == 1
    target = eager(second_cache=512, cycles_per_doubling=100, least_task_cycles=1)
    function, shapes, cases = draw(seed, is_quantised, layers=2)
    tolerance, threads = 0 if is_quantised else 3e-5, 1 + seed % 3
    assert_right_on(target, monkeypatch, function, cases, tolerance, shapes=shapes, threads=threads)


@pytest.mark.slow
def test_a_stream_equals_the_offline_result(monkeypatch):
    function, x = draw_stream(2, False, layers=3)
    model = runner(function, eager(), monkeypatch, example=(x,), stream={"x": 2}, block=36).__self__
    assert any(x.tile.startswith("multiply") for x in model.report.kernels)
    stream = model.stream()
    pieces = [stream.push({"x": piece}) for piece in np.split(x, [1, 8, 60, 61], 2)]
    pieces.append(stream.flush())
    graph = imported(function, example=(x,), shapes={"x": (*x.shape[:2], None)}).graph
    for name, want in zip(model.outputs, run_reference(graph, [x]), strict=True):
        assert_close(np.concatenate([piece[name] for piece in pieces], 2), want, 3e-5)


# What only hardware would show


@pytest.mark.skipif(runs_here(AMX), reason="this processor has the tiles")
def test_a_processor_without_tiles_is_refused_or_gets_the_next_target(monkeypatch):
    """With the real instructions, and the bundle's own questions to the processor."""
    x, w = noise(128, 128), noise(128, 128, seed=1)
    with pytest.raises(wk.UnsupportedError, match="cannot run the target 'amx'"):
        wk.compile(lambda x: -x, example=(x,), target="amx")(x)
    monkeypatch.setattr("wavekiln.model.native.runs_here", lambda target: True)
    with pytest.raises(wk.UnsupportedError, match="matrix unit"):
        wk.compile(lambda x: -x, example=(x,), target="amx")(x)
    both = wk.compile(lambda x: x @ parameter(w), example=(x,), target=["amx", "portable"])
    assert any("m_multiply_split" in text for text in both.bundle.sources.values())
    assert_close(both(x), x @ w, 2e-6)


@pytest.mark.parametrize(
    ("compiler", "level"),
    [
        ("gcc", "-O2"),
        *(
            pytest.param(*x, marks=pytest.mark.slow)
            for x in (("gcc", "-O0"), ("clang", "-O2"), ("zig", "-O2"))
        ),
    ],
)
def test_the_real_instructions_build_without_flags_or_warnings(compiler, level, tmp_path):
    def products(x, y, z):
        return x @ y, byte_product(z)

    example = (noise(40, 5000), noise(5000, 64), codes(np.uint8, 40, 64))
    sources = wk.compile(products, example=example, target=eager()).bundle.sources
    for name, text in sources.items():
        (tmp_path / name).write_text(text)
    is_zig = compiler == "zig"
    command = (
        emulation.cross_compiler("x86_64-linux-none") if is_zig else [emulation.require(compiler)]
    )
    assembly = ""
    for name in ("model_kernels0", "model_program"):
        paths = [tmp_path / f"{name}.c", "-o", tmp_path / f"{name}.o"]
        emulation.run([*command, *emulation.STRICT_FLAGS, level, "-c", *paths])
        assembly += emulation.run([emulation.require("objdump"), "-d", paths[-1]]).decode()
    wanted = "ldtilecfg tileloadd tdpbf16ps tdpbusd tilestored tilerelease cpuid xgetbv syscall"
    assert set(wanted.split()) <= set(assembly.split())


_MISUSES = """
int main(int count, char **arguments) {
    static unsigned char shapes[64] = {1}, memory[1024];
    const char misuse = count > 1 ? arguments[1][0] : 0;
    for (int tile = 0; tile < 3; tile++) shapes[16 + 2 * tile] = 64, shapes[48 + tile] = 16;
    if (misuse != 'p' && !wk_may_use_tiles()) return 2;
    if (misuse == 'r') shapes[5] = 1;
    if (misuse == 'l') shapes[48] = 17;
    if (misuse == 'd') shapes[50] = 8;
    if (misuse != 'c') _tile_loadconfig(shapes);
    if (misuse == 'a') _tile_loadconfig(shapes);
    _tile_zero(0), _tile_loadd(1, memory, 64), _tile_loadd(misuse == 't' ? 3 : 2, memory, 64);
    _tile_dpbf16ps(0, 1, misuse == 's' ? 1 : 2);
    return 0;
}
"""


def test_the_software_tiles_fault(tmp_path):
    if not runs_here(TARGETS["avx2"]):
        pytest.skip("the software tiles need AVX2")
    source, program = tmp_path / "misuses.c", tmp_path / "misuses"
    source.write_text(_MISUSES)
    emulation.run([emulation.require("cc"), *emulation.SOFTWARE_TILES, source, "-o", program])
    emulation.run([program])
    faults = {
        "permission": "has not asked",
        "reserved": "reserved byte",
        "large": "too large",
        "depth": "depths differ",
        "configuration": "not configured",
        "again": "not released",
        "tile": "no such tile",
        "same": "used twice",
    }
    for misuse, words in faults.items():
        done = subprocess.run([program, misuse], capture_output=True, text=True, cwd=tmp_path)
        assert done.returncode != 0 and words in done.stderr
