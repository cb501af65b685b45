import numpy as np
import pytest
from support.numpy_oracle import assert_same

import wavekiln as wk
from wavekiln.ops.libraries import load_function

SOURCE = """
#include "wk_packed.h"

/* (name, arguments...) -> the sum of the dense float32 tensor that the named function returns */
WK_PACKED_EXPORT int total(wk_packed_call *call) {
    const char *name;
    wk_packed_call inner;
    WK_PACKED_TRY(wk_read_string(call, wk_arg(call, 0), &name));
    wk_packed_function *function = call->host->get_function(name);
    call->host->release_gil(call);
    const int status =
        call->host->call_function(call, function, call->args + 1, call->count - 1, &inner);
    if (status) {
        wk_fail(call, status, inner.message);
    } else if (inner.result.kind == WK_KIND_ARGUMENT) {
        call->result = wk_pack_argument((int32_t)inner.result.as.integer + 1);
    } else {
        const wk_packed_tensor *result = inner.result.as.tensor;
        int64_t size = 1;
        double sum = 0;
        for (int32_t axis = 0; axis < result->rank; axis++) size *= result->dims[axis];
        while (size--) sum += ((const float *)result->data)[size];
        call->result = wk_pack_float(sum);
    }
    call->host->finish(&inner);
    call->host->drop_function(function);
    return status;
}
"""
A = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture(scope="module")
def total():
    return load_function({"total.c": SOURCE}, "total")


def test_c_calls_operators_by_name(total):
    assert total("ops.clip", A, 1.0, 4.0) == 15
    assert total("ops.tile", A, (2, 100, 100)) == 15 * 20_000
    out = np.empty_like(A)
    assert total("ops.add", A, A, out) is out
    assert_same(out, 2 * A)


def test_c_gets_a_status_and_a_message(total):
    with pytest.raises(TypeError, match=r"tile: expected the arguments \(a, reps\)"):
        total("ops.tile", A)
    with pytest.raises(ValueError, match="expected shapes that broadcast"):
        total("ops.add", A, A.T)
    with pytest.raises(ValueError, match="not registered"):
        total("ops.nothing")


def test_every_operator_is_registered():
    own = {name for name, x in vars(wk.ops).items() if isinstance(x, wk.registry.Function)}
    assert {f"ops.{name}" for name in own} == {x for x in wk.registry.names() if x[:4] == "ops."}
    assert_same(wk.registry.get("ops.add").bind(A)(A), 2 * A)
