/* What the architectures share: weights, convolutions and activations. This is a part of the reader. */

/* How a model meets its signals. */
typedef struct {
    int64_t inputs, outputs;
    int64_t lookback, prewarm; /* in frames */
    view output;
} ports;

/* One model that is being read. Its weights are handed out tensor by tensor. */
typedef struct {
    document *doc;
    plan *plan;
    field weights;
    int64_t first_weight, weight_count, taken;
    int64_t lookback, history; /* of its convolutions so far, which are in series */
} builder;

static const view no_view = {NONE, 0};

/* Once a model's weights have run out, it is only read on to tell how many it needs. */
static int is_building(const builder *b) { return b->doc->status == WK_OK && b->taken <= b->weight_count; }

static builder start_model(plan *result, field weights, file_form form) {
    builder b = {weights.doc, result, weights, (int64_t)result->weights.count, length_of(weights), 0, 0, 0};
    if (form == AS_OUTLINE) {
        b.weight_count = integer(weights, 0, LIMIT_FILE_BYTES);
        result->weights.count += (size_t)b.weight_count;
        return b;
    }
    if (opening(weights) != '[') mismatch(weights, "a list of numbers");
    if (!RESERVE(b.doc, result->weights, (size_t)b.weight_count)) return b;
    EACH_ENTRY(entry, weights) result->weights.items[result->weights.count++] = (float)number(entry);
    return b;
}

static int64_t take(builder *b, int64_t count) { return b->first_weight + (b->taken += count) - count; }

static void finish_weights(builder *b) {
    if (b->taken != b->weight_count)
        complain(b->weights, WK_DAMAGED_WEIGHTS, "has %lld numbers, but the config needs %lld",
                 (long long)b->weight_count, (long long)b->taken);
}

/* ---- Signals and steps ---- */

static view new_signal(builder *b, int64_t channels) {
    const signal_shape shape = {channels, 0};
    view result = {(int32_t)b->plan->signals.count, 0};
    if (!is_building(b) || !RESERVE(b->doc, b->plan->signals, 1)) return no_view;
    b->plan->signals.items[b->plan->signals.count++] = shape;
    return result;
}

static view from_row(view x, int64_t row) { return x.row += (int32_t)row, x; }

static step new_step(int32_t kind, int64_t rows, view out, view a, view b, view c) {
    step result;
    memset(&result, 0, sizeof result);
    result.kind = kind, result.rows = (int32_t)rows;
    result.out = out, result.a = a, result.b = b, result.c = c;
    return result;
}

static view add_step(builder *b, step next) {
    if (is_building(b) && RESERVE(b->doc, b->plan->steps, 1)) b->plan->steps.items[b->plan->steps.count++] = next;
    return next.out;
}

static pointwise plain(int64_t kernel) {
    const pointwise result = {kernel, NONE, NONE, {0}};
    return result;
}

static view apply(builder *b, pointwise function, int64_t rows, view out, view x) {
    step next = new_step(STEP_POINTWISE, rows, out, x, no_view, no_view);
    next.function = function;
    return add_step(b, next);
}

static view combine(builder *b, int64_t kernel, int64_t rows, view out, view x, view y, view z) {
    step next = new_step(STEP_POINTWISE, rows, out, x, y, z);
    next.function = plain(kernel);
    return add_step(b, next);
}

/* ---- Convolutions ---- */

static int64_t lookback_of(convolution conv) { return (conv.taps - 1) * conv.dilation; }

static convolution read_conv(builder *b, int64_t inputs, int64_t outputs, int64_t taps, int64_t dilation,
                             const field *groups, int has_bias) {
    convolution conv = {inputs, outputs, taps, taps > 1 ? dilation : 1, 1, 0, 0, NONE, NONE, 0};
    if (groups) conv.groups = width_or(*groups, 1);
    if (groups && (inputs % conv.groups || outputs % conv.groups))
        complain(*groups, WK_DAMAGED_WEIGHTS, "is %ld, which does not divide both %ld inputs and %ld outputs",
                 (long)conv.groups, (long)inputs, (long)outputs);
    conv.stored_inputs = inputs / conv.groups;
    conv.weights = take(b, outputs * conv.stored_inputs * taps);
    if (has_bias) conv.bias = take(b, outputs);
    b->lookback += lookback_of(conv);
    b->history += lookback_of(conv) * inputs;
    return conv;
}

static view convolve(builder *b, convolution conv, view out, view x, view addend) {
    step next = new_step(STEP_CONVOLUTION, conv.outputs, out, x, addend, no_view);
    if (is_building(b) && x.signal != NONE) {
        signal_shape *source = &b->plan->signals.items[x.signal];
        source->keep = wk_most(source->keep, lookback_of(conv));
    }
    next.conv = conv;
    return add_step(b, next);
}

static view convolved(builder *b, convolution conv, view x) {
    return convolve(b, conv, new_signal(b, conv.outputs), x, no_view);
}

static int64_t total_lookback(builder *b, field config) {
    const char *verb = "has dilations and kernel sizes that need";
    check_limit(config, verb, b->lookback, "past frames", LIMIT_LOOKBACK);
    check_limit(config, verb, b->history, "numbers of history", LIMIT_HISTORY);
    return is_sound(config) ? b->lookback : 0;
}

/* ---- Activations ---- */

/* Layers often share one, and it is then read once. */
typedef struct {
    uint32_t node;
    pointwise function;
    field slopes;
} activation;

static void read_slopes(builder *b, activation *result) {
    plan *const into = b->plan;
    const int64_t count = entries(result->slopes, LIMIT_WIDTH);
    if (count == 1) {
        result->function.numbers[0] = (float)number(first_entry(result->slopes));
    } else if (RESERVE(b->doc, into->slopes, (size_t)count)) {
        result->function.slopes = (int64_t)into->slopes.count;
        EACH_ENTRY(entry, result->slopes) into->slopes.items[into->slopes.count++] = (float)number(entry);
    }
}

static void read_options(builder *b, activation *result, field x) {
    static const char *const names[] = {PLAIN_ACTIVATIONS, "LeakyReLU", "PReLU", "LeakyHardtanh", "LeakyHardTanh", NULL};
    enum { LEAKY_RELU = PLAIN_ACTIVATION_COUNT, PRELU };
    const int has_options = opening(x) == '{', name = choice(has_options ? member(x, "type") : x, names);
    float *const numbers = result->function.numbers;
    if (!has_options) x.node = ABSENT;
    result->function = plain(name < LEAKY_RELU ? name : name <= PRELU ? KERNEL_LEAKY_RELU : KERNEL_LEAKY_HARDTANH);
    if (name == LEAKY_RELU || name == PRELU) {
        const field slope = optional_member(x, "negative_slope");
        result->slopes = optional_member(x, "negative_slopes");
        if (name == PRELU && !is_given(slope) && is_given(result->slopes)) read_slopes(b, result);
        else numbers[0] = (float)number_or(slope, DEFAULT_SLOPE);
    } else if (name > PRELU) {
        numbers[0] = (float)number_or(optional_member(x, "min_val"), -1);
        numbers[1] = (float)number_or(optional_member(x, "max_val"), 1);
        numbers[2] = (float)number_or(optional_member(x, "min_slope"), DEFAULT_SLOPE);
        numbers[3] = (float)number_or(optional_member(x, "max_slope"), DEFAULT_SLOPE);
    }
}

/* `last` starts as zeros. */
static pointwise read_activation(builder *b, activation *last, field x, int64_t channels) {
    if (x.node != last->node || x.node == ABSENT) read_options(b, last, x);
    last->node = x.node;
    if (last->function.slopes != NONE && length_of(last->slopes) != channels)
        complain(last->slopes, WK_DAMAGED_WEIGHTS, "has %ld entries for %ld channels", (long)length_of(last->slopes), (long)channels);
    return last->function;
}
