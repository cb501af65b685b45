/* A wake word's firmware: three frames of features in, one score out. No libc, heap or floats. */
#include "board.h"
#include "wake.h"
#include "wake_weights.h"

enum { FRAMES = 3, BANDS = 40 };

static unsigned char memory[WAKE_SIZE];

int main(void) {
    static const wk_shape shape = {3, {1, FRAMES, BANDS}};
    int8_t features[FRAMES * BANDS];
    const void *score;
    wake_t *wake;
    if (wake_init(&wake, memory, sizeof memory, wake_weights, sizeof wake_weights) != WK_OK) return 1;
    /* The instance keeps the model's variables from each run to the next. */
    while (board_read(features, sizeof features) == sizeof features) {
        if (wake_set_input(wake, wake_input_info(0)->name, features, &shape) != WK_OK) return 1;
        if (wake_run(wake) != WK_OK) return 1;
        if (wake_get_output(wake, wake_output_info(0)->name, &score, NULL) != WK_OK) return 1;
        board_write(score, 1);
    }
    return 0;
}
