/* The float32 functions that carry a second float for what rounding drops, to end within 1.2e-7.
   Like those of vector.c, each is compiled as v_* and as f32_*. */

$WK_VECTOR $vfloat $v_upper_half($vfloat x) { return $v_bits_and(x, $v_splat(f32_from_unseen_bits(0xFFFFF000u))); }

/* a b - product, where the two nearly cancel. Products of halves are exact, fused or not. */
$WK_VECTOR $vfloat $v_product_error($vfloat a, $vfloat b, $vfloat product) {
    if ($v_fma_is_fused()) return $v_fma(a, b, $v_neg(product));
    $vfloat a_top = $v_upper_half(a), a_rest = $v_sub(a, a_top);
    $vfloat b_top = $v_upper_half(b), b_rest = $v_sub(b, b_top);
    $vfloat error = $v_fma(a_top, b_rest, $v_fma(a_top, b_top, $v_neg(product)));
    return $v_fma(a_rest, b_rest, $v_fma(a_rest, b_top, error));
}

/* Returns large + small, and adds what rounding left out to `low`. Zero counts as large. */
$WK_VECTOR $vfloat $v_add_keeping($vfloat large, $vfloat small, $vfloat *low) {
    $vfloat sum = $v_add(large, small);
    *low = $v_add(*low, $v_add($v_sub(large, sum), small));
    return sum;
}

/* Returns x^3 / 3, and its error in `low`. */
$WK_VECTOR $vfloat $v_third_of_cube($vfloat x, $vfloat *low) {
    $vfloat square = $v_mul(x, x), cube = $v_mul(square, x), third = $v_mul(cube, $v_splat(1.0f / 3));
    $vfloat cube_error = $v_fma($v_product_error(x, x, square), x, $v_product_error(square, x, cube));
    $vfloat rest = $v_sub($v_fma(third, $v_splat(-2.0f), cube), third);
    *low = $v_mul($v_add(rest, cube_error), $v_splat(1.0f / 3));
    return third;
}

/* Half of log(x) to 34 bits, for a positive finite x: the inverse tanh of s = f / (2 + f). */
$WK_VECTOR $vfloat $v_half_logarithm($vfloat x, $vfloat *low) {
    $vfloat n, f = $v_reduce_any_logarithm(x, &n), one = $v_splat(1.0f);
    $vfloat inverse = $v_div(one, $v_add(f, $v_splat(2.0f))), s = $v_mul(f, inverse), square = $v_mul(s, s);
    $vfloat excess = $v_mul($v_product_error(s, f, $v_fma(s, $v_splat(-2.0f), f)), inverse);
    $vfloat third = $v_third_of_cube(s, low);
    *low = $v_fma(n, $v_splat(wk_ln2_part1 / 2), $v_sub(*low, $v_fma(excess, square, excess)));
    $vfloat sum = $v_add_keeping($v_mul(n, $v_splat(wk_ln2_part0 / 2)), $v_add_keeping(s, third, low), low);
    *low = $v_fma($v_mul(third, square), $v_atanh_tail_polynomial(square), *low);
    return sum;
}

/* exp(x + low) for |x| < 170 and |low| <= 1. */
$WK_VECTOR $vfloat $v_exp_of_pair($vfloat x, $vfloat low) {
    $vfloat rounder = $v_splat(0x1.8p23f + 127.0f);
    $vfloat n = $v_sub($v_fma($v_add(x, low), $v_splat(1.44269504f), rounder), rounder);
    $vfloat leading = $v_fma(n, $v_splat(-wk_ln2_part0), x), rest = $v_fma(n, $v_splat(-wk_ln2_part1), low);
    $vfloat r = $v_add(leading, rest), tail = $v_fma($v_mul(r, r), $v_expm1_polynomial(r), rest);
    $vfloat sum = $v_add_keeping($v_splat(1.0f), leading, &tail);
    /* 2^n need not be a normal number, but its two halves are. */
    $vfloat first = $v_fma(n, $v_splat(0.5f), rounder), second = $v_add($v_sub(rounder, first), $v_add(n, rounder));
    return $v_mul($v_mul($v_add(sum, tail), $v_bits_left(first, 23)), $v_bits_left(second, 23));
}

/* Applies C's signs and special cases to |x|^y, which is right only for a finite x other than 0. */
$WK_VECTOR $vfloat $v_pow_from_magnitude($vfloat x, $vfloat y, $vfloat magnitude) {
    $vfloat zero = $v_splat(0.0f), one = $v_splat(1.0f), infinity = $v_splat(f32_infinity()), nan = $v_splat(f32_nan());
    $vmask is_zero = $v_eq(x, zero), is_extreme = $v_or(is_zero, $v_eq($v_abs(x), infinity));
    $vfloat half = $v_mul(y, $v_splat(0.5f)), limit = $v_where($v_xor(is_zero, $v_lt(y, zero)), zero, infinity);
    $vfloat whole = $v_where($v_eq(half, $v_rint(half)), zero, x), real = $v_where($v_lt(x, zero), nan, magnitude);
    $vmask is_whole = $v_eq(y, $v_rint(y));
    $vfloat result = $v_where(is_extreme, limit, $v_where(is_whole, magnitude, real));
    result = $v_where(is_whole, $v_times_sign(result, whole), result);
    result = $v_where($v_and($v_is_number(x), $v_is_number(y)), result, nan);
    return $v_where($v_or($v_eq(y, zero), $v_eq(x, one)), one, result);
}

$WK_VECTOR_CALL $vfloat $v_pow($vfloat x, $vfloat y) {
    /* With a larger y, the power of any number but 1 is out of range anyway. */
    $vfloat bounded = $v_clamp(-0x1p40f, 0x1p40f, y), twice = $v_add(bounded, bounded);
    $vfloat low, high = $v_half_logarithm($v_abs(x), &low), exponent = $v_mul(high, twice);
    low = $v_clamp(-1.0f, 1.0f, $v_fma(low, twice, $v_product_error(high, twice, exponent)));
    $vfloat magnitude = $v_exp_of_pair($v_clamp(-120.0f, 90.0f, exponent), low);
    $vmask is_plain = $v_and($v_and($v_lt($v_splat(0.0f), x), $v_lt(x, $v_splat(f32_infinity()))), $v_is_number(y));
    return $v_any($v_not(is_plain)) ? $v_pow_from_magnitude(x, y, magnitude) : magnitude;
}

/* Recomputes in double precision the lanes of y whose x is too large to reduce in floats. */
$WK_VECTOR_RARE $vfloat $v_tan_beyond($vfloat x, $vfloat y) {
    float angles[$WK_LANES], tangents[$WK_LANES];
    $v_store(angles, x);
    $v_store(tangents, y);
    for (int i = 0; i < $WK_LANES; i++) {
        if (f32_abs(angles[i]) > wk_largest_angle) tangents[i] = (float)f64_tan(angles[i]);
    }
    return $v_load(tangents);
}

/* With |x| = n pi/2 + r, this is tan(r) for an even n and -1 / tan(r) for an odd one. */
$WK_VECTOR_CALL $vfloat $v_tan($vfloat x) {
    $vfloat size = $v_abs(x), one = $v_splat(1.0f), rounder = $v_splat(0x1.8p23f);
    $vfloat quadrant = $v_fma(size, $v_splat(0.63661977f), rounder), n = $v_sub(quadrant, rounder);
    $vfloat r = $v_fma(n, $v_splat(-wk_half_pi_part1), $v_fma(n, $v_splat(-wk_half_pi_part0), size));
    $vfloat r_low = $v_splat(0.0f), low, rounded = r_low;
    r = $v_add_keeping(r, $v_mul(n, $v_splat(-wk_half_pi_part2)), &r_low);
    r = $v_add_keeping(r, $v_mul(n, $v_splat(-wk_half_pi_part3)), &r_low);
    $vfloat square = $v_mul(r, r), third = $v_third_of_cube(r, &low), sum = $v_add_keeping(r, third, &low);
    low = $v_fma($v_mul(third, square), $v_tan_polynomial(square), $v_fma($v_fma(sum, sum, one), r_low, low));
    $vfloat even = $v_add_keeping(sum, low, &rounded);
    $vmask is_odd = $v_is_odd(quadrant);
    $vfloat inverse = $v_div(one, $v_where(is_odd, even, one));
    $vfloat excess = $v_fma(inverse, rounded, $v_product_error(inverse, even, one));
    $vfloat y = $v_times_sign($v_where(is_odd, $v_fma(inverse, excess, $v_neg(inverse)), even), x);
    return $v_any($v_lt($v_splat(wk_largest_angle), size)) ? $v_tan_beyond(x, y) : y;
}

/* eighths pi/4 + angle + low, for 0, 1, 2 or 4 eighths of a turn. */
$WK_VECTOR $vfloat $v_turned($vfloat eighths, $vfloat angle, $vfloat low) {
    low = $v_fma(eighths, $v_splat(wk_quarter_pi_part1), low);
    $vfloat sum = $v_add_keeping($v_mul(eighths, $v_splat(wk_quarter_pi_part0)), angle, &low);
    return $v_add(sum, low);
}

/* The series around 0, pi/4 or pi/2. */
$WK_VECTOR $vfloat $v_atan($vfloat x) {
    $vfloat size = $v_abs(x), one = $v_splat(1.0f);
    $vmask is_raised = $v_lt($v_splat(0.625f), size), is_steep = $v_lt($v_splat(2.0f), size);
    $vfloat rise = $v_where(is_steep, $v_splat(-1.0f), $v_where(is_raised, $v_sub(size, one), size));
    $vfloat run = $v_where(is_steep, size, $v_where(is_raised, $v_add(size, one), one));
    $vfloat eighths = $v_where(is_steep, $v_splat(2.0f), $v_where(is_raised, one, $v_splat(0.0f)));
    $vfloat t = $v_div(rise, run), square = $v_mul(t, t);
    return $v_times_sign($v_turned(eighths, t, $v_mul($v_mul(t, square), $v_atan_polynomial(square))), x);
}

$WK_VECTOR_CALL $vfloat $v_atan2($vfloat y, $vfloat x) {
    $vfloat rise = $v_abs(y), run = $v_abs(x), zero = $v_splat(0.0f), one = $v_splat(1.0f);
    /* Two zeros or two infinities have no quotient. */
    $vfloat slope = $v_where($v_eq(rise, run), $v_where($v_eq(run, zero), zero, one), $v_div(rise, run));
    $vfloat eighths = $v_where($v_lt($v_times_sign(one, x), zero), $v_splat(4.0f), zero);
    return $v_times_sign($v_turned(eighths, $v_times_sign($v_atan(slope), x), zero), y);
}

/* Returns asin(size) with its `low` part, or if the size `is_large`, acos(size). */
$WK_VECTOR $vfloat $v_arc($vfloat size, $vmask is_large, $vfloat *low) {
    $vfloat gap = $v_fma(size, $v_splat(-2.0f), $v_splat(2.0f)), root = $v_sqrt(gap);
    $vfloat excess = $v_div($v_product_error(root, root, gap), $v_at_least($v_splat(0x1p-20f), $v_add(root, root)));
    $vfloat square = $v_where(is_large, $v_mul(gap, $v_splat(0.25f)), $v_mul(size, size));
    $vfloat angle = $v_where(is_large, root, size), shortfall = $v_where(is_large, $v_neg(excess), $v_splat(0.0f));
    *low = $v_fma($v_mul(angle, square), $v_asin_polynomial(square), shortfall);
    return angle;
}

$WK_VECTOR_CALL $vfloat $v_asin($vfloat x) {
    $vmask is_large = $v_lt($v_splat(0.5f), $v_abs(x));
    $vfloat low, angle = $v_arc($v_abs(x), is_large, &low);
    return $v_times_sign($v_where(is_large, $v_turned($v_splat(2.0f), $v_neg(angle), $v_neg(low)), $v_add(angle, low)), x);
}

$WK_VECTOR_CALL $vfloat $v_acos($vfloat x) {
    $vmask is_large = $v_lt($v_splat(0.5f), $v_abs(x));
    $vfloat low, angle = $v_arc($v_abs(x), is_large, &low), sign = $v_where(is_large, x, $v_neg(x));
    $vfloat nearest_end = $v_where($v_lt(x, $v_splat(0.0f)), $v_splat(4.0f), $v_splat(0.0f));
    return $v_turned($v_where(is_large, nearest_end, $v_splat(2.0f)), $v_times_sign(angle, sign), $v_times_sign(low, sign));
}

$WK_VECTOR_CALL $vfloat $v_fmod_by_lanes($vfloat a, $vfloat b) {
    float rests[$WK_LANES], divisors[$WK_LANES];
    $v_store(rests, a);
    $v_store(divisors, b);
    for (int i = 0; i < $WK_LANES; i++) rests[i] = f32_fmod(rests[i], divisors[i]);
    return $v_load(rests);
}

/* Exact. The rounded quotient is right or one too large, and no part of its product underflows.
   In plain C the compiler might fuse that product, so one lane takes the scalar way. */
$WK_VECTOR_CALL $vfloat $v_fmod($vfloat a, $vfloat b) {
    $vfloat size = $v_abs(a), divisor = $v_abs(b), quotient = $v_floor($v_div(size, divisor));
    $vmask is_moderate = $v_and($v_lt($v_splat(0x1p-80f), divisor), $v_lt(divisor, $v_splat(0x1p100f)));
    if ($WK_LANES == 1 || $v_any($v_not($v_and(is_moderate, $v_lt(quotient, $v_splat(0x1p22f)))))) return $v_fmod_by_lanes(a, b);
    $vfloat product = $v_mul(quotient, divisor);
    $vfloat rest = $v_fma_is_fused() ? $v_fma($v_neg(quotient), divisor, size)
                                   : $v_sub($v_sub(size, product), $v_product_error(quotient, divisor, product));
    return $v_times_sign($v_where($v_lt(rest, $v_splat(0.0f)), $v_add(rest, divisor), rest), a);
}

/* Whether a remainder has the other sign than its divisor. */
$WK_VECTOR $vmask $v_is_against($vfloat rest, $vfloat b) { return $v_lt($v_times_sign(rest, b), $v_splat(0.0f)); }

$WK_VECTOR_CALL $vfloat $v_mod($vfloat a, $vfloat b) {
    $vfloat rest = $v_fmod(a, b);
    return $v_times_sign($v_abs($v_where($v_is_against(rest, b), $v_add(rest, b), rest)), b);
}

$WK_VECTOR_CALL $vfloat $v_floordiv($vfloat a, $vfloat b) {
    $vfloat rest = $v_fmod(a, b), zero = $v_splat(0.0f), one = $v_splat(1.0f), plain = $v_div(a, b);
    $vfloat quotient = $v_sub($v_div($v_sub(a, rest), b), $v_where($v_is_against(rest, b), one, zero));
    $vfloat below = $v_floor(quotient);
    $vfloat nearest = $v_where($v_lt($v_splat(0.5f), $v_sub(quotient, below)), $v_add(below, one), below);
    return $v_where($v_eq(b, zero), plain, $v_times_sign($v_abs(nearest), plain));
}
