"""What the x86 targets share."""


def intrinsics(*extensions: str) -> str:
    """C that declares the intrinsics up to SSE4 and those of `extensions`, such as "avx2"."""
    parts = "\n".join(f"#include <{name}intrin.h>" for name in ("smm", *extensions))
    return f"""\
/* Parsing all of <immintrin.h> can take longer than compiling the kernels. Where its layout is
   known, read only the parts in use, and leave the rest available to a later #include. */
#if WK_GNU && !defined(_IMMINTRIN_H_INCLUDED) && !defined(__IMMINTRIN_H) && \\
    (defined(__clang__) ? __clang_major__ <= 22 : __GNUC__ <= 15)
#define _IMMINTRIN_H_INCLUDED
#define __IMMINTRIN_H
{parts}
#undef _IMMINTRIN_H_INCLUDED
#undef __IMMINTRIN_H
#else
#include <immintrin.h>
#endif"""


def integer_operations(bits: int, lane: str = "uint32_t") -> dict[str, str]:
    """Those that differ only in width between AVX2 and AVX-512.

    `lane` must be the type in which GCC's header adds to a sum: it copies any other in each step.
    """
    mm, vector = f"_mm{bits}", f"__m{bits}i"
    load_bytes = "_mm_loadl_epi64" if bits == 256 else "_mm_loadu_si128"
    lane_bytes = f"{load_bytes}((const __m128i *)(const void *)p)"
    a, b, v = (f"({vector}){name}" for name in "abv")
    blend = (
        "_mm256_blend_epi32(even, odd, 0xAA)"
        if bits == 256
        else "_mm512_mask_blend_epi32(0xAAAA, even, odd)"
    )
    return {
        "vint": f"typedef WK_LANES_OF({lane}, {vector}) vint;",
        "i_load": f"(vint){mm}_loadu_si{bits}((const {vector} *)(const void *)p)",
        "i_store": f"{mm}_storeu_si{bits}(({vector} *)(void *)p, {v})",
        "i_splat": f"(vint){mm}_set1_epi32(x)",
        "i_load_int8": f"(vint){mm}_cvtepi8_epi32({lane_bytes})",
        "i_load_uint8": f"(vint){mm}_cvtepu8_epi32({lane_bytes})",
        "i_as_int8": f"(vint){mm}_srai_epi32({mm}_slli_epi32({v}, 24), 24)",
        "i_as_uint8": f"(vint){mm}_and_si{bits}({v}, {mm}_set1_epi32(255))",
        "i_add": f"(vint){mm}_add_epi32({a}, {b})",
        "i_sub": f"(vint){mm}_sub_epi32({a}, {b})",
        "i_mul": f"(vint){mm}_mullo_epi32({a}, {b})",
        "i_xor": f"(vint){mm}_xor_si{bits}({a}, {b})",
        "i_max": f"(vint){mm}_max_epi32({a}, {b})",
        "i_min": f"(vint){mm}_min_epi32({a}, {b})",
        "i_times_fraction": f"""
    const {vector} half = {mm}_srli_epi64({mm}_set1_epi32(1 << 30), 32);
    {vector} even = {mm}_mul_epi32({a}, {b});
    {vector} odd = {mm}_mul_epi32({mm}_srli_epi64({a}, 32), {mm}_srli_epi64({b}, 32));
    even = {mm}_srli_epi64({mm}_add_epi64(even, half), 31);
    odd = {mm}_add_epi64(odd, half);
    odd = {mm}_add_epi64(odd, odd);
    return (vint){blend};""",
        "i_shift_down": f"(vint){mm}_srav_epi32({a}, {b})",
        "i_shift_down_by": f"(vint){mm}_srai_epi32({v}, (uint8_t)count)",
        "v_from_integers": f"{mm}_cvtepi32_ps({v})",
        "i_truncate": f"(vint){mm}_cvttps_epi32(v)",
        # As pairs of 16 bits, because the instruction that multiplies bytes saturates.
        "i_dot": f"""
    sum = i_add(sum, (vint){mm}_madd_epi16(data.even, weights.even));
    return i_add(sum, (vint){mm}_madd_epi16(data.odd, weights.odd));""",
    }
