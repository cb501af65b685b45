/* What the generated code and the runtime know of each other. */
#ifndef MODEL_PROGRAM_H
#define MODEL_PROGRAM_H

#include "model_floats.h"
#include "model_interface.h"

/* Declared here because a freestanding compiler has no <string.h>. */
void *(memcpy)(void *, const void *, size_t);
void *(memmove)(void *, const void *, size_t);
void *(memset)(void *, int, size_t);
int (memcmp)(const void *, const void *, size_t);

#if defined(__GNUC__) && (defined(__ELF__) || defined(__APPLE__))
#define WK_PRIVATE __attribute__((visibility("hidden")))
#else
#define WK_PRIVATE
#endif

#define WK_TRY(step)                              \
    do {                                          \
        const wk_status failure = (step);         \
        if (failure != WK_OK) return failure;     \
    } while (0)

/* ---- The program: constant ---- */

/* An open dim binds the size with the number `symbol`; a fixed one has -1. */
typedef struct { int64_t low, high; int32_t symbol; } wk_dim;

typedef struct {
    wk_tensor_info info;
    wk_dim dims[8];
    /* A streamed tensor is `rows` rows of frames. */
    int64_t rate, delay, rows, frame_bytes;
    size_t queue;   /* less than a hop of frames, waiting */
    size_t staging; /* a block of input frames */
} wk_port;

enum { WK_PAD_CONSTANT, WK_PAD_EDGE, WK_PAD_REFLECT };

/* A history: rows that slide through memory together. Lengths are in bytes. */
typedef struct {
    size_t offset, remembered_offset;
    ptrdiff_t rows, frame, pitch, keep, travel, first_cursor;
    ptrdiff_t remembered; /* of each row after the warm-up; a reset repeats it */
    /* In frames: the rate per hop, the position of the signal's start, and its padding. */
    int64_t rate, start, before, after;
    unsigned char mode, fill_bytes, fill[8];
} wk_ring;

typedef struct wk_run wk_run;

/* The code for one target, one size and one set of shapes. */
typedef struct {
    wk_status (*run)(wk_run *run);
    const wk_port *inputs, *outputs;
    const wk_ring *rings;
    const char *const *kernel_names; /* null unless it is profiled, and null at the end */
    int32_t input_count, output_count, ring_count, size_count;
    int32_t sound_input; /* -1 unless `process` applies */
    int32_t is_remembered;
    int64_t hop, block; /* in input frames; zero unless it streams */
    int64_t warm_up;    /* in hops */
    int64_t lead;       /* the frames of silence that `process` puts before the sound */
    int64_t max_frames; /* zero for no limit */
    const char *too_long; /* the problem of a signal that passes it */
    size_t carried_bytes, remembered_carries;
} wk_program;

typedef struct {
    wk_variant_info info;
    const wk_program *program; /* null if this build is for another kind of processor */
    int (*is_supported)(void); /* null if there is nothing to ask */
} wk_variant;

typedef struct {
    /* By target, the best first; within a target by size; within a size by shapes. */
    const wk_variant *variants;
    int32_t variant_count, per_target, per_size;
    int32_t has_state;
    /* The most that any variant needs. */
    int32_t ring_count, size_count, slot_count, kernel_count;
    size_t field_bytes, arena_offset, arena_bytes, weights_bytes;
    unsigned char architecture[16];
} wk_bundle;

WK_PRIVATE extern const wk_bundle model_wk_bundle;

/* ---- An instance ---- */

/* The first sizes of a streaming program. */
enum { WK_HOPS, WK_POSITION, WK_LENGTH };

typedef struct { const void *data; wk_shape shape; int32_t is_set; } wk_input;
typedef struct { void *data; wk_shape shape; int64_t end; } wk_output;
typedef struct { void *data, *allocation; size_t capacity; } wk_slot;

struct wk_run {
    const wk_program *program; /* of the active variant */
    const unsigned char *weights;
    unsigned char *memory; /* what lasts from run to run */
    unsigned char *arena;
    const void **inputs;
    wk_output *outputs;
    wk_slot *slots;
    int64_t *sizes, *cursors;
    wk_hooks hooks;
    const char *problem;
    wk_monitor monitor;
    wk_log_level log_level;
    int32_t has_lost_slots; /* they were freed in the middle of a signal */
    uint64_t *ticks, last_tick;
    void (*parallel_for)(void *user, int32_t count, void (*task)(void *, int32_t), void *work);
    void *parallel_user;
    void (*stop_threads)(model_t *self);
};

struct model_wk_instance {
    wk_run run;
    wk_input *given;
    int64_t queued; /* input frames that do not make a hop yet */
    int32_t variant, has_outputs, is_ended;
    int32_t is_started; /* its state has moved on since the last reset */
    int32_t shares_arena;
};

/* The compiler sets this much aside for each, whatever the size of a pointer. */
typedef char wk_instance_fits[sizeof(model_t) <= 320 ? 1 : -1];
typedef char wk_input_fits[sizeof(wk_input) + sizeof(void *) <= 128 ? 1 : -1];
typedef char wk_output_fits[sizeof(wk_output) <= 128 ? 1 : -1];
typedef char wk_slot_fits[sizeof(wk_slot) <= 32 ? 1 : -1];

WK_PRIVATE void model_wk_log(wk_run *run, wk_log_level level, const char *message);
WK_PRIVATE wk_status model_wk_stop(wk_run *run, wk_status status, const char *problem);
WK_PRIVATE void model_wk_mark(wk_run *run, int32_t kernel);
#define wk_stop model_wk_stop
#define wk_mark model_wk_mark

static inline int64_t wk_least(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t wk_most(int64_t a, int64_t b) { return a > b ? a : b; }

/* Calls `work` with denormals flushed. */
WK_PRIVATE wk_status model_wk_flushed(wk_status (*work)(wk_run *), wk_run *run);
/* Runs the program once, in that way. */
WK_PRIVATE wk_status model_wk_execute(wk_run *run);
/* `bytes` is a double so that no product of dims can overflow. */
WK_PRIVATE wk_status model_wk_reserve(wk_run *run, int32_t slot, double bytes);
/* The same for a stream's past, whose contents stay. */
WK_PRIVATE wk_status model_wk_extend(wk_run *run, int32_t slot, double bytes);

/* The first variant that this processor can run, or -1. */
WK_PRIVATE int32_t model_wk_best_variant(void);
/* Fails unless the active variant takes all the shapes that are set. */
WK_PRIVATE wk_status model_wk_check_variant(model_t *self);
/* Gives the active variant its first state. */
WK_PRIVATE wk_status model_wk_start(model_t *self);
/* A run, once all inputs are set. */
WK_PRIVATE wk_status model_wk_push(model_t *self);

WK_PRIVATE void model_wk_clear_histories(wk_run *run);
WK_PRIVATE void model_wk_remember_histories(wk_run *run);
WK_PRIVATE void model_wk_restore_histories(wk_run *run);
WK_PRIVATE void model_wk_advance_histories(wk_run *run);
/* `end` is the stream position after the signal's last frame. */
WK_PRIVATE void model_wk_mask_history(wk_run *run, int32_t ring, int64_t end);

#endif
