/* Zeroed memory that the audio thread can use without waiting for a page. */
#ifdef __wasm__

static void *wk_resident(size_t size) {
    enum { PAGE = 65536 };
    const size_t first = __builtin_wasm_memory_grow(0, size / PAGE + 1);
    return first == SIZE_MAX ? NULL : (void *)(first * PAGE);
}

/* The module has one effect, and its memory ends with it. */
static void wk_release(void *memory) { (void)memory; }

#else

#include <stdlib.h>

static void *wk_resident(size_t size) {
    volatile unsigned char *memory = calloc(size, 1);
    for (size_t i = 0; memory && i < size; i += 1024) memory[i] = 0;
    if (memory) memory[size - 1] = 0;
    return (void *)(uintptr_t)memory;
}

static void wk_release(void *memory) { free(memory); }

#endif

static const char *const WK_NO_MEMORY = "there is not enough memory";
