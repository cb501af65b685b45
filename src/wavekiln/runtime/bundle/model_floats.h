/* Undoes -ffast-math and its relatives for the rest of the file. The maths rounds by adding and
 * subtracting, and long sums carry what rounding lost; both vanish if a compiler regroups them. */
#ifndef WK_FLOATS_H
#define WK_FLOATS_H

#include <stdint.h>

/* The pragmas do not wholly undo this: Clang ignores float_control on some processors, and GCC
 * still compares as if there were no NaN. */
#if defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__
#define WK_ASSUMES_FINITE 1
#endif

#if defined(__clang__) && __clang_major__ >= (11 + 2 * defined(__apple_build_version__))
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wignored-pragmas"
#pragma float_control(precise, on)
#pragma clang diagnostic pop
#pragma clang fp reassociate(off)
#if __clang_major__ >= 18
#pragma clang fp reciprocal(off)
#endif
#elif defined(__clang__) && defined(__FAST_MATH__)
#error "this Clang cannot undo -ffast-math; compile these files with -fno-fast-math"
#elif defined(__GNUC__) && !defined(__clang__)
#if __FINITE_MATH_ONLY__ || defined(__ASSOCIATIVE_MATH__) || defined(__RECIPROCAL_MATH__) || \
    defined(__NO_SIGNED_ZEROS__)
#pragma GCC optimize("no-unsafe-math-optimizations", "no-associative-math", "no-reciprocal-math")
#pragma GCC optimize("no-finite-math-only", "signed-zeros")
#endif
#elif defined(_M_FP_FAST)
#pragma float_control(precise, on)
#endif

/* The tests below read the bits, which no assumption about floats can touch. */
static inline uint32_t wk_magnitude_bits(const float *x) {
    union { unsigned char bytes[4]; uint32_t bits; } both;
    for (int i = 0; i < 4; i++) both.bytes[i] = ((const unsigned char *)x)[i];
    return both.bits & 0x7FFFFFFFu;
}

static inline int wk_is_finite(const float *x) { return wk_magnitude_bits(x) < 0x7F800000u; }
static inline int wk_is_nan(const float *x) { return wk_magnitude_bits(x) > 0x7F800000u; }

#endif
