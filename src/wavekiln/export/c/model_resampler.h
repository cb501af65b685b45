/* `wk.ops.resample` for a ratio that only the host knows. The filter is that operator's, as a table.
 * Time counts in ticks, of which a frame at either rate lasts a whole number, so nothing drifts. */
#include "model_lowpass.h"

typedef struct {
    size_t channels, in_ticks, out_ticks, extra_delay;
    size_t taps;
    float *filters; /* one for each tick of an input frame */
    float *frames;  /* those that outputs still need */
    size_t held;
    uint64_t time; /* of the next output, from the first frame held */
} wk_resampler;

/* The weight at a distance in frames of the lower rate, from a cubic through four entries. */
static double wk_lowpass(double distance) {
    const double place = (distance < 0 ? -distance : distance) * WK_FILTER_DENSITY;
    if (place >= WK_FILTER_RADIUS * WK_FILTER_DENSITY) return 0;
    const float *y = WK_LOWPASS + (size_t)place;
    const double t = place - (double)(size_t)place;
    return t * (t - 1) * ((t + 1) * y[3] - (t - 2) * y[0]) / 6 + (t + 1) * (t - 2) * ((t - 1) * y[1] - t * y[2]) / 2;
}

/* The filter's own delay, in ticks. */
static size_t wk_filter_delay(const wk_resampler *self) {
    return WK_FILTER_RADIUS * (self->in_ticks > self->out_ticks ? self->in_ticks : self->out_ticks);
}

/* The first four fields must be set. One call may then give up to `most` frames. */
static int wk_open_resampler(wk_resampler *self, size_t most) {
    const size_t radius = wk_filter_delay(self);
    self->taps = 2 * radius / self->in_ticks + 1;
    self->filters = wk_resident(self->in_ticks * self->taps * sizeof(float));
    self->frames = wk_resident((2 * self->taps + most) * self->channels * sizeof(float));
    if (!self->filters || !self->frames) return 0;
    for (size_t phase = 0; phase < self->in_ticks; phase++) {
        float *filter = self->filters + phase * self->taps;
        double sum = 0;
        for (size_t tap = 0; tap < self->taps; tap++) {
            const double x = (double)(phase + (self->taps - 1 - tap) * self->in_ticks) / (double)radius - 1;
            sum += filter[tap] = (float)wk_lowpass(WK_FILTER_RADIUS * x);
        }
        for (size_t tap = 0; tap < self->taps; tap++) filter[tap] = (float)(filter[tap] / sum);
    }
    return 1;
}

static void wk_close_resampler(wk_resampler *self) {
    wk_release(self->filters);
    wk_release(self->frames);
}

static void wk_rewind_resampler(wk_resampler *self) {
    self->held = self->taps + self->extra_delay / self->in_ticks;
    self->time = self->held * self->in_ticks - self->extra_delay;
    __builtin_memset(self->frames, 0, self->held * self->channels * sizeof(float));
}

static inline float wk_filtered(const float *filter, const float *samples, size_t taps, size_t stride) {
    float even[4] = {0, 0, 0, 0}, odd[4] = {0, 0, 0, 0}, rest = 0; /* so that few additions wait for another */
    for (; taps >= 8; taps -= 8, filter += 8, samples += 8 * stride) {
        for (size_t lane = 0; lane < 4; lane++) even[lane] += filter[lane] * samples[lane * stride];
        for (size_t lane = 0; lane < 4; lane++) odd[lane] += filter[4 + lane] * samples[(4 + lane) * stride];
    }
    for (size_t tap = 0; tap < taps; tap++) rest += filter[tap] * samples[tap * stride];
    for (size_t lane = 0; lane < 4; lane++) even[lane] += odd[lane];
    return (even[0] + even[2]) + (even[1] + even[3]) + rest;
}

/* Takes `count` frames from `sound`, puts up to `room` in their place, and says how many. */
static size_t wk_resample(wk_resampler *self, float *sound, size_t count, size_t room) {
    const size_t channels = self->channels;
    float *end = self->frames + self->held * channels;
    const size_t stride = self->out_ticks / self->in_ticks, slip = self->out_ticks % self->in_ticks;
    size_t made = 0, newest = (size_t)(self->time / self->in_ticks), phase = (size_t)(self->time % self->in_ticks), spent;
    /* Filtering denormals is slow, and what lies 400 dB down is not missed. */
    for (size_t i = 0; i < count * channels; i++) end[i] = sound[i] > -1e-20f && sound[i] < 1e-20f ? 0 : sound[i];
    self->held += count;
    for (; made < room && newest < self->held; made++) {
        const float *filter = self->filters + phase * self->taps;
        const float *oldest = self->frames + (newest + 1 - self->taps) * channels;
        /* With a stride that it can see, the compiler uses vectors. */
        if (channels == 1) sound[made] = wk_filtered(filter, oldest, self->taps, 1);
        for (size_t channel = 0; channels > 1 && channel < channels; channel++)
            sound[made * channels + channel] = wk_filtered(filter, oldest + channel, self->taps, channels);
        newest += stride;
        if ((phase += slip) >= self->in_ticks) phase -= self->in_ticks, newest++;
    }
    spent = newest + 1 - self->taps;
    self->held -= spent;
    self->time = (uint64_t)(newest - spent) * self->in_ticks + phase;
    __builtin_memmove(self->frames, self->frames + spent * channels, self->held * channels * sizeof(float));
    return made;
}

/* The way from the host's rate to the model's and back. */
typedef struct {
    int is_resampled;
    wk_resampler inward, outward; /* not opened */
    double own_rate;              /* the model's, or else the host's */
    uint32_t latency, tail;       /* in the host's frames; UINT32_MAX is a tail without an end */
} wk_passage;

enum { WK_LOWEST_RATE = 1000, WK_HIGHEST_RATE = 768000 };

static size_t wk_common_divisor(size_t a, size_t b) { return b ? wk_common_divisor(b, a % b) : a; }

/* Returns the reason for a failure, or null. */
static const char *wk_plan_passage(wk_passage *self, double rate) {
    const int is_own = rate >= MODEL_SAMPLE_RATE - 0.5 && rate < MODEL_SAMPLE_RATE + 0.5;
    uint64_t tail = WK_RECEPTIVE_FIELD;
    if (!(is_own && MODEL_SAMPLE_RATE) && !(rate >= WK_LOWEST_RATE && rate <= WK_HIGHEST_RATE))
        return "the host's rate must lie between 1 and 768 kHz";
    *self = (wk_passage){.is_resampled = MODEL_SAMPLE_RATE && !is_own, .own_rate = rate, .latency = MODEL_LATENCY};
    if (self->is_resampled) {
        const size_t hertz = (size_t)(rate + 0.5), divisor = wk_common_divisor(hertz, MODEL_SAMPLE_RATE);
        const size_t host_ticks = MODEL_SAMPLE_RATE / divisor, own_ticks = hertz / divisor;
        self->own_rate = MODEL_SAMPLE_RATE;
        self->inward = (wk_resampler){.channels = MODEL_CHANNELS, .in_ticks = host_ticks, .out_ticks = own_ticks};
        self->outward = (wk_resampler){.channels = MODEL_OUTPUT_CHANNELS, .in_ticks = own_ticks, .out_ticks = host_ticks};
        /* A little more delay on each way makes it whole frames, so the samples are the operator's. */
        const size_t radius = wk_filter_delay(&self->inward);
        self->inward.extra_delay = (own_ticks - radius % own_ticks) % own_ticks;
        const uint64_t delay = 2 * radius + self->inward.extra_delay + (uint64_t)MODEL_LATENCY * own_ticks;
        self->latency = (uint32_t)((delay + host_ticks - 1) / host_ticks);
        self->outward.extra_delay = (size_t)((uint64_t)self->latency * host_ticks - delay);
        tail = (tail * own_ticks + 4 * radius + self->inward.extra_delay) / host_ticks + 2;
    }
    self->tail = WK_RECEPTIVE_FIELD == UINT32_MAX || tail >= INT32_MAX ? UINT32_MAX : (uint32_t)tail;
    return NULL;
}
