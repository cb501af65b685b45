/* The model as an LV2 plug-in. To build it again: cc -O2 -shared -fPIC *.c -o NAME.so */
#include <stdio.h>
#include <string.h>

#include "model_effect.h"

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

/* The ports: inputs, outputs, the model's controls, latency, the other parameters. */
enum {
    WK_FIRST_OUTPUT = MODEL_CHANNELS,
    WK_FIRST_CONTROL = WK_FIRST_OUTPUT + MODEL_OUTPUT_CHANNELS,
    WK_LATENCY_PORT = WK_FIRST_CONTROL + WK_CONTROLS,
    WK_PORTS = WK_FIRST_CONTROL + WK_PARAMETERS + 1
};
enum { WK_ALIGNMENT = 64 };

typedef struct {
    wk_effect effect;
    float *ports[WK_PORTS];
    /* A port's memory may be gone after a run, so activating reads only those connected since. */
    float *fresh_ports[WK_PORTS];
    void *weights;
} wk_plugin;

static FILE *wk_open_weights(const char *folder) {
    char *path = malloc(strlen(folder) + sizeof "/" WK_WEIGHTS_FILE);
    FILE *file = path ? fopen(strcat(strcpy(path, folder), "/" WK_WEIGHTS_FILE), "rb") : NULL;
    free(path);
    return file;
}

/* Returns the reason for a failure, or null. */
static const char *wk_load(wk_plugin *self, const char *folder, double rate) {
    FILE *file = wk_open_weights(folder);
    unsigned char *weights;
    size_t size = 0;
    if (!file) return "cannot read " WK_WEIGHTS_FILE;
    weights = self->weights = malloc(WK_WEIGHTS_BYTES + WK_ALIGNMENT + 1);
    if (weights) {
        weights += WK_ALIGNMENT - (uintptr_t)weights % WK_ALIGNMENT;
        size = fread(weights, 1, WK_WEIGHTS_BYTES + 1, file); /* one more shows a longer file */
    }
    fclose(file);
    wk_create(&self->effect);
    return weights ? wk_open(&self->effect, weights, size, rate, WK_OWN_LAYOUT) : WK_NO_MEMORY;
}

static void wk_cleanup(void *handle) {
    wk_plugin *self = handle;
    if (!self) return;
    wk_close(&self->effect);
    free(self->weights);
    free(self);
}

static void *wk_instantiate(const wk_descriptor *descriptor, double rate, const char *folder, const void *features) {
    wk_plugin *self = wk_resident(sizeof *self);
    const char *problem = self ? wk_load(self, folder, rate) : WK_NO_MEMORY;
    (void)features;
    if (problem) {
        fprintf(stderr, "%s: %s\n", descriptor->uri, problem);
        wk_cleanup(self);
        return NULL;
    }
    if (self->effect.engine.passage.is_resampled)
        fprintf(stderr, "%s: resampling from the host's %.0f Hz to the model's %lu Hz and back\n", WK_URI, rate,
                (unsigned long)MODEL_SAMPLE_RATE);
    return self;
}

static void wk_connect_port(void *handle, uint32_t port, void *data) {
    wk_plugin *self = handle;
    if (port < WK_PORTS) self->ports[port] = self->fresh_ports[port] = data;
}

static void wk_read_controls(wk_plugin *self, float *const *ports) {
    for (int i = 0; i < WK_PARAMETERS; i++) {
        const float *control = ports[WK_FIRST_CONTROL + i + (i >= WK_CONTROLS)];
        /* LV2's port for a bypass says the opposite: that the plug-in is enabled. */
        if (control) wk_turn(&self->effect, i, i == WK_BYPASS && !wk_is_nan(control) ? *control <= 0 : *control);
    }
    memset(self->fresh_ports, 0, sizeof self->fresh_ports);
}

static void wk_activate(void *handle) {
    wk_plugin *self = handle;
    wk_read_controls(self, self->fresh_ports);
    wk_prepare(&self->effect);
}

static void wk_run_plugin(void *handle, uint32_t frames) {
    wk_plugin *self = handle;
    wk_read_controls(self, self->ports);
    wk_play(&self->effect, (const float *const *)self->ports, self->ports + WK_FIRST_OUTPUT, 0, frames);
    if (self->ports[WK_LATENCY_PORT]) *self->ports[WK_LATENCY_PORT] = (float)self->effect.engine.passage.latency;
}

static const void *wk_extension_data(const char *uri) {
    (void)uri;
    return NULL;
}

#ifdef _WIN32
__declspec(dllexport)
#else
__attribute__((visibility("default")))
#endif
const wk_descriptor *lv2_descriptor(uint32_t index) {
    static const wk_descriptor descriptor = {
        WK_URI, wk_instantiate, wk_connect_port, wk_activate, wk_run_plugin, NULL, wk_cleanup, wk_extension_data,
    };
    return index ? NULL : &descriptor;
}
