/* The model as an LV2 plug-in. To build it again: cc -O2 -shared -fPIC *.c -o NAME.so */
#include <stdio.h>

#include "model_effect.h"
#include "model_resampler.h"
#include "model_support.h"

/* The binary interface of an LV2 plug-in, so that building needs no LV2 headers. */
typedef struct wk_descriptor {
    const char *uri;
    void *(*instantiate)(const struct wk_descriptor *, double rate, const char *folder, const void *features);
    void (*connect_port)(void *, uint32_t port, void *data);
    void (*activate)(void *);
    void (*run)(void *, uint32_t frames);
    void (*deactivate)(void *);
    void (*cleanup)(void *);
    const void *(*extension_data)(const char *uri);
} wk_descriptor;

/* The ports: inputs, outputs, controls, latency. */
enum {
    WK_FIRST_OUTPUT = MODEL_CHANNELS,
    WK_FIRST_CONTROL = WK_FIRST_OUTPUT + MODEL_OUTPUT_CHANNELS,
    WK_LATENCY_PORT = WK_FIRST_CONTROL + WK_CONTROLS
};
enum { WK_LOWEST_RATE = 1000, WK_HIGHEST_RATE = 768000, WK_ALIGNMENT = 64 };
#define WK_CHUNK ((size_t)MODEL_BLOCK * (1 + 255 / MODEL_BLOCK))

typedef struct {
    float *ports[WK_LATENCY_PORT + 1];
    /* A port's memory may be gone after a run, so activating reads only those connected since. */
    const float *fresh_controls[WK_CONTROLS + 1];
    float settings[WK_CONTROLS + 1]; /* NaN stands for the default */
    model_t *instance;
    wk_knobs knobs;
    void *memory, *weights;
    float *in, *out;
    size_t room; /* frames in each of the two */
    int is_resampled;
    wk_resampler inward, outward;
    float latency;
} wk_plugin;

static const char *const WK_NO_MEMORY = "there is not enough memory";

/* Touches every page, so that the audio thread never waits for one. */
static void *wk_resident(size_t size) {
    volatile unsigned char *memory = calloc(size, 1);
    for (size_t i = 0; memory && i < size; i += 1024) memory[i] = 0;
    return (void *)(uintptr_t)memory;
}

static FILE *wk_open_weights(const char *folder) {
    char *path = malloc(strlen(folder) + sizeof "/" WK_WEIGHTS_FILE);
    FILE *file = path ? fopen(strcat(strcpy(path, folder), "/" WK_WEIGHTS_FILE), "rb") : NULL;
    free(path);
    return file;
}

/* This and the next return the reason for a failure, or null. */
static const char *wk_load(wk_plugin *self, const char *folder) {
    FILE *file;
    unsigned char *weights;
    size_t size = 0;
    wk_status status;
    if (!WK_IS_SUPPORTED) return "it was built for a newer processor";
    if (!(file = wk_open_weights(folder))) return "cannot read " WK_WEIGHTS_FILE;
    self->memory = wk_resident(MODEL_SIZE);
    weights = self->weights = malloc(WK_WEIGHTS_BYTES + WK_ALIGNMENT + 1);
    if (weights) {
        weights += WK_ALIGNMENT - (uintptr_t)weights % WK_ALIGNMENT;
        size = fread(weights, 1, WK_WEIGHTS_BYTES + 1, file); /* one more shows a longer file */
    }
    fclose(file);
    if (!self->memory || !weights) return WK_NO_MEMORY;
    status = model_init(&self->instance, self->memory, MODEL_SIZE, weights, size);
    if (status == WK_DAMAGED_WEIGHTS) return WK_WEIGHTS_FILE " is damaged";
    if (status == WK_WRONG_ARCHITECTURE || status == WK_WRONG_VERSION)
        return WK_WEIGHTS_FILE " was made for another architecture, target or release";
    return status || wk_bind_knobs(self->instance, &self->knobs) ? "the model does not start on this machine" : NULL;
}

static size_t wk_common_divisor(size_t a, size_t b) { return b ? wk_common_divisor(b, a % b) : a; }

static const char *wk_meet_rate(wk_plugin *self, double rate) {
    self->room = WK_CHUNK;
    self->latency = MODEL_LATENCY;
    self->is_resampled = MODEL_SAMPLE_RATE && !(rate >= MODEL_SAMPLE_RATE - 0.5 && rate < MODEL_SAMPLE_RATE + 0.5);
    if (self->is_resampled && !(rate >= WK_LOWEST_RATE && rate <= WK_HIGHEST_RATE))
        return "the host's rate must lie between 1 and 768 kHz";
    if (self->is_resampled) {
        const size_t hertz = (size_t)(rate + 0.5), divisor = wk_common_divisor(hertz, MODEL_SAMPLE_RATE);
        const size_t host_ticks = MODEL_SAMPLE_RATE / divisor, own_ticks = hertz / divisor;
        const uint64_t delay = 2 * wk_filter_delay(host_ticks, own_ticks) + (uint64_t)MODEL_LATENCY * own_ticks;
        /* A little more delay makes the latency a whole number of the host's frames. */
        const uint64_t frames = (delay + host_ticks - 1) / host_ticks;
        const size_t own_chunk = (size_t)((uint64_t)WK_CHUNK * host_ticks / own_ticks + 1);
        self->inward = (wk_resampler){.channels = MODEL_CHANNELS, .in_ticks = host_ticks, .out_ticks = own_ticks};
        self->outward = (wk_resampler){.channels = MODEL_OUTPUT_CHANNELS, .in_ticks = own_ticks, .out_ticks = host_ticks,
                                       .extra_delay = (size_t)(frames * host_ticks - delay)};
        self->latency = (float)frames;
        if (own_chunk > self->room) self->room = own_chunk;
        if (!wk_open_resampler(&self->inward, WK_CHUNK) || !wk_open_resampler(&self->outward, own_chunk))
            return WK_NO_MEMORY;
        fprintf(stderr, "%s: resampling from the host's %lu Hz to the model's %lu Hz and back\n", WK_URI,
                (unsigned long)hertz, (unsigned long)MODEL_SAMPLE_RATE);
    }
    self->in = wk_resident(self->room * MODEL_CHANNELS * sizeof(float));
    self->out = wk_resident(self->room * MODEL_OUTPUT_CHANNELS * sizeof(float));
    return self->in && self->out ? NULL : WK_NO_MEMORY;
}

static void wk_cleanup(void *handle) {
    wk_plugin *self = handle;
    if (!self) return;
    model_close(self->instance);
    wk_close_resampler(&self->inward);
    wk_close_resampler(&self->outward);
    free(self->in);
    free(self->out);
    free(self->memory);
    free(self->weights);
    free(self);
}

static void wk_read_controls(wk_plugin *self, const float *const *ports) {
    const float *settings[WK_CONTROLS + 1] = {NULL};
    for (int i = 0; i < WK_CONTROLS; i++) {
        if (ports[i]) self->settings[i] = *ports[i];
        self->fresh_controls[i] = NULL;
        settings[i] = self->settings + i;
    }
    wk_turn_knobs(&self->knobs, settings);
}

static void wk_activate(void *handle) {
    wk_plugin *self = handle;
    model_reset(self->instance);
    wk_read_controls(self, self->fresh_controls);
    model_process(self->instance, self->in, self->out, 0); /* warms up, which is too slow for a run */
    if (!self->is_resampled) return;
    wk_rewind_resampler(&self->inward);
    wk_rewind_resampler(&self->outward);
}

static void *wk_instantiate(const wk_descriptor *descriptor, double rate, const char *folder, const void *features) {
    wk_plugin *self = calloc(1, sizeof *self);
    const char *problem = self ? wk_load(self, folder) : WK_NO_MEMORY;
    (void)features;
    if (!problem) problem = wk_meet_rate(self, rate);
    if (problem) {
        fprintf(stderr, "%s: %s\n", descriptor->uri, problem);
        wk_cleanup(self);
        return NULL;
    }
    memset(self->settings, 0xFF, sizeof self->settings);
    wk_activate(self);
    return self;
}

static void wk_connect_port(void *handle, uint32_t port, void *data) {
    wk_plugin *self = handle;
    if (port <= WK_LATENCY_PORT) self->ports[port] = data;
    if (port >= WK_FIRST_CONTROL && port < WK_LATENCY_PORT) self->fresh_controls[port - WK_FIRST_CONTROL] = data;
}

/* Every channel of a chunk is read before any is written, so ports may share buffers. */
static void wk_run_plugin(void *handle, uint32_t frames) {
    wk_plugin *self = handle;
    const float *const *sources = (const float *const *)self->ports;
    wk_read_controls(self, sources + WK_FIRST_CONTROL);
    for (size_t first = 0; first < frames; first += WK_CHUNK) {
        const size_t count = frames - first < WK_CHUNK ? frames - first : WK_CHUNK;
        size_t own_count = count;
        wk_interleave(self->in, sources, first, count);
        if (self->is_resampled) own_count = wk_resample(&self->inward, self->in, count, self->room);
        model_process(self->instance, self->in, self->out, own_count);
        if (self->is_resampled) wk_resample(&self->outward, self->out, own_count, count);
        wk_deinterleave(self->ports + WK_FIRST_OUTPUT, self->out, first, count);
    }
    if (self->ports[WK_LATENCY_PORT]) *self->ports[WK_LATENCY_PORT] = self->latency;
}

static const void *wk_extension_data(const char *uri) {
    (void)uri;
    return NULL;
}

#ifdef _WIN32
__declspec(dllexport)
#endif
const wk_descriptor *lv2_descriptor(uint32_t index) {
    static const wk_descriptor descriptor = {
        WK_URI, wk_instantiate, wk_connect_port, wk_activate, wk_run_plugin, NULL, wk_cleanup, wk_extension_data,
    };
    return index ? NULL : &descriptor;
}
