/* QEMU loads every section in place, and memory starts as zeros. cortex.h sets the addresses. */
ENTRY(_start)
SECTIONS {
    .vectors board_vectors : { KEEP(*(.vectors)) }
    .text board_code : { *(.text*) *(.rodata*) }
    .data board_memory : { *(.data*) }
    .bss : { *(.bss*) . = ALIGN(8); heap_start = .; }
    /DISCARD/ : { *(.ARM.exidx*) *(.ARM.extab*) }
}
ASSERT(SIZEOF(.text) <= 4M - 64, "the code does not fit the emulated board")
heap_end = board_memory + 16M;
