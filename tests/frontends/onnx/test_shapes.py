"""Operators that rearrange, with fixed, open and data-dependent sizes."""

import itertools

import numpy as np
import pytest
from support.onnx_models import (
    assert_same,
    check,
    check_node,
    imported,
    node_result,
    noise,
    one_node,
    parse,
    primitives_of,
    run,
)

from wavekiln.errors import InputError, ModelError
from wavekiln.ir.interface import TIME

INT_MAX, INT_MIN = 2**63 - 1, -(2**63)


@pytest.mark.parametrize("shape", [(4, 6), (0, -1), (-1, 0, 2), (2, 0, 2, -1), (-1,)])
def test_reshape_from_constants_and_from_data(shape):
    check_node("Reshape", {"x": noise(2, 3, 4)}, shape)
    check_node("Reshape", {"x": noise(2, 3, 4), "shape": np.array(shape)})


def test_reshape_allows_zero():
    check_node("Reshape", {"x": noise(0, 3)}, [3, 0], allowzero=1)


def test_arithmetic_on_shapes_leaves_only_views():
    model = parse(
        """(float[B, T, 6] x) => (y) {
            shape = Shape(x)  batch = Gather(shape, zero)  last = Gather(shape, two)
            half = Div(last, two)  new = Concat<axis = 0>(batch, free, half)  y = Reshape(x, new)
        }""",
        zero=[0],
        two=[2],
        free=[-1],
    )
    assert primitives_of(check(model, {"x": noise(2, 5, 6)}, {"x": noise(1, 1, 6)})) == {"Reshape"}
    assert imported(model, stream={"x": 1}).graph.outputs[0].shape == (1, 2 * TIME.dim, 3)


@pytest.mark.parametrize("step", [1, 2, -1, -3])
def test_slices_of_an_open_axis(step):
    for start, end in itertools.product([0, 2, 9, -1, -4, INT_MIN], [0, 3, -2, 99, INT_MIN]):
        model = parse(
            "(float[N] x) => (y) { y = Slice(x, start, end, axis, step) }",
            start=[start],
            end=[end],
            axis=[-1],
            step=[step],
        )
        check(model, *({"x": noise(length)} for length in (1, 3, 7)))


@pytest.mark.parametrize("step", [2, -1])
def test_slice_with_ends_from_data(step):
    model = parse(
        "(float[6] x, int64[1] a, int64[1] b) => (y) { y = Slice(x, a, b, axis, step) }",
        axis=[0],
        step=[step],
    )
    ends = itertools.product([-9, -2, 0, 3, 9, INT_MIN], repeat=2)
    check(model, *({"x": noise(6), "a": [a], "b": [b]} for a, b in ends))


def test_backward_slice_to_the_largest_integer_is_empty():
    # The specification clamps that end to the last index; ONNX Runtime does not.
    assert node_result("Slice", {"x": noise(3, 4)}, [-1], [INT_MAX], [1], [-1]).shape == (3, 0)


def test_attribute_forms_of_old_opsets():
    x = {"x": noise(1, 4, 6)}
    check_node("Slice", x, opset=9, starts=[1, -4], ends=[3, 99], axes=[1, 2])
    check_node("Pad", x, opset=9, pads=[0, 1, 2, 0, 0, -1], value=1.5)
    check_node("Squeeze", x, opset=9)
    check_node("Unsqueeze", x, opset=11, axes=[-1, 1])
    check_node("Split", x, opset=9, outputs=2, axis=2, split=[1, 5])


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
@pytest.mark.parametrize("length, pads", [(5, (2, 3)), (3, (7, 9)), (1, (2, 0)), (4, (0, 0))])
def test_padding_of_any_length(mode, length, pads):
    x = noise(2, length)
    want = np.pad(x, [(0, 0), pads], mode)
    assert_same(node_result("Pad", {"x": x}, pads, None, [-1], mode=mode), want)
    assert_same(node_result("Pad", {"x": x, "pads": np.array(pads)}, None, [1], mode=mode), want)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_negative_padding_crops_first(mode):
    x = noise(6)
    assert_same(node_result("Pad", {"x": x}, [-2, 3], mode=mode), np.pad(x[2:], (0, 3), mode))


def test_padding_with_a_value_from_data():
    feeds = {"x": noise(2, 3), "pads": np.array([1, -1, 0, 2]), "value": np.array(4, np.float32)}
    check_node("Pad", feeds)


def test_reflection_on_an_open_axis_is_checked():
    model = parse('(float[N] x) => (y) { y = Pad<mode = "reflect">(x, pads) }', pads=[3, 1])
    network = check(model, {"x": noise(4)})
    with pytest.raises(InputError, match="reflection of 3"):
        run(network, {"x": noise(3)})


def test_expand_broadcasts_both_ways():
    check_node("Expand", {"x": noise(3, 1)}, [2, 1, 4])
    model = parse("(float[N, 3] x, int64[2] shape) => (y) { y = Expand(x, shape) }")
    sizes = [(1, [4, 1]), (4, [1, 3]), (2, [2, 3])]
    network = check(model, *({"x": noise(rows, 3), "shape": shape} for rows, shape in sizes))
    with pytest.raises(InputError, match="cannot expand"):
        run(network, {"x": noise(2, 3), "shape": [4, 3]})


def test_squeeze_without_axes_never_guesses():
    network = check(parse("(float[N, 1] x) => (y) { y = Squeeze(x) }"), {"x": noise(3, 1)})
    with pytest.raises(InputError, match="Squeeze without axes"):
        run(network, {"x": noise(1, 1)})


@pytest.mark.parametrize(
    "kind, constants, options",
    [
        ("Flatten", [], {"axis": 0}),
        ("Flatten", [], {"axis": -1}),
        ("Transpose", [], {}),
        ("Tile", [[1, 2, 1, 3]], {}),
        ("Tile", [[1, 0, 1, 1]], {}),
        ("Split", [], {"outputs": 3, "num_outputs": 3, "axis": 1}),
        ("Split", [[0, 4]], {"outputs": 2, "axis": -2}),
        ("Trilu", [-1], {}),
        ("Trilu", [2], {"upper": 0}),
        ("DepthToSpace", [], {"blocksize": 2}),
        ("DepthToSpace", [], {"blocksize": 2, "mode": "CRD"}),
        ("SpaceToDepth", [], {"blocksize": 2}),
        ("ReverseSequence", [[3, 8]], {"batch_axis": 0, "time_axis": 1}),
        ("Shape", [], {"start": 1, "end": -1}),
    ],
)
def test_rearrangement(kind, constants, options):
    check_node(kind, {"x": noise(2, 8, 4, 6)}, *constants, **options)


def test_empty_tensors_as_inputs_constants_and_outputs():
    model = parse(
        """(float[2, 0] none, float[2, 3] x) => (empty, y) {
            empty = Add(none, stored)  y = Concat<axis = 1>(empty, x, stored)
        }""",
        stored=noise(2, 0),
    )
    check(model, {"none": noise(2, 0), "x": noise(2, 3)})


@pytest.mark.parametrize(
    "kind, constants, options",
    [
        ("Reshape", [[5, -1]], {}),
        ("Reshape", [[-1, -1]], {}),
        ("Expand", [[4, 3]], {}),
        ("Squeeze", [[0]], {}),
        ("Transpose", [], {"perm": [0, 0]}),
        ("Split", [[1, 3]], {"outputs": 2}),
        ("Slice", [[0], [1], [0], [0]], {}),
        ("Pad", [[1, 1]], {}),
        ("Pad", [[0] * 4], {"mode": "mirror"}),
        ("Tile", [[-1, 1]], {}),
    ],
)
def test_impossible_shape_names_the_node(kind, constants, options):
    with pytest.raises(ModelError, match=rf"node '{kind} y0' \({kind}\)"):
        imported(one_node(kind, {"x": noise(2, 3)}, constants, **options))
