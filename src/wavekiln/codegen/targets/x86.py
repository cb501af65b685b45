"""What the x86 targets share."""


def intrinsics(*extensions: str) -> str:
    """C that declares the intrinsics up to SSE4 and those of `extensions`, such as "avx2"."""
    parts = "\n".join(f"#include <{name}intrin.h>" for name in ("smm", *extensions))
    return f"""\
/* Parsing all of <immintrin.h> can take longer than compiling the kernels. Where its layout is
   known, read only the parts in use, and leave the rest available to a later #include. */
#if WK_GNU && !defined(__clang__) && __GNUC__ <= 15 && !defined(_IMMINTRIN_H_INCLUDED)
#define _IMMINTRIN_H_INCLUDED
{parts}
#undef _IMMINTRIN_H_INCLUDED
#else
#include <immintrin.h>
#endif"""
