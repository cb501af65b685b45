"""Branches, loops, sequences and functions."""

import numpy as np
import pytest
from support.onnx_models import assert_same, check, imported, noise, parse, primitives_of, run

import wavekiln as wk
from wavekiln.errors import InputError, ModelError, UnsupportedError

CHOICE = """(bool flag, float[3] x) => (y) {
    y = If(flag) <
        then_branch = a () => (r) { r = Mul(x, w) },
        else_branch = b () => (s) { s = Concat<axis = 0>(x, w) }
    >
}"""
DOUBLING = """(int64 most, bool go, float[2] x) => (last, trail) {
    last, trail = Loop(%s, x) <body = b (int64 i, bool on, float[2] v) => (more, next, frame) {
        next = Add(v, v)  peak = ReduceMax<keepdims = 0>(next)  more = Less(peak, ceiling)
        step = Cast<to = 1>(i)  frame = Mul(next, step)
    }>
}"""


def test_branch_chosen_at_run_time():
    feeds = [{"flag": flag, "x": noise(3)} for flag in (True, False)]
    assert "Branch" in primitives_of(check(parse(CHOICE, w=noise(3) + 1), *feeds))


def test_known_branch_is_inlined():
    feeds = {"flag": np.array(False), "x": noise(3)}
    network = check(parse(CHOICE, w=noise(3)), feeds, values={"flag": feeds["flag"]})
    assert primitives_of(network) == {"Concat", "Parameter"}


def test_branch_that_does_not_fit_fails_only_when_taken():
    network = imported(parse(CHOICE, w=noise(2)))
    assert_same(run(network, {"flag": False, "x": noise(3)})["y"], [*noise(3), *noise(2)])
    with pytest.raises(InputError, match="do not broadcast"):
        run(network, {"flag": True, "x": noise(3)})


def test_branches_of_different_ranks():
    model = parse(
        """(float[2, N] x) => (y) {
            n = Shape<start = 1>(x)  single = Equal(n, one)
            y = If(single) <
                then_branch = a () => (r) { r = Squeeze(x, one) },
                else_branch = b () => (s) { s = Identity(x) }
            >
        }""",
        one=[1],
    )
    network = check(model, {"x": noise(2, 1)})
    with pytest.raises(InputError, match="another rank"):
        run(network, {"x": noise(2, 3)})
    check(model, {"x": noise(2, 3)}, shapes={"x": (2, 3)})


@pytest.mark.parametrize("operands", ["most, go", '"", go', "endless, go"])
def test_loop_that_stops(operands):
    model = parse(DOUBLING % operands, ceiling=np.float32(50), endless=np.int64(2**63 - 1))
    x = np.array([1, 2], np.float32)
    network = check(model, *({"most": most, "go": True, "x": x} for most in (2, 99)))
    assert run(network, {"most": 5, "go": False, "x": x})["trail"].shape == (0, 2)


def test_huge_limit_from_an_input_reserves_only_the_steps_taken():
    model = wk.compile(parse(DOUBLING % "most, go", ceiling=np.float32(10)))
    for most, steps in ((2**63 - 1, 3), (2**40, 3), (9, 3), (2, 2), (-1, 0)):
        _, trail = model(most, True, np.array([1, 2], np.float32))
        assert_same(trail, np.array([[0, 0], [4, 8], [16, 32]], np.float32)[:steps])


def test_counted_loop_keeps_fixed_shapes():
    model = parse(
        """(float[2] x) => (last, trail) {
            last, trail = Loop(count, go, x) <body = b (int64 i, bool on, float[2] v) => (c, n, f) {
                c = Identity(on)  n = Mul(v, x)  f = Neg(v)
            }>
        }""",
        count=4,
        go=True,
    )
    network = check(model, {"x": noise(2)})
    assert "Scan" in primitives_of(network) and network.graph.outputs[1].shape == (4, 2)


def test_loop_with_a_growing_carry_needs_a_known_count():
    model = parse(
        """(int64 count, float[2] x) => (y) {
            y = Loop(count, "", x) <body = b (int64 i, bool on, float[N] v) => (c, n) {
                c = Identity(on)  n = Concat<axis = 0>(v, x)
            }>
        }"""
    )
    check(model, {"count": 3, "x": noise(2)}, values={"count": np.array(3)})
    with pytest.raises(UnsupportedError, match="carried shape changes"):
        imported(model)


def test_carry_that_grows_by_slices_is_unrolled():
    model = parse(
        """(float[3] x) => (y) {
            y = Loop(count, "", x) <body = b (int64 i, bool on, float[N] v) => (c, n) {
                c = Identity(on)  start = Reshape(i, one)  end = Add(start, one)
                piece = Slice(x, start, end)  n = Concat<axis = 0>(v, piece)
            }>
        }""",
        count=3,
        one=[1],
    )
    check(model, {"x": noise(3)})


def test_scan_with_axes_and_directions():
    model = parse(
        """(float[2] start, float[2, T] a, float[T, 2] b) => (last, ys) {
            last, ys = Scan<
                num_scan_inputs = 2, scan_input_axes = [1, 0], scan_input_directions = [1, 0],
                scan_output_axes = [-1], scan_output_directions = [1],
                body = step (float[2] s, float[2] p, float[2] q) => (next, y) {
                    scaled = Mul(s, p)  next = Add(scaled, q)  y = Sub(next, start)
                }
            >(start, a, b)
        }"""
    )
    check(model, *({"start": noise(2), "a": noise(2, n), "b": noise(n, 2)} for n in (1, 5)))


def test_sequences():
    model = parse(
        """(float[5, 2] x, int64 which) => (y, picked, length) {
            rows = SplitToSequence<keepdims = 0>(x)  picked = SequenceAt(rows, which)
            fewer = SequenceErase(rows, back)  more = SequenceInsert(fewer, picked, back)
            mapped = SequenceMap<body = b (float[2] v, float[2] w) => (float[2] r) {
                r = Mul(v, w)
            }>(more, picked)
            length = SequenceLength(fewer)  y = ConcatFromSequence<axis = 1, new_axis = 1>(mapped)
        }""",
        back=-2,
    )
    check(model, {"x": noise(5, 2), "which": 1}, {"x": noise(5, 2), "which": -1})


def test_loop_fills_a_sequence():
    model = parse(
        """(float[3, 2] x) => (y) {
            none = SequenceEmpty()
            all = Loop(count, "", none) <body = b (int64 i, bool on, seq(float) s) => (c, t) {
                c = Identity(on)  row = Gather(x, i)  t = SequenceInsert(s, row)
            }>
            y = ConcatFromSequence<axis = 0>(all)
        }""",
        count=3,
    )
    check(model, {"x": noise(3, 2)})


APPENDING = """(int64 count, float[N, 2, 3] x, float[2, 3] h) => (y, last, length, end, frames) {
    some = SequenceConstruct(h)
    all, last, frames = Loop(count, "", some, h) <
        body = b (int64 i, bool on, seq(float[2, 3]) s, float[2, 3] v) => (c, u, next, row) {
            c = Identity(on)  row = Gather(x, i)  next = Add(v, row)
            t = SequenceInsert(s, next)  %s
        }
    >
    y = ConcatFromSequence<%s>(all)  length = SequenceLength(all)  end = SequenceAt(all, back)
}"""


@pytest.mark.parametrize("join", ["axis = 0", "axis = -1", "axis = -2, new_axis = 1"])
def test_loop_of_unknown_length_appends_to_a_sequence(join):
    model = parse(APPENDING % ("u = SequenceInsert(t, row)", join), back=-2)
    check(model, *({"count": n, "x": noise(n, 2, 3), "h": noise(2, 3)} for n in (1, 4)))


@pytest.mark.parametrize(
    "rest",
    [
        "u = SequenceErase(t)",
        "u = SequenceInsert(t, row, back)",
        "u = SequenceConstruct(row)",
        "old = SequenceAt(t, back)  u = SequenceInsert(t, old)",
    ],
)
def test_loop_of_unknown_length_does_nothing_else_to_a_sequence(rest):
    with pytest.raises(UnsupportedError, match="length"):
        imported(parse(APPENDING % (rest, "axis = 0"), back=-2))


def test_optionals():
    model = parse(
        """(float[2] x) => (y, has) {
            some = Optional(x)  y = OptionalGetElement(some)  has = OptionalHasElement(some)
        }"""
    )
    check(model, {"x": noise(2)})


def test_local_functions_with_attributes_and_defaults():
    model = parse(
        """(float[9] x) => (y, z) { y = local.Twice<slope = 0.5>(x)  z = local.Leak(x) }
        <domain: "local", opset_import: ["": 21]>
        Leak <rate: float = 0.25> (a) => (b) { b = LeakyRelu<alpha: float = @rate>(a) }
        <domain: "local", opset_import: ["": 21, "local": 1]>
        Twice <slope> (a) => (b) {
            c = local.Leak<rate: float = @slope>(a)  b = local.Leak<rate: float = @slope>(c)
        }"""
    )
    check(model, {"x": noise(9)})


def test_operator_defined_by_its_schema():
    model = parse("(float[5, 2] x) => (y) { y = CenterCropPad(x, shape) }", shape=[3, 5])
    check(model, {"x": noise(5, 2)})


def test_recursive_function():
    model = parse(
        """(float[2] x) => (y) { y = local.Again(x) }
        <domain: "local", opset_import: ["local": 1]> Again (a) => (b) { b = local.Again(a) }"""
    )
    with pytest.raises(ModelError, match="nested more than"):
        imported(model)
