"""64-bit Arm, where Neon is always present."""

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
)
