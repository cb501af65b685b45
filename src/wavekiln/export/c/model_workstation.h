/* What CLAP and VST3 both add to the core: layouts, parameters as text, and the saved state. */
#include <stdio.h>
#include <string.h>

#include "model_effect.h"
#include "model_weights.h"

#ifdef _WIN32
#define WK_EXPORT __declspec(dllexport)
#else
#define WK_EXPORT __attribute__((visibility("default")))
#endif

#define WK_VENDOR "Wavekiln"

/* The first is the default, since every workstation has stereo tracks. */
static const wk_layout WK_LAYOUT[] = {
#if MODEL_CHANNELS == 1 && MODEL_OUTPUT_CHANNELS <= 2
    {2, 2},
#endif
    {MODEL_CHANNELS, MODEL_OUTPUT_CHANNELS},
#if MODEL_CHANNELS == 1 && MODEL_OUTPUT_CHANNELS == 1
    {1, 2},
#endif
};
enum { WK_LAYOUTS = sizeof WK_LAYOUT / sizeof *WK_LAYOUT };

static int wk_activate(wk_effect *effect, double rate, wk_layout layout) {
    const char *problem = wk_open(effect, model_weights, sizeof model_weights, rate, layout);
    /* An export knows the files that it may replace by this mark. */
    if (problem) fprintf(stderr, "%s (" WK_MARK "): %s\n", WK_URI, problem);
    return !problem;
}

/* -1 if there is none. */
static int wk_find_parameter(uint32_t id) {
    int number = WK_PARAMETERS - 1;
    while (number >= 0 && WK_PARAMETER[number].id != id) number--;
    return number;
}

/* Its place among the sizes, which ascend. */
static float wk_nearest_size(float size) {
    int place = 0;
    while (place + 1 < WK_SIZES && 2 * size > WK_SIZE_OF[place].size + WK_SIZE_OF[place + 1].size) place++;
    return (float)place;
}

/* ---- Text ---- */

/* Cuts UTF-8 short between two characters. */
static void wk_copy_text(char *to, size_t room, const char *text) {
    size_t length = strlen(text);
    if (length >= room)
        for (length = room - 1; length && (text[length] & 0xC0) == 0x80;) length--;
    memcpy(to, text, length);
    to[length] = 0;
}

enum { WK_VALUE_TEXT = 32 };

/* Without the unit. */
static void wk_write_value(char text[WK_VALUE_TEXT], int number, float value) {
    const wk_parameter *parameter = &WK_PARAMETER[number];
    int decimals = 0;
    value = wk_legal(number, value);
    for (float steps = parameter->high - parameter->low; parameter->kind == WK_REAL && steps < 1000 && decimals < 12; steps *= 10)
        decimals++;
    if (number == WK_SIZE) wk_copy_text(text, WK_VALUE_TEXT, WK_SIZE_OF[(int)value].label);
    else if (parameter->kind == WK_SWITCH) strcpy(text, value ? "On" : "Off");
    else snprintf(text, WK_VALUE_TEXT, "%.*f", decimals, (double)value);
}

static int wk_read_value(const char *text, int number, float *value) {
    char *end;
    *value = (float)strtod(text, &end);
    if (WK_PARAMETER[number].kind == WK_SWITCH && (!strcmp(text, "On") || !strcmp(text, "Off"))) *value = text[1] == 'n';
    else if (end == text || wk_is_nan(value)) return 0;
    if (number == WK_SIZE) *value = wk_nearest_size(*value / 100);
    *value = wk_legal(number, *value);
    return 1;
}

/* ---- State: "WKS1", a count, and that many pairs of an id and a float32, all little-endian ---- */

/* Reads or writes up to `size` bytes, and says how many. */
typedef int64_t (*wk_transfer)(const void *stream, void *data, size_t size);

typedef struct { char magic[4]; uint32_t count; } wk_state_header;
typedef struct { uint32_t id; float value; } wk_state_entry;
enum { WK_MOST_ENTRIES = 4096 };

static int wk_transfer_all(wk_transfer transfer, const void *stream, void *data, size_t size) {
    for (int64_t moved; size; size -= (size_t)moved, data = (char *)data + moved)
        if ((moved = transfer(stream, data, size)) <= 0 || (uint64_t)moved > size) return 0;
    return 1;
}

/* A size is saved as itself, since its place among the sizes can differ in a later export. */
static int wk_save_state(const wk_effect *effect, wk_transfer write, const void *stream) {
    wk_state_header header = {{'W', 'K', 'S', '1'}, WK_PARAMETERS};
    wk_state_entry entries[WK_PARAMETERS];
    for (int i = 0; i < WK_PARAMETERS; i++) {
        const float value = wk_setting(effect, i);
        entries[i] = (wk_state_entry){WK_PARAMETER[i].id, i == WK_SIZE ? WK_SIZE_OF[(int)value].size : value};
    }
    return wk_transfer_all(write, stream, &header, sizeof header) && wk_transfer_all(write, stream, entries, sizeof entries);
}

/* A damaged state changes nothing. A parameter that it lacks takes its default. */
static int wk_load_state(wk_effect *effect, wk_transfer read, const void *stream) {
    wk_state_header header;
    float values[WK_PARAMETERS];
    if (!wk_transfer_all(read, stream, &header, sizeof header)) return 0;
    if (memcmp(header.magic, "WKS1", 4) || header.count > WK_MOST_ENTRIES) return 0;
    for (int i = 0; i < WK_PARAMETERS; i++) values[i] = WK_PARAMETER[i].standard;
    for (wk_state_entry entry; header.count; header.count--) {
        if (!wk_transfer_all(read, stream, &entry, sizeof entry)) return 0;
        const int number = wk_find_parameter(entry.id);
        if (number >= 0) values[number] = number == WK_SIZE ? wk_nearest_size(entry.value) : entry.value;
    }
    for (int i = 0; i < WK_PARAMETERS; i++) wk_note(effect, i, values[i]);
    wk_announce(effect);
    return 1;
}
