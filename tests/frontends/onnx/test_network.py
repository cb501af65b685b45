"""A model's interface, cutting it, and what is said about unsupported nodes."""

import pickle
import runpy
from pathlib import Path

import numpy as np
import onnx
import pytest
from support.onnx_models import assert_same, check, imported, noise, parse, run

from wavekiln.errors import InputError, UnsupportedError
from wavekiln.ir import Parameter

CHAIN = """(float[N, 3] x, float[3] gain) => (y) {
    a = Relu(x)  b = Mul(a, gain)  y = Tanh(b)
}"""


def test_unsorted_nodes():
    model, feeds = parse(CHAIN), {"x": noise(2, 3), "gain": noise(3)}
    model.graph.node.reverse()
    assert_same(run(imported(model), feeds)["y"], np.tanh(feeds["x"].clip(0) * feeds["gain"]))


def test_outputs_that_are_inputs_weights_or_each_other():
    model = parse(
        "(float[2] x) => (float[2] x, y, z, float[2] w) { y = Neg(x)  z = Identity(y) }", w=noise(2)
    )
    check(model, {"x": noise(2) + 1})


def test_unused_inputs_stay_and_dead_nodes_do_not_matter():
    model = parse("(float[2] a, float[2] x, int64[1] b) => (y) { y = Neg(x)  z = Mystery(a) }")
    assert imported(model).input_names == ("a", "x", "b")


@pytest.mark.parametrize("name", ["int", '*/ "%s" ??/\n', "ギター"])
def test_any_name_is_kept(name):
    model = parse("(float[2] x) => (y) { y = Neg(x) }")
    model.graph.input[0].name = model.graph.node[0].input[0] = model.graph.node[0].name = name
    network = check(model, {name: noise(2)})
    assert network.input_names == (name,) and network.graph.nodes[0].origin == name


def test_initializer_listed_as_an_input_is_a_weight():
    model, x = parse(CHAIN, gain=noise(3)), noise(2, 3)
    assert check(model, {"x": x}).input_names == ("x",)
    silenced = imported(model, values={"gain": np.zeros(3)})
    assert_same(run(silenced, {"x": x})["y"], 0 * x)


def test_which_tensors_are_parameters():
    model = parse(
        """(float[2] x) => (y) {
            one = Constant<value = float[1] {1}>()  pair = Constant<value_floats = [1.0, 2.0]>()
            y = Sum(x, one, pair, scalar, single)
        }""",
        scalar=np.float32(3),
        single=np.array([4], np.float32),
    )
    primitives = [node.primitive for node in check(model, {"x": noise(2)}).graph.nodes]
    assert [x.array.tolist() for x in primitives if isinstance(x, Parameter)] == [[1, 2], [4]]


def test_value_must_fit_its_input():
    with pytest.raises(InputError, match="'n' does not fit its type, int64"):
        imported(parse("(int64 n) => (y) { y = Neg(n) }"), values={"n": np.array(1.5)})


def test_cut_keeps_the_inputs_that_it_needs():
    network = imported(parse(CHAIN), inputs=["a"], outputs=["b"])
    assert (network.input_names, network.output_names) == (("a", "gain"), ("b",))
    assert_same(run(network, {"a": noise(4, 3), "gain": noise(3)})["b"], noise(4, 3) * noise(3))


def test_cut_avoids_an_unsupported_node():
    model = parse("(string[2] s) => (y) <float[2] a> { a = local.Mystery(s)  y = Neg(a) }")
    assert_same(run(imported(model, inputs=["a"]), {"a": noise(2)})["y"], -noise(2))


def test_cut_at_one_of_several_outputs_of_a_node():
    model = parse("(float[4] x) => (y) { a, b = Split<num_outputs = 2>(x)  y = Sub(a, b) }")
    got = run(imported(model, inputs=["a"]), {"a": noise(2), "x": noise(4)})["y"]
    assert_same(got, noise(2) - noise(4)[2:])


def test_cut_at_an_unknown_name():
    with pytest.raises(InputError, match="'c': no tensor has that name"):
        imported(parse(CHAIN), outputs=["c"])


def test_all_unsupported_nodes_are_listed():
    model = parse(
        """(float[2] x, int64[1] axes, bool flag) => (y, z) {
            [first] a = local.Mystery(x)
            [second] b = Relu<leak = 1>(a)
            [third] z = Unsqueeze(x, axes)
            [choice] y = If(flag) <
                then_branch = t () => (r) { [fourth] r = Riddle(b) },
                else_branch = e () => (s) { s = Neg(b) }
            >
        }"""
    )
    with pytest.raises(UnsupportedError) as caught:
        imported(model)
    assert str(pickle.loads(pickle.dumps(caught.value))).splitlines() == [
        "4 nodes are not supported:",
        "  node 'first' (local.Mystery): the operator is not supported in opset 1",
        "  node 'second' (Relu): the attribute 'leak' is not supported",
        "  node 'third' (Unsqueeze): the input 'axes' must be known at compile time",
        "  node 'choice' (If): node 'fourth' (Riddle): the operator is not supported in opset 21",
    ]


@pytest.mark.parametrize(
    "text, opset, reason",
    [
        ("(seq(float) s) => (y) { y = SequenceLength(s) }", 21, "only tensors"),
        ("(string[1] s) => (y) { y = Identity(s) }", 21, "string"),
        ("(float[1] x) => (y) { y = SequenceConstruct(x) }", 21, "is a sequence"),
        ("(float[1] x) => (y) { y = Neg(x) }", 999, "too new"),
    ],
)
def test_unsupported_interface(text, opset, reason):
    with pytest.raises(UnsupportedError, match=reason):
        imported(parse(text, opset))


def test_long_chain_needs_no_recursion():
    model = parse("(float[2] t0) => (t3000) { }")
    for place in reversed(range(3000)):
        model.graph.node.append(onnx.helper.make_node("Neg", [f"t{place}"], [f"t{place + 1}"]))
    assert_same(run(imported(model), {"t0": noise(2)})["t3000"], noise(2))


def test_page_of_operators_is_current():
    tool = runpy.run_path(str(Path(__file__).parents[3] / "tools" / "list_operators.py"))
    assert tool["PAGE"].read_text(encoding="utf-8") == tool["page"](), "run tools/list_operators.py"
