"""What the x86 targets share."""


def intrinsics(*extensions: str) -> str:
    """C that declares the intrinsics up to SSE4 and those of `extensions`, such as "avx2"."""
    parts = "\n".join(f"#include <{name}intrin.h>" for name in ("smm", *extensions))
    return f"""\
/* Parsing all of <immintrin.h> can take longer than compiling the kernels. Where its layout is
   known, read only the parts in use, and leave the rest available to a later #include. */
#if WK_GNU && !defined(_IMMINTRIN_H_INCLUDED) && !defined(__IMMINTRIN_H) && \\
    (defined(__clang__) ? __clang_major__ <= 22 : __GNUC__ <= 15)
#define _IMMINTRIN_H_INCLUDED
#define __IMMINTRIN_H
{parts}
#undef _IMMINTRIN_H_INCLUDED
#undef __IMMINTRIN_H
#else
#include <immintrin.h>
#endif"""
