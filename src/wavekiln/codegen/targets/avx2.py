"""x86-64 with AVX2 and FMA: Haswell, Zen and later."""

from wavekiln.codegen.targets.target import Target
from wavekiln.codegen.targets.x86 import integer_operations, intrinsics

_QUAD_FORMS = """
    __m256i even = _mm256_srai_epi16(_mm256_slli_epi16(bytes, 8), 8);
    return (vquads){even, _mm256_srai_epi16(bytes, 8), bytes, _mm256_abs_epi8(bytes)};"""

_OPERATIONS = {
    "v_load": "_mm256_loadu_ps(p)",
    "v_store": "_mm256_storeu_ps(p, v)",
    "v_load_part": """
    if (WK_KNOWN(n) && n == 8) return v_load(p);
    return _mm256_maskload_ps(p, _mm256_castps_si256(v_first(n)));""",
    "v_store_part": """
    /* In pieces, because a masked store is very slow on AMD. */
    __m128 rest = _mm256_castps256_ps128(v);
    if (n == 8) { v_store(p, v); return; }
    if (n & 4) { _mm_storeu_ps(p, rest); rest = _mm256_extractf128_ps(v, 1); p += 4; }
    if (n & 2) {
        _mm_storel_epi64((__m128i *)(void *)p, _mm_castps_si128(rest));
        rest = _mm_movehl_ps(rest, rest);
        p += 2;
    }
    if (n & 1) _mm_store_ss(p, rest);""",
    "v_gather": """
    if (stride == 1) return v_load_part(p, n);
    if (stride == -1 && n == 8)
        return _mm256_permutevar8x32_ps(v_load(p - 7), _mm256_setr_epi32(7, 6, 5, 4, 3, 2, 1, 0));
    if (stride == 2 && n == 8) {
        vfloat pairs = _mm256_shuffle_ps(v_load(p), v_load(p + 7), 0xD8);
        return _mm256_castpd_ps(_mm256_permute4x64_pd(_mm256_castps_pd(pairs), 0xD8));
    }
    /* The gather instruction is slow on AMD, and on Intel with the Downfall microcode. */
    return _mm256_setr_ps(p[0], n > 1 ? p[stride] : 0.0f, n > 2 ? p[2 * stride] : 0.0f,
                          n > 3 ? p[3 * stride] : 0.0f, n > 4 ? p[4 * stride] : 0.0f,
                          n > 5 ? p[5 * stride] : 0.0f, n > 6 ? p[6 * stride] : 0.0f,
                          n > 7 ? p[7 * stride] : 0.0f);""",
    "v_splat": "_mm256_set1_ps(x)",
    "v_splat_group": """
    double pair;
    if (n == 4) return _mm256_broadcast_ps((const __m128 *)(const void *)p);
    WK_COPY(&pair, p, sizeof pair);
    return _mm256_castpd_ps(_mm256_set1_pd(pair));""",
    "v_group_firsts": "_mm256_permutevar8x32_ps(v, _mm256_setr_epi32(0, n, 4, 6, 0, 0, 0, 0))",
    "v_opaque": """
    #if WK_GNU && defined(__clang__) && defined(__x86_64__)
    __asm__ volatile("" : "+x"(v));
    #endif
    return v;""",
    "v_held": """
    #if WK_GNU && defined(__x86_64__)
    __asm__("" : "+x"(v));
    #endif
    return v;""",
    "v_first_lane": "_mm_cvtss_f32(_mm256_castps256_ps128(v))",
    "v_exchange": """
    if (distance == 4) return _mm256_permute2f128_ps(v, v, 1);
    return distance == 2 ? _mm256_permute_ps(v, 0x4E) : _mm256_permute_ps(v, 0xB1);""",
    "v_add": "_mm256_add_ps(a, b)",
    "v_sub": "_mm256_sub_ps(a, b)",
    "v_mul": "_mm256_mul_ps(a, b)",
    "v_div": "_mm256_div_ps(a, b)",
    "v_fma": "_mm256_fmadd_ps(a, b, c)",
    "v_fma_is_fused": "1",
    "v_abs": "_mm256_andnot_ps(v_splat(-0.0f), x)",
    "v_sqrt": "_mm256_sqrt_ps(x)",
    "v_floor": "_mm256_round_ps(x, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC)",
    "v_ceil": "_mm256_round_ps(x, _MM_FROUND_TO_POS_INF | _MM_FROUND_NO_EXC)",
    "v_rint": "_mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC)",
    # The instructions pass on a NaN in b. A lane of all ones is a NaN too.
    "v_max": "_mm256_or_ps(_mm256_max_ps(a, b), _mm256_cmp_ps(a, a, _CMP_UNORD_Q))",
    "v_min": "_mm256_or_ps(_mm256_min_ps(a, b), _mm256_cmp_ps(a, a, _CMP_UNORD_Q))",
    "v_at_least": "_mm256_max_ps(bound, x)",
    "v_at_most": "_mm256_min_ps(bound, x)",
    "v_first": """
    __m256i lane = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
    return _mm256_castsi256_ps(_mm256_cmpgt_epi32(_mm256_set1_epi32((int)n), lane));""",
    "v_mask": "_mm256_castsi256_ps(_mm256_set1_epi32(flag ? -1 : 0))",
    "v_eq": "_mm256_cmp_ps(a, b, _CMP_EQ_OQ)",
    "v_lt": "_mm256_cmp_ps(a, b, _CMP_LT_OQ)",
    "v_le": "_mm256_cmp_ps(a, b, _CMP_LE_OQ)",
    "v_and": "_mm256_and_ps(a, b)",
    "v_or": "_mm256_or_ps(a, b)",
    "v_xor": "_mm256_xor_ps(a, b)",
    "v_any": "_mm256_movemask_ps(mask) != 0",
    "v_where": "_mm256_blendv_ps(b, a, mask)",
    "v_bits_and": "_mm256_and_ps(a, b)",
    "v_bits_xor": "_mm256_xor_ps(a, b)",
    "v_bits_left": "_mm256_castsi256_ps(_mm256_slli_epi32(_mm256_castps_si256(x), count))",
    "v_biased_exponent": "_mm256_cvtepi32_ps(_mm256_srli_epi32(_mm256_castps_si256(x), 23))",
    "v_load_half": "_mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)(const void *)p))",
    "v_splat_half": "_mm256_cvtph_ps(_mm_set1_epi16((short)*p))",
    **integer_operations(256),
    "i_store_bytes": """
    __m256i low = _mm256_shuffle_epi8((__m256i)v, _mm256_set1_epi32(0x0C080400));
    __m128i upper = _mm256_extracti128_si256(low, 1);
    _mm_storel_epi64((__m128i *)p, _mm_unpacklo_epi32(_mm256_castsi256_si128(low), upper));""",
    # The compiler drops the forms that a kernel does not use.
    "vquads": "typedef struct { __m256i even, odd, bytes, magnitudes; } vquads;",
    "q_load": f"""
    __m256i bytes = (__m256i)i_load((const int32_t *)(const void *)p);{_QUAD_FORMS}""",
    "q_splat": f"""
    __m256i bytes = _mm256_set1_epi32(wk_quad(p));{_QUAD_FORMS}""",
    "i_dot_symmetric": """
    /* The weights take the data's signs. Two products of at most 128 * 127 cannot saturate. */
    __m256i turned = _mm256_sign_epi8(weights.bytes, data.bytes);
    __m256i pairs = _mm256_maddubs_epi16(data.magnitudes, turned);
    return i_add(sum, (vint)_mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));""",
}

AVX2 = Target(
    name="avx2",
    lanes=8,
    registers=16,
    architecture="x86_64",
    vector_type="__m256",
    mask_type="__m256",
    operations=_OPERATIONS,
    includes=intrinsics("avx", "avx2", "fma", "f16c"),
    compiler_features=("avx2", "fma", "f16c"),
    byte_type="int8",
    cpu_features=("AVX2", "FMA3", "F16C"),
    groups=(4, 2),
)
