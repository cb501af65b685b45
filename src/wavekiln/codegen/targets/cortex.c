/* What a Cortex-M does differently from maths/: it has a fused multiply-add, and often no unit for
   double precision. These also build for a desktop, where a firmware's bundle can be tried. */

WK_INLINE int f32_fma_is_fused(void) {
#if WK_GNU && defined(__arm__) && defined(__ARM_FEATURE_FMA)
    return 1;
#else
    return 0;
#endif
}

/* Clang's __builtin_fmaf may call libm to set errno. */
WK_INLINE float f32_fma(float a, float b, float c) {
#if !(WK_GNU && defined(__arm__) && defined(__ARM_FEATURE_FMA))
    return a * b + c;
#elif WK_HAS_BUILTIN(__builtin_elementwise_fma)
    return __builtin_elementwise_fma(a, b, c);
#elif !defined(__clang__)
    return __builtin_fmaf(a, b, c);
#else
    __asm__("vfma.f32 %0, %1, %2" : "+t"(c) : "t"(a), "t"(b));
    return c;
#endif
}

/* The compiler's own conversion to 64 bits is a long routine that may use double precision. */
WK_INLINE uint64_t f32_truncated(float x) {
    if (f32_abs(x) < 0x1p31f) return (uint64_t)(int64_t)(int32_t)x;
    if (!(x >= -0x1p63f && x < 0x1p64f)) return 0;
    const uint32_t bits = f32_to_bits(f32_abs(x));
    const uint64_t size = (uint64_t)((bits & 0x7FFFFFu) | 0x800000u) << ((bits >> 23) - 150);
    return x < 0 ? 0 - size : size;
}

/* Twice the fraction wraps to 2^32 less than itself, and adding x to the high word makes up for that. */
WK_INLINE int32_t i32_times_fraction(int32_t x, int32_t fraction) {
#if WK_GNU && defined(__arm__) && defined(__ARM_FEATURE_DSP)
    __asm__("smmlar %0, %0, %1, %0" : "+r"(x) : "r"((uint32_t)fraction << 1));
    return x;
#else
    return (int32_t)(uint32_t)((uint64_t)((int64_t)x * fraction + (1 << 30)) >> 31);
#endif
}

/* For a processor without the DSP extension. */
WK_RARE int32_t wk_plain_dot(int32_t a, int32_t b, int32_t sum) {
    int8_t x[4], y[4];
    WK_COPY(x, &a, 4), WK_COPY(y, &b, 4);
    for (int i = 0; i < 4; i++) sum = (int32_t)((uint32_t)sum + (uint32_t)(x[i] * y[i]));
    return sum;
}

WK_INLINE float f32_larger(float a, float b) {
#if WK_GNU && defined(__arm__) && defined(__ARM_FP) && \
    (defined(__ARM_FPV5__) || defined(__ARM_FEATURE_NUMERIC_MAXMIN) || (__ARM_ARCH_PROFILE == 'M' && (__ARM_FP & 8)))
    __asm__("vmaxnm.f32 %0, %0, %1" : "+t"(a) : "t"(b));
    return a;
#else
    return f32_at_least(a, b);
#endif
}
