"""Targets, the prelude, and every vector operation against NumPy."""

import re

import numpy as np
import pytest
from support.emulation import STRICT_FLAGS, cross_compiler, require, run
from support.probes import (
    BUILD_PARAMETERS,
    Probe,
    ProbeProgram,
    assert_identical,
    operand_pairs,
    probe_source,
    vector_probe,
)

from wavekiln.codegen.prelude import prelude
from wavekiln.codegen.targets import TARGETS, find_target, runs_here
from wavekiln.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

EXACT = {
    "v_add(x, y)": np.add,
    "v_sub(x, y)": np.subtract,
    "v_mul(x, y)": np.multiply,
    "v_div(x, y)": np.divide,
    "v_neg(x)": lambda x, y: -x,
    "v_abs(x)": lambda x, y: np.abs(x),
    "v_sqrt(x)": lambda x, y: np.sqrt(x),
    "v_floor(x)": lambda x, y: np.floor(x),
    "v_ceil(x)": lambda x, y: np.ceil(x),
    "v_rint(x)": lambda x, y: np.rint(x),
    "v_splat(-0.0f)": lambda x, y: np.full_like(x, -0.0),
    "v_at_least(v_splat(0.5f), x)": lambda x, y: np.maximum(0.5, x),
    "v_at_most(v_splat(0.5f), x)": lambda x, y: np.minimum(0.5, x),
}
EXTREMES = {"v_max(x, y)": np.maximum, "v_min(x, y)": np.minimum}
MASKS = {
    "v_eq(x, y)": np.equal,
    "v_lt(x, y)": np.less,
    "v_le(x, y)": np.less_equal,
    "v_not(v_lt(x, y))": lambda x, y: ~(x < y),
    "v_and(v_lt(x, z), v_lt(y, z))": lambda x, y: (x < 0) & (y < 0),
    "v_or(v_lt(x, z), v_lt(y, z))": lambda x, y: (x < 0) | (y < 0),
    "v_xor(v_lt(x, z), v_lt(y, z))": lambda x, y: (x < 0) ^ (y < 0),
    "v_mask(0)": lambda x, y: np.zeros(len(x), bool),
    "v_xor(v_mask(2), v_lt(x, y))": lambda x, y: ~(x < y),
}
REDUCTIONS = {"add": np.sum, "mul": np.prod, "max": np.max, "min": np.min}
STRIDES = [-3, -1, 0, 1, 2, 5]
ROW = 96


def for_each_count(statements):
    """Runs on one row for each run-time n, then for the constants WK_LANES and 1."""
    rows = f"""
        for (ptrdiff_t n = 1; n <= count / {ROW} - 2; n++, a += {ROW}, out += {ROW})
            {{ {statements} }}
        {{ const ptrdiff_t n = WK_LANES; {statements} }}
        a += {ROW}, out += {ROW};
        {{ const ptrdiff_t n = 1; {statements} }}"""
    return Probe(f"float *end = end_of_memory(); (void)end; {rows}")


def at_end_of_memory(stride):
    """A pointer from which n strided elements reach exactly to the last usable float."""
    return f"end - 1 - (n - 1) * {max(stride, 0)}"


COPY_IN = f"memcpy(end - {ROW}, a, 4 * {ROW});"
COPY_OUT = f"memcpy(out, end - {ROW}, 4 * {ROW});"
LOADS = {"v_load_part(p, n)": 1} | {f"v_gather(p, {step}, n)": step for step in STRIDES}
STORES = {"v_store_part(p, v, n)": 1} | {f"v_scatter(p, {step}, v, n)": step for step in STRIDES}

PROBES = {
    **{code: vector_probe(code) for code in [*EXACT, *EXTREMES, "v_fma(x, y, z)"]},
    **{code: vector_probe(f"v_where({code}, v_splat(1), v_splat(0))") for code in MASKS},
    **{name: vector_probe(f"v_splat(v_reduce_{name}(x))") for name in REDUCTIONS},
    **{
        f"groups of {n}": vector_probe(f"v_group_sums(v_mul(x, v_splat_group(a, {n})), {n})")
        for n in (2, 4)
    },
    "first": for_each_count("v_store(out, v_where(v_first(n), v_load(a), v_splat(0)));"),
    **{
        code: for_each_count(
            f"{COPY_IN} float *p = {at_end_of_memory(step)}; v_store(out, {code});"
        )
        for code, step in LOADS.items()
    },
    **{
        code: for_each_count(
            f"{COPY_IN} float *p = {at_end_of_memory(step)}; vfloat v = v_neg(v_load(a));"
            f"{code}; {COPY_OUT}"
        )
        for code, step in STORES.items()
    },
}

EVERY_OPERATION = {
    code: probe for code, probe in PROBES.items() if (LOADS | STORES).get(code, 1) in (1, 2)
} | {"bit operations": vector_probe("v_log(v_sin(x))")}
EVERY_OPERATION["narrow types"] = Probe("""const void *p = a;
    vint sum = i_dot(q_splat(p), q_load(p), i_mul(i_load_int8(p), i_load_uint8(p)));
    sum = i_sub(i_as_int8(sum), i_as_uint8(i_truncate(v_add(v_load_half(p), v_splat_half(p)))));
    i_store_bytes(out, sum), v_store(out + count, v_from_integers(sum));""")


@pytest.fixture(scope="module", params=BUILD_PARAMETERS)
def program(request, tmp_path_factory):
    return ProbeProgram(request.param, PROBES, tmp_path_factory.mktemp("layer"))


def rows_by_count(program, name):
    """Each n with its row of input and of output."""
    counts = [*range(1, program.target.lanes + 1), program.target.lanes, 1]
    inputs = np.arange(1, len(counts) * ROW + 1, dtype=np.float32)
    return zip(counts, inputs.reshape(-1, ROW), program(name, inputs).reshape(-1, ROW), strict=True)


def strided_positions(n, stride):
    return ROW - 1 - (n - 1) * max(stride, 0) + stride * np.arange(n)


@pytest.mark.parametrize("code", EXACT)
def test_arithmetic_is_exact(program, code):
    x, y = operand_pairs(np.float32)
    x, y = np.compress(program.takes(x, y, EXACT[code](x, y)), [x, y], axis=1)
    assert_identical(program(code, x, y), EXACT[code](x, y))


@pytest.mark.parametrize("code", EXTREMES | MASKS)
def test_comparisons_treat_nan_as_numpy_does(program, code):
    x, y = operand_pairs(np.float32)
    x, y = np.compress(program.takes(x, y), [x, y], axis=1)
    np.testing.assert_array_equal(program(code, x, y), (EXTREMES | MASKS)[code](x, y))


def test_fma_multiplies_the_first_two(program):
    x, y, z = np.random.default_rng(0).integers(-1000, 1000, (3, 64))
    np.testing.assert_array_equal(program("v_fma(x, y, z)", x, y, z), x * y + z)


@pytest.mark.parametrize("name", REDUCTIONS)
def test_reductions_see_every_lane(program, name):
    lanes = program.target.lanes
    rows = np.random.default_rng(0).choice([-2, -1, 0.5, 1, 4], (4, lanes, lanes))
    for block, outlier in zip(rows, [np.nan, 48, -48, np.inf], strict=True):
        np.fill_diagonal(block, outlier)
    actual = program(name, rows.ravel())[::lanes]
    np.testing.assert_array_equal(actual, REDUCTIONS[name](rows, axis=-1).ravel())


@pytest.mark.parametrize("n", [2, 4])
def test_groups_repeat_their_terms_and_are_summed_apart(program, n):
    if (lanes := program.target.lanes) < n:
        pytest.skip("a group is wider than this target's vectors")
    x = np.arange(1, lanes + 1, dtype=np.float32)
    np.testing.assert_array_equal(
        program(f"groups of {n}", x)[: lanes // n], x.reshape(-1, n) @ x[:n]
    )


def test_first_selects_leading_lanes(program):
    for n, given, result in rows_by_count(program, "first"):
        np.testing.assert_array_equal(result, np.pad(given[:n], (0, ROW - n)))


@pytest.mark.parametrize("code", LOADS)
def test_loads_zero_other_lanes_and_stay_in_bounds(program, code):
    for n, given, result in rows_by_count(program, code):
        loaded = given[strided_positions(n, LOADS[code])]
        np.testing.assert_array_equal(result, np.pad(loaded, (0, ROW - n)))


@pytest.mark.parametrize("code", STORES)
def test_stores_touch_only_their_elements(program, code):
    for n, given, result in rows_by_count(program, code):
        expected = given.copy()
        expected[strided_positions(n, STORES[code])] = -given[:n]
        np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize(
    ("compiler", "level"), [("gcc", "-O0"), ("gcc", "-O2"), ("clang", "-O2"), ("zig", "-O2")]
)
def test_real_avx512_compiles_without_flags_or_warnings(compiler, level, tmp_path):
    if compiler != "zig" and not runs_here(TARGETS["avx2"]):
        pytest.skip("the system's compilers may not build for x86-64")
    command = cross_compiler("x86_64-linux-none") if compiler == "zig" else [require(compiler)]
    source, output = tmp_path / "probes.c", tmp_path / "probes.o"
    source.write_text(probe_source(TARGETS["avx512-vnni"], EVERY_OPERATION))
    run([*command, *STRICT_FLAGS, level, "-c", source, "-o", output])
    assert output.stat().st_size > 0


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_the_rest_of_immintrin_can_follow_the_prelude(compiler):
    if not runs_here(TARGETS["avx2"]):
        pytest.skip("the system's compilers may not build for x86-64")
    source = prelude(TARGETS["avx2"], "v_add") + "#include <immintrin.h>\n__m512 wide;\n"
    command = [require(compiler), *STRICT_FLAGS, "-fsyntax-only", "-x", "c", "-"]
    assert run(command, source.encode()) == b""


def test_prelude_holds_only_what_the_code_uses():
    text = prelude(TARGETS["avx2"], 'v_neg(x); /* v_tanh */ "v_erf" // v_log\n my_v_exp')
    assert re.findall(r"^WK_VECTOR \w+ (\w+)", text, re.M) == ["v_bits_xor", "v_splat", "v_neg"]


def test_scalar_code_needs_no_intrinsics_header():
    assert "intrin.h" not in prelude(TARGETS["avx2"], "f32_tanh(x)")
    assert "intrin.h" in prelude(TARGETS["avx2"], "vfloat x;")


def test_native_is_the_widest_target_that_runs_here():
    usable = [target for target in TARGETS.values() if runs_here(target) and target.is_automatic]
    assert TARGETS["portable"] in usable
    assert not {TARGETS["neon"], TARGETS["avx2"]} <= set(usable)
    assert find_target("native") == max(usable, key=lambda target: target.lanes)


def test_unknown_target_lists_the_choices():
    assert find_target("neon") is TARGETS["neon"]
    with pytest.raises(InputError, match=r"'sse9'.*native, .*avx512, avx2, .*neon, .*portable"):
        find_target("sse9")
