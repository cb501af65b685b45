"""Cortex-M55 and its relatives: Helium's eight vector registers of four lanes."""

from wavekiln.codegen.targets.target import Target
from wavekiln.schedule.microcontrollers import M55


def _lane_by_lane(expression: str, first: str) -> str:
    """Helium neither divides nor takes roots, but its lanes are the scalar registers."""
    lanes = "".join(
        f"\n    result = vsetq_lane_f32({expression.format(n)}, result, {n});" for n in range(4)
    )
    return f"\n    vfloat result = {first};{lanes}\n    return result;"


def _in_order(operation: str, intrinsic: str) -> str:
    """Under -ffast-math, Clang regroups its Helium intrinsics whatever a pragma says."""
    return f"\n#ifdef __clang__\n    return {operation};\n#else\n    return {intrinsic};\n#endif"


def _wrapping(intrinsic: str) -> str:
    operands = "vreinterpretq_u32_s32(a), vreinterpretq_u32_s32(b)"
    return f"vreinterpretq_s32_u32({intrinsic}({operands}))"


def _bitwise(intrinsic: str) -> str:
    """On integers, since GCC 12 swaps the operands of an and-not of floats."""
    operands = "vreinterpretq_u32_f32(a), vreinterpretq_u32_f32(b)"
    return f"vreinterpretq_f32_u32({intrinsic}({operands}))"


_FIRST = "vctp32q((uint32_t)n)"
_OFFSETS = "vmulq_n_u32(vidupq_n_u32(0, 1), (uint32_t)stride)"

_OPERATIONS = {
    "v_load": "vld1q_f32(p)",
    "v_store": "vst1q_f32(p, v)",
    "v_load_part": f"vld1q_z_f32(p, {_FIRST})",
    "v_store_part": f"vst1q_p_f32(p, v, {_FIRST})",
    "v_gather": f"""
    if (stride == 1) return v_load_part(p, n);
    if (WK_KNOWN(n) && n == 4) return vldrwq_gather_shifted_offset_f32(p, {_OFFSETS});
    return vldrwq_gather_shifted_offset_z_f32(p, {_OFFSETS}, {_FIRST});""",
    "v_scatter": f"""
    if (stride == 1) v_store_part(p, v, n);
    else if (WK_KNOWN(n) && n == 4) vstrwq_scatter_shifted_offset_f32(p, {_OFFSETS}, v);
    else vstrwq_scatter_shifted_offset_p_f32(p, {_OFFSETS}, v, {_FIRST});""",
    "v_splat": "vdupq_n_f32(x)",
    "v_first_lane": "vgetq_lane_f32(v, 0)",
    "v_exchange": """
    if (distance == 1) return vrev64q_f32(v);
    vfloat result = vsetq_lane_f32(vgetq_lane_f32(v, 2), v, 0);
    result = vsetq_lane_f32(vgetq_lane_f32(v, 3), result, 1);
    result = vsetq_lane_f32(vgetq_lane_f32(v, 0), result, 2);
    return vsetq_lane_f32(vgetq_lane_f32(v, 1), result, 3);""",
    "v_add": _in_order("a + b", "vaddq_f32(a, b)"),
    "v_sub": _in_order("a - b", "vsubq_f32(a, b)"),
    "v_mul": _in_order("a * b", "vmulq_f32(a, b)"),
    "v_div": _lane_by_lane("vgetq_lane_f32(a, {0}) / vgetq_lane_f32(b, {0})", "a"),
    "v_fma": """
#if WK_HAS_BUILTIN(__builtin_elementwise_fma)
    return __builtin_elementwise_fma(a, b, c);
#else
    return vfmaq_f32(c, a, b);
#endif""",
    "v_fma_is_fused": "1",
    "v_neg": "vnegq_f32(x)",
    "v_abs": "vabsq_f32(x)",
    "v_sqrt": _lane_by_lane("f32_sqrt(vgetq_lane_f32(x, {0}))", "x"),
    "v_floor": "vrndmq_f32(x)",
    "v_ceil": "vrndpq_f32(x)",
    "v_rint": "vrndnq_f32(x)",
    # Helium's own extremes drop a NaN.
    "v_max": "v_where(v_or(v_lt(a, b), v_not(v_is_number(b))), b, a)",
    "v_min": "v_where(v_or(v_lt(b, a), v_not(v_is_number(b))), b, a)",
    "v_at_least": "v_where(v_lt(x, bound), bound, x)",
    "v_at_most": "v_where(v_lt(bound, x), bound, x)",
    "v_larger": "vmaxnmq_f32(a, b)",
    "v_first": _FIRST,
    "v_mask": "flag ? 0xFFFF : 0",
    # Helium's "less" holds for NaN, and its "greater" does not. Clang turns one into the other
    # when it sees that the first operand is a broadcast.
    "v_opaque": """
#if WK_GNU && defined(__clang__)
    __asm__("" : "+w"(v));
#endif
    return v;""",
    "v_eq": "vcmpeqq_f32(v_opaque(a), b)",
    "v_lt": "vcmpgtq_f32(v_opaque(b), a)",
    "v_le": "vcmpgeq_f32(v_opaque(b), a)",
    "v_and": "a & b",
    "v_or": "a | b",
    "v_xor": "a ^ b",
    "v_any": "mask != 0",
    "v_where": "vpselq_f32(a, b, mask)",
    "v_bits_and": _bitwise("vandq_u32"),
    "v_bits_xor": _bitwise("veorq_u32"),
    "v_bits_left": "vreinterpretq_f32_u32(vshlq_r_u32(vreinterpretq_u32_f32(x), count))",
    "v_biased_exponent": "vcvtq_f32_u32(vshrq_n_u32(vreinterpretq_u32_f32(x), 23))",
    "v_load_half": "vcvtbq_f32_f16(vreinterpretq_f16_u32(vldrhq_u32(p)))",
    "v_splat_half": "vcvtbq_f32_f16(vreinterpretq_f16_u16(vdupq_n_u16(*p)))",
    "vint": "typedef int32x4_t vint;",
    "i_load": "vld1q_s32(p)",
    "i_store": "vst1q_s32(p, v)",
    "i_splat": "vdupq_n_s32(x)",
    "i_load_int8": "vldrbq_s32(p)",
    "i_load_uint8": "vreinterpretq_s32_u32(vldrbq_u32(p))",
    "i_store_bytes": "vstrbq_s32(p, v)",
    "i_scatter": f"vstrwq_scatter_shifted_offset_p_s32(p, {_OFFSETS}, v, {_FIRST})",
    "i_scatter_bytes": f"""
    if (stride == 1) vstrbq_p_s32(p, v, {_FIRST});
    else vstrbq_scatter_offset_p_s32(p, {_OFFSETS}, v, {_FIRST});""",
    "i_as_int8": "vshrq_n_s32(vshlq_n_s32(v, 24), 24)",
    "i_as_uint8": "vandq_s32(v, i_splat(255))",
    "i_add": _wrapping("vaddq_u32"),
    "i_sub": _wrapping("vsubq_u32"),
    "i_mul": _wrapping("vmulq_u32"),
    "i_xor": "veorq_s32(a, b)",
    "i_max": "vmaxq_s32(a, b)",
    "i_min": "vminq_s32(a, b)",
    "i_times_fraction": "vqrdmulhq_s32(a, b)",
    "i_shift_down": "vshlq_s32(a, vnegq_s32(b))",
    "i_shift_down_by": "vshlq_r_s32(v, -count)",
    "v_from_integers": "vcvtq_f32_s32(v)",
    "i_truncate": "vpselq_s32(vcvtq_s32_f32(v), i_splat(0), v_lt(v_abs(v), v_splat(0x1p31f)))",
    "vbytes": "typedef int8x16_t vbytes;",
    "b_load": "vld1q_s8(corner + offset)",
    "b_dot": "vmladavaq_s8(sum, a, b)",
    "i_from_lanes": """
    vint v = vsetq_lane_s32(b, vsetq_lane_s32(a, vuninitializedq_s32(), 0), 1);
    return vsetq_lane_s32(d, vsetq_lane_s32(c, v, 2), 3);""",
}

CORTEX_M55 = Target(
    name="cortex-m55",
    lanes=4,
    registers=8,
    architecture="cortex-m55",
    vector_type="float32x4_t",
    mask_type="mve_pred16_t",
    operations=_OPERATIONS,
    includes="#include <arm_mve.h>",
    byte_type="int8",
    has_byte_dot=True,
    scalar_dot_bytes=16,
    scalar_maths="targets/cortex.c",
    pointer_bits=32,
    processor=M55,
)
