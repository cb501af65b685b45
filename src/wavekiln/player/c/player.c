/* Opening, playing and closing a capture. */
#include "player_engine.h"

#include <stdio.h>

#include "model_denormals.h"

void *player_wk_allocate(player_t *self, int64_t count, size_t item_bytes) {
    unsigned char *block = NULL;
    if ((uint64_t)count < SIZE_MAX / 2 / item_bytes) block = calloc((size_t)count * item_bytes + 3 * ALIGNMENT, 1);
    if (!block) return NULL;
    memcpy(block, &self->allocations, sizeof self->allocations);
    self->allocations = block;
    return block + 2 * ALIGNMENT - (uintptr_t)block % ALIGNMENT;
}

static wk_status refuse(player_problem_t *problem, wk_status status, const char *reason) {
    snprintf(problem->text, sizeof problem->text, "%s", reason);
    return status;
}

static const target *find_target(const char *name) {
    for (const target *each = player_wk_targets; each->name; each++)
        if ((!name || !strcmp(name, each->name)) && (!each->is_supported || each->is_supported())) return each;
    return NULL;
}

static wk_status play_silence(player_t *self, int64_t frames) {
    const size_t inputs = (size_t)self->info.channels * BLOCK;
    float *sound = calloc(inputs + (size_t)self->info.output_channels * BLOCK, sizeof *sound);
    if (!sound) return WK_OUT_OF_MEMORY;
    /* Even a call without frames lets compiled code finish its own warming up. */
    player_process(self, sound, sound + inputs, (size_t)(frames % BLOCK));
    for (; frames >= BLOCK; frames -= BLOCK) player_process(self, sound, sound + inputs, BLOCK);
    free(sound);
    return WK_OK;
}

static wk_status start(player_t *self, const plan *wanted, const target *chosen) {
    int64_t silence = 0;
    self->info = wanted->info;
    self->info.target = chosen->name;
    WK_TRY(player_wk_start_compiled(self, wanted, chosen, &silence));
    self->info.is_compiled = self->engine != NULL;
    if (!self->engine) WK_TRY(player_wk_start_general(self, wanted, chosen->kernels, &silence));
    WK_TRY(play_silence(self, silence));
    if (!(self->prewarmed = player_wk_allocate(self, (int64_t)self->state_bytes, 1))) return WK_OUT_OF_MEMORY;
    memcpy(self->prewarmed, self->state, self->state_bytes);
    player_reset(self); /* This writes to every page, so that none faults on the audio thread. */
    return WK_OK;
}

static wk_status open_plan(player_t **self, const plan *wanted, const player_options_t *options, player_problem_t *problem) {
    const target *chosen = find_target(options->target);
    const player_info_t *info = &wanted->info;
    wk_status status;
    if (!chosen)
        return refuse(problem, WK_NOT_SUPPORTED, options->target ? "the player lacks that target, or this processor cannot run it"
                                                                 : "this processor runs none of the player's targets");
    if (wk_most(info->channels, info->output_channels) > options->most_channels) {
        snprintf(problem->text, sizeof problem->text, "the capture has %d channel(s) in and %d out, but the program takes at most %d",
                 (int)info->channels, (int)info->output_channels, (int)options->most_channels);
        return WK_NOT_SUPPORTED;
    }
    status = (*self = calloc(1, sizeof **self)) != NULL ? start(*self, wanted, chosen) : WK_OUT_OF_MEMORY;
    if (status == WK_OK) return WK_OK;
    player_close(*self);
    *self = NULL;
    return refuse(problem, status, status == WK_NOT_SUPPORTED ? "the capture needs more than 1 GiB of state, which is the limit"
                                                              : "there is not enough memory for the capture");
}

player_options_t player_default_options(void) {
    const player_options_t options = {1, 1, NULL};
    return options;
}

/* By its bits, since a compiler's flags can make a comparison with NaN succeed. */
static int is_fraction(double size) {
    const float rounded = (float)size;
    return wk_is_finite(&rounded) && size >= 0 && size <= 1;
}

wk_status player_open_with(player_t **self, const void *file, size_t size, const player_options_t *options,
                           player_problem_t *problem) {
    const player_options_t usual = player_default_options();
    player_problem_t unread;
    wk_status status;
    plan wanted;
    if (!options) options = &usual;
    if (!problem) problem = &unread;
    problem->text[0] = 0;
    if (self) *self = NULL;
    if (!self || (!file && size)) return refuse(problem, WK_NULL_POINTER, "a pointer is null");
    if (!is_fraction(options->size)) return refuse(problem, WK_OUT_OF_RANGE, "size must be between 0 and 1");
    status = player_wk_read_plan(&wanted, file ? file : "", size, AS_CAPTURE, options->size, problem);
    if (status == WK_OK) status = open_plan(self, &wanted, options, problem);
    player_wk_free_plan(&wanted);
    return status;
}

wk_status player_open(player_t **self, const void *file, size_t size) { return player_open_with(self, file, size, NULL, NULL); }

const player_info_t *player_info(const player_t *self) { return self ? &self->info : NULL; }

void player_process(player_t *self, const float *in, float *out, size_t frames) {
    float_mode callers, ours;
    if (!self || !in || !out) return;
    READ_MODE(callers);
    ours = callers | FLUSH_DENORMALS;
    if (ours != callers) WRITE_MODE(ours);
    self->process(self->engine, in, out, frames);
    if (ours != callers) WRITE_MODE(callers);
}

void player_reset(player_t *self) {
    if (self) memcpy(self->state, self->prewarmed, self->state_bytes);
}

void player_close(player_t *self) {
    while (self && self->allocations) {
        void *block = self->allocations;
        memcpy(&self->allocations, block, sizeof block);
        free(block);
    }
    free(self);
}
