"""Adds an operator written in C to an ONNX model, and runs the model from a bundle."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx

import wavekiln as wk

MODEL = """
<ir_version: 8, opset_import: ["": 17, "com.example": 1]>
envelope (float[samples] x) => (float[samples] y) {
    level = Abs(x)
    y = com.example.SlewLimit<rate = 2.0>(level)
}
"""

# The arguments are the inputs, the results to fill, and then the attributes. Tensors are dense.
SOURCE = """
#include "wk_packed.h"

WK_PACKED_EXPORT int slew_limit(wk_packed_call *call) {
    const wk_packed_tensor *x, *y;
    double rate, level = 0;
    WK_PACKED_TRY(wk_read_tensor(call, wk_arg(call, 0), &x));
    WK_PACKED_TRY(wk_read_writable_tensor(call, wk_arg(call, 1), &y));
    WK_PACKED_TRY(wk_read_float(call, wk_arg(call, 2), &rate));
    for (int64_t i = 0; i < x->dims[0]; i++) {
        const double step = ((const float *)x->data)[i] - level;
        level += step > rate ? rate : step < -rate ? -rate : step;
        ((float *)y->data)[i] = (float)level;
    }
    return WK_PACKED_OK;
}
"""


def shape_rule(x: Any, *, rate: float = 1.0) -> tuple[Any, Any]:
    if x.dtype != np.float32 or x.ndim != 1:
        raise TypeError("expected a vector of float32")
    return x.dtype, x.shape


def main() -> None:
    wk.ops.define("com.example.SlewLimit", shape_rule, source=SOURCE, symbol="slew_limit")
    model = wk.compile(onnx.parser.parse_model(MODEL))
    with tempfile.TemporaryDirectory() as folder:
        model.save(folder, name="envelope")
        print("The bundle holds", *sorted(path.name for path in Path(folder).glob("*.c")))
        x = np.array([0, 4, -4, 4, -4, 4, -4, 4], np.float32)
        print(x, "becomes", wk.load(folder)(x))


if __name__ == "__main__":
    main()
