/* The vector layer. A target spells every operation that is only declared here, and may replace
   one that has a body. A count of lanes n is always in 1..WK_LANES. This template is filled in
   as v_* for the target, and as f32_* with the portable target's spellings. */

$WK_VECTOR $vfloat $v_load(const float *p);
$WK_VECTOR void $v_store(float *p, $vfloat v);
/* The other lanes are zero, and memory past p[n - 1] is left alone. */
$WK_VECTOR $vfloat $v_load_part(const float *p, ptrdiff_t n);
$WK_VECTOR void $v_store_part(float *p, $vfloat v, ptrdiff_t n);
$WK_VECTOR $vfloat $v_splat(float x);
$WK_VECTOR float $v_first_lane($vfloat v);
/* Swaps lanes i and i ^ distance; distance is a power of two. */
$WK_VECTOR $vfloat $v_exchange($vfloat v, int distance);

$WK_VECTOR $vfloat $v_add($vfloat a, $vfloat b);
$WK_VECTOR $vfloat $v_sub($vfloat a, $vfloat b);
$WK_VECTOR $vfloat $v_mul($vfloat a, $vfloat b);
$WK_VECTOR $vfloat $v_div($vfloat a, $vfloat b);
$WK_VECTOR $vfloat $v_fma($vfloat a, $vfloat b, $vfloat c);
/* Whether $v_fma is certain to round only once. */
$WK_VECTOR int $v_fma_is_fused(void);
$WK_VECTOR $vfloat $v_abs($vfloat x);
$WK_VECTOR $vfloat $v_sqrt($vfloat x);
$WK_VECTOR $vfloat $v_floor($vfloat x);
$WK_VECTOR $vfloat $v_ceil($vfloat x);
$WK_VECTOR $vfloat $v_rint($vfloat x);
/* NaN on either side gives NaN. */
$WK_VECTOR $vfloat $v_max($vfloat a, $vfloat b);
/* NaN on either side gives NaN. */
$WK_VECTOR $vfloat $v_min($vfloat a, $vfloat b);
/* The bound must not be NaN; NaN in x is kept. */
$WK_VECTOR $vfloat $v_at_least($vfloat bound, $vfloat x);
/* The bound must not be NaN; NaN in x is kept. */
$WK_VECTOR $vfloat $v_at_most($vfloat bound, $vfloat x);

$WK_VECTOR $vmask $v_first(ptrdiff_t n);
$WK_VECTOR $vmask $v_mask(int flag);
$WK_VECTOR $vmask $v_eq($vfloat a, $vfloat b);
$WK_VECTOR $vmask $v_lt($vfloat a, $vfloat b);
$WK_VECTOR $vmask $v_le($vfloat a, $vfloat b);
$WK_VECTOR $vmask $v_and($vmask a, $vmask b);
$WK_VECTOR $vmask $v_or($vmask a, $vmask b);
$WK_VECTOR $vmask $v_xor($vmask a, $vmask b);
$WK_VECTOR int $v_any($vmask mask);
$WK_VECTOR $vfloat $v_where($vmask mask, $vfloat a, $vfloat b);

$WK_VECTOR $vfloat $v_bits_and($vfloat a, $vfloat b);
$WK_VECTOR $vfloat $v_bits_xor($vfloat a, $vfloat b);
$WK_VECTOR $vfloat $v_bits_left($vfloat x, int count);
/* The exponent field of a positive x, as a number in 0..255. */
$WK_VECTOR $vfloat $v_biased_exponent($vfloat x);

/* Both are NaN, or neither is. */
$WK_VECTOR $vfloat $v_larger($vfloat a, $vfloat b) { return $v_at_least(a, b); }
$WK_VECTOR $vfloat $v_neg($vfloat x) { return $v_bits_xor(x, $v_splat(-0.0f)); }
$WK_VECTOR $vmask $v_not($vmask mask) { return $v_xor(mask, $v_mask(1)); }

/* Every lane takes the value of one, whose number is a constant. */
$WK_VECTOR $vfloat $v_splat_lane($vfloat v, int lane) {
    float lanes[$WK_LANES];
    $v_store(lanes, v);
    return $v_splat(lanes[lane]);
}

/* Takes lanes from a and b in turn: from their first halves if half is 0, else from their second. */
$WK_VECTOR $vfloat $v_zip($vfloat a, $vfloat b, int half) {
    float given[2][$WK_LANES], lanes[$WK_LANES];
    $v_store(given[0], a);
    $v_store(given[1], b);
    for (int i = 0; i < $WK_LANES; i++) lanes[i] = given[i % 2][(half * $WK_LANES + i) / 2];
    return $v_load(lanes);
}

/* Lane i is p[i % n], where n is one of the target's `groups`. */
$WK_VECTOR $vfloat $v_splat_group(const float *p, int n) {
    float lanes[$WK_LANES];
    for (int i = 0; i < $WK_LANES; i++) lanes[i] = p[i % n];
    return $v_load(lanes);
}

/* Lane i is the first of group i. Lanes past the last group hold anything. */
$WK_VECTOR $vfloat $v_group_firsts($vfloat v, int n) {
    float lanes[$WK_LANES];
    $v_store(lanes, v);
    for (int i = 0; i < $WK_LANES / n; i++) lanes[i] = lanes[i * n];
    return $v_load(lanes);
}

$WK_VECTOR $vfloat $v_group_sums($vfloat v, int n) {
    WK_UNROLL for (int distance = 1; distance < n; distance *= 2) v = $v_add(v, $v_exchange(v, distance));
    return $v_group_firsts(v, n);
}

/* The same value, which the compiler then does not know to be the same. */
$WK_VECTOR $vfloat $v_opaque($vfloat v) { return v; }

/* The same value, in a register. GCC for x86 would load it again for each of its uses. */
$WK_VECTOR $vfloat $v_held($vfloat v) { return v; }

$WK_VECTOR $vfloat $v_gather_lanes(const float *p, ptrdiff_t stride, ptrdiff_t n) {
    float lanes[$WK_LANES];
    WK_UNROLL for (int i = 0; i < $WK_LANES; i++) lanes[i] = i < n ? p[i * stride] : 0.0f;
    return $v_load(lanes);
}

$WK_VECTOR void $v_scatter_lanes(float *p, ptrdiff_t stride, $vfloat v, ptrdiff_t n) {
    float lanes[$WK_LANES];
    $v_store(lanes, v);
    WK_UNROLL for (int i = 0; i < $WK_LANES; i++) {
        if (i < n) p[i * stride] = lanes[i];
    }
}

/* Lane i < n is p[i * stride] and the others are zero. May read between those elements. */
$WK_VECTOR $vfloat $v_gather(const float *p, ptrdiff_t stride, ptrdiff_t n) {
    return $v_gather_lanes(p, stride, n);
}

$WK_VECTOR void $v_scatter(float *p, ptrdiff_t stride, $vfloat v, ptrdiff_t n) {
    if (stride == 1) $v_store_part(p, v, n);
    else $v_scatter_lanes(p, stride, v, n);
}

$WK_VECTOR float $v_reduce_add($vfloat v) {
    WK_UNROLL for (int i = $WK_LOG2_LANES - 1; i >= 0; i--) v = $v_add(v, $v_exchange(v, 1 << i));
    return $v_first_lane(v);
}

$WK_VECTOR float $v_reduce_mul($vfloat v) {
    WK_UNROLL for (int i = $WK_LOG2_LANES - 1; i >= 0; i--) v = $v_mul(v, $v_exchange(v, 1 << i));
    return $v_first_lane(v);
}

$WK_VECTOR float $v_reduce_max($vfloat v) {
    WK_UNROLL for (int i = $WK_LOG2_LANES - 1; i >= 0; i--) v = $v_max(v, $v_exchange(v, 1 << i));
    return $v_first_lane(v);
}

$WK_VECTOR float $v_reduce_min($vfloat v) {
    WK_UNROLL for (int i = $WK_LOG2_LANES - 1; i >= 0; i--) v = $v_min(v, $v_exchange(v, 1 << i));
    return $v_first_lane(v);
}

$WK_VECTOR $vfloat $v_load_half(const uint16_t *p) {
    float lanes[$WK_LANES];
    for (int i = 0; i < $WK_LANES; i++) lanes[i] = f16_to_f32(p[i]);
    return $v_load(lanes);
}

$WK_VECTOR $vfloat $v_splat_half(const uint16_t *p) { return $v_splat(f16_to_f32(*p)); }
