"""The C maths against NumPy. Run with -s to print the errors that docs/maths.md quotes."""

import math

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
    random_bits,
    scalar_probe,
    special_values,
    vector_probe,
)

from wavekiln.codegen.targets import TARGETS, find_target

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

DTYPES = {"v": np.float32, "f32": np.float32, "f64": np.float64}


def sigmoid(x):
    odds = np.exp(-np.abs(x))
    return np.where(x < 0, odds, 1) / (1 + odds)


FAST = {
    "exp": np.exp,
    "log": np.log,
    "tanh": np.tanh,
    "sigmoid": sigmoid,
    "softplus": lambda x: np.logaddexp(x, 0),
    "erf": np.vectorize(math.erf),
    "sin": np.sin,
    "cos": np.cos,
}
PRECISE = {
    "expm1": np.expm1,
    "log1p": np.log1p,
    "tan": np.tan,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
}
EXACT = {
    "abs": np.abs,
    "sqrt": np.sqrt,
    "floor": np.floor,
    "ceil": np.ceil,
    "rint": np.rint,
    "fmod": np.fmod,
    "mod": np.mod,
    "floordiv": np.floor_divide,
}
EXTREMES = {"max": np.maximum, "min": np.minimum}
SCALAR = FAST | PRECISE | EXACT | EXTREMES | {"pow": np.power, "atan2": np.arctan2}
BINARY = ("pow", "atan2", "fmod", "mod", "floordiv")

FAST_TOLERANCE = 7e-7
PRECISE_TOLERANCE = 2.0**-23
F64_TOLERANCE = 4 * 2.0**-52

PROBES = {
    **{f"v_{name}": vector_probe(f"v_{name}(x)") for name in FAST | PRECISE},
    **{f"v_{name}": vector_probe(f"v_{name}(x, y)") for name in BINARY},
    **{
        f"{kind}_{name}": scalar_probe(f"{kind}_{name}", getattr(function, "nin", 1), DTYPES[kind])
        for kind in ("f32", "f64")
        for name, function in SCALAR.items()
    },
    "f16_to_f32": scalar_probe("f16_to_f32", 1, np.float16, np.float32),
    "v_load_half": Probe(
        "for (ptrdiff_t i = 0; i < count; i += WK_LANES) v_store(out + i, v_load_half(a + i));",
        np.float16,
    ),
    "f32_to_f16": scalar_probe("f32_to_f16", 1, np.float32, np.float16),
    "f64_to_f16": scalar_probe("f64_to_f16", 1, np.float64, np.float16),
}


@pytest.fixture(scope="module", params=BUILD_PARAMETERS)
def program(request, tmp_path_factory):
    return ProbeProgram(request.param, PROBES, tmp_path_factory.mktemp("maths"))


def arguments(dtype):
    random = np.random.default_rng(0)
    spans = [random.uniform(-reach, reach, 4000) for reach in (1, 4, 10, 110, 760, 13000, 2e6)]
    near_one = 1 + random.normal(size=2000) * 10 ** random.uniform(-16, 0, 2000)
    right_angles = np.pi / 2 * np.append(np.arange(8000), random.integers(0, 2**21, 1000))
    overflow = dtype(np.log(np.float64(np.finfo(dtype).max)))
    edges = overflow + np.spacing(overflow) * np.arange(-2, 3)
    groups = [special_values(dtype), random_bits(dtype, 6000), near_one, right_angles, edges]
    return np.concatenate(groups + spans).astype(dtype)


def check_error(label, actual, exact, tolerance):
    """Bounds the relative error; subnormal results are measured against the smallest normal."""
    rounded = exact.astype(actual.dtype)
    special = ~np.isfinite(rounded) | (exact == 0)
    assert_identical(actual[special], rounded[special])
    scale = np.maximum(np.abs(exact), np.finfo(actual.dtype).tiny)
    error = np.max((np.abs(actual - exact) / scale)[~special])
    print(f"\n{label}: {error:.2e}")
    assert error <= tolerance


@pytest.mark.parametrize(
    ("kind", "name", "tolerance"),
    [(kind, name, FAST_TOLERANCE) for kind in ("v", "f32") for name in FAST]
    + [(kind, name, PRECISE_TOLERANCE) for kind in ("v", "f32") for name in PRECISE]
    + [("f64", name, F64_TOLERANCE) for name in FAST | PRECISE],
)
def test_error_is_within_bounds(program, kind, name, tolerance):
    x, function = arguments(DTYPES[kind]), f"{kind}_{name}"
    x = x[program.takes(x, SCALAR[name](x.astype(np.float64)))] if kind != "f64" else x
    check_error(function, program(function, x), SCALAR[name](x.astype(np.float64)), tolerance)


@pytest.mark.parametrize("kind", DTYPES)
@pytest.mark.parametrize(("name", "low"), [("tanh", -1), ("erf", -1), ("sigmoid", 0)])
def test_saturation_is_exact_and_never_overshoots(program, kind, name, low):
    x = np.concatenate([[-np.inf, -1000], np.linspace(3, 20, 50000), [1000, np.inf]])
    y = program(f"{kind}_{name}", x)
    assert [*y[:2], *y[-2:], y.max()] == [low, low, 1, 1, 1]


@pytest.mark.parametrize(("name", "start", "stop"), [("tanh", 7.3, 7.8), ("erf", 3.4, 3.65)])
def test_no_float_near_the_clamp_exceeds_one(program, name, start, stop):
    x = np.arange(*np.float32([start, stop]).view(np.int32), dtype=np.int32).view(np.float32)
    assert max(program(f"v_{name}", part).max() for part in np.array_split(x, 9)) == 1


@pytest.mark.parametrize("kind", DTYPES)
def test_values_at_zero_are_exact(program, kind):
    results = [program(f"{kind}_{name}", [0])[0] for name in ("exp", "cos", "sigmoid")]
    assert results == [1, 1, 0.5]


@pytest.mark.parametrize("kind", ["f32", "f64"])
@pytest.mark.parametrize("name", EXACT)
def test_exact_functions_match_numpy(program, kind, name):
    operands = operand_pairs(DTYPES[kind])[: EXACT[name].nin]
    assert_identical(program(f"{kind}_{name}", *operands), EXACT[name](*operands))


@pytest.mark.parametrize("kind", ["f32", "f64"])
@pytest.mark.parametrize("name", EXTREMES)
def test_extremes_propagate_nan(program, kind, name):
    x, y = operand_pairs(DTYPES[kind])
    np.testing.assert_array_equal(program(f"{kind}_{name}", x, y), EXTREMES[name](x, y))


@pytest.mark.parametrize("name", ["fmod", "mod", "floordiv"])
def test_vector_remainders_match_numpy(program, name):
    random = np.random.default_rng(0)
    b = np.float32(random.normal(0, 10, 8000))
    multiples = np.rint(random.normal(size=8000) * 10 ** random.uniform(0, 6, 8000))
    near_multiples = np.float32(b * multiples)
    a, b = np.hstack([[near_multiples, b], operand_pairs(np.float32)])
    a, b = np.array([a, b])[:, program.takes(a, b, np.fmod(a, b), np.mod(a, b))]
    assert_identical(program(f"v_{name}", a, b), EXACT[name](a, b))


@pytest.mark.parametrize("kind", DTYPES)
def test_atan2_in_every_quadrant(program, kind):
    y, x = operand_pairs(DTYPES[kind]).astype(np.float64)
    y, x = np.array([y, x])[:, program.takes(y, x, np.arctan2(y, x)) | (kind != "v")]
    tolerance = F64_TOLERANCE if kind == "f64" else 2 * PRECISE_TOLERANCE
    check_error(f"{kind}_atan2", program(f"{kind}_atan2", y, x), np.arctan2(y, x), tolerance)


@pytest.mark.parametrize("kind", DTYPES)
def test_pow_over_its_whole_range(program, kind):
    tolerance = F64_TOLERANCE if kind == "f64" else PRECISE_TOLERANCE
    dtype, random = DTYPES[kind], np.random.default_rng(0)
    base = random.uniform(0.5, 2, 4000)
    power = random.uniform(-1.05, 1.05, 4000) * np.log(np.finfo(dtype).max) / np.log(base)
    operands = np.hstack([operand_pairs(dtype), [base, power], [-base, np.rint(power)]])
    x, y = operands.astype(dtype).astype(np.float64)
    x, y = np.array([x, y])[:, program.takes(x, y, np.power(x, y)) | (kind != "v")]
    check_error(f"{kind}_pow", program(f"{kind}_pow", x, y), np.power(x, y), tolerance)


@pytest.mark.parametrize("kind", DTYPES)
def test_pow_is_exact_on_integers(program, kind):
    limit = 2 ** np.finfo(DTYPES[kind]).nmant
    cases = [(x, y, x**y) for x in range(-300, 300) for y in range(53) if abs(x**y) < 2 * limit]
    x, y, expected = np.array(cases, np.float64).T
    np.testing.assert_array_equal(program(f"{kind}_pow", x, y), expected)


@pytest.mark.parametrize("function", ["f16_to_f32", "v_load_half"])
def test_every_half_widens_exactly(program, function):
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    assert_identical(program(function, halves), halves.astype(np.float32))


@pytest.mark.parametrize("kind", ["f32", "f64"])
def test_halves_round_to_nearest_even(program, kind):
    dtype = DTYPES[kind]
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(dtype)
    ties = (halves + np.append(halves[1:], dtype(65536))) / 2
    near_ties = [ties, -np.nextafter(ties, 0), np.nextafter(ties, np.inf)]
    x = np.concatenate([halves, *near_ties, special_values(dtype), random_bits(dtype, 2000)])
    assert_identical(program(f"{kind}_to_f16", x), x.astype(np.float16))


@pytest.mark.parametrize(
    ("compiler", "level"), [("gcc", "-O0"), ("clang", "-O0"), ("gcc", "-Os"), ("aarch64", "-O0")]
)
def test_nothing_is_needed_from_libm(compiler, level, tmp_path):
    """The optimised builds above show the same by linking without it."""
    if compiler == "aarch64":
        target, command = TARGETS["neon"], cross_compiler("aarch64-linux-none")
    else:
        target, command = find_target("native"), [require(compiler)]
    source, output = tmp_path / "probes.c", tmp_path / "probes.o"
    source.write_text(probe_source(target, PROBES))
    run([*command, *STRICT_FLAGS, level, "-fno-stack-protector", "-c", source, "-o", output])
    lines = run([require("nm"), "-u", output]).decode().splitlines()
    needed = {line.split()[-1].lstrip("_") for line in lines} - {"GLOBAL_OFFSET_TABLE_"}
    assert needed - {"memcpy", "memmove", "memset", "memcmp"} == {"read_input", "write_output"}
