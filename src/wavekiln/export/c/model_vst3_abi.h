/* The part of VST 3's binary interface that an effect needs on a 64-bit system, so that building
 * needs no SDK. An interface is the address of a pointer to its table of functions. */
#include <stdint.h>

typedef int32_t wk_vst3_result;
typedef uint16_t wk_vst3_text[128]; /* UTF-16 */
typedef unsigned char wk_vst3_id[16];

#define WK_BYTE(word, n) ((unsigned char)((uint32_t)(word) >> 8 * (n)))
#define WK_BIG_END(word) WK_BYTE(word, 3), WK_BYTE(word, 2), WK_BYTE(word, 1), WK_BYTE(word, 0)

/* Windows has COM's results, and its order of an id's bytes. */
#ifdef _WIN32
#define WK_VST3_ID(a, b, c, d) \
    {WK_BYTE(a, 0), WK_BYTE(a, 1), WK_BYTE(a, 2), WK_BYTE(a, 3), \
     WK_BYTE(b, 2), WK_BYTE(b, 3), WK_BYTE(b, 0), WK_BYTE(b, 1), WK_BIG_END(c), WK_BIG_END(d)}
#define WK_VST3_RESULT(com, other) ((wk_vst3_result)(com))
#else
#define WK_VST3_ID(a, b, c, d) {WK_BIG_END(a), WK_BIG_END(b), WK_BIG_END(c), WK_BIG_END(d)}
#define WK_VST3_RESULT(com, other) (other)
#endif

enum {
    WK_VST3_YES = 0,
    WK_VST3_NO = 1,
    WK_VST3_NO_INTERFACE = WK_VST3_RESULT(0x80004002, -1),
    WK_VST3_INVALID = WK_VST3_RESULT(0x80070057, 2),
    WK_VST3_NOT_IMPLEMENTED = WK_VST3_RESULT(0x80004001, 3),
    WK_VST3_NO_MEMORY = WK_VST3_RESULT(0x8007000E, 6)
};

static const wk_vst3_id WK_VST3_UNKNOWN = WK_VST3_ID(0x00000000, 0x00000000, 0xC0000000, 0x00000046);
static const wk_vst3_id WK_VST3_BASE = WK_VST3_ID(0x22888DDB, 0x156E45AE, 0x8358B348, 0x08190625);
static const wk_vst3_id WK_VST3_COMPONENT = WK_VST3_ID(0xE831FF31, 0xF2D54301, 0x928EBBEE, 0x25697802);
static const wk_vst3_id WK_VST3_PROCESSOR = WK_VST3_ID(0x42043F99, 0xB7DA453C, 0xA569E79D, 0x9AAEC33D);
static const wk_vst3_id WK_VST3_CONTROLLER = WK_VST3_ID(0xDCD7BBE3, 0x7742448D, 0xA874AACC, 0x979C759E);
static const wk_vst3_id WK_VST3_NEEDS = WK_VST3_ID(0x2A654303, 0xEF764E3D, 0x95B5FE83, 0x730EF6D0);
static const wk_vst3_id WK_VST3_FACTORIES[] = {
    WK_VST3_ID(0x7A4D811C, 0x52114A1F, 0xAED9D2EE, 0x0B43BF9F),
    WK_VST3_ID(0x0007B650, 0xF24B4C0B, 0xA464EDB9, 0xF00B2ABB),
    WK_VST3_ID(0x4555A2AB, 0xC1234E57, 0x9B122910, 0x36878931),
};

/* Every table starts with these. */
typedef struct {
    wk_vst3_result (*query)(void *, const unsigned char *id, void **found);
    uint32_t (*retain)(void *), (*release)(void *);
} wk_vst3_unknown;

/* ---- The host's objects ---- */

typedef struct {
    wk_vst3_unknown unknown;
    wk_vst3_result (*read)(void *, void *data, int32_t size, int32_t *moved);
    wk_vst3_result (*write)(void *, void *data, int32_t size, int32_t *moved);
} wk_vst3_stream;

/* One parameter's values during a call. */
typedef struct {
    wk_vst3_unknown unknown;
    uint32_t (*id)(void *);
    int32_t (*count)(void *);
    wk_vst3_result (*point)(void *, int32_t index, int32_t *frame, double *value);
} wk_vst3_queue;

typedef struct {
    wk_vst3_unknown unknown;
    int32_t (*count)(void *);
    const wk_vst3_queue **(*queue)(void *, int32_t index);
} wk_vst3_changes;

/* ---- The component: buses and state ---- */

enum { WK_VST3_AUDIO = 0, WK_VST3_INPUT = 0, WK_VST3_ACTIVE_BUS = 1 };

typedef struct {
    int32_t medium, direction, channels;
    wk_vst3_text name;
    int32_t is_auxiliary;
    uint32_t flags;
} wk_vst3_bus;

typedef struct {
    wk_vst3_unknown unknown;
    wk_vst3_result (*initialize)(void *, void *host), (*terminate)(void *);
    wk_vst3_result (*controller_class)(void *, void *id);
    wk_vst3_result (*set_mode)(void *, int32_t mode);
    int32_t (*count_buses)(void *, int32_t medium, int32_t direction);
    wk_vst3_result (*describe_bus)(void *, int32_t medium, int32_t direction, int32_t index, wk_vst3_bus *);
    wk_vst3_result (*route)(void *, void *from, void *to);
    wk_vst3_result (*activate_bus)(void *, int32_t medium, int32_t direction, int32_t index, uint8_t is_active);
    wk_vst3_result (*set_active)(void *, uint8_t is_active);
    wk_vst3_result (*load)(void *, void *stream), (*save)(void *, void *stream);
} wk_vst3_component;

/* ---- The processor ---- */

enum { WK_VST3_FLOAT32 = 0, WK_VST3_MONO_SPEAKER = 1 << 19 };

typedef struct {
    int32_t mode, sample_type, most_frames;
    double rate;
} wk_vst3_setup;

typedef struct {
    int32_t channels;
    uint64_t silent_channels;
    float **samples;
} wk_vst3_buffer;

typedef struct {
    int32_t mode, sample_type, frames, input_count, output_count;
    wk_vst3_buffer *inputs, *outputs;
    const wk_vst3_changes **changes;
} wk_vst3_call;

typedef struct {
    wk_vst3_unknown unknown;
    wk_vst3_result (*set_speakers)(void *, uint64_t *inputs, int32_t input_count, uint64_t *outputs, int32_t output_count);
    wk_vst3_result (*speakers)(void *, int32_t direction, int32_t index, uint64_t *mask);
    wk_vst3_result (*takes_samples)(void *, int32_t sample_type);
    uint32_t (*latency)(void *);
    wk_vst3_result (*set_up)(void *, wk_vst3_setup *);
    wk_vst3_result (*set_processing)(void *, uint8_t is_processing);
    wk_vst3_result (*process)(void *, wk_vst3_call *);
    uint32_t (*tail)(void *);
} wk_vst3_processor;

/* What the processor wants to know of the transport. */
typedef struct {
    wk_vst3_unknown unknown;
    uint32_t (*flags)(void *);
} wk_vst3_needs;

/* ---- The controller: parameters, which hosts hold as shares from 0 to 1 ---- */

enum { WK_VST3_AUTOMATABLE = 1, WK_VST3_CHOICE = 1 << 3, WK_VST3_BYPASS = 1 << 16 };

typedef struct {
    uint32_t id;
    wk_vst3_text name, short_name, unit;
    int32_t steps;
    double standard;
    int32_t group, flags;
} wk_vst3_parameter;

typedef struct {
    wk_vst3_unknown unknown;
    wk_vst3_result (*initialize)(void *, void *host), (*terminate)(void *);
    wk_vst3_result (*load_component)(void *, void *stream), (*load)(void *, void *stream), (*save)(void *, void *stream);
    int32_t (*count)(void *);
    wk_vst3_result (*describe)(void *, int32_t index, wk_vst3_parameter *);
    wk_vst3_result (*to_text)(void *, uint32_t id, double share, uint16_t *text);
    wk_vst3_result (*from_text)(void *, uint32_t id, uint16_t *text, double *share);
    double (*to_value)(void *, uint32_t id, double share), (*to_share)(void *, uint32_t id, double value);
    double (*share)(void *, uint32_t id);
    wk_vst3_result (*set_share)(void *, uint32_t id, double share);
    wk_vst3_result (*set_handler)(void *, void *handler);
    void *(*create_view)(void *, const char *name);
} wk_vst3_controller;

/* ---- The factory ---- */

enum { WK_VST3_UNICODE = 1 << 4 };

typedef struct {
    char vendor[64], url[256], email[128];
    int32_t flags;
} wk_vst3_maker;

typedef struct {
    wk_vst3_id id;
    int32_t most_instances;
    char category[32], name[64];
} wk_vst3_class;

typedef struct {
    wk_vst3_class first;
    uint32_t flags;
    char kinds[128], vendor[64], release[64], interface_release[64];
} wk_vst3_long_class;

typedef struct {
    wk_vst3_id id;
    int32_t most_instances;
    char category[32];
    uint16_t name[64];
    uint32_t flags;
    char kinds[128];
    uint16_t vendor[64], release[64], interface_release[64];
} wk_vst3_wide_class;

typedef struct {
    wk_vst3_unknown unknown;
    wk_vst3_result (*describe_maker)(void *, wk_vst3_maker *);
    int32_t (*count)(void *);
    wk_vst3_result (*describe)(void *, int32_t index, wk_vst3_class *);
    wk_vst3_result (*create)(void *, const unsigned char *class_id, const unsigned char *id, void **made);
    wk_vst3_result (*describe_long)(void *, int32_t index, wk_vst3_long_class *);
    wk_vst3_result (*describe_wide)(void *, int32_t index, wk_vst3_wide_class *);
    wk_vst3_result (*set_host)(void *, void *host);
} wk_vst3_factory;
