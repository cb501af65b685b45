#include <stddef.h>
#include <stdint.h>

/* Declared here because a freestanding compiler has no <string.h>. */
void *(memcpy)(void *, const void *, size_t);
void *(memmove)(void *, const void *, size_t);
void *(memset)(void *, int, size_t);
int (memcmp)(const void *, const void *, size_t);

/* Define WK_GNU as 0 to do without compiler extensions. */
#ifndef WK_GNU
#if defined(__GNUC__) || defined(__clang__)
#define WK_GNU 1
#else
#define WK_GNU 0
#endif
#endif

#if WK_GNU
#define WK_INLINE static inline __attribute__((always_inline, unused))
#define WK_CALL static inline __attribute__((unused))
#define WK_RARE static __attribute__((noinline, cold, unused))
#define WK_KNOWN(x) __builtin_constant_p(x)
#define WK_COPY __builtin_memcpy /* no call, even in a freestanding build */
#define WK_LANES_OF(lane, vector) lane __attribute__((vector_size(sizeof(vector))))
#define WK_PREFETCH(address) __builtin_prefetch((const void *)(address), 0, 2)
#else
#define WK_INLINE static inline
#define WK_CALL static inline
#define WK_RARE static inline
#define WK_KNOWN(x) 0
#define WK_COPY memcpy
#define WK_LANES_OF(lane, vector) vector
#define WK_PREFETCH(address) ((void)(address))
#endif

#if WK_GNU && defined(__has_builtin)
#define WK_HAS_BUILTIN(name) __has_builtin(name)
#else
#define WK_HAS_BUILTIN(name) 0
#endif

/* For short loops of constant length, which Clang unrolls unasked. */
#if WK_GNU && !defined(__clang__) && __GNUC__ >= 8
#define WK_UNROLL _Pragma("GCC unroll 32")
#else
#define WK_UNROLL
#endif

/* A compiler that assumes finite numbers must not see where NaN and infinity come from. */
#ifdef WK_ASSUMES_FINITE
#define WK_UNSEEN volatile
#else
#define WK_ASSUMES_FINITE 0
#define WK_UNSEEN const
#endif

/* What goes before a feature in the `target` attribute. */
#if defined(__aarch64__) && !defined(__clang__)
#define WK_ENABLE "+"
#else
#define WK_ENABLE ""
#endif

#define WK_VECTOR WK_INLINE WK_KERNEL
#define WK_VECTOR_CALL WK_CALL WK_KERNEL
#define WK_VECTOR_RARE WK_RARE WK_KERNEL
