"""Seeded changes that leave a TFLite file well formed, so that they reach the operators."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from support.fuzzing.mutations import ODD_FLOATS, ODD_TEXTS, odd_integer
from support.tflite_models import packed

TYPES, OPERATORS = 19, 162  # how many of the schema's are drawn from


def mutated_tflite(chance, content):
    """One output is kept, and the changes go to its operator and to that one's tensors."""
    model = schema.ModelT.InitFromPackedBuf(content, 0)
    graph = model.subgraphs[0]
    graph.outputs = [chance.choice(list(graph.outputs))]
    operator = next(x for x in graph.operators if graph.outputs[0] in (*x.outputs, *x.inputs))
    if chance.random() < 0.2:
        graph = chance.choice(model.subgraphs)
        operator = chance.choice(graph.operators)
    tensors = [graph.tensors[x] for x in (*operator.inputs, *operator.outputs)] or graph.tensors
    for _ in range(chance.choice([1, 1, 2, 3])):
        _change(chance, model, graph, operator, chance.choice(tensors))
    return packed(model)


def _change(chance, model, graph, operator, tensor):
    match chance.randrange(12):
        case 0:
            tensor.type = chance.randrange(TYPES)
        case 1 | 2:
            tensor.shape = _numbers(chance, tensor.shape)
        case 3:
            field = chance.choice(["inputs", "inputs", "outputs"])
            choices = [-1, -1, chance.randrange(len(graph.tensors))]
            setattr(operator, field, _numbers(chance, getattr(operator, field), choices))
        case 4:
            code = model.operatorCodes[operator.opcodeIndex]
            code.builtinCode, code.deprecatedBuiltinCode = chance.randrange(OPERATORS), 0
        case 5 | 6 if grid := tensor.quantization:
            if chance.random() < 0.6:
                grid.scale = [chance.choice(ODD_FLOATS)] * chance.choice([0, 1, 1, len(grid.scale)])
            else:
                grid.zeroPoint = _numbers(chance, grid.zeroPoint)
                grid.quantizedDimension = chance.randrange(-1, 5)
        case 7 | 8 if tensor.buffer and tensor.type == schema.TensorType.INT32:
            buffer = model.buffers[tensor.buffer]
            buffer.data = np.int32(_numbers(chance, buffer.data.view(np.int32))).view(np.uint8)
        case 9:
            tensor.name, tensor.isVariable = chance.choice(ODD_TEXTS), chance.random() < 0.3
        case _ if (options := operator.builtinOptions) and vars(options):
            name, old = chance.choice(sorted(vars(options).items()))
            if isinstance(old, float):
                setattr(options, name, chance.choice(ODD_FLOATS))
            elif isinstance(old, bool):
                setattr(options, name, not old)
            elif isinstance(old, int):
                is_byte = any(
                    x in name.lower() for x in ("padding", "function", "type", "mode", "format")
                )
                setattr(options, name, chance.randrange(6) if is_byte else _int32(chance, old))


def _int32(chance, old):
    return min(max(odd_integer(chance, old), -(2**31)), 2**31 - 1)


def _numbers(chance, old, choices=None):
    numbers = [] if old is None else [int(x) for x in old]
    place = chance.randrange(len(numbers) + 1)
    new = chance.choice(choices) if choices else _int32(chance, sum(numbers[place : place + 1]))
    numbers[place : place + chance.choice([0, 1, 1, 1])] = [new] * (chance.random() < 0.85)
    return numbers
