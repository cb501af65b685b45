"""The C that tells whether a build, and then the processor under it, can run a target."""

from collections import defaultdict
from collections.abc import Container, Sequence

from wavekiln.codegen.targets import Target
from wavekiln.errors import UnsupportedError

_M_PROFILE = "defined(__ARM_ARCH_PROFILE) && __ARM_ARCH_PROFILE == 'M'"
# Only Clang names this floating-point unit. GCC shows it on Armv8, or by its double precision.
_FPV5 = "defined(__ARM_FPV5__) || (defined(__ARM_FP) && (__ARM_ARCH >= 8 || (__ARM_FP & 8)))"
_BUILDS = {
    "x86_64": "defined(__x86_64__) || defined(_M_X64)",
    "aarch64": "defined(__aarch64__) || defined(_M_ARM64)",
    "wasm32": "defined(__wasm_simd128__)",
    "cortex-m4": _M_PROFILE,
    "cortex-m7": f"{_M_PROFILE} && ({_FPV5})",
    "cortex-m33": f"{_M_PROFILE} && __ARM_ARCH >= 8",
    "cortex-m55": "defined(__ARM_FEATURE_MVE) && __ARM_FEATURE_MVE > 1",
}
_ARM_FEATURES = {"ASIMDDP": "wk_has_dot_product()"}

# By NumPy's name: the leaf, subleaf and word of cpuid, and the bit in it.
_X86_FEATURES = {
    "FMA3": (1, 0, "WK_ECX", 12),
    "AVX": (1, 0, "WK_ECX", 28),
    "F16C": (1, 0, "WK_ECX", 29),
    "AVX2": (7, 0, "WK_EBX", 5),
    "AVX512F": (7, 0, "WK_EBX", 16),
    "AVX512DQ": (7, 0, "WK_EBX", 17),
    "AVX512BW": (7, 0, "WK_EBX", 30),
    "AVX512VL": (7, 0, "WK_EBX", 31),
    "AVX512VNNI": (7, 0, "WK_ECX", 11),
    "AVXVNNI": (7, 1, "WK_EAX", 4),
    "AMX_BF16": (7, 0, "WK_EDX", 22),
    "AMX_TILE": (7, 0, "WK_EDX", 24),
    "AMX_INT8": (7, 0, "WK_EDX", 25),
}
_YMM_PARTS, _ZMM_PARTS, _TILE_PARTS = 0x06, 0xE6, 0x60000  # as xgetbv reports them


def build_condition(target: Target) -> str:
    """Returns the condition as the preprocessor takes it."""
    return _BUILDS[target.architecture] if target.architecture else "1"


def processor_checks(target: Target) -> Sequence[str]:
    """Expressions over `model_processor.h` that must all hold, in this order."""
    if target.architecture != "x86_64" or not target.cpu_features:
        return [_ARM_FEATURES[_known(_ARM_FEATURES, x, target)] for x in target.cpu_features]
    words: dict[tuple[int, int, str], int] = defaultdict(int)
    for feature in ("AVX", *target.cpu_features):
        leaf, subleaf, word, bit = _X86_FEATURES[_known(_X86_FEATURES, feature, target)]
        words[leaf, subleaf, word] |= 1 << bit
    is_wide = any(feature.startswith("AVX512") for feature in target.cpu_features)
    has_tiles = "AMX_TILE" in target.cpu_features
    parts = (_ZMM_PARTS if is_wide else _YMM_PARTS) | (_TILE_PARTS if has_tiles else 0)
    return [
        f"wk_saves_registers({parts:#04x})",
        *(f"wk_has_features({a}, {b}, {c}, {bits:#010x}u)" for (a, b, c), bits in words.items()),
        *(["wk_may_use_tiles()"] if has_tiles else []),
    ]


def _known(features: Container[str], feature: str, target: Target) -> str:
    if feature not in features:
        raise UnsupportedError(
            f"a bundle cannot detect {feature}, so {target.name} must be its only target"
        )
    return feature
