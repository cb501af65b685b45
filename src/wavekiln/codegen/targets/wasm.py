"""WebAssembly with 128-bit SIMD, which has no fused multiply-add."""

from wavekiln.codegen.targets.target import Target

_OPERATIONS = {
    "v_load": "wasm_v128_load(p)",
    "v_store": "wasm_v128_store(p, v)",
    "v_load_part": """
    if (n == 4) return v_load(p);
    if (n == 1) return wasm_v128_load32_zero(p);
    vfloat pair = wasm_v128_load64_zero(p);
    if (n == 2) return pair;
    return wasm_f32x4_replace_lane(pair, 2, p[2]);""",
    "v_store_part": """
    if (n == 4) v_store(p, v);
    else if (n == 1) wasm_v128_store32_lane(p, v, 0);
    else wasm_v128_store64_lane(p, v, 0);
    if (n == 3) wasm_v128_store32_lane(p + 2, v, 2);""",
    "v_gather": """
    if (stride == 1) return v_load_part(p, n);
    vfloat v = wasm_v128_load32_zero(p);
    if (n > 1) v = wasm_f32x4_replace_lane(v, 1, p[stride]);
    if (n > 2) v = wasm_f32x4_replace_lane(v, 2, p[2 * stride]);
    if (n > 3) v = wasm_f32x4_replace_lane(v, 3, p[3 * stride]);
    return v;""",
    "v_splat": "wasm_f32x4_splat(x)",
    "v_first_lane": "wasm_f32x4_extract_lane(v, 0)",
    "v_exchange": """
    if (distance == 2) return wasm_i32x4_shuffle(v, v, 2, 3, 0, 1);
    return wasm_i32x4_shuffle(v, v, 1, 0, 3, 2);""",
    "v_add": "wasm_f32x4_add(a, b)",
    "v_sub": "wasm_f32x4_sub(a, b)",
    "v_mul": "wasm_f32x4_mul(a, b)",
    "v_div": "wasm_f32x4_div(a, b)",
    "v_fma": "v_add(v_mul(a, b), c)",
    "v_fma_is_fused": "0",
    "v_neg": "wasm_f32x4_neg(x)",
    "v_abs": "wasm_f32x4_abs(x)",
    "v_sqrt": "wasm_f32x4_sqrt(x)",
    "v_floor": "wasm_f32x4_floor(x)",
    "v_ceil": "wasm_f32x4_ceil(x)",
    "v_rint": "wasm_f32x4_nearest(x)",
    "v_max": "wasm_f32x4_max(a, b)",
    "v_min": "wasm_f32x4_min(a, b)",
    "v_at_least": "wasm_f32x4_pmax(x, bound)",
    "v_at_most": "wasm_f32x4_pmin(x, bound)",
    "v_first": "wasm_i32x4_lt(wasm_i32x4_make(0, 1, 2, 3), wasm_i32x4_splat((int32_t)n))",
    "v_mask": "wasm_i32x4_splat(flag ? -1 : 0)",
    "v_eq": "wasm_f32x4_eq(a, b)",
    "v_lt": "wasm_f32x4_lt(a, b)",
    "v_le": "wasm_f32x4_le(a, b)",
    "v_and": "wasm_v128_and(a, b)",
    "v_or": "wasm_v128_or(a, b)",
    "v_xor": "wasm_v128_xor(a, b)",
    "v_any": "wasm_v128_any_true(mask)",
    "v_where": "wasm_v128_bitselect(a, b, mask)",
    "v_bits_and": "wasm_v128_and(a, b)",
    "v_bits_xor": "wasm_v128_xor(a, b)",
    "v_bits_left": "wasm_i32x4_shl(x, (uint32_t)count)",
    "v_biased_exponent": "wasm_f32x4_convert_i32x4(wasm_u32x4_shr(x, 23))",
    # No step makes a denormal float, since WebAssembly cannot flush those.
    "v_load_half": """
    v128_t half = wasm_u32x4_load16x4(p), size = wasm_v128_and(half, i_splat(0x7FFF));
    v128_t bias = i_splat((127 - 15) << 23), is_special = wasm_i32x4_ge(size, i_splat(0x7C00));
    v128_t large = i_add(i_add(wasm_i32x4_shl(size, 13), bias), wasm_v128_and(bias, is_special));
    v128_t small = v_mul(v_from_integers(size), v_splat(0x1p-24f));
    v128_t sign = wasm_i32x4_shl(wasm_v128_xor(half, size), 16);
    return wasm_v128_or(sign, v_where(wasm_i32x4_lt(size, i_splat(0x0400)), small, large));""",
    "vint": "typedef v128_t vint;",
    "i_load": "wasm_v128_load(p)",
    "i_store": "wasm_v128_store(p, v)",
    "i_splat": "wasm_i32x4_splat(x)",
    "i_load_int8": """
    return wasm_i32x4_extend_low_i16x8(wasm_i16x8_extend_low_i8x16(wasm_v128_load32_zero(p)));""",
    "i_load_uint8": "i_as_uint8(i_load_int8((const int8_t *)p))",
    "i_store_bytes": "wasm_v128_store32_lane(p, wasm_i8x16_swizzle(v, i_splat(0x0C080400)), 0)",
    "i_as_int8": "wasm_i32x4_shr(wasm_i32x4_shl(v, 24), 24)",
    "i_as_uint8": "wasm_v128_and(v, i_splat(255))",
    "i_add": "wasm_i32x4_add(a, b)",
    "i_sub": "wasm_i32x4_sub(a, b)",
    "i_mul": "wasm_i32x4_mul(a, b)",
    "i_xor": "wasm_v128_xor(a, b)",
    "i_max": "wasm_i32x4_max(a, b)",
    "i_min": "wasm_i32x4_min(a, b)",
    "i_times_fraction": """
    const v128_t half = wasm_i64x2_splat(1 << 30);
    v128_t low = wasm_i64x2_add(wasm_i64x2_extmul_low_i32x4(a, b), half);
    v128_t high = wasm_i64x2_add(wasm_i64x2_extmul_high_i32x4(a, b), half);
    return wasm_i32x4_shuffle(wasm_i64x2_shl(low, 1), wasm_i64x2_shl(high, 1), 1, 3, 5, 7);""",
    # All lanes of a shift share one count, so this goes by the count's bits.
    "i_shift_down": """
    for (uint32_t bit = 0; bit < 5; bit++) {
        v128_t is_set = wasm_i32x4_shr(wasm_i32x4_shl(b, 31 - bit), 31);
        a = v_where(is_set, wasm_i32x4_shr(a, 1u << bit), a);
    }
    return a;""",
    "i_shift_down_by": "wasm_i32x4_shr(v, (uint32_t)count)",
    "v_from_integers": "wasm_f32x4_convert_i32x4(v)",
    "i_truncate": "wasm_v128_and(wasm_i32x4_trunc_sat_f32x4(v), v_lt(v_abs(v), v_splat(0x1p31f)))",
    "vquads": "typedef struct { v128_t even, odd; } vquads;",
    "q_load": """
    v128_t bytes = wasm_v128_load(p);
    return (vquads){wasm_i16x8_shr(wasm_i16x8_shl(bytes, 8), 8), wasm_i16x8_shr(bytes, 8)};""",
    "q_splat": """
    v128_t bytes = wasm_v128_load32_splat(p);
    return (vquads){wasm_v128_and(bytes, i_splat(0xFF00FF)), wasm_u16x8_shr(bytes, 8)};""",
    "i_dot": """
    sum = i_add(sum, wasm_i32x4_dot_i16x8(data.even, weights.even));
    return i_add(sum, wasm_i32x4_dot_i16x8(data.odd, weights.odd));""",
}

WASM = Target(
    name="wasm",
    lanes=4,
    registers=16,  # engines on x86-64 have no more
    architecture="wasm32",
    vector_type="v128_t",
    mask_type="v128_t",
    operations=_OPERATIONS,
    includes="#include <wasm_simd128.h>",
    compiler_features=("simd128",),
    pointer_bits=32,
)
