/* Linux system calls on 32-bit RISC-V. */
enum { CALL_READ = 63, CALL_WRITE = 64, CALL_EXIT = 93, CALL_BRK = 214 };

static long system_call(long number, long first, long second, long third) {
    register long a7 __asm__("a7") = number;
    register long a0 __asm__("a0") = first;
    register long a1 __asm__("a1") = second;
    register long a2 __asm__("a2") = third;
    __asm__ volatile("ecall" : "+r"(a0) : "r"(a7), "r"(a1), "r"(a2) : "memory");
    return a0;
}

static long read_some(void *data, size_t size) { return system_call(CALL_READ, 0, (long)data, (long)size); }

static long write_some(int file, const void *data, size_t size) {
    return system_call(CALL_WRITE, file, (long)data, (long)size);
}

static void leave(int status) { system_call(CALL_EXIT, status, 0, 0); }

static uintptr_t memory_start(void) { return (uintptr_t)system_call(CALL_BRK, 0, 0, 0); }
static int extend_memory(uintptr_t end) { return (uintptr_t)system_call(CALL_BRK, (long)end, 0, 0) >= end; }

void _start(void) { run_main(); }
