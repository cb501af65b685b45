/* The packed calling convention: one signature for every function that Python or C calls by name.
 *
 *     WK_PACKED_EXPORT int twice(wk_packed_call *call) {
 *         double x;
 *         WK_PACKED_TRY(wk_expect_count(call, 1, 1));
 *         WK_PACKED_TRY(wk_read_float(call, wk_arg(call, 0), &x));
 *         return wk_return(call, wk_pack_float(2 * x));
 *     }
 *
 * C99, valid as C++, and free of link dependencies: the host passes its services with each call.
 */
#ifndef WK_PACKED_H
#define WK_PACKED_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define WK_PACKED_LINKAGE extern "C"
extern "C" {
#else
#define WK_PACKED_LINKAGE
#endif

#if defined(_WIN32)
#define WK_PACKED_EXPORT WK_PACKED_LINKAGE __declspec(dllexport)
#elif defined(__GNUC__)
#define WK_PACKED_EXPORT WK_PACKED_LINKAGE __attribute__((visibility("default")))
#else
#define WK_PACKED_EXPORT WK_PACKED_LINKAGE
#endif

/* Returns from the enclosing function if `step` fails. */
#define WK_PACKED_TRY(step)                 \
    do {                                    \
        const int wk_failure = (step);      \
        if (wk_failure) return wk_failure;  \
    } while (0)

/* ---- Values ---- */

/* What a function returns. Each failure names the Python error that it becomes. */
enum {
    WK_PACKED_OK = 0,
    WK_PACKED_ERROR,
    WK_PACKED_INPUT_ERROR,
    WK_PACKED_MODEL_ERROR,
    WK_PACKED_TYPE_ERROR,
    WK_PACKED_VALUE_ERROR,
    WK_PACKED_OVERFLOW_ERROR,
    WK_PACKED_MEMORY_ERROR,
    WK_PACKED_CALLBACK_ERROR /* a Python function raised; pass it on to raise the same exception */
};

/* Type codes. */
enum {
    WK_KIND_NULL = 0,
    WK_KIND_INT,
    WK_KIND_UINT, /* only for 2^63 and above */
    WK_KIND_BOOL,
    WK_KIND_FLOAT,
    WK_KIND_POINTER,
    WK_KIND_DTYPE,
    WK_KIND_DEVICE,
    WK_KIND_CONTAINER,
    WK_KIND_STRING,
    WK_KIND_BYTES,
    WK_KIND_ARGUMENT, /* results only: the caller's own argument number `as.integer` */
    WK_KIND_TENSOR
};

/* Families of dtypes and types of devices, numbered as in DLPack. */
enum { WK_FAMILY_INT = 0, WK_FAMILY_UINT = 1, WK_FAMILY_FLOAT = 2, WK_FAMILY_COMPLEX = 5, WK_FAMILY_BOOL = 6 };
enum { WK_DEVICE_CPU = 1, WK_DEVICE_CUDA = 2 };

enum { WK_CONTAINER_TUPLE, WK_CONTAINER_LIST, WK_CONTAINER_DICT };

typedef struct { uint8_t family, bits; } wk_packed_dtype; /* a bool has 8 bits */
typedef struct { int32_t type, index; } wk_packed_device;
typedef struct { const void *data; size_t size; } wk_packed_bytes;

/* In host memory, in native byte order, and aligned for its dtype. */
typedef struct {
    void *data;             /* the element whose indices are all zero */
    const int64_t *dims;
    const int64_t *strides; /* in elements; always set in arguments; null in a result means dense */
    int32_t rank;
    wk_packed_dtype dtype;
    uint8_t writable;
} wk_packed_tensor;

typedef struct wk_packed_value wk_packed_value;

typedef struct {
    const wk_packed_value *items; /* in a dict, keys and values alternate */
    int64_t count;                /* of `items`, so twice a dict's length */
    int32_t form;                 /* WK_CONTAINER_... */
} wk_packed_container;

struct wk_packed_value {
    union {
        int64_t integer; /* also a bool, and an argument's number */
        uint64_t unsigned_integer;
        double real;
        void *pointer;
        wk_packed_dtype dtype;
        wk_packed_device device;
        const wk_packed_container *container;
        const char *string; /* UTF-8, ended by a zero */
        const wk_packed_bytes *bytes;
        const wk_packed_tensor *tensor;
    } as;
    int32_t kind;
};

/* ---- Calls ---- */

#define WK_PACKED_MESSAGE_SIZE 512

typedef struct wk_packed_host wk_packed_host;
typedef struct wk_packed_function wk_packed_function;

typedef struct {
    const wk_packed_host *host;
    void *frame;                 /* private to the host */
    void *context;               /* as given to `register_function`; otherwise null */
    const wk_packed_value *args; /* borrowed for the call */
    int32_t count;

    /* Null until set. What it points to must outlive the function's stack: see `scratch`.
     * Without `release` it is borrowed: it need last only until the function is next called, and
     * Python gets copies. With `release` the caller owns it: Python's arrays use its tensors' data
     * in place, and `release(owner)` runs once, after their last use or after a failure. */
    wk_packed_value result;
    void (*release)(void *owner);
    void *owner;

    char message[WK_PACKED_MESSAGE_SIZE];
} wk_packed_call;

typedef int (*wk_packed_entry)(wk_packed_call *call);

struct wk_packed_host {
    /* Memory, aligned to 16 bytes, that lasts until the caller has read the result; or null. */
    void *(*scratch)(wk_packed_call *call, size_t size);

    /* Lets other Python threads run. The host retakes the lock on return if the function has not. */
    void (*release_gil)(wk_packed_call *call);
    void (*retake_gil)(wk_packed_call *call);

    /* Null for an unknown name. A handle stays valid, whatever the registry does, until dropped. */
    wk_packed_function *(*get_function)(const char *name);
    void (*drop_function)(wk_packed_function *function);
    int (*register_function)(wk_packed_call *call, const char *name, wk_packed_entry entry,
                             void *context, int override_existing);
    int (*remove_function)(const char *name); /* 1 if the name existed */
    int (*list_functions)(void (*visit)(const char *name, void *context), void *context);

    /* Fills `inner` with the result or the message. `finish` must follow, even after a failure. */
    int (*call_function)(wk_packed_call *call, const wk_packed_function *function,
                         const wk_packed_value *args, int32_t count, wk_packed_call *inner);
    void (*finish)(wk_packed_call *inner);
};

/* ---- Failing ---- */

/* Adds to the message, as far as it fits. */
static inline void wk_message_text(wk_packed_call *call, const char *text) {
    size_t end = 0;
    while (call->message[end]) end++;
    while (*text && end + 1 < WK_PACKED_MESSAGE_SIZE) call->message[end++] = *text++;
    call->message[end] = 0;
}

static inline void wk_message_int(wk_packed_call *call, int64_t number) {
    char text[21], *first = text + 20;
    uint64_t rest = number < 0 ? 0 - (uint64_t)number : (uint64_t)number;
    *first = 0;
    do *--first = (char)('0' + rest % 10); while (rest /= 10);
    if (number < 0) *--first = '-';
    wk_message_text(call, first);
}

/* Starts a new message and returns `status`. */
static inline int wk_fail(wk_packed_call *call, int status, const char *message) {
    call->message[0] = 0;
    wk_message_text(call, message);
    return status;
}

static inline const char *wk_kind_name(int32_t kind) {
    static const char *const names[] = {
        "null",   "int",       "uint64", "bool",  "float",    "pointer", "dtype",
        "device", "container", "string", "bytes", "argument", "tensor"};
    return kind >= 0 && kind <= WK_KIND_TENSOR ? names[kind] : "an unknown kind";
}

/* Fails with "argument 1: expected X, got Y". Arguments count from zero. */
static inline int wk_fail_expected(wk_packed_call *call, int status, const wk_packed_value *value,
                                   const char *expected, const char *actual) {
    call->message[0] = 0;
    for (int32_t index = 0; index < call->count; index++) {
        if (value != call->args + index) continue;
        wk_message_text(call, "argument ");
        wk_message_int(call, index);
        wk_message_text(call, ": ");
    }
    wk_message_text(call, "expected ");
    wk_message_text(call, expected);
    wk_message_text(call, ", got ");
    wk_message_text(call, actual);
    return status;
}

/* ---- Reading arguments ---- */

/* Null past the last argument or item, which every reader reports as an error. */
static inline const wk_packed_value *wk_arg(const wk_packed_call *call, int32_t index) {
    return index >= 0 && index < call->count ? call->args + index : NULL;
}

static inline const wk_packed_value *wk_item(const wk_packed_container *container, int64_t index) {
    return container && index >= 0 && index < container->count ? container->items + index : NULL;
}

static inline int wk_is(const wk_packed_value *value, int32_t kind) {
    return value && value->kind == kind;
}

static inline int wk_has_dtype(const wk_packed_tensor *tensor, int family, int bits) {
    return tensor->dtype.family == family && tensor->dtype.bits == bits;
}

static inline int wk_expect_count(wk_packed_call *call, int32_t least, int32_t most) {
    if (call->count >= least && call->count <= most) return WK_PACKED_OK;
    wk_fail(call, WK_PACKED_TYPE_ERROR, "expected ");
    wk_message_int(call, least);
    if (most != least) {
        wk_message_text(call, " to ");
        wk_message_int(call, most);
    }
    wk_message_text(call, least == 1 && most == 1 ? " argument, got " : " arguments, got ");
    wk_message_int(call, call->count);
    return WK_PACKED_TYPE_ERROR;
}

static inline int wk_expect_kind(wk_packed_call *call, const wk_packed_value *value, int32_t kind) {
    if (wk_is(value, kind)) return WK_PACKED_OK;
    wk_fail_expected(call, WK_PACKED_TYPE_ERROR, value, wk_kind_name(kind),
                     value ? wk_kind_name(value->kind) : "too few values");
    return WK_PACKED_TYPE_ERROR;
}

static inline int wk_read_int(wk_packed_call *call, const wk_packed_value *value, int64_t *out) {
    *out = 0;
    if (wk_is(value, WK_KIND_UINT))
        return wk_fail_expected(call, WK_PACKED_OVERFLOW_ERROR, value, "int64", "a larger integer");
    if (!wk_is(value, WK_KIND_BOOL)) WK_PACKED_TRY(wk_expect_kind(call, value, WK_KIND_INT));
    *out = value->as.integer;
    return WK_PACKED_OK;
}

static inline int wk_read_int32(wk_packed_call *call, const wk_packed_value *value, int32_t *out) {
    int64_t wide;
    *out = 0;
    WK_PACKED_TRY(wk_read_int(call, value, &wide));
    if (wide < INT32_MIN || wide > INT32_MAX) {
        wk_fail_expected(call, WK_PACKED_OVERFLOW_ERROR, value, "int32", "");
        wk_message_int(call, wide);
        return WK_PACKED_OVERFLOW_ERROR;
    }
    *out = (int32_t)wide;
    return WK_PACKED_OK;
}

static inline int wk_read_uint(wk_packed_call *call, const wk_packed_value *value, uint64_t *out) {
    int64_t number = 0;
    *out = 0;
    if (!wk_is(value, WK_KIND_UINT)) WK_PACKED_TRY(wk_read_int(call, value, &number));
    if (number < 0)
        return wk_fail_expected(call, WK_PACKED_OVERFLOW_ERROR, value, "uint64", "a negative integer");
    *out = value->as.unsigned_integer;
    return WK_PACKED_OK;
}

static inline int wk_read_bool(wk_packed_call *call, const wk_packed_value *value, int *out) {
    *out = 0;
    if (!wk_is(value, WK_KIND_INT) && !wk_is(value, WK_KIND_UINT))
        WK_PACKED_TRY(wk_expect_kind(call, value, WK_KIND_BOOL));
    *out = value->as.integer != 0;
    return WK_PACKED_OK;
}

static inline int wk_read_float(wk_packed_call *call, const wk_packed_value *value, double *out) {
    *out = 0;
    if (wk_is(value, WK_KIND_INT) || wk_is(value, WK_KIND_BOOL)) *out = (double)value->as.integer;
    else if (wk_is(value, WK_KIND_UINT)) *out = (double)value->as.unsigned_integer;
    else if (wk_is(value, WK_KIND_FLOAT)) *out = value->as.real;
    else return wk_expect_kind(call, value, WK_KIND_FLOAT);
    return WK_PACKED_OK;
}

static inline int wk_read_device(wk_packed_call *call, const wk_packed_value *value,
                                 wk_packed_device *out) {
    out->type = out->index = 0;
    WK_PACKED_TRY(wk_expect_kind(call, value, WK_KIND_DEVICE));
    *out = value->as.device;
    return WK_PACKED_OK;
}

/* Defines the reader of a kind that is held by address. */
#define WK_PACKED_READER(name, type, code, address, optional)                               \
    static inline int name(wk_packed_call *call, const wk_packed_value *value, type **out) { \
        *out = NULL;                                                                        \
        if (optional && wk_is(value, WK_KIND_NULL)) return WK_PACKED_OK;                    \
        WK_PACKED_TRY(wk_expect_kind(call, value, code));                                   \
        *out = address;                                                                     \
        return WK_PACKED_OK;                                                                \
    }

WK_PACKED_READER(wk_read_string, const char, WK_KIND_STRING, value->as.string, 0)
WK_PACKED_READER(wk_read_bytes, const wk_packed_bytes, WK_KIND_BYTES, value->as.bytes, 0)
WK_PACKED_READER(wk_read_pointer, void, WK_KIND_POINTER, value->as.pointer, 0)
WK_PACKED_READER(wk_read_dtype, const wk_packed_dtype, WK_KIND_DTYPE, &value->as.dtype, 0)
WK_PACKED_READER(wk_read_container, const wk_packed_container, WK_KIND_CONTAINER, value->as.container, 0)
WK_PACKED_READER(wk_read_tensor, const wk_packed_tensor, WK_KIND_TENSOR, value->as.tensor, 0)

/* These also accept null, and then give a null address. */
WK_PACKED_READER(wk_read_optional_pointer, void, WK_KIND_POINTER, value->as.pointer, 1)
WK_PACKED_READER(wk_read_optional_dtype, const wk_packed_dtype, WK_KIND_DTYPE, &value->as.dtype, 1)
WK_PACKED_READER(wk_read_optional_container, const wk_packed_container, WK_KIND_CONTAINER, value->as.container, 1)
WK_PACKED_READER(wk_read_optional_tensor, const wk_packed_tensor, WK_KIND_TENSOR, value->as.tensor, 1)

#undef WK_PACKED_READER

static inline int wk_read_writable_tensor(wk_packed_call *call, const wk_packed_value *value,
                                          const wk_packed_tensor **out) {
    WK_PACKED_TRY(wk_read_tensor(call, value, out));
    if ((*out)->writable) return WK_PACKED_OK;
    return wk_fail_expected(call, WK_PACKED_VALUE_ERROR, value, "a writable tensor",
                            "one that is read-only, misaligned or byte-swapped");
}

/* ---- Making values and results ---- */

#define WK_PACKED_MAKER(name, type, code, member)       \
    static inline wk_packed_value name(type content) {  \
        wk_packed_value value;                          \
        value.as.integer = 0;                           \
        value.as.member = content;                      \
        value.kind = code;                              \
        return value;                                   \
    }

WK_PACKED_MAKER(wk_pack_int, int64_t, WK_KIND_INT, integer)
WK_PACKED_MAKER(wk_pack_uint, uint64_t, content > INT64_MAX ? WK_KIND_UINT : WK_KIND_INT, unsigned_integer)
WK_PACKED_MAKER(wk_pack_bool, int, WK_KIND_BOOL, integer)
WK_PACKED_MAKER(wk_pack_float, double, WK_KIND_FLOAT, real)
WK_PACKED_MAKER(wk_pack_pointer, void *, content ? WK_KIND_POINTER : WK_KIND_NULL, pointer)
WK_PACKED_MAKER(wk_pack_dtype, wk_packed_dtype, WK_KIND_DTYPE, dtype)
WK_PACKED_MAKER(wk_pack_device, wk_packed_device, WK_KIND_DEVICE, device)
WK_PACKED_MAKER(wk_pack_container, const wk_packed_container *, WK_KIND_CONTAINER, container)
WK_PACKED_MAKER(wk_pack_string, const char *, WK_KIND_STRING, string)
WK_PACKED_MAKER(wk_pack_bytes, const wk_packed_bytes *, WK_KIND_BYTES, bytes)
WK_PACKED_MAKER(wk_pack_argument, int32_t, WK_KIND_ARGUMENT, integer)
WK_PACKED_MAKER(wk_pack_tensor, const wk_packed_tensor *, WK_KIND_TENSOR, tensor)

#undef WK_PACKED_MAKER

static inline wk_packed_value wk_pack_null(void) { return wk_pack_pointer(NULL); }

static inline int wk_return(wk_packed_call *call, wk_packed_value result) {
    call->result = result;
    return WK_PACKED_OK;
}

/* Describes dense `data` in scratch memory, as `*out`: the result, or an item of it. Copies `dims`. */
static inline int wk_make_tensor(wk_packed_call *call, const void *data, wk_packed_dtype dtype,
                                 int32_t rank, const int64_t *dims, wk_packed_value *out) {
    int64_t *own_dims = (int64_t *)call->host->scratch(call, (size_t)rank * sizeof *own_dims);
    wk_packed_tensor *tensor = (wk_packed_tensor *)call->host->scratch(call, sizeof *tensor);
    if (!own_dims || !tensor) return wk_fail(call, WK_PACKED_MEMORY_ERROR, "out of memory");
    for (int32_t axis = 0; axis < rank; axis++) own_dims[axis] = dims[axis];
    tensor->data = (void *)(uintptr_t)data;
    tensor->dims = own_dims;
    tensor->strides = NULL;
    tensor->rank = rank;
    tensor->dtype = dtype;
    tensor->writable = 1;
    *out = wk_pack_tensor(tensor);
    return WK_PACKED_OK;
}

/* Makes a container of `count` nulls in scratch memory, as `*out`. Fill it through `*items`. */
static inline int wk_make_container(wk_packed_call *call, int32_t form, int32_t count,
                                    wk_packed_value **items, wk_packed_value *out) {
    wk_packed_container *container =
        (wk_packed_container *)call->host->scratch(call, sizeof *container);
    *items = (wk_packed_value *)call->host->scratch(call, (size_t)count * sizeof **items);
    if (!container || !*items) return wk_fail(call, WK_PACKED_MEMORY_ERROR, "out of memory");
    for (int32_t index = 0; index < count; index++) (*items)[index] = wk_pack_null();
    container->items = *items;
    container->count = count;
    container->form = form;
    *out = wk_pack_container(container);
    return WK_PACKED_OK;
}

#ifdef __cplusplus
}
#endif
#endif
