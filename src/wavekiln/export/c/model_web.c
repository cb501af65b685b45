/* The model as a WebAssembly module with one effect and no imports. worklet.js calls it. */
#include "model_effect.h"

#define WK_EXPORT(name) __attribute__((export_name(name)))

enum { WK_QUANTUM = 128 }; /* the most frames in one call */

static wk_effect effect;
static unsigned char weights[WK_WEIGHTS_BYTES] __attribute__((aligned(64)));
static float inputs[MODEL_CHANNELS][WK_QUANTUM], outputs[MODEL_OUTPUT_CHANNELS][WK_QUANTUM];

WK_EXPORT("quantum") size_t wk_quantum(void) { return WK_QUANTUM; }
WK_EXPORT("weightsBytes") size_t wk_weights_bytes(void) { return sizeof weights; }
WK_EXPORT("weights") void *wk_weights_address(void) { return weights; }
WK_EXPORT("input") float *wk_input_address(size_t channel) { return inputs[channel]; }
WK_EXPORT("output") float *wk_output_address(size_t channel) { return outputs[channel]; }

WK_EXPORT("create") void wk_create_effect(void) { wk_create(&effect); }
WK_EXPORT("turn") void wk_turn_parameter(int number, float value) { wk_turn(&effect, number, value); }

/* Call it once the weights are in place. It grows the memory, and returns whether it succeeded. */
WK_EXPORT("open") int wk_open_effect(double rate) { return !wk_open(&effect, weights, sizeof weights, rate, WK_OWN_LAYOUT); }

WK_EXPORT("reset") void wk_reset_effect(void) { wk_restart(&effect); }

WK_EXPORT("process") void wk_process_effect(size_t frames) {
    const float *sources[MODEL_CHANNELS];
    float *sinks[MODEL_OUTPUT_CHANNELS];
    for (size_t i = 0; i < MODEL_CHANNELS; i++) sources[i] = inputs[i];
    for (size_t i = 0; i < MODEL_OUTPUT_CHANNELS; i++) sinks[i] = outputs[i];
    wk_play(&effect, sources, sinks, 0, frames);
}

/* There is no libc. The first three are single instructions of WebAssembly's bulk memory. */
void *memcpy(void *to, const void *from, size_t size) { return __builtin_memmove(to, from, size); }
void *memmove(void *to, const void *from, size_t size) { return __builtin_memmove(to, from, size); }
void *memset(void *to, int value, size_t size) { return __builtin_memset(to, value, size); }

int memcmp(const void *first, const void *second, size_t size) {
    const volatile unsigned char *left = first, *right = second;
    for (; size && *left == *right; size--) left++, right++;
    return size ? *left - *right : 0;
}
