"""How each element type and elementwise function is written, for one number or a vector."""

from collections.abc import Sequence

import numpy as np

from wavekiln.codegen import syntax
from wavekiln.ir import DType
from wavekiln.schedule.program.formulas import FIXED_POINT_FUNCTIONS, Literal

_FLOAT_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "div": "/"}
_WRAPPING_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "and": "&", "or": "|", "xor": "^"}
_BOOL_SPELLINGS = {"and": "{} & {}", "or": "{} | {}", "xor": "{} ^ {}", "min": "{} & {}",
                   "max": "{} | {}", "not": "!{}"}  # fmt: skip


def stored_type(dtype: DType) -> str:
    if dtype.kind == "f":
        return {2: "uint16_t", 4: "float", 8: "double"}[dtype.itemsize]
    return f"{'int' if dtype.kind == 'i' else 'uint'}{8 * dtype.itemsize}_t"


def register_type(dtype: DType, is_vector: bool) -> str:
    """Half precision is widened while in registers."""
    if dtype.kind == "b":
        return "vmask" if is_vector else "int"
    if is_vector:
        return "vfloat" if dtype.kind == "f" else "vint"
    return "float" if dtype == np.float16 else stored_type(dtype)


def loaded(dtype: DType, element: str) -> str:
    if dtype == np.float16:
        return f"f16_to_f32({element})"
    return f"{element} != 0" if dtype.kind == "b" else element


def stored(dtype: DType, value: str) -> str:
    if dtype == np.float16:
        return f"f32_to_f16({value})"
    return f"(uint8_t){value}" if dtype.kind == "b" else value


def literal(number: Literal) -> str:
    text, dtype = number.text, number.dtype
    if dtype.kind == "b":
        return str(int(text == "True"))
    if dtype.kind != "f":
        return f"{text}u" if dtype.kind == "u" else syntax.integer(int(text))
    special = {"inf": "f32_infinity()", "-inf": "-f32_infinity()", "nan": "f32_nan()"}
    return special.get(text) or (text if dtype == np.float64 else f"{np.float32(text)!s}f")


def scalar_call(function: str, dtype: DType, operands: Sequence[str]) -> str:
    """`dtype` is that of the last operand."""
    if function == "where":
        return "{} ? {} : {}".format(*operands)
    if dtype.kind == "f":
        if function in _FLOAT_OPERATORS:
            return f" {_FLOAT_OPERATORS[function]} ".join(operands)
        prefix = "f64" if dtype == np.float64 else "f32"
        return (
            f"-{operands[0]}"
            if function == "neg"
            else f"{prefix}_{function}({', '.join(operands)})"
        )
    if dtype.kind == "b" and function in _BOOL_SPELLINGS:
        return _BOOL_SPELLINGS[function].format(*operands)
    if function in FIXED_POINT_FUNCTIONS:
        return f"i32_{function}({', '.join(operands)})"
    call = f"{'u64' if dtype.kind == 'u' else 'i64'}_{function}({', '.join(operands)})"
    if function in ("eq", "lt", "le"):
        return call
    # Unsigned arithmetic wraps where signed overflow would be undefined.
    unsigned = [f"({'uint64_t' if dtype.itemsize == 8 else 'uint32_t'}){x}" for x in operands]
    if function in _WRAPPING_OPERATORS:
        call = f"({f' {_WRAPPING_OPERATORS[function]} '.join(unsigned)})"
    return f"({stored_type(dtype)}){'~' + unsigned[0] if function == 'not' else call}"


def cast(source: DType, result: DType, operand: str) -> str:
    if result.kind == "b":
        return f"{operand} != 0"
    if result == np.float16:
        return f"f16_to_f32(f64_to_f16((double){operand}))"
    if source.kind == "f" and result.kind != "f":
        operand = f"{'f64' if source == np.float64 else 'f32'}_truncated({operand})"
    return f"({stored_type(result)}){operand}"


def vector_call(function: str, dtype: DType, operands: Sequence[str]) -> str:
    """`dtype` is that of the last operand."""
    return f"{'i' if dtype.kind in 'iu' else 'v'}_{function}({', '.join(operands)})"


def vector_cast(source: DType, result: DType, operand: str) -> str:
    if result.kind == "f":
        return operand if source.kind == "f" else f"v_from_integers({operand})"
    whole = f"i_truncate({operand})" if source.kind == "f" else operand
    return f"i_as_{result.name}({whole})" if result.itemsize == 1 else whole


def vector_load(dtype: DType, address: str, stride: str, lanes: str | None) -> str:
    """`lanes` is given where memory past them must not be read."""
    count = lanes or "WK_LANES"
    if dtype == np.float32:
        if stride != "1":
            return f"v_gather({address}, {stride}, {count})"
        return f"v_load_part({address}, {lanes})" if lanes else f"v_load({address})"
    if stride != "1" or lanes:
        room = f"({stored_type(dtype)}[WK_LANES]){{0}}"
        address = f"wk_collect({room}, {address}, {stride}, {count}, {dtype.itemsize})"
    function = {"float16": "v_load_half", "int32": "i_load"}.get(dtype.name, f"i_load_{dtype.name}")
    return f"{function}({address})"


def vector_store(dtype: DType, address: str, stride: str, lanes: str | None, value: str) -> str:
    family, suffix = "v" if dtype.kind == "f" else "i", "_bytes" * (dtype.itemsize == 1)
    if stride == "1" and not lanes:
        return f"{family}_store{suffix}({address}, {value})"
    if stride == "1" and dtype.kind == "f":
        return f"v_store_part({address}, {value}, {lanes})"
    return f"{family}_scatter{suffix}({address}, {stride}, {value}, {lanes or 'WK_LANES'})"


def splat(dtype: DType, operand: str) -> str:
    return f"v_mask({operand})" if dtype.kind == "b" else vector_call("splat", dtype, [operand])
