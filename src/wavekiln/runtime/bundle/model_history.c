/* The past frames that a streaming model keeps.
 *
 * All rows of a history slide forward together, so each row's new frames land on the expired
 * frames of the next row. Frames past `travel` are also copied to the start, a block at a time,
 * so the rows can jump back at no cost and every block does about the same work. Several
 * histories may share one travel, each with its own cursor; a short one may have none, and is
 * shifted back after every call.
 */
#include "model_program.h"

#define PROGRAM (*run->program)

static unsigned char *row_start(wk_run *run, int32_t number, ptrdiff_t row) {
    const wk_ring *ring = &PROGRAM.rings[number];
    return run->memory + ring->offset + run->cursors[number] + row * ring->pitch;
}

/* Fills `bytes` with copies of `unit`. */
static void repeat(unsigned char *start, ptrdiff_t bytes, const void *unit, ptrdiff_t unit_bytes) {
    if (bytes <= 0) return;
    memcpy(start, unit, (size_t)unit_bytes);
    for (ptrdiff_t done = unit_bytes; done < bytes; done *= 2)
        memcpy(start + done, start, (size_t)wk_least(done, bytes - done));
}

static void fill(wk_run *run, int32_t number, int64_t from, int64_t to) {
    const wk_ring *ring = &PROGRAM.rings[number];
    for (ptrdiff_t row = 0; row < ring->rows && from < to; row++)
        repeat(row_start(run, number, row) + from, (ptrdiff_t)(to - from), ring->fill, ring->fill_bytes);
}

static void copy_frame(wk_run *run, int32_t number, int64_t to, int64_t from) {
    const wk_ring *ring = &PROGRAM.rings[number];
    for (ptrdiff_t row = 0; row < ring->rows; row++) {
        unsigned char *now = row_start(run, number, row) + ring->keep;
        memcpy(now + to * ring->frame, now + from * ring->frame, (size_t)ring->frame);
    }
}

/* Copies to the start whatever lies past `travel` among these bytes of each row, which count from
 * the start of the ring. With blocks of one frame, this is a large part of all the work. */
static inline void mirror(const wk_ring *ring, unsigned char *memory, ptrdiff_t from, ptrdiff_t to) {
    const ptrdiff_t travel = ring->travel, pitch = ring->pitch, first = from > travel ? from : travel;
    unsigned char *source = memory + ring->offset + first;
    if (first >= to) return;
    for (ptrdiff_t rows = ring->rows; rows > 0; rows--, source += pitch)
        memcpy(source - travel, source, (size_t)(to - first));
}

static void shift(const wk_ring *ring, unsigned char *start, ptrdiff_t bytes) {
    for (ptrdiff_t row = 0; row < ring->rows; row++, start += ring->pitch)
        memmove(start, start + bytes, (size_t)ring->keep);
}

void model_wk_advance_histories(wk_run *run) {
    const ptrdiff_t hops = (ptrdiff_t)run->sizes[WK_HOPS];
    const wk_ring *ring = PROGRAM.rings;
    unsigned char *const memory = run->memory;
    int64_t *cursor = run->cursors;
    for (int32_t left = PROGRAM.ring_count; left > 0; left--, ring++, cursor++) {
        const ptrdiff_t fresh = hops * (ptrdiff_t)ring->rate * ring->frame, keep = ring->keep;
        const ptrdiff_t old = (ptrdiff_t)*cursor, next = old + fresh;
        if (!keep || !ring->travel) {
            if (keep) shift(ring, memory + ring->offset + old, fresh);
            continue;
        }
        *cursor = next < ring->travel ? next : next - ring->travel;
        /* Only frames that are kept: another history may lie on the expired ones by now. */
        mirror(ring, memory, old + (keep > fresh ? keep : fresh), next + keep);
    }
}

void model_wk_mask_history(wk_run *run, int32_t number, int64_t end) {
    const wk_ring *ring = &PROGRAM.rings[number];
    /* Positions count from this call's first frame. */
    const int64_t now = run->sizes[WK_POSITION] * ring->rate, count = run->sizes[WK_HOPS] * ring->rate;
    const int64_t start = ring->start - now, reflects = ring->mode == WK_PAD_REFLECT;
    const int64_t last_needed = start + reflects * ring->before;
    end -= now;
    if (ring->mode == WK_PAD_CONSTANT) {
        fill(run, number, ring->keep, ring->keep + wk_least(start, count) * ring->frame);
        if (end < count) fill(run, number, ring->keep + wk_most(end, 0) * ring->frame, ring->keep + count * ring->frame);
        return;
    }
    if (ring->before && last_needed >= 0 && last_needed < count) {
        const ptrdiff_t cursor = (ptrdiff_t)run->cursors[number];
        for (int64_t i = 1; i <= ring->before; i++) copy_frame(run, number, start - i, start + reflects * i);
        if (ring->travel) mirror(ring, run->memory, cursor, cursor + ring->keep);
    }
    for (int64_t i = wk_most(end, 0); i < wk_least(end + ring->after, count); i++)
        copy_frame(run, number, i, reflects ? 2 * (end - 1) - i : i - 1);
}

void model_wk_clear_histories(wk_run *run) {
    for (int32_t i = 0; i < PROGRAM.ring_count; i++) {
        run->cursors[i] = PROGRAM.rings[i].first_cursor;
        fill(run, i, 0, PROGRAM.rings[i].keep);
    }
}

void model_wk_remember_histories(wk_run *run) {
    for (int32_t i = 0; i < PROGRAM.ring_count; i++) {
        const wk_ring *ring = &PROGRAM.rings[i];
        for (ptrdiff_t row = 0; row < ring->rows; row++)
            memcpy(run->memory + ring->remembered_offset + row * ring->remembered,
                   row_start(run, i, row) + ring->keep - ring->remembered, (size_t)ring->remembered);
    }
}

void model_wk_restore_histories(wk_run *run) {
    for (int32_t i = 0; i < PROGRAM.ring_count; i++) {
        const wk_ring *ring = &PROGRAM.rings[i];
        run->cursors[i] = ring->first_cursor;
        for (ptrdiff_t row = 0; row < ring->rows; row++)
            repeat(row_start(run, i, row), ring->keep,
                   run->memory + ring->remembered_offset + row * ring->remembered, ring->remembered);
    }
}
