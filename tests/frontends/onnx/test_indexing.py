"""Gathering, scattering, sorting and selecting."""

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

WINDOWS = np.arange(3)[:, None] * 2 + np.arange(4) + 1
REGULAR = [2, -1, [1, 3, 5], [4, 2, 0], [-3, -2], [2, 2], [[0, 1], [2, 3]], WINDOWS, WINDOWS.T]


@pytest.mark.parametrize("indices", REGULAR, ids=str)
@pytest.mark.parametrize("length", [9, "N"])
def test_regular_gather_is_a_view(indices, length):
    model = parse(f"(float[2, {length}, 3] x) => (y) {{ y = Gather<axis = 1>(x, i) }}", i=indices)
    assert "Gather" not in primitives_of(check(model, {"x": noise(2, 9, 3)}))


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize(
    "indices", [[-1, 0, 1], [[0, 3, 1], [-4, 2, 2]], np.zeros(0, int)], ids=str
)
def test_irregular_gather(indices, axis):
    check_node("Gather", {"x": noise(4, 5, 6)}, indices, axis=axis)
    check_node("Gather", {"x": noise(4, 5, 6), "i": np.array(indices, np.int32)}, axis=axis)


def test_index_out_of_range():
    with pytest.raises(ModelError, match="out of range"):
        imported(one_node("Gather", {"x": noise(4)}, [-5]))
    with pytest.raises(InputError, match="out of range"):
        node_result("Gather", {"x": noise(4), "i": np.array(4)})


def test_gather_elements_and_nd():
    x = noise(2, 4, 5)
    check_node("GatherElements", {"x": x, "i": np.array([[[0, -1], [3, 1], [2, 2]]])}, axis=1)
    check_node("GatherND", {"x": x, "i": np.array([[1, -1], [0, 2]])})
    check_node("GatherND", {"x": x, "i": np.array([[[1], [3]], [[0], [-2]]])}, batch_dims=1)


@pytest.mark.parametrize("order, primitive", [(1, "Overwrite"), (-1, "Scatter")])
def test_scatter_into_a_box_is_an_overwrite(order, primitive):
    indices = np.stack(np.meshgrid([1, 2][::order], [-3, -2, -1], indexing="ij"), -1)
    model = parse(
        "(float[4, 5, 2] x, float[2, 3, 2] u) => (y) { y = ScatterND(x, i, u) }", i=indices
    )
    network = check(model, {"x": noise(4, 5, 2), "u": noise(2, 3, 2)})
    assert primitives_of(network) & {"Overwrite", "Scatter"} == {primitive}


@pytest.mark.parametrize("reduction", ["add", "mul", "max", "min"])
def test_scatter_combines_repeated_indices(reduction):
    feeds = {"x": noise(3, 4), "i": np.array([[1, 1], [-1, 3]]), "u": noise(2, 2)}
    check_node("ScatterElements", feeds, axis=1, reduction=reduction)
    feeds = {"x": noise(3, 4), "i": np.array([[2], [2]]), "u": noise(2, 4)}
    check_node("ScatterND", feeds, reduction=reduction)


def test_scatter_mean_counts_the_original_and_rounds_down():
    feeds = {"x": np.array([-1, 5]), "i": np.array([0, 0]), "u": np.array([-2, -4])}
    assert_same(node_result("ScatterElements", feeds, opset=29, reduction="mean"), [-3, 5])


def test_tensor_scatter_wraps_around():
    cache, update = noise(2, 4, 3), noise(2, 2, 3)
    feeds = {"cache": cache, "update": update, "starts": np.array([1, 3])}
    want = cache.copy()
    want[0, 1:3], want[1, [3, 0]] = update
    assert_same(node_result("TensorScatter", feeds, opset=24, mode="circular"), want)


@pytest.mark.parametrize("largest", [0, 1])
def test_top_k_breaks_ties_by_position(largest):
    x = noise(7, 3).round()
    check_node("TopK", {"x": x}, [1], outputs=2, axis=0, largest=largest)
    model = parse(
        f"""(float[N, 3] x, int64[1] k) => (v, i) {{
            v, i = TopK<axis = 0, largest = {largest}>(x, k)
        }}"""
    )
    network = check(model, {"x": x, "k": [4]}, {"x": x[:2], "k": [2]})
    with pytest.raises(InputError, match="cannot choose"):
        run(network, {"x": x, "k": [8]})


def test_non_zero_with_open_dims():
    model = parse("(float[A, B, 2] x) => (y) { y = NonZero(x) }")
    samples = [noise(3, 4, 2).round(), noise(1, 1, 2), 0 * noise(2, 2, 2)]
    check(model, *({"x": x} for x in samples))


@pytest.mark.parametrize("options", [{}, {"axis": -1}])
def test_compress(options):
    check_node("Compress", {"x": noise(2, 4), "keep": np.array([True, False, True])}, **options)


@pytest.mark.parametrize("ascending", [0, 1])
@pytest.mark.parametrize("options", [{}, {"axis": 0}, {"axis": -1}])
def test_unique(options, ascending):
    x = np.random.default_rng(0).integers(0, 3, (6, 3))[[0, 1, 2, 0, 3, 4, 1]][:, [1, 0, 1, 2]]
    check_node("Unique", {"x": x}, outputs=4, sorted=ascending, **options)


@pytest.mark.parametrize("centred", [0, 1])
def test_non_max_suppression(centred):
    feeds = {"boxes": abs(noise(2, 30, 4)), "scores": noise(2, 3, 30), "most": np.array([9])}
    limits = np.array([[0.2], [0.1]], np.float32)
    check_node("NonMaxSuppression", feeds, *limits, center_point_box=centred)
