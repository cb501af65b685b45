#include <lv2/core/lv2.h>

#include "workstation.h"

static const LV2_Descriptor *plugin;
static LV2_Handle handle;
static uint32_t input_count, output_count;
static float controls[MOST_PARAMETERS];

static void open_plugin(const char *path, double rate, uint32_t inputs, uint32_t outputs) {
    const LV2_Feature *const features[] = {NULL};
    char folder[1024];
    *strrchr(strcpy(folder, path), '/') = 0;
    plugin = ((LV2_Descriptor_Function)symbol(path, "lv2_descriptor"))(0);
    CHECK(handle = plugin->instantiate(plugin, rate, folder, features));
    input_count = inputs, output_count = outputs;
    plugin->activate(handle);
}

/* A control holds one value per run, so each event ends one. */
static void play(float **in, float **out, uint32_t frames, const event *events, size_t count) {
    for (uint32_t done = 0, i = 0; i <= count; i++) {
        const uint32_t end = i < count ? events[i].frame : frames;
        for (uint32_t port = 0; port < input_count + output_count; port++)
            plugin->connect_port(handle, port, (port < input_count ? in[port] : out[port - input_count]) + done);
        plugin->run(handle, end - done);
        done = end;
        if (i == count) break;
        controls[events[i].number] = (float)events[i].value;
        plugin->connect_port(handle, events[i].number, &controls[events[i].number]);
    }
}

static void reset(void) { plugin->activate(handle); }
static void save(void) {}
static void close_plugin(void) { plugin->cleanup(handle); }

const format LV2 = {open_plugin, play, reset, NULL, save, close_plugin};
