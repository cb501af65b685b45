/* Runs a capture on the code that was compiled for its architecture, as its own bundle would. */
#include "player_engine.h"

/* ---- What the streaming runtime asks of a bundle ---- */

wk_status model_wk_execute(wk_run *run) { return run->program->run(run); }
wk_status model_wk_check_variant(model_t *self) { return (void)self, WK_OK; }
wk_status model_wk_stop(wk_run *run, wk_status status, const char *problem) { return run->problem = problem, status; }

/* ---- Recipes ----
 *
 * A recipe works on values: a zero, the file's weights, and then its own. Each instruction is an
 * action, a rank, the first places of its result and of two operands, and then for each loop a
 * count and three strides. */

typedef struct {
    double *values;
    const double *constants;
    unsigned char *weights;
} workbench;

enum { PLACES = 3, LOOP_FIELDS = 1 + PLACES };

static void act(const workbench *bench, int32_t action, int32_t to, int32_t a, int32_t b) {
    double *const values = bench->values;
    union { float number; uint32_t bits; } word;
    switch (action) {
    case RECIPE_CONSTANT: values[to] = bench->constants[a]; return;
    case RECIPE_ADD: values[to] = values[a] + values[b]; return;
    case RECIPE_SUB: values[to] = values[a] - values[b]; return;
    case RECIPE_MUL: values[to] = values[a] * values[b]; return;
    case RECIPE_DIV: values[to] = values[a] / values[b]; return;
    case RECIPE_SQRT: values[to] = player_wk_sqrt(values[a]); return;
    case RECIPE_ADD_PRODUCT: values[to] += values[a] * values[b]; return;
    case RECIPE_STORE: word.number = (float)values[a]; break;
    default: word.bits = (uint32_t)values[a];
    }
    memcpy(bench->weights + (size_t)to * sizeof word, &word, sizeof word);
}

static void repeat(const workbench *bench, int32_t action, int32_t rank, const int32_t *loop, int32_t to, int32_t a, int32_t b) {
    if (!rank) act(bench, action, to, a, b);
    for (int32_t i = 0; rank && i < loop[0]; i++)
        repeat(bench, action, rank - 1, loop + LOOP_FIELDS, to + i * loop[1], a + i * loop[2], b + i * loop[3]);
}

static wk_status follow_recipe(const compiled_code *code, const plan *wanted, unsigned char *weights) {
    const workbench bench = {calloc(code->value_count, sizeof(double)), code->constants, weights};
    if (!bench.values) return WK_OUT_OF_MEMORY;
    for (size_t i = 0; i < wanted->weights.count; i++) bench.values[1 + i] = wanted->weights.items[i];
    for (const int32_t *at = code->recipe; *at != RECIPE_END; at += 2 + PLACES + at[1] * LOOP_FIELDS)
        repeat(&bench, at[0], at[1], at + 2 + PLACES, at[2], at[3], at[4]);
    free(bench.values);
    return WK_OK;
}

/* ---- Instances ---- */

typedef struct {
    model_t model;
    wk_input given;
    const void *input;
    wk_output output;
    int64_t counters[]; /* the sizes, and then the cursors */
} instance;

static void process(void *engine, const float *in, float *out, size_t frames) { model_process(engine, in, out, frames); }

static wk_status start(player_t *self, const compiled_code *code, const plan *wanted) {
    const wk_program *program = code->program;
    const size_t counters = (size_t)(program->size_count + program->ring_count);
    const size_t field_bytes = (size_t)rounded_up((int64_t)(sizeof(instance) + counters * sizeof(int64_t)), ALIGNMENT);
    unsigned char *weights = player_wk_allocate(self, (int64_t)code->weights_bytes, 1);
    instance *fields;
    wk_run *run;
    self->state_bytes = field_bytes + code->memory_bytes + code->arena_bytes;
    if (!weights || !(fields = player_wk_allocate(self, (int64_t)self->state_bytes, 1))) return WK_OUT_OF_MEMORY;
    WK_TRY(follow_recipe(code, wanted, weights));
    self->state = (unsigned char *)fields;
    self->engine = &fields->model;
    self->process = process;
    fields->model.given = &fields->given;
    run = &fields->model.run;
    run->program = program;
    run->weights = weights;
    run->memory = self->state + field_bytes;
    run->arena = run->memory + code->memory_bytes;
    run->inputs = &fields->input;
    run->outputs = &fields->output;
    run->sizes = fields->counters;
    run->cursors = fields->counters + program->size_count;
    return model_wk_start(&fields->model);
}

#define ARE_EQUAL(a, b) ((a).count == (b).count && (!(a).count || !memcmp((a).items, (b).items, (a).count * sizeof *(a).items)))

static int computes_alike(const plan *a, const plan *b) {
    return ARE_EQUAL(a->steps, b->steps) && ARE_EQUAL(a->signals, b->signals) && ARE_EQUAL(a->slopes, b->slopes) &&
           !memcmp(&a->output, &b->output, sizeof a->output) && a->has_transient == b->has_transient;
}

/* Code is compiled for the lowest rate, where an LSTM's prewarming is shortest, so it suits any. */
wk_status player_wk_start_compiled(player_t *self, const plan *wanted, const target *chosen, int64_t *silence) {
    for (size_t i = 0; player_wk_outlines[i].text; i++) {
        const outline *each = &player_wk_outlines[i];
        player_problem_t problem;
        wk_status status;
        plan known;
        int suits;
        if (each->weight_count != wanted->weights.count) continue;
        status = player_wk_read_plan(&known, each->text, each->bytes, AS_OUTLINE, 1, &problem);
        suits = status == WK_OK && computes_alike(&known, wanted) && known.silence <= wanted->silence;
        *silence = wanted->silence - known.silence;
        player_wk_free_plan(&known);
        WK_TRY(status);
        if (suits) return start(self, chosen->codes[i], wanted);
    }
    return WK_OK;
}
