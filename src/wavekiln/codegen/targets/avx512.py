"""x86-64 with AVX-512: Skylake-SP, Zen 4 and later; with VNNI from Cascade Lake on."""

from dataclasses import replace

from wavekiln.codegen.targets.target import Target
from wavekiln.codegen.targets.x86 import integer_operations, intrinsics

_OFFSETS = """
    __m512i lane = _mm512_set_epi32(15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0);
    __m512i offsets = _mm512_mullo_epi32(lane, _mm512_set1_epi32((int)stride));
    int offsets_fit = stride > INT32_MIN / 16 && stride < INT32_MAX / 16;"""


def _bitwise(operation: str) -> str:
    return f"""
    __m512i bits = _mm512_{operation}_si512(_mm512_castps_si512(a), _mm512_castps_si512(b));
    return _mm512_castsi512_ps(bits);"""


_OPERATIONS = {
    "v_load": "_mm512_loadu_ps(p)",
    "v_store": "_mm512_storeu_ps(p, v)",
    "v_load_part": "WK_KNOWN(n) && n == 16 ? v_load(p) : _mm512_maskz_loadu_ps(v_first(n), p)",
    "v_store_part": """
    if (WK_KNOWN(n) && n == 16) v_store(p, v);
    else if (WK_KNOWN(n) && n == 8) _mm256_storeu_ps(p, _mm512_castps512_ps256(v));
    else if (WK_KNOWN(n) && n == 4) _mm_storeu_ps(p, _mm512_castps512_ps128(v));
    else _mm512_mask_storeu_ps(p, v_first(n), v);""",
    "v_gather": f"""{_OFFSETS}
    if (stride == 1) return v_load_part(p, n);
    if (stride == -1 && n == 16)
        return _mm512_permutexvar_ps(_mm512_sub_epi32(_mm512_set1_epi32(15), lane), v_load(p - 15));
    if (stride == 2 && n == 16)
        return _mm512_permutex2var_ps(v_load(p), offsets, v_load_part(p + 16, 15));
    if (!offsets_fit) return v_gather_lanes(p, stride, n);
    return _mm512_mask_i32gather_ps(_mm512_setzero_ps(), v_first(n), offsets, p, 4);""",
    "v_scatter": f"""{_OFFSETS}
    if (stride == 1) v_store_part(p, v, n);
    else if (offsets_fit) _mm512_mask_i32scatter_ps(p, v_first(n), offsets, v, 4);
    else v_scatter_lanes(p, stride, v, n);""",
    "v_splat": "_mm512_set1_ps(x)",
    "v_splat_group": """
    double pair;
    if (n == 4) return _mm512_broadcast_f32x4(_mm_loadu_ps(p));
    WK_COPY(&pair, p, sizeof pair);
    return _mm512_castpd_ps(_mm512_set1_pd(pair));""",
    "v_group_firsts": """
    __m512i lane = _mm512_set_epi32(15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0);
    return _mm512_permutexvar_ps(_mm512_mullo_epi32(lane, _mm512_set1_epi32(n)), v);""",
    "v_held": """
    #if WK_GNU && defined(__x86_64__) && !defined(WK_EMULATED_VECTORS)
    __asm__("" : "+v"(v));
    #endif
    return v;""",
    "v_first_lane": "_mm_cvtss_f32(_mm512_castps512_ps128(v))",
    "v_exchange": """
    if (distance == 8) return _mm512_shuffle_f32x4(v, v, 0x4E);
    if (distance == 4) return _mm512_shuffle_f32x4(v, v, 0xB1);
    return distance == 2 ? _mm512_permute_ps(v, 0x4E) : _mm512_permute_ps(v, 0xB1);""",
    "v_zip": """
    __m512i first = _mm512_set_epi32(23, 7, 22, 6, 21, 5, 20, 4, 19, 3, 18, 2, 17, 1, 16, 0);
    return _mm512_permutex2var_ps(a, _mm512_add_epi32(first, _mm512_set1_epi32(8 * half)), b);""",
    "v_add": "_mm512_add_ps(a, b)",
    "v_sub": "_mm512_sub_ps(a, b)",
    "v_mul": "_mm512_mul_ps(a, b)",
    "v_div": "_mm512_div_ps(a, b)",
    "v_fma": "_mm512_fmadd_ps(a, b, c)",
    "v_fma_is_fused": "1",
    "v_abs": "_mm512_abs_ps(x)",
    "v_sqrt": "_mm512_sqrt_ps(x)",
    "v_floor": "_mm512_roundscale_ps(x, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC)",
    "v_ceil": "_mm512_roundscale_ps(x, _MM_FROUND_TO_POS_INF | _MM_FROUND_NO_EXC)",
    "v_rint": "_mm512_roundscale_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC)",
    # The instructions pass on a NaN in b; the mask keeps one in a.
    "v_max": "_mm512_mask_max_ps(a, v_eq(a, a), a, b)",
    "v_min": "_mm512_mask_min_ps(a, v_eq(a, a), a, b)",
    "v_at_least": "_mm512_max_ps(bound, x)",
    "v_at_most": "_mm512_min_ps(bound, x)",
    "v_first": "(vmask)((1u << n) - 1u)",
    "v_mask": "(vmask)(flag ? 0xFFFF : 0)",
    "v_eq": "_mm512_cmp_ps_mask(a, b, _CMP_EQ_OQ)",
    "v_lt": "_mm512_cmp_ps_mask(a, b, _CMP_LT_OQ)",
    "v_le": "_mm512_cmp_ps_mask(a, b, _CMP_LE_OQ)",
    "v_and": "(vmask)(a & b)",
    "v_or": "(vmask)(a | b)",
    "v_xor": "(vmask)(a ^ b)",
    "v_any": "mask != 0",
    "v_where": "_mm512_mask_blend_ps(mask, b, a)",
    "v_bits_and": _bitwise("and"),
    "v_bits_xor": _bitwise("xor"),
    "v_bits_left": "_mm512_castsi512_ps(_mm512_slli_epi32(_mm512_castps_si512(x), count))",
    "v_biased_exponent": "_mm512_cvtepi32_ps(_mm512_srli_epi32(_mm512_castps_si512(x), 23))",
    "v_load_half": "_mm512_cvtph_ps(_mm256_loadu_si256((const __m256i *)(const void *)p))",
    "v_splat_half": "_mm512_cvtph_ps(_mm256_set1_epi16((short)*p))",
    **integer_operations(512),
    "i_store_bytes": "_mm_storeu_si128((__m128i *)p, _mm512_cvtepi32_epi8((__m512i)v))",
    "vquads": "typedef struct { __m512i even, odd; } vquads;",
    "q_load": """
    __m512i bytes = (__m512i)i_load((const int32_t *)(const void *)p);
    __m512i even = _mm512_srai_epi16(_mm512_slli_epi16(bytes, 8), 8);
    return (vquads){even, _mm512_srai_epi16(bytes, 8)};""",
    "q_splat": """
    __m512i bytes = _mm512_set1_epi32(wk_quad(p)), even = _mm512_set1_epi32(0xFF00FF);
    return (vquads){_mm512_and_si512(bytes, even), _mm512_srli_epi16(bytes, 8)};""",
}

_VNNI_OPERATIONS = {
    **integer_operations(512, "int32_t"),
    "vquads": "typedef vint vquads;",
    "q_load": "i_load((const int32_t *)(const void *)p)",
    "q_splat": "i_splat(wk_quad(p))",
    "i_dot": "(vint)_mm512_dpbusd_epi32((__m512i)sum, (__m512i)data, (__m512i)weights)",
}

_HEADERS = ("avx", "avx2", "fma", "avx512f", "avx512vl", "avx512bw")

AVX512 = Target(
    name="avx512",
    lanes=16,
    registers=32,
    architecture="x86_64",
    vector_type="__m512",
    mask_type="__mmask16",
    operations=_OPERATIONS,
    includes=intrinsics(*_HEADERS),
    compiler_features=("avx512f", "avx512dq", "avx512vl", "avx512bw", "avx2", "fma"),
    cpu_features=("AVX512F", "AVX512DQ", "AVX512VL", "AVX512BW", "AVX2", "FMA3"),
    groups=(4, 2),
)

AVX512_VNNI = replace(
    AVX512,
    name="avx512-vnni",
    operations=_OPERATIONS | _VNNI_OPERATIONS,
    includes=intrinsics(*_HEADERS, "avx512vnni"),
    compiler_features=(*AVX512.compiler_features, "avx512vnni"),
    cpu_features=(*AVX512.cpu_features, "AVX512VNNI"),
    has_byte_dot=True,
)
