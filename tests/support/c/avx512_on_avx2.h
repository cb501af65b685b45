/* Included ahead of AVX-512 code so that it runs on AVX2, through SIMDe. */
#ifndef AVX512_ON_AVX2_H
#define AVX512_ON_AVX2_H

#include <stdint.h>

#define WK_KERNEL
#define WK_EMULATED_VECTORS /* No register holds one of these. */
#define SIMDE_ENABLE_NATIVE_ALIASES
/* Only these, because the whole of <simde/x86/avx512.h> takes seconds to compile. */
#include <simde/x86/avx512/add.h>
#include <simde/x86/avx512/and.h>
#include <simde/x86/avx512/blend.h>
#include <simde/x86/avx512/broadcast.h>
#include <simde/x86/avx512/cast.h>
#include <simde/x86/avx512/cmp.h>
#include <simde/x86/avx512/cmpgt.h>
#include <simde/x86/avx512/div.h>
#include <simde/x86/avx512/dpbusd.h>
#include <simde/x86/avx512/fmadd.h>
#include <simde/x86/avx512/loadu.h>
#include <simde/x86/avx512/madd.h>
#include <simde/x86/avx512/max.h>
#include <simde/x86/avx512/min.h>
#include <simde/x86/avx512/mul.h>
#include <simde/x86/avx512/mullo.h>
#include <simde/x86/avx512/permutex2var.h>
#include <simde/x86/avx512/permutexvar.h>
#include <simde/x86/avx512/set.h>
#include <simde/x86/avx512/set1.h>
#include <simde/x86/avx512/setzero.h>
#include <simde/x86/avx512/slli.h>
#include <simde/x86/avx512/sqrt.h>
#include <simde/x86/avx512/srli.h>
#include <simde/x86/avx512/storeu.h>
#include <simde/x86/avx512/sub.h>
#include <simde/x86/avx512/xor.h>

/* What SIMDe 0.7 lacks or gets wrong: its abs keeps -0, and its roundscale mishandles NO_EXC. */
typedef union {
    simde__m512 floats;
    simde__m512i integers;
    __m256 halves[2];
    float f[16];
    int32_t i[16];
    int8_t bytes[64];
    __m128i quarters[4];
    __m256i integer_halves[2];
} shim_lanes;

static inline simde__m512 shim_maskz_loadu(unsigned mask, const float *p) {
    shim_lanes out;
    for (int k = 0; k < 16; k++) out.f[k] = mask >> k & 1 ? p[k] : 0.0f;
    return out.floats;
}

static inline simde__m512i shim_maskz_loadu_bytes(uint64_t mask, const void *p) {
    shim_lanes out;
    for (int k = 0; k < 64; k++) out.bytes[k] = mask >> k & 1 ? ((const int8_t *)p)[k] : 0;
    return out.integers;
}

static inline void shim_mask_storeu(float *p, unsigned mask, simde__m512 v) {
    shim_lanes in = {.floats = v};
    for (int k = 0; k < 16; k++) {
        if (mask >> k & 1) p[k] = in.f[k];
    }
}

static inline simde__m512 shim_gather(simde__m512 others, unsigned mask, simde__m512i offsets,
                                      const float *p, int64_t scale) {
    shim_lanes out = {.floats = others}, at = {.integers = offsets};
    for (int k = 0; k < 16; k++) {
        if (mask >> k & 1) out.f[k] = p[at.i[k] * scale / 4];
    }
    return out.floats;
}

static inline void shim_scatter(float *p, unsigned mask, simde__m512i offsets, simde__m512 v,
                                int64_t scale) {
    shim_lanes in = {.floats = v}, at = {.integers = offsets};
    for (int k = 0; k < 16; k++) {
        if (mask >> k & 1) p[at.i[k] * scale / 4] = in.f[k];
    }
}

static inline simde__m512 shim_cvtepi32(simde__m512i v) {
    shim_lanes in = {.integers = v}, out;
    for (int k = 0; k < 16; k++) out.f[k] = (float)in.i[k];
    return out.floats;
}

static inline simde__m512 shim_permute(simde__m512 v, int order) {
    shim_lanes in = {.floats = v}, out;
    for (int k = 0; k < 16; k++) out.f[k] = in.f[k / 4 * 4 + (order >> k % 4 * 2 & 3)];
    return out.floats;
}

static inline simde__m512 shim_shuffle_f32x4(simde__m512 a, simde__m512 b, int order) {
    shim_lanes in[2] = {{.floats = a}, {.floats = b}}, out;
    for (int k = 0; k < 16; k++) out.f[k] = in[k / 8].f[(order >> k / 4 * 2 & 3) * 4 + k % 4];
    return out.floats;
}

static inline simde__m512 shim_abs(simde__m512 v) {
    shim_lanes lanes = {.floats = v};
    for (int k = 0; k < 16; k++) lanes.i[k] &= INT32_MAX;
    return lanes.floats;
}

#define SHIM_LANEWISE(name, takes, given, gives, taken, count, statement) \
    static inline gives name(takes v) {                                   \
        shim_lanes in, out;                                               \
        in.given = v;                                                     \
        for (int k = 0; k < count; k++) statement;                        \
        return out.taken;                                                 \
    }

SHIM_LANEWISE(shim_widen, __m128i, quarters[0], simde__m512i, integers, 16, out.i[k] = in.bytes[k])
SHIM_LANEWISE(shim_widen_unsigned, __m128i, quarters[0], simde__m512i, integers, 16,
              out.i[k] = in.bytes[k] & 255)
SHIM_LANEWISE(shim_narrow, simde__m512i, integers, __m128i, quarters[0], 16,
              out.bytes[k] = in.bytes[4 * k])
SHIM_LANEWISE(shim_cvtt, simde__m512, floats, simde__m512i, integers, 2,
              out.integer_halves[k] = _mm256_cvttps_epi32(in.halves[k]))
__attribute__((target("f16c")))
SHIM_LANEWISE(shim_cvtph, __m256i, integer_halves[0], simde__m512, floats, 2,
              out.halves[k] = _mm256_cvtph_ps(in.quarters[k]))

#define SHIM_INTEGER_HALF(v, k) (shim_lanes){.integers = v}.integer_halves[k]
#define SHIM_SHIFT(shift, v, count)                                       \
    (shim_lanes){.integer_halves = {shift(SHIM_INTEGER_HALF(v, 0), count), \
                                    shift(SHIM_INTEGER_HALF(v, 1), count)}}.integers

#define SHIM_ROUND_HALF(v, k, mode) _mm256_round_ps((shim_lanes){.floats = v}.halves[k], mode)
#define SHIM_ROUND(v, mode) \
    (shim_lanes){.halves = {SHIM_ROUND_HALF(v, 0, mode), SHIM_ROUND_HALF(v, 1, mode)}}.floats

#undef _mm512_abs_ps
#undef _mm512_roundscale_ps
#undef _mm512_maskz_loadu_ps
#undef _mm512_mask_storeu_ps
#undef _mm512_mask_i32gather_ps
#undef _mm512_mask_i32scatter_ps
#undef _mm512_cvtepi32_ps
#undef _mm512_permute_ps
#undef _mm512_shuffle_f32x4
#define _mm512_abs_ps shim_abs
#define _mm512_roundscale_ps SHIM_ROUND
#define _mm512_maskz_loadu_ps shim_maskz_loadu
#define _mm512_mask_storeu_ps shim_mask_storeu
#define _mm512_mask_i32gather_ps shim_gather
#define _mm512_mask_i32scatter_ps shim_scatter
#define _mm512_cvtepi32_ps shim_cvtepi32
#define _mm512_permute_ps shim_permute
#define _mm512_shuffle_f32x4 shim_shuffle_f32x4

#undef _mm512_maskz_loadu_epi8
#define _mm512_maskz_loadu_epi8 shim_maskz_loadu_bytes
#undef _mm512_madd_epi16
#undef _mm512_cvtepi8_epi32
#undef _mm512_cvtepu8_epi32
#undef _mm512_cvtepi32_epi8
#undef _mm512_cvttps_epi32
#undef _mm512_cvtph_ps
#undef _mm512_srai_epi16
#undef _mm512_srai_epi32
#define _mm512_madd_epi16 simde_mm512_madd_epi16
#define _mm512_cvtepi8_epi32 shim_widen
#define _mm512_cvtepu8_epi32 shim_widen_unsigned
#define _mm512_cvtepi32_epi8 shim_narrow
#define _mm512_cvttps_epi32 shim_cvtt
#define _mm512_cvtph_ps shim_cvtph
#define _mm512_srai_epi16(v, count) SHIM_SHIFT(_mm256_srai_epi16, v, count)
#define _mm512_srai_epi32(v, count) SHIM_SHIFT(_mm256_srai_epi32, v, count)

#endif
