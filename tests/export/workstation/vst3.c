/* Against Travesty, the DISTRHO Plugin Framework's declarations of VST3. */
/* Its view.h uses these names as only C++ allows. */
typedef struct v3_event_handler v3_event_handler;
typedef struct v3_timer_handler v3_timer_handler;

#include <travesty/audio_processor.h>
#include <travesty/component.h>
#include <travesty/edit_controller.h>
#include <travesty/factory.h>

#include "workstation.h"

#define CALL(object, function, ...) (*object)->function(object, ##__VA_ARGS__)

static struct v3_component **component;
static struct v3_audio_processor **processor;
static struct v3_edit_controller **controller;
static v3_param_id ids[MOST_PARAMETERS];
static int32_t parameter_count;
static struct v3_audio_bus_buffers buffers[2];

/* As JSON writes it. */
static void print_text(const int16_t *text) {
    for (; *text; text++) printf("\\u%04x", (uint16_t)*text);
}

static void list_parameters(void) {
    parameter_count = CALL(controller, get_parameter_count);
    for (int32_t i = 0; i < parameter_count; i++) {
        struct v3_param_info info;
        v3_str_128 text;
        double again;
        CHECK(CALL(controller, get_parameter_info, i, &info) == V3_OK);
        const double share = CALL(controller, get_parameter_normalised, ids[i] = info.param_id);
        CHECK(CALL(controller, get_parameter_string_for_value, ids[i], share, text) == V3_OK);
        CHECK(CALL(controller, get_parameter_value_for_string, ids[i], text, &again) == V3_OK);
        CHECK(again == share && share == info.default_normalised_value);
        printf("parameter\t"), print_text(info.title), printf("\t"), print_text(text);
        if (*info.units) printf(" "), print_text(info.units);
        for (int end = 0; end < 2; end++) printf("\t%g", CALL(controller, normalised_parameter_to_plain, ids[i], end));
        printf("\t%d\t%d\t%u\n", info.step_count > 0, !!(info.flags & V3_PARAM_IS_BYPASS), ids[i]);
    }
}

static void choose_layout(uint32_t inputs, uint32_t outputs) {
    v3_speaker_arrangement in = inputs == 1 ? V3_SPEAKER_M : 3, out = outputs == 1 ? V3_SPEAKER_M : 3, surround = 63;
    struct v3_bus_info bus;
    CHECK(CALL(processor, set_bus_arrangements, &surround, 1, &surround, 1) == V3_FALSE);
    CHECK(CALL(processor, set_bus_arrangements, &in, 1, &out, 1) == V3_OK);
    for (int side = 0; side < 2; side++) {
        CHECK(CALL(component, get_bus_count, V3_AUDIO, side) == 1 && !CALL(component, get_bus_count, V3_EVENT, side));
        CHECK(CALL(component, get_bus_info, V3_AUDIO, side, 0, &bus) == V3_OK);
        CHECK((buffers[side].num_channels = bus.channel_count) == (int32_t)(side ? outputs : inputs));
    }
}

static void open_plugin(const char *path, double rate, uint32_t inputs, uint32_t outputs) {
    struct v3_plugin_factory **first = ((void *(*)(void))symbol(path, "GetPluginFactory"))();
    struct v3_plugin_factory_3 **factory;
    struct v3_class_info_3 about;
    struct v3_process_setup setup = {V3_REALTIME, V3_SAMPLE_32, 3000, rate};
    void *none;
    CHECK(CALL(first, query_interface, v3_plugin_factory_3_iid, (void **)&factory) == V3_OK);
    CHECK(CALL(factory, num_classes) == 1 && CALL(factory, get_class_info_utf16, 0, &about) == V3_OK);
    printf("title\t"), print_text(about.name), printf("\n");
    CHECK(CALL(factory, create_instance, about.class_id, v3_component_iid, (void **)&component) == V3_OK);
    CHECK(CALL(component, initialize, NULL) == V3_OK);
    CHECK(CALL(component, query_interface, v3_audio_processor_iid, (void **)&processor) == V3_OK);
    CHECK(CALL(processor, query_interface, v3_edit_controller_iid, (void **)&controller) == V3_OK);
    CHECK(CALL(controller, query_interface, v3_midi_mapping_iid, &none) == (v3_result)V3_NO_INTERFACE && !none);
    list_parameters();
    choose_layout(inputs, outputs);
    CHECK(CALL(processor, can_process_sample_size, V3_SAMPLE_64) == V3_FALSE);
    CHECK(CALL(processor, setup_processing, &setup) == V3_OK && CALL(component, set_active, 1) == V3_OK);
    CHECK(CALL(processor, set_processing, 1) == V3_OK);
    printf("latency\t%u\ntail\t%u\n", CALL(processor, get_latency_samples), CALL(processor, get_tail_samples));
}

/* Every parameter has a queue in every call, though most are empty. */
typedef struct {
    struct v3_param_value_queue *functions;
    v3_param_id id;
    int32_t count;
    event points[MOST_EVENTS];
} queue;
static queue queues[MOST_PARAMETERS];

static v3_param_id queue_id(void *self) { return ((queue *)self)->id; }
static int32_t count_points(void *self) { return ((queue *)self)->count; }

static v3_result point_at(void *self, int32_t i, int32_t *frame, double *share) {
    *frame = (int32_t)((queue *)self)->points[i].frame;
    *share = CALL(controller, plain_parameter_to_normalised, queue_id(self), ((queue *)self)->points[i].value);
    return V3_OK;
}

static int32_t count_queues(void *self) { return (void)self, parameter_count; }
static struct v3_param_value_queue **queue_at(void *self, int32_t i) { return (void)self, &queues[i].functions; }

static void play(float **in, float **out, uint32_t frames, const event *events, size_t count) {
    static struct v3_param_value_queue functions = {.get_param_id = queue_id, .get_point_count = count_points, .get_point = point_at};
    static struct v3_param_changes list = {.get_param_count = count_queues, .get_param_data = queue_at}, *changes = &list;
    struct v3_process_data call = {V3_REALTIME, V3_SAMPLE_32, (int32_t)frames, 1, 1, buffers, buffers + 1, .input_params = &changes};
    buffers[0].channel_buffers_32 = in, buffers[1].channel_buffers_32 = out;
    for (int32_t i = 0; i < parameter_count; i++) queues[i].functions = &functions, queues[i].id = ids[i], queues[i].count = 0;
    for (; count; count--, events++) queues[events->number].points[queues[events->number].count++] = *events;
    CHECK(CALL(processor, process, &call) == V3_OK);
}

static v3_result read_bytes(void *self, void *data, int32_t size, int32_t *moved) {
    return (void)self, *moved = read_state(data, (size_t)size), V3_OK;
}

static v3_result write_bytes(void *self, void *data, int32_t size, int32_t *moved) {
    return (void)self, *moved = write_state(data, (size_t)size), V3_OK;
}

static struct v3_bstream stream_functions = {.read = read_bytes, .write = write_bytes}, *stream = &stream_functions;

static void reset(void) { CALL(processor, set_processing, 0), CALL(processor, set_processing, 1); }
static int load(void) { return CALL(component, set_state, &stream) == V3_OK; }
static void save(void) { CHECK(CALL(component, get_state, &stream) == V3_OK); }

static void close_plugin(void) {
    CHECK(CALL(component, set_active, 0) == V3_OK && CALL(component, terminate) == V3_OK);
    CHECK(CALL(controller, unref) == 2 && CALL(processor, unref) == 1 && CALL(component, unref) == 0);
}

const format VST3 = {open_plugin, play, reset, load, save, close_plugin};
