/* Roots, exponentials and logarithms in float64. These favour plain series over speed. */

WK_INLINE double f64_infinity(void) { return f64_from_unseen_bits((uint64_t)0x7FF0 << 48); }
WK_INLINE double f64_nan(void) { return f64_from_unseen_bits((uint64_t)0x7FF8 << 48); }
WK_INLINE double f64_power_of_two(int n) { return f64_from_bits((uint64_t)(n + 1023) << 52); }

/* Splits a positive finite x into 2^exponent and a mantissa in [1, 2). */
WK_CALL double f64_mantissa(double x, int *exponent) {
    int subnormal = x < 0x1p-1022;
    uint64_t bits = f64_to_bits(subnormal ? x * 0x1p54 : x);
    *exponent = (int)(bits >> 52) - 1023 - 54 * subnormal;
    return f64_from_bits(bits << 12 >> 12 | f64_to_bits(1.0));
}

/* The number high + low, for about 75 bits of precision. */
typedef struct { double high, low; } f64_pair;

WK_INLINE f64_pair f64_exact_sum(double a, double b) {
    double sum = a + b, b_share = sum - a;
    f64_pair pair = {sum, (a - (sum - b_share)) + (b - b_share)};
    return pair;
}

/* The leading product is exact, so it does not matter whether the compiler fuses it. */
WK_INLINE f64_pair f64_pair_times(f64_pair a, double b) {
    double a_top = f64_from_bits(f64_to_bits(a.high) >> 27 << 27);
    double b_top = f64_from_bits(f64_to_bits(b) >> 27 << 27);
    return f64_exact_sum(a_top * b_top, a_top * (b - b_top) + (a.high - a_top + a.low) * b);
}

WK_INLINE f64_pair f64_pair_product(f64_pair a, f64_pair b) {
    f64_pair product = f64_pair_times(a, b.high);
    product.low += a.high * b.low;
    return product;
}

WK_INLINE f64_pair f64_pair_plus(f64_pair a, double b) {
    f64_pair sum = f64_exact_sum(a.high, b);
    return f64_exact_sum(sum.high, sum.low + a.low);
}

/* Finds one bit of the root at a time, so the result is correctly rounded. */
WK_CALL double f64_sqrt_by_digits(double x) {
    if (x < 0) return f64_nan();
    if (!(x > 0 && x < f64_infinity())) return x;
    int exponent;
    uint64_t rest = (uint64_t)(f64_mantissa(x, &exponent) * 0x1p53), root = 0;
    int odd = exponent % 2 != 0;
    rest <<= odd;
    for (uint64_t bit = (uint64_t)1 << 53; bit; bit >>= 1, rest <<= 1) {
        if (rest >= 2 * root + bit) {
            rest -= 2 * root + bit;
            root += bit;
        }
    }
    return (double)((root + 1) >> 1) * f64_power_of_two((exponent - odd) / 2 - 52);
}

/* On most systems __builtin_sqrt calls libm to set errno. */
WK_INLINE double f64_sqrt(double x) {
#if WK_GNU && defined(__SSE2__) && WK_HAS_BUILTIN(__builtin_elementwise_sqrt)
    return __builtin_elementwise_sqrt(x);
#elif WK_GNU && defined(__SSE2__)
    double __attribute__((vector_size(16))) lanes = {x, x};
    return __builtin_ia32_sqrtsd(lanes)[0];
#elif WK_GNU && defined(__aarch64__)
    __asm__("fsqrt %d0, %d0" : "+w"(x));
    return x;
#elif WK_GNU && defined(__wasm__)
    return __builtin_sqrt(x);
#else
    return f64_sqrt_by_digits(x);
#endif
}

/* 1/first! + z/(first + step)! + z^2/(first + 2 step)! + ..., as far as 1/last!. */
WK_INLINE double f64_factorial_series(double z, int first, int step, int last) {
    static const double inverse_factorials[18] = {
        1.0, 1.0, 1 / 2.0, 1 / 6.0, 1 / 24.0, 1 / 120.0, 1 / 720.0, 1 / 5040.0, 1 / 40320.0,
        1 / 362880.0, 1 / 3628800.0, 1 / 39916800.0, 1 / 479001600.0, 1 / 6227020800.0,
        1 / 87178291200.0, 1 / 1307674368000.0, 1 / 20922789888000.0, 1 / 355687428096000.0};
    double sum = 0;
    for (int k = last; k >= first; k -= step) sum = sum * z + inverse_factorials[k];
    return sum;
}

/* 1/first + z/(first + 2) + z^2/(first + 4) + ..., as far as 1/last. */
WK_INLINE double f64_odd_series(double z, int first, int last) {
    double sum = 0;
    WK_UNROLL for (int k = last; k >= first; k -= 2) sum = sum * z + 1.0 / k;
    return sum;
}

/* Finds n with x + low = n ln 2 + r, and returns exp(r) - 1. */
WK_CALL f64_pair f64_reduced_expm1(double x, double low, int *n) {
    double nearest = f64_rint(x * 1.4426950408889634);
    f64_pair r = f64_exact_sum(x - nearest * wk_f64_ln2_part0, low - nearest * wk_f64_ln2_part1);
    double curve = r.high * r.high * f64_factorial_series(r.high, 2, 1, 14);
    *n = (int)nearest;
    return f64_exact_sum(r.high, curve + r.low * (1 + r.high));
}

/* exp(x + low), where low is a correction below the last bit of x. */
WK_CALL double f64_exp_corrected(double x, double low) {
    if (!(f64_abs(x) < 800)) return x < 0 ? 0 : x + f64_infinity();
    int n;
    double reduced = f64_pair_plus(f64_reduced_expm1(x, low, &n), 1).high;
    return reduced * f64_power_of_two(n / 2) * f64_power_of_two(n - n / 2);
}

WK_CALL double f64_exp(double x) { return f64_exp_corrected(x, 0); }

WK_CALL double f64_expm1(double x) {
    if (x == 0) return x;
    if (!(f64_abs(x) < 40)) return f64_exp(x) - 1;
    int n;
    f64_pair reduced = f64_reduced_expm1(x, 0, &n);
    double scale = f64_power_of_two(n);
    return (scale - 1) + scale * reduced.high + scale * reduced.low;
}

WK_CALL double f64_tanh(double x) {
    double grown = f64_expm1(2 * f64_min(f64_abs(x), 25));
    return f64_copysign(grown / (grown + 2), x);
}

WK_CALL double f64_sigmoid(double x) {
    double odds = f64_exp(-f64_abs(x));
    return (x < 0 ? odds : 1) / (1 + odds);
}

/* Finds n and returns f with x = 2^n (1 + f) and 1 + f between sqrt(1/2) and sqrt(2). */
WK_CALL double f64_reduce_for_log(double x, int *n) {
    double mantissa = f64_mantissa(x, n);
    if (mantissa < 1.4142135623730951) return mantissa - 1;
    *n += 1;
    return mantissa / 2 - 1;
}

/* log(1 + f) = 2 atanh(s) with s = f / (2 + f), and 2 s = f - s f. */
WK_CALL double f64_log(double x) {
    if (x <= 0) return x == 0 ? -f64_infinity() : f64_nan();
    if (!(x < f64_infinity())) return x;
    int n;
    double f = f64_reduce_for_log(x, &n), s = f / (2 + f);
    double shortfall = s * (f - 2 * s * s * f64_odd_series(s * s, 3, 23));
    return n * wk_f64_ln2_part0 + (f - (shortfall - n * wk_f64_ln2_part1));
}

WK_CALL double f64_log1p(double x) {
    double sum = 1 + x;
    if (sum == 1) return x;
    if (!(sum > 0 && sum < 0x1p53)) return f64_log(sum);
    return f64_log(sum) + (x - (sum - 1)) / sum;
}

WK_CALL double f64_softplus(double x) { return f64_max(x, 0) + f64_log1p(f64_exp(-f64_abs(x))); }

/* The same series in pairs, for a positive finite x: pow magnifies its error up to 745 times. */
WK_CALL f64_pair f64_precise_log(double x) {
    int n;
    double f = f64_reduce_for_log(x, &n), rough = f / (2 + f);
    f64_pair back = f64_pair_times(f64_exact_sum(2, f), rough);
    f64_pair s = f64_exact_sum(rough, (f - back.high - back.low) / (2 + f));
    f64_pair square = f64_pair_product(s, s), third = {1.0 / 3, 0x1p-54 / 3};
    f64_pair sum = f64_pair_plus(third, square.high * f64_odd_series(square.high, 5, 27));
    sum = f64_pair_product(f64_pair_plus(f64_pair_product(sum, square), 1), s);
    sum = f64_pair_plus(f64_pair_times(sum, 2), n * wk_f64_ln2_part0);
    return f64_pair_plus(sum, n * wk_f64_ln2_part1);
}

/* Applies C's signs and special cases to |x|^y. */
WK_CALL double f64_pow_from_magnitude(double x, double y, double magnitude) {
    if (y == 0 || x == 1 || (x == -1 && f64_abs(y) == f64_infinity())) return 1;
    if (y != f64_rint(y)) return x < 0 && x > -f64_infinity() ? f64_nan() : magnitude;
    return y / 2 != f64_rint(y / 2) ? f64_copysign(magnitude, x) : magnitude;
}

WK_CALL double f64_pow(double x, double y) {
    f64_pair exponent = {y * f64_log(f64_abs(x)), 0};
    if (f64_abs(exponent.high) < 800) exponent = f64_pair_times(f64_precise_log(f64_abs(x)), y);
    return f64_pow_from_magnitude(x, y, f64_exp_corrected(exponent.high, exponent.low));
}

/* The Taylor series near zero, and the continued fraction of erfc beyond. */
WK_CALL double f64_erf(double x) {
    const double inverse_root_pi = 0.5641895835477563;
    double size = f64_abs(x), square = x * x, tail = 0;
    if (!(size < 6)) return x != x ? x : f64_copysign(1, x);
    if (size < 1) {
        for (int k = 19; k > 0; k--) tail = -square / k * (1.0 / (2 * k + 1) + tail);
        return x * (2 * inverse_root_pi + 2 * inverse_root_pi * tail);
    }
    for (int k = 6 + (int)(100 / square); k > 0; k--)
        tail = k * (k - 0.5) / (square + 2 * k + 0.5 - tail);
    return f64_copysign(1 - inverse_root_pi * size * f64_exp(-square) / (square + 0.5 - tail), x);
}
