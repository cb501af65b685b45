/* The matrix layer for AMX. Every tile has 16 rows of 64 bytes. Tiles 0 to 3 hold the sums, 4 and 5
   the left operand, and 6 and 7 the right one. A count of rows is in 1..32, and of columns, which
   are counted in tiles, in 1..2. */

typedef struct { vfloat row[32][2]; } m_sums;

/* Static, because GCC 12 believes that the instruction reads only its first eight bytes. */
static const uint8_t amx_shapes[64] = {
    1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
    64, 0, 64, 0, 64, 0, 64, 0, 64, 0, 64, 0, 64, 0, 64, 0,
    0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
    16, 16, 16, 16, 16, 16, 16, 16, 0, 0, 0, 0, 0, 0, 0, 0
};

/* GCC 12 does not know that loading a tile reads memory, so it may delay or drop earlier stores. */
WK_INLINE void amx_publish(const void *p) {
#if WK_GNU
    __asm__ __volatile__("" : : "r"(p) : "memory");
#else
    (void)p;
#endif
}

/* The shapes belong to the thread, and the host may use tiles too, so each kernel sets its own. */
WK_VECTOR void m_begin(void) {
    amx_publish(amx_shapes);
    _tile_loadconfig(amx_shapes);
}

/* Tiles in use would make every switch of threads save 8 kB, and keep the core from deep sleep. */
WK_VECTOR void m_end(void) {
    _tile_release();
    amx_publish(amx_shapes);
}

WK_VECTOR void m_zero(void) {
    _tile_zero(0);
    _tile_zero(1);
    _tile_zero(2);
    _tile_zero(3);
}

WK_VECTOR void m_store(m_sums *sums, ptrdiff_t rows, int columns) {
    _tile_stored(0, &sums->row[0][0], 128);
    if (columns > 1) _tile_stored(1, &sums->row[0][1], 128);
    if (rows > 16) _tile_stored(2, &sums->row[16][0], 128);
    if (rows > 16 && columns > 1) _tile_stored(3, &sums->row[16][1], 128);
}

WK_VECTOR vfloat m_read_float32(const m_sums *sums, ptrdiff_t row, int tile) {
    return sums->row[row][tile];
}

WK_VECTOR vint m_read_int32(const m_sums *sums, ptrdiff_t row, int tile) {
    return (vint)_mm512_castps_si512(sums->row[row][tile]);
}

WK_VECTOR void m_prefetch(uintptr_t address, int bytes) {
    WK_UNROLL for (int i = 0; i < bytes; i += 64) WK_PREFETCH(address + (uintptr_t)i);
}

/* ---- Products ---- */

/* Rows that no other window reads are loaded with a hint, so they do not evict the right operand. */
WK_VECTOR void amx_load_left(int tile, const char *left, ptrdiff_t pitch, int has_windows) {
    if (tile == 0 && has_windows) _tile_loadd(4, left, pitch);
    else if (tile == 0) _tile_stream_loadd(4, left, pitch);
    else if (has_windows) _tile_loadd(5, left + 16 * pitch, pitch);
    else _tile_stream_loadd(5, left + 16 * pitch, pitch);
}

WK_VECTOR void amx_product(int tile, int is_bytes) {
    if (is_bytes && tile == 0) _tile_dpbusd(0, 4, 6);
    else if (is_bytes && tile == 1) _tile_dpbusd(1, 4, 7);
    else if (is_bytes && tile == 2) _tile_dpbusd(2, 5, 6);
    else if (is_bytes) _tile_dpbusd(3, 5, 7);
    else if (tile == 0) _tile_dpbf16ps(0, 4, 6);
    else if (tile == 1) _tile_dpbf16ps(1, 4, 7);
    else if (tile == 2) _tile_dpbf16ps(2, 5, 6);
    else _tile_dpbf16ps(3, 5, 7);
}

/* Tiles are not renamed, so each is loaded just ahead of its first use, when its last one is over.
   An operand that is not to be loaded stays from the pass before. */
WK_VECTOR void amx_pass(const char *left, ptrdiff_t pitch, int loads_left, const char *right,
                        ptrdiff_t next, int loads_right, int is_tall, int columns, int has_windows,
                        int is_bytes) {
    if (loads_left) amx_load_left(0, left, pitch, has_windows);
    if (loads_right) _tile_loadd(6, right, 64);
    amx_product(0, is_bytes);
    if (loads_right && columns > 1) _tile_loadd(7, right + next, 64);
    if (columns > 1) amx_product(1, is_bytes);
    if (loads_left && is_tall) amx_load_left(1, left, pitch, has_windows);
    if (is_tall) amx_product(2, is_bytes);
    if (is_tall && columns > 1) amx_product(3, is_bytes);
}

/* Low times high, high times high, and high times low: in this order no tile is loaded twice. */
WK_VECTOR void amx_split_passes(const char *left, const char *right, ptrdiff_t next, int is_tall,
                                int columns, int has_windows) {
    amx_pass(left + 64, 128, 1, right, next, 1, is_tall, columns, has_windows, 0);
    amx_pass(left, 128, 1, right, next, 0, is_tall, columns, has_windows, 0);
    amx_pass(left, 128, 0, right + 1024, next, 1, is_tall, columns, has_windows, 0);
}

/* Of three pieces each, the six largest products. Every pass after the first loads one operand. */
WK_VECTOR void amx_whole_passes(const char *left, const char *right, ptrdiff_t next, int is_tall,
                                int columns, int has_windows) {
    amx_pass(left + 128, 192, 1, right, next, 1, is_tall, columns, has_windows, 0);
    amx_pass(left + 64, 192, 1, right, next, 0, is_tall, columns, has_windows, 0);
    amx_pass(left + 64, 192, 0, right + 1024, next, 1, is_tall, columns, has_windows, 0);
    amx_pass(left, 192, 1, right + 1024, next, 0, is_tall, columns, has_windows, 0);
    amx_pass(left, 192, 0, right + 2048, next, 1, is_tall, columns, has_windows, 0);
    amx_pass(left, 192, 0, right, next, 1, is_tall, columns, has_windows, 0);
}

/* One step of the sums. The right operand's second tile lies `next` elements after its first. */
WK_VECTOR void m_multiply_split(const uint16_t *left, const uint16_t *right, ptrdiff_t next,
                                ptrdiff_t rows, int columns, int has_windows) {
    const char *a = (const char *)left, *b = (const char *)right;
    if (rows > 16) amx_split_passes(a, b, 2 * next, 1, columns, has_windows);
    else amx_split_passes(a, b, 2 * next, 0, columns, has_windows);
}

WK_VECTOR void m_multiply_whole(const uint16_t *left, const uint16_t *right, ptrdiff_t next,
                                ptrdiff_t rows, int columns, int has_windows) {
    const char *a = (const char *)left, *b = (const char *)right;
    if (rows > 16) amx_whole_passes(a, b, 2 * next, 1, columns, has_windows);
    else amx_whole_passes(a, b, 2 * next, 0, columns, has_windows);
}

WK_VECTOR void m_multiply_rounded(const uint16_t *left, const uint16_t *right, ptrdiff_t next,
                                  ptrdiff_t rows, int columns, int has_windows) {
    const char *a = (const char *)left, *b = (const char *)right;
    amx_pass(a, 64, 1, b, 2 * next, 1, rows > 16, columns, has_windows, 0);
}

WK_VECTOR void m_multiply_bytes(const uint8_t *left, const int8_t *right, ptrdiff_t next,
                                ptrdiff_t rows, int columns, int has_windows) {
    const char *a = (const char *)left, *b = (const char *)right;
    amx_pass(a, 64, 1, b, next, 1, rows > 16, columns, has_windows, 1);
}

/* ---- Long sums ---- */

WK_VECTOR_RARE void amx_carry(m_sums *totals, int is_first) {
    m_sums sums;
    m_store(&sums, 32, 2);
    if (is_first) memset(totals, 0, sizeof *totals);
    for (int row = 0; row < 32; row++) {
        for (int tile = 0; tile < 2; tile++)
            sums.row[row][tile] = v_carry(&totals->row[row][tile], sums.row[row][tile]);
    }
    amx_publish(&sums);
    _tile_loadd(0, &sums.row[0][0], 128);
    _tile_loadd(1, &sums.row[0][1], 128);
    _tile_loadd(2, &sums.row[16][0], 128);
    _tile_loadd(3, &sums.row[16][1], 128);
    amx_publish(&sums);
}

/* After each stretch of steps the sums move to `totals`, and start again from what rounding lost. */
WK_VECTOR void m_carry(m_sums *totals, ptrdiff_t steps, ptrdiff_t stretch) {
    if (steps % stretch == 0) amx_carry(totals, steps == stretch);
}

WK_VECTOR void m_add(m_sums *sums, const m_sums *totals, ptrdiff_t rows, int columns) {
    for (ptrdiff_t row = 0; row < rows; row++) {
        for (int tile = 0; tile < columns; tile++)
            sums->row[row][tile] = v_add(sums->row[row][tile], totals->row[row][tile]);
    }
}

/* ---- Floats as pieces of bfloat16, in the form that `SplitFloats` gives to weights ---- */

WK_VECTOR vfloat amx_bits(uint32_t bits) { return _mm512_castsi512_ps(_mm512_set1_epi32((int)bits)); }

WK_VECTOR vfloat amx_bits_add(vfloat a, vfloat b) {
    return _mm512_castsi512_ps(_mm512_add_epi32(_mm512_castps_si512(a), _mm512_castps_si512(b)));
}

WK_VECTOR vfloat amx_bits_right(vfloat x, unsigned count) {
    return _mm512_castsi512_ps(_mm512_srli_epi32(_mm512_castps_si512(x), count));
}

/* Whether the magnitude's bits are at least these. No assumption about floats can touch that. */
WK_VECTOR vmask amx_reaches(vfloat x, int32_t bits) {
    __m512i magnitude = _mm512_castps_si512(v_bits_and(x, amx_bits(0x7FFFFFFF)));
    return _mm512_cmpgt_epi32_mask(magnitude, _mm512_set1_epi32(bits - 1));
}

/* A NaN may have all its payload in the bits that are about to be cut off. */
WK_VECTOR vfloat amx_lasting(vfloat x) {
    return v_where(amx_reaches(x, 0x7F800001), amx_bits(0x7FC00000), x);
}

/* Each piece is the upper half of a lane. */
WK_VECTOR void amx_split(vfloat *piece, vfloat x, int pieces) {
    if (pieces == 1) {
        vfloat half = amx_bits_add(v_bits_and(amx_bits_right(x, 16), amx_bits(1)), amx_bits(0x7FFF));
        vmask is_huge = amx_reaches(x, 0x7F7F0000);
        piece[0] = amx_bits_add(x, half);
        if (v_any(is_huge)) piece[0] = v_where(is_huge, amx_lasting(x), piece[0]);
    } else {
        vfloat scaled = v_mul(x, v_splat(0x1p24f));
        vmask is_huge = amx_reaches(x, 0x70000000);
        piece[0] = v_bits_and(amx_bits_add(scaled, amx_bits(0x8000)), amx_bits(0xFFFF0000));
        scaled = v_sub(scaled, piece[0]);
        piece[1] = amx_bits_add(scaled, amx_bits(0x8000));
        if (pieces > 2) piece[2] = v_sub(scaled, v_bits_and(piece[1], amx_bits(0xFFFF0000)));
        if (v_any(is_huge)) {
            vfloat payload = v_bits_and(amx_bits_right(amx_lasting(x), 5), amx_bits(0x7FFFFF));
            vfloat head = v_bits_xor(v_bits_and(x, amx_bits(0x80000000)), amx_bits(0x7F800000));
            piece[0] = v_where(is_huge, v_bits_xor(head, payload), piece[0]);
            piece[1] = v_where(is_huge, v_bits_left(payload, 16), piece[1]);
        }
    }
}

/* The number whose pieces are the upper halves of these lanes. */
WK_VECTOR vfloat amx_joined(vfloat high, vfloat low) {
    vfloat head = v_bits_and(high, amx_bits(0xFFFF0000)), tail = v_bits_and(low, amx_bits(0xFFFF0000));
    vfloat payload = v_bits_and(v_bits_xor(head, amx_bits_right(tail, 16)), amx_bits(0x7FFFFF));
    vfloat huge = v_bits_xor(v_bits_and(head, amx_bits(0xF0000000)), v_bits_left(payload, 5));
    return v_where(amx_reaches(head, 0x7F800000), huge, v_mul(v_add(head, tail), v_splat(0x1p-24f)));
}

/* Takes the pieces' scale out of the sums, and tells whether some may be infinite or NaN. */
WK_VECTOR int m_unscale(m_sums *sums, ptrdiff_t rows, int columns) {
    vfloat all = v_splat(0.0f);
    for (ptrdiff_t row = 0; row < rows; row++) {
        vfloat both = sums->row[row][0] = v_mul(sums->row[row][0], v_splat(0x1p-48f));
        if (columns > 1) {
            sums->row[row][1] = v_mul(sums->row[row][1], v_splat(0x1p-48f));
            both = v_add(both, sums->row[row][1]);
        }
        all = v_add(all, both);
    }
    return v_any(amx_reaches(all, 0x7F800000));
}

WK_VECTOR int m_needs_repair(const m_sums *sums, ptrdiff_t row, ptrdiff_t tile) {
    return v_any(amx_reaches(sums->row[row][tile], 0x7F800000));
}

/* Finite sums stay as they are, so that no result depends on its neighbours. */
WK_VECTOR void m_repair(m_sums *sums, ptrdiff_t row, ptrdiff_t tile, vfloat again) {
    vfloat *sum = &sums->row[row][tile];
    *sum = v_where(amx_reaches(*sum, 0x7F800000), again, *sum);
}

/* What one step adds to one row of a tile, in float32 and from the first two pieces. */
WK_VECTOR_RARE vfloat m_terms(const uint16_t *left, const uint16_t *right) {
    const float *a = (const float *)(const void *)left, *b = (const float *)(const void *)right;
    vfloat high = v_load(a), low = v_load(a + 16), sum = v_splat(0.0f);
    float even[16], odd[16];
    v_store(even, amx_joined(v_bits_left(high, 16), v_bits_left(low, 16)));
    v_store(odd, amx_joined(high, low));
    for (int pair = 0; pair < 16; pair++) {
        high = v_load(b + 16 * pair), low = v_load(b + 256 + 16 * pair);
        sum = v_fma(v_splat(even[pair]), amx_joined(v_bits_left(high, 16), v_bits_left(low, 16)), sum);
        sum = v_fma(v_splat(odd[pair]), amx_joined(high, low), sum);
    }
    return sum;
}

/* ---- Packing. A line is a row of the left operand, or a column of the right one. ---- */

/* Every other lane of a and then of b, starting at `first`. */
WK_VECTOR vfloat amx_alternate(vfloat a, vfloat b, int first) {
    __m512i even = _mm512_set_epi32(30, 28, 26, 24, 22, 20, 18, 16, 14, 12, 10, 8, 6, 4, 2, 0);
    return _mm512_permutex2var_ps(a, _mm512_add_epi32(even, _mm512_set1_epi32(first)), b);
}

/* Each round rotates the eight bits of an element's place by one. */
WK_VECTOR_CALL void amx_transpose(uint16_t *to, ptrdiff_t pitch, const vfloat *from, ptrdiff_t count) {
    vfloat now[16], next[16];
    WK_UNROLL for (int i = 0; i < 16; i++) now[i] = from[i];
    WK_UNROLL for (int round = 0; round < 4; round++) {
        WK_UNROLL for (int i = 0; i < 16; i++)
            next[i] = amx_alternate(now[i % 8 * 2], now[i % 8 * 2 + 1], i / 8);
        WK_UNROLL for (int i = 0; i < 16; i++) now[i] = next[i];
    }
    WK_UNROLL for (int i = 0; i < 16; i++) {
        if (i < count) v_store((float *)(void *)(to + i * pitch), now[i]);
    }
}

/* Lanes past `count` are zero, and their memory is left alone. */
WK_VECTOR vfloat amx_read(const float *p, ptrdiff_t offset, ptrdiff_t stride, ptrdiff_t count) {
    return count > 0 ? v_gather(p + offset, stride, count < 16 ? count : 16) : v_splat(0.0f);
}

/* A lane of a tile holds a pair of terms. The vectors that are read either run along a line or
   across the lines, and are transposed if the tile wants the other. */
WK_VECTOR void amx_pack(uint16_t *to, const float *from, ptrdiff_t line_stride, ptrdiff_t term_stride,
                        ptrdiff_t lines, ptrdiff_t terms, int pieces, int is_left, int is_along) {
    const ptrdiff_t pitch = is_left ? 32 * pieces : 32, piece_offset = is_left ? 32 : 512;
    const ptrdiff_t stored = is_left ? lines : 16;
    const int is_direct = is_left == is_along;
    vfloat held[3][16];
    for (ptrdiff_t i = 0; i < (is_direct ? stored : 16); i++) {
        vfloat even[3], odd[3];
        if (is_along) {
            const ptrdiff_t count = is_direct || i < lines ? terms : 0;
            vfloat a = amx_read(from, i * line_stride, term_stride, count);
            vfloat b = amx_read(from, i * line_stride + 16 * term_stride, term_stride, count - 16);
            amx_split(even, amx_alternate(a, b, 0), pieces);
            amx_split(odd, amx_alternate(a, b, 1), pieces);
        } else {
            const ptrdiff_t at = 2 * i * term_stride;
            amx_split(even, amx_read(from, at, line_stride, 2 * i < terms ? lines : 0), pieces);
            amx_split(odd, amx_read(from, at + term_stride, line_stride, 2 * i + 1 < terms ? lines : 0), pieces);
        }
        WK_UNROLL for (int n = 0; n < pieces; n++) {
            vfloat pairs = v_bits_xor(amx_bits_right(even[n], 16), v_bits_and(odd[n], amx_bits(0xFFFF0000)));
            if (is_direct) v_store((float *)(void *)(to + i * pitch + n * piece_offset), pairs);
            else held[n][i] = pairs;
        }
    }
    for (int n = 0; n < pieces && !is_direct; n++)
        amx_transpose(to + n * piece_offset, pitch, held[n], stored);
}

/* The usual strides get code of their own. */
WK_VECTOR void amx_pack_any(uint16_t *to, const float *from, ptrdiff_t line_stride,
                            ptrdiff_t term_stride, ptrdiff_t lines, ptrdiff_t terms, int pieces,
                            int is_left) {
    if (term_stride == 1 && terms == 32) amx_pack(to, from, line_stride, 1, lines, 32, pieces, is_left, 1);
    else if (line_stride == 1) amx_pack(to, from, 1, term_stride, lines, terms, pieces, is_left, 0);
    else amx_pack(to, from, line_stride, term_stride, lines, terms, pieces, is_left, 1);
}

/* Each of these packs one tile: up to 16 lines of up to one step's terms. Zeros fill the step. */
WK_VECTOR_CALL void m_pack_left_split(uint16_t *to, const float *from, ptrdiff_t line_stride,
                                      ptrdiff_t term_stride, ptrdiff_t lines, ptrdiff_t terms) {
    amx_pack_any(to, from, line_stride, term_stride, lines, terms, 2, 1);
}

WK_VECTOR_CALL void m_pack_right_split(uint16_t *to, const float *from, ptrdiff_t line_stride,
                                       ptrdiff_t term_stride, ptrdiff_t lines, ptrdiff_t terms) {
    amx_pack_any(to, from, line_stride, term_stride, lines, terms, 2, 0);
}

WK_VECTOR_CALL void m_pack_left_whole(uint16_t *to, const float *from, ptrdiff_t line_stride,
                                      ptrdiff_t term_stride, ptrdiff_t lines, ptrdiff_t terms) {
    amx_pack_any(to, from, line_stride, term_stride, lines, terms, 3, 1);
}

WK_VECTOR_CALL void m_pack_right_whole(uint16_t *to, const float *from, ptrdiff_t line_stride,
                                       ptrdiff_t term_stride, ptrdiff_t lines, ptrdiff_t terms) {
    amx_pack_any(to, from, line_stride, term_stride, lines, terms, 3, 0);
}

WK_VECTOR_CALL void m_pack_left_rounded(uint16_t *to, const float *from, ptrdiff_t line_stride,
                                        ptrdiff_t term_stride, ptrdiff_t lines, ptrdiff_t terms) {
    amx_pack_any(to, from, line_stride, term_stride, lines, terms, 1, 1);
}

WK_VECTOR_CALL void m_pack_right_rounded(uint16_t *to, const float *from, ptrdiff_t line_stride,
                                         ptrdiff_t term_stride, ptrdiff_t lines, ptrdiff_t terms) {
    amx_pack_any(to, from, line_stride, term_stride, lines, terms, 1, 0);
}

WK_VECTOR_CALL void m_pack_left_bytes(uint8_t *to, const uint8_t *from, ptrdiff_t line_stride,
                                      ptrdiff_t term_stride, ptrdiff_t lines, ptrdiff_t terms) {
    const __mmask64 present = ~(uint64_t)0 >> (64 - terms);
    for (ptrdiff_t i = 0; i < lines; i++) {
        const uint8_t *line = from + i * line_stride;
        if (term_stride == 1) _mm512_storeu_si512(to + 64 * i, _mm512_maskz_loadu_epi8(present, line));
        else for (ptrdiff_t k = 0; k < 64; k++) to[64 * i + k] = k < terms ? line[k * term_stride] : 0;
    }
}
