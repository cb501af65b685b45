"""Cortex-M4 and M7: one float at a time, over the 32 registers of their floating-point unit."""

from dataclasses import replace

from wavekiln.codegen.targets.portable import PORTABLE
from wavekiln.schedule.machine import MICROCONTROLLER

CORTEX_M4 = replace(
    PORTABLE,
    name="cortex-m4",
    registers=32,
    architecture="cortex-m4",
    operations={
        **PORTABLE.operations,
        "v_fma": "f32_fma(a, b, c)",
        "v_fma_is_fused": "f32_fma_is_fused()",
    },
    scalar_maths="targets/cortex.c",
    pointer_bits=32,
    processor=MICROCONTROLLER,
)
CORTEX_M7 = replace(CORTEX_M4, name="cortex-m7", architecture="cortex-m7")
