/* Streams sound.f32 through a bundle, with every buffer at its exact size.
 *
 * host push|process HOPS: after 100 frames, the position jumps ahead by HOPS.
 * The frames go to standard output, and the most bytes that the histories copied in one call to
 * standard error. Build model_history.c with -Dmemcpy=counted_memcpy.
 */
#include <stdio.h>
#include <stdlib.h>

#include "model.h"
#include "model_program.h"

#define CHECK(condition) ((condition) ? (void)0 : abort())

static size_t copied, most_copied;

void *counted_memcpy(void *to, const void *from, size_t bytes) {
    copied += bytes;
    return memcpy(to, from, bytes);
}

static void *read_file(const char *name, size_t *size) {
    FILE *file = fopen(name, "rb");
    void *content;
    CHECK(file && !fseek(file, 0, SEEK_END));
    content = malloc(*size = (size_t)ftell(file));
    rewind(file);
    CHECK(fread(content, 1, *size, file) == *size && !fclose(file));
    return content;
}

static size_t write_output(model_t *model) {
    const void *data;
    wk_shape shape;
    CHECK(model_get_output(model, "output", &data, &shape) == WK_OK);
    return fwrite(data, sizeof(float) * MODEL_OUTPUT_CHANNELS, (size_t)shape.dims[0], stdout);
}

static void feed(model_t *model, const float *sound, size_t frames, int pushes) {
    const size_t bytes = frames * MODEL_CHANNELS * sizeof(float);
    const wk_shape shape = {2, {(int64_t)frames, MODEL_CHANNELS}};
    float *piece = memcpy(malloc(bytes), sound, bytes);
    float *result = malloc(frames * MODEL_OUTPUT_CHANNELS * sizeof(float));
    copied = 0;
    if (pushes) {
        CHECK(model_set_input(model, "sound", piece, &shape) == WK_OK && model_run(model) == WK_OK);
        write_output(model);
    } else {
        model_process(model, piece, result, frames);
        fwrite(result, sizeof(float) * MODEL_OUTPUT_CHANNELS, frames, stdout);
    }
    if (copied > most_copied) most_copied = copied;
    free(piece);
    free(result);
}

int main(int count, char **arguments) {
    size_t weights_size, sound_size, done = 0;
    void *weights = read_file("model.weights", &weights_size);
    float *sound = read_file("sound.f32", &sound_size);
    const size_t total = sound_size / sizeof(float) / MODEL_CHANNELS;
    const int pushes = count == 3 && arguments[1][1] == 'u';
    int64_t jump = count == 3 ? atoll(arguments[2]) : 0;
    unsigned char *memory = memset(malloc(MODEL_SIZE + 1), 0xff, MODEL_SIZE + 1);
    model_t *model;
    CHECK(model_init(&model, memory + 1, MODEL_SIZE, weights, weights_size) == WK_OK);
    model_reset(model);
    while (done < total) {
        size_t frames = (size_t)rand() % (MODEL_BLOCK + 1);
        if (frames > total - done) frames = total - done;
        feed(model, sound + done * MODEL_CHANNELS, frames, pushes);
        done += frames;
        if (done >= 100) {
            model->run.sizes[WK_POSITION] += jump;
            jump = 0;
        }
    }
    if (pushes) {
        do CHECK(model_flush(model) == WK_OK);
        while (write_output(model));
    }
    fprintf(stderr, "%zu", most_copied);
    free(memory);
    free(sound);
    free(weights);
    return 0;
}
