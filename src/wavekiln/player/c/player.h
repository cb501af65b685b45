/* Plays Neural Amp Modeler captures, from the bytes of their files. Written by Wavekiln. */
#ifndef PLAYER_H
#define PLAYER_H

#include "player_status.h"

#ifdef __cplusplus
extern "C" {
#endif

/* An open capture. Instances are independent; use each from one thread at a time. */
typedef struct player_wk_capture player_t;

typedef struct {
    double size;           /* of a container or a slimmable WaveNet, from 0 to 1 */
    int32_t most_channels; /* on either side; a capture with more is refused */
    const char *target;    /* null for the fastest that this processor runs */
} player_options_t;

/* Why a capture was refused, as one line of ASCII. */
typedef struct { char text[256]; } player_problem_t;

typedef struct {
    int32_t is_stated;
    double decibels;
} player_level_t;

typedef struct {
    double sample_rate; /* in Hz; 0 if the file does not say, and then 48,000 is customary */
    int32_t channels, output_channels;
    player_level_t loudness;         /* of the output, for the trainer's test clip */
    player_level_t input_level_dbu;  /* of a sine that peaks at full scale on the input */
    player_level_t output_level_dbu; /* the same for the output */
    const char *target;
    int32_t is_compiled; /* It has code for its own architecture, and not the general kernels. */
} player_info_t;

/* Opens a mono capture at full size, and prewarms it. `file` is not needed afterwards. This
 * allocates, so keep it off the audio thread. A broken file gives WK_DAMAGED_WEIGHTS, and one that
 * the player cannot run WK_NOT_SUPPORTED. After a failure, `*self` is null. */
wk_status player_open(player_t **self, const void *file, size_t size);

/* The same with options, and with the reason for a failure. Either may be null. */
wk_status player_open_with(player_t **self, const void *file, size_t size,
                           const player_options_t *options, player_problem_t *problem);
player_options_t player_default_options(void);

/* The result lasts until the capture is closed. */
const player_info_t *player_info(const player_t *self);

/* Takes any number of interleaved frames at the capture's rate, and adds no latency. `in` may
 * equal `out` unless the output has more channels. It makes no allocation, lock or system call. */
void player_process(player_t *self, const float *in, float *out, size_t frames);

/* Returns to the prewarmed state. This too is safe on the audio thread. */
void player_reset(player_t *self);

void player_close(player_t *self);

#ifdef __cplusplus
}
#endif
#endif
