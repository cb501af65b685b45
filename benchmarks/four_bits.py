"""A layer of four-bit weights beside its float32 form, and beside ONNX Runtime on one thread.

python -m benchmarks.four_bits
"""

import os
from functools import partial

import numpy as np
import onnx
from onnx import helper, numpy_helper

import wavekiln as wk
from benchmarks.measuring import fastest_call, print_header, print_row, take_turns

WIDTH, BLOCK = 2048, 32


def layer(rows: int, is_packed: bool) -> onnx.ModelProto:
    rng, blocks = np.random.default_rng(0), WIDTH // BLOCK
    if is_packed:
        arrays = {
            "w": rng.integers(0, 256, (WIDTH, blocks, BLOCK // 2), np.uint8),
            "scales": rng.random((WIDTH, blocks), np.float32),
        }
        sizes = {"K": WIDTH, "N": WIDTH, "block_size": BLOCK}
        node = helper.make_node("MatMulNBits", ["x", *arrays], ["y"], None, None, "com.microsoft")
        node.attribute.extend(helper.make_attribute(*pair) for pair in sizes.items())
    else:
        arrays = {"w": rng.random((WIDTH, WIDTH), np.float32)}
        node = helper.make_node("MatMul", ["x", "w"], ["y"])
    x, y = (helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, [rows, WIDTH]) for n in "xy")
    weights = [numpy_helper.from_array(array, name) for name, array in arrays.items()]
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph([node], "layer", [x], [y], weights)
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def main() -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    print_header("Rows", "Four bits, ms", "float32, ms", "ONNX Runtime's four bits, ms")
    for rows in (1, 8, 128):
        x, packed = np.ones((rows, WIDTH), np.float32), layer(rows, True)
        peer = onnxruntime.InferenceSession(packed.SerializeToString(), options)
        works = [partial(wk.compile(model), x) for model in (packed, layer(rows, False))]
        trials = [partial(fastest_call, x) for x in (*works, partial(peer.run, None, {"x": x}))]
        seconds = take_turns(dict(enumerate(trials)), 15)
        print_row([str(rows), *(f"{1000 * x:.2f}" for x in seconds.values())])


if __name__ == "__main__":
    main()
