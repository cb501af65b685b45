/* Runs on whole tensors. A bundle that streams has other code in place of this. */
#include "model_program.h"

#define PROGRAM (*self->run.program)

static wk_status bind_sizes(model_t *self) {
    int64_t *sizes = self->run.sizes;
    for (int32_t i = 0; i < PROGRAM.size_count; i++) sizes[i] = -1;
    for (int32_t i = 0; i < PROGRAM.input_count; i++) {
        for (int32_t axis = 0; axis < PROGRAM.inputs[i].info.rank; axis++) {
            const int32_t symbol = PROGRAM.inputs[i].dims[axis].symbol;
            const int64_t dim = self->given[i].shape.dims[axis];
            if (symbol < 0) continue;
            if (sizes[symbol] >= 0 && sizes[symbol] != dim)
                return wk_stop(&self->run, WK_INVALID_SHAPE, "dims that share a name differ");
            sizes[symbol] = dim;
        }
    }
    return WK_OK;
}

wk_status model_wk_push(model_t *self) {
    WK_TRY(model_wk_check_variant(self));
    WK_TRY(bind_sizes(self));
    self->is_started = model_wk_bundle.has_state;
    WK_TRY(model_wk_execute(&self->run));
    self->has_outputs = 1;
    return WK_OK;
}

wk_status model_wk_start(model_t *self) {
    memset(self->run.memory, 0, PROGRAM.carried_bytes);
    self->has_outputs = self->is_started = self->run.has_lost_slots = 0;
    self->run.problem = "";
    return WK_OK;
}

void model_reset(model_t *self) {
    if (self) model_wk_start(self);
}

wk_status model_flush(model_t *self) {
    return self ? wk_stop(&self->run, WK_NOT_SUPPORTED, "this model does not stream") : WK_NULL_POINTER;
}

void model_process(model_t *self, const float *in, float *out, size_t frames) {
    (void)frames;
    if (!self || !in || !out) return;
    self->has_outputs = 0;
    wk_stop(&self->run, WK_NOT_SUPPORTED, "this model does not turn sound into sound");
}
