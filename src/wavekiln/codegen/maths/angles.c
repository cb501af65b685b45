/* Trigonometry in float64. */

/* With x = m 2^e for an integer m, only 192 bits of 2/pi affect x 2/pi modulo 4. */
WK_CALL double f64_reduce_huge_angle(double x, int *quadrant) {
    int exponent;
    uint64_t m = (uint64_t)(f64_mantissa(x, &exponent) * 0x1p52);
    int first_bit = exponent + 10;
    uint32_t product[6] = {0};
    for (int half = 0; half < 2; half++, m >>= 32) {
        uint64_t carry = 0;
        for (int i = 5; i >= half; i--, carry >>= 32) {
            const uint32_t *words = wk_two_over_pi_bits + first_bit / 32 + i;
            uint64_t window = ((uint64_t)words[0] << 32 | words[1]) << first_bit % 32 >> 32;
            carry += window * (uint32_t)m + product[i - half];
            product[i - half] = (uint32_t)carry;
        }
    }
    double turns = product[0] * 0x1p-30, nearest = f64_rint(turns), weight = 0x1p-62;
    f64_pair fraction = {turns - nearest, 0};
    for (int i = 1; i < 6; i++, weight *= 0x1p-32)
        fraction = f64_pair_plus(fraction, product[i] * weight);
    *quadrant = (int)nearest;
    return f64_pair_times(fraction, 1.5707963267948966).high;
}

/* Finds the quadrant n modulo 4 and returns r, with x = n pi/2 + r for a finite x. */
WK_CALL double f64_reduce_angle(double x, int *quadrant) {
    double size = f64_abs(x), r;
    if (size < 1e6) {
        double n = f64_rint(size * 0.6366197723675814);
        r = size - n * wk_f64_half_pi_part0 - n * wk_f64_half_pi_part1;
        r = r - n * wk_f64_half_pi_part2 - n * wk_f64_half_pi_part3;
        *quadrant = (int)n % 4;
    } else {
        r = f64_reduce_huge_angle(size, quadrant);
    }
    if (x < 0) *quadrant = 4 - *quadrant;
    return f64_copysign(1, x) * r;
}

/* sin(r + quadrant pi/2) for |r| <= pi/4. */
WK_CALL double f64_reduced_sine(double r, int quadrant) {
    double z = -r * r;
    double y = quadrant & 1 ? 1 + z * f64_factorial_series(z, 2, 2, 16)
                            : f64_copysign(r + r * z * f64_factorial_series(z, 3, 2, 17), r);
    return quadrant & 2 ? -y : y;
}

/* sin(x + quarter_turns pi/2). */
WK_CALL double f64_sine(double x, int quarter_turns) {
    if (!(f64_abs(x) < f64_infinity())) return f64_nan();
    int quadrant;
    double r = f64_reduce_angle(x, &quadrant);
    return f64_reduced_sine(r, quadrant + quarter_turns);
}

WK_CALL double f64_sin(double x) { return f64_sine(x, 0); }
WK_CALL double f64_cos(double x) { return f64_sine(x, 1); }
WK_CALL double f64_tan(double x) { return f64_sine(x, 0) / f64_sine(x, 1); }

/* The Taylor series around the nearest of the angles 0, pi/4 and pi/2. */
WK_CALL double f64_atan(double x) {
    double size = f64_abs(x);
    int eighth_turns = (size > 0.4142135623730951) + (size > 2.414213562373095);
    double t = eighth_turns == 0 ? size : eighth_turns == 1 ? (size - 1) / (size + 1) : -1 / size;
    double offset = t - t * t * t * f64_odd_series(-t * t, 3, 41);
    return f64_copysign(eighth_turns * 0.7853981633974483 + offset, x);
}

WK_CALL double f64_atan2(double y, double x) {
    double rise = f64_abs(y), run = f64_abs(x);
    /* Two zeros or two infinities have no quotient. */
    double angle = f64_atan(f64_eq(rise, run) ? (run == 0 ? 0 : 1) : rise / run);
    return f64_copysign(f64_to_bits(x) >> 63 ? 3.141592653589793 - angle : angle, y);
}

WK_CALL double f64_asin(double x) { return f64_atan(x / f64_sqrt((1 - x) * (1 + x))); }
WK_CALL double f64_acos(double x) { return 2 * f64_atan(f64_sqrt((1 - x) / (1 + x))); }
