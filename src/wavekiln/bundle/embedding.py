"""The weights file as a C array, for a program without files."""

from wavekiln.files import Content

BYTES_PER_LINE = 32


def embedded_weights(name: str, weights: Content) -> dict[str, str]:
    """The array has a header of its own, so that its name is the user's until they ask for it."""
    array, guard = f"{name}_weights[{len(weights)}]", f"{name.upper()}_WEIGHTS_H"
    lines = (weights[at : at + BYTES_PER_LINE] for at in range(0, len(weights), BYTES_PER_LINE))
    numbers = ",\n".join(",".join(map(str, line)) for line in lines)
    header = f"""\
/* The content of {name}.weights: pass the array and its sizeof to {name}_init. */
#ifndef {guard}
#define {guard}

#ifdef __cplusplus
extern "C" const unsigned char {array};
#else
extern const unsigned char {array};
#endif

#endif
"""
    source = f"""\
#include "{name}_weights.h"

#if defined(__GNUC__) || defined(__clang__)
__attribute__((aligned(64)))
#elif defined(_MSC_VER)
__declspec(align(64))
#else
_Alignas(64)
#endif
const unsigned char {array} = {{
{numbers}
}};
"""
    return {f"{name}_weights.h": header, f"{name}_weights.c": source}
