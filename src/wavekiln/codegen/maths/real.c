/* Exact scalar operations. This template is filled in as f32_* on float and as f64_* on double. */

WK_INLINE $real_bits $real_to_bits($real x) {
    union { $real number; $real_bits bits; } both;
    both.number = x;
    return both.bits;
}

WK_INLINE $real $real_from_bits($real_bits bits) {
    union { $real number; $real_bits bits; } both;
    both.bits = bits;
    return both.number;
}

WK_INLINE $real $real_from_unseen_bits($real_bits bits) {
    WK_UNSEEN $real_bits copy = bits;
    return $real_from_bits(copy);
}

/* Clang's Helium comparisons can hold for NaN, so this keeps it from vectorising ours. */
WK_INLINE $real $real_scalar($real x) {
#if WK_GNU && defined(__clang__) && defined(__ARM_FEATURE_MVE) && __ARM_FEATURE_MVE > 1
    if (sizeof x == 4) __asm__("" : "+t"(x));
#endif
    return x;
}

WK_INLINE int $real_is_number($real x) {
    WK_UNSEEN $real_bits bits = $real_to_bits(x);
    return WK_ASSUMES_FINITE ? bits << 1 <= ($real_bits)-1 << (sizeof x == 4 ? 24 : 53) : $real_scalar(x) == x;
}

/* A compiler that assumes finite numbers may let a comparison with NaN hold. */
WK_INLINE int $real_are_ordered($real a, $real b) {
    return !WK_ASSUMES_FINITE || ($real_is_number(a) && $real_is_number(b));
}

WK_INLINE int $real_eq($real a, $real b) { return $real_scalar(a) == b && $real_are_ordered(a, b); }
WK_INLINE int $real_lt($real a, $real b) { return $real_scalar(a) < b && $real_are_ordered(a, b); }
WK_INLINE int $real_le($real a, $real b) { return $real_scalar(a) <= b && $real_are_ordered(a, b); }

WK_INLINE $real $real_abs($real x) { return $real_from_bits($real_to_bits(x) << 1 >> 1); }

WK_INLINE $real $real_copysign($real magnitude, $real sign) {
    $real_bits sign_bit = $real_to_bits(sign) & $real_to_bits(($real)-0.0);
    return $real_from_bits($real_to_bits($real_abs(magnitude)) | sign_bit);
}

WK_INLINE $real $real_max($real a, $real b) { return $real_lt(b, a) || !$real_is_number(a) ? a : b; }
WK_INLINE $real $real_min($real a, $real b) { return $real_lt(a, b) || !$real_is_number(a) ? a : b; }

WK_INLINE $real $real_rint($real x) {
    /* From here on every number is an integer, so adding it rounds. */
    const $real rounder = ($real)(sizeof($real) == 4 ? 0x1p23 : 0x1p52);
    $real size = $real_abs(x), shifted = size + rounder;
    return $real_scalar(size) < rounder ? $real_copysign(shifted - rounder, x) : x;
}

WK_INLINE $real $real_floor($real x) {
    $real nearest = $real_rint(x);
    return $real_scalar(nearest) > x ? nearest - 1 : nearest;
}

WK_INLINE $real $real_ceil($real x) { return -$real_floor(-x); }

/* Binary long division, in which every subtraction is exact. */
WK_CALL $real $real_fmod($real a, $real b) {
    $real rest = $real_abs(a), divisor = $real_abs(b), multiple = divisor;
    if (!(rest < $real_infinity() && divisor > 0)) return $real_nan();
    if (rest < divisor) return a;
    while (multiple * 2 <= rest) multiple *= 2;
    for (; multiple >= divisor; multiple /= 2) {
        if (rest >= multiple) rest -= multiple;
    }
    return $real_copysign(rest, a);
}

/* The remainder with the sign of b, as in Python. */
WK_CALL $real $real_mod($real a, $real b) {
    $real rest = $real_fmod(a, b);
    if (rest == 0) return $real_copysign(0, b);
    return (rest < 0) != (b < 0) ? rest + b : rest;
}

/* The quotient that goes with that remainder; floor(a / b) can be one too large. */
WK_CALL $real $real_floordiv($real a, $real b) {
    if (b == 0) return a / b;
    $real rest = $real_fmod(a, b), quotient = (a - rest) / b;
    if (rest != 0 && (rest < 0) != (b < 0)) quotient -= 1;
    if (quotient == 0) return $real_copysign(0, a / b);
    $real below = $real_floor(quotient);
    return quotient - below > ($real)0.5 ? below + 1 : below;
}
