/* Streaming: cuts the host's pieces into whole hops, and hands back the frames that are final. */
#include "model_program.h"

#define PROGRAM (*self->run.program)

/* How far ahead the end of a signal is taken to be until a flush tells. */
#define FAR_AHEAD ((int64_t)1 << 30)

/* `length` frames per row, of which the one at `first` is meant. */
typedef struct { unsigned char *data; int64_t length, first; } frames;

static frames frames_at(const void *data, int64_t length, int64_t first) {
    frames result;
    result.data = (unsigned char *)(uintptr_t)data;
    result.length = length;
    result.first = first;
    return result;
}

static unsigned char *address(const wk_port *port, frames at, int64_t row) {
    return at.data + (row * at.length + at.first) * port->frame_bytes;
}

static void move_frames(const wk_port *port, frames to, frames from, int64_t count) {
    for (int64_t row = 0; row < port->rows && count > 0; row++)
        memmove(address(port, to, row), address(port, from, row), (size_t)(count * port->frame_bytes));
}

static frames queue_at(model_t *self, const wk_port *port, int64_t first) {
    return frames_at(self->run.memory + port->queue, PROGRAM.hop - 1, first);
}

/* ---- Steps ---- */

static wk_status step(model_t *self, int64_t hops) {
    wk_run *run = &self->run;
    run->sizes[WK_HOPS] = hops;
    if (!self->is_ended) run->sizes[WK_LENGTH] = (run->sizes[WK_POSITION] + hops) * PROGRAM.hop + FAR_AHEAD;
    WK_TRY(model_wk_execute(run));
    model_wk_advance_histories(run);
    run->sizes[WK_POSITION] += hops;
    return WK_OK;
}

/* A step on what is queued, followed by zeros. */
static wk_status step_without_input(model_t *self, int64_t hops) {
    const int64_t length = hops * PROGRAM.hop;
    for (int32_t i = 0; i < PROGRAM.input_count; i++) {
        const wk_port *port = &PROGRAM.inputs[i];
        unsigned char *staging = self->run.memory + port->staging;
        if (port->info.time_axis < 0) continue;
        memset(staging, 0, (size_t)(port->rows * length * port->frame_bytes));
        move_frames(port, frames_at(staging, length, 0), queue_at(self, port, 0), self->queued);
        self->run.inputs[i] = staging;
    }
    self->queued = 0;
    return step(self, hops);
}

/* Fails if `count` more frames would be too many for a signal that follows `lead`. */
static wk_status check_room(model_t *self, int64_t count, int64_t lead) {
    const int64_t taken = self->run.sizes[WK_POSITION] * PROGRAM.hop + self->queued - lead;
    if (!PROGRAM.max_frames || count <= PROGRAM.max_frames - taken) return WK_OK;
    return wk_stop(&self->run, WK_OUT_OF_RANGE, PROGRAM.too_long);
}

/* ---- Starting ---- */

static void rewind_to(model_t *self, int64_t position) {
    self->queued = self->has_outputs = self->is_ended = self->is_started = self->run.has_lost_slots = 0;
    self->run.problem = "";
    self->run.sizes[WK_POSITION] = position;
    if (PROGRAM.sound_input >= 0) {
        const wk_port *port = PROGRAM.outputs;
        memset(self->run.memory + port->queue, 0, (size_t)(port->rows * (PROGRAM.hop - 1) * port->frame_bytes));
    }
}

static void clear(model_t *self) {
    memset(self->run.memory, 0, PROGRAM.carried_bytes);
    model_wk_clear_histories(&self->run);
    rewind_to(self, -PROGRAM.warm_up);
}

/* Computes the frames that are known before the signal starts, and then takes in `lead` frames of
 * silence, unless that is done. */
static wk_status warm_up(model_t *self, int64_t lead) {
    const int64_t *position = &self->run.sizes[WK_POSITION], end = lead / PROGRAM.hop;
    while (*position < end)
        WK_TRY(step_without_input(self, wk_least(end - *position, PROGRAM.block / PROGRAM.hop)));
    if (*position == end && self->queued < lead % PROGRAM.hop) {
        const wk_port *port = &PROGRAM.inputs[PROGRAM.sound_input];
        memset(self->run.memory + port->queue, 0, (size_t)(port->rows * (PROGRAM.hop - 1) * port->frame_bytes));
        self->queued = lead % PROGRAM.hop;
    }
    return WK_OK;
}

static wk_status prepare(model_t *self, int64_t lead) {
    for (int32_t i = 0; i < PROGRAM.input_count; i++)
        if (PROGRAM.inputs[i].info.time_axis < 0 && !self->given[i].is_set)
            return wk_stop(&self->run, WK_WRONG_ORDER, "an input without a time axis is not set");
    WK_TRY(model_wk_check_variant(self));
    /* What a reset restores is ready for `process`, which must not keep an audio thread waiting. */
    if (!self->is_started && PROGRAM.is_remembered && lead != PROGRAM.lead) clear(self);
    self->is_started = 1;
    return warm_up(self, lead);
}

static wk_status prepare_for_input(model_t *self, int64_t lead) {
    if (self->is_ended) return wk_stop(&self->run, WK_WRONG_ORDER, "the stream has ended; reset it first");
    return prepare(self, lead);
}

/* Whether `process` has nothing to prepare: no other input to check, and no silence to take in. */
static int is_running(model_t *self) {
    const int is_warm = self->run.sizes[WK_POSITION] * PROGRAM.hop > PROGRAM.lead;
    return self->is_started && !self->is_ended && is_warm && PROGRAM.input_count == 1;
}

wk_status model_wk_start(model_t *self) {
    clear(self);
    if (!PROGRAM.is_remembered) return WK_OK;
    WK_TRY(warm_up(self, PROGRAM.lead));
    memcpy(self->run.memory + PROGRAM.remembered_carries, self->run.memory, PROGRAM.carried_bytes);
    model_wk_remember_histories(&self->run);
    return WK_OK;
}

void model_reset(model_t *self) {
    if (!self) return;
    if (!PROGRAM.is_remembered) {
        clear(self);
        return;
    }
    memcpy(self->run.memory, self->run.memory + PROGRAM.remembered_carries, PROGRAM.carried_bytes);
    model_wk_restore_histories(&self->run);
    rewind_to(self, PROGRAM.lead / PROGRAM.hop);
}

/* ---- Tensors in, tensors out ---- */

/* Cuts the junk off the outputs of the last `hops`, and tells whether any frame is left. */
static int keep_final_frames(model_t *self, int64_t hops) {
    int has_frames = 0;
    for (int32_t i = 0; i < PROGRAM.output_count; i++) {
        const wk_port *port = &PROGRAM.outputs[i];
        wk_output *output = &self->run.outputs[i];
        const int64_t length = hops * port->rate;
        const int64_t start = self->run.sizes[WK_POSITION] * port->rate - length;
        const int64_t first = wk_most(port->delay - start, 0);
        const int64_t count = wk_most(wk_least(output->end - start, length) - first, 0);
        if (count < length)
            move_frames(port, frames_at(output->data, count, 0), frames_at(output->data, length, first), count);
        if (!hops) output->data = self->run.memory;
        for (int32_t axis = 0; axis < port->info.rank; axis++)
            output->shape.dims[axis] = axis == port->info.time_axis ? count : port->dims[axis].low;
        has_frames |= count > 0;
    }
    self->has_outputs = 1;
    return has_frames;
}

/* Points the program at the next `length` frames of an input, and queues the rest. */
static void stage(model_t *self, int32_t index, int64_t count, int64_t length) {
    const wk_port *port = &PROGRAM.inputs[index];
    const void *given = self->given[index].data;
    unsigned char *staging = self->run.memory + port->staging;
    const int64_t old = length ? self->queued : 0, used = length - old;
    const int is_whole = used == count && !old;
    self->run.inputs[index] = is_whole ? given : staging;
    if (is_whole) return;
    move_frames(port, frames_at(staging, length, 0), queue_at(self, port, 0), old);
    move_frames(port, frames_at(staging, length, old), frames_at(given, count, 0), used);
    move_frames(port, queue_at(self, port, self->queued - old), frames_at(given, count, used), count - used);
}

wk_status model_wk_push(model_t *self) {
    int64_t count = -1, hops;
    for (int32_t i = 0; i < PROGRAM.input_count; i++) {
        const int32_t axis = PROGRAM.inputs[i].info.time_axis;
        if (axis < 0) continue;
        if (count >= 0 && count != self->given[i].shape.dims[axis])
            return wk_stop(&self->run, WK_INVALID_SHAPE, "the streamed inputs differ in length");
        count = self->given[i].shape.dims[axis];
    }
    WK_TRY(prepare_for_input(self, 0));
    WK_TRY(check_room(self, count, 0));
    hops = (self->queued + count) / PROGRAM.hop;
    for (int32_t i = 0; i < PROGRAM.input_count; i++)
        if (PROGRAM.inputs[i].info.time_axis >= 0) stage(self, i, count, hops * PROGRAM.hop);
    self->queued += count - hops * PROGRAM.hop;
    if (hops) WK_TRY(step(self, hops));
    keep_final_frames(self, hops);
    return WK_OK;
}

/* Hops until every output has passed its end, as far as the last step could tell. */
static int64_t hops_left(model_t *self) {
    int64_t hops = 0;
    for (int32_t i = 0; i < PROGRAM.output_count; i++) {
        const int64_t rate = PROGRAM.outputs[i].rate;
        hops = wk_most(hops, (self->run.outputs[i].end + rate - 1) / rate - self->run.sizes[WK_POSITION]);
    }
    return hops;
}

wk_status model_flush(model_t *self) {
    int64_t hops;
    if (!self) return WK_NULL_POINTER;
    self->has_outputs = 0;
    WK_TRY(prepare(self, 0));
    hops = self->is_ended ? hops_left(self) : 1;
    if (!self->is_ended) self->run.sizes[WK_LENGTH] = self->run.sizes[WK_POSITION] * PROGRAM.hop + self->queued;
    self->is_ended = 1;
    for (; hops > 0; hops = hops_left(self)) {
        hops = wk_least(hops, PROGRAM.block / PROGRAM.hop);
        WK_TRY(step_without_input(self, hops));
        if (keep_final_frames(self, hops)) return WK_OK;
    }
    keep_final_frames(self, 0);
    return WK_OK;
}

/* ---- Sound in, sound out ---- */

static int64_t channels(const wk_port *port) { return port->rows * port->frame_bytes / 4; }

/* Copies between rows and the host's interleaved frames. */
static void interleave(const wk_port *port, float *sound, frames rows, int64_t count, int is_inward) {
    const int64_t width = port->frame_bytes / 4, stride = channels(port);
    if (count <= 0) return;
    if (port->rows == 1) {
        void *row = address(port, rows, 0);
        memcpy(is_inward ? row : sound, is_inward ? (void *)sound : row, (size_t)(count * port->frame_bytes));
        return;
    }
    for (int64_t channel = 0; channel < stride; channel++) {
        float *row = (float *)(void *)address(port, rows, channel / width) + channel % width;
        for (int64_t i = 0; i < count; i++) {
            if (is_inward) row[i * width] = sound[i * stride + channel];
            else sound[i * stride + channel] = row[i * width];
        }
    }
}

/* The output's queue ends with the frames that the host has yet to get: one less than a hop,
 * less those that wait in the input's queue. */
static wk_status process_block(model_t *self, float *in, float *out, int64_t count) {
    const wk_port *input = &PROGRAM.inputs[PROGRAM.sound_input], *output = PROGRAM.outputs;
    const int64_t queued = self->queued, hops = (queued + count) / PROGRAM.hop, length = hops * PROGRAM.hop;
    const int64_t ready = wk_least(PROGRAM.hop - 1 - queued, count), used = length - queued;
    const int64_t junk = wk_least(output->delay - self->run.sizes[WK_POSITION] * PROGRAM.hop, length);
    unsigned char *staging = self->run.memory + input->staging;
    frames result;
    WK_TRY(check_room(self, count, PROGRAM.lead));
    if (!hops) {
        interleave(input, in, queue_at(self, input, queued), count, 1);
        interleave(output, out, queue_at(self, output, queued), count, 0);
        self->queued += count;
        return WK_OK;
    }
    move_frames(input, frames_at(staging, length, 0), queue_at(self, input, 0), queued);
    interleave(input, in, frames_at(staging, length, queued), used, 1);
    interleave(input, in + used * channels(input), queue_at(self, input, 0), count - used, 1);
    self->run.inputs[PROGRAM.sound_input] = staging;
    self->queued = count - used;
    WK_TRY(step(self, hops));

    result = frames_at(self->run.outputs[0].data, length, 0);
    for (int64_t row = 0; row < output->rows && junk > 0; row++)
        memset(address(output, result, row), 0, (size_t)(junk * output->frame_bytes));
    interleave(output, out, queue_at(self, output, queued), ready, 0);
    interleave(output, out + ready * channels(output), result, count - ready, 0);
    result.first = count - ready;
    move_frames(output, queue_at(self, output, self->queued), result, length - result.first);
    return WK_OK;
}

/* With single frames for hops and nothing to interleave or to hide, the host's samples go straight
 * in. In short blocks, the queues would cost as much as a small model. */
static int is_direct(model_t *self) {
    return PROGRAM.hop == 1 && PROGRAM.inputs[PROGRAM.sound_input].rows == 1 && PROGRAM.outputs->rows == 1 &&
           PROGRAM.outputs->delay <= self->run.sizes[WK_POSITION];
}

static wk_status process_directly(model_t *self, const float *in, float *out, int64_t count) {
    const int64_t bytes = count * PROGRAM.outputs->frame_bytes;
    WK_TRY(check_room(self, count, PROGRAM.lead));
    self->run.inputs[PROGRAM.sound_input] = in;
    WK_TRY(step(self, count));
    if (bytes == sizeof *out) memcpy(out, self->run.outputs[0].data, sizeof *out);
    else memcpy(out, self->run.outputs[0].data, (size_t)bytes);
    return WK_OK;
}

void model_process(model_t *self, const float *in, float *out, size_t frames_left) {
    wk_status status;
    if (!self || !in || !out) return;
    self->has_outputs = 0;
    if (PROGRAM.sound_input < 0) {
        wk_stop(&self->run, WK_NOT_SUPPORTED, "this model does not turn sound into sound");
        return;
    }
    self->run.problem = "";
    status = is_running(self) ? WK_OK : prepare_for_input(self, PROGRAM.lead);
    while (frames_left && status == WK_OK) {
        const int64_t count = wk_least((int64_t)frames_left, PROGRAM.block);
        if (is_direct(self)) status = process_directly(self, in, out, count);
        else status = process_block(self, (float *)(uintptr_t)in, out, count);
        if (status != WK_OK) break;
        in += count * channels(&PROGRAM.inputs[PROGRAM.sound_input]);
        out += count * channels(PROGRAM.outputs);
        frames_left -= (size_t)count;
    }
    if (frames_left) memset(out, 0, frames_left * (size_t)channels(PROGRAM.outputs) * sizeof *out);
}
