/* The part of CLAP 1's binary interface that an effect needs, so that building needs no SDK. */
#include <stdbool.h>
#include <stdint.h>

typedef struct { uint32_t major, minor, revision; } wk_clap_version;
#define WK_CLAP_VERSION {1, 2, 2}

enum { WK_CLAP_NAME = 256, WK_CLAP_PATH = 1024 };

/* ---- The host ---- */

typedef struct wk_clap_host {
    wk_clap_version version;
    void *own;
    const char *name, *vendor, *url, *release;
    const void *(*extension)(const struct wk_clap_host *, const char *id);
} wk_clap_host;

/* The host's extensions for latency and tail are both this. */
typedef struct { void (*changed)(const wk_clap_host *); } wk_clap_listener;
typedef struct { void (*rescan)(const wk_clap_host *, uint32_t what); } wk_clap_host_parameters;
enum { WK_CLAP_RESCAN_VALUES = 1 };

/* One that is read and one that is written look the same. */
typedef struct wk_clap_stream {
    void *own;
    int64_t (*transfer)(const struct wk_clap_stream *, void *data, uint64_t size);
} wk_clap_stream;

/* ---- One call's sound and events ---- */

typedef struct {
    uint32_t bytes, frame;
    uint16_t space, type;
    uint32_t flags;
} wk_clap_event;
enum { WK_CLAP_CORE_SPACE = 0, WK_CLAP_VALUE_EVENT = 5 };

typedef struct {
    wk_clap_event header;
    uint32_t id;
    void *cookie;
    int32_t note;
    int16_t port, channel, key;
    double value;
} wk_clap_value_event;

typedef struct wk_clap_events {
    void *own;
    uint32_t (*count)(const struct wk_clap_events *);
    const wk_clap_event *(*at)(const struct wk_clap_events *, uint32_t index);
} wk_clap_events;

typedef struct {
    float **floats;
    double **doubles;
    uint32_t channels, latency;
    uint64_t constant_channels;
} wk_clap_buffer;

typedef struct {
    int64_t clock;
    uint32_t frames;
    const void *transport;
    const wk_clap_buffer *inputs;
    wk_clap_buffer *outputs;
    uint32_t input_count, output_count;
    const wk_clap_events *events;
    const void *replies;
} wk_clap_call;
enum { WK_CLAP_FAILED = 0, WK_CLAP_CONTINUE = 1 };

/* ---- The plug-in ---- */

typedef struct {
    wk_clap_version version;
    const char *id, *name, *vendor, *url, *manual, *support, *release, *description;
    const char *const *features;
} wk_clap_description;

typedef struct wk_clap_plugin wk_clap_plugin;
struct wk_clap_plugin {
    const wk_clap_description *description;
    void *own;
    bool (*initialize)(const wk_clap_plugin *);
    void (*destroy)(const wk_clap_plugin *);
    bool (*activate)(const wk_clap_plugin *, double rate, uint32_t fewest_frames, uint32_t most_frames);
    void (*deactivate)(const wk_clap_plugin *);
    bool (*start)(const wk_clap_plugin *);
    void (*stop)(const wk_clap_plugin *);
    void (*reset)(const wk_clap_plugin *);
    int32_t (*process)(const wk_clap_plugin *, const wk_clap_call *);
    const void *(*extension)(const wk_clap_plugin *, const char *id);
    void (*on_main_thread)(const wk_clap_plugin *);
};

typedef struct wk_clap_factory {
    uint32_t (*count)(const struct wk_clap_factory *);
    const wk_clap_description *(*describe)(const struct wk_clap_factory *, uint32_t index);
    const wk_clap_plugin *(*create)(const struct wk_clap_factory *, const wk_clap_host *, const char *id);
} wk_clap_factory;

typedef struct {
    wk_clap_version version;
    bool (*load)(const char *path);
    void (*unload)(void);
    const void *(*factory)(const char *id);
} wk_clap_entry;

/* ---- Its extensions ---- */

typedef struct {
    uint32_t id;
    char name[WK_CLAP_NAME];
    uint32_t flags, channels;
    const char *type;
    uint32_t in_place_partner;
} wk_clap_port;
enum { WK_CLAP_MAIN_PORT = 1 };

typedef struct {
    uint32_t (*count)(const wk_clap_plugin *, bool is_input);
    bool (*describe)(const wk_clap_plugin *, uint32_t index, bool is_input, wk_clap_port *);
} wk_clap_ports;

typedef struct {
    uint32_t id;
    char name[WK_CLAP_NAME];
    uint32_t input_count, output_count;
    bool has_input;
    uint32_t input_channels;
    const char *input_type;
    bool has_output;
    uint32_t output_channels;
    const char *output_type;
} wk_clap_layout;

typedef struct {
    uint32_t (*count)(const wk_clap_plugin *);
    bool (*describe)(const wk_clap_plugin *, uint32_t index, wk_clap_layout *);
    bool (*select)(const wk_clap_plugin *, uint32_t id);
} wk_clap_layouts;

typedef struct {
    uint32_t id, flags;
    void *cookie;
    char name[WK_CLAP_NAME], group[WK_CLAP_PATH];
    double low, high, standard;
} wk_clap_parameter;
enum { WK_CLAP_STEPPED = 1, WK_CLAP_BYPASS = 1 << 4, WK_CLAP_AUTOMATABLE = 1 << 5, WK_CLAP_CHOICE = 1 << 16 };

typedef struct {
    uint32_t (*count)(const wk_clap_plugin *);
    bool (*describe)(const wk_clap_plugin *, uint32_t index, wk_clap_parameter *);
    bool (*value)(const wk_clap_plugin *, uint32_t id, double *value);
    bool (*to_text)(const wk_clap_plugin *, uint32_t id, double value, char *text, uint32_t room);
    bool (*from_text)(const wk_clap_plugin *, uint32_t id, const char *text, double *value);
    void (*flush)(const wk_clap_plugin *, const wk_clap_events *, const void *replies);
} wk_clap_parameters;

typedef struct {
    bool (*save)(const wk_clap_plugin *, const wk_clap_stream *);
    bool (*load)(const wk_clap_plugin *, const wk_clap_stream *);
} wk_clap_state;

/* The extensions for latency and tail are both this. */
typedef struct { uint32_t (*frames)(const wk_clap_plugin *); } wk_clap_duration;
