#include <clap/entry.h>
#include <clap/ext/audio-ports.h>
#include <clap/ext/latency.h>
#include <clap/ext/params.h>
#include <clap/ext/state.h>

/* Debian's copy of the headers is older and lacks two extensions. CPATH can name CLAP's own. */
#if __has_include(<clap/ext/tail.h>)
#include <clap/ext/audio-ports-config.h>
#include <clap/ext/tail.h>
#include <clap/factory/plugin-factory.h>
#else
#include <clap/plugin-factory.h>
#include "../../../src/wavekiln/export/c/model_clap_abi.h"
#define CLAP_EXT_TAIL "clap.tail"
#define CLAP_EXT_AUDIO_PORTS_CONFIG "clap.audio-ports-config"
#define main_input_channel_count input_channels
#define main_output_channel_count output_channels
typedef clap_plugin_latency_t clap_plugin_tail_t;
typedef wk_clap_layout clap_audio_ports_config_t;
typedef struct {
    uint32_t (*count)(const clap_plugin_t *);
    bool (*get)(const clap_plugin_t *, uint32_t, clap_audio_ports_config_t *);
    bool (*select)(const clap_plugin_t *, clap_id);
} clap_plugin_audio_ports_config_t;
#endif

#include "workstation.h"

static const clap_plugin_t *plugin;
static clap_id ids[MOST_PARAMETERS];
static clap_audio_buffer_t buffers[2];
static clap_event_param_value_t pending[MOST_EVENTS];
static uint32_t pending_count;

static void rescan(const clap_host_t *host, clap_param_rescan_flags flags) { (void)host, printf("rescan\t%u\n", flags); }
static void latency_changed(const clap_host_t *host) { (void)host, printf("new latency\n"); }

static const void *host_extension(const clap_host_t *host, const char *id) {
    static const clap_host_params_t parameters = {.rescan = rescan};
    static const clap_host_latency_t latency = {latency_changed};
    (void)host;
    return !strcmp(id, CLAP_EXT_PARAMS) ? (const void *)&parameters : !strcmp(id, CLAP_EXT_LATENCY) ? &latency : NULL;
}

static const void *extension(const char *id) {
    const void *found = plugin->get_extension(plugin, id);
    CHECK(found);
    return found;
}

static void list_parameters(void) {
    const clap_plugin_params_t *parameters = extension(CLAP_EXT_PARAMS);
    for (uint32_t i = 0; i < parameters->count(plugin); i++) {
        clap_param_info_t info;
        char text[64];
        double value, again;
        CHECK(parameters->get_info(plugin, i, &info) && parameters->get_value(plugin, ids[i] = info.id, &value));
        CHECK(parameters->value_to_text(plugin, info.id, value, text, sizeof text));
        CHECK(parameters->text_to_value(plugin, info.id, text, &again) && again == value && value == info.default_value);
        printf("parameter\t%s\t%s\t%g\t%g\t%d\t%d\t%u\n", info.name, text, info.min_value, info.max_value,
               !!(info.flags & CLAP_PARAM_IS_STEPPED), !!(info.flags & CLAP_PARAM_IS_BYPASS), info.id);
    }
}

static void choose_layout(uint32_t inputs, uint32_t outputs) {
    const clap_plugin_audio_ports_config_t *layouts = extension(CLAP_EXT_AUDIO_PORTS_CONFIG);
    const clap_plugin_audio_ports_t *ports = extension(CLAP_EXT_AUDIO_PORTS);
    clap_audio_ports_config_t layout;
    clap_audio_port_info_t port;
    for (uint32_t i = 0; i < layouts->count(plugin); i++) {
        CHECK(layouts->get(plugin, i, &layout));
        if (layout.main_input_channel_count == inputs && layout.main_output_channel_count == outputs)
            CHECK(layouts->select(plugin, layout.id));
    }
    for (int side = 0; side < 2; side++) {
        CHECK(ports->count(plugin, !side) == 1 && ports->get(plugin, 0, !side, &port));
        CHECK(port.channel_count == (side ? outputs : inputs) && port.flags == CLAP_AUDIO_PORT_IS_MAIN);
        buffers[side].channel_count = port.channel_count;
    }
}

static void open_plugin(const char *path, double rate, uint32_t inputs, uint32_t outputs) {
    static const clap_host_t host = {.clap_version = CLAP_VERSION_INIT, .name = "test", .get_extension = host_extension};
    const clap_plugin_entry_t *entry = symbol(path, "clap_entry");
    CHECK(entry && clap_version_is_compatible(entry->clap_version) && entry->init(path));
    const clap_plugin_factory_t *factory = entry->get_factory(CLAP_PLUGIN_FACTORY_ID);
    CHECK(factory->get_plugin_count(factory) == 1 && !factory->create_plugin(factory, &host, "another"));
    plugin = factory->create_plugin(factory, &host, factory->get_plugin_descriptor(factory, 0)->id);
    CHECK(plugin && plugin->init(plugin) && !plugin->get_extension(plugin, "unknown"));
    CHECK(!strcmp(plugin->desc->features[0], "audio-effect"));
    printf("title\t%s\nid\t%s\n", plugin->desc->name, plugin->desc->id);
    list_parameters();
    CHECK(!plugin->activate(plugin, 0, 1, 3000));
    choose_layout(inputs, outputs);
    CHECK(plugin->activate(plugin, rate, 1, 3000) && plugin->start_processing(plugin));
    printf("latency\t%u\n", ((const clap_plugin_latency_t *)extension(CLAP_EXT_LATENCY))->get(plugin));
    printf("tail\t%u\n", ((const clap_plugin_tail_t *)extension(CLAP_EXT_TAIL))->get(plugin));
}

static uint32_t count_events(const clap_input_events_t *list) { return (void)list, pending_count; }
static const clap_event_header_t *event_at(const clap_input_events_t *list, uint32_t i) { return (void)list, &pending[i].header; }

static void play(float **in, float **out, uint32_t frames, const event *events, size_t count) {
    const clap_input_events_t list = {.size = count_events, .get = event_at};
    const clap_process_t call = {.frames_count = frames, .audio_inputs = buffers, .audio_outputs = buffers + 1,
                                 .audio_inputs_count = 1, .audio_outputs_count = 1, .in_events = &list};
    buffers[0].data32 = in, buffers[1].data32 = out;
    for (pending_count = 0; pending_count < count; events++) {
        pending[pending_count++] = (clap_event_param_value_t){
            {sizeof *pending, events->frame, CLAP_CORE_EVENT_SPACE_ID, CLAP_EVENT_PARAM_VALUE, 0},
            .param_id = ids[events->number], .value = events->value};
    }
    CHECK(plugin->process(plugin, &call) == CLAP_PROCESS_CONTINUE);
}

static int64_t read_bytes(const clap_istream_t *stream, void *data, uint64_t size) { return (void)stream, read_state(data, size); }
static int64_t write_bytes(const clap_ostream_t *stream, const void *data, uint64_t size) { return (void)stream, write_state(data, size); }
static const clap_plugin_state_t *state(void) { return extension(CLAP_EXT_STATE); }

static void reset(void) { plugin->reset(plugin); }
static int load(void) { return state()->load(plugin, &(clap_istream_t){.read = read_bytes}); }
static void save(void) { CHECK(state()->save(plugin, &(clap_ostream_t){.write = write_bytes})); }
static void close_plugin(void) { plugin->stop_processing(plugin), plugin->deactivate(plugin), plugin->destroy(plugin); }

const format CLAP = {open_plugin, play, reset, load, save, close_plugin};
