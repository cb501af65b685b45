/* The parameters that a host sees, and the ramps that smooth them. */
#include "model.h"
#include "model_floats.h"

typedef enum { WK_REAL, WK_INTEGER, WK_SWITCH } wk_kind;

typedef struct {
    uint32_t id; /* follows from the name, so that it outlives a change to the other parameters */
    const char *label, *unit;
    wk_kind kind;
    float low, high, standard;
} wk_parameter;

/* One size of the model, with the fixed gains that bring it to the wanted levels. */
typedef struct {
    const char *label;
    float size, input_gain, output_gain;
} wk_size;

#include "model_settings.h"

/* These follow the model's own controls. The last is there only with several sizes. */
enum { WK_INPUT_GAIN = WK_CONTROLS, WK_OUTPUT_GAIN, WK_BYPASS, WK_SIZE };

static inline int32_t wk_nearest(double value) { return (int32_t)(value + (value < 0 ? -0.5 : 0.5)); }

/* Hosts may send any number. */
static inline float wk_legal(int number, float value) {
    const wk_parameter *parameter = &WK_PARAMETER[number];
    if (wk_is_nan(&value)) return parameter->standard;
    value = value < parameter->low ? parameter->low : value > parameter->high ? parameter->high : value;
    if (parameter->kind == WK_SWITCH) return value > 0;
    return parameter->kind == WK_INTEGER ? (float)wk_nearest(value) : value;
}

/* A series for the 256th root, so that the plug-in needs no maths library. */
static inline float wk_amplitude(float decibels) {
    const double x = decibels * (2.302585092994046 / 20 / 256);
    double power = 1 + x * (1 + x / 2 * (1 + x / 3 * (1 + x / 4)));
    for (int i = 0; i < 8; i++) power *= power;
    return (float)power;
}

/* A straight line to `target`, which is `left` frames away. */
typedef struct {
    float target, slope;
    size_t left;
} wk_ramp;

static inline float wk_ramp_at(const wk_ramp *ramp, size_t ahead) {
    return ahead < ramp->left ? ramp->target - ramp->slope * (float)(ramp->left - ahead) : ramp->target;
}

static inline void wk_aim(wk_ramp *ramp, float target, size_t frames) {
    if (target != ramp->target) *ramp = (wk_ramp){target, (target - wk_ramp_at(ramp, 0)) / (float)frames, frames};
}

static inline void wk_advance(wk_ramp *ramp, size_t frames) { ramp->left -= frames < ramp->left ? frames : ramp->left; }
