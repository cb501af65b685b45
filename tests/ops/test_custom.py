import runpy
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from support.emulation import require
from support.numpy_oracle import assert_same

import wavekiln as wk
from wavekiln.operators.custom import CUSTOM_OPERATORS

# y = gain * x + offsets[row], and the sum of the integers in `marks` plus the label's first byte.
SOURCE = """
#include "wk_packed.h"

WK_PACKED_EXPORT int Affine(wk_packed_call *call) {
    const wk_packed_tensor *x, *y, *total, *offsets;
    const wk_packed_container *marks;
    const char *label;
    double gain;
    WK_PACKED_TRY(wk_read_tensor(call, wk_arg(call, 0), &x));
    WK_PACKED_TRY(wk_read_writable_tensor(call, wk_arg(call, 1), &y));
    WK_PACKED_TRY(wk_read_writable_tensor(call, wk_arg(call, 2), &total));
    WK_PACKED_TRY(wk_read_tensor(call, wk_arg(call, 3), &offsets));
    WK_PACKED_TRY(wk_read_float(call, wk_arg(call, 4), &gain));
    WK_PACKED_TRY(wk_read_container(call, wk_arg(call, 5), &marks));
    WK_PACKED_TRY(wk_read_string(call, wk_arg(call, 6), &label));
    if (x->dims[0] > offsets->dims[0]) return wk_fail(call, WK_PACKED_INPUT_ERROR, "too many rows");
    for (int64_t i = 0; i < x->dims[0] * x->dims[1]; i++) {
        const float offset = ((const float *)offsets->data)[i / x->strides[0]];
        ((float *)y->data)[i] = (float)gain * ((const float *)x->data)[i] + offset;
    }
    *(int64_t *)total->data = label[0];
    for (int64_t i = 0; i < marks->count; i++)
        *(int64_t *)total->data += marks->items[i].as.integer;
    return WK_PACKED_OK;
}
"""
X = np.arange(6, dtype=np.float32).reshape(2, 3)
OFFSETS = np.array([10, 20, 30], np.float32)


def affine_rule(x, *, offsets, gain=1.0, marks=(), label="a"):
    return [(x.dtype, x.shape), (np.int64, ())]


def affine(x, *, offsets, gain, marks, label):
    return gain * x + offsets[: len(x), None], np.int64(sum(marks) + ord(label))


@pytest.fixture(autouse=True)
def forget_operators():
    yield
    for name in CUSTOM_OPERATORS:
        wk.registry.remove(name)
    CUSTOM_OPERATORS.clear()


def onnx_model(**attributes):
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17, "test.custom": 1]>
        model (float[rows, 3] x) => (float[rows, 3] y, int64 total) {
            negative = Neg(x)
            y, total = test.custom.Affine(negative)
        }""")
    attributes["offsets"] = onnx.numpy_helper.from_array(OFFSETS)
    model.graph.node[1].attribute.extend(onnx.helper.make_attribute(*x) for x in attributes.items())
    return model


@pytest.mark.parametrize("body", [{"source": SOURCE}, {"function": affine}], ids=["c", "python"])
def test_eager_traced_and_imported(body):
    operator = wk.ops.define("test.custom.Affine", affine_rule, **body)
    y, total = operator(X.T, offsets=OFFSETS, gain=2)
    assert_same(y, 2 * X.T + OFFSETS[:, None])
    assert total == ord("a")

    def traced(x):
        return wk.ops.call("test.custom.Affine", x.T, offsets=x[0], marks=[1, -2])[0].sum(1)

    assert_same(wk.compile(traced, example=(X,))(X), (X.T + X[0, :, None]).sum(1))

    model = wk.compile(onnx_model(gain=0.5, marks=[1, 2], label='"'))
    for x in (X, X[:1]):
        y, total = model(x)
        assert_same(y, -0.5 * x + OFFSETS[: len(x), None])
        assert total == 3 + ord('"')


def test_a_changed_operator_is_noticed(tmp_path):
    onnx.save(onnx_model(), path := tmp_path / "model.onnx")
    with pytest.raises(wk.UnsupportedError, match="Affine"):
        wk.compile(path)
    for source, sign in ((SOURCE, 1), (SOURCE.replace("+ offset", "- offset"), -1)):
        wk.ops.define("test.custom.Affine", affine_rule, source=source, override=True)
        model = wk.compile(path)
        assert_same(model(X)[0], sign * OFFSETS[:2, None] - X)
    with pytest.raises(wk.InputError, match=r"test\.custom\.Affine failed: too many rows"):
        model(np.zeros((4, 3), np.float32))


def test_two_bundles_build_strictly_and_link(tmp_path):
    require("cc")
    wk.ops.define("test.custom.Affine", affine_rule, source=SOURCE)
    model = wk.compile(onnx_model(gain=float("inf"), marks=[1]), target="portable")
    for name in ("first", "second"):
        model.save(tmp_path, name)
    (tmp_path / "main.c").write_text("int main(void) { return 0; }\n")
    strict = "cc -std=c99 -Wall -Wextra -pedantic -Werror -c *.c && cc *.o"
    subprocess.run(strict, shell=True, cwd=tmp_path, check=True)
    wk.registry.remove("test.custom.Affine")
    assert wk.load(tmp_path, "second")(X)[1] == 1 + ord("a")


def test_python_operators_raise_their_own_errors_and_cannot_be_saved(tmp_path):
    def fussy(x):
        if x[0, 0]:
            raise KeyError("not zero")
        return x[0]

    operator = wk.ops.define("test.fussy", lambda x: x, function=fussy)
    model = wk.compile(lambda x: operator(x), example=(X,))
    with pytest.raises(KeyError, match="not zero"):
        model(X + 1)
    with pytest.raises(ValueError, match=r"expected \['float32\[2, 3\]'\], as its shape rule says"):
        model(X)
    with pytest.raises(wk.UnsupportedError, match=r"Python operator 'test\.fussy'"):
        model.save(tmp_path)
    assert not list(tmp_path.iterdir())
    with pytest.raises(wk.UnsupportedError, match="cannot stream: a custom operator"):
        wk.compile(lambda x: operator(x), example=(X,), stream={"x": 1})


def test_wrong_definitions_and_calls():
    operator = wk.ops.define("test.custom.Affine", affine_rule, function=affine)
    with pytest.raises(ValueError, match="already registered"):
        wk.ops.define("test.custom.Affine", affine_rule, function=affine)
    with pytest.raises(TypeError, match="either a Python function or C source"):
        wk.ops.define("test.nothing", affine_rule)
    with pytest.raises(ValueError, match="expected one of the defined operators"):
        wk.ops.call("test.nothing", X)
    with pytest.raises(TypeError, match=r"expected the arguments \(x, \*, offsets"):
        operator(X)
    with pytest.raises(wk.UnsupportedError, match="the attribute 'bias'"):
        wk.compile(onnx_model(bias=1))
    with pytest.raises(wk.ModelError, match=r"give \(dtype, shape\)"):
        wk.ops.define("test.vague", lambda x: 3, function=abs)(X)


def test_example(capsys):
    runpy.run_path(Path(__file__).parents[2] / "examples/custom_operator.py", run_name="__main__")
    assert "[0. 2. 4. 4. 4. 4. 4. 4.]" in capsys.readouterr().out
