/* Runs any plan, one step after another, on kernels whose sizes are arguments.
 *
 * A signal has a row for each channel, and vectors run along time, so no lane idles whatever the
 * widths. Only an LSTM, whose frames wait for each other, has vectors along its gates.
 */
#include "player_engine.h"

enum { MOST_STATE_BYTES = 1 << 30, LEAST_TRAVEL = 4 * BLOCK };

/* Rows whose place moves on with a cursor. */
typedef struct {
    float *start;
    const int64_t *cursor; /* in bytes */
    ptrdiff_t pitch;
} operand;

typedef struct {
    step what;
    operand out, a, b, c;
    const float *weights, *bias;
    const filter *long_filter;
    float *own; /* its part of the state */
} task;

typedef struct {
    const kernel_set *kernels;
    task *tasks;
    size_t task_count;
    operand input, output;
    ptrdiff_t inputs, outputs;
    /* The bundles' runtime slides the histories. */
    wk_program program;
    wk_run run;
    int64_t sizes[1];
} engine;

const float zeros[BLOCK + LINE_FLOATS] = {0};
static const int64_t no_cursor;

static float *now(operand x) { return (float *)(void *)((unsigned char *)x.start + *x.cursor); }

/* ---- Convolutions ---- */

static float scale_of(const convolution *conv, const float *file, int64_t row) {
    const float *norm;
    if (conv->batch_norm == NONE) return 1;
    norm = file + conv->batch_norm;
    return norm[2 * conv->outputs + row] / (float)player_wk_sqrt(norm[conv->outputs + row] + norm[4 * conv->outputs]);
}

/* Each tile of rows becomes [tap][input][row], and takes in any normalisation. */
static wk_status pack_convolution(player_t *self, task *t, const float *file) {
    const convolution *conv = &t->what.conv;
    const int64_t inputs = conv->inputs / conv->groups, outputs = conv->outputs / conv->groups;
    float *bias = player_wk_allocate(self, conv->outputs * (1 + inputs * conv->taps), sizeof *bias), *packed;
    if (!bias) return WK_OUT_OF_MEMORY;
    t->bias = bias;
    t->weights = packed = bias + conv->outputs;
    for (int64_t first = 0, rows; first < conv->outputs; first += rows, packed += rows * inputs * conv->taps) {
        rows = tile_rows((ptrdiff_t)(outputs - first % outputs));
        for (int64_t row = first; row < first + rows; row++) {
            const float scale = scale_of(conv, file, row), *stored = file + conv->weights + row * conv->stored_inputs * conv->taps;
            if (conv->bias != NONE) bias[row] = file[conv->bias + row];
            if (conv->batch_norm != NONE) bias[row] = file[conv->batch_norm + 3 * conv->outputs + row] - file[conv->batch_norm + row] * scale;
            for (int64_t input = 0; input < inputs; input++)
                for (int64_t tap = 0; tap < conv->taps; tap++)
                    packed[(tap * inputs + input) * rows + row - first] =
                        scale * stored[input * conv->taps + (conv->is_response ? conv->taps - 1 - tap : tap)];
        }
    }
    return WK_OK;
}

static void convolve(const kernel_set *kernels, const task *t, ptrdiff_t frames) {
    const convolution *conv = &t->what.conv;
    const ptrdiff_t groups = (ptrdiff_t)conv->groups, taps = (ptrdiff_t)conv->taps, dilation = (ptrdiff_t)conv->dilation;
    const ptrdiff_t inputs = (ptrdiff_t)(groups > 1 ? conv->inputs / groups : conv->inputs);
    const ptrdiff_t outputs = (ptrdiff_t)(groups > 1 ? conv->outputs / groups : conv->outputs);
    const float *x = now(t->a) - (taps - 1) * dilation, *addend = now(t->b), *weights = t->weights, *bias = t->bias;
    float *out = now(t->out);
    if (conv->is_response) {
        apply_response(kernels, out, addend, bias, weights, x, frames, taps);
        return;
    }
    for (ptrdiff_t group = 0; group < groups; group++, x += inputs * t->a.pitch) {
        for (ptrdiff_t left = outputs, rows; left; left -= rows) {
            product_kernel *const product = kernels->products[(rows = tile_rows(left)) - 1];
            /* The inner loop is that over the inputs, so the taps take the place of a lone one. */
            if (inputs == 1) product(out, addend, bias, weights, x, frames, 1, taps, t->out.pitch, t->b.pitch, rows, dilation, 0);
            else product(out, addend, bias, weights, x, frames, taps, inputs, t->out.pitch, t->b.pitch, rows, t->a.pitch, dilation);
            out += rows * t->out.pitch, addend += rows * t->b.pitch;
            bias += rows, weights += rows * taps * inputs;
        }
    }
}

/* ---- LSTM layers ---- */

/* A layer's state is its cell and two slots, which frames use in turn. In a slot, the output of one
 * frame starts on a cache line, and the input of the next lies just before it. */
typedef struct { ptrdiff_t inputs, units, slot_floats, outputs, floats; } lstm_layout;

static lstm_layout layout_of(const step *layer) {
    const ptrdiff_t inputs = (ptrdiff_t)layer->conv.inputs, units = layer->rows;
    const ptrdiff_t before = (ptrdiff_t)rounded_up(inputs, LINE_FLOATS), padded = (ptrdiff_t)rounded_up(units, LINE_FLOATS);
    const lstm_layout layout = {inputs, units, before + padded, padded + before, padded + 2 * (before + padded)};
    return layout;
}

static wk_status pack_lstm(player_t *self, ptrdiff_t lanes, task *t, const float *file) {
    const lstm_layout at = layout_of(&t->what);
    const ptrdiff_t units = at.units, columns = at.inputs + units;
    const float *matrix = file + t->what.conv.weights, *bias = matrix + GATES * units * columns, *first = bias + GATES * units;
    float *packed = player_wk_allocate(self, (1 + columns) * GATES * rounded_up(units, lanes), sizeof *packed);
    if (!packed) return WK_OUT_OF_MEMORY;
    for (ptrdiff_t row = 0; row < GATES * units; row++) {
        const ptrdiff_t gate = row / units, unit = row % units;
        float *const to = packed + (unit / lanes * (1 + columns) * GATES + gate) * lanes + unit % lanes;
        *to = bias[row];
        for (ptrdiff_t column = 0; column < columns; column++) to[(1 + column) * GATES * lanes] = matrix[row * columns + column];
    }
    t->weights = packed;
    memcpy(t->own + at.outputs, first, (size_t)units * sizeof *first);
    memcpy(t->own, first + units, (size_t)units * sizeof *first);
    return WK_OK;
}

static void copy_column(float *to, ptrdiff_t to_pitch, const float *from, ptrdiff_t from_pitch, ptrdiff_t rows) {
    for (ptrdiff_t row = 0; row < rows; row++) to[row * to_pitch] = from[row * from_pitch];
}

/* Half of a step, tile by tile. The units of a tile share each broadcast of `x`. */
static inline void run_gates(lstm_kernel *const *kernels, ptrdiff_t lanes, float *out, const float *cell, const float *matrix,
                             const float *x, ptrdiff_t vectors, ptrdiff_t columns) {
    for (ptrdiff_t done = 0, count; done < vectors; done += count) {
        const ptrdiff_t unit = done * lanes;
        count = next_tile(vectors - done, MOST_LSTM_VECTORS);
        kernels[count - 1](out + unit, cell + unit, matrix + unit * GATES * (1 + columns), x, columns);
    }
}

/* Each frame waits long for the one before it. The copies are placed where they fill that wait. */
static void recur(const kernel_set *kernels, const task *t, ptrdiff_t frames) {
    const lstm_layout at = layout_of(&t->what);
    const ptrdiff_t vectors = (at.units + kernels->lanes - 1) / kernels->lanes, columns = at.inputs + at.units;
    const float *const in = now(t->a);
    float *const cell = t->own, *const out = now(t->out), *const first = t->own + at.outputs;
    float *last = first, *next = first + at.slot_floats;
    copy_column(last - at.inputs, 1, in, t->a.pitch, at.inputs);
    for (ptrdiff_t frame = 0; frame < frames; frame++) {
        float *const spare = last;
        run_gates(kernels->lstm_cells, kernels->lanes, cell, cell, t->weights, last - at.inputs, vectors, columns);
        run_gates(kernels->lstm_outputs, kernels->lanes, next, cell, t->weights, last - at.inputs, vectors, columns);
        if (frame) copy_column(out + frame - 1, t->out.pitch, last, 1, at.units);
        if (frame + 1 < frames) copy_column(next - at.inputs, 1, in + frame + 1, t->a.pitch, at.inputs);
        last = next, next = spare;
    }
    copy_column(out + frames - 1, t->out.pitch, last, 1, at.units);
    if (last != first) memcpy(first, last, (size_t)at.units * sizeof *first);
}

/* ---- Running ---- */

static void run_task(const kernel_set *kernels, const task *t, ptrdiff_t frames) {
    const pointwise *function = &t->what.function;
    if (t->long_filter) player_wk_run_filter(t->long_filter, now(t->out), now(t->a), frames);
    else if (t->what.kind == STEP_CONVOLUTION) convolve(kernels, t, frames);
    else if (t->what.kind == STEP_LSTM) recur(kernels, t, frames);
    else kernels->pointwise[function->kernel](now(t->out), now(t->a), now(t->b), now(t->c), t->weights, t->what.rows, frames,
                                              t->out.pitch, t->a.pitch, t->b.pitch, t->c.pitch, function->slopes != NONE);
}

static void copy_rows(float *to, ptrdiff_t to_pitch, ptrdiff_t to_stride, const float *from, ptrdiff_t from_pitch,
                      ptrdiff_t from_stride, ptrdiff_t rows, ptrdiff_t frames) {
    if (rows == 1) memcpy(to, from, (size_t)frames * sizeof *to);
    for (ptrdiff_t row = 0; rows > 1 && row < rows; row++)
        for (ptrdiff_t i = 0; i < frames; i++) to[row * to_pitch + i * to_stride] = from[row * from_pitch + i * from_stride];
}

static void process(void *opaque, const float *in, float *out, size_t frames_left) {
    engine *const e = opaque;
    while (frames_left) {
        const ptrdiff_t frames = frames_left < BLOCK ? (ptrdiff_t)frames_left : BLOCK;
        copy_rows(now(e->input), e->input.pitch, 1, in, 1, e->inputs, e->inputs, frames);
        for (size_t i = 0; i < e->task_count; i++) run_task(e->kernels, &e->tasks[i], frames);
        copy_rows(out, 1, e->outputs, now(e->output), e->output.pitch, 1, e->outputs, frames);
        e->sizes[WK_HOPS] = frames;
        model_wk_advance_histories(&e->run);
        in += frames * e->inputs, out += frames * e->outputs;
        frames_left -= (size_t)frames;
    }
}

/* Silence leaves each signal constant, so one frame gives its whole past. */
static void settle(const engine *e) {
    for (const task *t = e->tasks; t < e->tasks + e->task_count; t++) {
        const convolution *conv = &t->what.conv;
        for (int64_t row = 0; t->what.kind == STEP_CONVOLUTION && row < conv->inputs; row++) {
            float *const frame = now(t->a) + row * t->a.pitch;
            for (int64_t back = (conv->taps - 1) * conv->dilation; back; back--) frame[-back] = *frame;
        }
        run_task(e->kernels, t, 1);
    }
}

/* ---- Starting ---- */

/* Gives the ring its place at `bytes` into the state, and returns where the next one can go. */
static int64_t place_ring(wk_ring *ring, signal_shape shape, int64_t bytes) {
    const int64_t keep = rounded_up(shape.keep, LINE_FLOATS), unit = sizeof(float);
    /* An odd count of cache lines spreads the rows over the cache's sets. */
    const int64_t pitch = keep ? (keep + BLOCK) | LINE_FLOATS : BLOCK;
    /* Copies to the start must land clear of the rows in use. */
    const int64_t reach = wk_most((shape.channels - 1) * pitch, BLOCK) + keep;
    const int64_t travel = keep ? rounded_up(wk_most(reach, LEAST_TRAVEL), BLOCK) : 0;
    const int64_t end = bytes + (travel + shape.channels * pitch) * unit;
    if (end > MOST_STATE_BYTES) return end;
    ring->offset = (size_t)bytes, ring->rows = (ptrdiff_t)shape.channels, ring->frame = (ptrdiff_t)unit, ring->rate = 1;
    ring->pitch = (ptrdiff_t)(pitch * unit), ring->keep = (ptrdiff_t)(keep * unit), ring->travel = (ptrdiff_t)(travel * unit);
    return end;
}

static operand operand_of(const engine *e, view x) {
    operand result = {(float *)(uintptr_t)zeros, &no_cursor, 0};
    if (x.signal != NONE) {
        const wk_ring *ring = &e->program.rings[x.signal];
        result.start = (float *)(void *)(e->run.memory + ring->offset + ring->keep + x.row * ring->pitch);
        result.cursor = &e->run.cursors[x.signal];
        result.pitch = ring->pitch / ring->frame;
    }
    return result;
}

static int64_t filter_floats(const step *what) { return what->conv.is_response ? player_wk_filter_floats(what->conv.taps) : 0; }

static int64_t own_bytes(const step *what) {
    return rounded_up(what->kind == STEP_LSTM ? layout_of(what).floats : filter_floats(what), LINE_FLOATS) * (int64_t)sizeof(float);
}

static wk_status prepare_task(player_t *self, const engine *e, task *t, const plan *wanted) {
    pointwise *function = &t->what.function;
    float *slopes;
    t->out = operand_of(e, t->what.out), t->a = operand_of(e, t->what.a);
    t->b = operand_of(e, t->what.b), t->c = operand_of(e, t->what.c);
    if (filter_floats(&t->what)) {
        const convolution *conv = &t->what.conv;
        const float *file = wanted->weights.items;
        t->long_filter = player_wk_new_filter(self, e->kernels, file + conv->weights, conv->taps, conv->bias == NONE ? 0 : file[conv->bias],
                                              t->own, wanted->has_transient ? wanted->silence : 1);
        return t->long_filter ? WK_OK : WK_OUT_OF_MEMORY;
    }
    if (t->what.kind == STEP_CONVOLUTION) return pack_convolution(self, t, wanted->weights.items);
    if (t->what.kind == STEP_LSTM) return pack_lstm(self, e->kernels->lanes, t, wanted->weights.items);
    if (function->weight != NONE) function->numbers[0] = wanted->weights.items[function->weight];
    t->weights = function->numbers;
    if (function->slopes == NONE) return WK_OK;
    if (!(slopes = player_wk_allocate(self, t->what.rows, sizeof *slopes))) return WK_OUT_OF_MEMORY;
    t->weights = memcpy(slopes, wanted->slopes.items + function->slopes, (size_t)t->what.rows * sizeof *slopes);
    return WK_OK;
}

wk_status player_wk_start_general(player_t *self, const plan *wanted, const kernel_set *kernels, int64_t *silence) {
    const size_t signals = wanted->signals.count, steps = wanted->steps.count;
    const view input = {0, 0};
    engine *e = player_wk_allocate(self, 1, sizeof *e);
    wk_ring *rings = player_wk_allocate(self, (int64_t)signals, sizeof *rings);
    int64_t bytes = rounded_up((int64_t)(signals * sizeof *e->run.cursors), ALIGNMENT), own;
    if (!e || !rings || !(e->tasks = player_wk_allocate(self, (int64_t)steps, sizeof *e->tasks))) return WK_OUT_OF_MEMORY;
    for (size_t i = 0; i < signals; i++) bytes = place_ring(&rings[i], wanted->signals.items[i], bytes);
    own = bytes;
    for (size_t i = 0; i < steps; i++) bytes += own_bytes(&wanted->steps.items[i]);
    if (bytes > MOST_STATE_BYTES) return WK_NOT_SUPPORTED;
    if (!(e->run.cursors = player_wk_allocate(self, bytes, 1))) return WK_OUT_OF_MEMORY;
    self->state = e->run.memory = (unsigned char *)e->run.cursors;
    self->state_bytes = (size_t)bytes;
    self->engine = e, self->process = process;
    e->kernels = kernels, e->task_count = steps;
    e->program.rings = rings, e->program.ring_count = (int32_t)signals;
    e->run.program = &e->program, e->run.sizes = e->sizes;
    e->input = operand_of(e, input), e->inputs = wanted->info.channels;
    e->output = operand_of(e, wanted->output), e->outputs = wanted->info.output_channels;
    for (size_t i = 0; i < steps; i++) {
        e->tasks[i].what = wanted->steps.items[i];
        e->tasks[i].own = (float *)(void *)(self->state + own);
        own += own_bytes(&wanted->steps.items[i]);
        WK_TRY(prepare_task(self, e, &e->tasks[i], wanted));
    }

    *silence = wanted->has_transient ? wanted->silence : 0;
    /* The sound that follows the silence is to start on a cache line. */
    for (size_t i = 0; i < signals; i++)
        if (rings[i].travel) e->run.cursors[i] = (rounded_up(*silence, LINE_FLOATS) - *silence) * rings[i].frame;
    if (!wanted->has_transient) settle(e);
    return WK_OK;
}
