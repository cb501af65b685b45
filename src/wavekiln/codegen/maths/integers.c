/* Integer functions that are defined for every argument. Narrower types go through these. */

WK_INLINE int i64_eq(int64_t a, int64_t b) { return a == b; }
WK_INLINE int i64_lt(int64_t a, int64_t b) { return a < b; }
WK_INLINE int i64_le(int64_t a, int64_t b) { return a <= b; }
WK_INLINE int64_t i64_max(int64_t a, int64_t b) { return a > b ? a : b; }
WK_INLINE int64_t i64_min(int64_t a, int64_t b) { return a < b ? a : b; }
WK_INLINE int64_t i64_neg(int64_t x) { return (int64_t)(0 - (uint64_t)x); }
WK_INLINE int64_t i64_abs(int64_t x) { return x < 0 ? i64_neg(x) : x; }
WK_INLINE int64_t i64_div(int64_t a, int64_t b) { return b == 0 ? 0 : b == -1 ? i64_neg(a) : a / b; }
WK_INLINE int64_t i64_fmod(int64_t a, int64_t b) { return b == 0 || b == -1 ? 0 : a % b; }
WK_INLINE int64_t i64_floordiv(int64_t a, int64_t b) {
    return i64_div(a, b) - (i64_fmod(a, b) != 0 && (a < 0) != (b < 0));
}
WK_INLINE int64_t i64_mod(int64_t a, int64_t b) {
    const int64_t rest = i64_fmod(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}
WK_INLINE int64_t i64_shl(int64_t x, int64_t count) { return (int64_t)u64_shl((uint64_t)x, (uint64_t)count); }
WK_INLINE int64_t i64_shr(int64_t x, int64_t count) {
    const uint64_t sign = x < 0 ? UINT64_MAX : 0;
    return (int64_t)(u64_shr((uint64_t)x ^ sign, (uint64_t)count) ^ sign);
}
WK_CALL int64_t i64_pow(int64_t base, int64_t exponent) {
    if (exponent < 0 && base != 1 && base != -1) return 0;
    return (int64_t)u64_pow((uint64_t)base, (uint64_t)exponent);
}

WK_INLINE int u64_eq(uint64_t a, uint64_t b) { return a == b; }
WK_INLINE int u64_lt(uint64_t a, uint64_t b) { return a < b; }
WK_INLINE int u64_le(uint64_t a, uint64_t b) { return a <= b; }
WK_INLINE uint64_t u64_max(uint64_t a, uint64_t b) { return a > b ? a : b; }
WK_INLINE uint64_t u64_min(uint64_t a, uint64_t b) { return a < b ? a : b; }
WK_INLINE uint64_t u64_neg(uint64_t x) { return 0 - x; }
WK_INLINE uint64_t u64_abs(uint64_t x) { return x; }
WK_INLINE uint64_t u64_div(uint64_t a, uint64_t b) { return b == 0 ? 0 : a / b; }
WK_INLINE uint64_t u64_fmod(uint64_t a, uint64_t b) { return b == 0 ? 0 : a % b; }
WK_INLINE uint64_t u64_floordiv(uint64_t a, uint64_t b) { return u64_div(a, b); }
WK_INLINE uint64_t u64_mod(uint64_t a, uint64_t b) { return u64_fmod(a, b); }
WK_INLINE uint64_t u64_shl(uint64_t x, uint64_t count) { return count < 64 ? x << count : 0; }
WK_INLINE uint64_t u64_shr(uint64_t x, uint64_t count) { return count < 64 ? x >> count : 0; }
WK_CALL uint64_t u64_pow(uint64_t base, uint64_t exponent) {
    uint64_t result = 1;
    for (; exponent; exponent >>= 1, base *= base)
        if (exponent & 1) result *= base;
    return result;
}

/* The fraction has 31 binary places, and is at least a half. Ties round up. */
WK_INLINE int32_t i32_times_fraction(int32_t x, int32_t fraction) {
    return (int32_t)(uint32_t)((uint64_t)((int64_t)x * fraction + (1 << 30)) >> 31);
}
/* The count is from 0 to 31. */
WK_INLINE int32_t i32_shift_down(int32_t x, int32_t count) {
#if WK_GNU
    return x >> count;
#else
    return x < 0 ? ~(~x >> count) : x >> count;
#endif
}
WK_INLINE int32_t i32_ones_complement(int32_t x) { return (int32_t)((uint32_t)x - ((uint32_t)x >> 31)); }

/* Truncated, as 64 bits that the caller narrows. NaN and overflow give zero. */
WK_INLINE uint64_t f64_truncated(double x) {
    if (x >= 0) return x < 18446744073709551616.0 ? (uint64_t)x : 0;
    return x >= -9223372036854775808.0 ? (uint64_t)(int64_t)x : 0;
}

/* The same, without double precision where 32 bits suffice. */
WK_INLINE uint64_t f32_truncated(float x) {
    return f32_abs(x) < 0x1p31f ? (uint64_t)(int64_t)(int32_t)x : f64_truncated(x);
}

/* An index that is safe to use; one out of range sets `fault`. */
WK_INLINE ptrdiff_t i64_index(int64_t index, int64_t length, int *fault) {
    if (index < 0) index += length;
    if (index >= 0 && index < length) return (ptrdiff_t)index;
    *fault = 1;
    return 0;
}

WK_INLINE ptrdiff_t index_min(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }
