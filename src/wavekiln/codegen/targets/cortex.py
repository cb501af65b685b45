"""Cortex-M4, M7 and M33: one float at a time, and bytes in pairs through the DSP extension."""

from dataclasses import replace

from wavekiln.codegen.targets.portable import PORTABLE
from wavekiln.schedule.microcontrollers import M4, M7, M33

# Volatile keeps these in the order written. Compilers otherwise widen bytes long before their use,
# and run out of registers.
_DSP_OPERATIONS = {
    "vbytes": "typedef struct { int32_t even, odd; } vbytes;",
    "b_load": """
    vbytes v;
#if WK_GNU && defined(__ARM_FEATURE_SIMD32)
    __asm__("" : "+r"(corner)); /* so that all loads of a tile share this one register */
    v.even = wk_quad(corner + offset);
    __asm__ volatile("sxtb16 %1, %0, ror #8\\n\\tsxtb16 %0, %0" : "+r"(v.even), "=r"(v.odd));
#else
    v.even = v.odd = wk_quad(corner + offset);
#endif
    return v;""",
    "b_dot": """
#if WK_GNU && defined(__ARM_FEATURE_SIMD32)
    __asm__ volatile("smlad %0, %1, %2, %0" : "+r"(sum) : "r"(a.even), "r"(b.even));
    __asm__ volatile("smlad %0, %1, %2, %0" : "+r"(sum) : "r"(a.odd), "r"(b.odd));
#else
    sum = wk_plain_dot(a.even, b.even, sum);
#endif
    return sum;""",
}

CORTEX_M4 = replace(
    PORTABLE,
    name="cortex-m4",
    registers=32,
    architecture="cortex-m4",
    operations={
        **PORTABLE.operations,
        **_DSP_OPERATIONS,
        "v_fma": "f32_fma(a, b, c)",
        "v_fma_is_fused": "f32_fma_is_fused()",
    },
    byte_type="int8",
    scalar_dot_bytes=4,
    has_load_runs=True,
    scalar_maths="targets/cortex.c",
    pointer_bits=32,
    processor=M4,
)
CORTEX_M7 = replace(CORTEX_M4, name="cortex-m7", architecture="cortex-m7", processor=M7)
CORTEX_M33 = replace(CORTEX_M4, name="cortex-m33", architecture="cortex-m33", processor=M33)
