/* An instance of the model that can start anew, at any size, for the price of one copy.
 *
 * Starting a model can take milliseconds. So each size is started ahead of time, and the instance's
 * memory is saved. Put back at the same address, that is the instance again. */
typedef struct {
    model_t *instance;
    unsigned char *memory; /* the instance, and then a saved one for each size */
    int size;              /* a place in WK_SIZE_OF */
} wk_voice;

static int wk_open_voice(wk_voice *self) { return !!(self->memory = wk_resident((size_t)MODEL_SIZE * (1 + WK_SIZES))); }

static void wk_close_voice(wk_voice *self) { wk_release(self->memory); }

/* Not for the audio thread. The voice borrows `weights` and `knobs`. Returns why it failed, or null. */
static const char *wk_prepare_voice(wk_voice *self, const void *weights, size_t bytes, const wk_knobs *knobs) {
    float nothing = 0;
    wk_status status = model_init(&self->instance, self->memory, MODEL_SIZE, weights, bytes);
    if (status == WK_DAMAGED_WEIGHTS) return WK_WEIGHTS_FILE " is damaged";
    if (status == WK_WRONG_ARCHITECTURE || status == WK_WRONG_VERSION)
        return WK_WEIGHTS_FILE " was made for another architecture, target or release";
    for (size_t size = 0; size < WK_SIZES; size++) {
#if WK_SIZES > 1
        if (!status) status = model_select_size(self->instance, WK_SIZE_OF[size].size);
#endif
        if (status || wk_bind_knobs(self->instance, knobs)) return "the model does not start on this machine";
        model_process(self->instance, &nothing, &nothing, 0); /* warms up */
        __builtin_memcpy(self->memory + (1 + size) * MODEL_SIZE, self->memory, MODEL_SIZE);
    }
    return NULL;
}

static void wk_restart_voice(wk_voice *self, int size) {
    self->size = size;
    __builtin_memcpy(self->memory, self->memory + (size_t)(1 + size) * MODEL_SIZE, MODEL_SIZE);
}

/* A sample that is not finite becomes 0: a recurrent model, or a host's mix, would never recover. */
static inline void wk_amplify(float *to, const float *from, size_t count, float gain) {
    for (size_t i = 0; i < count; i++) {
        const float sample = from[i] * gain;
        to[i] = wk_is_finite(&sample) ? sample : 0;
    }
}

/* `scratch` is as large as `in`. */
static void wk_play_voice(wk_voice *self, const float *in, float *scratch, float *out, size_t frames) {
    wk_amplify(scratch, in, frames * MODEL_CHANNELS, WK_SIZE_OF[self->size].input_gain);
    model_process(self->instance, scratch, out, frames);
    wk_amplify(out, out, frames * MODEL_OUTPUT_CHANNELS, WK_SIZE_OF[self->size].output_gain);
}
