/* Arm's MPS2 and MPS3 boards as QEMU has them. Input and output travel by semihosting. */
enum { CALL_OPEN = 0x01, CALL_WRITE = 0x05, CALL_READ = 0x06, CALL_EXIT = 0x20 };
enum { APPLICATION_EXIT = 0x20026 };

__asm__(".global board_vectors; .set board_vectors, " WK_BOARD_VECTORS);
__asm__(".global board_code; .set board_code, " WK_BOARD_CODE);
__asm__(".global board_memory; .set board_memory, " WK_BOARD_MEMORY);
__asm__(".global stack_top; .set stack_top, " WK_BOARD_STACK_TOP);

extern char heap_start[], heap_end[], stack_top[];

static long host_call(long number, size_t first, size_t second, size_t third) {
    const size_t arguments[] = {first, second, third};
    register long r0 __asm__("r0") = number;
    register const size_t *r1 __asm__("r1") = arguments;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
    return r0;
}

static size_t standard_files[3];

/* The host answers with the count that it did not move. */
static long read_some(void *data, size_t size) {
    return (long)size - host_call(CALL_READ, standard_files[0], (size_t)data, size);
}

static long write_some(int file, const void *data, size_t size) {
    return (long)size - host_call(CALL_WRITE, standard_files[file], (size_t)data, size);
}

static void leave(int status) { host_call(CALL_EXIT, APPLICATION_EXIT, (size_t)status, 0); }

static uintptr_t memory_start(void) { return (uintptr_t)heap_start; }
static int extend_memory(uintptr_t end) { return end <= (uintptr_t)heap_end; }

void _start(void) {
#ifdef __ARM_FP
    *(volatile uint32_t *)0xE000ED88 |= 0xF << 20; /* switches the floating-point unit on */
    __asm__ volatile("dsb; isb");
#endif
    /* On the name ":tt", the modes r, w and a select the standard files. */
    for (size_t file = 0; file < 3; file++)
        standard_files[file] = (size_t)host_call(CALL_OPEN, (size_t)":tt", 4 * file, 3);
    run_main();
}

static void on_fault(void) { FAIL("the processor raised a fault"); }

__attribute__((section(".vectors"), used)) const struct {
    void *stack;
    void (*reset)(void), (*interrupt)(void), (*fault)(void);
} vectors = {stack_top, _start, on_fault, on_fault};
