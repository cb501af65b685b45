"""64-bit Arm, where Neon is always present, and its dot product since Armv8.2."""

from dataclasses import replace

from wavekiln.codegen.targets.target import Target


def _bitwise(intrinsic: str) -> str:
    return f"""
    uint32x4_t bits = {intrinsic}(vreinterpretq_u32_f32(a), vreinterpretq_u32_f32(b));
    return vreinterpretq_f32_u32(bits);"""


_OPERATIONS = {
    "v_load": "vld1q_f32(p)",
    "v_store": "vst1q_f32(p, v)",
    "v_load_part": """
    if (n == 4) return v_load(p);
    if (n == 1) return vld1q_lane_f32(p, v_splat(0.0f), 0);
    vfloat pair = vcombine_f32(vld1_f32(p), vdup_n_f32(0.0f));
    if (n == 2) return pair;
    return vld1q_lane_f32(p + 2, pair, 2);""",
    "v_store_part": """
    if (n == 4) v_store(p, v);
    else if (n == 1) vst1q_lane_f32(p, v, 0);
    else vst1_f32(p, vget_low_f32(v));
    if (n == 3) vst1q_lane_f32(p + 2, v, 2);""",
    "v_gather": """
    if (stride == 1) return v_load_part(p, n);
    vfloat v = vld1q_lane_f32(p, v_splat(0.0f), 0);
    if (n > 1) v = vld1q_lane_f32(p + stride, v, 1);
    if (n > 2) v = vld1q_lane_f32(p + 2 * stride, v, 2);
    if (n > 3) v = vld1q_lane_f32(p + 3 * stride, v, 3);
    return v;""",
    "v_splat": "vdupq_n_f32(x)",
    "v_first_lane": "vgetq_lane_f32(v, 0)",
    "v_exchange": "distance == 2 ? vextq_f32(v, v, 2) : vrev64q_f32(v)",
    "v_add": "vaddq_f32(a, b)",
    "v_sub": "vsubq_f32(a, b)",
    "v_mul": "vmulq_f32(a, b)",
    "v_div": "vdivq_f32(a, b)",
    "v_fma": "vfmaq_f32(c, a, b)",
    "v_fma_is_fused": "1",
    "v_neg": "vnegq_f32(x)",
    "v_abs": "vabsq_f32(x)",
    "v_sqrt": "vsqrtq_f32(x)",
    "v_floor": "vrndmq_f32(x)",
    "v_ceil": "vrndpq_f32(x)",
    "v_rint": "vrndnq_f32(x)",
    "v_max": "vmaxq_f32(a, b)",
    "v_min": "vminq_f32(a, b)",
    "v_at_least": "vmaxq_f32(bound, x)",
    "v_at_most": "vminq_f32(bound, x)",
    "v_first": """
    static const uint32_t lane[4] = {0, 1, 2, 3};
    return vcltq_u32(vld1q_u32(lane), vdupq_n_u32((uint32_t)n));""",
    "v_mask": "vdupq_n_u32(flag ? 0xFFFFFFFFu : 0u)",
    "v_eq": "vceqq_f32(a, b)",
    "v_lt": "vcltq_f32(a, b)",
    "v_le": "vcleq_f32(a, b)",
    "v_and": "vandq_u32(a, b)",
    "v_or": "vorrq_u32(a, b)",
    "v_xor": "veorq_u32(a, b)",
    "v_any": "vmaxvq_u32(mask) != 0",
    "v_where": "vbslq_f32(mask, a, b)",
    "v_bits_and": _bitwise("vandq_u32"),
    "v_bits_xor": _bitwise("veorq_u32"),
    "v_bits_left": "vreinterpretq_f32_u32(vshlq_u32(vreinterpretq_u32_f32(x), vdupq_n_s32(count)))",
    "v_biased_exponent": "vcvtq_f32_u32(vshrq_n_u32(vreinterpretq_u32_f32(x), 23))",
    "v_reduce_add": "vaddvq_f32(v)",
    "v_reduce_max": "vmaxvq_f32(v)",
    "v_reduce_min": "vminvq_f32(v)",
    "v_load_half": "vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(p)))",
    "v_splat_half": "vcvt_f32_f16(vreinterpret_f16_u16(vld1_dup_u16(p)))",
    "vint": "typedef int32x4_t vint;",
    "i_load": "vld1q_s32(p)",
    "i_store": "vst1q_s32(p, v)",
    "i_splat": "vdupq_n_s32(x)",
    "i_load_int8": "vmovl_s16(vget_low_s16(vmovl_s8(vreinterpret_s8_s32(vdup_n_s32(wk_quad(p))))))",
    "i_load_uint8": "i_as_uint8(i_load_int8((const int8_t *)p))",
    "i_store_bytes": """
    int16x4_t halves = vmovn_s32(v);
    int32_t quad = vget_lane_s32(vreinterpret_s32_s8(vmovn_s16(vcombine_s16(halves, halves))), 0);
    WK_COPY(p, &quad, 4);""",
    "i_as_int8": "vshrq_n_s32(vshlq_n_s32(v, 24), 24)",
    "i_as_uint8": "vandq_s32(v, i_splat(255))",
    "i_add": "vreinterpretq_s32_u32(vaddq_u32(vreinterpretq_u32_s32(a), vreinterpretq_u32_s32(b)))",
    "i_sub": "vreinterpretq_s32_u32(vsubq_u32(vreinterpretq_u32_s32(a), vreinterpretq_u32_s32(b)))",
    "i_mul": "vreinterpretq_s32_u32(vmulq_u32(vreinterpretq_u32_s32(a), vreinterpretq_u32_s32(b)))",
    "i_xor": "veorq_s32(a, b)",
    "i_max": "vmaxq_s32(a, b)",
    "i_min": "vminq_s32(a, b)",
    "i_times_fraction": "vqrdmulhq_s32(a, b)",
    "i_shift_down": "vshlq_s32(a, vnegq_s32(b))",
    "v_from_integers": "vcvtq_f32_s32(v)",
    "i_truncate": """
    uint32x4_t fits = vcaltq_f32(v, v_splat(0x1p31f));
    return vandq_s32(vcvtq_s32_f32(v), vreinterpretq_s32_u32(fits));""",
    # The product of two signed bytes fits 16 bits.
    "vquads": "typedef struct { int16x8_t even, odd; } vquads;",
    "q_load": """
    int16x8_t bytes = vreinterpretq_s16_s8(vld1q_s8(p));
    return (vquads){vshrq_n_s16(vshlq_n_s16(bytes, 8), 8), vshrq_n_s16(bytes, 8)};""",
    "q_splat": """
    int16x8_t bytes = vreinterpretq_s16_s32(i_splat(wk_quad(p)));
    return (vquads){vshrq_n_s16(vshlq_n_s16(bytes, 8), 8), vshrq_n_s16(bytes, 8)};""",
    "i_dot": """
    sum = vpadalq_s16(sum, vmulq_s16(data.even, weights.even));
    return vpadalq_s16(sum, vmulq_s16(data.odd, weights.odd));""",
}

_DOT_OPERATIONS = {
    "vquads": "typedef int8x16_t vquads;",
    "q_load": "vld1q_s8(p)",
    "q_splat": "vreinterpretq_s8_s32(i_splat(wk_quad(p)))",
    "i_dot": r"""
#if defined(__ARM_FEATURE_DOTPROD) || !WK_GNU || (defined(__clang__) && __clang_major__ >= 17)
    return vdotq_s32(sum, data, weights);
#else
    /* This encodes sdot. GCC and its assembler offer it only under an architecture that would
       replace the user's, and older Clang hides the intrinsic. */
    __asm__(".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,"
            "16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n .set .Lwk_v\\n, \\n\n .endr\n"
            ".inst 0x4E809400 + (.Lwk_%2 << 16) + (.Lwk_%1 << 5) + .Lwk_%0"
            : "+w"(sum) : "w"(data), "w"(weights));
    return sum;
#endif""",
}

NEON = Target(
    name="neon",
    lanes=4,
    registers=32,
    architecture="aarch64",
    vector_type="float32x4_t",
    mask_type="uint32x4_t",
    operations=_OPERATIONS,
    includes="#include <arm_neon.h>",
    byte_type="int8",
)

NEON_DOT = replace(
    NEON,
    name="neon-dot",
    operations=_OPERATIONS | _DOT_OPERATIONS,
    compiler_features=("dotprod",),
    cpu_features=("ASIMDDP",),
    has_byte_dot=True,
)
