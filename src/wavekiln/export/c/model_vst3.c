/* The model as a VST3 plug-in: one object that is component, processor and controller. */
#include "model_vst3_abi.h"
#include "model_workstation.h"

typedef struct wk_plugin wk_plugin;

/* The host holds the address of one of these for each interface. */
typedef struct {
    const void *functions;
    wk_plugin *owner;
} wk_face;

struct wk_plugin {
    wk_face component, processor, controller, needs;
    uint32_t references;
    uint64_t speakers[2]; /* in and out */
    wk_layout layout;
    double rate;
    wk_passage passage; /* Hosts may ask for the latency before they activate. */
    wk_effect effect;
};

static wk_plugin *wk_self(void *face) { return ((wk_face *)face)->owner; }
static int wk_is(const unsigned char *id, const wk_vst3_id other) { return !memcmp(id, other, sizeof(wk_vst3_id)); }
static wk_vst3_result wk_answer(int is_so) { return is_so ? WK_VST3_YES : WK_VST3_NO; }
static wk_vst3_result wk_agree(void *face) { return (void)face, WK_VST3_YES; }
static wk_vst3_result wk_accept(void *face, void *unused) { return (void)face, (void)unused, WK_VST3_YES; }

/* From valid UTF-8 to UTF-16, cut short between two characters. */
static void wk_widen(uint16_t *to, size_t room, const char *text) {
    for (const unsigned char *next = (const unsigned char *)text; *next;) {
        const int more = (*next >= 0xC0) + (*next >= 0xE0) + (*next >= 0xF0);
        uint32_t code = *next++ & (more ? 0x3F >> more : 0x7F);
        for (int i = 0; i < more; i++) code = code << 6 | (*next++ & 0x3F);
        if (room <= 1u + (more == 3)) break;
        if (more == 3) *to++ = (uint16_t)(0xD7C0 + (code >> 10)), code = 0xDC00 + (code & 0x3FF), room--;
        *to++ = (uint16_t)code, room--;
    }
    *to = 0;
}

static uint32_t wk_retain(void *face) { return __atomic_add_fetch(&wk_self(face)->references, 1, __ATOMIC_RELAXED); }

static uint32_t wk_let_go(void *face) {
    wk_plugin *self = wk_self(face);
    const uint32_t left = __atomic_sub_fetch(&self->references, 1, __ATOMIC_ACQ_REL);
    if (!left) wk_close(&self->effect), free(self);
    return left;
}

static wk_vst3_result wk_query(void *face, const unsigned char *id, void **found) {
    wk_plugin *self = wk_self(face);
    *found = NULL;
    if (wk_is(id, WK_VST3_UNKNOWN) || wk_is(id, WK_VST3_BASE) || wk_is(id, WK_VST3_COMPONENT)) *found = &self->component;
    if (wk_is(id, WK_VST3_PROCESSOR)) *found = &self->processor;
    if (wk_is(id, WK_VST3_CONTROLLER)) *found = &self->controller;
    if (wk_is(id, WK_VST3_NEEDS)) *found = &self->needs;
    return *found ? (wk_retain(face), WK_VST3_YES) : WK_VST3_NO_INTERFACE;
}

#define WK_UNKNOWN {wk_query, wk_retain, wk_let_go}

/* ---- The component ---- */

static wk_vst3_result wk_no_class(void *face, void *id) { return (void)face, (void)id, WK_VST3_NO; }
static wk_vst3_result wk_set_mode(void *face, int32_t mode) { return (void)face, (void)mode, WK_VST3_NOT_IMPLEMENTED; }
static wk_vst3_result wk_route(void *face, void *from, void *to) { return (void)face, (void)from, (void)to, WK_VST3_NOT_IMPLEMENTED; }

static int32_t wk_count_buses(void *face, int32_t medium, int32_t direction) {
    return (void)face, (void)direction, medium == WK_VST3_AUDIO;
}

static wk_vst3_result wk_describe_bus(void *face, int32_t medium, int32_t direction, int32_t index, wk_vst3_bus *bus) {
    const wk_layout layout = wk_self(face)->layout;
    const int is_input = direction == WK_VST3_INPUT;
    if (medium != WK_VST3_AUDIO || index) return WK_VST3_INVALID;
    *bus = (wk_vst3_bus){medium, direction, (int32_t)(is_input ? layout.inputs : layout.outputs), {0}, 0, WK_VST3_ACTIVE_BUS};
    wk_widen(bus->name, 128, is_input ? "In" : "Out");
    return WK_VST3_YES;
}

static wk_vst3_result wk_activate_bus(void *face, int32_t medium, int32_t direction, int32_t index, uint8_t is_active) {
    (void)face, (void)direction, (void)is_active;
    return medium != WK_VST3_AUDIO || index ? WK_VST3_INVALID : WK_VST3_YES;
}

static wk_vst3_result wk_set_active(void *face, uint8_t is_active) {
    wk_plugin *self = wk_self(face);
    if (!is_active) wk_close(&self->effect);
    return wk_answer(!is_active || wk_activate(&self->effect, self->rate, self->layout));
}

static int64_t wk_read_bytes(const void *stream, void *data, size_t size) {
    int32_t moved = 0;
    (*(const wk_vst3_stream *const *)stream)->read((void *)(uintptr_t)stream, data, (int32_t)size, &moved);
    return moved;
}

static int64_t wk_write_bytes(const void *stream, void *data, size_t size) {
    int32_t moved = 0;
    (*(const wk_vst3_stream *const *)stream)->write((void *)(uintptr_t)stream, data, (int32_t)size, &moved);
    return moved;
}

static wk_vst3_result wk_load(void *face, void *stream) {
    return wk_answer(stream && wk_load_state(&wk_self(face)->effect, wk_read_bytes, stream));
}

static wk_vst3_result wk_save(void *face, void *stream) {
    return wk_answer(stream && wk_save_state(&wk_self(face)->effect, wk_write_bytes, stream));
}

static const wk_vst3_component WK_COMPONENT = {
    WK_UNKNOWN, wk_accept, wk_agree, wk_no_class, wk_set_mode, wk_count_buses, wk_describe_bus,
    wk_route, wk_activate_bus, wk_set_active, wk_load, wk_save,
};

/* ---- The controller ---- */

static double wk_share_of(int number, double value) {
    const double low = WK_PARAMETER[number].low;
    return (wk_legal(number, (float)value) - low) / (WK_PARAMETER[number].high - low);
}

/* Each step of a stepped parameter has an equal part of the range. */
static float wk_value_of(int number, double share) {
    const wk_parameter *parameter = &WK_PARAMETER[number];
    const double span = (double)parameter->high - parameter->low;
    if (parameter->kind == WK_REAL || !(share >= 0 && share < 1)) return wk_legal(number, (float)(parameter->low + share * span));
    return (float)(parameter->low + (double)(int32_t)(share * (span + 1)));
}

static int32_t wk_count_parameters(void *face) { return (void)face, WK_PARAMETERS; }

static wk_vst3_result wk_describe_parameter(void *face, int32_t index, wk_vst3_parameter *described) {
    (void)face;
    if (index < 0 || index >= WK_PARAMETERS) return WK_VST3_INVALID;
    const wk_parameter *own = &WK_PARAMETER[index];
    *described = (wk_vst3_parameter){.id = own->id, .standard = wk_share_of(index, own->standard), .flags = WK_VST3_AUTOMATABLE};
    if (own->kind != WK_REAL) described->steps = (int32_t)own->high - (int32_t)own->low;
    if (index == WK_BYPASS) described->flags |= WK_VST3_BYPASS;
    if (index == WK_SIZE) described->flags |= WK_VST3_CHOICE;
    wk_widen(described->name, 128, own->label);
    wk_widen(described->short_name, 128, own->label);
    wk_widen(described->unit, 128, own->unit);
    return WK_VST3_YES;
}

static wk_vst3_result wk_to_text(void *face, uint32_t id, double share, uint16_t *text) {
    const int number = wk_find_parameter(id);
    char narrow[WK_VALUE_TEXT];
    (void)face;
    if (number < 0) return WK_VST3_INVALID;
    wk_write_value(narrow, number, wk_value_of(number, share));
    wk_widen(text, 128, narrow);
    return WK_VST3_YES;
}

static wk_vst3_result wk_from_text(void *face, uint32_t id, uint16_t *text, double *share) {
    const int number = wk_find_parameter(id);
    char narrow[WK_VALUE_TEXT] = "";
    float value;
    (void)face;
    for (int i = 0; i < WK_VALUE_TEXT - 1 && text[i] && text[i] < 0x80; i++) narrow[i] = (char)text[i];
    if (number < 0 || !wk_read_value(narrow, number, &value)) return WK_VST3_NO;
    *share = wk_share_of(number, value);
    return WK_VST3_YES;
}

static double wk_to_value(void *face, uint32_t id, double share) {
    const int number = wk_find_parameter(id);
    return (void)face, number < 0 ? share : wk_value_of(number, share);
}

static double wk_to_share(void *face, uint32_t id, double value) {
    const int number = wk_find_parameter(id);
    return (void)face, number < 0 ? value : wk_share_of(number, value);
}

static double wk_share(void *face, uint32_t id) {
    const int number = wk_find_parameter(id);
    return number < 0 ? 0 : wk_share_of(number, wk_setting(&wk_self(face)->effect, number));
}

/* This call lags behind automation, so a sound that is playing follows only the processor's queues. */
static wk_vst3_result wk_set_share(void *face, uint32_t id, double share) {
    const int number = wk_find_parameter(id);
    if (number < 0) return WK_VST3_INVALID;
    wk_note(&wk_self(face)->effect, number, wk_value_of(number, share));
    return WK_VST3_YES;
}

static void *wk_no_view(void *face, const char *name) { return (void)face, (void)name, NULL; }

/* The component's state is all that there is, and the controller shares it. */
static const wk_vst3_controller WK_CONTROLLER = {
    WK_UNKNOWN, wk_accept, wk_agree, wk_accept, wk_accept, wk_accept, wk_count_parameters, wk_describe_parameter,
    wk_to_text, wk_from_text, wk_to_value, wk_to_share, wk_share, wk_set_share, wk_accept, wk_no_view,
};

/* ---- The processor ---- */

static uint32_t wk_count_speakers(uint64_t mask) { return mask ? 1 + wk_count_speakers(mask & (mask - 1)) : 0; }

static uint64_t wk_usual_speakers(uint32_t channels) {
    return channels == 1 ? WK_VST3_MONO_SPEAKER : ((uint64_t)1 << channels) - 1;
}

static wk_vst3_result wk_set_speakers(void *face, uint64_t *inputs, int32_t input_count, uint64_t *outputs, int32_t output_count) {
    wk_plugin *self = wk_self(face);
    if (input_count != 1 || output_count != 1 || self->effect.engine.is_open) return WK_VST3_NO;
    for (const wk_layout *layout = WK_LAYOUT; layout < WK_LAYOUT + WK_LAYOUTS; layout++) {
        if (layout->inputs != wk_count_speakers(*inputs) || layout->outputs != wk_count_speakers(*outputs)) continue;
        self->layout = *layout;
        self->speakers[0] = *inputs, self->speakers[1] = *outputs;
        return WK_VST3_YES;
    }
    return WK_VST3_NO;
}

static wk_vst3_result wk_speakers(void *face, int32_t direction, int32_t index, uint64_t *mask) {
    if (index) return WK_VST3_INVALID;
    *mask = wk_self(face)->speakers[direction != WK_VST3_INPUT];
    return WK_VST3_YES;
}

static wk_vst3_result wk_takes_samples(void *face, int32_t type) { return (void)face, wk_answer(type == WK_VST3_FLOAT32); }
static uint32_t wk_latency(void *face) { return wk_self(face)->passage.latency; }
static uint32_t wk_tail(void *face) { return wk_self(face)->passage.tail; }

static wk_vst3_result wk_set_up(void *face, wk_vst3_setup *setup) {
    wk_plugin *self = wk_self(face);
    const int is_new = setup->rate != self->rate;
    if (setup->sample_type != WK_VST3_FLOAT32) return WK_VST3_NO;
    self->rate = setup->rate;
    if (wk_plan_passage(&self->passage, self->rate)) return WK_VST3_NO;
    /* Some hosts change the rate of an active plug-in, which must not play on at the old one. */
    return is_new && self->effect.engine.is_open ? wk_set_active(face, 1) : WK_VST3_YES;
}

static wk_vst3_result wk_set_processing(void *face, uint8_t is_processing) {
    if (is_processing) wk_restart(&wk_self(face)->effect);
    return WK_VST3_YES;
}

/* Obeys the points up to `frame` that `cursors` have not passed, and returns the next one's frame. */
static int32_t wk_obey(wk_plugin *self, const wk_vst3_changes **changes, int32_t frame, int32_t *cursors) {
    int32_t next = INT32_MAX;
    for (int32_t i = 0, count = changes ? (*changes)->count(changes) : 0; i < count; i++) {
        const wk_vst3_queue **queue = (*changes)->queue(changes, i);
        const int number = queue ? wk_find_parameter((*queue)->id(queue)) : -1;
        int32_t time;
        double share;
        for (; number >= 0 && cursors[number] < (*queue)->count(queue); cursors[number]++) {
            if ((*queue)->point(queue, cursors[number], &time, &share) != WK_VST3_YES) continue;
            if (time > frame) {
                if (time < next) next = time;
                break;
            }
            wk_turn(&self->effect, number, wk_value_of(number, share));
        }
    }
    return next;
}

/* A call without sound only brings parameters. */
static wk_vst3_result wk_process(void *face, wk_vst3_call *call) {
    wk_plugin *self = wk_self(face);
    const int has_sound = call->frames > 0 && call->output_count > 0 && call->outputs->channels && call->outputs->samples;
    const int has_input = has_sound && call->input_count > 0 && call->inputs->channels;
    const int can_play = has_sound && self->effect.engine.is_open && call->sample_type == WK_VST3_FLOAT32 &&
                         (uint32_t)call->outputs->channels == self->layout.outputs &&
                         (!has_input || (uint32_t)call->inputs->channels == self->layout.inputs);
    int32_t cursors[WK_PARAMETERS] = {0};
    for (int32_t done = 0, end; can_play && done < call->frames; done = end) {
        end = wk_obey(self, call->changes, done, cursors);
        if (end > call->frames) end = call->frames;
        wk_play(&self->effect, has_input ? (const float *const *)call->inputs->samples : NULL, call->outputs->samples,
                (size_t)done, (size_t)end);
    }
    wk_obey(self, call->changes, INT32_MAX, cursors);
    if (can_play) call->outputs->silent_channels = 0;
    return wk_answer(can_play || !has_sound);
}

static const wk_vst3_processor WK_PROCESSOR = {
    WK_UNKNOWN, wk_set_speakers, wk_speakers, wk_takes_samples, wk_latency, wk_set_up, wk_set_processing, wk_process, wk_tail,
};

static uint32_t wk_nothing(void *face) { return (void)face, 0; }
static const wk_vst3_needs WK_NEEDS = {WK_UNKNOWN, wk_nothing};

/* ---- The library ---- */

#define WK_CATEGORY "Audio Module Class"
#define WK_INTERFACE_RELEASE "VST 3.7.0"
static const wk_vst3_id WK_CLASS = WK_CLASS_ID;

static wk_vst3_result wk_query_factory(void *factory, const unsigned char *id, void **found) {
    *found = wk_is(id, WK_VST3_UNKNOWN) ? factory : NULL;
    for (size_t i = 0; i < sizeof WK_VST3_FACTORIES / sizeof *WK_VST3_FACTORIES; i++)
        if (wk_is(id, WK_VST3_FACTORIES[i])) *found = factory;
    return *found ? WK_VST3_YES : WK_VST3_NO_INTERFACE;
}

static uint32_t wk_lasts_forever(void *factory) { return (void)factory, 1; }
static int32_t wk_count_classes(void *factory) { return (void)factory, 1; }

static wk_vst3_result wk_describe_maker(void *factory, wk_vst3_maker *maker) {
    *maker = (wk_vst3_maker){WK_VENDOR, "", "", WK_VST3_UNICODE};
    return wk_agree(factory);
}

static wk_vst3_result wk_describe_class(void *factory, int32_t index, wk_vst3_class *described) {
    if (index) return WK_VST3_INVALID;
    *described = (wk_vst3_class){WK_CLASS_ID, INT32_MAX, WK_CATEGORY, ""};
    wk_copy_text(described->name, sizeof described->name, WK_TITLE);
    return wk_agree(factory);
}

static wk_vst3_result wk_describe_long_class(void *factory, int32_t index, wk_vst3_long_class *described) {
    *described = (wk_vst3_long_class){.kinds = "Fx", .vendor = WK_VENDOR, .release = WK_RELEASE,
                                      .interface_release = WK_INTERFACE_RELEASE};
    return wk_describe_class(factory, index, &described->first);
}

static wk_vst3_result wk_describe_wide_class(void *factory, int32_t index, wk_vst3_wide_class *described) {
    if (index) return WK_VST3_INVALID;
    *described = (wk_vst3_wide_class){.id = WK_CLASS_ID, .most_instances = INT32_MAX, .category = WK_CATEGORY, .kinds = "Fx"};
    wk_widen(described->name, 64, WK_TITLE);
    wk_widen(described->vendor, 64, WK_VENDOR);
    wk_widen(described->release, 64, WK_RELEASE);
    wk_widen(described->interface_release, 64, WK_INTERFACE_RELEASE);
    return wk_agree(factory);
}

static wk_vst3_result wk_create_plugin(void *factory, const unsigned char *class_id, const unsigned char *id, void **made) {
    wk_plugin *self;
    wk_vst3_result result;
    (void)factory, *made = NULL;
    if (!wk_is(class_id, WK_CLASS)) return WK_VST3_NO_INTERFACE;
    if (!(self = wk_resident(sizeof *self))) return WK_VST3_NO_MEMORY;
    self->component = (wk_face){&WK_COMPONENT, self};
    self->processor = (wk_face){&WK_PROCESSOR, self};
    self->controller = (wk_face){&WK_CONTROLLER, self};
    self->needs = (wk_face){&WK_NEEDS, self};
    self->references = 1;
    self->layout = WK_LAYOUT[0];
    self->speakers[0] = wk_usual_speakers(self->layout.inputs);
    self->speakers[1] = wk_usual_speakers(self->layout.outputs);
    self->rate = MODEL_SAMPLE_RATE ? MODEL_SAMPLE_RATE : 48000;
    wk_plan_passage(&self->passage, self->rate);
    wk_create(&self->effect);
    result = wk_query(&self->component, id, made);
    wk_let_go(&self->component);
    return result;
}

WK_EXPORT void *GetPluginFactory(void) {
    static const wk_vst3_factory functions = {
        {wk_query_factory, wk_lasts_forever, wk_lasts_forever}, wk_describe_maker, wk_count_classes, wk_describe_class,
        wk_create_plugin, wk_describe_long_class, wk_describe_wide_class, wk_accept,
    };
    static const wk_vst3_factory *factory = &functions;
    return &factory;
}

/* Hosts refuse a library without its system's pair of these. */
#if defined(_WIN32)
WK_EXPORT _Bool InitDll(void) { return 1; }
WK_EXPORT _Bool ExitDll(void) { return 1; }
#elif defined(__APPLE__)
WK_EXPORT _Bool bundleEntry(void *bundle) { return (void)bundle, 1; }
WK_EXPORT _Bool bundleExit(void) { return 1; }
#else
WK_EXPORT _Bool ModuleEntry(void *library) { return (void)library, 1; }
WK_EXPORT _Bool ModuleExit(void) { return 1; }
#endif
