"""The C that goes ahead of generated kernels: only the definitions that they use.

The C files of `targets/` and `maths/` are lists of definitions. Each starts in the first column,
after its comment if it has one, and continues over lines that start with a space, `#` or `}`.
"""

import re
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.resources import files

from wavekiln.codegen.targets import TARGETS, Target

_COMMENT = r"/\*(?:[^*]|\*(?!/))*\*/"
_DEFINITION = re.compile(rf"^(?:{_COMMENT}\n)?(?P<head>\w.*)(?:\n[ #}}].*)*", re.MULTILINE)
_DEFINED_NAME = re.compile(r"\b(?!WK_)(\w+)(?:\(|\[\d*\] =| =|;$)")
_TOKEN = re.compile(r'/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"|(\w+)', re.DOTALL)

_VECTOR_AS_SCALAR = {
    "v_": "f32_",
    "vfloat": "float",
    "vmask": "int",
    "WK_LANES": "1",
    "WK_LOG2_LANES": "0",
    "WK_VECTOR": "WK_INLINE",
    "WK_VECTOR_CALL": "WK_CALL",
    "WK_VECTOR_RARE": "WK_RARE",
}
_REAL_AS_F32 = {"real_": "f32_", "real": "float", "real_bits": "uint32_t"}
_REAL_AS_F64 = {"real_": "f64_", "real": "double", "real_bits": "uint64_t"}


def prelude(target: Target, code: str) -> str:
    """Includes, macros, types and every helper that `code` needs, in dependency order."""
    library = _library(target)
    visited: set[str] = set()
    definitions: list[str] = []

    def define_names_in(text: str) -> None:
        for name in _identifiers(text):
            if name in library and name not in visited:
                visited.add(name)
                define_names_in(library[name])
                definitions.append(library[name])

    define_names_in(code)
    sections = [_read("targets/compiler.c").rstrip(), _target_macros(target)]
    # The intrinsics header is slow to compile, and the vector types come from it.
    if visited & {"vfloat", "vmask", "vint", "vquads", "vbytes"} and target.includes:
        sections.append(target.includes)
    return "\n\n".join(sections + definitions) + "\n"


def _target_macros(target: Target) -> str:
    features = ",".join(target.compiler_features)
    enabling = f'__attribute__((target(WK_ENABLE "{features}")))'
    attribute = f"#if WK_GNU\n#define WK_KERNEL {enabling}\n#else\n"
    kernel = f"{attribute}#define WK_KERNEL\n#endif" if features else "#define WK_KERNEL"
    return (
        f"#ifndef WK_KERNEL\n{kernel}\n#endif\n"
        f"#define WK_LANES {target.lanes}\n"
        f"#define WK_LOG2_LANES {target.lanes.bit_length() - 1}"
    )


@cache
def _library(target: Target) -> dict[str, str]:
    """Every definition available on the target, by name."""
    return {
        "vfloat": f"typedef {target.vector_type} vfloat;",
        "vmask": f"typedef {target.mask_type} vmask;",
        "wk_byte": f"typedef {target.byte_type}_t wk_byte;",
        **_scalar_library(),
        **_definitions(_read(target.scalar_maths) if target.scalar_maths else ""),
        **_definitions(_vector_source(target)),
        **_definitions(_read(target.matrix_layer) if target.matrix_layer else ""),
    }


@cache
def _scalar_library() -> dict[str, str]:
    # Later definitions win: real.c has the f32_abs to which the portable v_abs only forwards.
    sources = [
        _rename(_vector_source(TARGETS["portable"]), _VECTOR_AS_SCALAR),
        _rename(_read("maths/real.c"), _REAL_AS_F32),
        _rename(_read("maths/real.c"), _REAL_AS_F64),
        *(_read(f"maths/{name}.c") for name in ("single", "double", "angles", "integers")),
    ]
    return _definitions("\n".join(sources))


def _vector_source(target: Target) -> str:
    layer = _definitions(_read("targets/layer.c") + _read("targets/integers.c"))
    for name, spelling in target.operations.items():
        layer[name] = _with_body(layer[name], spelling)
    maths = (_read(f"maths/{name}.c") for name in ("fitted", "vector", "precise"))
    return "\n".join([*layer.values(), *maths])


def _with_body(definition: str, spelling: str) -> str:
    if spelling.startswith("typedef "):
        return spelling
    signature = re.split(r"(?<=\))(?:;| \{)", definition, maxsplit=1)[0]
    if spelling.startswith("\n"):
        return f"{signature} {{{spelling}\n}}"
    keyword = "" if "WK_VECTOR void " in signature else "return "
    return f"{signature} {{ {keyword}{spelling}; }}"


def _definitions(source: str) -> dict[str, str]:
    return {
        _DEFINED_NAME.findall(match["head"])[0]: match[0] for match in _DEFINITION.finditer(source)
    }


def _rename(source: str, renames: Mapping[str, str]) -> str:
    """Replaces whole words, and the start of words for keys that end in an underscore."""
    longest_first = sorted(renames, key=len, reverse=True)
    patterns = (old if old.endswith("_") else rf"{old}\b" for old in longest_first)
    return re.sub(rf"\b(?:{'|'.join(patterns)})", lambda match: renames[match[0]], source)


def _identifiers(code: str) -> Iterator[str]:
    """The distinct words outside comments and strings, in order of first use."""
    return filter(None, dict.fromkeys(_TOKEN.findall(code)))


def _read(path: str) -> str:
    return files("wavekiln.codegen").joinpath(path).read_text(encoding="utf-8")
