/* The steps of a WaveNet, narrowed if it is slimmable. This is a part of the reader. */

enum { CONV_PRE, CONV_POST, MIXIN_PRE, MIXIN_POST, ACTIVATION_PRE, ACTIVATION_POST, RESIDUAL_POST, SKIP_POST, FILMS };
enum { UNGATED, GATED, BLENDED };

typedef struct { int64_t channels, condition, bottleneck, skips; } widths;
typedef struct { int is_active, shifts; field groups; } film_options;

/* What the layers of a stack have in common. */
typedef struct {
    field section, input_groups, mixin_groups, residual_groups, skip_groups;
    widths full, narrow;
    int has_residual, has_skip, is_slimmed;
    film_options films[FILMS];
    view condition;
    view sum, term, projection; /* Each layer uses these again. */
} stack;

typedef struct {
    convolution dilated, mix, residual, skip, films[FILMS];
    pointwise activation, gate;
    int gating;
} layer;

static int64_t film_width(widths of, int gating, int film) {
    const int64_t convolved_width = of.bottleneck * (gating ? 2 : 1);
    const int64_t all[FILMS] = {of.channels,     convolved_width, of.condition, convolved_width,
                                convolved_width, of.bottleneck,   of.channels,  of.skips};
    return all[film];
}

/* ---- Slimming ---- */

static int64_t chosen_channels(field section, double size) {
    static const char *const methods[] = {"slice_channels_uniform", NULL};
    const int64_t channels = width(member(section, "channels"));
    const field slimmable = member(section, "slimmable");
    int64_t count, place, chosen = channels, last = 0, index = 0;
    int increases = 1;
    field allowed;
    if (!is_given(slimmable)) return channels;
    choice(member(slimmable, "method"), methods);
    allowed = optional_member(member(slimmable, "kwargs"), "allowed_channels");
    count = is_given(allowed) ? entries(allowed, LIMIT_WIDTH) : channels;
    place = wk_least((int64_t)(size * (double)count), count - 1);
    if (!is_given(allowed)) return wk_most(place + 1, 1);
    EACH_ENTRY(entry, allowed) {
        increases &= width(entry) > last;
        last = width(entry);
        if (index++ == place) chosen = last;
    }
    if (!increases || last != channels)
        complain(allowed, WK_DAMAGED_WEIGHTS, "must increase and end at the stack's %ld channels", (long)channels);
    return chosen;
}

/* Keeps the leading channels, of doubled outputs too. */
static convolution leading(const stack *s, convolution conv, int64_t inputs, int64_t outputs) {
    if (s->is_slimmed && conv.groups > 1) complain(s->section, WK_NOT_SUPPORTED, "cannot be slimmed: it has groups");
    conv.inputs = inputs;
    conv.outputs = outputs;
    return conv;
}

/* ---- Layers ---- */

static void read_layer_weights(builder *b, const stack *s, layer *l, int64_t taps, int64_t dilation) {
    const widths full = s->full, narrow = s->narrow;
    const int64_t all_rows = film_width(full, l->gating, CONV_POST), rows = film_width(narrow, l->gating, CONV_POST);
    l->dilated = leading(s, read_conv(b, full.channels, all_rows, taps, dilation, &s->input_groups, 1), narrow.channels, rows);
    l->mix = leading(s, read_conv(b, full.condition, all_rows, 1, 1, &s->mixin_groups, 0), narrow.condition, rows);
    if (s->has_residual) {
        l->residual = read_conv(b, full.bottleneck, full.channels, 1, 1, &s->residual_groups, 1);
        l->residual = leading(s, l->residual, narrow.bottleneck, narrow.channels);
    }
    if (s->has_skip) {
        l->skip = read_conv(b, full.bottleneck, full.skips, 1, 1, &s->skip_groups, 1);
        l->skip = leading(s, l->skip, narrow.bottleneck, narrow.skips);
    }
    for (int i = 0; i < FILMS; i++) {
        const int64_t halves = 1 + s->films[i].shifts;
        if (!s->films[i].is_active) continue;
        l->films[i] = read_conv(b, full.condition, halves * film_width(full, l->gating, i), 1, 1, &s->films[i].groups, 1);
        l->films[i] = leading(s, l->films[i], narrow.condition, halves * film_width(narrow, l->gating, i));
    }
}

/* The result is `x` itself if the FiLM is off, and otherwise `out`, or a new signal without one. */
static view film(builder *b, const stack *s, const layer *l, int place, view out, view x) {
    const int64_t rows = film_width(s->narrow, l->gating, place);
    if (!s->films[place].is_active) return x;
    if (out.signal == NONE) out = new_signal(b, rows);
    convolve(b, l->films[place], s->projection, s->condition, no_view);
    if (!s->films[place].shifts) return combine(b, KERNEL_MULTIPLY, rows, out, x, s->projection, no_view);
    return combine(b, KERNEL_MULTIPLY_ADD, rows, out, x, s->projection, from_row(s->projection, rows));
}

/* Computes `addend + film(conv(x))`, with as few passes as the FiLM allows. */
static view modulated_sum(builder *b, const stack *s, const layer *l, int place, convolution conv, view out, view x, view addend) {
    if (!s->films[place].is_active) return convolve(b, conv, out, x, addend);
    convolve(b, conv, s->term, x, no_view);
    if (addend.signal == NONE) return film(b, s, l, place, out, s->term);
    return combine(b, KERNEL_ADD, conv.outputs, out, film(b, s, l, place, s->term, s->term), addend, no_view);
}

static view activated(builder *b, const stack *s, const layer *l, view out, view z) {
    const int64_t rows = s->narrow.bottleneck;
    const view control = from_row(z, rows);
    if (l->gating == UNGATED) return apply(b, l->activation, rows, out, z);
    apply(b, l->gate, rows, control, control);
    apply(b, l->activation, rows, s->term, z);
    if (l->gating == GATED) return combine(b, KERNEL_MULTIPLY, rows, out, s->term, control, no_view);
    return combine(b, KERNEL_BLEND, rows, out, s->term, control, z);
}

/* Adds the layer's term to `skips`, which the first layer makes, and returns the next layer's input. */
static view add_layer(builder *b, const stack *s, const layer *l, view x, view *skips, int is_last) {
    const view earlier = *skips;
    const int is_first_term = earlier.signal == NONE;
    view z, a;
    if (is_first_term) *skips = new_signal(b, s->narrow.skips);
    z = modulated_sum(b, s, l, MIXIN_POST, l->mix, s->sum, film(b, s, l, MIXIN_PRE, no_view, s->condition), no_view);
    z = modulated_sum(b, s, l, CONV_POST, l->dilated, z, film(b, s, l, CONV_PRE, no_view, x), z);
    a = activated(b, s, l, is_first_term && !s->has_skip ? *skips : z, film(b, s, l, ACTIVATION_PRE, z, z));
    a = film(b, s, l, ACTIVATION_POST, a, a);
    if (s->has_skip) modulated_sum(b, s, l, SKIP_POST, l->skip, *skips, a, earlier);
    else if (!is_first_term) combine(b, KERNEL_ADD, s->narrow.skips, *skips, earlier, a, no_view);
    if (!s->has_residual || is_last) return x;
    return modulated_sum(b, s, l, RESIDUAL_POST, l->residual, new_signal(b, s->narrow.channels), a, x);
}

static view add_layers(builder *b, const stack *s, view x, view *skips, int is_last_stack) {
    static const char *const modes[] = {"none", "gated", "blended", NULL};
    const field section = s->section, dilations = member(section, "dilations");
    const field single = member(section, "kernel_size"), listed = member(section, "kernel_sizes");
    const int64_t count = entries(dilations, LIMIT_LAYERS);
    field taps = is_given(listed) ? per_layer(listed, count) : single;
    field primary = per_layer(member(section, "activation"), count);
    field mode = member(section, "gating_mode"), secondary = member(section, "secondary_activation");
    const int has_modes = is_given(mode), older_gating = !has_modes && boolean_or(member(section, "gated"), 0);
    activation activations[2];
    int has_gates = 0;
    memset(activations, 0, sizeof activations);
    if (is_given(single) == is_given(listed)) complain(section, WK_DAMAGED_WEIGHTS, "needs either kernel_size or kernel_sizes");
    if (has_modes) {
        field each = mode = per_layer(mode, count);
        for (int64_t i = 0; i < count; i++, each = next_entry(each)) has_gates |= choice(each, modes) != UNGATED;
    }
    if (has_gates) secondary = per_layer(secondary, count);
    EACH_ENTRY(dilation, dilations) {
        layer l;
        memset(&l, 0, sizeof l);
        l.gating = has_modes ? choice(mode, modes) : older_gating;
        l.gate = plain(KERNEL_SIGMOID);
        if (l.gating && has_modes && is_given(secondary)) l.gate = read_activation(b, &activations[1], secondary, s->full.bottleneck);
        read_layer_weights(b, s, &l, frames(taps), frames(dilation));
        l.activation = read_activation(b, &activations[0], primary, s->full.bottleneck);
        x = add_layer(b, s, &l, x, skips, is_last_stack && next_entry(dilation).node == ABSENT);
        taps = next_entry(taps), primary = next_entry(primary), mode = next_entry(mode), secondary = next_entry(secondary);
    }
    return x;
}

/* ---- Stacks ---- */

static void read_films(stack *s) {
    static const char *const keys[FILMS] = {
        "conv_pre_film",       "conv_post_film",       "input_mixin_pre_film", "input_mixin_post_film",
        "activation_pre_film", "activation_post_film", "layer1x1_post_film",   "head1x1_post_film"};
    for (int i = 0; i < FILMS; i++) {
        const field options = member(s->section, keys[i]);
        if (!is_given(options) || opening(options) == 'f' || !boolean_or(member(options, "active"), 1)) continue;
        s->films[i].is_active = 1;
        s->films[i].shifts = boolean_or(member(options, "shift"), 1);
        s->films[i].groups = member(options, "groups");
        if (i == RESIDUAL_POST && !s->has_residual) complain(options, WK_DAMAGED_WEIGHTS, "needs an active layer1x1");
        if (i == SKIP_POST && !s->has_skip) complain(options, WK_DAMAGED_WEIGHTS, "needs an active head1x1");
    }
}

static stack read_stack(builder *b, field section, ports condition, double size, int is_slimmed) {
    const field residual = member(section, "layer1x1"), skip = member(section, "head1x1");
    int64_t widest;
    stack s;
    memset(&s, 0, sizeof s);
    s.section = section, s.is_slimmed = is_slimmed, s.condition = condition.output;
    expect_width(member(section, "condition_size"), s.full.condition = condition.outputs, "the condition's width");
    s.full.channels = width(member(section, "channels"));
    s.full.bottleneck = width_or(member(section, "bottleneck"), s.full.channels);
    s.has_residual = !is_given(residual) || boolean(member(residual, "active"));
    s.has_skip = is_given(skip) && boolean(member(skip, "active"));
    s.full.skips = s.has_skip ? width(member(skip, "out_channels")) : s.full.bottleneck;
    if (!s.has_residual && s.full.bottleneck != s.full.channels)
        expect_width(member(section, "bottleneck"), s.full.channels, "as layer1x1 is inactive");
    s.input_groups = member(section, "groups_input"), s.mixin_groups = member(section, "groups_input_mixin");
    s.residual_groups = optional_member(residual, "groups"), s.skip_groups = optional_member(skip, "groups");
    read_films(&s);

    s.narrow = s.full;
    s.narrow.channels = chosen_channels(section, size);
    s.narrow.bottleneck = wk_most(1, s.full.bottleneck * s.narrow.channels / s.full.channels);
    if (!s.has_skip) s.narrow.skips = s.narrow.bottleneck;
    widest = wk_most(wk_most(2 * s.narrow.bottleneck, s.narrow.channels), wk_most(s.narrow.skips, s.narrow.condition));
    s.sum = new_signal(b, widest), s.term = new_signal(b, widest), s.projection = new_signal(b, 2 * widest);
    return s;
}

static convolution read_exit(builder *b, const stack *s) {
    const field head = member(s->section, "head");
    const int is_spelt_out = is_given(head);
    const int64_t outputs = width(is_spelt_out ? member(head, "out_channels") : member(s->section, "head_size"));
    const int64_t taps = is_spelt_out ? frames(member(head, "kernel_size")) : 1;
    const field dilation = optional_member(head, "head_dilation");
    const int has_bias = boolean(is_spelt_out ? member(head, "bias") : member(s->section, "head_bias"));
    if (s->is_slimmed && taps > 1) complain(s->section, WK_NOT_SUPPORTED, "cannot be slimmed: it has a head with several taps");
    return read_conv(b, s->full.skips, outputs, taps, is_given(dilation) ? frames(dilation) : 1, NULL, has_bias);
}

/* The head that follows the stacks. */
static void add_head(builder *b, field head, ports *model) {
    const field sizes = member(head, "kernel_sizes"), entering = member(head, "in_channels"), function = member(head, "activation");
    const int64_t channels = width(member(head, "channels")), outputs = width(member(head, "out_channels"));
    activation last;
    memset(&last, 0, sizeof last);
    if (is_given(entering)) expect_width(entering, model->outputs, "the last stack's head width");
    entries(sizes, LIMIT_LAYERS);
    EACH_ENTRY(taps, sizes) {
        const int64_t inputs = model->outputs;
        const pointwise first = read_activation(b, &last, function, inputs);
        const view x = apply(b, first, inputs, new_signal(b, inputs), model->output);
        model->outputs = next_entry(taps).node == ABSENT ? outputs : channels;
        model->output = convolved(b, read_conv(b, inputs, model->outputs, frames(taps), 1, NULL, 1), x);
    }
}

static int is_narrowed(field section, double size) { return chosen_channels(section, size) != width(member(section, "channels")); }

/* `nested` is the condition model, if there is one. */
static ports read_wavenet(builder *b, field config, view x, const ports *nested, double size) {
    const int64_t inputs = width_or(member(config, "in_channels"), 1);
    const ports unconditioned = {inputs, inputs, 0, 1, x}, condition = nested ? *nested : unconditioned;
    const field sections = member(config, "layers"), head = member(config, "head");
    ports model = {inputs, 0, 0, 0, no_view};
    int64_t layers = 0, entering = inputs, narrow_entering = inputs, full_skips = 0;
    int is_slimmed = 0;
    size_t scaling;
    if (condition.inputs != inputs)
        complain(member(config, "condition_dsp"), WK_DAMAGED_WEIGHTS, "takes %ld channels, but its parent takes %ld",
                 (long)condition.inputs, (long)inputs);
    entries(sections, LIMIT_LAYERS);
    EACH_ENTRY(section, sections) layers += entries(member(section, "dilations"), LIMIT_LAYERS);
    check_limit(sections, "has", layers, "layers in all", LIMIT_LAYERS);
    EACH_ENTRY(section, sections) is_slimmed |= is_narrowed(section, size);
    if (is_slimmed && is_given(head)) complain(head, WK_NOT_SUPPORTED, "keeps the WaveNet from being slimmed");

    EACH_ENTRY(section, sections) {
        const field next = next_entry(section);
        const stack s = read_stack(b, section, condition, size, is_slimmed);
        convolution last;
        expect_width(member(section, "input_size"), entering, "the width that enters the stack");
        if (full_skips && s.full.skips != full_skips)
            complain(section, WK_DAMAGED_WEIGHTS, "has skips of %ld channels, but the head of the stack before it gives %ld",
                     (long)s.full.skips, (long)full_skips);
        if (full_skips && s.narrow.skips != model.outputs)
            complain(section, WK_NOT_SUPPORTED, "cannot be slimmed: its skips would have %ld channels, and the head of the "
                     "stack before it %ld", (long)s.narrow.skips, (long)model.outputs);
        x = convolved(b, leading(&s, read_conv(b, entering, s.full.channels, 1, 1, NULL, 0), narrow_entering, s.narrow.channels), x);
        x = add_layers(b, &s, x, &model.output, next.node == ABSENT);
        last = read_exit(b, &s);
        model.outputs = full_skips = last.outputs;
        if (next.node != ABSENT && is_narrowed(next, size)) model.outputs = wk_least(model.outputs, chosen_channels(next, size));
        model.output = convolved(b, leading(&s, last, s.narrow.skips, model.outputs), model.output);
        entering = s.full.channels, narrow_entering = s.narrow.channels;
    }

    /* The scale comes before the head, but it is the last weight. It overrides the config's head_scale. */
    scaling = b->plan->steps.count;
    apply(b, plain(KERNEL_SCALE), model.outputs, model.output, model.output);
    if (is_given(head)) add_head(b, head, &model);
    if (is_building(b)) b->plan->steps.items[scaling].function.weight = b->first_weight + b->taken;
    take(b, 1);
    model.lookback = condition.lookback + total_lookback(b, config);
    model.prewarm = condition.prewarm + total_lookback(b, config);
    return model;
}
