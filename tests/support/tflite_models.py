"""Builds small TFLite files, and holds them against LiteRT's reference kernels."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from support.checks import assert_close, imported

import wavekiln as wk
from wavekiln.primitives.reference import run_reference

TYPICAL_SCALES = {"int8": 1 / 40, "uint8": 1 / 40, "int16": 1 / 9000}


class Graph:
    """Tensors are indices. Those of an integer `dtype` get a random grid, unless given one."""

    def __init__(self, dtype="float32", seed=0, parent=None):
        self.dtype, self.rng = dtype, np.random.default_rng(seed)
        self.model = parent.model if parent else _empty_model()
        self.graph = schema.SubGraphT()
        self.graph.tensors, self.graph.operators = [], []
        self.graph.inputs, self.graph.outputs = [], []
        self.index = len(self.model.subgraphs)
        self.model.subgraphs.append(self.graph)

    def grid(self, dtype=None, gain=1):
        dtype = dtype or self.dtype
        if dtype not in TYPICAL_SCALES:
            return None
        zero = {"int8": 0, "uint8": 128}[dtype] + self.rng.integers(-30, 30) if "8" in dtype else 0
        return TYPICAL_SCALES[dtype] * gain * self.rng.uniform(0.7, 1.4), zero

    def grid_of(self, index):
        grid = self.graph.tensors[index].quantization
        return grid and (grid.scale, grid.zeroPoint, grid.quantizedDimension)

    def tensor(self, shape=(), dtype=None, grid=..., name="t", **fields):
        dtype, tensor = dtype or self.dtype, schema.TensorT()
        tensor.name, tensor.shape = f"{name}{len(self.graph.tensors)}", list(shape)
        tensor.type = getattr(schema.TensorType, dtype.upper())
        if grid := self.grid(dtype) if grid is ... else grid:
            tensor.quantization = own = schema.QuantizationParametersT()
            own.scale = np.atleast_1d(grid[0]).astype(np.float32)
            own.zeroPoint = np.broadcast_to(grid[1], own.scale.shape).astype(np.int64)
            own.quantizedDimension = grid[2] if grid[2:] else 0
        vars(tensor).update(fields)
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def input(self, *shape, **keywords):
        self.graph.inputs.append(self.tensor(shape, name="x", **keywords))
        return self.graph.inputs[-1]

    def stored(self, array, dtype=None, grid=None, shape=None):
        """Lists are int32."""
        array = array if isinstance(array, np.ndarray | np.generic) else np.int32(array)
        self.model.buffers.append(buffer := schema.BufferT())
        buffer.data = np.frombuffer(array.tobytes(), np.uint8)
        number = len(self.model.buffers) - 1
        return self.tensor(shape or array.shape, dtype or array.dtype.name, grid, buffer=number)

    def noise(self, shape, dtype):
        if dtype.startswith("float"):
            return self.rng.standard_normal(shape).astype(dtype)
        if dtype == "bool":
            return self.rng.random(shape) < 0.5
        limits = np.iinfo(dtype if dtype in TYPICAL_SCALES else "int8")
        return self.rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)

    def weights(self, *shape, axis=None, dtype=None):
        """With `axis`, int8 weights have a scale for each channel."""
        dtype = dtype or {"int16": "int8"}.get(self.dtype, self.dtype)
        size = (np.prod(shape) / shape[axis or 0]) ** -0.5
        if dtype == "float32":
            return self.stored(self.noise(shape, dtype) * np.float32(size))
        if dtype == "uint8":
            return self.stored(self.noise(shape, dtype), grid=self.grid(dtype, size / 2))
        scales = self.rng.uniform(0.5, 1, 1 if axis is None else shape[axis]) * size / 80
        return self.stored(self.noise(shape, dtype).clip(-127), grid=(scales, 0, axis or 0))

    def bias(self, count, x, weights, dtype=None):
        if self.dtype == "float32":
            return self.stored(self.noise(count, "float32"))
        scales = self.grid_of(x)[0] * self.grid_of(weights)[0]
        dtype = dtype or ("int64" if self.dtype == "int16" else "int32")
        return self.stored(
            (self.rng.normal(0, 0.3, count) / scales).astype(dtype), grid=(scales, 0)
        )

    def add(self, name, inputs, outputs, options=None, intermediates=None, **fields):
        """`options` names their table, and `fields` fill it. Lists among the inputs are stored."""
        code, operator = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = getattr(schema.BuiltinOperator, name)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        code.version = 2 if name == "BROADCAST_TO" else 1
        operator.opcodeIndex = len(self.model.operatorCodes)
        self.model.operatorCodes.append(code)
        operator.inputs = [x if type(x) is int else self.stored(x) for x in inputs]
        operator.outputs, operator.intermediates = outputs, intermediates
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            operator.builtinOptions = getattr(schema, f"{options}OptionsT")()
            assert fields.keys() <= vars(operator.builtinOptions).keys()
            vars(operator.builtinOptions).update(fields)
        self.graph.operators.append(operator)

    def op(self, name, inputs, options=None, dtype=None, grid=..., count=1, shown=True, **fields):
        """Returns the first result. All are outputs of the graph, if `shown`."""
        outputs = [self.tensor((), dtype, grid, name) for _ in range(count)]
        self.add(name, inputs, outputs, options, **fields)
        self.graph.outputs += outputs * shown
        return outputs[0]

    def moved(self, name, inputs, options=None, **fields):
        """An operator whose results have the grid of its data."""
        data = next(x for x in inputs if type(x) is int)
        return self.op(name, inputs, options, grid=self.grid_of(data), **fields)

    def content(self):
        return packed(self.model)

    def save(self, folder):
        (path := folder / "model.tflite").write_bytes(self.content())
        return path

    def feeds(self):
        tensors = (self.graph.tensors[index] for index in self.graph.inputs)
        names = {number: name.lower() for name, number in vars(schema.TensorType).items()}
        return {x.name: np.asarray(self.noise(x.shape, names[x.type])) for x in tensors}


def _empty_model():
    model = schema.ModelT()
    model.version, model.buffers = 3, [schema.BufferT()]
    model.subgraphs, model.operatorCodes = [], []
    return model


def packed(model):
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def litert(path):
    """A function from feeds to the list of results. Each call is one invocation."""
    kernels = OpResolverType.BUILTIN_REF
    oracle = Interpreter(model_path=str(path), experimental_op_resolver_type=kernels)

    def invoke(feeds):
        for port, array in zip(oracle.get_input_details(), feeds.values(), strict=True):
            if tuple(port["shape"]) != array.shape:
                oracle.resize_tensor_input(port["index"], array.shape)
                oracle.allocate_tensors()
            oracle.set_tensor(port["index"], array)
        oracle.invoke()
        return [oracle.get_tensor(port["index"]) for port in oracle.get_output_details()]

    oracle.allocate_tensors()
    return invoke


def interpreted(path):
    """As a stream's `push`, but through the NumPy reference, which spares the C compiler."""
    network = imported(path)
    state = [np.zeros(x.shape, x.dtype) for x in network.graph.inputs[len(network.input_names) :]]

    def push(feeds):
        results = run_reference(network.graph, [*feeds.values(), *state])
        state[:] = results[len(network.output_names) :]
        return dict(zip(network.output_names, results, strict=False))

    return push


def assert_same(results, wanted, tolerance=1e-5):
    """Integers must be equal. Every output that differs is named."""
    wrong = []
    for (name, got), want in zip(results.items(), wanted, strict=True):
        try:
            assert_close(np.asarray(got), want, tolerance)
        except AssertionError as error:
            wrong.append(f"{name} {got.shape} {want.shape}: {' '.join(str(error).split())[:200]}")
    assert not wrong, "\n".join(wrong)


def assert_matches_litert(graph, folder, is_compiled=True, calls=3, tolerance=1e-5):
    path = graph.save(folder)
    oracle, push = (
        litert(path),
        wk.compile(path).stream().push if is_compiled else interpreted(path),
    )
    for _ in range(calls):
        feeds = graph.feeds()
        assert_same(push(feeds), oracle(feeds), tolerance)
