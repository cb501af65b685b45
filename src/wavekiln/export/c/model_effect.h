/* The core of every export: the model between two gains, with a bypass, at any rate, without clicks.
 *
 * Gains, the bypass and continuous knobs follow ramps. A size or a stepped knob cannot, so a second
 * voice takes the new setting, listens until it has caught up with the signal, and is faded in.
 *
 * Only `wk_open` and `wk_close` allocate, and `wk_prepare` is slow. The rest suits an audio thread. */
#include "model_parameters.h"

#include "model_memory.h"
#include "model_resampler.h"
#include "model_support.h"
#include "model_voice.h"

#define WK_CHUNK ((size_t)MODEL_BLOCK * (1 + 255 / MODEL_BLOCK)) /* the most frames at a time */
#define WK_RAMP_SECONDS 0.04
#define WK_LONGEST_CATCH_UP_SECONDS 0.5
enum { WK_KNOB_FRAMES = 16 }; /* A model takes one value of a knob per call, so ramps are stairs. */
enum { WK_MOST_LANES = 2 };

/* The host's channels: the model's own, or up to two on each side of a model that takes one. */
typedef struct { uint32_t inputs, outputs; } wk_layout;
#define WK_OWN_LAYOUT ((wk_layout){MODEL_CHANNELS, MODEL_OUTPUT_CHANNELS})

/* One path through the model. A mono model has two on a stereo track. */
typedef struct {
    wk_voice voices[WK_VOICES];
    wk_resampler inward, outward;
    float *in, *out;
} wk_lane;

/* What exists from `wk_open` to `wk_close`. */
typedef struct {
    const void *weights;
    size_t weights_bytes;
    wk_layout layout;
    wk_passage passage;
    wk_lane lanes[WK_MOST_LANES];
    size_t lane_count;
    size_t room; /* frames in each buffer of a lane, and in the next two */
    float *scratch, *incoming;
    float *dry; /* a ring of the host's frames, so that the bypass is as late as the model */
    size_t dry_frames, dry_cursor;

    wk_ramp ramps[WK_SIZE + 1]; /* one per parameter; those of gains hold amplitudes */
    size_t ramp_frames, stair_left;
    float values[WK_VOICES][WK_CONTROLS + 1];
    float settled_values[WK_CONTROLS + 1]; /* with which the voices warmed up */
    wk_knobs knobs[WK_VOICES];
    int heard; /* the voice; in a change, the outgoing one */
    size_t change_left, change_frames, fade_frames; /* at the model's rate */
    int is_open, has_played;
} wk_engine;

typedef struct {
    float settings[WK_PARAMETERS]; /* Any thread may use these and the next, through the functions. */
    int has_news;
    wk_engine engine;
} wk_effect;

/* ---- Settings ---- */

static inline float wk_setting(const wk_effect *self, int number) {
    float value;
    __atomic_load(&self->settings[number], &value, __ATOMIC_RELAXED);
    return value;
}

/* The sound follows at the next start, or after `wk_announce`. */
static inline void wk_note(wk_effect *self, int number, float value) {
    value = wk_legal(number, value);
    __atomic_store(&self->settings[number], &value, __ATOMIC_RELAXED);
}

static inline void wk_announce(wk_effect *self) { __atomic_store_n(&self->has_news, 1, __ATOMIC_RELEASE); }

static void wk_follow(wk_engine *self, int number, float value) {
    const int is_gain = number == WK_INPUT_GAIN || number == WK_OUTPUT_GAIN;
    if (self->is_open) wk_aim(&self->ramps[number], is_gain ? wk_amplitude(value) : value, self->ramp_frames);
}

/* For the audio thread. The sound follows from the next frame on. */
static void wk_turn(wk_effect *self, int number, float value) {
    wk_note(self, number, value);
    wk_follow(&self->engine, number, wk_legal(number, value));
}

static void wk_follow_settings(wk_effect *self) {
    for (int i = 0; i < WK_PARAMETERS; i++) wk_follow(&self->engine, i, wk_setting(self, i));
}

/* Makes an effect of zeroed memory. */
static void wk_create(wk_effect *self) {
    for (int i = 0; i < WK_PARAMETERS; i++) self->settings[i] = WK_PARAMETER[i].standard;
}

/* ---- Starting and ending ---- */

static int wk_wanted_size(const wk_engine *self) { return (int)self->ramps[WK_SIZE].target; }

static void wk_take_knobs(wk_engine *self, int voice) {
    for (int i = 0; i < WK_CONTROLS; i++)
        self->values[voice][i] = WK_PARAMETER[i].kind == WK_REAL ? wk_ramp_at(&self->ramps[i], 0) : self->ramps[i].target;
    wk_turn_knobs(&self->knobs[voice], self->values[voice]);
}

static void wk_restart_voices(wk_engine *self, int voice) {
    wk_take_knobs(self, voice);
    for (size_t i = 0; i < self->lane_count; i++) wk_restart_voice(&self->lanes[i].voices[voice], wk_wanted_size(self));
}

/* Before the first frame there is nothing to be smooth with. */
static void wk_jump_to_settings(wk_engine *self) {
    for (int i = 0; i < WK_PARAMETERS; i++) self->ramps[i].left = 0;
    for (int voice = 0; voice < WK_VOICES; voice++) wk_take_knobs(self, voice);
}

/* A recurrent model's state has settled on its knobs, though. A jump from those values gives a
 * click that can reach full scale, even in silence. */
static void wk_glide_from_settled_knobs(wk_engine *self) {
    for (int i = 0; i < WK_CONTROLS && WK_RECEPTIVE_FIELD == UINT32_MAX; i++) {
        const float target = self->ramps[i].target;
        if (WK_PARAMETER[i].kind != WK_REAL) continue;
        self->ramps[i].target = self->settled_values[i];
        wk_aim(&self->ramps[i], target, self->ramp_frames);
    }
}

/* Back to the start of a signal. */
static void wk_restart(wk_effect *effect) {
    wk_engine *self = &effect->engine;
    if (!self->is_open) return;
    wk_follow_settings(effect);
    self->has_played = 0;
    self->change_left = self->stair_left = 0;
    __builtin_memset(self->dry, 0, self->dry_frames * self->layout.inputs * sizeof(float));
    for (size_t i = 0; i < self->lane_count && self->passage.is_resampled; i++) {
        wk_rewind_resampler(&self->lanes[i].inward);
        wk_rewind_resampler(&self->lanes[i].outward);
    }
}

/* Warms every voice up with the present settings, and restarts. Returns why it failed, or null. */
static const char *wk_prepare(wk_effect *effect) {
    wk_engine *self = &effect->engine;
    const char *problem = NULL;
    wk_restart(effect);
    wk_jump_to_settings(self);
    __builtin_memcpy(self->settled_values, self->values[0], sizeof self->settled_values);
    for (size_t i = 0; i < self->lane_count; i++)
        for (int voice = 0; voice < WK_VOICES && !problem; voice++)
            problem = wk_prepare_voice(&self->lanes[i].voices[voice], self->weights, self->weights_bytes, &self->knobs[voice]);
    return problem;
}

/* The settings stay. */
static void wk_close(wk_effect *effect) {
    wk_engine *self = &effect->engine;
    for (wk_lane *lane = self->lanes; lane < self->lanes + WK_MOST_LANES; lane++) {
        for (int voice = 0; voice < WK_VOICES; voice++) wk_close_voice(&lane->voices[voice]);
        wk_close_resampler(&lane->inward);
        wk_close_resampler(&lane->outward);
        wk_release(lane->in);
        wk_release(lane->out);
    }
    wk_release(self->scratch);
    wk_release(self->incoming);
    wk_release(self->dry);
    __builtin_memset(self, 0, sizeof *self);
}

static int wk_allocate_buffers(wk_engine *self) {
    const size_t in_bytes = self->room * MODEL_CHANNELS * sizeof(float);
    const size_t out_bytes = self->room * MODEL_OUTPUT_CHANNELS * sizeof(float);
    for (wk_lane *lane = self->lanes; lane < self->lanes + self->lane_count; lane++) {
        lane->inward = self->passage.inward;
        lane->outward = self->passage.outward;
        if (self->passage.is_resampled &&
            !(wk_open_resampler(&lane->inward, WK_CHUNK) && wk_open_resampler(&lane->outward, self->room)))
            return 0;
        for (int voice = 0; voice < WK_VOICES; voice++)
            if (!wk_open_voice(&lane->voices[voice])) return 0;
        if (!(lane->in = wk_resident(in_bytes)) || !(lane->out = wk_resident(out_bytes))) return 0;
    }
    self->dry = wk_resident(self->dry_frames * self->layout.inputs * sizeof(float));
    self->scratch = wk_resident(in_bytes);
    self->incoming = wk_resident(out_bytes);
    return self->dry && self->scratch && self->incoming;
}

/* Borrows `weights`. Returns the reason for a failure, or null. */
static const char *wk_open(wk_effect *effect, const void *weights, size_t bytes, double rate, wk_layout layout) {
    wk_engine *self = &effect->engine;
    const char *problem;
    if (!WK_IS_SUPPORTED) return "it was built for a newer processor";
    wk_close(effect);
    if ((problem = wk_plan_passage(&self->passage, rate))) return problem;
    const double own_rate = self->passage.own_rate;
    const size_t catch_up = MODEL_LATENCY + (size_t)(WK_LONGEST_CATCH_UP_SECONDS * own_rate);
    self->weights = weights;
    self->weights_bytes = bytes;
    self->layout = layout;
    self->lane_count = MODEL_CHANNELS == 1 && MODEL_OUTPUT_CHANNELS == 1 ? layout.inputs : 1;
    self->room = (size_t)((double)WK_CHUNK * (own_rate > rate ? own_rate / rate : 1) * 1.001) + 2;
    self->dry_frames = self->passage.latency + WK_CHUNK;
    self->ramp_frames = 1 + (size_t)(WK_RAMP_SECONDS * rate);
    self->fade_frames = 1 + (size_t)(WK_RAMP_SECONDS * own_rate);
    self->change_frames = self->fade_frames + (catch_up > WK_RECEPTIVE_FIELD ? WK_RECEPTIVE_FIELD : catch_up);
    self->is_open = 1;
    if ((problem = wk_allocate_buffers(self) ? wk_prepare(effect) : WK_NO_MEMORY)) wk_close(effect);
    return problem;
}

/* ---- Playing ---- */

static void wk_begin_any_change(wk_engine *self) {
    int differs = self->lanes[0].voices[self->heard].size != wk_wanted_size(self);
    for (int i = 0; i < WK_CONTROLS; i++)
        differs |= WK_PARAMETER[i].kind != WK_REAL && self->values[self->heard][i] != self->ramps[i].target;
    if (!differs || self->change_left) return;
    wk_restart_voices(self, (self->heard + 1) % WK_VOICES);
    self->change_left = self->change_frames;
}

/* Moves the continuous knobs if a stair begins, and says for how many of `frames` they then stay. */
static size_t wk_climb(wk_engine *self, size_t frames) {
    int is_moving = 0;
    for (int i = 0; i < WK_CONTROLS && !self->stair_left; i++) {
        if (WK_PARAMETER[i].kind != WK_REAL || !self->ramps[i].left) continue;
        is_moving = 1;
        wk_advance(&self->ramps[i], WK_KNOB_FRAMES);
        for (int voice = 0; voice < WK_VOICES; voice++) self->values[voice][i] = wk_ramp_at(&self->ramps[i], 0);
    }
    for (int voice = 0; voice < WK_VOICES && is_moving; voice++) wk_turn_knobs(&self->knobs[voice], self->values[voice]);
    if (is_moving) self->stair_left = WK_KNOB_FRAMES;
    if (!self->stair_left) return frames;
    if (frames > self->stair_left) frames = self->stair_left;
    self->stair_left -= frames;
    return frames;
}

static void wk_read_chunk(wk_engine *self, const float *const *sources, size_t first, size_t count) {
    const size_t inputs = self->layout.inputs;
    for (size_t i = 0, place = self->dry_cursor; i < count; i++, place = place + 1 < self->dry_frames ? place + 1 : 0) {
        const float gain = wk_ramp_at(&self->ramps[WK_INPUT_GAIN], i);
        float *dry = self->dry + place * inputs;
        for (size_t channel = 0; channel < inputs; channel++) {
            const float *sample = sources && sources[channel] ? sources[channel] + first + i : NULL;
            dry[channel] = sample && wk_is_finite(sample) ? *sample : 0;
        }
        if (inputs > self->lane_count * MODEL_CHANNELS) self->lanes[0].in[i] = gain * (0.5f * dry[0] + 0.5f * dry[1]);
        else for (size_t channel = 0; channel < inputs; channel++)
            self->lanes[channel / MODEL_CHANNELS].in[i * MODEL_CHANNELS + channel % MODEL_CHANNELS] = gain * dry[channel];
    }
    wk_advance(&self->ramps[WK_INPUT_GAIN], count);
}

/* Says how many frames the model took. */
static size_t wk_play_lane(wk_engine *self, wk_lane *lane, size_t count) {
    const size_t frames = self->passage.is_resampled ? wk_resample(&lane->inward, lane->in, count, self->room) : count;
    wk_play_voice(&lane->voices[self->heard], lane->in, self->scratch, lane->out, frames);
    if (self->change_left) {
        wk_play_voice(&lane->voices[(self->heard + 1) % WK_VOICES], lane->in, self->scratch, self->incoming, frames);
        for (size_t i = 0; i < frames * MODEL_OUTPUT_CHANNELS; i++) {
            const size_t frame = i / MODEL_OUTPUT_CHANNELS, left = frame < self->change_left ? self->change_left - frame : 0;
            const float old = (float)left / (float)self->fade_frames;
            if (old < 1) lane->out[i] = old * lane->out[i] + (1 - old) * self->incoming[i];
        }
    }
    if (self->passage.is_resampled) wk_resample(&lane->outward, lane->out, frames, count);
    return frames;
}

static void wk_write_chunk(wk_engine *self, float *const *sinks, size_t first, size_t count) {
    const size_t inputs = self->layout.inputs;
    const wk_ramp level = self->ramps[WK_OUTPUT_GAIN], bypass = self->ramps[WK_BYPASS];
    for (size_t channel = 0; channel < self->layout.outputs; channel++) {
        const float *wet = self->lanes[channel % self->lane_count].out + channel % MODEL_OUTPUT_CHANNELS;
        const float *dry = self->dry + channel % inputs;
        size_t place = (self->dry_cursor + WK_CHUNK) % self->dry_frames;
        for (size_t i = 0; i < count && sinks[channel]; i++, place = place + 1 < self->dry_frames ? place + 1 : 0) {
            const float share = wk_ramp_at(&bypass, i), gain = (1 - share) * wk_ramp_at(&level, i);
            sinks[channel][first + i] = gain * wet[i * MODEL_OUTPUT_CHANNELS] + share * dry[place * inputs];
        }
    }
    self->dry_cursor = (self->dry_cursor + count) % self->dry_frames;
    wk_advance(&self->ramps[WK_OUTPUT_GAIN], count);
    wk_advance(&self->ramps[WK_BYPASS], count);
}

/* Plays the frames from `first` to `end` of an open effect. A missing source is silent. Every channel
 * of a chunk is read before any is written, so they may share buffers. */
static void wk_play(wk_effect *effect, const float *const *sources, float *const *sinks, size_t first, size_t end) {
    wk_engine *self = &effect->engine;
    if (__atomic_exchange_n(&effect->has_news, 0, __ATOMIC_ACQUIRE)) wk_follow_settings(effect);
    if (first < end && !self->has_played) {
        wk_jump_to_settings(self);
        wk_glide_from_settled_knobs(self);
        wk_restart_voices(self, self->heard);
        self->has_played = 1;
    }
    for (size_t count, taken = 0; first < end; first += count) {
        wk_begin_any_change(self);
        count = wk_climb(self, end - first < WK_CHUNK ? end - first : WK_CHUNK);
        wk_read_chunk(self, sources, first, count);
        for (size_t i = 0; i < self->lane_count; i++) taken = wk_play_lane(self, &self->lanes[i], count);
        wk_write_chunk(self, sinks, first, count);
        if (self->change_left && taken >= self->change_left) self->heard = (self->heard + 1) % WK_VOICES;
        self->change_left -= taken < self->change_left ? taken : self->change_left;
    }
}
