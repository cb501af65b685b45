/* The vector layer's integers: one lane of 32 bits per float, which also holds bytes, widened.
   Each body here works on any target; a target replaces the types and the bodies that matter. */

typedef struct { int32_t lane[WK_LANES]; } vint;

WK_VECTOR vint i_load(const int32_t *p) {
    vint v;
    memcpy(&v, p, sizeof v);
    return v;
}

WK_VECTOR void i_store(int32_t *p, vint v) { memcpy(p, &v, sizeof v); }

WK_VECTOR vint i_splat(int32_t x) {
    int32_t lanes[WK_LANES];
    for (int i = 0; i < WK_LANES; i++) lanes[i] = x;
    return i_load(lanes);
}

WK_VECTOR vint i_load_int8(const int8_t *p) {
    int32_t lanes[WK_LANES];
    for (int i = 0; i < WK_LANES; i++) lanes[i] = p[i];
    return i_load(lanes);
}

WK_VECTOR vint i_load_uint8(const uint8_t *p) {
    int32_t lanes[WK_LANES];
    for (int i = 0; i < WK_LANES; i++) lanes[i] = p[i];
    return i_load(lanes);
}

/* The low byte of each lane. */
WK_VECTOR void i_store_bytes(void *p, vint v) {
    int32_t lanes[WK_LANES];
    i_store(lanes, v);
    for (int i = 0; i < WK_LANES; i++) ((uint8_t *)p)[i] = (uint8_t)lanes[i];
}

WK_VECTOR vint i_as_int8(vint v) {
    int8_t bytes[WK_LANES];
    i_store_bytes(bytes, v);
    return i_load_int8(bytes);
}

WK_VECTOR vint i_as_uint8(vint v) {
    uint8_t bytes[WK_LANES];
    i_store_bytes(bytes, v);
    return i_load_uint8(bytes);
}

WK_VECTOR vint i_add(vint a, vint b) {
    int32_t x[WK_LANES], y[WK_LANES];
    i_store(x, a), i_store(y, b);
    for (int i = 0; i < WK_LANES; i++) x[i] = (int32_t)((uint32_t)x[i] + (uint32_t)y[i]);
    return i_load(x);
}

WK_VECTOR vint i_mul(vint a, vint b) {
    int32_t x[WK_LANES], y[WK_LANES];
    i_store(x, a), i_store(y, b);
    for (int i = 0; i < WK_LANES; i++) x[i] = (int32_t)((uint32_t)x[i] * (uint32_t)y[i]);
    return i_load(x);
}

WK_VECTOR vint i_sub(vint a, vint b) { return i_add(a, i_mul(b, i_splat(-1))); }

WK_VECTOR vint i_xor(vint a, vint b) {
    int32_t x[WK_LANES], y[WK_LANES];
    i_store(x, a), i_store(y, b);
    for (int i = 0; i < WK_LANES; i++) x[i] ^= y[i];
    return i_load(x);
}

WK_VECTOR vint i_max(vint a, vint b) {
    int32_t x[WK_LANES], y[WK_LANES];
    i_store(x, a), i_store(y, b);
    for (int i = 0; i < WK_LANES; i++) x[i] = x[i] > y[i] ? x[i] : y[i];
    return i_load(x);
}

WK_VECTOR vint i_min(vint a, vint b) {
    int32_t x[WK_LANES], y[WK_LANES];
    i_store(x, a), i_store(y, b);
    for (int i = 0; i < WK_LANES; i++) x[i] = x[i] < y[i] ? x[i] : y[i];
    return i_load(x);
}

WK_VECTOR vint i_times_fraction(vint a, vint b) {
    int32_t x[WK_LANES], y[WK_LANES];
    i_store(x, a), i_store(y, b);
    for (int i = 0; i < WK_LANES; i++) x[i] = i32_times_fraction(x[i], y[i]);
    return i_load(x);
}

WK_VECTOR vint i_shift_down(vint a, vint b) {
    int32_t x[WK_LANES], y[WK_LANES];
    i_store(x, a), i_store(y, b);
    for (int i = 0; i < WK_LANES; i++) x[i] = i32_shift_down(x[i], y[i]);
    return i_load(x);
}

/* The same, by a count that is a constant. */
WK_VECTOR vint i_shift_down_by(vint v, int count) { return i_shift_down(v, i_splat(count)); }

WK_VECTOR vint i_ones_complement(vint v) { return i_add(v, i_shift_down_by(v, 31)); }

WK_VECTOR vfloat v_from_integers(vint v) {
    int32_t whole[WK_LANES];
    float lanes[WK_LANES];
    i_store(whole, v);
    for (int i = 0; i < WK_LANES; i++) lanes[i] = (float)whole[i];
    return v_load(lanes);
}

/* Only the low byte counts. It is zero for NaN and for whatever needs more than 32 bits. */
WK_VECTOR vint i_truncate(vfloat v) {
    float x[WK_LANES];
    int32_t lanes[WK_LANES];
    v_store(x, v);
    for (int i = 0; i < WK_LANES; i++) lanes[i] = f32_abs(x[i]) < 0x1p31f ? (int32_t)x[i] : 0;
    return i_load(lanes);
}

/* Four bytes per lane, in the form that i_dot wants. */
typedef struct { int16_t byte[4 * WK_LANES]; } vquads;

WK_VECTOR vquads q_load(const int8_t *p) {
    vquads v;
    for (int i = 0; i < 4 * WK_LANES; i++) v.byte[i] = p[i];
    return v;
}

WK_VECTOR vquads q_splat(const wk_byte *p) {
    vquads v;
    for (int i = 0; i < 4 * WK_LANES; i++) v.byte[i] = p[i % 4];
    return v;
}

/* Adds four products to each lane, exactly. The data come from q_splat, the weights from q_load. */
WK_VECTOR vint i_dot(vquads data, vquads weights, vint sum) {
    int32_t lanes[WK_LANES] = {0};
    for (int i = 0; i < 4 * WK_LANES; i++) lanes[i / 4] += data.byte[i] * weights.byte[i];
    return i_add(sum, i_load(lanes));
}

/* The same, where no weight is -128. */
WK_VECTOR vint i_dot_symmetric(vquads data, vquads weights, vint sum) {
    return i_dot(data, weights, sum);
}

/* Only a target with `scalar_dot_bytes` has the next four. This holds that many signed bytes. */
typedef void vbytes;
WK_VECTOR vbytes b_load(const int8_t *corner, ptrdiff_t offset);
/* Adds all their products to one number. */
WK_VECTOR int32_t b_dot(vbytes a, vbytes b, int32_t sum);
WK_VECTOR vint i_from_lanes(int32_t a, int32_t b, int32_t c, int32_t d);

WK_INLINE int32_t wk_quad(const void *p) {
    int32_t quad;
    WK_COPY(&quad, p, 4);
    return quad;
}

/* Brings n elements of any size side by side, for the loads that take no stride and no count. */
WK_INLINE void *wk_collect(void *lanes, const void *p, ptrdiff_t stride, ptrdiff_t n, ptrdiff_t size) {
    for (ptrdiff_t i = 0; i < n; i++)
        WK_COPY((char *)lanes + i * size, (const char *)p + i * stride * size, (size_t)size);
    return lanes;
}

WK_VECTOR void i_scatter(int32_t *p, ptrdiff_t stride, vint v, ptrdiff_t n) {
    int32_t lanes[WK_LANES];
    i_store(lanes, v);
    for (ptrdiff_t i = 0; i < n; i++) p[i * stride] = lanes[i];
}

WK_VECTOR void i_scatter_bytes(void *p, ptrdiff_t stride, vint v, ptrdiff_t n) {
    uint8_t bytes[WK_LANES];
    i_store_bytes(bytes, v);
    for (ptrdiff_t i = 0; i < n; i++) ((uint8_t *)p)[i * stride] = bytes[i];
}
