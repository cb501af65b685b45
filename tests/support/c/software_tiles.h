/* Included ahead of AMX code so that it runs without the tile unit. Each instruction follows Intel's
   description, and ends the process where a processor would fault. It is stricter in two ways, since
   kernels promise more: a thread must release its tiles before it configures them again, and a
   tile must be written before it is read. */
#ifndef SOFTWARE_TILES_H
#define SOFTWARE_TILES_H

#include <immintrin.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    int is_configured, start_row, rows[8], bytes[8], is_written[8];
    unsigned char data[8][16][64];
} soft_state;

/* Weak, so that all files of a program share them. */
__attribute__((weak)) __thread soft_state soft_tiles;
__attribute__((weak)) int soft_is_permitted;

#define SOFT static __attribute__((noinline, unused, target("avx2,fma")))

SOFT void soft_require(int condition, const char *fault) {
    if (condition) return;
    fprintf(stderr, "software tiles: %s\n", fault);
    abort();
}

/* These stand in for model_processor.h: a processor with every feature, under Linux. */
#define WK_PROCESSOR_H
#define wk_saves_registers(parts) 1
#define wk_has_features(leaf, subleaf, word, bits) 1
#define wk_may_use_tiles() (soft_is_permitted = 1)

SOFT void soft_release(void) { memset(&soft_tiles, 0, sizeof soft_tiles); }

SOFT void soft_configure(const void *memory) {
    const unsigned char *config = memory;
    soft_require(config[0] <= 1, "#GP: no such palette");
    soft_require(!soft_tiles.is_configured || !config[0], "the tiles were not released");
    soft_release();
    if (!config[0]) return;
    for (int i = 2; i < 64; i++) {
        int is_reserved = i < 16 || (i >= 32 && i < 48) || i >= 56;
        soft_require(!is_reserved || !config[i], "#GP: a reserved byte is set");
    }
    for (int tile = 0; tile < 8; tile++) {
        int bytes = config[16 + 2 * tile] | config[17 + 2 * tile] << 8, rows = config[48 + tile];
        soft_require(bytes <= 64 && rows <= 16, "#GP: a tile is too large");
        soft_require(!bytes == !rows, "#GP: a tile has only one side");
        soft_tiles.bytes[tile] = bytes, soft_tiles.rows[tile] = rows;
    }
    soft_tiles.start_row = config[1], soft_tiles.is_configured = 1;
}

SOFT void soft_check(int tile) {
    soft_require(soft_tiles.is_configured, "#UD: the tiles are not configured");
    soft_require(tile >= 0 && tile < 8 && soft_tiles.rows[tile], "#UD: no such tile");
    soft_require(soft_is_permitted, "#NM: the process has not asked for the tiles");
}

SOFT void soft_check_words(int tile, int is_read) {
    soft_check(tile);
    soft_require(soft_tiles.bytes[tile] % 4 == 0, "#UD: a row is not of whole words");
    soft_require(!is_read || soft_tiles.is_written[tile], "a tile is read before it is written");
}

SOFT void soft_zero(int tile) {
    soft_check(tile);
    memset(soft_tiles.data[tile], 0, 1024);
    soft_tiles.start_row = 0, soft_tiles.is_written[tile] = 1;
}

SOFT void soft_load(int tile, const void *base, int64_t stride) {
    soft_state *s = &soft_tiles;
    soft_check_words(tile, 0);
    soft_require(s->start_row < s->rows[tile], "#UD: the first row is past the tile");
    memset(s->data[tile][s->start_row], 0, 64 * (size_t)(16 - s->start_row));
    for (int row = s->start_row; row < s->rows[tile]; row++)
        memcpy(s->data[tile][row], (const char *)base + row * stride, (size_t)s->bytes[tile]);
    s->start_row = 0, s->is_written[tile] = 1;
}

SOFT void soft_store(int tile, void *base, int64_t stride) {
    soft_state *s = &soft_tiles;
    soft_check_words(tile, 1);
    soft_require(s->start_row < s->rows[tile], "#UD: the first row is past the tile");
    for (int row = s->start_row; row < s->rows[tile]; row++)
        memcpy((char *)base + row * stride, s->data[tile][row], (size_t)s->bytes[tile]);
    s->start_row = 0;
}

SOFT void soft_check_product(int sums, int left, int right) {
    soft_state *s = &soft_tiles;
    soft_check_words(sums, 1), soft_check_words(left, 1), soft_check_words(right, 1);
    soft_require(sums != left && sums != right && left != right, "#UD: a tile is used twice");
    soft_require(s->rows[sums] == s->rows[left], "#UD: the rows differ");
    soft_require(s->bytes[sums] == s->bytes[right], "#UD: the columns differ");
    soft_require(s->bytes[left] / 4 == s->rows[right], "#UD: the depths differ");
    s->start_row = 0;
}

/* The even and the odd terms are summed apart from zero, then added to each other and to the tile.
   Whatever the thread's mode, it rounds to nearest and takes denormals as zero, in and out. */
SOFT void soft_bfloat16_product(int sums, int left, int right) {
    soft_state *s = &soft_tiles;
    const unsigned mode = _mm_getcsr();
    soft_check_product(sums, left, right);
    _mm_setcsr(0x9FC0);
    __asm__ __volatile__("" : : : "memory");
    for (int row = 0; row < s->rows[sums]; row++) {
        for (int half = 0; half < 64; half += 32) {
            const __m256i upper = _mm256_set1_epi32(-65536);
            float *sum = (float *)(void *)(s->data[sums][row] + half);
            __m256 even = _mm256_setzero_ps(), odd = even;
            for (int pair = 0; pair < s->rows[right]; pair++) {
                int32_t word;
                __m256i a, b = _mm256_loadu_si256((void *)(s->data[right][pair] + half));
                memcpy(&word, s->data[left][row] + 4 * pair, 4);
                a = _mm256_set1_epi32(word);
                even = _mm256_fmadd_ps((__m256)_mm256_slli_epi32(a, 16), (__m256)_mm256_slli_epi32(b, 16), even);
                odd = _mm256_fmadd_ps((__m256)(a & upper), (__m256)(b & upper), odd);
            }
            _mm256_storeu_ps(sum, _mm256_add_ps(_mm256_loadu_ps(sum), _mm256_add_ps(even, odd)));
        }
        memset(s->data[sums][row] + s->bytes[sums], 0, (size_t)(64 - s->bytes[sums]));
    }
    __asm__ __volatile__("" : : : "memory");
    _mm_setcsr(mode);
}

/* Unsigned bytes on the left, signed ones on the right, and sums that wrap. */
SOFT void soft_byte_product(int sums, int left, int right) {
    soft_state *s = &soft_tiles;
    soft_check_product(sums, left, right);
    for (int row = 0; row < s->rows[sums]; row++) {
        uint32_t sum[16];
        memcpy(sum, s->data[sums][row], 64);
        for (int k = 0; k < s->bytes[left]; k++) {
            const signed char *terms = (const signed char *)s->data[right][k / 4] + k % 4;
            for (int n = 0; n < 16; n++) sum[n] += (uint32_t)(s->data[left][row][k] * terms[4 * n]);
        }
        memcpy(s->data[sums][row], sum, 64);
    }
}

#undef _tile_loadconfig
#undef _tile_release
#undef _tile_zero
#undef _tile_loadd
#undef _tile_stream_loadd
#undef _tile_stored
#undef _tile_dpbf16ps
#undef _tile_dpbusd
#define _tile_loadconfig soft_configure
#define _tile_release soft_release
#define _tile_zero soft_zero
#define _tile_loadd soft_load
#define _tile_stream_loadd soft_load
#define _tile_stored soft_store
#define _tile_dpbf16ps soft_bfloat16_product
#define _tile_dpbusd soft_byte_product

#endif
