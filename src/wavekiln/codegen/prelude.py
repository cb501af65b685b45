"""The C that goes ahead of generated kernels: only the definitions that they use.

The C files of `targets/` and `maths/` are lists of definitions. Each starts in the first column,
after its comment if it has one, and continues over lines that start with a space, `#` or `}`.
Those that serve several types are templates, in which `$` marks each name that depends on the type.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from string import Template

from wavekiln.codegen.targets import TARGETS, Target
from wavekiln.codegen.targets.load_runs import run_definitions

_COMMENT = r"/\*(?:[^*]|\*(?!/))*\*/"
_DEFINITION = re.compile(rf"^(?:{_COMMENT}\n)?(?P<head>\w.*)(?:\n[ #}}].*)*", re.MULTILINE)
_DEFINED_NAME = re.compile(r"\b(?!WK_)(\w+)(?:\(|\[\d*\] =| =|;$)")
_TOKEN = re.compile(r'/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"|(\w+)', re.DOTALL)


@dataclass(frozen=True)
class _Family:
    """The functions on one type, for which a template is filled in."""

    prefix: str
    words: Mapping[str, str]  # These fill the placeholders that are not functions.

    def name(self, placeholder: str) -> str:
        """A function such as `v_add` or `real_abs` takes this family's prefix for its own."""
        return self.words.get(placeholder) or self.prefix + placeholder.split("_", 1)[1]

    def definitions(self, *paths: str) -> dict[str, str]:
        template = Template("\n".join(map(_read, paths)))
        names = {x: self.name(x) for x in template.get_identifiers()}
        return _definitions(template.substitute(names))


_SCALAR_WORDS = {
    "vfloat": "float",
    "vmask": "int",
    "WK_LANES": "1",
    "WK_LOG2_LANES": "0",
    "WK_VECTOR": "WK_INLINE",
    "WK_VECTOR_CALL": "WK_CALL",
    "WK_VECTOR_RARE": "WK_RARE",
}
_VECTOR = _Family("v_", {word: word for word in _SCALAR_WORDS})
_SINGLE = _Family("f32_", _SCALAR_WORDS | {"real": "float", "real_bits": "uint32_t"})
_DOUBLE = _Family("f64_", {"real": "double", "real_bits": "uint64_t"})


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
        **(run_definitions(target.registers) if target.has_load_runs else {}),
        **_layer_with_maths(_VECTOR, target, "targets/integers.c"),
        **_definitions(_read(target.matrix_layer) if target.matrix_layer else ""),
    }


@cache
def _scalar_library() -> dict[str, str]:
    # Later definitions win: real.c has the f32_abs to which the portable v_abs only forwards.
    plain = (_read(f"maths/{name}.c") for name in ("single", "double", "angles", "integers"))
    return {
        **_layer_with_maths(_SINGLE, TARGETS["portable"]),
        **_SINGLE.definitions("maths/real.c"),
        **_DOUBLE.definitions("maths/real.c"),
        **_definitions("\n".join(plain)),
    }


def _layer_with_maths(family: _Family, target: Target, *extensions: str) -> dict[str, str]:
    layer = family.definitions("targets/layer.c", *extensions)
    for operation, spelling in target.operations.items():
        name = family.name(operation) if operation.startswith("v_") else operation
        layer[name] = _with_body(layer[name], spelling)
    return layer | family.definitions("maths/fitted.c", "maths/vector.c", "maths/precise.c")


def _with_body(definition: str, spelling: str) -> str:
    if spelling.startswith("typedef "):
        return spelling
    signature = re.split(r"(?<=\))(?:;| \{)", definition, maxsplit=1)[0]
    if spelling.startswith("\n"):
        return f"{signature} {{{spelling}\n}}"
    keyword = "" if re.search(r"^WK_\w+ void ", signature, re.MULTILINE) else "return "
    return f"{signature} {{ {keyword}{spelling}; }}"


def _definitions(source: str) -> dict[str, str]:
    return {
        _DEFINED_NAME.findall(match["head"])[0]: match[0] for match in _DEFINITION.finditer(source)
    }


def _identifiers(code: str) -> Iterator[str]:
    """The distinct words outside comments and strings, in order of first use."""
    return filter(None, dict.fromkeys(_TOKEN.findall(code)))


def _read(path: str) -> str:
    return files("wavekiln.codegen").joinpath(path).read_text(encoding="utf-8")
