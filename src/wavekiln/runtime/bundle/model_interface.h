/* The functions of a Wavekiln bundle. Include the header that has the bundle's name instead. */
#ifndef MODEL_INTERFACE_H
#define MODEL_INTERFACE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Shared by all bundles in a program. */
#ifndef WK_TYPES_1
#define WK_TYPES_1

typedef enum {
    WK_OK = 0,
    WK_NULL_POINTER,
    WK_NOT_FOUND,          /* no tensor has that name */
    WK_INVALID_SHAPE,      /* a shape does not suit the model */
    WK_OUT_OF_RANGE,       /* an index or size that comes from the data */
    WK_OUT_OF_MEMORY,      /* too small an instance, no allocation hook, or the hook failed */
    WK_WRONG_ORDER,        /* for instance, a run before all inputs are set */
    WK_NOT_SUPPORTED,      /* for instance, a flush of a model that does not stream */
    WK_DAMAGED_WEIGHTS,    /* their length, checksum or alignment is wrong */
    WK_WRONG_VERSION,      /* of the weights file's format */
    WK_WRONG_ARCHITECTURE, /* the weights are for other code */
    WK_OPERATOR_FAILED     /* a custom operator refused its inputs */
} wk_status;

typedef struct { int32_t rank; int64_t dims[8]; } wk_shape;

/* Families of element types, numbered as in DLPack. A bool has 8 bits. */
enum { WK_INT = 0, WK_UINT = 1, WK_FLOAT = 2, WK_BOOL = 6 };

typedef struct {
    const char *name;
    int32_t family, bits, rank;
    int32_t time_axis; /* -1 unless the tensor is streamed */
} wk_tensor_info;

/* Services of the host. Any may be null. */
typedef struct {
    void *user;
    void *(*allocate)(void *user, size_t size); /* only for sizes without a bound */
    void (*release)(void *user, void *memory);
    void (*mark)(void *user, int32_t kernel);   /* a kernel has ended; only in profiled builds */
    /* Runs a custom operator that has no C, on a wk_packed_call, and returns its status. */
    int (*call)(void *user, const char *name, void *call);
} wk_hooks;

#endif

typedef struct model_wk_instance model_t;

/* Bytes per instance. */
size_t model_size(void);

/* Makes an instance in `memory`, which may have any alignment. `weights` is the content of the
 * weights file, aligned to 16 bytes; it is borrowed and never written. */
wk_status model_init(model_t **self, void *memory, size_t memory_size,
                     const void *weights, size_t weights_size);

/* Copies `hooks`, after returning all memory that came from the earlier ones. */
void model_set_hooks(model_t *self, const wk_hooks *hooks);

/* Returns the memory that came from the hooks. Without hooks there is nothing to close. */
void model_close(model_t *self);

/* Null past the last one. */
const wk_tensor_info *model_input_info(int32_t index);
const wk_tensor_info *model_output_info(int32_t index);

/* Tensors are dense and row-major. An input is borrowed until it is set again, and its shape may
 * be null if the model fixes it. An output lasts until the next run. */
wk_status model_set_input(model_t *self, const char *name, const void *data, const wk_shape *shape);
wk_status model_run(model_t *self);
wk_status model_get_output(model_t *self, const char *name, const void **data, wk_shape *shape);

/* Why the last call on this instance failed. */
const char *model_problem(const model_t *self);

/* In a streaming model, a run takes up to one block and gives the frames that are final.
 * After the last run, flush and read the outputs until all are empty. */
wk_status model_flush(model_t *self);
void model_reset(model_t *self);

/* Sound in, sound out: any number of interleaved frames. `in` may equal `out` unless the output
 * has more channels. After a failure, such as an unset knob, the output is silence and the
 * instance's problem is not empty. */
void model_process(model_t *self, const float *in, float *out, size_t frames);

#ifdef __cplusplus
}
#endif
#endif
