/* The scalars that the vector layer builds on, and conversions to and from half precision. */

WK_INLINE float f32_infinity(void) { return f32_from_unseen_bits(0x7F800000u); }
WK_INLINE float f32_nan(void) { return f32_from_unseen_bits(0x7FC00000u); }

/* On most systems __builtin_sqrtf calls libm to set errno. */
WK_INLINE float f32_sqrt(float x) {
#if WK_GNU && defined(__SSE2__) && WK_HAS_BUILTIN(__builtin_elementwise_sqrt)
    return __builtin_elementwise_sqrt(x);
#elif WK_GNU && defined(__SSE2__)
    float __attribute__((vector_size(16))) lanes = {x, x, x, x};
    return __builtin_ia32_sqrtss(lanes)[0];
#elif WK_GNU && defined(__aarch64__)
    __asm__("fsqrt %s0, %s0" : "+w"(x));
    return x;
#elif WK_GNU && defined(__arm__) && defined(__ARM_FP) && (__ARM_FP & 4)
    __asm__("vsqrt.f32 %0, %0" : "+t"(x));
    return x;
#elif WK_GNU && defined(__wasm__)
    return __builtin_sqrtf(x);
#else
    return (float)f64_sqrt(x);
#endif
}

WK_INLINE float f16_to_f32(uint16_t half) {
#if WK_GNU && defined(__arm__) && defined(__ARM_FP) && (__ARM_FP & 2)
    float x = f32_from_bits(half);
    __asm__("vcvtb.f32.f16 %0, %0" : "+t"(x));
    return x;
#else
    uint32_t sign = (uint32_t)(half & 0x8000u) << 16, size = half & 0x7FFFu;
    if (size < 0x0400u) return f32_from_bits(sign | f32_to_bits((float)size * 0x1p-24f));
    uint32_t extra_bias = size < 0x7C00u ? 127 - 15 : 255 - 31;
    return f32_from_bits(sign | ((size << 13) + (extra_bias << 23)));
#endif
}

WK_CALL uint16_t f64_to_f16(double x) {
    uint64_t sign = f64_to_bits(x) >> 48 & 0x8000u;
    double size = f64_abs(x);
    if (!(size < 65520.0)) return (uint16_t)(sign | (x == x ? 0x7C00u : 0x7E00u));
    if (size < 0x1p-14) return (uint16_t)(sign | (uint16_t)f64_rint(size * 0x1p24));
    /* Rounds the 42 dropped bits to nearest even; a carry rightly runs into the exponent. */
    uint64_t bits = f64_to_bits(size) - ((uint64_t)(1023 - 15) << 52);
    return (uint16_t)(sign | (bits + ((uint64_t)1 << 41) - 1 + (bits >> 42 & 1)) >> 42);
}

WK_CALL uint16_t f32_to_f16(float x) { return f64_to_f16(x); }
