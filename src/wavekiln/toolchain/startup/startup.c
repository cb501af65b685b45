/* Stands in for libc in an emulated program: reads standard input and calls wk_main. */
#include <stddef.h>
#include <stdint.h>

enum { ALIGNMENT = 64, READ_SIZE = 1 << 16, EXIT_SYSTEM_FAILURE = 125 };

#define FAIL(text) (write_some(2, text, sizeof text - 1), leave(EXIT_SYSTEM_FAILURE))

static void run_main(void);

#include "wk_system.h"

int wk_main(const unsigned char *input, size_t size, void (*write)(const void *, size_t));

static uintptr_t next_free;

void *wk_allocate(size_t size) {
    const uintptr_t start = (next_free + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    if (size > UINTPTR_MAX - ALIGNMENT - start || !extend_memory(start + size)) return NULL;
    next_free = start + size;
    return (void *)start;
}

static void write_output(const void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        const long count = write_some(1, (const char *)data + done, size - done);
        if (count <= 0) FAIL("its output cannot be written");
        done += (size_t)count;
    }
}

/* Not inlined, since a Cortex-M may touch no float register before its start-up code has run. */
__attribute__((noinline)) static void run_main(void) {
    next_free = memory_start();
    const unsigned char *input = wk_allocate(0);
    long count;
    do {
        if (!extend_memory(next_free + READ_SIZE)) FAIL("its input does not fit the emulated memory");
        count = read_some((void *)next_free, READ_SIZE);
        if (count < 0) FAIL("its input cannot be read");
        next_free += (size_t)count;
    } while (count);
    const int status = wk_main(input, next_free - (uintptr_t)input, write_output);
    /* Only the low byte reaches the parent, and a failure must not turn into zero. */
    leave(status && !(status & 255) ? 255 : status);
}

/* A microcontroller's program gets these from the compiler's library. */
#if !defined(__arm__) && !defined(__riscv)

/* Volatile keeps the compiler from turning these loops into calls to themselves. */

void *memmove(void *destination, const void *source, size_t size) {
    volatile unsigned char *to = destination;
    const unsigned char *from = source;
    if ((size_t)to < (size_t)from)
        for (size_t index = 0; index < size; index++) to[index] = from[index];
    else
        while (size--) to[size] = from[size];
    return destination;
}

void *memcpy(void *destination, const void *source, size_t size) __attribute__((alias("memmove")));

void *memset(void *destination, int value, size_t size) {
    volatile unsigned char *to = destination;
    while (size--) to[size] = (unsigned char)value;
    return destination;
}

int memcmp(const void *first, const void *second, size_t size) {
    const volatile unsigned char *left = first, *right = second;
    for (size_t index = 0; index < size; index++)
        if (left[index] != right[index]) return left[index] - right[index];
    return 0;
}

/* Clang calls this for a memcmp that is only compared with zero. */
int bcmp(const void *first, const void *second, size_t size) __attribute__((alias("memcmp")));

#endif
