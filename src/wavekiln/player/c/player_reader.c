/* From a .nam file to a plan. It follows Wavekiln's Python importer, and refuses the same files. */
#include "player_plan.h"

#include <float.h>
#include <stdarg.h>
#include <stdio.h>

#include "player_json.h"
#include "player_fields.h"
#include "player_parts.h"
#include "player_wavenet.h"

enum { WAVENET, LSTM, CONVNET, LINEAR, SEQUENTIAL, CONTAINER };

static const char *const architectures[] = {"WaveNet", "LSTM", "ConvNet", "Linear", "Sequential", "SlimmableContainer", NULL};

/* The models of one file share its sample rate and its limits. */
typedef struct {
    plan *plan;
    file_form form;
    int64_t models;
} reader;

static ports read_model(reader *r, field envelope, view input, double size, int depth);

/* ---- The other architectures ---- */

static ports read_lstm(builder *b, field config, view x) {
    const int64_t inputs = width_or(member(config, "in_channels"), 1), outputs = width_or(member(config, "out_channels"), 1);
    const int64_t hidden = width(member(config, "hidden_size")), layers = integer(member(config, "num_layers"), 0, LIMIT_LAYERS);
    const double rate = b->plan->info.sample_rate ? b->plan->info.sample_rate : CUSTOMARY_RATE;
    ports model = {inputs, outputs, 0, (int64_t)(rate / 2), no_view};
    convolution head;
    expect_width(member(config, "input_size"), inputs, "the same as in_channels");
    for (int64_t i = 0; i < layers; i++) {
        step cell = new_step(STEP_LSTM, hidden, new_signal(b, hidden), x, no_view, no_view);
        cell.conv.inputs = i ? hidden : inputs;
        cell.conv.outputs = hidden;
        /* The matrix, the bias, and the two first states. */
        cell.conv.weights = take(b, 4 * hidden * (cell.conv.inputs + hidden) + 6 * hidden);
        x = add_step(b, cell);
        b->plan->has_transient = 1;
    }
    head = read_conv(b, hidden, outputs, 1, 1, NULL, 1);
    model.output = new_signal(b, outputs);
    if (layers) convolve(b, head, model.output, x, no_view);
    else apply(b, plain(KERNEL_COPY), wk_least(inputs, outputs), model.output, x);
    if (!layers && outputs > inputs) apply(b, plain(KERNEL_COPY), outputs - inputs, from_row(model.output, inputs), no_view);
    return model;
}

static void check_variances(builder *b, size_t first_step) {
    for (size_t i = first_step; i < b->plan->steps.count && is_building(b) && b->plan->weights.items; i++) {
        const step *each = &b->plan->steps.items[i];
        if (each->kind != STEP_CONVOLUTION || each->conv.batch_norm == NONE) continue;
        for (int64_t row = 0; row < each->rows; row++) {
            const float *norm = b->plan->weights.items + each->conv.batch_norm;
            if (norm[each->rows + row] <= -norm[4 * each->rows])
                complain(b->weights, WK_DAMAGED_WEIGHTS, "gives block %ld a variance that is not positive", (long)(i - first_step) / 2);
        }
    }
}

static ports read_convnet(builder *b, field config, view x) {
    const field dilations = member(config, "dilations"), groups = member(config, "groups");
    const int64_t channels = width(member(config, "channels"));
    const int normalises = boolean(member(config, "batchnorm"));
    const size_t first_step = b->plan->steps.count;
    ports model = {width_or(member(config, "in_channels"), 1), width_or(member(config, "out_channels"), 1), 0, 0, no_view};
    int64_t entering = model.inputs;
    activation only;
    memset(&only, 0, sizeof only);
    read_activation(b, &only, member(config, "activation"), channels);
    entries(dilations, LIMIT_LAYERS);
    EACH_ENTRY(dilation, dilations) {
        convolution conv = read_conv(b, entering, channels, 2, frames(dilation), &groups, !normalises);
        if (normalises) conv.batch_norm = take(b, 4 * channels + 1);
        x = convolved(b, conv, x);
        apply(b, only.function, channels, x, x);
        entering = channels;
    }
    model.output = convolved(b, read_conv(b, channels, model.outputs, 1, 1, NULL, 1), x);
    finish_weights(b); /* With a wrong count, the variances would be other numbers. */
    check_variances(b, first_step);
    model.lookback = total_lookback(b, config);
    model.prewarm = 1 + model.lookback;
    return model;
}

static ports read_linear(builder *b, field config, view x) {
    const int64_t inputs = width_or(member(config, "in_channels"), 1), outputs = width_or(member(config, "out_channels"), 1);
    const field taps = member(config, "receptive_field");
    const int64_t sharers = inputs == outputs ? inputs : 1, length = frames(taps);
    ports model = {inputs, outputs, length - 1, 0, no_view};
    convolution responses;
    view term;
    if (inputs != outputs && wk_least(inputs, outputs) > 1)
        complain(config, WK_DAMAGED_WEIGHTS, "has %ld channels in and %ld out, but Linear needs equal counts, or one channel "
                 "on either side", (long)inputs, (long)outputs);
    responses = read_conv(b, inputs / sharers, outputs / sharers, length, 1, NULL, boolean(member(config, "bias")));
    check_limit(taps, "needs", model.lookback * inputs, "numbers of history", LIMIT_HISTORY);
    model.output = new_signal(b, outputs);
    term = new_signal(b, 1);
    for (int64_t row = 0; row < wk_most(inputs, outputs); row++) {
        const int64_t own = sharers > 1 ? 0 : row;
        const int is_added = row >= outputs;
        convolution one = {1, 1, length, 1, 1, 1, responses.weights + own * length, NONE, NONE, 1};
        if (responses.bias != NONE && !is_added) one.bias = responses.bias + own;
        convolve(b, one, is_added ? term : from_row(model.output, row), from_row(x, row % inputs), no_view);
        if (is_added) combine(b, KERNEL_ADD, 1, model.output, model.output, term, no_view);
    }
    return model;
}

/* ---- Models that hold others ---- */

/* What one model plays while it warms up reaches the next, so all start from zeros. */
static ports read_sequence(reader *r, field models, view x, int depth) {
    ports whole = {0, 0, 0, 0, x};
    int64_t lookback = 0;
    entries(models, LIMIT_MODELS);
    EACH_ENTRY(entry, models) {
        const ports model = read_model(r, entry, whole.output, 1, depth + 1);
        if (!whole.inputs) whole.inputs = model.inputs;
        else if (model.inputs != whole.outputs)
            complain(entry, WK_DAMAGED_WEIGHTS, "takes %ld channel(s), but the model before it gives %ld", (long)model.inputs, (long)whole.outputs);
        whole.outputs = model.outputs, whole.output = model.output;
        whole.prewarm += model.prewarm, lookback += model.lookback;
    }
    check_limit(models, "need", lookback, "past frames", LIMIT_LOOKBACK);
    r->plan->has_transient = 1;
    return whole;
}

static field chosen_submodel(field submodels, double size) {
    field chosen = first_entry(submodels);
    double last = -DBL_MAX;
    int increases = 1;
    entries(submodels, LIMIT_MODELS);
    EACH_ENTRY(entry, submodels) {
        const double bound = number(member(entry, "max_value"));
        increases &= bound > last;
        if (size >= last) chosen = entry;
        last = bound;
    }
    if (!increases || last < 1) complain(submodels, WK_DAMAGED_WEIGHTS, "must have a max_value that increases and reaches 1");
    return chosen;
}

/* All submodels are read, so a file is sound or broken whatever the size. */
static ports read_container(reader *r, field submodels, view x, double size, int depth) {
    const field chosen = chosen_submodel(submodels, size);
    plan *const whole = r->plan;
    ports result = {1, 1, 0, 0, no_view};
    EACH_ENTRY(entry, submodels) {
        const plan before = *whole;
        const field envelope = member(entry, "model");
        const ports model = read_model(r, envelope, entry.node == chosen.node ? x : no_view, 1, depth + 1);
        if (model.inputs != 1 || model.outputs != 1) complain(envelope, WK_DAMAGED_WEIGHTS, "must be mono, since a container is");
        if (entry.node == chosen.node) {
            result = model;
            continue;
        }
        whole->steps.count = before.steps.count, whole->signals.count = before.signals.count;
        whole->weights.count = before.weights.count, whole->slopes.count = before.slopes.count;
        whole->has_transient = before.has_transient;
    }
    return result;
}

/* ---- The envelope ---- */

static void check_version(field version) {
    json_name name = {{0}};
    const char *at = name.text;
    long parts[3] = {0};
    if (opening(version) == '"') name = string_at(version.doc, version.node);
    for (int i = 0; i < 3; i++, at++) {
        const char *end = after_digits(at);
        if (end == at || end - at > 9 || *end != (i < 2 ? '.' : 0)) {
            mismatch(version, "three numbers in a string, such as '0.5.4'");
            return;
        }
        for (; at < end; at++) parts[i] = parts[i] * 10 + (*at - '0');
    }
    if (parts[0] || parts[1] < OLDEST_MINOR_VERSION || parts[1] > NEWEST_MINOR_VERSION)
        complain(version, WK_NOT_SUPPORTED, "is %s; supported are 0.%d.0 to 0.%d.x", name.text, OLDEST_MINOR_VERSION, NEWEST_MINOR_VERSION);
}

static void note_sample_rate(player_info_t *info, field stated) {
    const double rate = number_or(stated, UNKNOWN_RATE);
    if (rate == UNKNOWN_RATE) return;
    if (rate < LOWEST_RATE || rate > HIGHEST_RATE)
        complain(stated, WK_NOT_SUPPORTED, "is %s; supported are %d to %d Hz", shown(stated).text, LOWEST_RATE, HIGHEST_RATE);
    if (info->sample_rate && info->sample_rate != rate) mismatch(stated, "the same as elsewhere in the file");
    if (is_sound(stated)) info->sample_rate = rate;
}

static ports read_model(reader *r, field envelope, view input, double size, int depth) {
    const field config = member(envelope, "config");
    ports model = {1, 1, 0, 0, no_view};
    int architecture;
    builder b;
    check_limit(envelope, "brings the file to", ++r->models, "models", LIMIT_MODELS);
    check_limit(envelope, "is nested", depth, "deep", LIMIT_NESTING);
    check_version(member(envelope, "version"));
    architecture = choice(member(envelope, "architecture"), architectures);
    note_sample_rate(&r->plan->info, member(envelope, "sample_rate"));
    b = start_model(r->plan, member(envelope, "weights"), r->form);
    if (!is_sound(envelope)) return model;
    if (!depth) input = new_signal(&b, 0);
    switch (architecture) {
    case WAVENET: {
        const field nested = member(config, "condition_dsp");
        const ports condition = is_given(nested) ? read_model(r, nested, input, 1, depth + 1) : model;
        model = read_wavenet(&b, config, input, is_given(nested) ? &condition : NULL, size);
        break;
    }
    case LSTM: model = read_lstm(&b, config, input); break;
    case CONVNET: model = read_convnet(&b, config, input); break;
    case LINEAR: model = read_linear(&b, config, input); break;
    case SEQUENTIAL: model = read_sequence(r, member(config, "models"), input, depth); break;
    default: model = read_container(r, member(config, "submodels"), input, size, depth);
    }
    finish_weights(&b);
    return model;
}

/* A level that is no plausible number counts as not stated; metadata never breaks a file. */
static void note_level(player_level_t *level, field metadata, const char *key) {
    double decibels;
    if (opening(metadata) != '{' || !number_at(metadata.doc, member(metadata, key).node, &decibels)) return;
    if (decibels < -MOST_DECIBELS || decibels > MOST_DECIBELS) return;
    level->is_stated = 1;
    level->decibels = decibels;
}

/* What the chosen submodel states overrides what its container does. */
static void note_levels(player_info_t *info, field envelope, double size) {
    const field metadata = member(envelope, "metadata");
    note_level(&info->loudness, metadata, "loudness");
    note_level(&info->input_level_dbu, metadata, "input_level_dbu");
    note_level(&info->output_level_dbu, metadata, "output_level_dbu");
    if (choice(member(envelope, "architecture"), architectures) == CONTAINER)
        note_levels(info, member(chosen_submodel(member(member(envelope, "config"), "submodels"), size), "model"), 1);
}

wk_status player_wk_read_plan(plan *result, const void *file, size_t bytes, file_form form, double size,
                              player_problem_t *problem) {
    document doc = {NULL, 0, {NULL, 0, 0}, WK_OK, problem};
    const field root = {&doc, ROOT, ABSENT, NULL};
    reader r = {result, form, 0};
    ports model;
    memset(result, 0, sizeof *result);
    read_document(&doc, file, bytes);
    if (is_given(member(root, "in_shape")) || is_given(member(root, "layers")) || is_given(member(root, "model_data")))
        fail(&doc, WK_NOT_SUPPORTED, "the file is an RTNeural or PyTorch model, and the player reads only .nam captures");
    model = read_model(&r, root, no_view, size, 0);
    if (doc.status == WK_OK) {
        result->signals.items[0].channels = model.inputs;
        result->output = model.output;
        result->silence = wk_most(model.prewarm, model.lookback);
        result->info.channels = (int32_t)model.inputs;
        result->info.output_channels = (int32_t)model.outputs;
        note_levels(&result->info, root, size);
    }
    free(doc.text);
    free(doc.nodes.items);
    return doc.status;
}

void player_wk_free_plan(plan *old) {
    free(old->steps.items);
    free(old->signals.items);
    free(old->weights.items);
    free(old->slopes.items);
}
