/* Instances: their weights, their memory, and a run. */
#include "model_program.h"

#include "model_denormals.h"

#define BUNDLE model_wk_bundle

enum { ALIGNMENT = 64, WEIGHTS_VERSION = 1 };

/* The start of a weights file. Numbers are little-endian. */
typedef struct {
    char magic[4];
    uint32_t version;
    uint64_t bytes, sums[2];
    unsigned char architecture[16], unused[16];
} weights_header;

/* ---- A run ---- */

wk_status model_wk_flushed(wk_status (*work)(wk_run *), wk_run *run) {
    float_mode callers, ours;
    wk_status status;
    READ_MODE(callers);
    ours = callers | FLUSH_DENORMALS;
    if (ours != callers) WRITE_MODE(ours);
    status = work(run);
    if (ours != callers) WRITE_MODE(callers);
    return status;
}

wk_status model_wk_execute(wk_run *run) {
    if (run->ticks) run->last_tick = run->monitor.clock(run->monitor.user);
    return model_wk_flushed(run->program->run, run);
}

/* ---- Making an instance ---- */

static unsigned char *aligned(void *address) {
    return (unsigned char *)address + (ALIGNMENT - (uintptr_t)address % ALIGNMENT) % ALIGNMENT;
}

static wk_status check_weights(const unsigned char *weights, size_t size) {
    weights_header header;
    const uint32_t *words;
    uint64_t sum = 0, sum_of_sums = 0;
    if (size < sizeof header || (uintptr_t)weights % 16) return WK_DAMAGED_WEIGHTS;
    memcpy(&header, weights, sizeof header);
    if (memcmp(header.magic, "WKWT", 4)) return WK_DAMAGED_WEIGHTS;
    if (header.version != WEIGHTS_VERSION) return WK_WRONG_VERSION;
    if (memcmp(header.architecture, BUNDLE.architecture, 16)) return WK_WRONG_ARCHITECTURE;
    size -= sizeof header;
    if (header.bytes != size || size != BUNDLE.weights_bytes) return WK_DAMAGED_WEIGHTS;
    words = (const uint32_t *)(const void *)(weights + sizeof header);
    for (size_t i = 0; i < size / 4; i++) sum_of_sums += sum += words[i];
    return header.sums[0] == sum && header.sums[1] == sum_of_sums ? WK_OK : WK_DAMAGED_WEIGHTS;
}

static void *take(unsigned char **next, int32_t count, size_t bytes) {
    void *start = *next;
    *next += ((size_t)count * bytes + 7) / 8 * 8;
    return start;
}

size_t model_size(void) { return BUNDLE.field_bytes + BUNDLE.arena_offset + BUNDLE.arena_bytes; }

/* Without `arena`, it follows the state in `memory`. */
static wk_status make_instance(model_t **self, void *memory, void *arena, const void *weights, size_t size) {
    const int32_t variant = model_wk_best_variant();
    const wk_program *program;
    unsigned char *next;
    model_t *instance;
    wk_run *run;
    WK_TRY(check_weights(weights, size));
    if (variant < 0) return WK_NOT_SUPPORTED;
    program = BUNDLE.variants[variant].program;

    /* The bytes after the fields may hold anything: no result depends on them. */
    memset(memory, 0, BUNDLE.field_bytes);
    next = aligned(memory); /* the hosted header relies on the instance being here */
    instance = take(&next, 1, sizeof *instance);
    run = &instance->run;
    instance->given = take(&next, program->input_count, sizeof *instance->given);
    run->inputs = take(&next, program->input_count, sizeof *run->inputs);
    run->outputs = take(&next, program->output_count, sizeof *run->outputs);
    run->slots = take(&next, BUNDLE.slot_count, sizeof *run->slots);
    run->sizes = take(&next, BUNDLE.size_count, sizeof *run->sizes);
    run->cursors = take(&next, BUNDLE.ring_count, sizeof *run->cursors);
    run->memory = aligned(next);
    run->arena = arena ? aligned(arena) : run->memory + BUNDLE.arena_offset;
    run->weights = (const unsigned char *)weights + sizeof(weights_header);
    run->program = program;
    run->log_level = WK_LOG_ERRORS;
    instance->variant = variant;
    instance->shares_arena = arena != NULL;
    WK_TRY(model_wk_start(instance));
    *self = instance;
    return WK_OK;
}

wk_status model_init(model_t **self, void *memory, size_t memory_size,
                     const void *weights, size_t weights_size) {
    if (self) *self = NULL;
    if (!self || !memory || !weights) return WK_NULL_POINTER;
    if (memory_size < model_size()) return WK_OUT_OF_MEMORY;
    return make_instance(self, memory, NULL, weights, weights_size);
}

wk_status model_init_shared(model_t **self, void *memory, size_t memory_size,
                            void *arena, size_t arena_size, const void *weights, size_t weights_size) {
    if (self) *self = NULL;
    if (!self || !memory || !arena || !weights) return WK_NULL_POINTER;
    /* With room to load a whole vector at the end of the state, and to align the arena. */
    if (memory_size < BUNDLE.field_bytes + BUNDLE.arena_offset + ALIGNMENT) return WK_OUT_OF_MEMORY;
    if (arena_size < BUNDLE.arena_bytes + ALIGNMENT) return WK_OUT_OF_MEMORY;
    return make_instance(self, memory, arena, weights, weights_size);
}

/* ---- Memory for sizes without a bound ---- */

static void release_slot(wk_run *run, wk_slot *slot) {
    if (slot->allocation && run->hooks.release) run->hooks.release(run->hooks.user, slot->allocation);
    memset(slot, 0, sizeof *slot);
}

static wk_status allocate_slot(wk_run *run, wk_slot *slot, double bytes) {
    if (!run->hooks.allocate) return wk_stop(run, WK_OUT_OF_MEMORY, "open sizes need an allocation hook");
    if (bytes < 0) bytes = 0;
    if (BUNDLE.has_state) bytes *= 2; /* sizes that follow the state grow with every call */
    if (bytes < 0x1p46 && bytes < (double)(SIZE_MAX / 2)) {
        /* With room to align the start, and to load a whole vector at the end. */
        slot->allocation = run->hooks.allocate(run->hooks.user, (size_t)bytes + 2 * ALIGNMENT);
    }
    if (!slot->allocation) return wk_stop(run, WK_OUT_OF_MEMORY, "there is not enough memory for these inputs");
    slot->data = aligned(slot->allocation);
    slot->capacity = (size_t)bytes;
    return WK_OK;
}

wk_status model_wk_reserve(wk_run *run, int32_t number, double bytes) {
    wk_slot *slot = &run->slots[number];
    if (slot->data && bytes <= (double)slot->capacity) return WK_OK;
    release_slot(run, slot);
    return allocate_slot(run, slot, bytes);
}

wk_status model_wk_extend(wk_run *run, int32_t number, double bytes) {
    wk_slot *slot = &run->slots[number], larger = {NULL, NULL, 0};
    if (slot->data && bytes <= (double)slot->capacity) return WK_OK;
    if (run->has_lost_slots) return wk_stop(run, WK_WRONG_ORDER, "the stream's past was freed; reset it first");
    WK_TRY(allocate_slot(run, &larger, bytes));
    if (slot->data) memcpy(larger.data, slot->data, slot->capacity);
    release_slot(run, slot);
    *slot = larger;
    return WK_OK;
}

static void release_slots(model_t *self) {
    for (int32_t i = 0; i < BUNDLE.slot_count; i++) {
        self->run.has_lost_slots |= self->is_started && self->run.slots[i].data;
        release_slot(&self->run, &self->run.slots[i]);
    }
    self->has_outputs = 0;
}

void model_close(model_t *self) {
    if (!self) return;
    if (self->run.stop_threads) self->run.stop_threads(self);
    release_slots(self);
}

void model_set_hooks(model_t *self, const wk_hooks *hooks) {
    if (!self) return;
    release_slots(self);
    memset(&self->run.hooks, 0, sizeof self->run.hooks);
    if (hooks) self->run.hooks = *hooks;
}
