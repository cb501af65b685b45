"""x86-64 with AVX-512 and the tiles of AMX: Sapphire Rapids and later."""

from dataclasses import replace

from wavekiln.codegen.targets.avx512 import AVX512_VNNI
from wavekiln.schedule.machine import DESKTOP
from wavekiln.schedule.matrix_unit import MatrixFormat, MatrixUnit

_SPLIT = MatrixFormat(
    name="split",
    source="float32",
    stored="uint16",
    pieces=2,
    depth=32,
    group=2,
    bits=16,
    packing_cycles=14,
    strided_vectors=0.7,
)
_ROUNDED = replace(_SPLIT, name="rounded", pieces=1, bits=8, packing_cycles=10)
_WHOLE = replace(_SPLIT, name="whole", pieces=3, bits=24, packing_cycles=19)
_BYTES = MatrixFormat(
    name="bytes",
    source="uint8",
    stored="uint8",
    depth=64,
    group=4,
    packing_cycles=3,
    strided_vectors=6,
)

# Loads bound a plain kernel on Sapphire Rapids, whose speed gave their cost.
_UNIT = MatrixUnit(
    rows=16,
    block=(2, 2),
    formats=(_WHOLE, _SPLIT, _ROUNDED, _BYTES),
    multiply_cycles=16,
    multiply_latency=52,
    load_cycles=40,
    store_cycles=32,
    start_cycles=1000,
)

AMX = replace(
    AVX512_VNNI,
    name="amx",
    includes="#include <immintrin.h>",
    compiler_features=(*AVX512_VNNI.compiler_features, "amx-tile", "amx-bf16", "amx-int8"),
    cpu_features=(*AVX512_VNNI.cpu_features, "AMX_TILE", "AMX_BF16", "AMX_INT8"),
    processor=replace(DESKTOP, first_cache=48 << 10, second_cache=2 << 20),
    matrix_unit=_UNIT,
    matrix_layer="targets/amx.c",
    is_automatic=False,
)
