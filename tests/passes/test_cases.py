"""Sizes that break what operators assume: a dim of 1 against N, and a squeeze that does nothing."""

import numpy as np
import onnx
import pytest
from support.checks import assert_close
from support.onnx_models import noise, parse, runtime_results
from support.targets import runner

import wavekiln as wk
from wavekiln.compiler.options import checked_options
from wavekiln.diagnostics.verification import Verifier

SQUEEZE = """
    n{0} = Shape<start = -1>({1})  single{0} = Equal(n{0}, one)
    {0} = If(single{0}) <
        then_branch = a () => (r{0}) {{ r{0} = Squeeze({1}, last) }},
        else_branch = b () => (s{0}) {{ s{0} = Identity({1}) }}
    >"""
NUMBERS = {"one": [1], "last": [-1]}


def assert_like_the_runtime(source, *all_shapes, run=None, **options):
    run = run or wk.compile(source, **options).run
    for shapes in all_shapes:
        names = [value.name for value in source.graph.input]
        feeds = {name: noise(*shape) + len(name) for name, shape in zip(names, shapes, strict=True)}
        got = run(feeds)
        for name, want in runtime_results(source, feeds).items():
            assert got[name].shape == want.shape
            assert_close(got[name], want, 1e-5)


RESIDUAL = parse(
    """(float[b, t, 64] x, float[c, u, 64] zz) => (y, total) {
        s = Add(x, zz)  p = MatMul(s, w)  y = Mul(p, x)  total = ReduceSum(zz)
    }""",
    w=noise(64, 64),
)


def test_either_side_may_be_one_on_any_axis():
    pairs = [(2, 5, 2, 5), (1, 5, 3, 5), (3, 5, 1, 5), (1, 5, 3, 1), (2, 1, 2, 9), (1, 1, 1, 1)]
    assert_like_the_runtime(RESIDUAL, *([(b, t, 64), (c, u, 64)] for b, t, c, u in pairs))


@pytest.mark.parametrize("shapes", [[(2, 5), (3, 5)], [(1, 5), (3, 4)]])
def test_dims_that_do_not_broadcast_are_refused(shapes):
    with pytest.raises(wk.InputError, match="must have length"):
        wk.compile(RESIDUAL)(*(noise(*shape, 64) for shape in shapes))


def test_the_usual_case_copies_nothing_more_and_weights_are_stored_once():
    both = wk.compile(RESIDUAL).report
    alone = wk.compile(
        RESIDUAL, shapes=dict.fromkeys(["x", "zz"], (range(2, 9), range(2, 999), 64))
    )
    assert both.weight_bytes == alone.report.weight_bytes
    assert sum(not kernel.nodes for kernel in both.kernels) <= 1  # the choice itself


@pytest.mark.parametrize(
    ("text", "all_shapes"),
    [
        (
            "(float[a, 3, 4] x, float[b, 4, 2] zz) => (y) { y = MatMul(x, zz) }",
            [[(a, 3, 4), (b, 4, 2)] for a, b in [(1, 5), (5, 1), (5, 5)]],
        ),
        (
            "(float[4] x, float[n] zz) => (y) { c = Less(x, zz)  y = Where(c, x, zz) }",
            [[(4,), (1,)], [(4,), (4,)]],
        ),
        (
            "(float[m, 3] x, float[k, 3] zz) => (y) { t = Transpose(x)  y = Gemm(t, x, zz) }",
            [[(5, 3), (1, 3)], [(5, 3), (3, 3)]],
        ),
    ],
)
def test_other_operators_that_broadcast(text, all_shapes):
    assert_like_the_runtime(parse(text), *all_shapes)


def test_bounded_and_empty_dims_broadcast_without_allocation():
    shapes = dict.fromkeys("ab", (range(7),))
    model = wk.compile(lambda a, b: a - b, example=(noise(2), noise(2)), shapes=shapes)
    assert not model.report.needs_allocation
    for a, b in [(1, 0), (0, 1), (0, 0), (6, 1), (1, 6)]:
        np.testing.assert_array_equal(model(noise(a), noise(b)), noise(a) - noise(b))


TWO_SQUEEZES = parse(
    "(float[2, m, n] x) => (y, z) {"
    + SQUEEZE.format("p", "x")
    + SQUEEZE.format("q", "p")
    + " y = Tanh(q)  z = ReduceMean<keepdims = 0>(p, last) }",
    **NUMBERS,
)


@pytest.mark.parametrize("target", ["portable", pytest.param("cortex-m7", marks=pytest.mark.slow)])
def test_the_rank_of_an_output_follows_the_squeezes(target, monkeypatch):
    all_shapes = [[(2, m, n)] for m in (1, 3) for n in (1, 4)]
    assert_like_the_runtime(
        TWO_SQUEEZES, *all_shapes, run=runner(TWO_SQUEEZES, target, monkeypatch)
    )


def test_a_case_that_does_not_fit_the_model_fails_in_its_run():
    text = "(float[2, n] x) => (y) {" + SQUEEZE.format("p", "x") + " y = Concat<axis = 0>(p, w) }"
    source = parse(text, w=noise(3), **NUMBERS)
    assert_like_the_runtime(source, [(2, 1)])
    with pytest.raises(wk.InputError, match="another rank"):
        wk.compile(source)(noise(2, 3))


def test_verify_knows_every_case(tmp_path):
    onnx.save(TWO_SQUEEZES, tmp_path / "net.onnx")
    verifier = Verifier(tmp_path / "net.onnx", checked_options())
    for shape in [(2, 1, 1), (2, 3, 4)]:
        assert verifier.check({"x": noise(*shape)}).passed
    assert verifier.find_culprit({"x": noise(2, 1, 1)}) is None
