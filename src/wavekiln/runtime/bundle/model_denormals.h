/* Denormals cost up to a hundred times more, and a decaying signal is full of them. */
#include <stdint.h>

#if defined(__GNUC__) && (defined(__x86_64__) || (defined(__i386__) && defined(__SSE2__)))
typedef uint32_t float_mode;
#define FLUSH_DENORMALS 0x8040u
#define READ_MODE(mode) __asm__ __volatile__("stmxcsr %0" : "=m"(mode))
#define WRITE_MODE(mode) __asm__ __volatile__("ldmxcsr %0" : : "m"(mode) : "memory")
#elif defined(__GNUC__) && defined(__aarch64__)
typedef uint64_t float_mode;
#define FLUSH_DENORMALS 0x1000000u
#define READ_MODE(mode) __asm__ __volatile__("mrs %0, fpcr" : "=r"(mode))
#define WRITE_MODE(mode) __asm__ __volatile__("msr fpcr, %0" : : "r"(mode) : "memory")
#elif defined(__GNUC__) && defined(__arm__) && defined(__ARM_FP)
typedef uint32_t float_mode;
#define FLUSH_DENORMALS 0x1000000u
#define READ_MODE(mode) __asm__ __volatile__("vmrs %0, fpscr" : "=r"(mode))
#define WRITE_MODE(mode) __asm__ __volatile__("vmsr fpscr, %0" : : "r"(mode) : "memory")
#elif defined(_M_X64)
#include <xmmintrin.h>
typedef unsigned float_mode;
#define FLUSH_DENORMALS 0x8040u
#define READ_MODE(mode) ((mode) = _mm_getcsr())
#define WRITE_MODE(mode) _mm_setcsr(mode)
#else
typedef unsigned float_mode;
#define FLUSH_DENORMALS 0u
#define READ_MODE(mode) ((mode) = 0)
#define WRITE_MODE(mode) ((void)(mode))
#endif

#ifdef WK_KEEP_DENORMALS
#undef FLUSH_DENORMALS
#define FLUSH_DENORMALS 0u
#endif
