/* Drives two bundles in one program through their C interface alone. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "amp.h"
#include "net.h"

#define CHECK(condition) \
    if (!(condition)) return fprintf(stderr, "line %d: %s\n", __LINE__, #condition), 1

enum { FRAMES = 3000, ROWS = 5, WIDTH = 11 };

static void *read_file(const char *path, size_t *size) {
    FILE *file = fopen(path, "rb");
    void *data;
    fseek(file, 0, SEEK_END);
    *size = (size_t)ftell(file);
    rewind(file);
    data = malloc(*size);
    if (fread(data, 1, *size, file) != *size) exit(2);
    fclose(file);
    return data;
}

static void *allocate(void *live, size_t size) { return ++*(int *)live, memset(malloc(size), 0xFF, size); }
static void release(void *live, void *memory) { --*(int *)live, free(memory); }

static int play(void) {
    size_t size, bytes, block = 0;
    void *weights = read_file("amp/amp.weights", &size);
    float *sound = read_file("sound.f32", &bytes);
    char *memory = memset(malloc(AMP_SIZE + 3), 0xFF, AMP_SIZE + 3);
    amp_t *amp;
    CHECK(amp_size() == AMP_SIZE && AMP_LATENCY == 0 && AMP_SAMPLE_RATE == 48000 && AMP_CHANNELS == 1);
    CHECK(amp_init(&amp, memory, AMP_SIZE - 1, weights, size) == WK_OUT_OF_MEMORY && !amp);
    CHECK(amp_init(&amp, memory, AMP_SIZE, NULL, size) == WK_NULL_POINTER);
    CHECK(amp_init(&amp, memory, AMP_SIZE, weights, size - 4) == WK_DAMAGED_WEIGHTS);
    CHECK(amp_init(&amp, memory + 3, AMP_SIZE, weights, size) == WK_OK);
    for (size_t at = 0; at < FRAMES; at += block) {
        block = (block * 5 + 3) % 170;
        if (block > FRAMES - at) block = FRAMES - at;
        amp_process(amp, sound + at, sound + at, block);
    }
    fwrite(sound, 1, bytes, stdout);
    free(weights), free(sound), free(memory);
    return 0;
}

static int infer(void) {
    size_t size, bytes;
    int live = 0;
    void *weights = read_file("net/net.weights", &size), *memory = malloc(NET_SIZE);
    float *rows = read_file("rows.f32", &bytes);
    const wk_hooks hooks = {.user = &live, .allocate = allocate, .release = release};
    wk_shape shape = {2, {ROWS, WIDTH}}, wrong = {2, {ROWS, WIDTH + 1}};
    const char *output = net_output_info(0)->name;
    const void *result;
    net_t *net;
    CHECK(net_init(&net, memory, NET_SIZE, weights, size) == WK_OK);
    CHECK(!strcmp(net_input_info(0)->name, "x") && !net_input_info(1));
    CHECK(net_run(net) == WK_WRONG_ORDER && net_flush(net) == WK_NOT_SUPPORTED);
    CHECK(net_get_output(net, output, &result, &shape) == WK_WRONG_ORDER);
    CHECK(net_set_input(net, "y", rows, &shape) == WK_NOT_FOUND);
    CHECK(net_set_input(net, "x", rows, &wrong) == WK_INVALID_SHAPE);
    CHECK(net_set_input(net, "x", rows, NULL) == WK_INVALID_SHAPE);
    CHECK(net_set_input(net, "x", rows, &shape) == WK_OK);
    CHECK(net_run(net) == WK_OUT_OF_MEMORY && strstr(net_problem(net), "hook"));
    net_set_hooks(net, &hooks);
    CHECK(net_run(net) == WK_OK && net_get_output(net, output, &result, &shape) == WK_OK);
    fwrite(result, sizeof(float), (size_t)(shape.dims[0] * shape.dims[1]), stdout);
    fputs(output, stdout);
    net_close(net);
    CHECK(live == 0);
    free(weights), free(rows), free(memory);
    return 0;
}

int main(void) { return play() || infer(); }
