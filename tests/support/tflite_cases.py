"""Graphs that use every TFLite operator. Each function fills one, in the type that it has."""

import itertools

import numpy as np
from support.tflite_models import Graph

from wavekiln.frontends.tflite.registry import OPERATORS

SAME, VALID = range(2)
NONE, RELU, RELU_N1_TO_1, RELU6, TANH = range(5)
MICRO_ONLY = {"ADD_N": "int8", "CUMSUM": "int8", "SQUARED_DIFFERENCE": "int16"}


def supported(g, *names):
    """By both Wavekiln and LiteRT."""
    known = [name for name in names if MICRO_ONLY.get(name) != g.dtype]
    return [name for name in known if g.dtype in (OPERATORS[name].types or [g.dtype])]


def window(padding, strides, activation=NONE):
    fields = {"padding": padding, "strideH": strides[0], "strideW": strides[1]}
    return fields | {"fusedActivationFunction": activation}


def convolutions(g, dtype=None):
    x = g.input(2, 7, 6, 4)
    for padding, strides, dilation, inputs, activation in [
        (SAME, (2, 1), 1, 4, RELU6),
        (VALID, (1, 2), 2, 4 if g.dtype == "uint8" else 2, NONE),
    ]:
        fields = window(padding, strides, activation) | {"dilationHFactor": dilation}
        w = g.weights(6, 3, 2, inputs, axis=0, dtype=dtype)
        g.op("CONV_2D", [x, w, g.bias(6, x, w)], "Conv2D", **fields)
        w = g.weights(1, 2, 3, 8, axis=3, dtype=dtype)
        inputs = [x, w, g.bias(8, x, w)]
        g.op("DEPTHWISE_CONV_2D", inputs, "DepthwiseConv2D", depthMultiplier=2, **fields)
    w = g.weights(5, 1, 1, 4, dtype=dtype)
    g.op("CONV_2D", [x, w, g.bias(5, x, w, "int32")], "Conv2D", **window(VALID, (1, 1), RELU))


def transposed_convolutions(g):
    x = g.input(1, 3, 4, 2)
    for padding, size in [(SAME, (6, 11)), (VALID, (7, 11))]:
        w = g.weights(3, 3, 2, 2, axis=0)
        inputs = [[1, *size, 3], w, x, g.bias(3, x, w)]
        g.op("TRANSPOSE_CONV", inputs, "TransposeConv", **window(padding, (2, 3), RELU))


def pools(g):
    x = g.input(1, 7, 6, 3)
    for name in supported(g, "AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"):
        for fields in (window(SAME, (2, 1)), window(VALID, (3, 2), RELU_N1_TO_1)):
            g.moved(name, [x], "Pool2D", filterHeight=3, filterWidth=2, **fields)


def products(g):
    x, long = g.input(2, 3, 20), g.input(1, 600)
    for data, size, axis, keeps in [(x, 20, None, True), (x, 30, 0, False), (long, 600, 0, False)]:
        w = g.weights(9, size, axis=axis)
        fields = {"keepNumDims": keeps, "fusedActivationFunction": RELU * keeps}
        g.op("FULLY_CONNECTED", [data, w, g.bias(9, data, w)], "FullyConnected", **fields)
    g.op("FULLY_CONNECTED", [x, g.weights(4, 20), -1], "FullyConnected")
    for name in supported(g, "BATCH_MATMUL"):
        g.op(name, [x, g.input(1, 5, 20)], "BatchMatMul", grid=g.grid(gain=8), adjY=True)
        g.op(name, [x, g.input(2, 3, 4)], "BatchMatMul", grid=g.grid(gain=4), adjX=True)


def arithmetic(g):
    a, b = g.input(4, 50), g.input(50)
    for name, activation in itertools.product(("ADD", "SUB", "MUL"), (NONE, RELU6)):
        g.op(name, [a, b], name.title(), grid=g.grid(gain=2), fusedActivationFunction=activation)
    for name in supported(g, "SQUARED_DIFFERENCE", "FLOOR_DIV", "FLOOR_MOD", "ATAN2", "ADD_N"):
        other = {"ADD_N": a, "ATAN2": g.input(4, 50), "SQUARED_DIFFERENCE": b}.get(name)
        g.op(name, [a, np.array([-3], g.dtype) if other is None else other], grid=g.grid(gain=4))
    for name in supported(g, "DIV"):
        if g.grid():  # Its result is fine enough for LiteRT's shifts.
            codes = np.int16([-90, -3, -1, 1, 2, 77])[:, None, None] + 128 * (g.dtype == "uint8")
            divisors = g.stored(codes.astype(g.dtype), grid=(0.5, 128 * (g.dtype == "uint8")))
            g.op(name, [a, divisors], "Div", grid=g.grid(gain=0.03))
        else:
            g.op(name, [a, np.array([7], g.dtype)], "Div")
    for name in supported(g, "MAXIMUM", "MINIMUM"):
        g.moved(name, [a, g.input(50, grid=g.grid_of(a))])
    for name in supported(g, "ABS", "NEG", "SIGN", "SIN", "COS", "CEIL", "FLOOR", "ROUND"):
        g.op(name, [a])
    for name in supported(g, "POW"):
        g.op(name, [a, np.array([3], g.dtype)])
    for name in supported(g, "SQUARE"):
        square = g.op(name, [a])
        for root in ("SQRT", "RSQRT", "LOG"):
            g.op(root, [square])
    relations = ("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL")
    if masks := [g.op(name, [a, b], dtype="bool") for name in supported(g, *relations)]:
        for name, count in [("LOGICAL_AND", 2), ("LOGICAL_OR", 2), ("LOGICAL_NOT", 1)]:
            g.op(name, masks[1 : 1 + count], dtype="bool")
        for name in ("REDUCE_ANY", "REDUCE_ALL"):
            g.op(name, [masks[2], [0]], "Reducer", dtype="bool")
        other, grid = g.input(4, 50, grid=g.grid_of(a)), g.grid_of(a)
        g.op("SELECT_V2", [masks[2], a, other], grid=grid)
        g.op("SELECT", [g.input(4, dtype="bool"), a, other], grid=grid)
    for name in supported(g, "BITWISE_XOR"):
        g.op(name, [a, b])


def activations(g):
    x = g.input(8, 100)
    for name in supported(g, "RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1", "HARD_SWISH", "ELU"):
        g.op(name, [x])
    g.op("LEAKY_RELU", [x], "LeakyRelu", alpha=0.3)
    for name in supported(g, "PRELU"):
        g.op(name, [x, g.input(100, dtype="int8" if g.dtype == "int16" else None)])
    for name in supported(g, "EXP"):
        g.op(name, [x], grid=g.grid(gain=5))
    for name, approximate in itertools.product(supported(g, "GELU"), (False, True)):
        g.op(name, [x], "Gelu", approximate=approximate)
    unit = {"int8": (2**-8, -128), "uint8": (2**-8, 0), "int16": (2**-15, 0)}.get(g.dtype)
    signed = {"int8": (2**-7, 0), "uint8": (2**-7, 128)}.get(g.dtype, unit)
    for grid in (g.grid(gain=4), (2**-12, 0), (2**-11, 0)) if g.dtype == "int16" else [...]:
        data = g.input(900, grid=grid)
        g.op("LOGISTIC", [data], grid=unit)
        g.op("TANH", [data], grid=signed)
    for gain, beta in [(1, 1.0), (9, 0.7)]:
        g.op("SOFTMAX", [g.input(30, 12, grid=g.grid(gain=gain))], "Softmax", grid=unit, beta=beta)
    if g.dtype == "int8":
        g.op("SOFTMAX", [x], "Softmax", "int16", (2**-16, -32768), beta=1.0)
    for name in supported(g, "LOG_SOFTMAX"):
        grid = {"int8": (1 / 16, 127), "uint8": (1 / 16, 255)}.get(g.dtype)
        for data in (x, g.input(200, 3, grid=g.grid(gain=5))):
            g.op(name, [data], grid=grid)
    for name in supported(g, "L2_NORMALIZATION"):
        for data in (x, g.input(300, 1), g.input(99, 3)):
            g.op(name, [data], "L2Norm", grid=signed)
    if g.dtype == "int8":
        positive = g.input(900, grid=(0.013, -128))
    elif g.dtype == "int16":
        positive = g.op("ABS", [x])
    for name in ("SQRT", "RSQRT", "LOG") if g.dtype in ("int8", "int16") else ():
        g.op(name, [positive])


def conversions(g):
    x = g.input(400)
    g.op("CAST", [x], dtype="int32")
    if g.dtype == "float32":
        for dtype in ("int8", "uint8", "int16"):
            g.op("QUANTIZE", [x], dtype=dtype)
        ties = g.op("ROUND", [g.op("MUL", [x, np.float32([9])], "Mul")])
        g.op("QUANTIZE", [ties], dtype="int8", grid=(2, 1))
        for weights in (g.weights(3, 5, axis=0, dtype="int8"), g.stored(g.noise(4, "float16"))):
            g.op("DEQUANTIZE", [weights])
        return
    g.op("DEQUANTIZE", [x], dtype="float32")
    for dtype in ("int8", "int16", "uint8")[: 2 if g.dtype == "int16" else 3]:
        g.op("QUANTIZE", [x], dtype=dtype)


def reductions(g):
    x = g.input(3, 5, 7, 4)
    for axes, keeps in [([1, 2], True), ([-1, 3], False)]:
        g.op("MEAN", [x, axes], "Reducer", grid=g.grid(gain=0.4), keepDims=keeps)
        g.op("SUM", [x, axes], "Reducer", grid=g.grid(gain=5), keepDims=keeps)
    for name in supported(g, "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD"):
        g.moved(name, [x, [0]], "Reducer")
    if g.dtype != "int16":
        g.op("ARG_MAX", [x, [2]], "ArgMax", "int32", outputType=2)
        g.op("ARG_MIN", [x, [-1]], "ArgMin", "int64", outputType=4)
    for name in supported(g, "CUMSUM"):
        g.op(name, [x, np.int32(1)], "Cumsum", exclusive=True, reverse=True)
    results = [g.tensor(grid=g.grid_of(x)), g.tensor(dtype="int32")]
    g.add("TOPK_V2", [x, np.int32(2)], results)
    g.graph.outputs += results


def shapes(g):
    x = g.input(1, 4, 6, 8)
    amounts, fill = [[0, 0], [1, 2], [3, 0], [0, 1]], g.noise((), g.dtype)
    g.moved("RESHAPE", [x, [-1, 3]])
    g.moved("RESHAPE", [x], "Reshape", newShape=[2, -1])
    g.moved("SQUEEZE", [x], "Squeeze")
    g.moved("EXPAND_DIMS", [x, [-2]])
    g.moved("TRANSPOSE", [x, [2, 0, 3, 1]])
    g.moved("REVERSE_V2", [x, [2]])
    g.moved("CONCATENATION", [x, x], "Concatenation", axis=-2)
    g.moved("PACK", [x, x], "Pack", valuesCount=2, axis=2)
    g.moved("UNPACK", [x], "Unpack", count=4, num=4, axis=1)
    g.moved("SPLIT", [np.int32(2), x], "Split", count=2, numSplits=2)
    g.moved("SPLIT_V", [x, [1, -1, 2], np.int32(-1)], "SplitV", count=3, numSplits=3)
    g.moved("PAD", [x, amounts])
    g.moved("PADV2", [x, amounts, g.stored(np.asarray(fill), grid=g.grid_of(x))])
    for mode in range(2):
        g.moved("MIRROR_PAD", [x, amounts], "MirrorPad", mode=mode)
    g.moved("BROADCAST_TO", [x, [2, 4, 6, 8]])
    g.moved("SPACE_TO_BATCH_ND", [x, [2, 3], [[1, 1], [0, 3]]])
    g.moved("BATCH_TO_SPACE_ND", [g.input(12, 2, 3, 2), [2, 3], [[1, 0], [2, 1]]])
    g.moved("BATCH_TO_SPACE_ND", [g.input(4, 3, 2), [2], [[0, 1]]])
    if g.dtype != "int16":
        g.moved("TILE", [x, [2, 1, 2, 1]])
        g.moved("SPACE_TO_DEPTH", [x], "SpaceToDepth", blockSize=2)
        g.moved("DEPTH_TO_SPACE", [x], "DepthToSpace", blockSize=2)
    size = g.op("SHAPE", [x], "Shape", "int32", outType=2)
    g.op("BROADCAST_ARGS", [size, [3, 1, 1, 1, 1]], dtype="int32")
    g.op("RANGE", [np.int32(9), g.op("RANK", [x], dtype="int32"), np.int32(-2)], dtype="int32")
    g.op("FILL", [size, np.float32(2)], dtype="float32")
    for name in supported(g, "ZEROS_LIKE"):
        g.op(name, [x])


def indexing(g):
    x = g.input(2, 5, 6, 3)
    g.moved("SLICE", [x, [0, 1, 2, 0], [1, -1, 3, 2]])
    for begin, end, strides, masks in [
        ([0, -2, 9, 1], [0, 0, -9, 2], [1, -1, -2, 1], {"endMask": 1, "shrinkAxisMask": 8}),
        ([1, 0, 0, 1], [2, 0, 0, 3], [1, 1, 1, 1], {"ellipsisMask": 2, "newAxisMask": 4}),
        ([1, 3], [2, 4], [1, 2], {"beginMask": 2}),
        ([0, 1, 2, 0], [1, 3, 2, 2], [1, 1, 1, 1], {"offset": True}),
    ]:
        g.moved("STRIDED_SLICE", [x, begin, end, strides], "StridedSlice", **masks)
    places = g.op("FLOOR_MOD", [g.input(2, 4, dtype="int32"), [2]], dtype="int32")
    g.moved("GATHER", [x, places], "Gather", axis=2)
    g.moved("GATHER", [x, places], "Gather", axis=-1, batchDims=1)
    g.moved("GATHER_ND", [x, places])
    g.op(
        "ONE_HOT", [places, np.int32(3), np.float32(2), np.float32(-1)], "OneHot", "float32", axis=1
    )
    if g.dtype == "float32":
        for table in (g.weights(4, 3), g.weights(4, 3, axis=0, dtype="int8")):
            g.op("EMBEDDING_LOOKUP", [[3, 0, 1], table])
        g.op("DYNAMIC_UPDATE_SLICE", [x, g.input(1, 2, 6, 2), g.input(4, dtype="int32")])


def resizing(g):
    x = g.input(1, 5, 7, 2)
    for name, options in [
        ("RESIZE_BILINEAR", "ResizeBilinear"),
        ("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor"),
    ]:
        for fields in [{}, {"alignCorners": True}, {"halfPixelCenters": True}] * len(
            supported(g, name)
        ):
            g.moved(name, [x, [12, 4]], options, **fields)


def _lstm(g, name, x, batch, dtype=None, extras=False, gates=range(4), **fields):
    """Of 6 inputs and 8 cells. The extras are peepholes, a projection and layer norms."""
    size, is_integer = 5 if extras else 8, g.dtype == "int8"

    def each(make, wanted=gates):
        return [make() if gate in wanted else -1 for gate in range(4)]

    def vector():
        return g.stored(g.noise(8, "float32"))

    weights = each(lambda: g.weights(8, 6, dtype=dtype))
    recurrences = each(lambda: g.weights(8, size, dtype=dtype))
    biases = [w if w < 0 else g.bias(8, x, w) for w in weights]
    grid = (1 / 130, 3) if is_integer else None
    hidden = g.tensor((batch, size), grid=grid, isVariable=True)
    cell = g.tensor((batch, 8), *(("int16", (2**-11, 0)) if is_integer else ()), isVariable=True)
    peepholes = each(vector, gates if extras else ())
    projection = [g.weights(5, 8), g.stored(g.noise(5, "float32"))] if extras else [-1, -1]
    inputs = [x, *weights, *recurrences, *peepholes[:2], peepholes[3], *biases, *projection]
    inputs += [hidden, cell, *each(vector, gates if extras else ())]
    inner = [g.tensor((0,), grid=grid) for _ in range(5)] if is_integer else None
    options = "LSTM" if name == "LSTM" else "UnidirectionalSequenceLSTM"
    fields |= {"fusedActivationFunction": TANH, "intermediates": inner}
    g.op(name, inputs, options, grid=grid, **fields)
    g.graph.outputs.append(cell)


def _svdf(g, dtype=None):
    x, features = g.input(2, 6), g.weights(8, 6, dtype=dtype)
    if g.dtype == "int8":
        taps = g.stored(g.noise((8, 3), "int16") // 4, grid=(2**-14, 0))
        memory = g.tensor((2, 24), "int16", isVariable=True)
    else:
        taps, memory = g.weights(8, 3, dtype=dtype), g.tensor((2, 24), isVariable=True)
    inputs = [x, features, taps, g.bias(4, memory, taps), memory]
    g.op("SVDF", inputs, "SVDF", rank=2, fusedActivationFunction=RELU)
    g.graph.outputs.append(memory)


def recurrences(g, dtype=None):
    x, sequence = g.input(2, 4, 6), "UNIDIRECTIONAL_SEQUENCE_LSTM"
    _lstm(g, sequence, x, 2, dtype, cellClip=0.8)
    _lstm(g, sequence, x, 4, dtype, gates=range(1, 4), timeMajor=True)
    _svdf(g, dtype)
    if g.dtype == "int8":
        return
    _lstm(g, "LSTM", g.input(3, 6), 3, dtype, extras=dtype is None, projClip=0.5)
    for name, options, data in [
        ("UNIDIRECTIONAL_SEQUENCE_RNN", "SequenceRNN", x),
        ("RNN", "RNN", g.input(2, 6)),
    ]:
        weights = [g.weights(5, size, dtype=dtype) for size in (6, 5)]
        inputs = [data, *weights, g.bias(5, x, None), g.tensor((2, 5), isVariable=True)]
        g.op(name, inputs, options, fusedActivationFunction=TANH)


def weights_alone(g):
    """Bytes for weights, and floats for data."""
    convolutions(g, "int8")
    recurrences(g, "int8")
    x = g.input(3, 20)
    for axis, is_asymmetric in [(None, False), (0, True)]:
        inputs = [x, g.weights(7, 20, axis=axis, dtype="int8"), g.bias(7, x, None)]
        g.op("FULLY_CONNECTED", inputs, "FullyConnected", asymmetricQuantizeInputs=is_asymmetric)


def handle(g, name):
    return g.op("VAR_HANDLE", [], "VarHandle", "resource", shown=False, sharedName=name)


def variables(g):
    """A history that starts from noise, and a variable that is only read."""
    x, start = g.input(2, 3), Graph(g.dtype, parent=g)
    grid = g.grid_of(x)
    for name in ("history", "fixed"):
        first = start.stored(g.noise((5, 3), g.dtype), grid=grid)
        start.add("ASSIGN_VARIABLE", [handle(start, name), first], [])
    g.add("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=start.index)
    history = handle(g, "history")
    past, fixed = (g.op("READ_VARIABLE", [h], grid=grid) for h in (history, handle(g, "fixed")))
    whole = g.moved("CONCATENATION", [past, x], "Concatenation")
    g.add("ASSIGN_VARIABLE", [history, g.moved("SLICE", [whole, [2, 0], [5, 3]])], [])
    g.op("ADD", [g.op("READ_VARIABLE", [history], grid=grid), fixed], "Add")


def _loop(g, x, limit, grows):
    """Adds `x` to itself, or joins it to itself, `limit` times."""
    test, body = Graph(parent=g), Graph(parent=g)
    for part in (test, body):
        count, end, data = part.input(dtype="int32"), part.input(dtype="int32"), part.input(3)
    test.op("LESS", [count, end], dtype="bool")
    body.op("ADD", [count, np.int32(1)], "Add", "int32")
    body.graph.outputs.append(end)
    body.op(*(("CONCATENATION", [data, data], "Concatenation") if grows else ("SIN", [data])))
    results = [g.tensor(dtype=dtype) for dtype in ("int32", "int32", "float32")]
    indices = {"condSubgraphIndex": test.index, "bodySubgraphIndex": body.index}
    g.add("WHILE", [np.int32(0), limit, x], results, "While", **indices)
    g.graph.outputs += results[::2]


def control(g):
    x, sides = g.input(3), [Graph(parent=g), Graph(parent=g)]
    for side, name in zip(sides, ("NEG", "COS"), strict=True):
        side.op(name, [side.input(3)])
    indices = {"thenSubgraphIndex": sides[0].index, "elseSubgraphIndex": sides[1].index}
    for condition in (g.input(1, dtype="bool"), np.array([False])):
        g.op("IF", [condition, x], "If", **indices)
    _loop(g, x, g.input(dtype="int32"), grows=False)
    _loop(g, x, np.int32(2), grows=True)


EVERY_TYPE = ("float32", "int8", "uint8", "int16")
CASES = {
    **dict.fromkeys([convolutions, transposed_convolutions, pools, products], EVERY_TYPE),
    **dict.fromkeys([activations, conversions, shapes, indexing, resizing], EVERY_TYPE),
    **dict.fromkeys([arithmetic, reductions], (*EVERY_TYPE, "int32")),
    **dict.fromkeys([recurrences, variables], ("float32", "int8")),
    **dict.fromkeys([weights_alone, control], ("float32",)),
}


def built(case, dtype, seed=0):
    case(graph := Graph(dtype, seed))
    return graph
