/* Asks the processor what it can run, without libc or the compiler's library. */
#ifndef WK_PROCESSOR_H
#define WK_PROCESSOR_H

#include <stdint.h>

#if defined(__x86_64__) || defined(_M_X64)

#if !defined(__GNUC__) && !defined(__clang__)
#include <intrin.h>
#endif

enum { WK_EAX, WK_EBX, WK_ECX, WK_EDX };

static inline uint32_t wk_cpuid(uint32_t leaf, uint32_t subleaf, int word) {
    uint32_t words[4];
#if defined(__GNUC__) || defined(__clang__)
    __asm__ __volatile__("cpuid"
                         : "=a"(words[0]), "=b"(words[1]), "=c"(words[2]), "=d"(words[3])
                         : "a"(leaf), "c"(subleaf));
#else
    __cpuidex((int *)words, (int)leaf, (int)subleaf);
#endif
    return words[word];
}

/* Past its last leaf, a processor answers with the bits of another. */
static inline int wk_has_features(uint32_t leaf, uint32_t subleaf, int word, uint32_t bits) {
    return wk_cpuid(0, 0, WK_EAX) >= leaf && (wk_cpuid(leaf, subleaf, word) & bits) == bits;
}

/* Whether the operating system keeps these parts of the registers when it switches threads. */
static inline int wk_saves_registers(uint32_t parts) {
    uint32_t saved;
    if (!wk_has_features(1, 0, WK_ECX, 1u << 27)) return 0; /* OSXSAVE: xgetbv is allowed */
#if defined(__GNUC__) || defined(__clang__)
    __asm__ __volatile__("xgetbv" : "=a"(saved) : "c"(0) : "edx");
#else
    saved = (uint32_t)_xgetbv(0);
#endif
    return (saved & parts) == parts;
}

/* Linux kills a process that touches the tiles without having asked. The answer holds for all its
   threads, and asking again does no harm. Other systems only need to have them switched on. */
static inline int wk_may_use_tiles(void) {
#if defined(__linux__)
    enum { ARCH_PRCTL = 158, REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
    int64_t result = ARCH_PRCTL;
    __asm__ __volatile__("syscall"
                         : "+a"(result)
                         : "D"((int64_t)REQUEST_PERMISSION), "S"((int64_t)TILE_DATA)
                         : "rcx", "r11", "memory");
    return result == 0;
#else
    return 1;
#endif
}

#elif defined(__ARM_FEATURE_DOTPROD)

static inline int wk_has_dot_product(void) { return 1; }

#elif defined(__aarch64__) && defined(__linux__) && defined(__GNUC__)

/* Arm keeps its features from programs, but Linux hands them over. Weak, as libc may be absent. */
__attribute__((weak)) unsigned long getauxval(unsigned long entry);

enum { WK_AT_HWCAP = 16, WK_HWCAP_ASIMDDP = 1 << 20 };

static inline int wk_has_dot_product(void) { return getauxval && (getauxval(WK_AT_HWCAP) & WK_HWCAP_ASIMDDP); }

#else

static inline int wk_has_dot_product(void) { return 0; }

#endif

#endif
