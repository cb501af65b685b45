"""An exported program, in the form that `.pt2` files hold, as a call that the tracer can run."""

import ast
import collections
import importlib
import io
import itertools
import json
import math
import operator
import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch.utils import _pytree as pytree

from wavekiln.errors import Error, InputError, ModelError, UnsupportedError
from wavekiln.frontends.request import DeclaredDim, Request
from wavekiln.frontends.torch.archive import Archive, dtype_of, read_archive
from wavekiln.frontends.torch.calls import Call, Tensors
from wavekiln.frontends.torch.control import CONTROL
from wavekiln.frontends.torch.formulas import OPERATORS, evaluate_formula, symbol_name
from wavekiln.frontends.torch.locations import Location, stored_location
from wavekiln.frontends.torch.network import import_call
from wavekiln.ir import Network

Json = Any
# Others could reach outside the process, as `from_file` does, or run a library's code.
NAMESPACES = ("aten", "prims", "quantized_decomposed")
FORBIDDEN = ("from_file", "save", "set_", "resize_storage_")
ON_NUMBERS: dict[str, Callable[..., Any]] = {
    **{f"_operator.{x.__name__}": x for x in OPERATORS.values() if x.__module__ == "_operator"},
    **{f"_operator.{name}": getattr(operator, name) for name in ("pos", "getitem", "rshift")},
    **{
        f"torch.sym_{x}": getattr(torch, f"sym_{x}")
        for x in ("not", "int", "float", "ite", "max", "min")
    },
    "_operator.pow": OPERATORS[ast.Pow],
    "torch._sym_sqrt": torch.sym_sqrt,
    "math.trunc": math.trunc,
}
MEMORY_FORMATS = (
    None,
    torch.contiguous_format,
    torch.channels_last,
    torch.channels_last_3d,
    torch.preserve_format,
)
LEAST_CHECKED_SIZE = 3  # PyTorch takes every open size to be 2 or more, but lets 0 and 1 run.


def import_program(source: Any, request: Request) -> Network:
    """`source` is a `torch.export.ExportedProgram`, or the path of a `.pt2` file."""
    if not isinstance(source, Path):
        program, source = source, io.BytesIO()
        with warnings.catch_warnings(action="ignore"):
            try:
                torch.export.save(program, source)
            except Exception as error:
                raise UnsupportedError(f"PyTorch cannot serialise the program: {error}") from error
    with _blaming_the_archive():
        call = _Program(read_archive(source)).call()
    return import_call(call, request)


@contextmanager
def _blaming_the_archive() -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except Exception as error:  # A damaged document can fail at any step.
        raise ModelError(f"the archive is damaged ({type(error).__name__}: {error})") from error


class _Program:
    def __init__(self, archive: Archive) -> None:
        self.archive, module = archive, archive.document["graph_module"]
        self.graph, self.signature = module["graph"], module["signature"]
        self.calling = module["module_call_graph"][0]["signature"]
        self.fields = module.get("treespec_namedtuple_fields", {})
        self.sizes: dict[str, list[Json]] = {}  # of each input
        self.leaves: list[tuple[str | None, Any]] = []  # the name of each input, or its fixed value
        self.stored: dict[str, torch.Tensor] = {}
        for kind, entry in map(_only, self.signature["input_specs"]):
            if kind == "constant_input":
                self.leaves.append((None, _argument(entry["value"], {})))
            elif kind == "user_input" and "as_tensor" in entry["arg"]:
                name = entry["arg"]["as_tensor"]["name"]
                self.leaves.append((name, None))
                self.sizes[name] = self.graph["tensor_values"][name]["sizes"]
            elif kind in ("parameter", "buffer", "tensor_constant"):
                self.stored[entry["arg"]["name"]] = archive.tensors[entry[f"{kind}_name"]]
            elif kind == "user_input" and "as_none" in entry["arg"]:
                self.leaves.append((None, None))
            else:
                raise UnsupportedError("the program takes an input that is no tensor and not fixed")

    def call(self) -> Call:
        samples = [
            x for x in pytree.tree_leaves(self.archive.samples) if isinstance(x, torch.Tensor)
        ]
        examples = {}
        for place, (name, sizes) in enumerate(self.sizes.items()):
            dtype = dtype_of(self.graph["tensor_values"][name]["dtype"])
            shape = [x["as_int"] if "as_int" in x else _hint(x["as_expr"]) for x in sizes]
            is_given = len(samples) == len(self.sizes) and samples[place].dtype == dtype
            is_given = is_given and list(samples[place].shape) == shape
            examples[name] = samples[place].detach() if is_given else torch.ones(shape, dtype=dtype)
        declared = {name: list(map(_declared, sizes)) for name, sizes in self.sizes.items()}
        return Call(self.run, examples, declared)

    def run(self, inputs: Tensors) -> Any:
        self._check_sizes(inputs)
        results = _run_graph(self.graph, {**self.stored, **inputs})
        outputs = []
        for (kind, entry), result in zip(
            map(_only, self.signature["output_specs"]), results, strict=True
        ):
            if kind == "user_output":
                outputs.append(result)
            elif kind in ("buffer_mutation", "parameter_mutation"):
                self.archive.tensors[entry[f"{kind.partition('_')[0]}_name"]].copy_(result)
        return self._nested(json.loads(self.calling["out_spec"])[1], iter(outputs))

    def _check_sizes(self, inputs: Tensors) -> None:
        """The program is only valid for sizes that meet the conditions of its export."""
        for name, sizes in self.sizes.items():
            for axis, (size, given) in enumerate(zip(sizes, inputs[name].shape, strict=True)):
                if "as_int" in size and (
                    isinstance(given, torch.SymInt) or given != size["as_int"]
                ):
                    raise InputError(
                        f"axis {axis} of {name!r} was exported with the fixed size "
                        f"{size['as_int']}; export it again, with that axis in dynamic_shapes"
                    )
        pairs = [
            (size["as_expr"]["expr_str"], inputs[name].shape[axis])
            for name, sizes in self.sizes.items()
            for axis, size in enumerate(sizes)
            if "as_expr" in size
        ]
        symbols: dict[str, Any] = {}
        for formula, size in sorted(pairs, key=lambda pair: not symbol_name(pair[0])):
            try:
                evaluate_formula(formula, symbols)
            except KeyError as missing:  # A derived dim is a multiple of a symbol, plus an offset.
                (name,) = missing.args
                offset, following = (evaluate_formula(formula, {name: x}) for x in (0, 1))
                symbols[name] = (size - offset) // (following - offset)
            _insist(evaluate_formula(formula, symbols) == size, "a relation between sizes")
        for formula, limits in self.archive.document["range_constraints"].items():
            if set(re.findall(r"[a-z]+\d+", formula)) <= symbols.keys():
                size, low, high = (
                    evaluate_formula(formula, symbols),
                    limits["min_val"],
                    limits["max_val"],
                )
                _insist(
                    low is None or low < LEAST_CHECKED_SIZE or size >= low,
                    f"a size of at least {low}",
                )
                _insist(high is None or size <= high, f"a size of at most {high}")
        leaves = (fixed if name is None else inputs[name] for name, fixed in self.leaves)
        positional, named = self._nested(json.loads(self.calling["in_spec"])[1], leaves)
        names = self.calling.get("forward_arg_names") or []
        arguments = {"args": positional, **dict(zip(names, positional, strict=False)), **named}
        for guard in self.archive.document.get("guards_code", ()):
            _insist(evaluate_formula(guard, {"L": arguments}), guard)

    def _nested(self, specification: Json, leaves: Iterator[Any]) -> Any:
        if specification["type"] is None:
            return next(leaves)
        items = [self._nested(child, leaves) for child in specification["children_spec"]]
        context = specification["context"]
        if specification["type"] == "collections.namedtuple":
            return collections.namedtuple(
                "Fields", self.fields[context]["field_names"], rename=True
            )(*items)
        keys = json.loads(context) if isinstance(context, str) else context
        keys = keys[0] if keys and isinstance(keys, list) and isinstance(keys[0], list) else keys
        is_keyed = isinstance(keys, list) and len(keys) == len(items)
        return dict(zip(keys, items, strict=True)) if is_keyed else tuple(items)


def _insist(condition: Any, what: str) -> None:
    token = stored_location.set(Location(f"the export's condition of {what}", is_assertion=True))
    try:
        if not condition:
            raise ModelError(f"these sizes break the export's condition of {what}")
    finally:
        stored_location.reset(token)


def _only(union: Json) -> tuple[str, Any]:
    ((kind, content),) = union.items()
    return kind, content


def _hint(expression: Json) -> int:
    return int(expression["hint"]["as_int"])


def _declared(size: Json) -> DeclaredDim:
    return size["as_int"] if "as_int" in size else symbol_name(size["as_expr"]["expr_str"])


def _run_graph(graph: Json, values: dict[str, Any]) -> list[Any]:
    for node in graph["nodes"]:
        inputs = [(x["name"], x.get("kind"), _argument(x["arg"], values)) for x in node["inputs"]]
        token = stored_location.set(_location(node["metadata"]))
        try:
            result = _call(node["target"], inputs)
        finally:
            stored_location.reset(token)
        is_single = len(node["outputs"]) == 1 and not (
            isinstance(result, tuple | list) and "as_tensors" not in node["outputs"][0]
        )
        for output, value in zip(
            node["outputs"], [result] if is_single else result or (), strict=False
        ):
            _bind(output, value, values)
    return [_argument(output, values) for output in graph["outputs"]]


def _call(target: str, inputs: Sequence[tuple[str, int | None, Any]]) -> Any:
    arguments = [value for _, _, value in inputs]
    if target in ON_NUMBERS:
        return ON_NUMBERS[target](*arguments)
    namespace, name, overload = [*target.removeprefix("torch.ops.").split("."), "", ""][:3]
    if name == "_assert_scalar":
        return _insist(arguments[0], str(arguments[1]))
    if namespace == "higher_order" and name in CONTROL:
        return _higher_order(name)(*arguments)
    is_known = torch._C._dispatch_has_kernel(
        f"{namespace}::{name}{f'.{overload}' * (overload != 'default')}"
    )
    if namespace not in NAMESPACES or name in FORBIDDEN or not is_known:
        raise UnsupportedError(f"{stored_location.get()}: the operator {target} is not supported")
    function = getattr(getattr(getattr(torch.ops, namespace), name), overload)
    named = {name: value for name, _, value in inputs}
    leading = list(
        itertools.takewhile(
            lambda x: x.name in named and not x.kwarg_only, function._schema.arguments
        )
    )
    positional = [named.pop(x.name) for x in leading]
    return function(*positional, **named)


def _higher_order(name: str) -> Any:
    importlib.import_module("torch._higher_order_ops.wrap")
    return getattr(torch.ops.higher_order, name)


def _argument(argument: Json, values: Mapping[str, Any]) -> Any:
    kind, content = _only(argument)
    match kind.removeprefix("as_"):
        case "none":
            return None
        case "name":
            return values[content]
        case "tensor":
            return values[content["name"]]
        case "tensors":
            return [values[item["name"]] for item in content]
        case "sym_int" | "sym_bool" | "sym_float" | "optional_tensor":
            return _argument(content, values)
        case "sym_ints" | "sym_bools" | "sym_floats" | "optional_tensors":
            return [_argument(item, values) for item in content]
        case "int" | "ints" | "bool" | "bools" | "string" | "strings" | "int_lists":
            return content
        case "float":
            return float(content)
        case "floats":
            return [float(item) for item in content]
        case "complex":
            return complex(content["real"], content["imag"])
        case "scalar_type":
            return dtype_of(content)
        case "memory_format":
            return MEMORY_FORMATS[content]
        case "layout":
            return torch.strided
        case "device":
            return torch.device("cpu")
        case "graph":
            return _function_of(content["graph"])
    raise UnsupportedError(f"an argument of the kind {kind} is not supported")


def _function_of(graph: Json) -> Callable[..., Any]:
    def function(*arguments: Any) -> Any:
        values: dict[str, Any] = {}
        for parameter, argument in zip(graph["inputs"], arguments, strict=True):
            _bind(parameter, argument, values)
        results = _run_graph(graph, values)
        return results[0] if graph.get("is_single_tensor_return") else tuple(results)

    return function


def _bind(output: Json, value: Any, values: dict[str, Any]) -> None:
    kind, content = _only(output)
    if kind == "as_tensors":
        values.update(zip((item["name"] for item in content), value, strict=True))
    elif isinstance(content, dict):
        values[content.get("name") or content.get("as_name", "")] = value


def _location(metadata: Json) -> Location:
    lines = re.findall(r'File "([^"]*)", line (\d+)', metadata.get("stack_trace", ""))
    own = [x for x in lines if not re.search(r"(^|[/\\])torch[/\\]|^<", x[0])]
    layer = metadata.get("nn_module_stack", "").rpartition(";")[2].split(",")[1:2]
    line = "{}:{}".format(re.split(r"[/\\]", own[-1][0])[-1], own[-1][1]) if own else ""
    return Location(line, layer[0] if layer and not layer[0].startswith("_empty") else "")
