/* What every host's adapter needs: its controls as knobs, and its channels as frames. */
#include "model.h"
#include "model_floats.h"

/* Hosts may send any number, or leave a control unconnected. */
static inline float wk_setting(const float *control, float low, float high, float standard) {
    if (!control || wk_is_nan(control)) return standard;
    return *control < low ? low : *control > high ? high : *control;
}

static inline int32_t wk_nearest(double value) { return (int32_t)(value + (value < 0 ? -0.5 : 0.5)); }

/* A sample that is not finite becomes 0, since a recurrent model would never recover from it. */
static inline void wk_interleave(float *frames, const float *const *channels, size_t first, size_t count) {
    for (size_t channel = 0; channel < MODEL_CHANNELS; channel++) {
        for (size_t i = 0; i < count; i++) {
            const float *sample = &channels[channel][first + i];
            frames[i * MODEL_CHANNELS + channel] = wk_is_finite(sample) ? *sample : 0;
        }
    }
}

static inline void wk_deinterleave(float *const *channels, const float *frames, size_t first, size_t count) {
    for (size_t channel = 0; channel < MODEL_OUTPUT_CHANNELS; channel++)
        for (size_t i = 0; i < count; i++) channels[channel][first + i] = frames[i * MODEL_OUTPUT_CHANNELS + channel];
}

#include "model_settings.h"
