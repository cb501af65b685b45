/* The two ways to run a plan, and the generated code that they call. */
#ifndef PLAYER_ENGINE_H
#define PLAYER_ENGINE_H

#include "player_plan.h"

enum { ALIGNMENT = 64, LINE_FLOATS = ALIGNMENT / sizeof(float) };

static inline int64_t rounded_up(int64_t count, int64_t unit) { return (count + unit - 1) / unit * unit; }

/* ---- General kernels. Pitches count floats, and a kernel may load a vector past its operands. ---- */

/* out[r, t] = addend[r, t] + bias[r] + the sum of weights[k, c, r] * x[c, t + k * dilation] */
typedef void product_kernel(float *out, const float *addend, const float *bias, const float *weights, const float *x,
                            ptrdiff_t frames, ptrdiff_t taps, ptrdiff_t inputs, ptrdiff_t out_pitch,
                            ptrdiff_t addend_pitch, ptrdiff_t weights_pitch, ptrdiff_t x_pitch, ptrdiff_t dilation);

/* out[t] = addend[t] + the sum of weights[k] * x[t + k], over whole spans of taps */
typedef void response_kernel(float *out, const float *addend, const float *weights, const float *x, ptrdiff_t frames, ptrdiff_t spans);

/* out[r, t] is a function of a[r, t], b[r, t], c[r, t] and the row's numbers. */
typedef void pointwise_kernel(float *out, const float *a, const float *b, const float *c, const float *numbers,
                              ptrdiff_t rows, ptrdiff_t frames, ptrdiff_t out_pitch, ptrdiff_t a_pitch,
                              ptrdiff_t b_pitch, ptrdiff_t c_pitch, ptrdiff_t numbers_pitch);

/* Half of an LSTM's step. `x` holds the input and then the last output, and `matrix` is
 * [vector of units][the bias, then each of x][gate][lane]. */
typedef void lstm_kernel(float *out, const float *cell, const float *matrix, const float *x, ptrdiff_t inputs);

typedef struct {
    int32_t lanes, span_taps;
    response_kernel *response;
    product_kernel *products[MOST_ROWS]; /* for one row, two rows, and so on */
    pointwise_kernel *pointwise[KERNEL_COUNT];
    lstm_kernel *lstm_cells[MOST_LSTM_VECTORS], *lstm_outputs[MOST_LSTM_VECTORS]; /* for one vector of units, and so on */
} kernel_set;

/* The size of the next tile. The last two share what is left, so that neither is thin. */
static inline ptrdiff_t next_tile(ptrdiff_t left, ptrdiff_t most) { return left <= most ? left : left <= 2 * most ? (left + 1) / 2 : most; }

static inline ptrdiff_t tile_rows(ptrdiff_t left) { return next_tile(left, MOST_ROWS); }

/* out[t] = addend[t] + bias + the sum of weights[k] * x[t + k] */
static inline void apply_response(const kernel_set *kernels, float *out, const float *addend, const float *bias,
                                  const float *weights, const float *x, ptrdiff_t frames, ptrdiff_t taps) {
    const ptrdiff_t spans = taps / kernels->span_taps, rest = taps % kernels->span_taps;
    kernels->products[0](out, addend, bias, weights, x, frames, 1, rest, 0, 0, 1, 1, 0);
    if (spans) kernels->response(out, out, weights + rest, x + rest, frames, spans);
}

/* A row of silence. It also stands in for any operand that a kernel does not read. */
WK_PRIVATE extern const float player_wk_zeros[BLOCK + LINE_FLOATS];
#define zeros player_wk_zeros

/* ---- Compiled architectures ---- */

typedef struct {
    const unsigned char *text;
    size_t bytes, weight_count;
} outline;

/* One architecture's code for one target. */
typedef struct {
    const wk_program *program;
    size_t memory_bytes, arena_bytes, weights_bytes;
    const int32_t *recipe; /* which makes the code's weights of the file's */
    const double *constants;
    size_t value_count;
} compiled_code;

typedef struct {
    const char *name;
    int (*is_supported)(void); /* null if there is nothing to ask */
    const kernel_set *kernels;
    const compiled_code *const *codes; /* one for each outline */
} target;

/* Each list ends with zeros. The fastest target is first. */
WK_PRIVATE extern const outline player_wk_outlines[];
WK_PRIVATE extern const target player_wk_targets[];

/* These spare the host a maths library. */
WK_PRIVATE double player_wk_sqrt(double x);
WK_PRIVATE double player_wk_cos(double x);

/* ---- An open capture ---- */

struct player_wk_capture {
    player_info_t info;
    void (*process)(void *engine, const float *in, float *out, size_t frames);
    void *engine;
    /* All that processing writes, and a copy of it from the end of prewarming. */
    unsigned char *state, *prewarmed;
    size_t state_bytes;
    void *allocations; /* Each starts with the address of the one before it. */
};

/* Zeros on a cache line, with a spare line after them, which last until the capture is closed.
 * The result is null if there is no memory. */
WK_PRIVATE void *player_wk_allocate(player_t *self, int64_t count, size_t item_bytes);

/* ---- Long impulse responses ---- */

typedef struct filter filter;

/* The floats of state that a response needs, or zero if it is short enough for a plain sum. */
WK_PRIVATE int64_t player_wk_filter_floats(int64_t taps);
/* `response` has its newest tap first. Its partitions will line up with the frame after `lead`.
 * The result is null if there is no memory. */
WK_PRIVATE const filter *player_wk_new_filter(player_t *self, const kernel_set *kernels, const float *response,
                                              int64_t taps, float bias, float *state, int64_t lead);
/* The signal's past must lie before `x`. */
WK_PRIVATE void player_wk_run_filter(const filter *f, float *out, const float *x, ptrdiff_t frames);

/* ---- Starting ---- */

/* These give the capture its engine and its state, and tell how much silence it has yet to play.
 * The first leaves it without an engine if no compiled code suits. */
WK_PRIVATE wk_status player_wk_start_compiled(player_t *self, const plan *wanted, const target *chosen, int64_t *silence);
WK_PRIVATE wk_status player_wk_start_general(player_t *self, const plan *wanted, const kernel_set *kernels, int64_t *silence);

#endif
