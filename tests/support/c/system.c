/* What a test program may ask of the system, with a POSIX libc or on bare AArch64 Linux. */
#include <stddef.h>

#if __STDC_HOSTED__
#include <sys/mman.h>
#include <unistd.h>
#else
#define PROT_NONE 0

static long system_call(long number, long first, long second, long third) {
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = first;
    register long x1 __asm__("x1") = second, x2 __asm__("x2") = third;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2) : "memory");
    return x0;
}

#define read(file, data, size) system_call(63, file, (long)(data), (long)(size))
#define write(file, data, size) system_call(64, file, (long)(data), (long)(size))
#define mprotect(start, size, access) system_call(226, (long)(start), (long)(size), access)
#define _exit(status) system_call(93, status, 0, 0)

int main(void);
void _start(void) { _exit(main()); }

void *memmove(void *to, const void *from, size_t size) {
    volatile char *out = to;
    const char *in = from;
    if (out < in) for (size_t i = 0; i < size; i++) out[i] = in[i];
    else while (size--) out[size] = in[size];
    return to;
}

void *memcpy(void *to, const void *from, size_t size) { return memmove(to, from, size); }

void *memset(void *to, int byte, size_t size) {
    while (size--) ((volatile char *)to)[size] = (char)byte;
    return to;
}

int memcmp(const void *left, const void *right, size_t size) {
    const unsigned char *a = left, *b = right;
    for (; size; size--, a++, b++) {
        if (*a != *b) return *a - *b;
    }
    return 0;
}
#endif

void read_input(void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        long count = read(0, (char *)data + done, size - done);
        if (count <= 0) _exit(2);
        done += (size_t)count;
    }
}

void write_output(const void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        long count = write(1, (const char *)data + done, size - done);
        if (count <= 0) _exit(3);
        done += (size_t)count;
    }
}

/* An address at which access starts to fault, with 64 KiB of usable memory below it. */
void *end_of_memory(void) {
    enum { largest_page = 1 << 16 };
    static char space[3 * largest_page];
    char *end = space + 2 * largest_page - (size_t)space % largest_page;
    if (mprotect(end, largest_page, PROT_NONE)) _exit(4);
    return end;
}
