/* The model as a CLAP plug-in. */
#include "model_clap_abi.h"
#include "model_workstation.h"

typedef struct {
    wk_clap_plugin clap;
    const wk_clap_host *host;
    const wk_clap_listener *latency_listener, *tail_listener;
    const wk_clap_host_parameters *host_parameters;
    wk_layout layout;
    uint32_t latency, tail; /* as the host was last told */
    bool has_new_tail;
    wk_effect effect;
} wk_plugin;

static wk_plugin *wk_self(const wk_clap_plugin *clap) { return clap->own; }

/* ---- Ports ---- */

static const char *wk_port_type(uint32_t channels) { return channels == 1 ? "mono" : channels == 2 ? "stereo" : NULL; }

static uint32_t wk_count_ports(const wk_clap_plugin *clap, bool is_input) { return (void)clap, (void)is_input, 1; }

static bool wk_describe_port(const wk_clap_plugin *clap, uint32_t index, bool is_input, wk_clap_port *port) {
    const wk_layout layout = wk_self(clap)->layout;
    const uint32_t channels = is_input ? layout.inputs : layout.outputs;
    if (index) return false;
    *port = (wk_clap_port){.flags = WK_CLAP_MAIN_PORT, .channels = channels, .type = wk_port_type(channels),
                           .in_place_partner = layout.inputs == layout.outputs ? 0 : UINT32_MAX};
    strcpy(port->name, is_input ? "In" : "Out");
    return true;
}

static uint32_t wk_count_layouts(const wk_clap_plugin *clap) { return (void)clap, WK_LAYOUTS; }

static bool wk_describe_layout(const wk_clap_plugin *clap, uint32_t index, wk_clap_layout *described) {
    (void)clap;
    if (index >= WK_LAYOUTS) return false;
    const uint32_t inputs = WK_LAYOUT[index].inputs, outputs = WK_LAYOUT[index].outputs;
    *described = (wk_clap_layout){index, "", 1, 1, true, inputs, wk_port_type(inputs), true, outputs, wk_port_type(outputs)};
    snprintf(described->name, sizeof described->name, "%u in, %u out", (unsigned)inputs, (unsigned)outputs);
    return true;
}

static bool wk_select_layout(const wk_clap_plugin *clap, uint32_t id) {
    if (id >= WK_LAYOUTS || wk_self(clap)->effect.engine.is_open) return false;
    wk_self(clap)->layout = WK_LAYOUT[id];
    return true;
}

/* ---- Parameters ---- */

static uint32_t wk_count_parameters(const wk_clap_plugin *clap) { return (void)clap, WK_PARAMETERS; }

static bool wk_describe_parameter(const wk_clap_plugin *clap, uint32_t index, wk_clap_parameter *described) {
    (void)clap;
    if (index >= WK_PARAMETERS) return false;
    const wk_parameter *own = &WK_PARAMETER[index];
    *described = (wk_clap_parameter){own->id, WK_CLAP_AUTOMATABLE, NULL, "", "", own->low, own->high, own->standard};
    if (own->kind != WK_REAL) described->flags |= WK_CLAP_STEPPED;
    if (index == WK_BYPASS) described->flags |= WK_CLAP_BYPASS;
    if (index == WK_SIZE) described->flags |= WK_CLAP_CHOICE;
    wk_copy_text(described->name, sizeof described->name, own->label);
    return true;
}

static bool wk_get_value(const wk_clap_plugin *clap, uint32_t id, double *value) {
    const int number = wk_find_parameter(id);
    if (number >= 0) *value = wk_setting(&wk_self(clap)->effect, number);
    return number >= 0;
}

/* CLAP drops the fraction of a stepped parameter. */
static float wk_from_host(int number, double value) {
    const bool has_fraction = WK_PARAMETER[number].kind != WK_REAL && value > INT32_MIN && value < INT32_MAX;
    return has_fraction ? (float)(int32_t)value : (float)value;
}

static bool wk_to_text(const wk_clap_plugin *clap, uint32_t id, double value, char *text, uint32_t room) {
    const int number = wk_find_parameter(id);
    char whole[WK_CLAP_NAME];
    (void)clap;
    if (number < 0 || !room) return false;
    wk_write_value(whole, number, wk_from_host(number, value));
    if (*WK_PARAMETER[number].unit) {
        const size_t length = strlen(strcat(whole, " "));
        wk_copy_text(whole + length, sizeof whole - length, WK_PARAMETER[number].unit);
    }
    wk_copy_text(text, room, whole);
    return true;
}

static bool wk_from_text(const wk_clap_plugin *clap, uint32_t id, const char *text, double *value) {
    const int number = wk_find_parameter(id);
    float read;
    (void)clap;
    if (number < 0 || !wk_read_value(text, number, &read)) return false;
    *value = read;
    return true;
}

/* Null for any other event. */
static const wk_clap_value_event *wk_value_event(const wk_clap_events *events, uint32_t index) {
    const wk_clap_event *event = events->at(events, index);
    const bool is_value = event && event->space == WK_CLAP_CORE_SPACE && event->type == WK_CLAP_VALUE_EVENT;
    return is_value ? (const wk_clap_value_event *)(const void *)event : NULL;
}

static void wk_obey(wk_plugin *self, const wk_clap_value_event *event) {
    const int number = event ? wk_find_parameter(event->id) : -1;
    if (number >= 0) wk_turn(&self->effect, number, wk_from_host(number, event->value));
}

static void wk_flush(const wk_clap_plugin *clap, const wk_clap_events *events, const void *replies) {
    (void)replies;
    for (uint32_t i = 0, count = events->count(events); i < count; i++) wk_obey(wk_self(clap), wk_value_event(events, i));
}

/* ---- State, latency and tail ---- */

static int64_t wk_transfer_bytes(const void *stream, void *data, size_t size) {
    return ((const wk_clap_stream *)stream)->transfer(stream, data, size);
}

static bool wk_save(const wk_clap_plugin *clap, const wk_clap_stream *stream) {
    return wk_save_state(&wk_self(clap)->effect, wk_transfer_bytes, stream);
}

static bool wk_load(const wk_clap_plugin *clap, const wk_clap_stream *stream) {
    wk_plugin *self = wk_self(clap);
    if (!wk_load_state(&self->effect, wk_transfer_bytes, stream)) return false;
    if (self->host_parameters) self->host_parameters->rescan(self->host, WK_CLAP_RESCAN_VALUES);
    return true;
}

static uint32_t wk_latency(const wk_clap_plugin *clap) { return wk_self(clap)->latency; }
static uint32_t wk_tail(const wk_clap_plugin *clap) { return wk_self(clap)->tail; }

/* ---- The plug-in ---- */

static bool wk_initialize(const wk_clap_plugin *clap) {
    wk_plugin *self = wk_self(clap);
    self->latency_listener = self->host->extension(self->host, "clap.latency");
    self->tail_listener = self->host->extension(self->host, "clap.tail");
    self->host_parameters = self->host->extension(self->host, "clap.params");
    return true;
}

static void wk_deactivate(const wk_clap_plugin *clap) { wk_close(&wk_self(clap)->effect); }

static void wk_destroy(const wk_clap_plugin *clap) {
    wk_deactivate(clap);
    free(wk_self(clap));
}

static bool wk_activate_at(const wk_clap_plugin *clap, double rate, uint32_t fewest_frames, uint32_t most_frames) {
    wk_plugin *self = wk_self(clap);
    const wk_passage *passage = &self->effect.engine.passage;
    const uint32_t latency = self->latency;
    (void)fewest_frames, (void)most_frames;
    if (!wk_activate(&self->effect, rate, self->layout)) return false;
    self->has_new_tail |= self->tail != passage->tail;
    self->tail = passage->tail;
    self->latency = passage->latency;
    if (self->latency != latency && self->latency_listener) self->latency_listener->changed(self->host);
    return true;
}

/* Only the audio thread may tell the host of a new tail. */
static bool wk_start(const wk_clap_plugin *clap) {
    wk_plugin *self = wk_self(clap);
    if (self->has_new_tail && self->tail_listener) self->tail_listener->changed(self->host);
    self->has_new_tail = false;
    return true;
}

static void wk_ignore(const wk_clap_plugin *clap) { (void)clap; }
static void wk_reset(const wk_clap_plugin *clap) { wk_restart(&wk_self(clap)->effect); }

static int32_t wk_process(const wk_clap_plugin *clap, const wk_clap_call *call) {
    wk_plugin *self = wk_self(clap);
    uint32_t done = 0;
    if (!self->effect.engine.is_open || !call->input_count || !call->output_count || !call->outputs->floats ||
        call->inputs->channels != self->layout.inputs || call->outputs->channels != self->layout.outputs)
        return WK_CLAP_FAILED;
    const float *const *sources = (const float *const *)call->inputs->floats;
    for (uint32_t i = 0, count = call->events ? call->events->count(call->events) : 0; i < count; i++) {
        const wk_clap_value_event *event = wk_value_event(call->events, i);
        if (event && event->header.frame > done) {
            const uint32_t end = event->header.frame < call->frames ? event->header.frame : call->frames;
            wk_play(&self->effect, sources, call->outputs->floats, done, end);
            done = end;
        }
        wk_obey(self, event);
    }
    wk_play(&self->effect, sources, call->outputs->floats, done, call->frames);
    call->outputs->constant_channels = 0;
    return WK_CLAP_CONTINUE;
}

static const void *wk_extension(const wk_clap_plugin *clap, const char *id) {
    static const wk_clap_ports ports = {wk_count_ports, wk_describe_port};
    static const wk_clap_layouts layouts = {wk_count_layouts, wk_describe_layout, wk_select_layout};
    static const wk_clap_parameters parameters = {
        wk_count_parameters, wk_describe_parameter, wk_get_value, wk_to_text, wk_from_text, wk_flush,
    };
    static const wk_clap_state state = {wk_save, wk_load};
    static const wk_clap_duration latency = {wk_latency}, tail = {wk_tail};
    static const struct { const char *id; const void *functions; } extensions[] = {
        {"clap.audio-ports", &ports}, {"clap.audio-ports-config", &layouts}, {"clap.params", &parameters},
        {"clap.state", &state},       {"clap.latency", &latency},            {"clap.tail", &tail},
    };
    (void)clap;
    for (size_t i = 0; i < sizeof extensions / sizeof *extensions; i++)
        if (!strcmp(id, extensions[i].id)) return extensions[i].functions;
    return NULL;
}

/* ---- The library ---- */

static const char *const WK_FEATURES[] = {
    "audio-effect",
#if MODEL_CHANNELS == 1
    "mono",
#endif
#if MODEL_CHANNELS <= 2 && MODEL_OUTPUT_CHANNELS <= 2
    "stereo",
#endif
    NULL,
};
static const wk_clap_description WK_DESCRIPTION = {
    WK_CLAP_VERSION, WK_URI, WK_TITLE, WK_VENDOR, "", "", "", WK_RELEASE, WK_MARK, WK_FEATURES,
};

static uint32_t wk_count_plugins(const wk_clap_factory *factory) { return (void)factory, 1; }

static const wk_clap_description *wk_describe_plugin(const wk_clap_factory *factory, uint32_t index) {
    return (void)factory, index ? NULL : &WK_DESCRIPTION;
}

static const wk_clap_plugin *wk_create_plugin(const wk_clap_factory *factory, const wk_clap_host *host, const char *id) {
    wk_plugin *self = host->version.major >= 1 && !strcmp(id, WK_URI) ? wk_resident(sizeof *self) : NULL;
    (void)factory;
    if (!self) return NULL;
    self->clap = (wk_clap_plugin){&WK_DESCRIPTION, self,      wk_initialize, wk_destroy, wk_activate_at, wk_deactivate,
                                  wk_start,        wk_ignore, wk_reset,      wk_process, wk_extension,   wk_ignore};
    self->host = host;
    self->layout = WK_LAYOUT[0];
    self->latency = MODEL_LATENCY;
    self->tail = WK_RECEPTIVE_FIELD;
    wk_create(&self->effect);
    return &self->clap;
}

static bool wk_load_library(const char *path) { return (void)path, true; }
static void wk_unload_library(void) {}

static const void *wk_factory(const char *id) {
    static const wk_clap_factory factory = {wk_count_plugins, wk_describe_plugin, wk_create_plugin};
    return strcmp(id, "clap.plugin-factory") ? NULL : &factory;
}

WK_EXPORT const wk_clap_entry clap_entry = {WK_CLAP_VERSION, wk_load_library, wk_unload_library, wk_factory};
