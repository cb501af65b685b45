/* A pedal's firmware: each block from the codec goes through the model and back. No libc, no heap. */
#include "amp.h"
#include "amp_weights.h"
#include "board.h"

enum { BLOCK = 48 };

static unsigned char memory[AMP_SIZE];

static int16_t to_sample(float x) {
    x *= 32768;
    return (int16_t)(x >= 32767 ? 32767 : x > -32768 ? x + (x < 0 ? -0.5f : 0.5f) : -32768);
}

int main(void) {
    int16_t samples[BLOCK];
    float sound[BLOCK];
    size_t count;
    amp_t *amp;
    /* The weights stay in flash. */
    if (amp_init(&amp, memory, sizeof memory, amp_weights, sizeof amp_weights) != WK_OK) return 1;
    while ((count = board_read(samples, sizeof samples) / sizeof *samples)) {
        for (size_t i = 0; i < count; i++) sound[i] = samples[i] / 32768.0f;
        amp_process(amp, sound, sound, count);
        for (size_t i = 0; i < count; i++) samples[i] = to_sample(sound[i]);
        board_write(samples, count * sizeof *samples);
    }
    return 0;
}
