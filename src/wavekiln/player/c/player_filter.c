/* A long impulse response, without latency. Its first partition is a plain sum, and the others
 * are applied by overlap-save, each time that a partition's length of input is complete.
 *
 * The transform is two matrix products with a rotation between them, so the general kernels do it.
 * Its frequencies lie halfway between the usual ones. A real signal then has exactly half as many
 * distinct bins as frames, and only the half of the result that overlap-save drops is different.
 * Complex arrays hold their real parts, and then their imaginary parts.
 */
#include "player_engine.h"

/* A window of two partitions is a matrix of ROWS rows, whose columns have BINS frequencies each. */
enum { ROWS = 32, BINS = ROWS / 2, SHORTEST_PARTITION = 128, LONGEST_PARTITION = 1024 };

typedef struct {
    ptrdiff_t frame, newest;
    int is_spoilt; /* The transforms met an infinity, a NaN or an overflow, so the plain sum stands in. */
} position;

struct filter {
    const kernel_set *kernels;
    ptrdiff_t taps, partition, window, columns, partitions;
    float bias, *response, *spectra; /* The response has its oldest lag first. */
    float *down, *rotation, *across, *back_across, *back_rotation, *back_up; /* the transforms' matrices */
    /* These are in the state. */
    position *at;
    float *tail, *past_spectra, *scratch[2];
};

/* The plain sum costs in proportion to this, and the spectra in proportion to its inverse. */
static int64_t partition_for(int64_t taps) {
    int64_t partition = SHORTEST_PARTITION;
    while (partition < LONGEST_PARTITION && partition * partition < 4 * taps) partition *= 2;
    return partition;
}

int64_t player_wk_filter_floats(int64_t taps) {
    const int64_t partition = partition_for(taps);
    return taps <= 3 * partition ? 0 : LINE_FLOATS + partition + 2 * partition * (2 + (taps - 1) / partition);
}

/* ---- Arithmetic ---- */

/* out[r, t] is the sum of left[c, r] * right[c, t]. `out` and `right` are dense. */
static void multiply(const filter *f, float *out, const float *left, const float *right, ptrdiff_t rows, ptrdiff_t terms, ptrdiff_t width) {
    for (ptrdiff_t first = 0, count; first < rows; first += count) {
        count = tile_rows(rows - first);
        f->kernels->products[count - 1](out + first * width, zeros, zeros, left + first, right, width, 1, terms, width, 0, rows, width, 0);
    }
}

static void add_complex_product(const filter *f, float *out, const float *a, const float *b) {
    pointwise_kernel *const add = f->kernels->pointwise[KERNEL_MULTIPLY_ADD];
    pointwise_kernel *const subtract = f->kernels->pointwise[KERNEL_MULTIPLY_SUBTRACT];
    const ptrdiff_t half = f->partition;
    add(out, a, b, out, zeros, 2, half, half, half, 0, half, 0);
    subtract(out, a + half, b + half, out, zeros, 1, half, 0, 0, 0, 0, 0);
    add(out + half, a, b + half, out + half, zeros, 1, half, 0, 0, 0, 0, 0);
}

static float *cleared(const filter *f, float *window) { return memset(window, 0, (size_t)f->window * sizeof *window); }

static void transform(const filter *f, float *spectrum, const float *window) {
    for (int part = 0; part < 2; part++)
        multiply(f, f->scratch[0] + part * f->partition, window, f->down + part * ROWS * BINS, f->columns, ROWS, BINS);
    add_complex_product(f, cleared(f, f->scratch[1]), f->scratch[0], f->rotation);
    multiply(f, spectrum, f->across, f->scratch[1], 2 * f->columns, 2 * f->columns, BINS);
}

/* From the spectrum in the first scratch window to the second half of its signal. */
static void transform_back(const filter *f, float *out) {
    float *const first = f->scratch[0], *const second = f->scratch[1];
    multiply(f, second, f->back_across, first, 2 * f->columns, 2 * f->columns, BINS);
    add_complex_product(f, cleared(f, first), second, f->back_rotation);
    for (ptrdiff_t part = 0; part < f->window; part += f->partition)
        for (ptrdiff_t bin = 0; bin < BINS; bin++)
            for (ptrdiff_t column = 0; column < f->columns; column++)
                second[part + bin * f->columns + column] = first[part + column * BINS + bin];
    multiply(f, out, f->back_up, second, ROWS / 2, 2 * BINS, f->columns);
}

/* ---- Running ---- */

/* The count is a multiple of a line, which lets compilers use vectors. */
static int are_finite(const float *x, ptrdiff_t count) {
    float sums[LINE_FLOATS] = {0}, total = 0;
    for (ptrdiff_t first = 0; first < count; first += LINE_FLOATS)
        for (int i = 0; i < LINE_FLOATS; i++) sums[i] += x[first + i];
    for (int i = 0; i < LINE_FLOATS; i++) total += sums[i];
    return wk_is_finite(&total);
}

/* What all partitions but the first add to the frames that come next. */
static void compute_tail(const filter *f, const float *window) {
    ptrdiff_t past = f->at->newest = (f->at->newest + 1) % f->partitions;
    transform(f, f->past_spectra + past * f->window, window);
    cleared(f, f->scratch[0]);
    for (ptrdiff_t i = 0; i < f->partitions; i++, past = (past ? past : f->partitions) - 1)
        add_complex_product(f, f->scratch[0], f->past_spectra + past * f->window, f->spectra + i * f->window);
    transform_back(f, f->tail);
    f->at->is_spoilt = !are_finite(f->tail, f->partition);
}

static void apply_lags(const filter *f, float *out, const float *addend, const float *x, ptrdiff_t frames, ptrdiff_t lags) {
    apply_response(f->kernels, out, addend, &f->bias, f->response + f->taps - lags, x + 1 - lags, frames, lags);
}

void player_wk_run_filter(const filter *f, float *out, const float *x, ptrdiff_t frames) {
    while (frames) {
        const ptrdiff_t done = f->at->frame, count = frames < f->partition - done ? frames : f->partition - done;
        if (f->at->is_spoilt) apply_lags(f, out, zeros, x, count, f->taps);
        else apply_lags(f, out, f->tail + done, x, count, f->partition);
        out += count, x += count, frames -= count;
        f->at->frame = (done + count) % f->partition;
        if (!f->at->frame) compute_tail(f, x - f->window);
    }
}

/* ---- Starting ---- */

/* The real or the imaginary part of a phasor that has gone back by so many turns. */
static float phasor(double turns, ptrdiff_t part) { return (float)player_wk_cos(6.283185307179586 * (turns + (double)part / 4)); }

static void make_matrices(const filter *f) {
    const ptrdiff_t columns = f->columns, both = 2 * columns;
    for (ptrdiff_t part = 0; part < 2; part++) {
        for (ptrdiff_t bin = 0; bin < BINS; bin++) {
            const double frequency = (double)bin + 0.5;
            for (ptrdiff_t row = 0; row < ROWS; row++) {
                const float value = f->down[(part * ROWS + row) * BINS + bin] = phasor(frequency * (double)row / ROWS, part);
                if (row >= ROWS / 2) f->back_up[(part * BINS + bin) * (ROWS / 2) + row - ROWS / 2] = value / (float)f->partition;
            }
            for (ptrdiff_t column = 0; column < columns; column++) {
                const double turns = frequency * (double)column / (double)f->window;
                f->rotation[part * f->partition + column * BINS + bin] = phasor(turns, part);
                f->back_rotation[part * f->partition + column * BINS + bin] = phasor(-turns, part);
            }
        }
    }
    for (ptrdiff_t from = 0; from < both; from++)
        for (ptrdiff_t to = 0; to < both; to++)
            f->across[from * both + to] = f->back_across[to * both + from] =
                phasor((double)(from * to % columns) / (double)columns, to / columns - from / columns);
}

static float *carved(float **next, ptrdiff_t floats) { return (*next += floats) - floats; }

const filter *player_wk_new_filter(player_t *self, const kernel_set *kernels, const float *response, int64_t taps,
                                   float bias, float *state, int64_t lead) {
    const ptrdiff_t partition = (ptrdiff_t)partition_for(taps), window = 2 * partition, both = 2 * window / ROWS;
    const ptrdiff_t partitions = ((ptrdiff_t)taps - 1) / partition;
    filter *f = player_wk_allocate(self, 1, sizeof *f);
    float *next = player_wk_allocate(self, rounded_up(taps, LINE_FLOATS) + (partitions + 2) * window + 3 * ROWS * BINS + 2 * both * both, sizeof *next);
    if (!f || !next) return NULL;
    f->kernels = kernels, f->bias = bias, f->taps = (ptrdiff_t)taps;
    f->partition = partition, f->window = window, f->columns = window / ROWS, f->partitions = partitions;
    f->response = carved(&next, (ptrdiff_t)rounded_up(taps, LINE_FLOATS)), f->spectra = carved(&next, partitions * window);
    f->rotation = carved(&next, window), f->back_rotation = carved(&next, window);
    f->down = carved(&next, 2 * ROWS * BINS), f->back_up = carved(&next, ROWS * BINS);
    f->across = carved(&next, both * both), f->back_across = carved(&next, both * both);
    f->at = (position *)(void *)carved(&state, LINE_FLOATS), f->tail = carved(&state, partition);
    f->scratch[0] = carved(&state, window), f->scratch[1] = carved(&state, window), f->past_spectra = state;
    f->at->frame = (ptrdiff_t)(rounded_up(lead, partition) - lead);

    make_matrices(f);
    for (ptrdiff_t i = 0; i < f->taps; i++) f->response[i] = response[f->taps - 1 - i];
    for (ptrdiff_t i = 0; i < partitions; i++) {
        const ptrdiff_t first = (i + 1) * partition;
        float *const spectrum = f->spectra + i * window;
        memcpy(spectrum, response + first, (size_t)wk_least(partition, taps - first) * sizeof *response);
        transform(f, spectrum, spectrum);
    }
    return f;
}
