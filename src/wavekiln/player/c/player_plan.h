/* A capture as a list of steps over signals. Files that compute alike get equal steps, however
 * their configs are spelt, so a plan also tells which compiled code suits a file. */
#ifndef PLAYER_PLAN_H
#define PLAYER_PLAN_H

#include <stdlib.h>
#include <string.h>

#include "model_program.h"
#include "player.h"
#include "player_constants.h"

#define NONE (-1)

/* Some rows of a signal, which has one for each channel. Without a signal they are silent. */
typedef struct { int32_t signal, row; } view;

typedef struct {
    int64_t channels;
    int64_t keep; /* the past frames that its readers need */
} signal_shape;

/* Its arrays are places among the plan's weights. */
typedef struct {
    int64_t inputs, outputs, taps, dilation, groups;
    int64_t stored_inputs; /* of one group in the file, where slimming has dropped none */
    int64_t weights, bias, batch_norm;
    int64_t is_response; /* It then has one channel, and its newest tap is first. */
} convolution;

/* One of the pointwise kernels. */
typedef struct {
    int64_t kernel;
    int64_t slopes; /* a place among the plan's slopes, if each channel has its own */
    int64_t weight; /* the place of its one number, if that is trained */
    float numbers[4];
} pointwise;

enum { STEP_CONVOLUTION, STEP_POINTWISE, STEP_LSTM };

/* Plans are compared by their bytes, so a step has no gaps and its unused fields are zero. */
typedef struct {
    int32_t kind, rows;
    view out, a, b, c; /* a convolution reads `a`, and adds `b` if there is one */
    convolution conv;  /* an LSTM layer has only inputs, outputs and weights */
    pointwise function;
} step;

#define LIST(type) struct { type *items; size_t count, capacity; }

typedef struct {
    LIST(step) steps;
    LIST(signal_shape) signals; /* the first is the input */
    LIST(float) weights;        /* those of each model, before those of the models inside it */
    LIST(float) slopes;
    view output;
    int64_t silence; /* frames of prewarming */
    /* Whether prewarming has to be played. If not, it leaves each signal constant. */
    int has_transient;
    player_info_t info;
} plan;

/* An outline is a file that has the count of each list of weights in its place. */
typedef enum { AS_CAPTURE, AS_OUTLINE } file_form;

/* Free the plan even if reading fails. */
WK_PRIVATE wk_status player_wk_read_plan(plan *result, const void *file, size_t bytes, file_form form,
                                         double size, player_problem_t *problem);
WK_PRIVATE void player_wk_free_plan(plan *old);

#endif
