/* Runs a model once, as an eager operator. Each call has an instance of its own, on any thread. */
#define _DEFAULT_SOURCE

#include <stdlib.h>
#ifdef __linux__
#include <sys/mman.h>
#endif

#include "model_interface.h"
#include "wk_packed.h"

enum { SMALL_BYTES = 4096, HUGE_BYTES = 4 << 20, PAGE_BYTES = 4096 };

typedef struct {
    wk_packed_call *call;
    const void *result; /* the block that holds it outlives the instance */
    int is_unlocked;
} allocator;

/* In front of each block. Small ones are scratch memory, which the host frees. */
typedef struct { size_t size, is_scratch; } block;

static void *allocate(void *user, size_t size) {
    allocator *self = user;
    const int is_small = size <= SMALL_BYTES;
    block *head = is_small ? self->call->host->scratch(self->call, sizeof *head + size) : malloc(sizeof *head + size);
    if (!head) return NULL;
#ifdef MADV_HUGEPAGE
    /* Faulting in small pages would take longer than most operators do. */
    if (size >= HUGE_BYTES) madvise((char *)head - (uintptr_t)head % PAGE_BYTES, size, MADV_HUGEPAGE);
#endif
    if (size >= 32 * SMALL_BYTES && !self->is_unlocked++) self->call->host->release_gil(self->call);
    head->size = size;
    head->is_scratch = (size_t)is_small;
    return head + 1;
}

static void release(void *user, void *memory) {
    allocator *self = user;
    block *head = (block *)memory - 1;
    if (head->is_scratch) return;
    if ((uintptr_t)self->result - (uintptr_t)memory >= head->size) {
        free(head);
        return;
    }
    self->call->release = free;
    self->call->owner = head;
}

/* A complex number is a last axis of 2. A number is a tensor without axes. */
static wk_status set_input(model_t *model, const char *name, const wk_packed_value *value, double *elements) {
    static const uint8_t bools[] = {0, 1};
    const wk_packed_tensor *tensor = value->as.tensor;
    wk_shape shape = {0, {0}};
    double size = 1;
    if (value->kind != WK_KIND_TENSOR)
        return model_set_input(model, name, value->kind == WK_KIND_BOOL ? (const void *)&bools[value->as.integer != 0] : &value->as, &shape);
    for (; shape.rank < tensor->rank; shape.rank++) size *= (double)(shape.dims[shape.rank] = tensor->dims[shape.rank]);
    if (tensor->dtype.family == WK_FAMILY_COMPLEX) shape.dims[shape.rank++] = 2;
    *elements += size;
    return model_set_input(model, name, tensor->data, &shape);
}

static int packed_status(wk_status status) {
    if (status == WK_OUT_OF_MEMORY) return WK_PACKED_MEMORY_ERROR;
    return status == WK_OUT_OF_RANGE ? WK_PACKED_INPUT_ERROR : WK_PACKED_VALUE_ERROR;
}

/* (weights, whether the result is complex, dense inputs...) -> the result. The bridge has checked them. */
WK_PACKED_EXPORT int wk_eager(wk_packed_call *call) {
    const wk_packed_tensor *weights = call->args[0].as.tensor;
    const wk_tensor_info *output = model_output_info(0);
    const int is_complex = (int)call->args[1].as.integer;
    wk_packed_dtype dtype = {(uint8_t)output->family, (uint8_t)output->bits};
    allocator memory = {call, NULL, 0};
    const wk_hooks hooks = {.user = &memory, .allocate = allocate, .release = release};
    model_t *model;
    wk_shape shape;
    double elements = 0;
    wk_status status = model_init(&model, call->host->scratch(call, model_size()), model_size(),
                                  weights->data, (size_t)weights->dims[0]);
    if (status) return wk_fail(call, WK_PACKED_MEMORY_ERROR, "out of memory");
    model_set_hooks(model, &hooks);
    for (int32_t i = 2; !status && i < call->count; i++)
        status = set_input(model, model_input_info(i - 2)->name, &call->args[i], &elements);
    if (elements > SMALL_BYTES && !memory.is_unlocked++) call->host->release_gil(call);
    if (!status) status = model_run(model);
    if (!status) status = model_get_output(model, output->name, &memory.result, &shape);
    if (status) wk_fail(call, WK_PACKED_ERROR, model_problem(model));
    model_close(model);
    if (status) return packed_status(status);
    if (is_complex) dtype = (wk_packed_dtype){WK_FAMILY_COMPLEX, (uint8_t)(2 * dtype.bits)};
    return wk_make_tensor(call, memory.result, dtype, shape.rank - is_complex, shape.dims, &call->result);
}
