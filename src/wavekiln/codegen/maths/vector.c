/* The float32 functions that models spend time in. This template is filled in as v_* over the
   target's layer, and as f32_* over the portable one. */

$WK_VECTOR $vmask $v_is_number($vfloat x) {
    WK_UNSEEN $vfloat copy = x;
    return $v_eq(x, copy);
}

$WK_VECTOR $vfloat $v_clamp(float low, float high, $vfloat x) {
    return $v_at_most($v_splat(high), $v_at_least($v_splat(low), x));
}

/* Negates x where the sign bit of `sign` is set. */
$WK_VECTOR $vfloat $v_times_sign($vfloat x, $vfloat sign) { return $v_bits_xor(x, $v_bits_and(sign, $v_splat(-0.0f))); }

/* Adds a partial sum to the total, and returns what rounding left out, for the next partial sum. */
$WK_VECTOR $vfloat $v_carry($vfloat *total, $vfloat partial) {
    $vfloat sum = $v_add(*total, partial), share = $v_sub(sum, *total);
    $vfloat lost = $v_add($v_sub(*total, $v_sub(sum, share)), $v_sub(partial, share));
    *total = sum;
    return $v_where($v_is_number(lost), lost, $v_splat(0.0f));
}

/* With fused multiply-adds, the fitted y first reaches exactly 1 where x is clamped to its limit.
   Any other rounding needs help to stay within 1 and to end there. */
$WK_VECTOR $vfloat $v_saturate(float limit, $vfloat x, $vfloat y) {
    if ($v_fma_is_fused()) return y;
    y = $v_where($v_eq(x, $v_splat(limit)), $v_splat(1.0f), $v_clamp(-1.0f, 1.0f, y));
    return $v_where($v_eq(x, $v_splat(-limit)), $v_splat(-1.0f), y);
}

$WK_VECTOR $vfloat $v_tanh($vfloat x) {
    x = $v_clamp(-wk_tanh_limit, wk_tanh_limit, x);
    $vfloat square = $v_mul(x, x);
    $vfloat y = $v_div($v_mul(x, $v_tanh_numerator(square)), $v_tanh_denominator(square));
    return $v_saturate(wk_tanh_limit, x, y);
}

$WK_VECTOR $vfloat $v_erf($vfloat x) {
    x = $v_clamp(-wk_erf_limit, wk_erf_limit, x);
    $vfloat square = $v_mul(x, x);
    $vfloat y = $v_div($v_mul(x, $v_erf_numerator(square)), $v_erf_denominator(square));
    return $v_saturate(wk_erf_limit, x, y);
}

/* exp(x / 2) for |x| < 170, as 2^n exp(r / 2) where x = n ln 4 + r. It is always a normal number. */
$WK_VECTOR $vfloat $v_exp_root($vfloat x) {
    /* Adding this rounds to an integer and leaves the biased exponent in the low bits. */
    $vfloat rounder = $v_splat(0x1.8p23f + 127.0f);
    $vfloat biased = $v_fma(x, $v_splat(0.72134752f), rounder);
    $vfloat n = $v_sub(biased, rounder);
    $vfloat r = $v_fma(n, $v_splat(-wk_ln4_part1), $v_fma(n, $v_splat(-wk_ln4_part0), x));
    return $v_mul($v_half_exp_polynomial(r), $v_bits_left(biased, 23));
}

/* The squaring overflows and underflows by itself. */
$WK_VECTOR $vfloat $v_exp_bounded($vfloat x) {
    $vfloat root = $v_exp_root(x);
    return $v_mul(root, root);
}

$WK_VECTOR $vfloat $v_exp($vfloat x) { return $v_exp_bounded($v_clamp(-120.0f, 90.0f, x)); }

$WK_VECTOR $vfloat $v_sigmoid($vfloat x) {
    $vfloat root = $v_exp_root($v_clamp(-120.0f, 20.0f, x));
    return $v_div($v_mul(root, root), $v_fma(root, root, $v_splat(1.0f)));
}

$WK_VECTOR $vfloat $v_softplus($vfloat x) {
    $vfloat odds = $v_exp_bounded($v_at_least($v_splat(-120.0f), $v_neg($v_abs(x))));
    return $v_fma(odds, $v_softplus_polynomial(odds), $v_at_least($v_splat(0.0f), x));
}

/* With x = n ln 2 + r, half the result is (2^(n-1) - 1/2) + 2^(n-1) expm1(r). */
$WK_VECTOR $vfloat $v_expm1($vfloat x) {
    $vfloat rounder = $v_splat(0x1.8p23f + 126.0f), bounded = $v_clamp(-20.0f, 89.0f, x);
    $vfloat biased = $v_fma(bounded, $v_splat(1.44269504f), rounder), n = $v_sub(biased, rounder);
    $vfloat leading = $v_fma(n, $v_splat(-wk_ln2_part0), bounded);
    $vfloat rest = $v_mul(n, $v_splat(-wk_ln2_part1)), r = $v_add(leading, rest);
    $vfloat tail = $v_fma($v_mul(r, r), $v_expm1_polynomial(r), rest);
    $vfloat scale = $v_bits_left(biased, 23), base = $v_sub(scale, $v_splat(0.5f));
    $vfloat sum = $v_fma(scale, leading, base), lost = $v_fma(scale, leading, $v_sub(base, sum));
    $vfloat half = $v_add(sum, $v_fma(scale, tail, lost));
    return $v_where($v_lt($v_abs(x), $v_splat(0x1p-25f)), x, $v_add(half, half));
}

/* Finds n and returns f, with x = 2^n (1 + f) and 1 + f between sqrt(1/2) and sqrt(2). */
$WK_VECTOR $vfloat $v_reduce_logarithm($vfloat normal, $vfloat bias, $vfloat *n) {
    $vfloat one = $v_splat(1.0f), power = $v_bits_and(normal, $v_splat(f32_infinity()));
    $vfloat mantissa = $v_bits_xor($v_bits_xor(normal, power), one);
    $vfloat exponent = $v_sub($v_biased_exponent(normal), bias);
    $vmask halve = $v_lt($v_splat(1.4142135f), mantissa);
    *n = $v_where(halve, $v_add(exponent, one), exponent);
    return $v_fma(mantissa, $v_where(halve, $v_splat(0.5f), one), $v_splat(-1.0f));
}

/* Keeps y as the logarithm of x only where x is positive and finite. */
$WK_VECTOR $vfloat $v_logarithm_limits($vfloat x, $vfloat y) {
    y = $v_where($v_lt(x, $v_splat(f32_infinity())), y, x);
    y = $v_where($v_lt(x, $v_splat(0.0f)), $v_splat(f32_nan()), y);
    return $v_where($v_eq(x, $v_splat(0.0f)), $v_splat(-f32_infinity()), y);
}

/* As $v_reduce_logarithm, for subnormal numbers too. */
$WK_VECTOR $vfloat $v_reduce_any_logarithm($vfloat x, $vfloat *n) {
    $vmask subnormal = $v_lt(x, $v_splat(0x1p-126f));
    $vfloat normal = $v_mul(x, $v_where(subnormal, $v_splat(0x1p23f), $v_splat(1.0f)));
    return $v_reduce_logarithm(normal, $v_where(subnormal, $v_splat(150.0f), $v_splat(127.0f)), n);
}

$WK_VECTOR_CALL $vfloat $v_log($vfloat x) {
    $vfloat n, f = $v_reduce_any_logarithm(x, &n);
    return $v_logarithm_limits(x, $v_fma(n, $v_splat(0.69314718f), $v_mul(f, $v_log1p_polynomial(f))));
}

/* With s = f / (2 + f), log(1 + f) is twice the inverse tanh of s. */
$WK_VECTOR_CALL $vfloat $v_log1p($vfloat x) {
    $vfloat zero = $v_splat(0.0f), one = $v_splat(1.0f), whole = $v_add(one, x), n;
    $vfloat reduced = $v_reduce_logarithm(whole, $v_splat(127.0f), &n);
    $vfloat dropped = $v_sub($v_at_most(one, x), $v_sub(whole, $v_at_least(one, x)));
    $vmask is_small = $v_eq(n, zero);
    $vfloat f = $v_where(is_small, x, reduced), lost = $v_where(is_small, zero, $v_div(dropped, whole));
    $vfloat s = $v_div(f, $v_add(f, $v_splat(2.0f))), square = $v_mul(s, s);
    $vfloat half_square = $v_mul($v_mul(f, $v_splat(0.5f)), f);
    $vfloat series = $v_fma($v_atanh_polynomial(square), square, half_square);
    $vfloat small = $v_fma(s, series, $v_fma(n, $v_splat(wk_ln2_part1), lost));
    $vfloat large = $v_mul(n, $v_splat(wk_ln2_part0)), sum = $v_add(large, f);
    $vfloat y = $v_sub(sum, $v_sub(half_square, $v_add(small, $v_add($v_sub(large, sum), f))));
    return $v_where($v_lt($v_abs(x), $v_splat(0x1p-25f)), x, $v_logarithm_limits(whole, y));
}

/* Up to here, n times each leading part of pi/2 is exact in x = n pi/2 + r. */
static const float wk_largest_angle = 12000.0f;

/* Whether the last bit is set. */
$WK_VECTOR $vmask $v_is_odd($vfloat x) { return $v_lt($v_bits_xor($v_bits_left(x, 31), $v_splat(1.0f)), $v_splat(0.0f)); }

/* Recomputes in double precision the lanes of y whose x is too large to reduce in floats. */
$WK_VECTOR_RARE $vfloat $v_sine_beyond($vfloat x, int quarter_turns, $vfloat y) {
    float angles[$WK_LANES], sines[$WK_LANES];
    $v_store(angles, x);
    $v_store(sines, y);
    for (int i = 0; i < $WK_LANES; i++) {
        if (f32_abs(angles[i]) > wk_largest_angle) sines[i] = (float)f64_sine(angles[i], quarter_turns);
    }
    return $v_load(sines);
}

/* sin(x + quarter_turns pi/2), by way of x = n pi/2 + r. */
$WK_VECTOR $vfloat $v_sine($vfloat x, int quarter_turns) {
    $vfloat rounder = $v_splat(0x1.8p23f + (float)quarter_turns);
    $vfloat quadrant = $v_fma(x, $v_splat(0.63661977f), rounder);
    $vfloat n = $v_sub(quadrant, rounder);
    $vfloat r = $v_fma(n, $v_splat(-wk_half_pi_part1), $v_fma(n, $v_splat(-wk_half_pi_part0), x));
    r = $v_fma(n, $v_splat(-wk_half_pi_part3), $v_fma(n, $v_splat(-wk_half_pi_part2), r));
    $vfloat square = $v_mul(r, r);
    $vfloat y = $v_where($v_is_odd(quadrant), $v_cos_polynomial(square), $v_mul(r, $v_sin_polynomial(square)));
    y = $v_times_sign(y, $v_bits_left(quadrant, 30));
    if ($v_any($v_lt($v_splat(wk_largest_angle), $v_abs(x)))) return $v_sine_beyond(x, quarter_turns, y);
    return y;
}

$WK_VECTOR_CALL $vfloat $v_sin($vfloat x) { return $v_sine(x, 0); }
$WK_VECTOR_CALL $vfloat $v_cos($vfloat x) { return $v_sine(x, 1); }
