"""The sort kernel: a heap sort of indices, which needs no memory and has no bad case."""

from string import Template

from wavekiln.codegen.loops import spelling
from wavekiln.ir import DType

_SORT = Template("""\
/* Upwards, with NaN last and ties in their own order. */
static int ${name}_precedes(const $stored *keys, int64_t i, int64_t j) {
    const $register a = $first, b = $second;
    if (a < b || b < a) return a < b;
    return $tie;
}

static void ${name}_sink(int64_t *heap, const $stored *keys, int64_t parent, int64_t count) {
    const int64_t item = heap[parent];
    for (int64_t child; (child = 2 * parent + 1) < count; parent = child) {
        child += child + 1 < count && ${name}_precedes(keys, heap[child], heap[child + 1]);
        if (!${name}_precedes(keys, item, heap[child])) break;
        heap[parent] = heap[child];
    }
    heap[parent] = item;
}

static void $name(int64_t *order, const $stored *keys, int64_t rows, int64_t length) {
    for (; rows > 0; rows--, order += length, keys += length) {
        for (int64_t i = 0; i < length; i++) order[i] = i;
        for (int64_t i = length / 2; i-- > 0;) ${name}_sink(order, keys, i, length);
        for (int64_t last = length - 1; last > 0; last--) {
            const int64_t largest = order[0];
            order[0] = order[last];
            order[last] = largest;
            ${name}_sink(order, keys, 0, last);
        }
    }
}""")


def sort_name(dtype: DType) -> str:
    return f"sort_{dtype.name}"


def sort_functions(dtype: DType) -> str:
    return _SORT.substitute(
        name=sort_name(dtype),
        stored=spelling.stored_type(dtype),
        register=spelling.register_type(dtype, False),
        first=spelling.loaded(dtype, "keys[i]"),
        second=spelling.loaded(dtype, "keys[j]"),
        tie="(a != a) == (b != b) ? i < j : b != b" if dtype.kind == "f" else "i < j",
    )
