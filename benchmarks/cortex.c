/* Counts what a model costs on a Cortex-M under QEMU's -icount.
 *
 * In: the weights. Out: a `result`, and with PROFILE the ticks of each kernel.
 */
#include "model.h"

enum { CALIBRATION_PASSES = 1000000, STACK_WORDS = 1 << 14, MOST_INPUT_BYTES = 1 << 18 };

#define PAINT 0x5AC3A53Cu

typedef struct { uint32_t calibration_instructions, calibration_ticks, ticks, worst_ticks, calls, stack_bytes; } result;

/* SysTick counts down, in 24 bits. */
static volatile struct { uint32_t control, reload, value; } *const timer = (void *)0xE000E010;

static unsigned char memory[MODEL_SIZE];
static uint32_t seed = 1;

static uint64_t now(void *user) {
    static uint64_t ticks;
    static uint32_t last;
    const uint32_t value = timer->value;
    (void)user;
    ticks += (last - value) & 0xFFFFFF;
    last = value;
    return ticks;
}

static uint32_t time_known_loop(void) {
    uint32_t passes = CALIBRATION_PASSES;
    const uint64_t start = now(NULL);
    __asm__ volatile("1: subs %0, #1; bne 1b" : "+r"(passes) : : "cc", "memory");
    return (uint32_t)(now(NULL) - start);
}

#if IS_SOUND
enum { CALLS = 256 };
static float in[MODEL_BLOCK * MODEL_CHANNELS], out[MODEL_BLOCK * MODEL_OUTPUT_CHANNELS];

static int feed(model_t *model) {
    (void)model;
    for (size_t i = 0; i < sizeof in / sizeof *in; i++)
        in[i] = (float)(int32_t)(seed = seed * 1664525 + 1013904223) * 0x1p-33f;
    return 0;
}

static int call(model_t *model) { return model_process(model, in, out, MODEL_BLOCK), 0; }
#else
enum { CALLS = 4 };
static uint32_t in[MOST_INPUT_BYTES / 4];

static int feed(model_t *model) {
    for (size_t i = 0; i < sizeof in / sizeof *in; i++) in[i] = seed = seed * 1664525 + 1013904223;
    return model_set_input(model, model_input_info(0)->name, in, NULL) != WK_OK;
}

static int call(model_t *model) { return model_run(model) != WK_OK; }
#endif

int wk_main(const unsigned char *weights, size_t size, void (*write)(const void *, size_t)) {
    result found = {.calibration_instructions = 2 * CALIBRATION_PASSES, .calls = CALLS};
    volatile uint32_t *stack;
    uint32_t depth = STACK_WORDS;
    model_t *model;
    timer->reload = 0xFFFFFF, timer->value = 0, timer->control = 5;
    found.calibration_ticks = time_known_loop();

    __asm__ volatile("mov %0, sp" : "=r"(stack));
    for (uint32_t i = 1; i <= STACK_WORDS; i++) *(stack - i) = PAINT;
    if (model_init(&model, memory, sizeof memory, weights, size)) return 1;
#if PROFILE
    static uint64_t profile[MODEL_KERNEL_COUNT];
    model_set_monitor(model, &(wk_monitor){.clock = now});
    if (model_set_profile(model, profile, MODEL_KERNEL_COUNT)) return 1;
#endif
    for (int n = 0; n < CALLS; n++) {
        if (feed(model)) return 1;
        const uint64_t start = now(NULL);
        if (call(model)) return 1;
        const uint32_t ticks = (uint32_t)(now(NULL) - start);
        found.ticks += ticks;
        if (ticks > found.worst_ticks) found.worst_ticks = ticks;
    }
    while (*(stack - depth) == PAINT) depth--;
    found.stack_bytes = 4 * depth;
    write(&found, sizeof found);
#if PROFILE
    write(profile, sizeof profile);
#endif
    return 0;
}
