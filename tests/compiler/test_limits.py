"""Models past a limit are refused before the memory or the time is spent."""

import tracemalloc

import numpy as np
import onnx
import pytest
from support.onnx_models import check, noise, parse

import wavekiln as wk
from wavekiln.frontends import limits


def doubling_functions(levels):
    header = '<domain: "local", opset_import: ["": 21, "local": 1]>'
    functions = [
        f"{header} F{n} (a) => (c) {{ b = local.F{n + 1}(a)  c = local.F{n + 1}(b) }}"
        for n in range(levels)
    ]
    last = f"{header} F{levels} (a) => (b) {{ b = Neg(a) }}"
    return parse(" ".join(["(float[2] x) => (y) { y = local.F0(x) }", *functions, last]))


def nested_loops(levels):
    body = "u0 = Neg(v0)"
    for n in range(levels):
        head = f"b (int64 i{n}, bool c{n}, float[1] v{n}) => (c{n}, u{n})"
        body = f'u{n + 1} = Loop(count, "", v{n + 1}) <body = {head} {{ {body} }}>'
    return parse(f"(float[1] v{levels}) => (u{levels}) {{ {body} }}", count=2)


def huge_sparse_tensor():
    model = parse("(float[1] x) => (y) { y = Add(x, w) }")
    values, places = (onnx.numpy_helper.from_array(x, "w") for x in (noise(1), np.int64([0])))
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, places, [2**31]))
    return model


BEYOND = {
    "more than 1,000,000 nodes": doubling_functions(30),
    "^the model expands": nested_loops(20),
    "nested more than 32 deep": doubling_functions(40),
    "sparse tensor 'w' would take 8,192 MiB": huge_sparse_tensor(),
    "needs 32 GiB; the limit is 16 GiB": parse(
        "(float[1] x) => (y) { y = Expand(x, n) }", n=[2**33]
    ),
    "its length is 1,073,741,824": parse("(float[1, 8, 1] x) => (y) { y = DFT(x, n) }", n=2**30),
    "a product of more than 32 open dims": parse(
        "(float[n] x) => (y) { v0 = Shape(x)  "
        + " ".join(f"v{n + 1} = Mul(v{n}, v{n})" for n in range(8))
        + " y = ConstantOfShape(v8) }"
    ),
    "multiply-adds, which is the limit": parse(
        "(float[1] x) => (y) { c = ConstantOfShape(n)  s = MatMul(c, c)  y = Add(x, s) }",
        n=[8000, 8000],
    ),
    "a constant of the node 'Expand e' needs 4,096 MiB": parse(
        "(float[1] x) => (y) { e = Expand(w, n)  s = ReduceSum(e)  y = Add(x, s) }",
        w=noise(1, 2),
        n=[2**29, 2],
    ),
    "4,096 MiB; the limit is 256 MiB": parse(
        "(float[3] x) => (y) { r = Range(a, n, b)  i = Mod(r, c)  y = Gather(x, i) }",
        a=0,
        b=1,
        c=3,
        n=2**29,
    ),
}


@pytest.mark.parametrize("cause", BEYOND)
def test_refused_before_allocating(cause):
    tracemalloc.start()
    try:
        with pytest.raises(wk.Error, match=cause):
            wk.compile(BEYOND[cause])
        assert tracemalloc.get_traced_memory()[1] < 50 << 20
    finally:
        tracemalloc.stop()


def test_unrolled_steps_count_as_nodes(monkeypatch):
    monkeypatch.setattr(limits, "MOST_NODES", 50)
    text = """(float[1] x) => (y) {
        y = Loop(count, "", x) <body = b (int64 i, bool c, float[n] v) => (d, u) {
            d = Identity(c)  u = Concat<axis = 0>(v, x)
        }>
    }"""
    with pytest.raises(wk.ModelError, match="more than 50 nodes"):
        wk.compile(parse(text, count=30))


def test_sizes_whose_formula_explodes_are_computed_at_run_time():
    steps = " ".join(f"a{n} = Div(v{n}, three)  v{n + 1} = Sub(v{n}, a{n})" for n in range(30))
    text = f"(float[n] x) => (y) {{ v0 = Shape(x)  {steps}  y = ConstantOfShape(v30) }}"
    model = parse(text, three=[3])
    check(model, {"x": noise(500_000)})


def test_a_huge_file_is_not_read(tmp_path):
    with (tmp_path / "huge.onnx").open("wb") as file:
        file.truncate(3 << 30)
    with pytest.raises(wk.ModelError, match=r"huge\.onnx: .* at most 2 GiB"):
        wk.compile(tmp_path / "huge.onnx")


def test_json_of_countless_lists_is_not_parsed(tmp_path):
    (tmp_path / "lists.nam").write_bytes(b"[%s[]]" % (b"[]," * 2**21))
    with pytest.raises(wk.UnsupportedError, match="2,097,154 lists and objects"):
        wk.compile(tmp_path / "lists.nam")


@pytest.mark.parametrize("shape", [(), (1, 1)])
def test_an_open_dim_is_reshaped_to_one_element(shape):
    model = wk.compile(lambda x: x.reshape(shape) * 2, example=(noise(1),), shapes={"x": (None,)})
    assert model(noise(1)) == 2 * noise(1).reshape(shape)
    with pytest.raises(wk.InputError):
        model(noise(2))


@pytest.mark.slow
def test_compiling_keeps_few_copies_of_the_weights(tmp_path):
    """Winograd's transform alone makes these weights 1.8 times as large."""
    weights = {f"w{n}": noise(384, 384, 3, 3) for n in range(6)}
    layers = " ".join(f"x{n + 1} = Conv <pads = [1, 1, 1, 1]> (x{n}, w{n})" for n in range(6))
    path = tmp_path / "wide.onnx"
    onnx.save(parse(f"(float[1, 384, 28, 28] x0) => (x6) {{ {layers} }}", **weights), path)
    size = path.stat().st_size
    assert wk.compile(path).report.weight_bytes > 1.7 * size
    path.write_bytes(path.read_bytes() + b"\x28\x01")  # a model_version, so that it is new
    for most in (3.6, 2):  # the second time, it comes from the cache
        tracemalloc.start()
        wk.compile(path)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < most * size


def test_a_cached_recipe_does_not_hold_quantised_weights(tmp_path, monkeypatch):
    monkeypatch.setenv("WAVEKILN_CACHE", str(tmp_path))
    rng = np.random.default_rng(0)
    tables = {name: rng.integers(-128, 128, (1024, 1024), np.int8) for name in "ab"}
    text = "(int64[2] i) => (y, z) { y = Gather(a, i)  z = Gather(b, i) }"
    for _ in range(2):
        got = wk.compile(parse(text, **tables))(np.int64([5, 900]))
        np.testing.assert_array_equal(got, [table[[5, 900]] for table in tables.values()])
    assert sum(x.stat().st_size for x in (tmp_path / "architectures").iterdir()) < 1 << 19
