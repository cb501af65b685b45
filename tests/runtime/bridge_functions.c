/* Packed functions for test_bridge.py. */
#define _POSIX_C_SOURCE 200809L
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "wk_packed.h"

#define FUNCTION(name) WK_PACKED_EXPORT int name(wk_packed_call *call)
#define READ(reader, index, out) WK_PACKED_TRY(reader(call, wk_arg(call, index), out))

static const wk_packed_dtype float32 = {WK_FAMILY_FLOAT, 32};

FUNCTION(echo) {
    WK_PACKED_TRY(wk_expect_count(call, 1, 1));
    return wk_return(call, call->args[0]);
}

FUNCTION(kind) { return wk_return(call, wk_pack_string(wk_kind_name(call->args[0].kind))); }

#define READS(name, type, pack)            \
    FUNCTION(name) {                       \
        type value;                        \
        READ(wk_##name, 0, &value);        \
        return wk_return(call, pack(value)); \
    }
READS(read_int, int64_t, wk_pack_int)
READS(read_int32, int32_t, wk_pack_int)
READS(read_uint, uint64_t, wk_pack_uint)
READS(read_bool, int, wk_pack_bool)
READS(read_float, double, wk_pack_float)
READS(read_optional_pointer, void *, wk_pack_pointer)
READS(read_tensor, const wk_packed_tensor *, wk_pack_tensor)

FUNCTION(address) {
    const wk_packed_tensor *tensor;
    READ(wk_read_tensor, 0, &tensor);
    return wk_return(call, wk_pack_uint((uintptr_t)tensor->data));
}

/* The argument whose number is the last argument. */
FUNCTION(pick) {
    int32_t index;
    READ(wk_read_int32, call->count - 1, &index);
    return wk_return(call, wk_pack_argument(index));
}

FUNCTION(scale) {
    double gain;
    const wk_packed_tensor *in, *out;
    READ(wk_read_float, 0, &gain);
    READ(wk_read_tensor, 1, &in);
    READ(wk_read_writable_tensor, 2, &out);
    for (int64_t i = 0; i < in->dims[0]; i++)
        ((float *)out->data)[i * out->strides[0]] = gain * ((float *)in->data)[i * in->strides[0]];
    return wk_return(call, wk_pack_argument(2));
}

FUNCTION(fail_with) {
    int32_t status;
    const char *message;
    READ(wk_read_int32, 0, &status);
    READ(wk_read_string, 1, &message);
    return wk_fail(call, status, message);
}

FUNCTION(borrowed) {
    static float data[6];
    const int64_t dims[] = {2, 3}, none[] = {0};
    wk_packed_value *items;
    data[0]++;
    WK_PACKED_TRY(wk_make_container(call, WK_CONTAINER_TUPLE, 2, &items, &call->result));
    WK_PACKED_TRY(wk_make_tensor(call, data, float32, 2, dims, &items[0]));
    return wk_make_tensor(call, NULL, float32, 1, none, &items[1]);
}

static int releases;
static void release(void *data) { free(data), releases++; }
FUNCTION(release_count) { return wk_return(call, wk_pack_int(releases)); }

FUNCTION(owned) {
    int64_t size;
    call->owner = calloc(4, sizeof(float));
    call->release = release;
    READ(wk_read_int, 0, &size);
    return wk_make_tensor(call, call->owner, float32, 1, &size, &call->result);
}

FUNCTION(cyclic) {
    wk_packed_value *items;
    WK_PACKED_TRY(wk_make_container(call, WK_CONTAINER_LIST, 1, &items, &call->result));
    items[0] = call->result;
    return WK_PACKED_OK;
}

/* Sets flags[0], then waits up to ten seconds for another thread to set flags[1]. */
FUNCTION(handshake) {
    const wk_packed_tensor *tensor;
    READ(wk_read_writable_tensor, 0, &tensor);
    volatile char *flags = tensor->data;
    call->host->release_gil(call);
    flags[0] = 1;
    for (int i = 0; i < 10000 && !flags[1]; i++) nanosleep(&(struct timespec){0, 1000000}, NULL);
    return wk_return(call, wk_pack_bool(flags[1]));
}

/* Calls a function by name without the GIL. Its result must be held by value. */
static int call_named(wk_packed_call *call, const wk_packed_value *args, int32_t count) {
    const char *name;
    wk_packed_call inner;
    READ(wk_read_string, 0, &name);
    call->host->release_gil(call);
    wk_packed_function *function = call->host->get_function(name);
    const int status = call->host->call_function(call, function, args, count, &inner);
    call->host->drop_function(function);
    call->result = inner.result;
    wk_fail(call, status, inner.message);
    call->host->finish(&inner);
    return status;
}

FUNCTION(forward) {
    WK_PACKED_TRY(call_named(call, call->args + 1, call->count - 1));
    if (call->result.kind == WK_KIND_ARGUMENT) call->result.as.integer++;
    return WK_PACKED_OK;
}

FUNCTION(recurse) { return call_named(call, call->args, 1); }

/* Passes one float on its stack as two tensors, and returns what becomes of it. */
FUNCTION(lend) {
    float number = 3;
    const int64_t one = 1;
    const wk_packed_tensor tensor = {&number, &one, &one, 1, float32, 1};
    const wk_packed_value args[] = {wk_pack_tensor(&tensor), wk_pack_tensor(&tensor)};
    WK_PACKED_TRY(call_named(call, args, 2));
    return wk_return(call, wk_pack_float(number));
}

static int context_text(wk_packed_call *call) { return wk_return(call, wk_pack_string(call->context)); }

FUNCTION(install) {
    const char *name;
    READ(wk_read_string, 0, &name);
    return call->host->register_function(call, name, context_text, "from C", 0);
}

FUNCTION(uninstall) {
    const char *name;
    READ(wk_read_string, 0, &name);
    return wk_return(call, wk_pack_bool(call->host->remove_function(name)));
}

static void count_name(const char *name, void *total) { *(int64_t *)total += (int64_t)strlen(name); }

FUNCTION(length_of_names) {
    call->result = wk_pack_int(0);
    return call->host->list_functions(count_name, &call->result.as.integer);
}
