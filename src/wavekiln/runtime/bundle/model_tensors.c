/* Named tensors, and the variant that their shapes pick. */
#include "model_program.h"

#define BUNDLE model_wk_bundle
#define PROGRAM (*self->run.program)

static int is_same(const char *a, const char *b) {
    while (*a && *a == *b) a++, b++;
    return *a == *b;
}

static int32_t find_port(const wk_port *ports, int32_t count, const char *name) {
    for (int32_t i = 0; i < count; i++)
        if (is_same(ports[i].info.name, name)) return i;
    return -1;
}

/* ---- Listing ---- */

/* All variants have the same names, types and ranks, and a build has at least one. */
static const wk_program *any_program(void) {
    const wk_variant *variant = BUNDLE.variants;
    while (!variant->program) variant++;
    return variant->program;
}

const wk_tensor_info *model_input_info(int32_t index) {
    return index >= 0 && index < any_program()->input_count ? &any_program()->inputs[index].info : NULL;
}

const wk_tensor_info *model_output_info(int32_t index) {
    return index >= 0 && index < any_program()->output_count ? &any_program()->outputs[index].info : NULL;
}

const wk_variant_info *model_variant_info(int32_t variant) {
    return variant >= 0 && variant < BUNDLE.variant_count ? &BUNDLE.variants[variant].info : NULL;
}

static wk_status bounds(int32_t variant, int is_input, int32_t index, wk_shape *least, wk_shape *most) {
    const wk_program *program;
    const wk_port *port;
    if (!model_variant_info(variant) || !(is_input ? model_input_info(index) : model_output_info(index)))
        return WK_NOT_FOUND;
    program = BUNDLE.variants[variant].program;
    if (!program) return WK_NOT_SUPPORTED;
    port = &(is_input ? program->inputs : program->outputs)[index];
    if (least) least->rank = port->info.rank;
    if (most) most->rank = port->info.rank;
    for (int32_t axis = 0; axis < port->info.rank; axis++) {
        if (least) least->dims[axis] = port->dims[axis].low;
        if (most) most->dims[axis] = port->dims[axis].high;
    }
    return WK_OK;
}

wk_status model_input_bounds(int32_t variant, int32_t index, wk_shape *least, wk_shape *most) {
    return bounds(variant, 1, index, least, most);
}

wk_status model_output_bounds(int32_t variant, int32_t index, wk_shape *least, wk_shape *most) {
    return bounds(variant, 0, index, least, most);
}

/* ---- Picking a variant ---- */

static int can_run(int32_t number) {
    const wk_variant *variant = &BUNDLE.variants[number];
    return variant->program && (!variant->is_supported || variant->is_supported());
}

int32_t model_wk_best_variant(void) {
    for (int32_t variant = 0; variant < BUNDLE.variant_count; variant += BUNDLE.per_target)
        if (can_run(variant)) return variant;
    return -1;
}

static wk_status activate(model_t *self, int32_t variant) {
    if (variant == self->variant) return WK_OK;
    self->variant = variant;
    self->run.program = BUNDLE.variants[variant].program;
    model_wk_log(&self->run, WK_LOG_VARIANTS, BUNDLE.variants[variant].info.target);
    return BUNDLE.has_state ? model_wk_start(self) : WK_OK;
}

int32_t model_active_variant(const model_t *self) { return self ? self->variant : -1; }

static float distance(int32_t variant, float size) {
    const float own = BUNDLE.variants[variant].info.size;
    return own > size ? own - size : size - own;
}

wk_status model_select_size(model_t *self, float size) {
    int32_t first, best;
    if (!self) return WK_NULL_POINTER;
    if (wk_is_nan(&size) || size < 0 || size > 1)
        return wk_stop(&self->run, WK_OUT_OF_RANGE, "a size must be from 0 to 1");
    best = first = self->variant - self->variant % BUNDLE.per_target + self->variant % BUNDLE.per_size;
    for (int32_t other = first; other < first + BUNDLE.per_target; other += BUNDLE.per_size)
        if (distance(other, size) < distance(best, size)) best = other;
    return activate(self, best);
}

wk_status model_select_target(model_t *self, const char *target) {
    if (!self || !target) return WK_NULL_POINTER;
    for (int32_t variant = self->variant % BUNDLE.per_target; variant < BUNDLE.variant_count; variant += BUNDLE.per_target) {
        if (!is_same(BUNDLE.variants[variant].info.target, target)) continue;
        if (can_run(variant)) return activate(self, variant);
        return wk_stop(&self->run, WK_NOT_SUPPORTED, "this processor cannot run that target");
    }
    return wk_stop(&self->run, WK_NOT_FOUND, "the bundle does not hold that target");
}

static int takes(int32_t variant, int32_t input, const wk_shape *shape) {
    const wk_dim *dims = BUNDLE.variants[variant].program->inputs[input].dims;
    for (int32_t axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] < dims[axis].low || shape->dims[axis] > dims[axis].high) return 0;
    return 1;
}

static int takes_all(const model_t *self, int32_t variant) {
    for (int32_t i = 0; i < PROGRAM.input_count; i++)
        if (self->given[i].is_set && !takes(variant, i, &self->given[i].shape)) return 0;
    return 1;
}

/* ---- Tensors ---- */

static wk_status check_shape(model_t *self, int32_t input, const wk_shape *shape) {
    const int32_t first = self->variant - self->variant % BUNDLE.per_size;
    if (takes(self->variant, input, shape)) return WK_OK;
    for (int32_t variant = first; variant < first + BUNDLE.per_size; variant++) {
        if (!takes(variant, input, shape)) continue;
        if (!self->is_started) return WK_OK;
        return wk_stop(&self->run, WK_WRONG_ORDER, "that shape needs a variant with another state; reset first");
    }
    return wk_stop(&self->run, WK_INVALID_SHAPE, "an input has the wrong shape");
}

/* While one input has its new shape and another still its old one, no variant may take both. */
static wk_status follow_shapes(model_t *self) {
    const int32_t first = self->variant - self->variant % BUNDLE.per_size;
    for (int32_t variant = first; variant < first + BUNDLE.per_size; variant++)
        if (takes_all(self, variant)) return activate(self, variant);
    return WK_OK;
}

wk_status model_set_input(model_t *self, const char *name, const void *data, const wk_shape *shape) {
    const wk_port *port;
    wk_shape own = {0, {0}};
    int32_t index, is_empty = 0;
    if (!self || !name) return WK_NULL_POINTER;
    index = find_port(PROGRAM.inputs, PROGRAM.input_count, name);
    if (index < 0) return wk_stop(&self->run, WK_NOT_FOUND, "no input has that name");
    port = &PROGRAM.inputs[index];
    own.rank = port->info.rank;
    if (shape && shape->rank != own.rank) return wk_stop(&self->run, WK_INVALID_SHAPE, "an input has the wrong rank");
    for (int32_t axis = 0; axis < own.rank; axis++) {
        const wk_dim *dim = &port->dims[axis];
        own.dims[axis] = shape ? shape->dims[axis] : dim->low == dim->high ? dim->low : -1;
        is_empty |= own.dims[axis] == 0;
    }
    WK_TRY(check_shape(self, index, &own));
    if (!data && !is_empty) return wk_stop(&self->run, WK_NULL_POINTER, "an input has no data");
    if (self->shares_arena && !is_empty && (uintptr_t)data - (uintptr_t)self->run.arena < BUNDLE.arena_bytes)
        return wk_stop(&self->run, WK_NOT_SUPPORTED, "an input lies in the shared arena; copy it out first");
    self->run.inputs[index] = self->given[index].data = data ? data : self->run.memory;
    self->given[index].shape = own;
    self->given[index].is_set = 1;
    return BUNDLE.per_size > 1 && !self->is_started ? follow_shapes(self) : WK_OK;
}

wk_status model_run(model_t *self) {
    if (!self) return WK_NULL_POINTER;
    self->has_outputs = 0;
    for (int32_t i = 0; i < PROGRAM.input_count; i++)
        if (!self->given[i].is_set) return wk_stop(&self->run, WK_WRONG_ORDER, "an input is not set");
    return model_wk_push(self);
}

wk_status model_wk_check_variant(model_t *self) {
    if (BUNDLE.per_size == 1 || takes_all(self, self->variant)) return WK_OK;
    return wk_stop(&self->run, WK_INVALID_SHAPE, "no variant takes these shapes together");
}

wk_status model_get_output(model_t *self, const char *name, const void **data, wk_shape *shape) {
    int32_t index;
    if (!self || !name) return WK_NULL_POINTER;
    index = find_port(PROGRAM.outputs, PROGRAM.output_count, name);
    if (index < 0) return wk_stop(&self->run, WK_NOT_FOUND, "no output has that name");
    if (!self->has_outputs) return wk_stop(&self->run, WK_WRONG_ORDER, "there is no output before a run");
    if (data) *data = self->run.outputs[index].data;
    if (shape) {
        *shape = self->run.outputs[index].shape;
        /* A stream has outputs even while too few frames have come to run its program. */
        if (PROGRAM.block) shape->rank = PROGRAM.outputs[index].info.rank;
    }
    return WK_OK;
}
