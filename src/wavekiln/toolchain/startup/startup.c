/* Stands in for libc in an emulated program: reads standard input and calls wk_main. */
#include <stddef.h>

#include "wk_system_calls.h"

enum { PAGE = 4096, READ_SIZE = 1 << 20, EXIT_SYSTEM_FAILURE = 125 };

int wk_main(const unsigned char *input, size_t size, void (*write)(const void *, size_t));

static void require(int condition) {
    if (!condition) system_call(CALL_EXIT, EXIT_SYSTEM_FAILURE, 0, 0);
}

static void write_output(const void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        long count = system_call(CALL_WRITE, 1, (long)data + (long)done, (long)(size - done));
        require(count > 0);
        done += (size_t)count;
    }
}

void _start(void) {
    const long input = (system_call(CALL_BRK, 0, 0, 0) + PAGE - 1) & -PAGE;
    long end = input, count;
    do {
        require(system_call(CALL_BRK, end + READ_SIZE, 0, 0) >= end + READ_SIZE);
        count = system_call(CALL_READ, 0, end, READ_SIZE);
        require(count >= 0);
        end += count;
    } while (count);
    const int status = wk_main((const unsigned char *)input, (size_t)(end - input), write_output);
    /* Only the low byte reaches the parent, and a failure must not turn into zero. */
    system_call(CALL_EXIT, status && !(status & 255) ? 255 : status, 0, 0);
}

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
