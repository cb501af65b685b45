/* A bundle's functions in the packed convention, for Python.
 *
 * Only the public C interface is used, so that bundles of every earlier release keep working.
 * Each function but `size` takes the instance's memory first.
 */
#define _POSIX_C_SOURCE 200112L

#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "model_interface.h"
#include "wk_packed.h"

#ifdef WK_THREAD_COUNT
#include "model_threads.h"
#endif

#define LONGEST_SHORT_BLOCK 1024 /* frames */

/* The start of the memory that Python holds; the instance follows. */
typedef struct {
    model_t *model;
    double *seconds, last_mark; /* per kernel, while profiling */
    int64_t kernel_count;
    double quick_elements; /* a call with at most this many keeps the GIL */
    int is_busy, is_closed;
    wk_packed_call *call; /* the one at work */
    int has_raised;       /* a custom operator in Python did, in that call */
} holder;

static int fail(wk_packed_call *call, holder *self, wk_status status) {
    const int kind = status == WK_OUT_OF_MEMORY ? WK_PACKED_ERROR : WK_PACKED_INPUT_ERROR;
    if (status == WK_OPERATOR_FAILED && self->has_raised)
        return wk_fail(call, WK_PACKED_CALLBACK_ERROR, model_problem(self->model));
    return wk_fail(call, kind, model_problem(self->model));
}

static int read_holder(wk_packed_call *call, holder **self) {
    const wk_packed_tensor *memory;
    WK_PACKED_TRY(wk_read_writable_tensor(call, wk_arg(call, 0), &memory));
    if (memory->rank != 1 || (size_t)memory->dims[0] < sizeof(holder) + model_size())
        return wk_fail(call, WK_PACKED_VALUE_ERROR, "the instance's memory is too small");
    *self = memory->data;
    if ((*self)->is_closed) return wk_fail(call, WK_PACKED_ERROR, "this stream is closed");
    if ((*self)->is_busy) return wk_fail(call, WK_PACKED_ERROR, "another thread is using this stream");
    return WK_PACKED_OK;
}

/* Reads a dense tensor of the type that `info` asks for, and counts its elements. */
static int read_dense(wk_packed_call *call, int32_t place, const wk_tensor_info *info,
                      const wk_packed_tensor **tensor, int64_t *elements) {
    int is_dense = 1;
    WK_PACKED_TRY(wk_read_tensor(call, wk_arg(call, place), tensor));
    *elements = 1;
    for (int32_t axis = (*tensor)->rank; axis-- > 0; *elements *= (*tensor)->dims[axis])
        is_dense &= (*tensor)->dims[axis] == 1 || (*tensor)->strides[axis] == *elements;
    if (wk_has_dtype(*tensor, info->family, info->bits) && (is_dense || !*elements) && (*tensor)->rank <= 8)
        return WK_PACKED_OK;
    return wk_fail(call, WK_PACKED_INPUT_ERROR, "expected a dense array of the model's type");
}

/* Arguments from `place` on are the inputs, in order; null leaves one as it is. */
static int set_inputs(wk_packed_call *call, holder *self, int32_t place, int64_t *total) {
    const wk_tensor_info *info;
    for (int32_t i = 0; place + i < call->count && (info = model_input_info(i)); i++) {
        const wk_packed_tensor *tensor;
        int64_t elements;
        wk_shape shape;
        wk_status status;
        if (wk_is(wk_arg(call, place + i), WK_KIND_NULL)) continue;
        WK_PACKED_TRY(read_dense(call, place + i, info, &tensor, &elements));
        shape.rank = tensor->rank;
        for (int32_t axis = 0; axis < shape.rank; axis++) shape.dims[axis] = tensor->dims[axis];
        if ((status = model_set_input(self->model, info->name, tensor->data, &shape))) return fail(call, self, status);
        *total += elements;
    }
    return WK_PACKED_OK;
}

static int32_t output_count(void) {
    int32_t count = 0;
    while (model_output_info(count)) count++;
    return count;
}

static int return_outputs(wk_packed_call *call, holder *self) {
    const int32_t count = output_count();
    wk_packed_value *items;
    WK_PACKED_TRY(wk_make_container(call, WK_CONTAINER_TUPLE, count, &items, &call->result));
    for (int32_t i = 0; i < count; i++) {
        const wk_tensor_info *info = model_output_info(i);
        const wk_packed_dtype dtype = {(uint8_t)info->family, (uint8_t)info->bits};
        const void *data;
        wk_shape shape;
        const wk_status status = model_get_output(self->model, info->name, &data, &shape);
        if (status) return fail(call, self, status);
        WK_PACKED_TRY(wk_make_tensor(call, data, dtype, shape.rank, shape.dims, &items[i]));
    }
    return WK_PACKED_OK;
}

static int return_addresses(wk_packed_call *call, holder *self) {
    wk_packed_value *items;
    WK_PACKED_TRY(wk_make_container(call, WK_CONTAINER_TUPLE, output_count(), &items, &call->result));
    for (int32_t i = 0; model_output_info(i); i++) {
        const void *data;
        const wk_status status = model_get_output(self->model, model_output_info(i)->name, &data, NULL);
        if (status) return fail(call, self, status);
        items[i] = wk_pack_int((int64_t)(intptr_t)data);
    }
    return WK_PACKED_OK;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static void begin_work(wk_packed_call *call, holder *self, int64_t elements) {
    self->call = call;
    self->has_raised = 0;
    self->is_busy = (double)elements > self->quick_elements;
    if (self->is_busy) call->host->release_gil(call);
    if (self->seconds) self->last_mark = now();
}

static void end_work(wk_packed_call *call, holder *self) {
    if (self->is_busy) call->host->retake_gil(call);
    self->is_busy = 0;
}

static void *allocate(void *user, size_t size) { return (void)user, malloc(size); }
static void release(void *user, void *memory) { (void)user, free(memory); }

static void mark(void *user, int32_t kernel) {
    holder *self = user;
    const double time = now();
    if (kernel < self->kernel_count) self->seconds[kernel] += time - self->last_mark;
    self->last_mark = time;
}

static int call_by_name(void *user, const char *name, void *request) {
    holder *self = user;
    wk_packed_call *asked = request, inner;
    const wk_packed_host *host = self->call->host;
    wk_packed_function *function = host->get_function(name);
    const int was_busy = self->is_busy;
    int status;
    self->is_busy = 1; /* Python may switch threads, or come back to this instance */
    status = host->call_function(self->call, function, asked->args, asked->count, &inner);
    if (status) wk_fail(asked, status, inner.message);
    host->finish(&inner);
    host->drop_function(function);
    self->is_busy = was_busy;
    self->has_raised = status == WK_PACKED_CALLBACK_ERROR;
    return status;
}

WK_PACKED_EXPORT int wk_size(wk_packed_call *call) {
    return wk_return(call, wk_pack_int((int64_t)(sizeof(holder) + model_size())));
}

/* (memory, weights, quick_elements, seconds per kernel or null) -> the status */
WK_PACKED_EXPORT int wk_init(wk_packed_call *call) {
    holder *self;
    const wk_packed_tensor *weights, *seconds;
    wk_status status;
    WK_PACKED_TRY(read_holder(call, &self));
    WK_PACKED_TRY(wk_read_tensor(call, wk_arg(call, 1), &weights));
    WK_PACKED_TRY(wk_read_float(call, wk_arg(call, 2), &self->quick_elements));
    WK_PACKED_TRY(wk_read_optional_tensor(call, wk_arg(call, 3), &seconds));
    self->seconds = seconds ? seconds->data : NULL;
    self->kernel_count = seconds ? seconds->dims[0] : 0;
    begin_work(call, self, INT64_MAX);
    status = model_init(&self->model, self + 1, model_size(), weights->data, (size_t)weights->dims[0]);
    end_work(call, self);
    if (status == WK_OK) {
        const wk_hooks hooks = {self, allocate, release, mark, call_by_name};
        model_set_hooks(self->model, &hooks);
#ifdef WK_THREAD_COUNT
        model_start_threads(self->model, WK_THREAD_COUNT); /* if it fails, the caller does all the work */
#endif
    }
    return wk_return(call, wk_pack_int(status));
}

WK_PACKED_EXPORT int wk_close(wk_packed_call *call) {
    holder *self;
    WK_PACKED_TRY(read_holder(call, &self));
    model_close(self->model);
    self->is_closed = 1;
    return WK_PACKED_OK;
}

WK_PACKED_EXPORT int wk_reset(wk_packed_call *call) {
    holder *self;
    WK_PACKED_TRY(read_holder(call, &self));
    model_reset(self->model);
    return WK_PACKED_OK;
}

#ifdef WK_TYPES_2
WK_PACKED_EXPORT int wk_active_variant(wk_packed_call *call) {
    holder *self;
    WK_PACKED_TRY(read_holder(call, &self));
    return wk_return(call, wk_pack_int(model_active_variant(self->model)));
}

/* (memory, size) */
WK_PACKED_EXPORT int wk_select_size(wk_packed_call *call) {
    holder *self;
    double size;
    wk_status status;
    WK_PACKED_TRY(read_holder(call, &self));
    WK_PACKED_TRY(wk_read_float(call, wk_arg(call, 1), &size));
    begin_work(call, self, INT64_MAX);
    status = model_select_size(self->model, (float)size);
    end_work(call, self);
    return status ? fail(call, self, status) : WK_PACKED_OK;
}
#endif

static int run_or_flush(wk_packed_call *call, wk_status (*work)(model_t *),
                        int (*give)(wk_packed_call *, holder *)) {
    holder *self;
    int64_t elements = 1;
    wk_status status;
    WK_PACKED_TRY(read_holder(call, &self));
    WK_PACKED_TRY(set_inputs(call, self, 1, &elements));
    begin_work(call, self, elements);
    status = work(self->model);
    end_work(call, self);
    return status ? fail(call, self, status) : give(call, self);
}

/* (memory, inputs...) -> outputs */
WK_PACKED_EXPORT int wk_run_once(wk_packed_call *call) { return run_or_flush(call, model_run, return_outputs); }
WK_PACKED_EXPORT int wk_flush(wk_packed_call *call) { return run_or_flush(call, model_flush, return_outputs); }

/* (memory, inputs...) -> the address of each output */
WK_PACKED_EXPORT int wk_run_in_place(wk_packed_call *call) { return run_or_flush(call, model_run, return_addresses); }

/* (memory, input channels, output channels, in, out, inputs...) */
WK_PACKED_EXPORT int wk_process(wk_packed_call *call) {
    static const wk_tensor_info sound = {"", WK_FLOAT, 32, 0, 0};
    holder *self;
    const wk_packed_tensor *in, *out;
    int64_t in_channels, out_channels, in_elements, out_elements, frames;
    WK_PACKED_TRY(read_holder(call, &self));
    WK_PACKED_TRY(wk_read_int(call, wk_arg(call, 1), &in_channels));
    WK_PACKED_TRY(wk_read_int(call, wk_arg(call, 2), &out_channels));
    WK_PACKED_TRY(read_dense(call, 3, &sound, &in, &in_elements));
    WK_PACKED_TRY(read_dense(call, 4, &sound, &out, &out_elements));
    frames = in->rank ? in->dims[0] : 0;
    if (in_elements != frames * in_channels || out_elements != frames * out_channels || !out->writable)
        return wk_fail(call, WK_PACKED_INPUT_ERROR, "the samples have the wrong shape");
    WK_PACKED_TRY(set_inputs(call, self, 5, &in_elements));
    if (!frames) return WK_PACKED_OK;
    begin_work(call, self, in_elements);
    model_process(self->model, in->data, out->data, (size_t)frames);
    end_work(call, self);
    return *model_problem(self->model) ? fail(call, self, WK_WRONG_ORDER) : WK_PACKED_OK;
}

/* (memory, float32 samples) for a mono model. A short block's result is made here, in less time
 * than Python takes to make an empty array. For any other samples, nothing is done or returned. */
WK_PACKED_EXPORT int wk_process_block(wk_packed_call *call) {
    const wk_packed_dtype sound = {WK_FLOAT, 32};
    const wk_packed_tensor *in;
    holder *self;
    float *out;
    WK_PACKED_TRY(read_holder(call, &self));
    WK_PACKED_TRY(wk_read_tensor(call, wk_arg(call, 1), &in));
    if (!wk_has_dtype(in, sound.family, sound.bits) || in->rank != 1 || in->strides[0] != 1) return WK_PACKED_OK;
    if (in->dims[0] < 1 || in->dims[0] > LONGEST_SHORT_BLOCK) return WK_PACKED_OK;
    if (!(out = call->host->scratch(call, (size_t)in->dims[0] * sizeof *out)))
        return wk_fail(call, WK_PACKED_MEMORY_ERROR, "out of memory");
    begin_work(call, self, in->dims[0]);
    model_process(self->model, in->data, out, (size_t)in->dims[0]);
    end_work(call, self);
    if (*model_problem(self->model)) return fail(call, self, WK_WRONG_ORDER);
    return wk_make_tensor(call, out, sound, 1, in->dims, &call->result);
}
