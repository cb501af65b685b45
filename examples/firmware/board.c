/* QEMU's MPS2 boards, with two files on the host as input and output. Replace this file for a real board. */
#include "board.h"

enum { OPEN = 0x01, WRITE = 0x05, READ = 0x06, EXIT = 0x20 }; /* semihosting calls */
enum { READ_BINARY = 1, WRITE_BINARY = 5, EXITED = 0x20026 };

extern uint32_t data_in_flash[], data_start[], data_end[], bss_end[], stack_top[];
int main(void);

static size_t input, output;

static size_t ask_host(size_t call, size_t a, size_t b, size_t c) {
    const size_t block[3] = {a, b, c};
    register size_t result __asm__("r0") = call;
    register const size_t *argument __asm__("r1") = block;
    __asm__ volatile("bkpt 0xab" : "+r"(result) : "r"(argument) : "memory");
    return result;
}

size_t board_read(void *data, size_t most) { return most - ask_host(READ, input, (size_t)data, most); }

void board_write(const void *data, size_t size) { ask_host(WRITE, output, (size_t)data, size); }

static void fail(void) { ask_host(EXIT, EXITED, 1, 0); }

void _start(void) {
    const uint32_t *from = data_in_flash;
#ifdef __ARM_FP
    volatile uint32_t *const coprocessor_access = (uint32_t *)0xE000ED88;
    *coprocessor_access |= 0xF << 20; /* before any floating-point instruction */
    __asm__ volatile("dsb; isb");
#endif
    for (uint32_t *to = data_start; to < bss_end; to++) *to = to < data_end ? *from++ : 0;

    input = ask_host(OPEN, (size_t)"in.raw", READ_BINARY, 6);
    if (input == SIZE_MAX) fail();
    output = ask_host(OPEN, (size_t)"out.raw", WRITE_BINARY, 7);
    if (output == SIZE_MAX) fail();
    ask_host(EXIT, EXITED, (size_t)main(), 0);
}

__attribute__((section(".vectors"), used)) static const struct {
    uint32_t *stack;
    void (*handlers[3])(void);
} vectors = {stack_top, {_start, fail, fail}};
